"""Renaming a destination, switching it off and archiving it. Effects are counted at the destination."""

import pytest

from ledger import accounts, services
from ledger.errors import Forbidden, Invalid
from ledger.models import Event
from ledger.models.services import Availability
from recovery.books import schedules
from recovery.engine import destinations
from recovery.mcp import tools
from recovery.runtime.wakeups import wake
from tests.recovery.engine.reconcile.test_receipts import SECRET, deliver, receipt
from tests.reporting import model_task, send
from tests.servers.model import calls, done
from tests.servers.shop import lost_answer, lost_request, order, payment, refusal, terms
from tests.world import call, fresh, operation, question, standing

ON, OFF, ARCHIVED = Availability


def switch(world, destination, status):
    destinations.set_status(destination, status, by=world.owner)
    world.work()


def relabel(world, destination, config):
    services.rename(destination, "返金", by=world.owner)
    world.reconfigure(config | {"title": "Refund"})
    world.work()


def test_a_new_name_and_title_reach_old_operations_and_leave_their_question_open(world, shop):
    destination = world.destination(config := shop.config(money=True))
    shop.plan(refusal(401))
    task = world.run(payment("120.00"), grant=terms(max_amount={"USD": "1000"}))
    asked, events = question(task), task.events.count()
    assert operation(task).title == "120.00 USD for ana@acme.example through shop"
    relabel(world, destination, config)
    assert operation(task).title == "Refund (120.00 USD, ana@acme.example)"
    assert (question(task), task.events.count(), destination.versions.count(), shop.counts) == (
        asked,
        events,
        1,
        (1, 0),
    )
    world.reconfigure(config)
    assert (operation(task).title, question(task)) == ("120.00 USD for ana@acme.example through 返金", asked)


def test_an_approval_of_a_models_action_outlasts_renaming_and_switching(world, shop, model):
    destination = world.destination(config := shop.config())
    world.model(model.config())
    model.plan(calls(send()))
    task = world.start(model_task(grant=terms(ask_first=True)))
    switch(world, destination, OFF)
    world.decide(task, "approve")
    relabel(world, destination, config)
    assert (shop.counts, question(task)) == ((0, 0), None)
    switch(world, destination, ON)
    assert (shop.counts, standing(task), task.questions.count()) == ((1, 1), "completed recorded applied", 1)


def test_a_question_that_quotes_an_old_title_stays_open_and_its_approval_holds(world, shop, model):
    destination = world.destination(config := shop.config())
    world.model(model.config())
    shop.plan(refusal(401))
    model.plan(calls(send(text="Hello")), done(), calls(send(text="Hi")))
    world.decide(task := world.start(model_task()), "deny")
    asked = question(task, 1)
    assert asked.changes == ["A similar action was denied: Action in shop for ana@acme.example."]
    relabel(world, destination, config)
    wake([task.id])
    world.work()
    assert question(task, 1) == asked
    world.decide(task, "approve", step=1)
    assert shop.counts == (2, 1)


def test_work_waits_while_it_is_off_and_other_destinations_go_on(world, shop):
    destination = world.destination(shop.config())
    world.destination(shop.config(), name="other")
    switch(world, destination, OFF)
    waiting = world.run(order(n=1), order(n=2))
    world.run(order(n=3), destination="other")
    world.wait(hours=3)
    assert (standing(waiting), question(waiting), shop.counts) == ("waiting not_started", None, (1, 1))
    switch(world, destination, ON)
    assert (fresh(waiting).status, [body[-2:-1] for body in shop.effects]) == ("completed", [b"3", b"1", b"2"])


def test_the_last_check_holds_back_an_attempt_in_flight(world, shop):
    destination = world.destination(shop.config())
    sender = world.begin(task := world.submit())
    destinations.set_status(destination, OFF, by=world.owner)
    sender.send().record().kill()
    world.wait(minutes=1)
    assert (shop.counts, operation(task).state) == ((0, 0), "not_started")
    switch(world, destination, ON)
    assert (shop.counts, fresh(task).status) == ((1, 1), "completed")


@pytest.mark.parametrize("status", [OFF, ARCHIVED])
@pytest.mark.parametrize(("fault", "known"), [(lost_answer, "confirmed"), (lost_request, "not_started")])
def test_a_doubt_is_still_looked_up_and_nothing_is_sent_again(world, shop, status, fault, known):
    destination = world.destination(shop.config(lookup=True))
    shop.plan(fault())
    sender = world.begin(task := world.submit()).send()
    destinations.set_status(destination, status, by=world.owner)
    sender.kill()
    world.wait(minutes=2)
    assert (operation(task).state, len(shop.requests)) == (known, 1)
    switch(world, destination, ON)
    assert (standing(task), len(shop.effects)) == ("completed confirmed applied", 1)


