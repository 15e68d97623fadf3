"""The shortcut must store what a full review would, and refuse whenever its worker's view is out of date."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from unittest import mock

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger import accounts
from ledger.models import Attempt, Cost, Event, Evidence, Grant, Operation
from recovery.agent import control, history, loop
from recovery.engine import grants
from recovery.engine.operations import proposing, sending
from recovery.engine.operations.shortcut import Shortcut
from recovery.jobs import restoring
from recovery.runtime import stopping
from tests.servers.instance import wait_for
from tests.servers.shop import Reply, lost_answer, order, payment, refusal, task_request, terms
from tests.world import World, everything_stored, freeze, fresh, kill, operation, standing

MONEY = {"max_amount": {"USD": "250.00"}, "max_operations": 5}


def journal():
    """All that was stored, less what differs from one run to the next."""

    def steady(name, value):
        if name in ("id", "worker") or name.endswith("_id") or isinstance(value, datetime):
            return value is not None
        return re.sub(r"[0-9a-f-]{36}|\d{4}-\d\d-\d\dT[^']*|'seconds': '[\d.]+'", "", repr(value))

    rows = [row for model in (Grant, Attempt, Evidence, Event, Cost) for row in model.objects.order_by("pk").values()]
    rows += Operation.objects.order_by("key").values()
    spans = [
        (each.deadline - each.began_at, each.deduplicated_until and each.deduplicated_until - each.began_at)
        for each in Attempt.objects.order_by("pk")
    ]
    return [{name: steady(name, value) for name, value in row.items()} for row in rows], spans


@pytest.mark.parametrize(
    ("settings", "status"),
    [({}, 201), ({"window": 600, "money": True}, 201), ({"window": 5}, 201), ({"lookup": True}, 202), ({}, 422)],
)
def test_it_stores_just_what_a_full_review_stores(database, shop, settings, status):
    def run():
        with World() as world:
            world.destination(shop.config(**settings))
            shop.plan(Reply(status=status, body=b'{"id": "r\xc3\xa9f-1"}'))
            limits = MONEY if "money" in settings else {}
            world.run(payment(), payment("0.5", text="\0é"), keys=["a", "b"], key="task", grant=terms(**limits))
            return journal()

    with mock.patch.object(Shortcut, "begin", autospec=True, side_effect=Shortcut.begin) as begin:
        by_shortcut = run()
        assert begin.called
    with mock.patch.object(Shortcut, "begin", return_value=None):
        assert run() == by_shortcut


def test_each_further_step_takes_two_statements(world, shop):
    def statements(steps):
        task = world.submit(*[payment("1")] * steps, grant=terms(**MONEY))
        claim = loop.take_up(task.id, world.worker.id)
        operations = [step.operation for step in history.all_steps(task.id)]
        with CaptureQueriesContext(connection) as queries:
            sending.advance_in_turn(iter(operations), claim, Shortcut(claim))
        assert standing(task, steps - 1) == "running recorded applied"
        return len(queries)

    world.destination(shop.config(money=True))
    assert (statements(4) - statements(1), shop.counts) == (6, (5, 5))


def leave_one_unknown(world, shop, grant):
    shop.plan(lost_answer())
    world.run(order(), standing_grant=grant, keys=["other"])


def correct(world, task):
    with transaction.atomic():
        proposing.propose(task, proposing.prepare(destination="shop", key="b", action="send", arguments=order(n=9)))


SINCE_IT_WAS_SEEN = {
    "the grant is revoked": lambda world, shop, task: grants.revoke(grant_id=task.grant_id, by=world.owner),
    "the grant expires": lambda world, shop, task: world.skip(days=2),
    "another task uses the grant": lambda world, shop, task: world.run(standing_grant=str(task.grant_id)),
    "the task is stopped": lambda world, shop, task: control.stop(task_id=task.id, by=world.owner),
    "sending is paused": lambda world, shop, task: control.set_paused(paused=True, by=world.owner),
    "the destination is changed": lambda world, shop, task: world.reconfigure(shop.config(resource_field="cc")),
    "the operation is corrected": lambda world, shop, task: correct(world, task),
    "another task calls for it": lambda world, shop, task: world.submit(order(), keys=["b"]),
    "the presence lock is lost": lambda world, shop, task: kill(world.worker),
    "the task is taken over": lambda world, shop, task: (freeze(world.worker), world.recover()),
}


@pytest.fixture
def halfway(world, shop):
    """A task, and the shortcut that has sent its first step and holds what it read for that."""
    world.destination(shop.config())
    grant = world.standing_grant(max_operations=2, lasts=timedelta(days=1))
    task = world.submit(order(), order(), keys=["a", "b"], standing_grant=grant)
    claim = loop.take_up(task.id, world.worker.id)
    shortcut, (first, second) = Shortcut(claim), history.steps(task.id)
    sending.advance_in_turn(iter([first.operation]), claim, shortcut)
    return task, lambda: shortcut.begin(second.operation)


def test_with_nothing_changed_it_begins(halfway):
    task, begin = halfway
    assert (bool(begin()), operation(task, 1).state, fresh(task.grant).operations_used) == (True, "unknown", 2)


@pytest.mark.parametrize("change", SINCE_IT_WAS_SEEN)
def test_it_writes_nothing_if(world, shop, halfway, change):
    task, begin = halfway
    SINCE_IT_WAS_SEEN[change](world, shop, task)
    before = [table for table in everything_stored() if not (table and "lease_until" in table[0])]
    assert begin() is None
    assert [table for table in everything_stored() if not (table and "lease_until" in table[0])] == before


@pytest.mark.parametrize("change", SINCE_IT_WAS_SEEN)
def test_the_answer_is_stored_and_the_next_step_is_not_begun_with_it_if(world, shop, change):
    world.destination(shop.config())
    grant = world.standing_grant(max_operations=2, lasts=timedelta(days=1), resources=["*"])
    task = world.submit(order(to="bo@acme.example"), order(), keys=["a", "b"], standing_grant=grant)
    sender, second = world.begin(task).send(), operation(task, 1)
    world.worker = sender.worker
    SINCE_IT_WAS_SEEN[change](world, shop, task)
    assert sending.record_first(sender.begun, sender.sent, sender.claim, sender.shortcut, second) is None
    assert (operation(task).state, operation(task, 1).attempts.count()) == ("recorded", 0)


@pytest.mark.parametrize(
    ("reply", "sent"),
    [(Reply(), 3), (Reply(status=202), 1), (lost_answer(), 1), (refusal(422), 1)],
    ids=["applied", "pending", "unknown", "refused"],
)
def test_a_step_follows_only_one_that_is_done(world, shop, reply, sent):
    world.destination(shop.config(lookup=True, settle=None) if reply.status == 202 else shop.config())
    shop.lookup_reply = 500, {}
    shop.plan(reply)
    world.run(*(order(to=f"{name}@acme.example") for name in "abc"))
    assert len(shop.requests) == sent


DURING_A_SEND = {
    "a stop": lambda world, task: control.stop(task_id=task.id, by=world.owner),
    "a task that shares steps": lambda world, task: world.submit(order(), order(), keys=["c", "b"]),
    "a restore": lambda world, task: restoring.take_stock(backed_up_at=world.now()),
}


@pytest.mark.parametrize("change", DURING_A_SEND)
def test_steps_in_turn_end_as_with_a_full_review_despite(database, shop, change):
    def run(send=sending.send):
        def disturbed(begun, claim):
            result = send(begun, claim)
            if begun.operation.key == "b":
                DURING_A_SEND[change](world, task)
            return result

        with World() as world, mock.patch.object(sending, "send", disturbed):
            world.destination(shop.config())
            task, earlier = world.submit(order(), order(), order(), keys=list("abc")), len(shop.requests)
            world.work()
            assert not any(map(history.is_behind, history.steps(task.id)))
            return len(shop.requests) - earlier, [standing(task, step) for step in range(3)]

    in_turn = run()
    with mock.patch.object(Shortcut, "begin", return_value=None):
        assert run() == in_turn


def test_a_step_does_not_follow_its_neighbour_past_an_earlier_one_that_it_waits_for(world, shop):
    world.destination(shop.config())
    shop.plan(lost_answer())
    request = task_request(*(order(to=f"{name}@acme.example") for name in "abc"), keys=list("abc"))
    request["steps"][1]["after"], request["steps"][2]["after"] = [], ["a", "b"]
    task = world.start(request)
    assert [operation(task, step).state for step in range(3)] == ["unknown", "recorded", "not_started"]


@pytest.mark.parametrize(("commits", "second", "sent"), [(True, "unknown", 1), (False, "recorded", 2)])
def test_if_the_connection_breaks_at_the_shared_commit_the_answer_is_kept(world, shop, commits, second, sent):
    def breaking(execute, sql, *rest):
        if "ledger_end_first" not in sql:
            return execute(sql, *rest)
        if commits:
            execute(sql, *rest)
        raise OperationalError

    world.destination(shop.config())
    task, worker = world.submit(order(), order()), world.new_worker()
    with connection.execute_wrapper(breaking), pytest.raises(OperationalError):
        loop.run(task.id, worker=worker.id)
    kill(worker)  # as the job does
    world.work()
    assert (operation(task).evidence.count(), operation(task).state) == (1, "recorded")
    assert (operation(task, 1).state, len(shop.requests)) == (second, sent)


def test_a_takeover_stores_the_results_that_the_worker_had_not_come_to(world, shop):
    world.destination(shop.config())
    task, worker = world.submit(order(), order(), order()), world.new_worker()
    with mock.patch.object(history, "catch_up", side_effect=SystemExit), pytest.raises(SystemExit):
        loop.run(task.id, worker=worker.id)
    kill(worker)
    world.work()
    assert [step.result.body for step in history.steps(task.id)] == ['{"receipt": "r-1"}'] * 3
    assert (standing(task), shop.counts) == ("completed recorded applied", (3, 3))


def test_a_worker_that_is_asked_to_stop_records_its_send_and_begins_no_other(world, shop):
    world.destination(shop.config())
    task = world.submit(order(), order())
    with mock.patch.object(stopping, "is_asked", side_effect=lambda: bool(shop.requests)):
        loop.run(task.id, worker=world.worker.id)
    assert [operation(task, step).state for step in range(2)] == ["recorded", "not_started"]


def test_it_sees_a_revocation_that_commits_while_it_waits_for_the_lock(world, halfway):
    task, begin = halfway

    def in_thread():
        try:
            return begin()
        finally:
            connection.close()

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    with ThreadPoolExecutor() as pool, transaction.atomic():
        grants.revoke(grant_id=task.grant_id, by=world.owner)
        begun = pool.submit(in_thread)
        wait_for(is_waiting)
    assert (begun.result(), operation(task, 1).state) == (None, "not_started")


@pytest.mark.parametrize("through", ["the grant", "a link"])
def test_it_leaves_to_the_review_what_may_have_to_wait_for_an_unknown_operation(world, shop, through):
    world.destination(shop.config())
    grant = world.standing_grant()
    leave_one_unknown(world, shop, grant)
    if through == "the grant":
        task = world.run(order(n=2), standing_grant=grant)
    else:
        task = world.run(order(n=2), order(), keys=["new", "other"], independent=True)
    assert (standing(task), shop.counts) == ("waiting not_started operation", (1, 1))


def test_another_tasks_denied_operation_does_not_keep_it_from_beginning(world, shop):
    world.destination(shop.config())
    grant = world.standing_grant()
    leave_one_unknown(world, shop, grant)
    world.decide(world.latest_task(), "deny")
    task = world.submit(standing_grant=grant)
    assert Shortcut(loop.take_up(task.id, world.worker.id)).begin(operation(task))


def test_it_leaves_to_the_review_what_an_agent_words_again_under_another_of_its_grants(world, shop):
    world.destination(shop.config())
    agent = accounts.ensure("bot", "agent")
    shop.plan(lost_answer())
    world.run(order(), standing_grant=world.standing_grant("bot"), by=agent)
    task = world.run(order(n=2), standing_grant=world.standing_grant("bot"), by=agent)
    assert (standing(task), shop.counts) == ("waiting not_started operation", (1, 1))


@pytest.mark.parametrize("reply", [Reply, lambda: refusal(422)], ids=["applied", "refused"])
def test_those_who_came_to_wait_during_the_send_go_on_after_it(world, shop, reply):
    world.destination(shop.config())
    grant = world.standing_grant()
    shop.plan(reply())
    sender = world.begin(world.submit(standing_grant=grant)).send()
    blocked = world.run(order(n=2), standing_grant=grant)
    assert standing(blocked) == "waiting not_started operation"
    sender.record()
    world.work()
    assert standing(blocked) == "completed recorded applied"
