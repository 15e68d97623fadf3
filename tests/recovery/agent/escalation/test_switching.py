"""A model that is switched off or archived, as the routine model and as the rescuer."""

import pytest

from ledger.errors import Invalid
from ledger.models.services import Availability
from recovery.agent.dialogue import endpoints
from recovery.agent.dialogue.models import Endpoint
from tests.reporting import hand_back, model_task, rescued_task, send, send_report, write
from tests.servers.model import calls, done, error
from tests.servers.shop import terms
from tests.world import ending, fresh

ON, OFF, ARCHIVED = Availability


def switch(world, status, name="local"):
    endpoints.set_status(Endpoint.objects.get(name=name), status, by=world.owner)


def test_its_tasks_wait_and_spend_nothing_until_it_is_on(desk, shop, model):
    switch(desk, OFF)
    model.plan(calls(send()))
    task = desk.start(model_task())
    desk.wait(hours=2)
    assert (ending(task), model.requests, fresh(task).plan.tokens) == ("waiting", [], 0)
    switch(desk, ON)
    desk.work()
    assert (ending(task), shop.counts) == ("completed", (1, 1))


@pytest.mark.parametrize("reply", [calls(send()), error(401)])
def test_a_reply_that_comes_after_the_switch_is_dropped_and_asked_for_again(desk, shop, model, reply):
    model.plan(lambda request: switch(desk, OFF) or reply, calls(send()))
    task = desk.start(model_task())
    assert (ending(task), task.turns.count(), shop.counts) == ("waiting", 0, (0, 0))
    switch(desk, ON)
    desk.work()
    assert (ending(task), shop.counts, model.requests[1]) == ("completed", (1, 1), model.requests[0])


def test_an_action_that_it_had_called_for_can_still_be_approved(desk, shop, model):
    model.plan(calls(send()))
    task = desk.start(model_task(grant=terms(ask_first=True)))
    switch(desk, OFF)
    asked = len(model.requests)
    desk.decide(task, "approve")
    assert (shop.counts, len(model.requests)) == ((1, 1), asked)


def test_a_rescuer_that_is_off_is_not_called_and_the_failure_stands(desk, rescuer):
    switch(desk, OFF, "big")
    task = desk.start(rescued_task())
    declined = task.events.get(name="rescue.declined")
    assert (ending(task), declined.data["because"], rescuer.requests) == ("failed model", "off", [])


def test_a_rescue_under_way_waits_for_its_rescuer(desk, shop, model, rescuer):
    model.plan(*[done()] * 4, calls(send_report()))
    rescuer.plan(lambda request: switch(desk, OFF, "big") or done(), calls(write(), hand_back()))
    task = desk.start(rescued_task())
    assert (ending(task), list(endpoints.tasks_of(Endpoint.objects.get(name="big")))) == ("waiting", [task])
    switch(desk, ON, "big")
    desk.work()
    assert (ending(task), shop.counts) == ("completed", (1, 1))


@pytest.mark.parametrize(("name", "field"), [("local", "model"), ("big", "escalation.rescuer.model")])
def test_no_new_task_can_choose_an_archived_one(desk, rescuer, name, field):
    switch(desk, ARCHIVED, name)
    with pytest.raises(Invalid, match=f"^{field}: {name} is archived"):
        desk.enter(rescued_task())
