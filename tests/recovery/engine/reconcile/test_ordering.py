"""Writes to one resource keep their order while Capyweb is retrying. One that a person held up may be overtaken."""

import pytest

from recovery.agent import control
from recovery.engine.reconcile.ordering import OVERTAKEN
from tests.recovery.agent.outside.agents import Agent
from tests.reporting import BOB, received
from tests.servers.shop import lost_answer, order, refusal
from tests.world import question


@pytest.fixture
def agent(world, shop):
    world.destination(shop.config())
    return Agent(world, max_operations=100)


def write(agent, *values, **more):
    tasks = []
    for value in values:
        agent.propose(order(value=value, **more), key=f"write/{value}")
        agent.world.work()
        tasks.append(agent.task)
    return tasks


def written(shop):
    return [each["value"] for each in received(shop)]


def test_later_writes_wait_for_one_that_is_backing_off_and_other_resources_do_not(world, shop, agent):
    shop.plan(refusal(429, headers={"Retry-After": "60"}))
    write(agent, 1, 2, 3, 4)
    write(agent, "elsewhere", to=BOB)
    world.wait(seconds=61)
    assert written(shop) == ["elsewhere", 1, 2, 3, 4]


def test_writes_keep_their_order_through_a_pause(world, shop, agent):
    control.set_paused(paused=True, by=world.owner)
    write(agent, *range(6))
    control.set_paused(paused=False, by=world.owner)
    world.work()
    assert written(shop) == list(range(6))


def test_writes_keep_their_order_behind_an_unknown_one(world, shop, agent):
    shop.plan(lost_answer())
    first, *_ = write(agent, *range(6))
    world.decide(first, "confirm")
    assert written(shop) == list(range(6))


def test_a_task_that_is_stopped_holds_up_nothing(world, shop, agent):
    shop.plan(refusal(429, headers={"Retry-After": "600"}))
    first, _ = write(agent, 1, 2)
    control.stop(task_id=first.id, by=world.owner)
    world.work()
    assert written(shop) == [2]


def test_one_that_waits_for_a_person_holds_only_itself_and_is_stale_once_overtaken(world, shop, agent):
    shop.plan(refusal(401))
    first, _ = write(agent, 1, 2)
    world.decide(first, "approve")
    assert (written(shop), question(first)) == ([2, 1], None)
    assert first.questions.latest("asked_at").changes == [OVERTAKEN.sentence]
    assert "waits for the owner" not in agent.read()["message"]
