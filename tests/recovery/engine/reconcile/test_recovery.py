"""The recovery rule, row by row, judged by what the destination saw."""

from unittest import mock

import pytest

from ledger.models import Event
from recovery.engine import destinations, grants
from recovery.engine.questions import follow_up
from recovery.runtime import shares
from tests.servers.shop import Reply, lost_answer, lost_request, order, refusal
from tests.world import fresh, operation, question, standing

DAY = 86400


def test_what_the_lookup_finds_is_confirmed_and_not_sent_again(world, shop):
    world.destination(shop.config(lookup=True, window=DAY))
    task = world.kill_in_mid_send(world.submit(), after_effect=True)
    assert standing(task) == "completed confirmed applied"
    assert operation(task).basis == "destination"
    assert shop.counts == (1, 1)


def test_a_destination_that_deduplicates_gets_the_same_bytes_again(world, shop):
    world.destination(shop.config(window=DAY))
    task = world.kill_in_mid_send(world.submit(), after_effect=True)
    assert standing(task) == "completed recorded applied"
    assert shop.counts == (2, 1)
    assert shop.requests[0] == shop.requests[1]
    assert not operation(task).possible_duplicate


@pytest.mark.parametrize("seconds_later", [DAY * 0.95, DAY * 2])
def test_there_is_no_replay_near_or_past_the_end_of_the_window(world, shop, seconds_later):
    world.destination(shop.config(window=DAY))
    task = world.submit()
    world.begin(task).send().kill()
    world.skip(seconds=seconds_later)
    world.work()
    assert standing(task) == "waiting unknown decision"
    assert shop.counts == (1, 1)


def test_the_window_counts_from_the_first_attempt_and_not_the_latest(world, shop):
    world.destination(shop.config(window=100))
    task = world.submit()
    world.begin(task).kill()
    world.skip(seconds=60)
    world.recover()
    world.begin(task).kill()
    world.skip(seconds=60)
    world.work()
    assert standing(task) == "waiting unknown decision"
    assert shop.counts == (0, 0)


def test_a_window_that_was_added_afterwards_does_not_cover_the_first_attempt(world, shop):
    destination = world.destination(shop.config())
    task = world.kill_in_mid_send(world.submit(), after_effect=True)
    destinations.configure(destination, config=shop.config(window=DAY), by=world.owner)
    world.wait(minutes=5)
    assert standing(task) == "waiting unknown decision"
    assert shop.counts == (1, 1)


def test_after_three_unknown_attempts_a_person_is_asked(world, shop):
    world.destination(shop.config(window=DAY))
    shop.plan(*(refusal(503) for _ in range(4)))
    task = world.run()
    world.wait(minutes=10)
    assert (question(task).reason, shop.counts) == ("too_many", (3, 0))

    world.decide(task, "approve")
    world.wait(minutes=10)
    assert (question(task).reason, shop.counts) == ("too_many", (4, 0))


def test_attempts_that_were_proven_absent_still_count_toward_the_three(world, shop):
    world.destination(shop.config(lookup=True))
    shop.plan(*(lost_request() for _ in range(5)))
    task = world.run()
    world.wait(minutes=10)
    assert standing(task) == "waiting unknown decision"
    assert shop.counts == (3, 0)


def test_absence_counts_only_a_settle_time_after_the_deadline(world, shop):
    world.destination(shop.config(lookup=True, settle=30, timeout_seconds=60))
    task = world.kill_in_mid_send(world.submit(), after_effect=False)
    world.wait(seconds=85)
    assert (standing(task), shop.counts) == ("waiting unknown destination", (0, 0))
    world.wait(seconds=10)
    assert (standing(task), shop.counts) == ("completed confirmed applied", (1, 1))
    assert not operation(task).possible_duplicate


def test_a_slow_destination_that_applies_it_within_the_settle_time_gets_no_second(world, shop):
    world.destination(shop.config(lookup=True, settle=30))
    task = world.kill_in_mid_send(world.submit(), after_effect=False)
    world.wait(seconds=35)
    shop.apply(operation(task).id)
    world.wait(minutes=1)
    assert (standing(task), shop.counts) == ("completed confirmed applied", (0, 1))


def test_nothing_is_absent_while_a_frozen_sender_lives_and_the_settle_time_starts_when_it_stops(world, shop):
    world.destination(shop.config(lookup=True, settle=30))
    task = world.submit()
    sender = world.begin(task)
    sender.freeze()
    world.wait(seconds=60)
    asked = question(task)
    assert (asked.reason, shop.counts) == ("sender_alive", (0, 0))

    sender.kill()
    world.wait(seconds=25)
    assert (question(task), shop.counts) == (asked, (0, 0))
    world.wait(seconds=15)
    assert (standing(task), shop.counts) == ("completed confirmed applied", (1, 1))
    assert fresh(asked).withdrawn_because


