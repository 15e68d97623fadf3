"""An owner says that a confirmation is wrong."""

import json

import pytest

from recovery.agent import reading
from tests.pages import words
from tests.recovery.agent.outside.agents import Agent
from tests.reporting import model_task, send
from tests.servers.model import calls, done
from tests.servers.shop import lost_answer, lost_request, payment, terms
from tests.world import call, fresh, operation, question, standing

CONFIRMED = "completed confirmed applied"


def dispute(world, task, note="The bank has no such payment", role="owner"):
    response = call(world.api(role), "POST", f"/operations/{operation(task).id}/dispute", {"note": note})
    world.work()
    return response


def booked(task):
    return list(operation(task).movements.values_list("kind", "amount", "basis"))


@pytest.fixture
def wrongly_confirmed(world, shop):
    """The request was lost, and the lookup finds a record all the same."""
    world.destination(shop.config(money=True, lookup=True))
    shop.lookup_reply = 200, payment(id="old")
    shop.plan(lost_request())
    task = world.run(payment(), grant=terms(max_amount={"USD": "100"}))
    assert (standing(task), shop.effects) == (CONFIRMED, [])
    return task


def test_it_reverses_the_money_and_asks_and_the_same_record_confirms_nothing_again(world, shop, wrongly_confirmed):
    task = wrongly_confirmed
    told = dispute(world, task).json()
    assert (told["state"], told["question"]["choices"]) == ("unknown", ["confirm", "refute", "approve", "deny"])
    asked = question(task)
    world.wait(hours=2)
    assert (standing(task), question(task), len(shop.requests)) == ("waiting unknown decision", asked, 1)
    assert booked(task) == [("effect", "-100.00", "destination"), ("reversal", "100.00", "person")]
    assert fresh(task.grant).amounts_used == {"USD": "100.00"}
    assert not reading.is_verified(fresh(task), [operation(task)])
    assert [each.finding for each in operation(task).evidence.all()[:3]] == ["unknown", "found", "disputed"]


def test_a_miss_after_a_dispute_sends_nothing_unasked(world, shop, wrongly_confirmed):
    shop.lookup_reply = None
    dispute(world, wrongly_confirmed)
    world.wait(minutes=10)
    assert (question(wrongly_confirmed).reason, len(shop.requests)) == ("disputed", 1)


def test_once_the_owner_says_that_it_never_happened_it_is_sent_and_booked_once(world, shop, wrongly_confirmed):
    task = wrongly_confirmed
    dispute(world, task)
    world.decide(task, "refute")
    world.wait(seconds=30)
    assert (standing(task), shop.counts) == ("completed recorded applied", (2, 1))
    shop.lookup_reply = 200, payment(id="new")
    world.wait(seconds=30)
    assert (standing(task), operation(task).reference) == (CONFIRMED, "new")
    assert [kind for kind, _, _ in booked(task)] == ["effect", "reversal", "effect"]


def test_a_dispute_that_was_itself_a_mistake_can_be_put_right(world, wrongly_confirmed):
    dispute(world, wrongly_confirmed)
    world.decide(wrongly_confirmed, "confirm")
    assert (standing(wrongly_confirmed), booked(wrongly_confirmed)[2:]) == (
        CONFIRMED,
        [("effect", "-100.00", "person")],
    )


@pytest.mark.parametrize("confirmed_by", ["a person", "nobody"])
def test_a_persons_word_and_an_unchecked_answer_can_be_disputed_too(world, shop, confirmed_by):
    world.destination(shop.config())
    if confirmed_by == "a person":
        shop.plan(lost_answer())
    task = world.run()
    if question(task):
        world.decide(task, "confirm")
    assert dispute(world, task).status_code == 200
    world.decide(task, "deny")
    assert (fresh(task).status, len(shop.requests)) == ("stopped", 1)


def test_a_models_task_waits_for_the_answer_and_completes_again(world, shop, model):
    world.destination(shop.config(lookup=True))
    world.model(model.config())
    model.plan(calls(send()), done())
    task = world.start(model_task())
    dispute(world, task)
    assert standing(task) == "waiting recorded contradicted decision"
    world.decide(task, "confirm")
    assert (standing(task), shop.counts) == (CONFIRMED, (1, 1))


def test_a_task_that_only_links_to_the_operation_is_reopened_too(world, shop):
    world.destination(shop.config(lookup=True))
    first, second = world.run(keys=["k"]), world.run(keys=["k"])
    dispute(world, first)
    assert fresh(second).status == "waiting"
    world.decide(first, "confirm")
    assert fresh(second).status == "completed"


def test_an_agents_own_report_does_not_undo_a_dispute(world):
    world.destination({"resource_field": "to"}, kind="agent")
    agent = Agent(world)
    agent.propose()
    agent.act("answer", fence=agent.act("begin").json()["fence"], outcome="applied")
    assert agent.act("lookup", found=True).json()["state"] == "confirmed"
    dispute(world, agent.task)
    assert agent.act("lookup", found=True).json()["status"] == "waiting"


def test_it_takes_an_owner_a_reason_and_something_to_dispute(world, wrongly_confirmed):
    tries = [{"role": "agent"}, {"role": "accountant"}, {"note": " "}, {}, {}]
    replies = [dispute(world, wrongly_confirmed, **each) for each in tries]
    assert [each.status_code for each in replies] == [403, 403, 422, 200, 409]
    assert "nothing to dispute" in json.loads(replies[-1].content)["detail"]


def test_on_the_pages_it_says_what_will_happen_and_leads_to_the_question(world, wrongly_confirmed):
    browser, path = world.browser(), f"/operations/{operation(wrongly_confirmed).id}/dispute"
    assert path in browser.get(f"/tasks/{wrongly_confirmed.id}").text
    assert "Nothing is sent. The books get an entry" in words(browser.get(path))
    asked = words(browser.post(path, {"note": "No such payment"}, follow=True))
    assert "An owner has taken back what was said about it" in asked
    task_page = browser.get(f"/tasks/{wrongly_confirmed.id}")
    assert (path in task_page.text, "olga said that this result is wrong. No such" in words(task_page)) == (False, True)


def test_the_question_shows_the_disputed_record_and_the_note(world, wrongly_confirmed):
    dispute(world, wrongly_confirmed)
    page = words(world.browser().get(f"/questions/{question(wrongly_confirmed).id}"))
    note = operation(wrongly_confirmed).evidence.get(finding="disputed").summary
    assert (note in page, "old&quot;" in page, "Nothing yet" in page) == (True, True, False)
