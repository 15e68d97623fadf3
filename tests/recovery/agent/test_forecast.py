"""A forecast is the engine's own run, rolled back."""

import logging
import threading
from datetime import timedelta
from functools import partial

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger.locks import lock_grant
from ledger.models import Cost
from recovery.agent import control
from recovery.agent.forecast import forecasting, rehearsal
from recovery.engine import grants
from recovery.engine.questions import deciding, follow_up
from tests.reporting import report_task, reporter
from tests.servers.shop import lost_answer, lost_request, order, payment, terms
from tests.world import everything_stored, fresh, operation, question

RICH = {"max_amount": {"USD": "1000000"}}


def deciding_on(world, task, choice, step=0, **options):
    asked = question(task, step).id
    return partial(deciding.decide, question_id=asked, choice=choice, note="I asked", by=world.owner, **options)


def amounts(forecast):
    return [each.amount for each in forecast.operations]


@pytest.fixture
def paying(world, shop):
    """The first of three payments is in doubt. The grant has room for two."""
    world.destination(shop.config(money=True))
    shop.plan(lost_request())
    return world.run(payment("1"), payment("20"), payment("300"), grant=terms(max_amount={"USD": "22"}))


def test_it_follows_the_tasks_next_steps_as_far_as_the_grant_goes(world, paying):
    found = {each: forecasting.of(deciding_on(world, paying, each)) for each in question(paying).choices}
    assert {choice: amounts(each) for choice, each in found.items()} == {
        "confirm": ["20"],
        "refute": ["1", "20"],
        "approve": ["1", "20"],
        "deny": [],
    }
    deadline = operation(paying).attempts.get().deadline
    assert [send.at for send in (*found["confirm"].sends, *found["refute"].sends)] == [None, deadline, deadline]


def test_it_stores_logs_and_sends_nothing_and_draws_no_costs_id(world, shop, paying, caplog):
    before, last_cost = everything_stored(), Cost.objects.latest("id").id
    with caplog.at_level(logging.INFO, "ledger"):
        assert amounts(forecasting.of(deciding_on(world, paying, "approve"))) == ["1", "20"]
    assert (everything_stored() == before, caplog.records, shop.counts) == (True, [], (1, 0))
    world.run(payment(), grant=terms(**RICH))
    assert Cost.objects.filter(id__gt=last_cost).earliest("id").id == last_cost + 1


def test_a_control_acts_only_while_what_was_shown_holds(world, shop, paying):
    confirm = deciding_on(world, paying, "confirm")
    control.set_paused(paused=True, by=world.owner)
    while_paused = forecasting.of(confirm)
    control.set_paused(paused=False, by=world.owner)
    for shown in while_paused.digest, "", None:
        with pytest.raises(forecasting.Unannounced) as raised:
            forecasting.carry_out(confirm, shown=shown, named=[operation(paying).id])
    world.work()
    assert (while_paused.is_paused, amounts(while_paused), shop.counts) == (True, ["20"], (1, 0))
    forecasting.carry_out(confirm, shown=raised.value.forecast.digest)
    world.work()
    assert shop.counts == (2, 1)


def test_a_resend_does_not_go_if_its_grant_ends_during_the_wait(world, shop):
    world.destination(shop.config(timeout_seconds=3600))
    shop.plan(lost_request())
    task = world.run(grant=terms(lasts=timedelta(minutes=30)))
    found = forecasting.of(deciding_on(world, task, "refute"))
    assert (found.operations, found.waits[operation(task).id]) == ([], "authority")


def test_a_resend_that_waits_for_a_frozen_sender_is_announced_without_a_time(world, shop):
    world.destination(shop.config())
    world.begin(task := world.submit()).freeze()
    world.work()
    (send,) = forecasting.of(deciding_on(world, task, "approve")).sends
    assert send.awaits_sender