def test_a_miss_proves_nothing_unless_the_lookup_is_declared_complete(world, shop):
    world.destination(shop.config(lookup=True, settle=None))
    task = world.kill_in_mid_send(world.submit(), after_effect=False)
    asked = question(task)
    world.wait(hours=1)
    assert (question(task), shop.counts) == (asked, (0, 0))
    assert 3 < shop.lookups < 40  # it keeps looking, ever less often

    shop.apply(operation(task).id)
    world.wait(hours=1)
    assert standing(task) == "completed confirmed applied"
    assert fresh(asked).withdrawn_because


def test_a_failing_lookup_is_waited_for_and_then_a_person_is_asked(world, shop):
    world.destination(shop.config(lookup=True))
    shop.lookup_reply = 500, {}
    task = world.kill_in_mid_send(world.submit(), after_effect=True)
    world.wait(seconds=100)
    assert standing(task) == "waiting unknown destination"
    world.wait(seconds=30)
    assert standing(task) == "waiting unknown decision"

    shop.lookup_reply = None
    follow_up.check_again(operation_id=operation(task).id, by=world.owner)
    world.work()
    assert (standing(task), shop.counts) == ("completed confirmed applied", (1, 1))


def test_a_destination_that_now_points_at_another_account_cannot_tell(world, shop):
    destination = world.destination(shop.config(lookup=True, window=DAY, secret_headers={"X-Key": "first account"}))
    task = world.submit()
    world.begin(task).kill()
    moved = shop.config(lookup=True, window=DAY, secret_headers={"X-Key": "second account"})
    destinations.configure(destination, config=moved, by=world.owner)
    world.wait(minutes=10)
    assert standing(task) == "waiting unknown decision"
    assert (shop.counts, shop.lookups) == ((0, 0), 0)


def test_a_later_refusal_does_not_settle_an_earlier_attempt(world, shop):
    world.destination(shop.config(window=DAY))
    shop.plan(lost_answer(), refusal(400))
    task = world.run()
    world.wait(minutes=10)
    assert (standing(task), shop.counts) == ("waiting unknown decision", (2, 1))
    assert question(task).choices == ["confirm", "refute", "deny"]

    world.decide(task, "refute")
    assert (standing(task), shop.counts) == ("failed recorded refused", (2, 1))


def test_a_record_with_other_content_is_neither_confirmed_nor_sent_again(world, shop):
    world.destination(shop.config(lookup={"expect": {"to": "{arguments.to}"}}, window=DAY))
    shop.lookup_reply = 200, {"to": "bob@acme.example"}
    task = world.kill_in_mid_send(world.submit(), after_effect=True)
    world.wait(minutes=5)
    assert (standing(task), question(task).reason) == ("waiting unknown decision", "other_content")
    assert shop.counts == (1, 1)


def test_the_id_from_an_earlier_answer_is_not_used_to_clear_a_later_attempt(world, shop):
    world.destination(shop.config(lookup={"url": f"{shop.url}/orders/{{answer.receipt}}"}))
    shop.plan(Reply(applies=False), lost_answer())
    task = world.run()
    world.wait(seconds=10)
    world.decide(task, "refute")
    world.wait(minutes=10)
    assert (standing(task), shop.counts) == ("waiting unknown decision", (2, 1))


def test_lookups_go_on_after_a_revocation(world, shop):
    world.destination(shop.config(lookup=True))
    task = world.submit()
    sender = world.begin(task).send()
    grants.revoke(grant_id=task.grant_id, by=world.owner)
    sender.kill()
    world.work()
    assert standing(task) == "completed confirmed applied"


def test_a_late_answer_is_stored_and_withdraws_the_question(world, shop):
    world.destination(shop.config())
    task = world.submit(order(), order(n=2))
    sender = world.begin(task).send()
    sender.freeze()
    world.work()
    asked = question(task)

    sender.record()
    assert fresh(asked).withdrawn_because
    assert shop.counts == (1, 1)  # the worker that lost the task moved it no further
    world.work()
    assert (standing(task), shop.counts) == ("completed recorded applied", (2, 2))


def test_a_late_answer_that_shows_a_second_effect_raises_the_alarm(world, shop):
    world.destination(shop.config())
    task = world.submit()
    sender = world.begin(task).send()
    sender.kill()  # only its connection, as it turns out
    world.wait(minutes=1)
    world.decide(task, "refute")
    assert (operation(task).possible_duplicate, shop.counts) == (False, (2, 2))

    sender.record()
    found = operation(task)
    assert (found.possible_duplicate, found.duplicate, found.alarm) == (True, True, "duplicate")
    assert Event.objects.filter(name="alarm.raised").count() == 1


def test_lookups_beyond_a_destinations_share_wait(world, shop):
    destination = world.destination(shop.config(lookup=True))
    shop.lookup_reply = 500, {}
    world.kill_in_mid_send(world.submit(), after_effect=True)
    looked = shop.lookups
    with mock.patch.object(shares.lookups, "size", 1), shares.lookups.taken(destination.id):
        world.wait(seconds=10)
        assert shop.lookups == looked
    world.wait(seconds=10)
    assert shop.lookups > looked
