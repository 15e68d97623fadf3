"""Services that merely behave as real ones do, and faults of our own. Effects are counted at the destination."""

import json
import time
from contextlib import suppress
from importlib import import_module
from unittest import mock

import pytest
from django.db import OperationalError, connection

from ledger.models import Attempt, Event
from recovery.connectors.files import folder
from recovery.engine.operations import sending
from recovery.engine.reconcile import lookups, review
from tests.servers.shop import Reply, lost_answer, order, payment, refusal, terms
from tests.world import fresh, operation, question, standing

ASKED = "waiting unknown decision"
OK = {"success": {"ok": True}, "failure": {"error": ["no_such_account", "frozen"]}}


def answer(applies=True, **body):
    return Reply(status=200, applies=applies, body=json.dumps(body).encode())


def paying(world, shop, **settings):
    world.destination(shop.config(money=True, **settings))
    task = world.run(payment(), grant=terms(max_amount={"USD": "100"}))
    world.wait(minutes=5)
    return task


def used(task):
    return fresh(task.grant).amounts_used["USD"]


@pytest.mark.parametrize("status", [408, 424, 460, 499])
def test_a_timeout_after_the_effect_is_paid_once_and_stays_reserved(world, shop, status):
    shop.plan(*(Reply(status=status) for _ in range(10)))
    task = paying(world, shop)
    assert (standing(task), shop.counts, used(task)) == (ASKED, (1, 1), "100.00")


@pytest.mark.parametrize("status", [401, 429])
def test_a_request_that_was_turned_away_is_looked_up_before_any_repeat(world, shop, status):
    shop.plan(Reply(status=status))
    task = paying(world, shop, lookup=True)
    if question(task):
        world.decide(task, "approve")
    assert (standing(task), shop.counts, used(task)) == ("completed confirmed applied", (1, 1), "100.00")
    assert operation(task).movements.count() == 1


def test_a_record_in_progress_shows_that_a_request_which_was_turned_away_got_through(world, shop):
    shop.plan(Reply(status=429))
    shop.lookup_reply = 200, {"status": "queued"}
    task = paying(world, shop, lookup={"pending": {"status": "queued"}})
    assert (standing(task), shop.counts) == ("waiting recorded pending destination", (1, 1))


def test_a_403_that_is_a_rate_limit_is_waited_out(world, shop):
    shop.plan(refusal(403, headers={"Retry-After": "120"}))
    world.destination(shop.config())
    task = world.run()
    world.wait(seconds=110)
    assert shop.counts == (1, 0)
    world.wait(seconds=20)
    assert (standing(task), shop.counts) == ("completed recorded applied", (2, 1))


@pytest.mark.parametrize(
    ("reply", "expected", "reserved"),
    [
        (answer(ok=True), "completed recorded applied", "100.00"),
        (answer(False, ok=False, error="no_such_account"), "failed recorded refused", "0.00"),
        (answer(ok=False, error="internal"), ASKED, "100.00"),
        (Reply(status=200, body=b"<h1>Welcome</h1>"), ASKED, "100.00"),
    ],
)
def test_a_200_is_judged_by_what_the_owner_says_success_and_failure_look_like(world, shop, reply, expected, reserved):
    shop.plan(reply)
    task = paying(world, shop, **OK)
    assert (standing(task), used(task), len(shop.requests)) == (expected, reserved, 1)


def test_an_action_that_is_safe_to_repeat_is_tried_again_once_its_deadline_has_passed(world, shop):
    world.destination(shop.config(repeats="safe"))
    shop.plan(lost_answer())
    task = world.run()
    assert (standing(task), shop.counts) == ("waiting unknown destination", (1, 1))
    world.wait(seconds=11)
    assert (standing(task), shop.counts) == ("completed recorded applied", (2, 2))


def test_it_is_not_if_something_else_has_been_written_there_since(world, shop):
    world.destination(shop.config(repeats="safe"))
    shop.plan(lost_answer())
    task, _ = world.run(order(switch="on")), world.run(order(switch="off"))
    world.wait(seconds=30)
    assert (standing(task), shop.counts) == (ASKED, (2, 2))


def test_a_folder_that_is_slower_than_its_timeout_is_tried_less_and_less_often_and_then_asks(world, tmp_path):
    world.destination({"folder": str(tmp_path), "timeout_seconds": 0.1}, kind="files")
    grant = terms(resources=["*"])
    grant["allow"][0]["action"] = "write"
    step = {"key": "k", "destination": "shop", "action": "write", "arguments": {"path": "a.txt", "text": "A"}}
    with mock.patch.object(folder, "remove_abandoned_drafts", side_effect=lambda root: time.sleep(0.11)):
        task = world.run(grant=grant, steps=[step])
        world.wait(seconds=20)
        assert operation(task).attempts.count() == 5
        world.skip(hours=1)
        world.work()
    assert (question(task).reason, list(tmp_path.iterdir())) == ("unreachable", [])
    assert "too slow" in operation(task).evidence.last().summary


@pytest.mark.parametrize(
    ("last_check", "logged"), [({"side_effect": KeyError("bug")}, 1), ({"return_value": "of a disagreement"}, 0)]
)
def test_a_last_check_that_always_stops_the_send_ends_in_a_question(world, shop, caplog, last_check, logged):
    world.destination(shop.config())
    with mock.patch.object(sending, "_objection", **last_check):
        task = world.run()
        assert sum(bool(record.exc_info) for record in caplog.records) == logged
        world.wait(seconds=30)
        world.skip(hours=1)
        world.work()
    assert (question(task).reason, shop.counts) == ("unreachable", (0, 0))
    assert operation(task).attempts.count() < 10
    assert "database" not in operation(task).evidence.last().summary


def test_an_answer_that_a_full_disk_cannot_take_is_kept_and_logged_and_in_the_end_given_up(world, shop, caplog):
    world.destination(shop.config())
    sender = world.begin(world.submit()).send()
    clock = mock.Mock(monotonic=iter([0, 1, 2, 70, 3700]).__next__)
    full = OperationalError("could not extend file: No space left on device")
    with (
        mock.patch.object(sending, "_record", side_effect=full),
        mock.patch.object(sending, "time", clock),
        pytest.raises(OperationalError),
    ):
        sending.record(sender.begun, sender.sent, sender.claim)
    told = [record.levelname for record in caplog.records if "No space left" in record.getMessage()]
    assert told == ["WARNING", "WARNING", "ERROR"]


def test_a_review_that_keeps_failing_raises_one_alarm(world, shop):
    world.destination(shop.config(lookup=True))
    shop.plan(Reply(status=None, applies=False))
    task = world.run()
    with mock.patch.object(review, "reconsider", side_effect=KeyError("bug")):
        for _ in range(3):
            world.skip(minutes=2)
            with suppress(KeyError):
                lookups.reconcile_or_postpone(operation(task).id)
    assert (operation(task).alarm, Event.objects.filter(name="alarm.raised").count()) == ("stuck", 1)


@pytest.mark.parametrize("lookup", [False, True])
def test_a_408_that_an_earlier_release_stored_as_not_sent_is_looked_up_or_asked_about(world, shop, lookup):
    world.destination(shop.config(lookup=lookup))
    shop.plan(Reply(status=429))
    task = world.run()
    Attempt.objects.update(reached=False)
    with connection.cursor() as cursor:
        cursor.execute(import_module("ledger.migrations.0007_unproven_attempts").FLAG)
    world.wait(minutes=2)
    assert (shop.counts, question(task) and question(task).reason) == ((1, 1), None if lookup else "unproven")
    if not lookup:
        world.decide(task, "approve")
        assert shop.counts == (2, 2)
