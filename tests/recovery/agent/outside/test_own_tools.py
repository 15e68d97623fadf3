from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from ledger.errors import Invalid
from ledger.models import Attempt, Movement
from recovery.agent import control, loop
from recovery.engine import grants
from recovery.runtime.models import Wakeup
from tests.recovery.agent.outside.agents import Agent
from tests.servers.model import call, calls
from tests.servers.shop import payment, terms
from tests.world import everything_stored, kill, operation, question, standing

CONFIG = {"description": "Refund an order", "resource_field": "to", "amount_field": "amount", "currency": "USD"}


@pytest.fixture
def agent(world):
    world.destination(CONFIG, kind="agent")
    agent = Agent(world, max_amount={"USD": "250"})
    assert agent.propose(payment())["status"] == "ready"
    return agent


@pytest.fixture
def vanished(world, agent):
    assert agent.act("begin").json() == {"fence": 1, "seconds": 30, "held": True}
    world.wait(seconds=31)
    return agent


def test_no_worker_begins_it_and_the_agents_answer_completes_its_task(world, agent):
    world.wait(hours=2)
    assert (standing(agent.task), Attempt.objects.count()) == ("waiting not_started agent", 0)
    assert agent.act("begin").status_code == 201
    world.work()
    assert (agent.read()["running"], agent.task.grant.amounts_used) == (True, {"USD": "100.00"})
    for _ in range(2):
        told = agent.act("answer", fence=1, outcome="applied", body="r\0é").json()
        assert (told["status"], told["answer"], len(told["evidence"])) == ("done", "r\0é", 1)
    world.work()
    assert standing(agent.task) == "completed recorded applied"
    refused = [agent.act("begin"), *(agent.act("answer", fence=fence, outcome="not_sent") for fence in (1, 2))]
    assert [each.status_code for each in refused] == [409, 409, 422]


def test_the_usual_call_needs_no_worker(agent):
    assert agent.act("begin").status_code == 201
    assert agent.act("answer", fence=1, outcome="applied").json()["status"] == "done"
    assert (standing(agent.task), agent.task.fence, Wakeup.objects.count()) == ("completed recorded applied", 0, 0)


def test_of_simultaneous_begins_one_wins(agent):
    def begin(_):
        try:
            return agent.act("begin").status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(begin, range(4))) == [201, 409, 409, 409]


@pytest.mark.parametrize("obstacle", ["revoked", "paused", "stopped", "expired", "spent", "settings"])
def test_begin_checks_again_what_held_when_it_was_proposed(world, agent, obstacle):
    ours = agent.id
    match obstacle:
        case "revoked":
            grants.revoke(grant_id=agent.grant, by=world.owner)
        case "paused":
            control.set_paused(paused=True, by=world.owner)
        case "stopped":
            control.stop(task_id=agent.task.id, by=world.owner)
        case "expired":
            world.skip(days=366)
        case "spent":
            agent.propose(payment("200.00", to="bob@acme.example"), key="order/2")
            assert agent.act("begin").status_code == 201
        case "settings":
            world.reconfigure(CONFIG | {"amount_field": "total"})
    agent.id = ours
    assert agent.act("begin").status_code == 409
    assert (agent.read()["state"], agent.read()["status"] in ("waiting", "stopped")) == ("not_started", True)


def test_a_renewed_lease_outlives_our_own_workers_crash_but_not_an_hour(world, agent):
    agent.act("begin")
    loop.take_up(agent.task.id, (worker := world.new_worker()).id)
    kill(worker)
    for _ in range(3):
        world.wait(seconds=20)
        assert agent.act("renew", fence=1).json()["held"]
    world.skip(hours=1)
    assert not agent.act("renew", fence=1).json()["held"]
    world.work()
    assert standing(agent.task) == "waiting unknown decision"


def test_reading_never_gives_an_attempt_up(world, agent):
    agent.act("begin")
    world.skip(minutes=5)
    before = everything_stored()
    assert (agent.read()["running"], agent.propose(payment())["question"]) == (False, None)
    assert everything_stored() == before


def test_a_vanished_agent_leaves_a_question_that_no_absence_settles(world, vanished):
    asked = question(vanished.task)
    for _ in range(2):
        assert vanished.act("lookup", found=False).json()["status"] == "waiting"
        world.wait(days=2)
        assert vanished.act("begin").status_code == 409
    assert question(vanished.task) == asked
    assert "Capyweb cannot see whether it has stopped" in world.browser().get(f"/questions/{asked.id}").text


