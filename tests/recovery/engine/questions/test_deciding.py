from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from ledger import accounts
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.models import Event
from recovery.agent import control
from recovery.engine import destinations, grants
from recovery.engine.questions import deciding, follow_up
from recovery.engine.questions.models import Decision, Question
from tests.servers.shop import lost_request, order, refusal, terms
from tests.world import fresh, operation, question, standing


@pytest.fixture
def in_doubt(world, shop):
    """A task whose worker was killed before its request left, at a destination that cannot be asked."""
    world.destination(shop.config())
    return world.kill_in_mid_send(world.submit(), after_effect=False)


def test_silence_is_not_consent(world, shop, in_doubt):
    asked = question(in_doubt)
    world.wait(days=90)
    assert (question(in_doubt), shop.counts) == (asked, (0, 0))


def test_confirming_completes_the_task_on_a_named_persons_word(world, shop, in_doubt):
    world.decide(in_doubt, "confirm")
    assert (standing(in_doubt), operation(in_doubt).basis) == ("completed confirmed applied", "person")
    assert Event.objects.get(name="question.decided").actor == "olga"
    assert shop.counts == (0, 0)


@pytest.mark.parametrize(("choice", "possible_duplicate"), [("approve", True), ("refute", False)])
def test_a_retry_waits_out_the_earlier_deadline_and_is_sent_once(world, shop, in_doubt, choice, possible_duplicate):
    world.decide(in_doubt, choice)
    assert (standing(in_doubt), shop.counts) == ("waiting unknown destination", (0, 0))
    world.wait(hours=1)
    assert (standing(in_doubt), shop.counts) == ("completed recorded applied", (1, 1))
    assert operation(in_doubt).possible_duplicate is possible_duplicate


@pytest.mark.parametrize("choice", ["approve", "refute"])
def test_a_decision_is_good_for_one_attempt(world, shop, in_doubt, choice):
    shop.plan(lost_request())
    world.decide(in_doubt, choice)
    world.wait(hours=1)
    assert (standing(in_doubt), shop.counts) == ("waiting unknown decision", (1, 0))


def test_an_attempt_that_was_not_sent_does_not_use_the_approval_up(world, shop, in_doubt):
    shop.plan(refusal(429))
    world.decide(in_doubt, "approve")
    world.wait(minutes=1)
    assert (standing(in_doubt), shop.counts) == ("completed recorded applied", (2, 1))


@pytest.mark.parametrize("choice", ["approve", "refute"])
def test_a_retry_waits_for_a_frozen_sender_whose_late_answer_then_withdraws_it(world, shop, choice):
    world.destination(shop.config())
    task = world.submit()
    sender = world.begin(task).send()
    sender.freeze()
    world.work()
    decision = world.decide(task, choice)
    world.wait(seconds=30)
    sender.record()
    world.wait(minutes=5)
    assert (standing(task), shop.counts) == ("completed recorded applied", (1, 1))
    assert fresh(decision).withdrawn_because


@pytest.mark.parametrize("choice", ["approve", "refute"])
def test_a_retry_looks_once_more_before_it_sends(world, shop, choice):
    world.destination(shop.config(lookup=True, settle=None))
    task = world.kill_in_mid_send(world.submit(), after_effect=False)
    world.wait(hours=1)
    shop.apply(operation(task).id)
    world.decide(task, choice)
    assert (standing(task), shop.counts) == ("completed confirmed applied", (0, 1))


def test_a_retry_that_waited_days_for_authority_looks_again(world, shop):
    world.destination(shop.config(lookup=True, settle=None))
    task = world.kill_in_mid_send(world.submit(), after_effect=False)
    grants.revoke(grant_id=task.grant_id, by=world.owner)
    world.decide(task, "refute")
    world.wait(days=2)
    assert standing(task) == "waiting not_started authority"
    shop.apply(operation(task).id)
    world.decide(task, "authorize")
    assert (standing(task), shop.counts) == ("completed confirmed applied", (0, 1))
    assert fresh(task.grant).operations_used == 1


def test_denying_teaches_nothing_and_an_owner_may_reopen_it(world, shop, in_doubt):
    world.decide(in_doubt, "deny")
    world.wait(days=1)
    assert (standing(in_doubt), question(in_doubt)) == ("stopped unknown", None)

    follow_up.reopen(operation_id=operation(in_doubt).id, by=world.owner)
    world.work()
    assert (standing(in_doubt), shop.counts) == ("waiting unknown decision", (0, 0))
    world.decide(in_doubt, "refute")
    assert (standing(in_doubt), shop.counts) == ("completed recorded applied", (1, 1))


def test_a_denied_operation_is_still_looked_for(world, shop):
    world.destination(shop.config(lookup=True, settle=None))
    task = world.kill_in_mid_send(world.submit(), after_effect=False)
    world.decide(task, "deny")
    shop.apply(operation(task).id)
    world.wait(minutes=1)
    assert standing(task) == "stopped confirmed applied"


def test_a_denied_operation_that_is_proposed_again_gets_the_denial_and_asks_nobody(world, shop, in_doubt):
    world.decide(in_doubt, "deny")
    second = world.run(keys=[operation(in_doubt).key])
    assert (standing(second), Question.objects.count(), shop.counts) == ("stopped unknown", 1, (0, 0))

    follow_up.reopen(operation_id=operation(in_doubt).id, by=world.owner)
    world.decide(in_doubt, "confirm")
    assert standing(second) == "completed confirmed applied"


