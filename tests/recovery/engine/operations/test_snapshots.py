"""A change that was decided on a snapshot must store what it would under locks, and nothing if that is out of date."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from unittest import mock

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger import accounts, journal, sql, writes
from ledger.grants import resources
from ledger.models import Attempt, Cost, Event, Evidence, Grant, Operation
from ledger.tasks import Claim
from recovery.agent import control, history, loop, releasing, takeover
from recovery.engine import grants
from recovery.engine.operations import proposing, sending, snapshots
from recovery.engine.reconcile import review
from recovery.jobs import restoring
from recovery.runtime import runner, stopping
from tests.servers.instance import wait_for
from tests.servers.shop import Reply, lost_answer, order, payment, refusal, task_request, terms
from tests.world import World, everything_stored, freeze, fresh, kill, operation, standing

MONEY = {"max_amount": {"USD": "250.00"}, "max_operations": 5}


def always_under_locks():
    return mock.patch.object(snapshots.Snapshot, "write", return_value=False)


def stored():
    """All that was stored, less what differs from one run to the next."""

    def steady(name, value):
        if name in ("id", "worker") or name.endswith("_id") or isinstance(value, datetime):
            return value is not None
        return re.sub(r"\w{8}(-\w{4}){4}\w{8}|\d{4}-\d\d-\d\dT[^']*|'seconds': '[\d.]+'", "", repr(value))

    rows = [row for model in (Grant, Attempt, Evidence, Event) for row in model.objects.order_by("pk").values()]
    rows += [*Cost.objects.order_by("kind", "pk").values(), *Operation.objects.order_by("key").values()]
    spans = [
        (each.deadline - each.began_at, each.deduplicated_until and each.deduplicated_until - each.began_at)
        for each in Attempt.objects.order_by("pk")
    ]
    return [{name: steady(name, value) for name, value in row.items()} for row in rows], spans


@pytest.mark.parametrize(
    ("settings", "status"),
    [({}, 201), ({"window": 600, "money": True}, 201), ({"window": 5}, 201), ({"lookup": True}, 202), ({}, 422)],
)
def test_it_stores_just_what_is_stored_under_locks(database, shop, settings, status):
    def run():
        with World() as world:
            world.destination(shop.config(**settings))
            shop.plan(Reply(status=status, body=b'{"id": "r\xc3\xa9f-1"}'))
            limits = MONEY if "money" in settings else {}
            world.run(payment(), payment("0.5", text="\0é"), keys=["a", "b"], key="task", grant=terms(**limits))
            return stored()

    on_snapshots = run()
    with always_under_locks():
        assert run() == on_snapshots


def test_each_further_step_takes_five_statements_and_no_transaction(world, shop):
    def statements(steps):
        task = world.submit(*[payment("1")] * steps, grant=terms(**MONEY))
        with CaptureQueriesContext(connection) as queries:
            loop.run(task.id, worker=world.worker.id)
        assert standing(task, steps - 1) == "completed recorded applied"
        return len(queries)

    world.destination(shop.config(money=True))
    assert (statements(5) - statements(2), shop.counts) == (15, (7, 7))


def leave_one_unknown(world, shop, grant):
    shop.plan(lost_answer())
    world.run(order(), standing_grant=grant, keys=["other"])


def correct(world, task):
    with transaction.atomic():
        proposing.propose(task, proposing.prepare(destination="shop", key="b", action="send", arguments=order(n=9)))


SINCE_IT_WAS_SEEN = {
    "the grant is revoked": lambda world, shop, task: grants.revoke(grant_id=task.grant_id, by=world.owner),
    "another task uses the grant": lambda world, shop, task: world.run(standing_grant=str(task.grant_id)),
    "the task is stopped": lambda world, shop, task: control.stop(task_id=task.id, by=world.owner),
    "a similar one is being sent": lambda world, shop, task: world.begin(world.submit(order(n=2))),
    "sending is paused": lambda world, shop, task: control.set_paused(paused=True, by=world.owner),
    "the destination is changed": lambda world, shop, task: world.reconfigure(shop.config(resource_field="cc")),
    "the operation is corrected": lambda world, shop, task: correct(world, task),
    "another task calls for it": lambda world, shop, task: world.submit(order(), keys=["b"]),
    "the presence lock is lost": lambda world, shop, task: kill(world.worker),
    "the task is taken over": lambda world, shop, task: (freeze(world.worker), world.recover()),
}


@pytest.fixture
def decided(world, shop):
    """A task whose Begin has been decided on a snapshot, and the function that writes it."""
    world.destination(shop.config())
    task = world.submit(order(), keys=["b"], standing_grant=world.standing_grant(max_operations=1))
    loop.take_up(task.id, world.worker.id)
    snapshot = snapshots.read(operation(task).id)
    with writes.batched() as batch:
        sending.commit_attempt(review.review(snapshot.operation, snapshot.now, snapshot.around), worker=world.worker.id)
    return task, lambda: snapshot.write(batch)


def test_with_nothing_changed_it_begins(decided):
    task, write = decided
    assert (write(), operation(task).state, fresh(task.grant).operations_used) == (True, "unknown", 1)


@pytest.mark.parametrize("change", SINCE_IT_WAS_SEEN)
def test_it_writes_nothing_if(world, shop, decided, change):
    task, write = decided
    SINCE_IT_WAS_SEEN[change](world, shop, task)
    before = [table for table in everything_stored() if not (table and "lease_until" in table[0])]
    assert not write()
    assert [table for table in everything_stored() if not (table and "lease_until" in table[0])] == before


def test_calls_under_a_grant_with_no_limit_are_all_counted_and_do_not_fail_each_other(world, shop):
    world.destination(shop.config())
    grant, pending = world.standing_grant(), []
    for name in "ab":
        snapshot = snapshots.read(operation(world.submit(order(to=f"{name}@acme.example"), standing_grant=grant)).id)
        with writes.batched() as batch:
            sending.commit_attempt(review.review(snapshot.operation, snapshot.now, snapshot.around), worker=1)
        pending.append((snapshot, batch))
    assert [snapshot.write(batch) for snapshot, batch in pending] == [True, True]
    assert Grant.objects.get(id=grant).operations_used == 2


def test_a_query_inside_a_batch_is_refused_since_it_would_miss_the_writes(world, shop):
    world.destination(shop.config())
    proposed = operation(world.submit())
    with writes.batched():
        journal.require_confirmation(proposed)
        with pytest.raises(writes.NeedsTransaction):
            fresh(proposed)
    assert not fresh(proposed).must_confirm


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(["Ana@x"], ["b", "aNA@X"]), ([], ["a"]), (["stra\u00dfe"], ["STRASSE"]), (['"A, {B}'], ['"a, {b}'])],
)
def test_whatever_overlaps_counts_as_a_neighbour(database, ours, theirs):
    assert resources.overlap(ours, theirs)
    assert sql.run("SELECT ledger_may_overlap($1, $2), ledger_may_overlap('{x}', '{y}')", ours, theirs) == [
        (True, False)
    ]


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
def test_steps_end_as_they_do_under_locks_despite(database, shop, change):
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
            return len(shop.requests) - earlier, [standing(task, step) for step in range(3)]

    on_snapshots = run()
    with always_under_locks():
        assert run() == on_snapshots


def test_a_step_does_not_follow_its_neighbour_past_an_earlier_one_that_it_waits_for(world, shop):
    world.destination(shop.config())
    shop.plan(lost_answer())
    request = task_request(*(order(to=f"{name}@acme.example") for name in "abc"), keys=list("abc"))
    request["steps"][1]["after"], request["steps"][2]["after"] = [], ["a", "b"]
    task = world.start(request)
    assert [operation(task, step).state for step in range(3)] == ["unknown", "recorded", "not_started"]


@pytest.mark.parametrize("commits", [True, False])
def test_if_the_connection_breaks_as_the_answer_is_written_it_is_stored_once(world, shop, commits):
    def breaking(execute, sql, *rest):
        if "INSERT INTO ledger_evidence" not in sql or broken:
            return execute(sql, *rest)
        broken.append(commits and execute(sql, *rest))
        raise OperationalError

    world.destination(shop.config())
    task, broken = world.submit(order(), order()), []
    with connection.execute_wrapper(breaking):
        world.work()
    assert (len(broken), operation(task).evidence.count(), shop.counts) == (1, 1, (2, 2))
    assert standing(task, 1) == "completed recorded applied"


def test_a_fault_in_the_review_of_an_answer_does_not_cost_the_answer(world, shop):
    world.destination(shop.config())
    sender = world.begin(task := world.submit()).send()
    with mock.patch.object(review, "review", side_effect=KeyError):
        sender.record()
    assert operation(task).state == "recorded"


def test_a_job_that_fails_in_mid_attempt_gives_up_its_own_task_and_no_other(world, shop):
    world.destination(shop.config(lookup=True))
    sender = world.begin(failed := world.submit())
    other = world.submit(order(to="bo@acme.example"))
    sending.begin(operation(other).id, Claim.of(loop.take_up(other.id, sender.worker.id)))
    takeover.give_up(replace(sender.claim, fence=0))  # a job that did not hold it
    assert operation(failed).attempts.get().in_flight
    takeover.give_up(sender.claim)
    assert (operation(other).attempts.get().ending, fresh(other).worker) == ("", sender.worker.id)
    assert operation(failed).attempts.get().stopped_at
    world.wait(minutes=5)
    assert standing(failed) == "completed confirmed applied"


def test_a_takeover_stores_the_results_that_the_worker_had_not_come_to(world, shop):
    world.destination(shop.config())
    task, worker = world.submit(order(), order(), order()), world.new_worker()
    with mock.patch.object(releasing, "release", side_effect=SystemExit), pytest.raises(SystemExit):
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


def test_it_sees_a_revocation_that_commits_while_it_waits_for_the_lock(world, decided):
    task, begin = decided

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
    assert (begun.result(), operation(task).state) == (False, "not_started")


@pytest.mark.parametrize("through", ["the grant", "a link"])
def test_it_waits_for_an_unknown_operation(world, shop, through):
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
    assert standing(world.run(standing_grant=grant)) == "completed recorded applied"


def test_what_an_agent_words_again_under_another_of_its_grants_waits(world, shop):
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


def test_a_job_whose_connection_breaks_gives_up_on_a_new_one_and_keeps_the_presence_of_its_process(world, shop):
    world.destination(shop.config())
    sender = world.begin(task := world.submit())
    with (
        mock.patch.object(runner, "current") as process,
        pytest.raises(OperationalError),
        takeover.giving_up_on_error(sender.claim),
    ):
        sql.run("SELECT pg_terminate_backend(pg_backend_pid())")
    assert (operation(task).attempts.get().ending, process.heartbeat.abandon.called) == ("interrupted", False)


def test_what_surrounds_an_operation_is_found_by_searching_indexes(world):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off")
        cursor.execute("""
            EXPLAIN SELECT around.* FROM ledger_operation ours, ledger_around(
                ours.id, ours.task_id, ours.task_id, ours.destination_id, 1, ours.identity, ours.resources, ours.digest
            ) around
        """)
        plan = "\n".join(line for (line,) in cursor.fetchall())
    assert "digest = " in plan
    assert not re.search("Filter:.*digest = ", plan)
