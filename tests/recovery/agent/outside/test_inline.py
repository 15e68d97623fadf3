"""A call that the web process sees through itself must store and send just what a worker would."""

from unittest import mock

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from ledger.models import Attempt, Destination, Operation, Task
from recovery.agent import control, history, takeover
from recovery.agent.outside import drafts
from recovery.engine import grants
from recovery.engine.operations import sending
from recovery.runtime import runner
from recovery.runtime.models import Job
from tests.recovery.engine.operations.test_snapshots import stored
from tests.servers.shop import Reply, Shop, lost_answer, order, payment
from tests.world import World, call, freeze, kill, standing


@pytest.fixture
def web(database):
    with mock.patch.object(runner, "current", runner.Runner(Job.WEB, "")) as process:
        yield process
        process.heartbeat.stop()


def set_up(world, shop, web, limits=None, **settings):
    web.heartbeat.abandon(web.heartbeat.identity())  # its row went when the world was emptied
    world.destination(shop.config(**settings))
    return world.api(), world.standing_grant(**limits or {})


def propose(api, arguments=None, *, key="a", wait=30):
    body = {"key": key, "destination": "shop", "action": "send", "arguments": arguments or order()}
    return call(api, "POST", f"/operations?wait={wait}", body)


def after(module, name, change):
    """Makes the change once, as soon as that function has returned."""
    original, changes = getattr(module, name), [change]

    def disturbed(*arguments):
        result = original(*arguments)
        if changes:
            changes.pop()()
        return result

    return mock.patch.object(module, name, disturbed)


@pytest.mark.parametrize(
    ("settings", "reply"),
    [
        ({}, Reply),
        ({"window": 600, "money": True}, Reply),
        ({"lookup": True}, Reply),
        ({}, lambda: Reply(status=422)),
        ({}, lambda: Reply(status=429)),
        ({}, lost_answer),
    ],
    ids=["applied", "money", "looked up", "refused", "not sent", "unknown"],
)
def test_it_stores_what_a_worker_would_and_answers_what_is_stored(web, settings, reply):
    def run(wait):
        with World() as world, Shop() as shop:
            limits = {"max_amount": {"USD": "250.00"}, "max_operations": 5} if "money" in settings else {}
            api, _ = set_up(world, shop, web, limits, **settings)
            shop.plan(reply())
            answer = propose(api, payment(), wait=wait).json()
            assert not wait or answer == call(api, "GET", f"/operations/{answer['id']}").json()
            world.work()
            (step,) = history.steps(Task.objects.get().id)
            result = getattr(step, "result", None)
            rows, spans = stored()
            rows = [row for row in rows if "token" not in row.get("name", "")]
            return *rows, spans, standing(step.task), result and (result.mark, result.outcome, result.body)

    assert run(wait=30) == run(wait=0)


def test_a_call_takes_six_statements(world, shop, web):
    api, _ = set_up(world, shop, web)
    propose(api, key="first")
    with mock.patch.object(connection, "close"), CaptureQueriesContext(connection) as queries:
        assert propose(api, order(to="bo@acme.example")).json()["status"] == "done"
    assert (len(queries), shop.counts, world.latest_task().costs.count()) == (6, (2, 2), 2)


def leave_a_similar_one_unknown(world, shop, grant):
    sender = world.begin(world.submit(order(n=2), standing_grant=grant, keys=["other"]))
    sender.kill()


SINCE_IT_WAS_READ = {
    "the grant is revoked": lambda world, shop, grant: grants.revoke(grant_id=grant, by=world.owner),
    "the grant is used up": lambda world, shop, grant: [
        world.begin(world.submit(order(to=f"{name}@acme.example"), standing_grant=grant, keys=[name])) for name in "xy"
    ],
    "a similar one is unknown": leave_a_similar_one_unknown,
    "sending is paused": lambda world, shop, grant: control.set_paused(paused=True, by=world.owner),
    "the destination is switched off": lambda *_: Destination.objects.update(status="off"),
    "the destination reads it differently": lambda world, shop, _: world.reconfigure(shop.config(resource_field="cc")),
}


