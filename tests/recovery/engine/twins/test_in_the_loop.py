"""A model in our own loop has no keys at all."""

import json

import pytest

from recovery.agent import reading
from tests.reporting import model_task, received, send, send_report, write
from tests.servers.model import call, calls, done
from tests.servers.shop import Reply, lost_answer, refusal, terms
from tests.servers.stripe import refund
from tests.world import ending, question


def granting(action, **limits):
    grant = terms(resources=["*"], **limits)
    grant["allow"][0]["action"] = action
    return model_task(grant=grant)


@pytest.fixture
def desk(world, model):
    world.model(model.config())
    return world


@pytest.mark.parametrize("in_one_turn", [False, True])
def test_open_closed_open_leaves_the_file_open(desk, model, tmp_path, in_one_turn):
    desk.destination({"folder": str(tmp_path)}, kind="files")
    writes = [
        call("shop__write", path="status.txt", text=text, overwrite="true") for text in ("open", "closed", "open")
    ]
    model.plan(*[calls(*writes)] if in_one_turn else map(calls, writes))
    assert (ending(desk.start(granting("write"))), (tmp_path / "status.txt").read_text()) == ("completed", "open")


def test_on_off_on_keeps_its_order_while_the_first_is_retried(desk, shop, model):
    desk.destination(shop.config(repeats="safe"))
    shop.plan(refusal(429, headers={"Retry-After": "30"}))
    model.plan(calls(*(send(switch=each) for each in ("on", "off", "on"))))
    task = desk.start(model_task())
    desk.wait(seconds=40)
    assert (ending(task), [each["switch"] for each in received(shop)]) == ("completed", ["on", "off", "on"])


def test_on_off_on_asks_where_nobody_has_said_that_it_is_safe(desk, shop, model):
    desk.destination(shop.config())
    model.plan(*(calls(send(switch=each)) for each in ("on", "off", "on")))
    task = desk.start(model_task())
    assert (ending(task), question(task, 2).reason, len(shop.effects)) == ("waiting", "put_back", 2)
    desk.decide(task, "approve", step=2)
    assert (ending(task), received(shop)[-1]["switch"]) == ("completed", "on")


def test_a_second_one_is_asked_for_by_naming_the_step(desk, shop, model):
    desk.destination(shop.config())
    again = send(capyweb_repeat_of=1)
    model.plan(calls(send(capyweb_repeat_of=0)), calls(send(capyweb_repeat_of="")), calls(again), calls(again), done())
    task = desk.start(model_task())
    assert "capyweb_repeat_of set to 1" in json.loads(model.results()[1])["note"]
    assert (question(task, 1).reason, task.steps.count(), len(shop.effects)) == ("second_one", 2, 1)
    desk.decide(task, "approve", step=1)
    assert (ending(task), received(shop)) == ("completed", [{"to": "ana@acme.example"}] * 2)


def test_a_second_task_that_pays_the_same_invoice_asks(desk, shop, model):
    desk.destination(shop.config(key_fields=["invoice"]))
    model.plan(calls(send(invoice=7)), done(), calls(send(invoice="7", memo="again")))
    _, second = desk.start(model_task()), desk.start(model_task())
    assert (question(second).reason, shop.counts) == ("other_agent", (1, 1))


def refunding(desk, stripe, model, *payments):
    desk.destination(stripe.config(), kind="stripe")
    model.plan(*(calls(call("shop__refund", **refund(each, "20.00"))) for each in payments))
    return desk.start(granting("refund", max_amount={"USD": "100"}))


@pytest.mark.parametrize("order", [1, -1])
def test_a_payment_is_refunded_once_under_both_its_ids(desk, stripe, model, order):
    payment = stripe.payment()
    task = refunding(desk, stripe, model, *[payment, payment.replace("pi_", "ch_")][::order])
    assert (ending(task), stripe.refunded()) == ("completed", {"usd": 2000})
    assert "Already done, not done again" in model.results()[1]


def test_the_same_sum_of_another_payment_is_refunded_unasked(desk, stripe, model):
    task = refunding(desk, stripe, model, stripe.payment(), stripe.payment().replace("pi_", "ch_"), stripe.payment())
    assert (ending(task), stripe.refunded()) == ("completed", {"usd": 6000})