@pytest.mark.parametrize(("choice", "effects"), [("refute", 1), ("approve", 2)])
def test_a_retry_that_a_person_allows_goes_to_the_agent_once(world, vanished, choice, effects):
    world.decide(vanished.task, choice)
    world.wait(hours=1)
    assert (vanished.read()["status"], Attempt.objects.count()) == ("ready", 1)
    assert (vanished.act("begin").json()["fence"], vanished.act("begin").status_code) == (2, 409)
    world.wait(seconds=31)
    assert (vanished.act("begin").status_code, operation(vanished.task).effects) == (409, effects)
    assert question(vanished.task).kind == "outcome"


@pytest.mark.parametrize("choice", ["refute", "approve"])
def test_a_sign_of_life_takes_back_the_leave_to_retry(world, vanished, choice):
    world.decide(vanished.task, choice)
    assert not vanished.act("renew", fence=1).json()["held"]
    world.wait(minutes=5)
    assert (vanished.act("begin").status_code, standing(vanished.task)) == (409, "waiting unknown decision")


def test_a_late_answer_settles_the_question(world, vanished):
    assert vanished.act("answer", fence=1, outcome="applied", body="late").json()["answer"] == "late"
    world.work()
    assert (question(vanished.task), standing(vanished.task)) == (None, "completed recorded applied")


def test_a_late_answer_after_the_retry_raises_the_alarm(world, vanished, caplog):
    caplog.set_level("INFO", "ledger")
    world.decide(vanished.task, "refute")
    vanished.act("begin")
    vanished.act("answer", fence=2, outcome="applied")
    assert vanished.act("answer", fence=1, outcome="applied").json()["duplicate"]
    assert operation(vanished.task).alarm == "duplicate"
    logged = [
        (each.msg, each.fields.get("attempt")) for each in caplog.records if each.msg.startswith(("send", "alarm"))
    ]
    assert logged == [("send.began", 2), ("send.ended", 2), ("alarm.raised", None), ("send.ended", 1)]


def test_a_confirmation_says_that_it_rests_on_the_agents_report(world, vanished):
    told = vanished.act("lookup", found=True, body="{}", reference="re_1").json()
    assert (told["status"], told["basis"], told["evidence"][-1]["by"]) == ("done", "agent", "bot")
    world.work()
    assert list(Movement.objects.values_list("basis", "reference")) == [("agent", "re_1")]
    assert "the agent, whose word Capyweb cannot check" in world.browser().get(f"/tasks/{vanished.task.id}").text
    receipt = world.browser().get(f"/tasks/{vanished.task.id}/receipt").text
    assert ("went silent" in receipt, "the agent, whose word Capyweb cannot check" in receipt) == (True, True)


def test_only_not_sent_allows_another_begin_unasked(world, agent):
    assert agent.act("lookup", found=True).status_code == 409
    agent.act("begin")
    agent.act("answer", fence=1, outcome="not_sent")
    world.wait(seconds=2)
    assert agent.act("begin").json()["fence"] == 2
    assert agent.act("answer", fence=2, outcome="unknown").json()["status"] == "waiting"
    world.wait(days=1)
    assert agent.act("begin").status_code == 409


def test_an_agent_can_neither_begin_nor_confirm_what_capyweb_sends(world, shop):
    world.destination(shop.config())
    agent = Agent(world)
    agent.propose()
    assert [agent.act("begin").status_code, agent.act("lookup", found=True).status_code] == [409, 409]
    assert agent.read()["attempts"] == []


def test_no_task_or_model_is_given_it(world, agent, model):
    with pytest.raises(Invalid, match="an agent's own tool"):
        world.submit(payment())
    world.model(model.config())
    model.plan(calls(call("shop__send", **payment())))
    task = world.start({"key": "k", "goal": "Refund Ana", "model": "local", "grant": terms()})
    assert "shop__send" not in str(model.requests[0]["tools"])
    assert not task.steps.exists()


def test_an_owner_sets_it_all_up_in_the_pages(world):
    owner = world.browser()
    owner.post("/settings/destinations/new-agent", {"name": "shop", **CONFIG})
    agent = Agent(world, resources=["nobody"])
    (field,) = {word for word in owner.get("/grants/new").text.split('"') if word.startswith("allow_")}
    until = f"{world.now().year + 2}-01-01T00:00"
    owner.post(
        "/grants/new", {"holder": "bot", field: "*", "max_amount": "100", "currency": "USD", "expires_at": until}
    )
    assert agent.propose(payment())["status"] == "ready"
