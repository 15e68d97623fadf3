"""A task's page promises only what then happens, and its buttons say what they let go."""

import re
from datetime import timedelta

import pytest

from ledger import destinations as stored
from ledger.models import Task
from ledger.models.services import Availability
from recovery.agent import control
from recovery.engine import destinations, grants
from tests.pages import words
from tests.servers.shop import order, payment, refusal, terms
from tests.world import operation

HOLDS = {
    "revoked": lambda world, task: grants.revoke(grant_id=task.grant_id, by=world.owner),
    "expired": lambda world, task: world.skip(minutes=6),
    "paused": lambda world, task: control.set_paused(paused=True, by=world.owner),
    "stopped": lambda world, task: control.stop(task_id=task.id, by=world.owner),
    "off": lambda world, task: destinations.set_status(stored.named("shop"), Availability.OFF, by=world.owner),
    "parked": lambda world, task: Task.objects.update(parked=True),
}


def steps_of(owner, task):
    return re.search(r" Actions? (.*) What it is allowed to do", words(owner.get(f"/tasks/{task.id}")))[1]


def allowed_again(world, shop, *, lasts):
    """It must sit out ten minutes, in which the first try could still arrive."""
    world.destination(shop.config(timeout_seconds=600))
    task = world.kill_in_mid_send(world.submit(grant=terms(lasts=lasts)), after_effect=False)
    world.decide(task, "approve")
    return task


def test_a_resend_goes_when_the_page_says_unless_it_is_cancelled_there(world, shop, owner):
    task = allowed_again(world, shop, lasts=timedelta(days=1))
    assert "olga allowed another try. It goes out at " in steps_of(owner, task)
    owner.post(re.search(r'formaction="([^"]+)">Cancel sending it', owner.get(f"/tasks/{task.id}").text)[1])
    world.wait(minutes=11)
    assert ("It goes out" in steps_of(owner, task), shop.counts) == (False, (0, 0))
    world.decide(task, "approve")
    assert shop.counts == (1, 1)


@pytest.mark.parametrize(
    ("hold", "said"),
    [
        ("revoked", "It does not go out yet: the grant does not cover it"),
        ("expired", "It does not go out yet: the grant does not cover it"),
        ("paused", "It goes out once sending is resumed"),
        ("stopped", "It may or may not have gone through."),
        ("off", "It does not go out until shop is switched on"),
        ("parked", "It does not go out yet"),
    ],
)
def test_a_resend_that_will_not_go_is_given_no_time(world, shop, owner, hold, said):
    task = allowed_again(world, shop, lasts=timedelta(minutes=5 if hold == "expired" else 60))
    HOLDS[hold](world, task)
    shown = steps_of(owner, task)
    world.wait(minutes=11)
    assert (said in shown, re.findall("goes out (?:at|right)", shown), shop.counts) == (True, [], (0, 0))


@pytest.mark.parametrize(
    ("hold", "said"),
    [
        ("revoked", "It is held back, because its grant is not in force."),
        ("expired", "It is held back, because its grant is not in force."),
        ("paused", "It is held back, because all sending is paused."),
        ("stopped", "This task has stopped, and does not send it."),
        ("off", "It is held back, because shop is switched off."),
        ("parked", "It is held back, because the task is on hold."),
    ],
)
def test_what_waits_for_another_try_or_its_turn_says_what_holds_it_back(world, shop, owner, hold, said):
    world.destination(shop.config())
    shop.plan(refusal(429, headers={"Retry-After": "120"}))
    task = world.run(order(n=1), order(n=2), grant=terms(lasts=timedelta(minutes=5)))
    assert re.search("Capyweb comes back to it at .* It waits for action 1.", steps_of(owner, task))
    HOLDS[hold](world, task)
    shown = steps_of(owner, task)
    world.wait(minutes=3)
    assert (shown.count(said), "comes back" in shown, shop.counts) == (2, False, (1, 0))


def test_taking_a_denial_back_from_the_page_first_names_the_money_that_it_sends(world, shop, owner):
    world.destination(shop.config(money=True))
    grant = world.standing_grant(max_amount={"USD": "10"})
    task = world.run(payment("40.00"), standing_grant=grant)
    world.decide(task, "deny")
    grants.renew(
        grant_id=grant,
        version=1,
        until=world.now() + timedelta(days=1),
        operations=0,
        amounts={"USD": 90},
        by=world.owner,
    )
    url = re.search(r'formaction="([^"]+)">Take the denial back…', owner.get(f"/tasks/{task.id}").text)[1]
    asking = owner.post(url)
    world.work()
    assert ("1 action, 40.00 USD" in words(asking), operation(task).denied, shop.counts) == (True, True, (0, 0))
    owner.post(url, {"forecast": re.search(r'name="forecast" value="(\w+)"', asking.text)[1]})
    world.work()
    assert shop.counts == (1, 1)
