"""What follows once the destination has answered."""

from itertools import pairwise

import pytest

from recovery.agent import reading
from recovery.engine import destinations
from tests.servers.shop import Reply, order, refusal
from tests.servers.smtp import HANG_UP, SmtpServer
from tests.world import fresh, operation, question, standing


def verified(task):
    return reading.is_verified(fresh(task), [operation(task)])


def test_a_success_is_confirmed_at_once_without_waiting_for_the_settle_time(world, shop):
    world.destination(shop.config(lookup=True, settle=3600))
    task = world.run()
    assert (standing(task), verified(task), shop.lookups) == ("completed confirmed applied", True, 2)


def test_a_saved_answer_completes_the_task_and_a_later_lookup_may_still_verify_it(world, shop):
    world.destination(shop.config(lookup=True, settle=None))
    shop.plan(Reply(applies=False))
    task = world.run()
    assert (standing(task), verified(task)) == ("completed recorded applied", False)

    shop.apply(operation(task).id)
    world.wait(seconds=10)
    assert (standing(task), verified(task)) == ("completed confirmed applied", True)


def test_looking_for_an_unconfirmed_answer_comes_to_an_end(world, shop):
    world.destination(shop.config(lookup=True, settle=None))
    shop.plan(Reply(applies=False))
    task = world.run()
    world.wait(hours=3)
    assert operation(task).review_at is None


@pytest.mark.parametrize("status", [200, 202])
def test_a_success_that_is_absent_after_the_settle_time_is_contradicted_and_not_resent(world, shop, status):
    world.destination(shop.config(lookup=True, settle=30))
    shop.plan(Reply(status=status, applies=False))
    task = world.run()
    world.wait(seconds=25)
    assert standing(task) == f"waiting recorded {'applied' if status == 200 else 'pending'} destination"
    world.wait(hours=1)
    assert (standing(task), shop.counts) == ("waiting recorded contradicted decision", (1, 0))

    world.decide(task, "refute")
    assert (standing(task), shop.counts) == ("completed confirmed applied", (2, 1))
    assert not operation(task).possible_duplicate


def test_a_contradicted_success_that_turns_up_after_all_is_confirmed(world, shop):
    world.destination(shop.config(lookup=True))
    shop.plan(Reply(applies=False))
    task = world.run()
    world.wait(seconds=10)
    shop.apply(operation(task).id)
    world.wait(seconds=10)
    assert (standing(task), shop.counts) == ("completed confirmed applied", (1, 1))


def test_a_success_that_is_found_with_other_content_is_contradicted_at_once(world, shop):
    world.destination(shop.config(lookup={"expect": {"to": "{arguments.to}"}}, settle=None))
    shop.lookup_reply = 200, {"to": "bob@acme.example"}
    assert standing(world.run()) == "waiting recorded contradicted decision"


def test_no_retry_is_offered_while_it_would_only_replay_a_cached_answer(world, shop):
    world.destination(shop.config(lookup=True, window=600))
    shop.plan(Reply(applies=False))
    task = world.run()
    world.wait(seconds=10)
    assert question(task).choices == ["confirm", "deny"]
    world.wait(seconds=600)
    assert question(task).choices == ["confirm", "refute", "approve", "deny"]


def test_what_is_pending_at_the_destination_is_watched_without_asking_anyone(world, shop):
    world.destination(shop.config(lookup={"pending": {"status": "pending"}}))
    shop.lookup_reply = 200, {"status": "pending"}
    task = world.kill_in_mid_send(world.submit(), after_effect=True)
    world.wait(hours=3)
    assert standing(task) == "waiting recorded pending destination"
    shop.lookup_reply = None
    world.wait(hours=2)
    assert (standing(task), shop.counts) == ("completed confirmed applied", (1, 1))


def test_a_reversal_fails_the_step_and_tells_the_owner(world, shop):
    world.destination(shop.config(lookup={"reversed": {"status": "failed"}}))
    shop.lookup_reply = 200, {"status": "failed"}
    task = world.run(order(), order(n=2))
    assert (standing(task), operation(task).alarm) == ("failed confirmed reversed", "reversed")
    assert shop.counts == (1, 1)


def test_a_success_that_cannot_be_checked_for_an_hour_goes_to_a_person(world, shop):
    world.destination(shop.config(lookup=True))
    shop.lookup_reply = 500, {}
    task = world.run()
    world.wait(minutes=50)
    assert standing(task) == "waiting recorded applied destination"
    world.wait(minutes=40)
    assert question(task).choices == ["confirm", "refute", "deny"]
    world.decide(task, "confirm")
    assert (standing(task), shop.counts) == ("completed confirmed applied", (1, 1))