def test_where_nothing_shows_whether_two_ids_are_one_payment_a_person_is_asked(desk, stripe, model):
    payment = stripe.payment()
    desk.destination(stripe.config(), kind="stripe")
    stripe.lists_fail = True
    stripe.plan(lost_answer(), lost_answer(), lost_answer())
    model.plan(calls(*(call("shop__refund", **refund(each)) for each in (payment, payment.replace("pi_", "ch_")))))
    task = desk.start(granting("refund", max_amount={"USD": "100"}))
    desk.wait(minutes=5)
    desk.decide(task, "confirm")
    assert (question(task, 1).reason, len(stripe.all("refund"))) == ("may_repeat", 1)


def test_a_corrected_report_goes_out_as_a_second_one_only_with_the_owners_leave(desk, shop, model):
    desk.destination(shop.config(key_fields=["to"]))
    again = send(report={"$artifact": "report.md"}, capyweb_repeat_of=1)
    model.plan(calls(write("One")), calls(send_report()), calls(write("Two")), calls(send_report()), calls(again))
    task = desk.start(model_task(checks=[{"kind": "applied", "destination": "shop", "carrying": "report.md"}]))
    assert ("Yours was NOT sent" in model.results()[3], len(shop.effects)) == (True, 1)
    desk.decide(task, "approve", step=1)
    assert (ending(task), [each["report"] for each in received(shop)]) == ("completed", ["One", "Two"])


def is_verified(task):
    return reading.is_verified(task, task.operations.all())


@pytest.mark.parametrize(
    ("first", "second"), [({"version": "1.1"}, {"version": "1.10"}), ({"due": None}, {"tags": []})]
)
def test_calls_that_are_nearly_the_same_neither_replace_nor_swallow_each_other(desk, shop, model, first, second):
    desk.destination(shop.config())
    model.plan(calls(send(**first), send(**second)))
    task = desk.start(model_task(grant=terms(ask_first=True)))
    for step in 0, 1:
        desk.decide(task, "approve", step=step)
    assert received(shop) == [{"to": "ana@acme.example"} | each for each in (first, second)]


def test_a_key_field_in_another_case_asks(desk, shop, model):
    desk.destination(shop.config(key_fields=["invoice"]))
    model.plan(calls(send(invoice="INV-7")), calls(send(invoice="inv-7")))
    assert (question(desk.start(model_task()), 1).reason, len(shop.effects)) == ("may_repeat", 1)


def test_the_fourth_of_a_refused_call_asks(desk, shop, model):
    desk.destination(shop.config())
    shop.plan(*(refusal(402) for _ in range(3)))
    model.plan(*[calls(send())] * 6)
    task = desk.start(model_task())
    desk.wait(hours=25)
    assert (question(task, 3).reason, shop.counts) == ("keeps_refusing", (3, 0))
    desk.decide(task, "approve", step=3)
    assert (ending(task), shop.counts) == ("completed", (4, 1))


@pytest.mark.parametrize(
    ("settings", "first", "then", "reason"),
    [
        ({}, refusal(402), {"n": 2, "seats": "3"}, "Action 1 was refused"),
        ({}, refusal(422), {"n": 1, "seats": 3}, ""),
        ({}, refusal(422), {"n": 1, "seats": "3", "row": "A"}, ""),
        ({"key_fields": ["n"]}, refusal(422), {"n": 1, "seats": 4}, ""),
        ({"key_fields": ["n"]}, Reply(), {"n": 1, "seats": 4}, "A later action was taken for a repeat of action 1"),
    ],
)
def test_a_call_that_was_left_undone_withholds_verified(desk, shop, model, settings, first, then, reason):
    desk.destination(shop.config(lookup=True, **settings))
    shop.plan(first)
    model.plan(calls(send(n=1, seats="3")), calls(send(**then)))
    task = desk.start(model_task())
    assert (ending(task), is_verified(task), task.reason.partition(",")[0]) == ("completed", not reason, reason)


@pytest.mark.parametrize(("more", "held"), [([], "closed"), ([{"overwrite": True}], "open")])
def test_a_file_that_was_overwritten_is_not_called_written(desk, model, tmp_path, more, held):
    desk.destination({"folder": str(tmp_path)}, kind="files")
    writes = [{}, {"text": "closed", "overwrite": True}, {}, *more]
    model.plan(*(calls(call("shop__write", **{"path": "s.txt", "text": "open"} | each)) for each in writes))
    task = desk.start(granting("write"))
    assert "Something else has been written there since" in model.results()[2]
    assert ((tmp_path / "s.txt").read_text(), is_verified(task)) == (held, held == "open")
