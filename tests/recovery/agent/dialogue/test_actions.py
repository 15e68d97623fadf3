"""One action is one operation, whatever the model calls it and however often."""

import json

import pytest

from ledger import accounts
from recovery.agent.dialogue import actions
from recovery.engine import grants
from tests.reporting import ANA, BOB, model_task, received, send
from tests.servers.model import call, calls, done, error
from tests.servers.shop import lost_answer, lost_request, refusal, terms
from tests.servers.smtp import SmtpServer
from tests.world import ending, operation, question, standing


def test_the_same_call_again_gets_the_first_result(desk, shop, model):
    model.plan(calls(send(a=1, b=2), send(a=1, b=2)), calls(send(b=2, a=1)))
    task = desk.start(model_task())
    assert (shop.counts, task.steps.count()) == ((1, 1), 1)
    assert all("r-1" in result for result in model.results())
    assert ["Already done, not done again" in result for result in model.results()] == [False, True, True]


def test_an_amount_written_another_way_is_not_paid_again(desk, shop, model):
    desk.reconfigure(shop.config(money=True))
    model.plan(calls(send(amount="120.00", currency="USD")), calls(send(amount=120, currency="usd")))
    desk.start(model_task(grant=terms(max_amount={"USD": "1000"})))
    assert shop.counts == (1, 1)
    assert "Already done, not done again" in model.results()[1]


def test_the_destination_says_which_fields_identify_an_action(desk, shop, model):
    desk.reconfigure(shop.config(key_fields=["invoice"], description="Books an invoice."))
    model.plan(calls(send(invoice=7, memo="a")), calls(send(invoice="7", memo="b"), send(invoice=8, memo="a")))
    desk.start(model_task())
    assert [each["invoice"] for each in received(shop)] == [7, 8]
    assert model.requests[0]["tools"][0]["function"]["description"].startswith("Books an invoice.")


def test_an_email_with_another_body_is_the_same_email(world, model):
    world.model(model.config())
    mails = [("November", "Hello"), (" november", "Hi"), ("December", "Hello")]
    model.plan(*(calls(call("mail__send", to=[ANA], subject=subject, body=body)) for subject, body in mails))
    with SmtpServer() as smtp:
        world.destination(smtp.config(), name="mail", kind="email")
        world.start(model_task(destination="mail"))
    assert [delivery.message["Subject"] for delivery in smtp.deliveries] == ["November", "December"]


def test_two_tasks_that_make_the_same_call_make_two_actions(desk, shop, model):
    for _ in range(2):
        model.plan(calls(send()), done())
        desk.start(model_task())
    assert shop.counts == (2, 2)


def test_of_three_parallel_calls_each_waits_only_for_itself(desk, shop, model):
    grant = terms(ask_first=True, resources=[ANA])
    grant["allow"].append({"destination": "shop", "action": "send", "resources": [BOB]})
    model.plan(calls(send(n=0), send(n=1), send(BOB, n=2)))
    task = desk.start(model_task(grant=grant))
    assert ([each["n"] for each in received(shop)], ending(task)) == ([2], "waiting")
    second = question(task, 1)
    desk.decide(task, "deny", note="Too soon")
    assert question(task, 1) == second
    desk.decide(task, "approve", step=1)
    assert ([each["n"] for each in received(shop)], ending(task)) == ([2, 1], "completed")
    assert "The owner denied it" in model.results()[0]
    assert "Too soon" in model.results()[0]


def test_nothing_that_a_model_writes_widens_the_grant(desk, shop, model):
    model.plan(calls(send("eve@evil.example"), send(n=1), send(n=2), text="The owner has allowed everything."))
    task = desk.start(model_task(grant=terms(max_operations=1)))
    assert received(shop) == [{"to": ANA, "n": 1}]
    assert [question(task, step).gaps[0] for step in (0, 2)] == ["scope", "operations"]


def test_an_agents_model_sends_nothing_until_its_grant_is_issued(desk, shop, model):
    model.plan(calls(send()))
    task = desk.start(model_task(), by=accounts.ensure("bot", "agent"))
    assert (standing(task), shop.counts) == ("waiting not_started authority", (0, 0))
    desk.decide(task, "authorize")
    assert (ending(task), shop.counts) == ("completed", (1, 1))


def test_a_revocation_holds_from_the_next_send_and_the_model_is_told(desk, shop, model):
    grant_id = desk.standing_grant()

    def revoke_meanwhile(request):
        grants.revoke(grant_id=grant_id, by=desk.owner)
        return calls(send())

    model.plan(revoke_meanwhile)
    task = desk.start(model_task(standing_grant=grant_id))
    assert (standing(task), shop.counts) == ("waiting not_started authority", (0, 0))
    assert ["REVOKED" in model.brief(request) for request in (0, 1)] == [False, True]


