"""Signed receipts from an HTTP destination."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
import standardwebhooks
from django.test import Client

from ledger.errors import Invalid
from ledger.models import Movement
from tests.servers.shop import Reply, lost_answer, order, payment, terms
from tests.world import everything_stored, operation, question, standing

SECRET = "whsec_" + base64.b64encode(b"0123456789abcdef01234567").decode()


def deliver(document, *, name="msg_1", secret=SECRET, age=0):
    body, at = json.dumps(document), datetime.now(UTC) - timedelta(seconds=age)
    signature = standardwebhooks.Webhook(secret).sign(name, at, body)
    headers = {"Webhook-Id": name, "Webhook-Timestamp": str(int(at.timestamp())), "Webhook-Signature": signature}
    return (
        Client(headers={"Host": "localhost"}).post("/hooks/shop", body, "application/json", headers=headers).status_code
    )


def receipt(task, status="applied", **more):
    return {"operation_id": str(operation(task).id), "status": status, **more}


def test_a_receipt_withdraws_the_question_and_its_replay_changes_nothing(world, shop):
    world.destination(shop.config(receipts={"secret": SECRET}))
    shop.plan(lost_answer())
    task = world.run()
    asked, before = question(task), everything_stored()
    forged = deliver(receipt(task), secret="whsec_" + "A" * 32), deliver(receipt(task), age=301)
    assert (forged, deliver(receipt(task, "viewed")), everything_stored()) == ((401, 401), 204, before)

    assert deliver(receipt(task, echo=SECRET)) == 204
    world.work()
    asked.refresh_from_db()
    assert (standing(task), operation(task).basis, shop.counts) == (
        "completed confirmed applied",
        "destination",
        (1, 1),
    )
    assert asked.withdrawn_because.startswith("The destination has sent word.")
    assert SECRET[6:] not in operation(task).evidence.last().text
    before = everything_stored()
    assert (deliver(receipt(task, "reversed")), everything_stored()) == (204, before)


def test_a_receipt_takes_back_an_approval_that_has_not_been_used(world, shop):
    world.destination(shop.config(receipts={"secret": SECRET}))
    task = world.kill_in_mid_send(world.submit(), after_effect=True)
    world.decide(task, "approve")
    deliver(receipt(task))
    world.wait(minutes=1)
    assert (standing(task), shop.counts) == ("completed confirmed applied", (1, 1))


def test_receipts_are_read_by_the_owners_conditions_and_money_follows_them(world, shop):
    receipts = {"secret": SECRET, "operation_field": "data.key", "reference_field": "data.id"}
    receipts |= {"applied": {"type": "paid"}, "reversed": {"type": "returned"}}
    receipts |= {"expect": {"data.total": "{arguments.amount}"}}
    world.destination(shop.config(money=True, incoming=True, receipts=receipts))
    right, wrong = (world.run(payment(), grant=terms(max_amount={"USD": "100"})) for _ in range(2))

    def event(task, kind, total):
        deliver({"type": kind, "data": {"key": str(operation(task).id), "id": 7, "total": total}}, name=kind)
        world.work()
        return standing(task)

    assert event(wrong, "paid", 10) == "completed recorded contradicted decision"
    assert event(right, "paid", 100) == "completed confirmed applied"
    assert event(right, "returned", 100) == "completed confirmed reversed"
    assert list(Movement.objects.values_list("amount", "reference")) == [("100.00", "7"), ("-100.00", "7")]


def test_a_pending_receipt_is_waited_on_for_an_hour_and_never_sent_again(world, shop):
    world.destination(shop.config(receipts={"secret": SECRET}))
    task = world.kill_in_mid_send(world.submit(), after_effect=True)
    deliver(receipt(task, "pending"))
    world.wait(minutes=59)
    assert (standing(task), question(task)) == ("waiting recorded pending destination", None)
    world.wait(minutes=2)
    assert (question(task).reason, shop.counts) == ("unverified", (1, 1))


def test_receipts_for_two_records_of_a_retried_operation_raise_the_alarm(world, shop):
    world.destination(shop.config(receipts={"secret": SECRET, "reference_field": "id"}))
    shop.plan(lost_answer())
    task = world.run()
    world.decide(task, "approve")
    world.wait(minutes=1)
    for name, record in ("msg_1", "a"), ("msg_2", "a"):
        deliver(receipt(task, id=record), name=name)
    assert operation(task).alarm == ""
    deliver(receipt(task, id="b"), name="msg_3")
    assert (operation(task).alarm, operation(task).reference, shop.counts) == ("duplicate", "a", (2, 2))


def test_a_lookup_goes_on_for_as_long_as_the_effect_may_be_undone(world, shop):
    world.destination(shop.config(lookup={"reversed": {"status": "void"}, "reversible_seconds": 3 * 86400}))
    shop.plan(Reply(body=b'{"id": "inv-1"}'))
    task = world.run()
    assert operation(task).reference == "inv-1"
    world.wait(days=2, hours=1)
    shop.lookup_reply = 200, {"status": "void"}
    world.wait(days=1)
    assert standing(task) == "completed confirmed reversed"


def test_settings_and_arguments_that_no_receipt_could_meet_are_refused(world, shop):
    for field, config in [
        ("receipts.secret", shop.config(receipts={"secret": "whsec_c2hvcnQ="})),
        ("receipts.applied", shop.config(receipts={"secret": SECRET, "applied": {"id": "{answer.id}"}})),
        ("lookup.reversed", shop.config(lookup={"reversible_seconds": 60})),
    ]:
        with pytest.raises(Invalid, match=f"config.{field}"):
            world.destination(config)
    world.destination(shop.config(receipts={"secret": SECRET, "expect": {"total": "{arguments.amount}"}}))
    with pytest.raises(Invalid, match="amount: is required"):
        world.submit(order())