def test_a_final_refusal_fails_the_task_and_its_later_steps_never_run(world, shop):
    world.destination(shop.config())
    shop.plan(refusal(400))
    task = world.run(order(), order(n=2))
    world.wait(hours=2)
    assert (standing(task), standing(task, 1)) == ("failed recorded refused", "failed not_started")
    assert shop.counts == (1, 0)


def test_refusals_that_are_safe_to_repeat_back_off_and_do_not_count_toward_the_cap(world, shop):
    world.destination(shop.config())
    shop.plan(*(refusal(429) for _ in range(5)))
    task = world.run()
    assert standing(task) == "waiting not_started destination"
    world.wait(minutes=1)
    assert (standing(task), shop.counts) == ("completed recorded applied", (6, 1))
    began = [attempt.began_at for attempt in operation(task).attempts.all()]
    gaps = [(later - earlier).total_seconds() for earlier, later in pairwise(began)]
    assert all(gap >= least for gap, least in zip(gaps, [1, 2, 4, 8, 16], strict=True))


def test_retry_after_is_obeyed(world, shop):
    world.destination(shop.config())
    shop.plan(refusal(429, headers={"Retry-After": "120"}))
    world.run()
    world.wait(seconds=110)
    assert shop.counts == (1, 0)
    world.wait(seconds=20)
    assert shop.counts == (2, 1)


def test_after_an_hour_of_refusals_a_person_is_asked_and_silence_sends_nothing(world, shop):
    world.destination(shop.config())
    shop.plan(*(refusal(429, headers={"Retry-After": "1500"}) for _ in range(3)))
    task = world.run()
    world.wait(minutes=55)
    assert question(task) is None
    world.wait(days=1)
    assert (question(task).kind, question(task).reason, shop.counts) == ("permission", "unreachable", (3, 0))
    world.decide(task, "approve")
    assert (standing(task), shop.counts) == ("completed recorded applied", (4, 1))


def test_a_bad_credential_asks_at_once_and_mending_it_is_answer_enough(world, shop):
    destination = world.destination(shop.config(secret_headers={"X-Key": "old key"}))
    shop.plan(refusal(401))
    task = world.run()
    assert (standing(task), question(task).reason) == ("waiting not_started decision", "setup")

    destinations.configure(destination, config=shop.config(secret_headers={"X-Key": "new key"}), by=world.owner)
    world.work()
    assert (standing(task), shop.counts) == ("completed recorded applied", (2, 1))


@pytest.fixture
def smtp(world):
    with SmtpServer() as server:
        config = {"host": "127.0.0.1", "port": server.port, "security": "none", "sender": "me@firm.example"}
        world.destination(config, kind="email")
        server.faults["bob@acme.example"] = "550 no such user"
        yield server


MAIL = {"to": ["ana@acme.example", "bob@acme.example"], "subject": "November", "body": "The report."}


def test_mail_that_only_some_recipients_got_goes_to_a_person_and_is_not_resent(world, smtp):
    task = world.run(MAIL)
    world.wait(hours=2)
    assert standing(task) == "waiting recorded partial decision"
    world.decide(task, "confirm")
    assert standing(task) == "completed confirmed applied"
    assert [delivery.recipients for delivery in smtp.deliveries] == [["ana@acme.example"]]


def test_refused_recipients_are_on_record_even_if_the_answer_is_lost(world, smtp):
    smtp.faults["."] = HANG_UP
    task = world.run(MAIL)
    assert standing(task) == "waiting unknown decision"
    assert "bob@acme.example" in operation(task).attempts.get().left_out


@pytest.mark.parametrize(("sent_twice", "alarm"), [(False, "several_records"), (True, "duplicate")])
def test_two_records_at_the_destination_raise_an_alarm(world, shop, sent_twice, alarm):
    world.destination(shop.config(lookup={"match": {"to": "{arguments.to}"}}, settle=None))
    task = world.kill_in_mid_send(world.submit(), after_effect=False)
    if sent_twice:
        world.decide(task, "approve")
        world.wait(seconds=15)
    shop.lookup_reply = 200, [order(), order()]
    world.wait(minutes=1)
    assert (operation(task).state, operation(task).alarm, operation(task).duplicate) == ("confirmed", alarm, sent_twice)