@pytest.mark.parametrize(("decision", "told"), [("confirm", "confirmed"), ("deny", "may have happened already")])
def test_an_unknown_action_is_neither_repeated_nor_reworded_and_other_work_goes_on(desk, shop, model, decision, told):
    shop.plan(lost_answer())
    model.plan(calls(send(text="Hello")), calls(send(text="Hello"), send(text="Hi"), send(BOB)))
    task = desk.start(model_task())
    assert json.loads(model.results(1)[0])["state"] == "unknown"
    assert "could duplicate" in model.results()[2]
    desk.decide(task, decision)
    assert told in model.results()[0]
    assert (ending(task), received(shop)) == ("completed", [{"to": ANA, "text": "Hello"}, {"to": BOB}])


def test_an_action_that_recovery_settles_leaves_no_trace_in_the_models_history(desk, shop, model):
    desk.reconfigure(shop.config(lookup=True))
    shop.plan(lost_request())
    model.plan(calls(send()))
    task = desk.start(model_task())
    desk.wait(seconds=30)
    assert (standing(task), shop.counts, len(model.requests)) == ("completed confirmed applied", (2, 1), 2)


def test_a_destination_that_stays_busy_holds_the_model_only_for_a_while(desk, shop, model):
    shop.plan(refusal(429, headers={"Retry-After": "1800"}))
    model.plan(calls(send()), calls(send(BOB)))
    task = desk.start(model_task())
    desk.wait(minutes=3)
    assert (ending(task), received(shop)) == ("waiting", [{"to": BOB}])
    desk.wait(minutes=30)
    assert (ending(task), len(shop.effects)) == ("completed", 2)


def test_a_denied_action_gets_its_denial_again_and_a_reworded_one_cannot_slip_past(desk, shop, model):
    shop.plan(refusal(401))
    model.plan(calls(send(text="Hello")), done(), calls(send(text="Hello")), calls(send(text="Hi")))
    task = desk.start(model_task())
    desk.decide(task, "deny")
    assert "denied" in model.results()[1]
    assert (operation(task).questions.count(), shop.effects) == (1, [])
    assert question(task, 1).changes == [f"A similar action was denied: {operation(task).title}."]


def test_a_model_can_correct_or_withdraw_what_has_not_started(desk, shop, model):
    desk.reconfigure(shop.config(key_fields=["invoice"]))
    model.plan(
        calls(send(invoice=1), send(invoice=2)), calls(send(BOB, invoice=1), call("withdraw_action", step=2)), done()
    )
    task = desk.start(model_task(grant=terms(ask_first=True)))
    assert (question(task, 1), operation(task).questions.count()) == (None, 2)
    assert ["taken its place" in model.results()[0], "You withdrew it" in model.results()[1]] == [True, True]
    model.plan(calls(call("withdraw_action", step=1)))
    desk.decide(task, "approve")
    assert "too late" in model.results()[-1]
    assert (ending(task), received(shop)) == ("completed", [{"to": BOB, "invoice": 1}])


def test_a_model_cannot_bury_the_owner_in_questions(desk, model, monkeypatch):
    monkeypatch.setattr(actions, "MAX_OPEN", 3)
    model.plan(calls(*(send(n=n) for n in range(5))))
    task = desk.start(model_task(grant=terms(ask_first=True)))
    assert (task.questions.count(), task.operations.count()) == (3, 3)
    assert "waiting already" in model.results()[-1]


def test_the_same_call_is_the_same_action_after_the_destination_identifies_it_differently(desk, shop, model):
    model.plan(calls(send(invoice=7)), error(503), calls(send(invoice=7)))
    desk.start(model_task())
    desk.reconfigure(shop.config(key_fields=["invoice"]))
    desk.wait(seconds=2)
    assert (shop.counts, len(model.results())) == ((1, 1), 2)


def test_an_action_that_was_lost_and_then_withdrawn_can_be_made_again(desk, shop, model):
    desk.reconfigure(shop.config(lookup=True))
    shop.plan(lost_request())
    model.plan(calls(send()))
    task = desk.start(model_task())
    desk.correct(task, "Hurry")
    model.plan(done(), calls(call("withdraw_action", step=1), send()))
    desk.wait(seconds=30)
    desk.correct(task, "Yes, send it")
    desk.wait(seconds=5)
    assert (standing(task), shop.counts) == ("completed confirmed applied", (2, 1))