def test_an_archived_ones_webhook_still_settles_a_doubt(world, shop):
    destination = world.destination(shop.config(receipts={"secret": SECRET}))
    shop.plan(lost_answer())
    task = world.run()
    switch(world, destination, ARCHIVED)
    assert (question(task).kind, deliver(receipt(task))) == ("outcome", 204)
    world.work()
    assert standing(task) == "completed confirmed applied"


@pytest.mark.parametrize("kind", ["http", "agent"])
def test_an_outside_agent_is_told_to_wait_and_cannot_begin(world, shop, kind):
    destination = world.destination(shop.config() if kind == "http" else {"resource_field": "to"}, kind=kind)
    agent = world.api("agent")
    world.standing_grant("agent")
    switch(world, destination, OFF)
    proposal = {"key": "k", "destination": "shop", "action": "send", "arguments": order()}
    proposed = call(agent, "POST", "/operations", proposal).json()
    call(agent, "POST", f"/operations/{proposed['id']}/begin", {})
    world.work()
    found = call(agent, "GET", f"/operations/{proposed['id']}").json()
    assert (found["attempts"], shop.counts, found["status"]) == ([], (0, 0), "waiting")


def test_an_archived_one_refuses_what_is_new_and_still_answers_for_what_is_known(world, shop, model):
    destination, bot = world.destination(shop.config()), accounts.ensure("bot", "agent")
    world.model(model.config())
    grant = world.standing_grant("bot")
    first = tools.call("shop__send", order(business_key="a"), bot)
    world.work()
    switch(world, destination, OFF)
    assert [tool.name for tool in tools.offered(bot)] == ["shop__send", "capyweb_status"]
    switch(world, destination, ARCHIVED)
    assert [tool.name for tool in tools.offered(bot)] == ["capyweb_status"]
    assert tools.call("shop__send", order(business_key="a"), bot).operation_id == first.operation_id
    source = {"name": "a.csv", "destination": "shop", "path": "a.csv"}
    for new_work in (
        lambda: tools.call("shop__send", order(business_key="b", n=2), bot),
        lambda: world.submit(standing_grant=grant),
        lambda: world.enter(model_task(standing_grant=grant, sources=[source])),
        world.standing_grant,
    ):
        with pytest.raises(Invalid, match="shop is archived"):
            new_work()
    model.plan(calls(send()))
    world.start(model_task(standing_grant=grant))
    assert "shop__send" not in [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert ("shop is archived" in model.results(1)[0], shop.counts) == (True, (1, 1))


def test_what_waits_at_an_archived_one_follows_new_settings_and_is_not_lost(world, shop):
    destination = world.destination(shop.config() | {"amount_field": "fee", "currency_field": "currency"})
    task = world.submit(payment(fee="1.00"), grant=terms(max_amount={"USD": "1000"}))
    switch(world, destination, ARCHIVED)
    world.reconfigure(shop.config(money=True))
    world.work()
    assert (operation(task).amount, shop.counts) == ("100.00", (0, 0))
    switch(world, destination, ON)
    assert (fresh(task).status, shop.counts) == ("completed", (1, 1))


def test_only_archiving_ends_the_comparisons_of_its_list(world, stripe):
    destination, planned = world.destination(stripe.config(), kind="stripe"), []
    for status in OFF, ARCHIVED, OFF:
        destinations.set_status(destination, status, by=world.owner)
        planned.append(schedules.ahead().count())
    assert planned == [1, 0, 1]


def test_each_change_is_one_event_that_names_the_owner(world, shop):
    destination = world.destination(config := shop.config())
    for _ in range(2):
        services.rename(destination, "Shop & Co", by=world.owner)
        destinations.retitle(destination, "Order", by=world.owner)
    for status in OFF, OFF, ARCHIVED, ON:
        switch(world, destination, status)
    with pytest.raises(Forbidden):
        destinations.set_status(destination, OFF, by=accounts.ensure("bot", "agent"))
    with pytest.raises(Forbidden):
        destinations.configure(destination, config=config, by=accounts.ensure("bot", "agent"))
    recorded = Event.objects.filter(data__destination="shop").order_by("id").values_list("name", "actor")
    changes = "configured renamed retitled switched_off archived switched_on"
    assert list(recorded) == [(f"destination.{each}", "olga") for each in changes.split()]
