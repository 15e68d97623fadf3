"""An agent that keeps calling outside its grant."""

from unittest import mock

import pytest

from ledger import accounts
from ledger.errors import Forbidden
from ledger.models import Operation, Task
from recovery.agent import flooding
from recovery.engine import grants
from recovery.mcp import tools
from tests.recovery.agent.outside.agents import Agent
from tests.servers.shop import order, task_request, terms

OUTSIDE = order(to="eve@other.example")


@pytest.fixture
def bot(world, shop, monkeypatch):
    """It is at the limit."""
    monkeypatch.setattr(flooding, "MOST_WAITING", 2)
    world.destination(shop.config())
    agent = Agent(world)
    for number in range(2):
        agent.propose(OUTSIDE | {"n": number}, key=f"flood/{number}")
    return agent


def test_a_new_call_outside_the_grant_is_refused_until_an_owner_makes_room(world, bot):
    for cited in {}, {"standing_grant": bot.grant}:
        refused = bot.offer(OUTSIDE, **cited)
        assert (refused.status_code, "bot already has 2 or more" in refused.json()["detail"]) == (403, True)
    assert (Operation.objects.count(), Task.objects.count()) == (2, 2)
    assert Agent(world, "other").offer(OUTSIDE, key="theirs").status_code == 201
    world.decide(bot.task, "deny")
    assert bot.offer(OUTSIDE).status_code == 201


def test_repeats_are_answered_and_calls_inside_the_grant_are_not_even_counted(world, bot, shop):
    with mock.patch.object(flooding, "limit_call", side_effect=AssertionError):
        assert bot.offer(OUTSIDE | {"n": 0}, key="flood/0").status_code == 200
        assert bot.offer(order(n=1), key="a").status_code == 201
        assert bot.offer(order(n=2), key="b", standing_grant=bot.grant).status_code == 201
    flooding.limit_call(bot.id, by=accounts.ensure("bot", "agent"))  # as when two of the same call arrive together
    world.work()
    assert shop.counts == (2, 2)


def test_over_mcp_a_twin_under_another_key_is_a_repeat(bot):
    def call(arguments):
        return tools.call("shop__send", arguments | {"business_key": "new"}, accounts.ensure("bot", "agent"))

    with pytest.raises(Forbidden, match="Nothing was stored or sent"):
        call(OUTSIDE)
    assert call(OUTSIDE | {"n": 0}).is_repeat


def test_a_task_is_refused_whole_if_it_would_ask_for_authority(world, bot, model):
    def status(request):
        return bot.post("/tasks", request).status_code

    world.model(model.config())
    inside, by_model = task_request(standing_grant=bot.grant), {"goal": "Write", "model": "local"}
    assert status(task_request(order(), OUTSIDE, standing_grant=bot.grant)) == 403
    assert status(task_request(grant=terms())) == 403
    assert status(by_model | {"key": "a", "grant": terms()}) == 403
    assert (Operation.objects.count(), Task.objects.count()) == (2, 2)

    assert status(inside) == 201
    assert status(task_request(OUTSIDE | {"n": 0}, keys=["flood/0"], standing_grant=bot.grant)) == 201
    assert status(by_model | {"key": "b", "standing_grant": bot.grant}) == 201
    grants.revoke(grant_id=bot.grant, by=world.owner)
    assert status(by_model | {"key": "c", "standing_grant": bot.grant}) == 403
    assert status(inside) == 200