def test_of_simultaneous_decisions_one_wins_and_the_others_are_told_who(world, in_doubt):
    owners = [accounts.ensure(f"owner {n}", "owner") for n in range(6)]
    asked, together = question(in_doubt), Barrier(len(owners))

    def decide(owner):
        together.wait()
        try:
            deciding.decide(question_id=asked.id, choice="approve", by=owner)
        except Conflict as error:
            return str(error)
        finally:
            connection.close()

    with ThreadPoolExecutor(len(owners)) as pool:
        told = list(filter(None, pool.map(decide, owners)))
    assert told == [f"{Decision.objects.get().by.name} has already decided this: approve."] * 5


@pytest.mark.parametrize(
    ("choice", "note", "field"), [("authorize", "", "decision"), ("confirm", " ", "note"), ("refute", "", "note")]
)
def test_a_decision_that_does_not_fit_leaves_the_question_open(world, in_doubt, choice, note, field):
    asked = question(in_doubt)
    with pytest.raises(Invalid) as error:
        deciding.decide(question_id=asked.id, choice=choice, note=note, by=world.owner)
    assert (error.value.field, question(in_doubt)) == (field, asked)


@pytest.mark.parametrize("role", ["agent", "accountant"])
def test_only_an_owner_decides(world, in_doubt, role):
    with pytest.raises(Forbidden):
        deciding.decide(question_id=question(in_doubt).id, choice="approve", by=accounts.ensure(role, role))


def test_stopping_the_task_withdraws_an_unused_approval_and_asks_only_what_happened(world, shop, in_doubt):
    decision = world.decide(in_doubt, "approve")
    control.stop(task_id=in_doubt.id, by=world.owner)
    world.wait(minutes=5)
    assert fresh(decision).withdrawn_because
    assert question(in_doubt).choices == ["confirm", "refute", "deny"]
    world.decide(in_doubt, "refute")
    assert (standing(in_doubt), shop.counts) == ("stopped not_started", (0, 0))


def test_an_approval_does_not_follow_the_destination_to_another_account(world, shop, in_doubt):
    world.decide(in_doubt, "approve")
    elsewhere = shop.config(secret_headers={"X-Key": "another account"})
    destinations.configure(operation(in_doubt).destination, config=elsewhere, by=world.owner)
    world.wait(minutes=5)
    assert (standing(in_doubt), shop.counts) == ("waiting unknown decision", (0, 0))


def test_ask_first_asks_once_for_each_operation_and_not_again_for_its_replay(world, shop):
    world.destination(shop.config(window=86400))
    shop.plan(lost_request())
    task = world.run(order(n=1), order(n=2), grant=terms(ask_first=True))
    assert (question(task).kind, question(task).choices, shop.counts) == ("permission", ["approve", "deny"], (0, 0))
    world.decide(task, "approve")
    world.wait(seconds=10)
    assert shop.counts == (2, 1)

    world.decide(task, "deny", step=1)
    assert (standing(task, 1), shop.counts) == ("stopped not_started", (2, 1))
    assert task.steps.get(position=1).result.mark == "denied"


@pytest.fixture
def retrying(world, shop):
    """A task, its first sender, which was cut off and has yet to report, and the sender of the approved retry."""

    def get_there(*, first_has_sent):
        world.destination(shop.config())
        task = world.submit()
        first = world.begin(task)
        if first_has_sent:
            first.send()
        first.kill()
        world.wait(minutes=1)
        deciding.decide(question_id=question(task).id, choice="approve", by=world.owner)
        return task, first, world.begin(task)

    return get_there


def test_an_approval_is_withdrawn_even_from_an_attempt_that_has_begun(world, shop, retrying):
    task, first, second = retrying(first_has_sent=True)
    first.record()
    second.send().record().kill()
    world.wait(minutes=5)
    assert (standing(task), shop.counts) == ("completed recorded applied", (1, 1))


def test_stopping_a_task_whose_retry_has_begun_leaves_the_question_open(world, shop, retrying):
    task, _, second = retrying(first_has_sent=True)
    control.stop(task_id=task.id, by=world.owner)
    second.send().record().kill()
    world.wait(minutes=5)
    assert (standing(task), shop.counts) == ("stopped unknown decision", (1, 1))


def test_if_neither_the_first_attempt_nor_the_retry_was_sent_it_is_simply_tried_again(world, shop, retrying):
    task, first, second = retrying(first_has_sent=False)
    shop.plan(refusal(429))
    first.send().record()
    second.send().record().kill()
    world.wait(minutes=5)
    assert (standing(task), shop.counts) == ("completed recorded applied", (2, 1))


def test_an_approved_retry_is_no_possible_duplicate_if_the_last_look_proves_absence(world, shop):
    world.destination(shop.config(lookup=True))
    shop.lookup_reply = 500, {}
    task = world.kill_in_mid_send(world.submit(), after_effect=False)
    world.wait(minutes=3)
    shop.lookup_reply = None
    world.decide(task, "approve")
    assert (standing(task), operation(task).possible_duplicate) == ("completed confirmed applied", False)


def test_the_owner_is_told_when_what_they_confirmed_turns_out_never_to_have_been_sent(world, shop):
    world.destination(shop.config())
    task = world.submit()
    sender = world.begin(task)
    sender.freeze()
    world.work()
    world.decide(task, "confirm")
    sender.send().record()
    assert (operation(task).alarm, shop.counts) == ("never_sent", (0, 0))
    assert "never went through" in world.browser().get(f"/tasks/{task.id}").text


def test_reopening_a_denial_does_not_undo_an_owners_stop(world, in_doubt):
    world.decide(in_doubt, "deny")
    control.stop(task_id=in_doubt.id, by=world.owner)
    follow_up.reopen(operation_id=operation(in_doubt).id, by=world.owner)
    world.work()
    assert (fresh(in_doubt).status, question(in_doubt).choices) == ("stopped", ["confirm", "refute", "deny"])
