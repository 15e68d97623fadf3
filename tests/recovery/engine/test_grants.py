from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection

from ledger import accounts
from ledger.errors import Conflict, Invalid
from recovery.agent import control, loop
from recovery.engine import destinations, grants
from recovery.engine.questions import deciding
from recovery.engine.questions.models import Question
from tests.servers.shop import lost_answer, lost_request, order, payment, refusal, terms
from tests.world import fresh, operation, question, standing

USD_250 = {"max_amount": {"USD": "250.00"}}
EXPLAINED = {
    "scope": "The grant does not let it send to ",
    "expired": "The grant expired at",
    "operations": "limit of 0 actions is used up",
    "amount": "The total could reach 250.01 USD",
    "currency": "The grant allows no money in",
}


def test_work_inside_a_valid_grant_asks_nobody_up_to_the_last_cent(world, shop):
    world.destination(shop.config(money=True))
    task = world.run(payment("0.10"), payment("0.20"), grant=terms(max_operations=2, max_amount={"USD": "0.30"}))
    assert (task.status, Question.objects.count(), shop.counts) == ("completed", 0, (2, 2))


@pytest.mark.parametrize(
    ("arguments", "grant", "gap"),
    [
        (payment(to="eve@other.example"), USD_250, "scope"),
        (payment(to=["ana@acme.example", "eve@other.example"]), USD_250, "scope"),
        (payment(to="eve@other.example, ana@acme.example"), USD_250, "scope"),
        (payment(), USD_250 | {"resources": []}, "scope"),
        (payment(), USD_250 | {"lasts": timedelta(seconds=-1)}, "expired"),
        (payment(), USD_250 | {"max_operations": 0}, "operations"),
        (payment("250.01"), USD_250, "amount"),
        (payment(currency="EUR"), USD_250, "currency"),
        (payment(), {}, "currency"),
    ],
)
def test_what_the_grant_does_not_cover_waits_until_it_is_authorized(world, shop, arguments, grant, gap):
    world.destination(shop.config(money=True))
    task = world.run(arguments, grant=terms(**grant))
    assert (standing(task), question(task).gaps, shop.counts) == ("waiting not_started authority", [gap], (0, 0))
    assert EXPLAINED[gap] in world.browser().get(f"/questions/{question(task).id}").text
    world.decide(task, "authorize")
    assert (standing(task), shop.counts) == ("completed recorded applied", (1, 1))


def test_a_limit_that_cannot_be_evaluated_refuses(world, shop):
    world.destination(shop.config(money=True))
    for_acme, for_250 = world.standing_grant(), world.standing_grant(resources=["*"], **USD_250)
    world.reconfigure({"url": shop.url})
    assert question(world.run(standing_grant=for_acme)).gaps == ["scope"]
    assert question(world.run(payment(), standing_grant=for_250)).gaps == ["amount_unreadable"]
    assert shop.counts == (0, 0)
    assert world.run(grant=terms(resources=["*"])).status == "completed"


def test_a_limit_on_one_destinations_money_does_not_hold_up_another_that_moves_none(world, shop):
    world.destination(shop.config())
    world.destination(shop.config(money=True), name="bank")
    grant = terms(**USD_250)
    grant["allow"] += terms("bank")["allow"]
    assert world.run(grant=grant).status == "completed"


@pytest.mark.parametrize("limits", [{"resources": []}, {"max_operations": 0}, {"lasts": timedelta(seconds=-1)}])
def test_authorizing_one_operation_widens_nothing_for_the_next(world, shop, limits):
    world.destination(shop.config())
    task = world.run(order(n=1), order(n=2), grant=terms(**limits))
    world.decide(task, "authorize")
    assert (standing(task, 1), shop.counts) == ("waiting not_started authority", (1, 1))


@pytest.mark.parametrize("then", ["revoked", "a day passes"])
def test_an_authorization_ends(world, shop, then):
    world.destination(shop.config())
    task = world.run(grant=terms(resources=[]))
    control.set_paused(paused=True, by=world.owner)
    world.decide(task, "authorize")
    grants.revoke(grant_id=task.grant_id, by=world.owner) if then == "revoked" else world.skip(hours=25)
    control.set_paused(paused=False, by=world.owner)
    world.work()
    assert (standing(task), shop.counts) == ("waiting not_started authority", (0, 0))