@pytest.mark.parametrize("change", SINCE_IT_WAS_READ)
def test_it_is_stored_and_not_begun_if(world, shop, web, change):
    api, grant = set_up(world, shop, web, {"max_operations": 2})
    with after(drafts, "prepare", lambda: SINCE_IT_WAS_READ[change](world, shop, grant)):
        reply = propose(api, order(cc="eve@evil.example"))
    assert (reply.status_code, reply.json()["state"], reply.json()["attempts"]) == (201, "not_started", [])
    assert shop.counts == (0, 0)


def test_a_process_that_has_lost_its_presence_begins_nothing_under_it(world, shop, web):
    api, _ = set_up(world, shop, web)
    kill(gone := world.new_worker())
    with mock.patch.object(web.heartbeat, "identity", return_value=gone.id):
        assert propose(api).json()["attempts"] == []
    world.work()
    assert (Attempt.objects.get().worker, shop.counts) == (world.worker.id, (1, 1))


def test_a_grant_that_expires_while_the_call_is_prepared_covers_nothing(world, shop, web):
    api, _ = set_up(world, shop, web)
    with after(drafts, "prepare", lambda: world.skip(days=400)):
        propose(api)
    world.wait(minutes=1)
    assert (standing(world.latest_task()), shop.counts) == ("waiting not_started authority", (0, 0))


def test_the_same_key_at_the_same_moment_is_one_operation(world, shop, web):
    api, _ = set_up(world, shop, web)
    with after(drafts, "prepare", lambda: propose(api)):
        reply = propose(api)
    assert (reply.status_code, reply.json()["status"], shop.counts) == (200, "done", (1, 1))


def take_over(world, web):
    freeze(mock.Mock(id=web.heartbeat.identity()))
    assert takeover.take_over(world.latest_task().id)


@pytest.mark.parametrize(
    ("change", "ends"),
    [
        (lambda world, web: control.stop(task_id=world.latest_task().id, by=world.owner), ["stopped"]),
        (lambda world, web: world.submit(order(), keys=["a"]), ["completed", "completed"]),
        (take_over, ["completed"]),
    ],
    ids=["a stop", "a task that shares it", "a takeover"],
)
def test_the_answer_is_kept_despite(world, shop, web, change, ends):
    api, _ = set_up(world, shop, web)
    never_thawing = mock.patch.object(web.heartbeat, "renew", return_value=web.heartbeat.identity())
    with never_thawing, after(sending, "send", lambda: change(world, web)):
        assert propose(api).json()["answer"] == '{"receipt": "r-1"}'
    world.work()
    tasks = Task.objects.order_by("created_at")
    assert ([(task.status, task.worker) for task in tasks], shop.counts) == ([(end, None) for end in ends], (1, 1))
    assert {step.result.body for task in tasks for step in history.steps(task.id)} == {'{"receipt": "r-1"}'}


@pytest.mark.parametrize("commits", [True, False])
@pytest.mark.parametrize(("table", "first_status"), [("ledger_attempt", 503), ("ledger_evidence", 201)])
def test_a_connection_that_breaks_at_a_commit_loses_and_doubles_nothing(world, shop, web, table, first_status, commits):
    def breaking(execute, sql, *rest):
        if f"INSERT INTO {table}" not in sql or broken:
            return execute(sql, *rest)
        broken.append(commits and execute(sql, *rest))
        raise OperationalError

    (api, _), broken = set_up(world, shop, web, lookup=table == "ledger_attempt"), []
    with connection.execute_wrapper(breaking):
        assert propose(api).status_code == first_status
    world.wait(minutes=5)
    assert (propose(api).json()["status"], Operation.objects.count(), shop.counts) == ("done", 1, (1, 1))
    assert (world.latest_task().status, world.latest_task().worker) == ("completed", None)