def test_a_task_that_waits_for_another_tasks_operation_is_followed(world, shop):
    world.destination(shop.config(money=True))
    first = world.run(payment("1"), keys=["shared"], grant=terms(ask_first=True, **RICH))
    world.run(payment("1"), payment("20"), keys=["shared", "own"], grant=terms(**RICH))
    assert amounts(forecasting.of(deciding_on(world, first, "approve"))) == ["1", "20"]
    assert amounts(forecasting.of(partial(control.stop, task_id=first.id, by=world.owner))) == ["1", "20"]
    world.decide(first, "deny")
    reopen = partial(follow_up.reopen, operation_id=operation(first).id, by=world.owner)
    assert forecasting.of(reopen).waits == {operation(first).id: "decision"}


def test_a_model_is_said_to_go_on_but_is_not_called(world, shop, model):
    world.destination(shop.config())
    world.model(model.config())
    model.policy = reporter
    task = world.start(report_task(grant=terms(ask_first=True)))
    calls = len(model.requests)
    allowed, denied = (forecasting.of(deciding_on(world, task, each)) for each in ("approve", "deny"))
    assert (allowed.operations, denied.operations) == ([operation(task)], [])
    assert (allowed.models, denied.models, len(model.requests)) == ({task.id}, {task.id}, calls)


def test_a_longer_task_takes_no_more_queries_and_the_rest_is_given_as_a_ceiling(world, shop, monkeypatch):
    monkeypatch.setattr(rehearsal, "MOST_VISITS", 4)
    world.destination(shop.config(money=True))
    counts = []
    for length in 8, 200:
        shop.plan(lost_answer())
        steps = [payment(str(n + 1), to=f"{length}@acme.example") for n in range(length)]
        task = world.run(*steps, payment(to="eve@evil.example"), payment(), grant=terms(**RICH))
        with CaptureQueriesContext(connection) as queries:
            found = forecasting.of(deciding_on(world, task, "confirm"))
        counts.append(len(queries))
        assert (amounts(found), len(found.sends) < 5) == ([str(n + 1) for n in range(1, length)], True)
    assert counts[0] == counts[1]


def test_a_renewal_beyond_the_rehearsal_counts_what_it_comes_to_cover(world, shop, monkeypatch):
    monkeypatch.setattr(rehearsal, "MOST_VISITS", 1)
    world.destination(shop.config())
    grant = world.standing_grant(lasts=timedelta(days=-1))
    tasks = [world.run(order(to=to), standing_grant=grant) for to in ("a@acme.example", "b@acme.example", "eve@x")]
    until = world.now() + timedelta(days=1)
    renew = partial(grants.renew, grant_id=grant, version=1, until=until, operations=0, amounts={}, by=world.owner)
    found = forecasting.of(renew)
    assert (found.operations, found.further) == (list(map(operation, tasks[:2])), [operation(tasks[1])])


def test_tasks_that_race_for_a_grants_last_room_are_all_announced(world, shop):
    world.destination(shop.config(money=True))
    grant = world.standing_grant(max_amount={"USD": "30"})
    control.set_paused(paused=True, by=world.owner)
    for amount in "20", "25", "31":
        world.run(payment(amount, to=f"{amount}@acme.example"), standing_grant=grant)
    found = forecasting.of(partial(control.set_paused, paused=False, by=world.owner))
    assert (amounts(found), len(found.sends)) == (["20", "25"], 1)


def test_it_gives_way_to_whoever_holds_a_lock_and_then_nothing_acts(world, paying, monkeypatch):
    monkeypatch.setattr(forecasting, "_SETTINGS", forecasting._SETTINGS.replace("700ms", "1ms"))
    locked, done = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            lock_grant(paying.grant_id)
            locked.set()
            done.wait(60)
        connection.close()

    (holder := threading.Thread(target=hold)).start()
    locked.wait(60)
    try:
        with pytest.raises(forecasting.Unannounced, match="Try again in a moment"):
            forecasting.carry_out(deciding_on(world, paying, "deny"), shown=None)
    finally:
        done.set()
        holder.join()
    assert fresh(paying).status == "waiting"