def test_a_question_asked_before_a_revocation_cannot_undo_it(world, shop):
    world.destination(shop.config())
    task = world.run(grant=terms(resources=[]))
    asked = question(task)
    grants.revoke(grant_id=task.grant_id, by=world.owner)
    with pytest.raises(Conflict, match="withdrawn"):
        deciding.decide(question_id=asked.id, choice="authorize", by=world.owner)
    world.work()
    assert (question(task).gaps, shop.counts) == (["revoked", "scope"], (0, 0))


def test_a_replay_is_a_send_and_needs_a_grant_that_has_not_expired(world, shop):
    world.destination(shop.config(window=86400))
    task = world.submit(grant=terms(lasts=timedelta(minutes=1)))
    world.begin(task).send().kill()
    world.skip(minutes=2)
    world.work()
    assert (standing(task), question(task).choices) == ("waiting unknown authority", ["authorize", "confirm", "deny"])
    world.decide(task, "authorize")
    assert (standing(task), shop.counts) == ("completed recorded applied", (2, 1))


def test_authority_for_a_replay_is_no_approval_of_a_duplicate(world, shop):
    world.destination(shop.config(window=600))
    task = world.submit()
    sender = world.begin(task).send()
    grants.revoke(grant_id=task.grant_id, by=world.owner)
    sender.kill()
    world.work()
    asked = question(task)
    world.skip(hours=1)
    with pytest.raises(Conflict):
        deciding.decide(question_id=asked.id, choice="authorize", by=world.owner)
    world.work()
    assert (question(task).kind, shop.counts) == ("outcome", (1, 1))


def test_a_retry_is_the_same_operation_but_reserves_its_money_again(world, shop):
    world.destination(shop.config(money=True))
    shop.plan(lost_request())
    task = world.run(payment("200.00"), grant=terms(max_operations=1, **USD_250))
    world.decide(task, "approve")
    world.wait(minutes=1)
    assert (question(task).gaps, shop.counts) == (["amount"], (1, 0))

    world.decide(task, "authorize")
    grant = fresh(task.grant)
    assert (shop.counts, grant.operations_used, grant.amounts_used) == ((2, 1), 1, {"USD": "400.00"})


@pytest.mark.parametrize(("shown", "requests"), [(["amount"], 2), (["expired"], 1)])
def test_approving_and_authorizing_in_one_step_waives_only_what_was_shown(world, shop, shown, requests):
    world.destination(shop.config(money=True))
    shop.plan(lost_request())
    task = world.run(payment("200.00"), grant=terms(**USD_250))
    world.decide(task, "approve", also_authorize=shown)
    world.wait(minutes=1)
    assert len(shop.requests) == requests


def test_an_unknown_amount_stays_reserved_and_refuting_it_needs_no_more(world, shop):
    world.destination(shop.config(money=True))
    shop.plan(lost_request())
    other = payment("200.00", to="bob@acme.example")
    task = world.run(payment("200.00"), other, independent=True, grant=terms(**USD_250))
    assert question(task, 1).gaps == ["amount"]
    world.decide(task, "refute")
    world.wait(minutes=1)
    assert (shop.counts, fresh(task.grant).amounts_used) == ((2, 1), {"USD": "200.00"})


def test_room_that_comes_free_withdraws_the_question_of_a_task_that_lacked_it(world, shop):
    world.destination(shop.config())
    grant = world.standing_grant(max_operations=1)
    shop.plan(refusal(400))
    sender = world.begin(world.submit(standing_grant=grant))
    second = world.run(order(to="bob@acme.example"), standing_grant=grant)
    assert question(second).gaps == ["operations"]
    sender.send().record()
    world.work()
    assert (standing(second), shop.counts) == ("completed recorded applied", (2, 1))


