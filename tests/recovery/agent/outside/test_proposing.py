from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection

from ledger.models import Task
from recovery.agent import control
from recovery.engine import grants
from tests.pages import words
from tests.recovery.agent.outside.agents import Agent
from tests.servers.shop import lost_answer, order, payment, refusal, task_request
from tests.world import everything_stored, question, standing


@pytest.fixture(autouse=True)
def destination(world, shop):
    world.destination(shop.config())


def test_it_is_sent_once_and_a_repeat_gets_the_answer_and_writes_nothing(world, shop):
    agent = Agent(world)
    assert agent.offer().status_code == 201
    world.work()
    before = everything_stored()
    again = agent.offer(goal="Other words")
    assert (again.status_code, again.json()["status"], again.json()["answer"]) == (200, "done", '{"receipt": "r-1"}')
    assert everything_stored() == before
    assert (agent.offer(order(note="more")).status_code, shop.counts) == (409, (1, 1))
    listed = words(world.browser().get("/tasks"))
    assert ("for ana@acme.example" in listed, "From bot, as order/1" in listed) == (True, True)


def test_simultaneous_proposals_make_one_task(world, shop):
    agent = Agent(world)

    def offer(_):
        try:
            return agent.offer().status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(offer, range(4))) == [200, 200, 200, 201]
    world.work()
    assert (Task.objects.count(), shop.counts) == (1, (1, 1))


def test_the_first_answer_has_the_question_and_a_denial_is_stored_with_its_reason(world, shop):
    agent = Agent(world, ask_first=True)
    first = agent.propose()
    assert (first["status"], first["link"]) == ("waiting", f"http://127.0.0.1:8000/questions/{question(agent.task).id}")
    assert agent.post(f"/questions/{first['question']['id']}/decision", {"decision": "approve"}).status_code == 403
    world.decide(agent.task, "deny", note="Not this month")
    before = everything_stored()
    again = agent.propose()
    assert (again["status"], again["question"], shop.counts) == ("denied", None, (0, 0))
    assert "Not this month" in again["message"]
    assert everything_stored() == before


def test_a_guessed_key_tells_another_agent_nothing_by_either_route(world):
    ours, theirs = Agent(world), Agent(world, "spy")
    theirs.id = ours.propose()["id"]
    answers = [theirs.offer(guess) for guess in (order(), order(note="wrong"))]
    for guess in order(), order(note="wrong"):
        answers.append(theirs.post("/tasks", task_request(guess, keys=["order/1"], standing_grant=theirs.grant)))
    assert len({(each.status_code, each.json()["detail"].removeprefix("steps.0.")) for each in answers}) == 1
    assert (answers[0].status_code, theirs.read()["status"], theirs.act("begin").status_code) == (409, 404, 404)
    assert theirs.offer(key="order/2", standing_grant=ours.grant).status_code == 422


def test_it_takes_the_grant_that_covers_it_and_asks_where_none_does(world, shop):
    world.reconfigure(shop.config(money=True))
    agent = Agent(world, max_amount={"USD": "150"})
    world.standing_grant("bot", max_amount={"USD": "10"})
    grants.revoke(grant_id=world.standing_grant("bot", max_amount={"USD": "900"}), by=world.owner)
    agent.propose(payment())
    world.work()
    assert (str(agent.task.grant_id), agent.read()["status"]) == (agent.grant, "done")
    assert agent.propose(payment(), key="order/2")["question"]["kind"] == "authority"
    world.destination(shop.config(), name="bank")
    assert (agent.offer(destination="bank").status_code, shop.counts) == (403, (1, 1))


def test_a_reworded_call_under_a_new_key_waits_while_the_first_is_unknown(world, shop):
    agent = Agent(world)
    shop.plan(lost_answer())
    agent.propose()
    world.work()
    link = agent.read()["link"]
    world.standing_grant("bot")  # which the second goes under
    second = agent.propose(order(note="again"), key="order/1-retry")
    world.wait(minutes=5)
    assert (second["status"], second["link"], shop.counts) == ("waiting", link, (1, 1))
    assert standing(agent.task) == "waiting not_started operation"
    behind = world.browser().get(link).text.partition("Waiting behind it")[2]
    assert (f"/tasks/{agent.task.id}" in behind, "order/1-retry" in behind) == (True, True)
    world.decide(Task.objects.earliest("created_at"), "confirm")
    assert (agent.read()["status"], shop.counts) == ("done", (2, 2))


def test_the_status_says_when_it_was_refused_paused_or_stopped(world, shop):
    agent = Agent(world, lasts=timedelta(days=1))
    shop.plan(refusal(400))
    agent.propose()
    world.work()
    assert agent.read()["status"] == "failed"
    control.set_paused(paused=True, by=world.owner)
    assert agent.propose(key="order/2")["status"] == "waiting"
    agent.post(f"/tasks/{agent.task.id}/stop")
    assert agent.propose(key="order/2")["status"] == "stopped"
    seen = world.api("accountant").get(f"/api/v1/operations/{agent.propose()['id']}").json()
    assert (seen["answer"], seen["message"]) == (None, None)