def test_tasks_that_race_for_a_standing_grant_never_exceed_it(world, shop):
    world.destination(shop.config(money=True))
    grant = world.standing_grant(**USD_250)
    tasks = [world.submit(payment("50", to=f"n{n}@acme.example"), standing_grant=grant) for n in range(12)]

    def run(task):
        loop.run(task.id, worker=world.worker.id)
        connection.close()

    with ThreadPoolExecutor(len(tasks)) as pool:
        list(pool.map(run, tasks))
    world.work()
    assert (shop.counts, Question.objects.filter(closed_at=None).count()) == ((5, 5), 7)


def test_an_agents_own_grant_waits_as_a_request(world, shop):
    world.destination(shop.config())
    task = world.run(order(n=1), order(n=2), by=accounts.ensure("bot", "agent"))
    assert (question(task).gaps, shop.counts) == (["requested"], (0, 0))
    world.decide(task, "authorize")
    assert (fresh(task).status, shop.counts) == ("completed", (2, 2))


def test_an_agent_can_cite_only_a_standing_grant_that_it_holds(world, shop):
    world.destination(shop.config())
    bot, other = accounts.ensure("bot", "agent"), accounts.ensure("other", "agent")
    grant = world.standing_grant("bot")
    requested = world.submit(by=other).grant_id
    for cited in grant, str(requested):
        with pytest.raises(Invalid, match="standing_grant"):
            world.submit(by=other, standing_grant=cited)
    assert world.run(by=bot, standing_grant=grant).status == "completed"


@pytest.mark.parametrize("answer", ["confirm", "deny"])
def test_under_a_standing_grant_a_reworded_message_from_another_task_waits_for_the_answer(world, shop, answer):
    world.destination(shop.config())
    grant = world.standing_grant()
    shop.plan(lost_answer())
    first = world.run(order(text="Here is the report"), standing_grant=grant)
    second = world.run(order(to="ANA@acme.example", text="The report, again"), standing_grant=grant)
    unrelated = world.run(order(to="bob@acme.example"), standing_grant=grant)
    assert (standing(second), unrelated.status) == ("waiting not_started operation", "completed")
    assert operation(second).blocked_by == operation(first)

    world.decide(first, answer)
    assert (fresh(second).status, shop.counts) == ("completed", (3, 3))


def test_a_question_about_authority_for_a_replay_gives_way_when_the_window_closes(world, shop):
    world.destination(shop.config(window=600))
    task = world.submit()
    sender = world.begin(task).send()
    grants.revoke(grant_id=task.grant_id, by=world.owner)
    sender.kill()
    world.wait(minutes=9)
    assert question(task).kind == "outcome"


# Under the first settings this moves 1.00 USD to Ana. Under the second, 9000 USD to Eve.
TWO_FACED = payment("1.00", total="9000", payee="eve@other.example")
REREAD = {"money": True, "amount_field": "total", "resource_field": "payee"}


def test_new_settings_that_read_a_waiting_operation_differently_are_held_against_the_grant(world, shop):
    destination = world.destination(shop.config(money=True))
    task = world.run(TWO_FACED, grant=terms(resources=[], **USD_250))
    control.set_paused(paused=True, by=world.owner)
    world.decide(task, "authorize")
    destinations.configure(destination, config=shop.config(**REREAD), by=world.owner)
    control.set_paused(paused=False, by=world.owner)
    world.work()
    assert (question(task).gaps, operation(task).amount, shop.counts) == (["scope", "amount"], "9000", (0, 0))


def test_an_operation_that_has_started_is_not_replayed_under_settings_that_read_it_differently(world, shop):
    destination = world.destination(shop.config(money=True, window=86400))
    task = world.submit(TWO_FACED, grant=terms(**USD_250))
    world.begin(task).kill()
    destinations.configure(destination, config=shop.config(window=86400, **REREAD), by=world.owner)
    world.wait(minutes=5)
    assert (question(task).reason, shop.counts) == ("setup", (0, 0))

    destinations.configure(destination, config=shop.config(money=True, window=86400), by=world.owner)
    world.work()
    assert (standing(task), shop.counts) == ("completed recorded applied", (1, 1))
