import json
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import parse_qsl

import pytest

from ledger.errors import Invalid
from ledger.money import Money
from recovery.connectors.results import Unlisted
from recovery.connectors.stripe import amounts
from tests.recovery.connectors.calls import BRIEF, PATIENT, Operation, connect, field_at_fault, verdict
from tests.recovery.connectors.sockets import reply
from tests.servers.shop import Reply, lost_answer, refusal
from tests.servers.stripe import API_KEY, charge, refund


def order(stripe, arguments, **settings):
    action = "refund" if "payment" in arguments else "charge"
    return Operation(connect("stripe", stripe.config(**settings)), arguments, action)


@pytest.mark.parametrize(
    ("amount", "currency", "units"),
    [
        ("19.99", "USD", 1999),
        ("0.29", "EUR", 29),
        ("500", "JPY", 500),
        ("1500", "KRW", 1500),
        ("5.120", "KWD", 5120),
        ("5", "ISK", 500),
        ("5", "UGX", 500),
        ("10.45", "HUF", 1045),
    ],
)
def test_amounts_go_to_minor_units_and_back_exactly(stripe, amount, currency, units):
    order(stripe, charge(amount, currency.lower())).send()
    (made,) = stripe.all("payment_intent")
    assert (made["amount"], made["currency"]) == (units, currency.lower())
    assert str(amounts.from_minor_units(units, made["currency"]).amount) == amount


@pytest.mark.parametrize(("amount", "currency"), [("1.005", "USD"), ("1.5", "JPY"), ("5.124", "KWD"), ("5.5", "ISK")])
def test_an_amount_that_would_need_rounding_is_refused(stripe, amount, currency):
    with pytest.raises(Invalid, match=f"amount: must .* in {currency}"):
        order(stripe, charge(amount, currency))


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"payment": "pi_1/../../payouts"}, "payment"),
        ({"payment": "in_123"}, "payment"),
        ({"customer": "ana@acme.example"}, "customer"),
        ({"amount": "-5"}, "amount"),
        ({"amount": True}, "amount"),
        ({"currency": "dollars"}, "currency"),
        ({"description": "x" * 501}, "description"),
        ({"reverse_transfer": True}, "reverse_transfer"),
    ],
)
def test_bad_arguments_are_refused_by_name(stripe, wrong, field):
    assert field_at_fault(order, stripe, refund("pi_1") | wrong) == field


@pytest.mark.parametrize(
    "wrong",
    [
        {"api_key": "pk_test_0123456789"},
        {"webhook_secret": API_KEY},
        {"api_url": "http://stripe.example"},
        {"api_url": "https://stripe.example/v1"},
    ],
)
def test_bad_settings_are_refused_by_name(wrong):
    assert [field_at_fault(connect, "stripe", {"api_key": API_KEY} | wrong)] == list(wrong)


def test_a_label_keeps_the_account_across_keys_but_never_from_test_to_live():
    def account(key, **label):
        return connect("stripe", {"api_key": key, **label}).traits.account

    assert account("sk_live_1") != account("sk_live_2")
    assert account("sk_live_1", account="acme") == account("rk_live_2", account="acme")
    assert account("sk_live_1", account="acme") != account("sk_test_1", account="acme")


def test_a_replay_has_the_same_key_and_bytes_and_the_client_never_retries_by_itself(stripe):
    operation = order(stripe, refund(stripe.payment()))
    stripe.plan(lost_answer())
    assert (verdict(operation.send()), len(stripe.posts)) == ("Unknown", 1)
    answer = operation.send(is_replay=True)
    (made,) = stripe.all("refund")
    assert (verdict(answer), answer.reference) == ("Answered applied", made["id"])
    (key, body), again = stripe.posts
    assert (key, body) == again
    assert key == dict(parse_qsl(body))["metadata[capyweb_operation]"] == operation.id


@pytest.mark.parametrize(
    ("status", "is_replay", "expected"),
    [
        (401, False, "NotSent needs_person"),
        (403, False, "NotSent needs_person"),
        (429, False, "NotSent"),
        (409, True, "NotSent"),
        (409, False, "Unknown"),
        (500, False, "Unknown cached"),
        (503, False, "Unknown"),
        (424, False, "Unknown"),
        (404, False, "Answered refused"),
    ],
)
def test_what_each_error_proves(stripe, status, is_replay, expected):
    stripe.plan(refusal(status, headers={"Stripe-Should-Retry": "true"}))
    assert (verdict(order(stripe, charge()).send(is_replay=is_replay)), len(stripe.posts)) == (expected, 1)


@pytest.mark.parametrize(
    "answer",
    [reply(400, b"<html>Bad gateway</html>"), reply(200, {"ok": True}), reply(200, [1]), reply(307, Location="/else")],
    ids=["html", "other-json", "list", "redirect"],
)
def test_a_reply_that_is_not_stripes_proves_nothing(stripe, api, answer):
    api.answer = answer
    operation = order(stripe, charge(), api_url=api.url)
    assert (verdict(operation.send()), len(api.requests)) == ("Unknown", 1)
    assert verdict(operation.look_up()) == "CannotTell failed"


def test_other_parameters_under_the_key_say_nothing_of_the_first_request(stripe):
    operation = order(stripe, charge())
    stripe.keys[operation.id] = {"amount": "1"}, 200, "{}"
    assert verdict(operation.send()) == "Unknown cached"


def test_the_deadline_covers_a_send_that_stripe_holds(stripe):
    operation = order(stripe, charge())
    operation.look_up()  # the first call imports the client
    held = stripe.plan(Reply(held=True))
    result = operation.send(within=3 * BRIEF)
    assert verdict(result) == ("Unknown" if held.arrived.is_set() else "NotSent")


def test_a_declined_charge_is_refused_with_its_reason_and_no_client_secret_is_kept(stripe):
    answer = order(stripe, charge(payment_method="pm_declined")).send()
    assert answer.summary == "Stripe refused the payment (402 Payment Required, card declined, insufficient funds)."
    assert (verdict(answer), b"abc123" in answer.body) == ("Answered refused", False)


@pytest.mark.parametrize(
    "wrong", [{"currency": "JPY"}, {"customer": "cus_bob"}, {"customer": "guest"}, {"payment": "pi_9"}]
)
def test_a_refund_is_not_sent_unless_the_payment_is_what_the_grant_was_checked_against(stripe, wrong):
    answer = order(stripe, refund(stripe.payment(), "25") | wrong).send()
    assert (verdict(answer), stripe.posts) == ("Answered refused", [])


def test_a_payment_without_a_customer_is_a_guests(stripe):
    operation = order(stripe, refund(stripe.payment(customer=None), customer="guest"))
    assert (operation.prepared.resources, verdict(operation.send())) == (("guest",), "Answered applied")


def test_a_payment_that_cannot_be_read_holds_its_refund_back(stripe):
    arguments = refund(stripe.payment())
    stripe.failing_reads = {1: 500}
    assert verdict(order(stripe, arguments).send()) == "NotSent"
    assert verdict(order(stripe, arguments, api_key="sk_test_revoked").send()) == "NotSent needs_person"
    assert stripe.posts == []


def test_a_lookup_pages_to_the_end_and_only_a_whole_list_shows_absence(stripe):
    payment, stripe.page_size = stripe.payment(), 2
    operation = order(stripe, refund(payment))
    ours = stripe.add("refund", 2500, payment_intent=payment)
    for _ in range(4):
        stripe.add("refund", 2500, payment_intent=payment, operation="another")
    assert (verdict(operation.look_up()), stripe.reads) == ("Absent", 3)
    ours["metadata"] = {"capyweb_operation": operation.id}
    assert operation.look_up().reference == ours["id"]
    stripe.failing_reads = {stripe.reads + 3: 500}
    assert verdict(operation.look_up()) == "CannotTell failed"


@pytest.mark.parametrize(
    ("records", "expected", "several"),
    [
        ([{"status": "pending"}], "Found pending", False),
        ([{"status": "requires_action"}], "Found pending", False),
        ([{"status": "one that is new"}], "Found pending", False),
        ([{"status": "failed"}], "Found reversed", False),
        ([{"status": "canceled"}], "Found reversed", False),
        ([{"amount": 250}], "Found different", False),
        ([{"currency": "eur"}], "Found different", False),
        ([{"status": "failed"}, {}], "Found applied", False),
        ([{}, {}], "Found applied", True),
    ],
)
def test_what_the_records_mean(stripe, records, expected, several):
    operation = order(stripe, refund("pi_1"))
    for fields in records:
        stripe.add("refund", 2500, operation=operation.id, payment_intent="pi_1").update(fields)
    found = operation.look_up()
    assert (verdict(found), found.several) == (expected, several)


def test_a_listing_holds_the_periods_refunds_and_payments_or_fails_whole(stripe):
    since, stripe.page_size = datetime(2026, 11, 1, tzinfo=UTC), 1
    start, connector = int(since.timestamp()), connect("stripe", stripe.config())
    stripe.add("refund", 1, created=start - 1)
    stripe.add("refund", 500, "jpy", created=start, operation="ours", status="failed")
    stripe.add("payment_intent", 1999, created=start + 59, amount_received=1500)
    stripe.add("payment_intent", 2, created=start + 30, status="requires_payment_method")
    stripe.add("payment_intent", 3, created=start + 60)

    def listed():
        effects = connector.list_effects(since, since + timedelta(minutes=1), time.monotonic() + PATIENT)
        return [(each.operation_id, each.money, each.incoming, each.status) for each in effects]

    assert listed() == [
        ("ours", Money(Decimal(500), "JPY"), False, "reversed"),
        (None, Money(Decimal("15.00"), "USD"), True, "applied"),
    ]
    stripe.failing_reads = {stripe.reads + 3: 429}
    with pytest.raises(Unlisted, match="429"):
        listed()


@pytest.mark.parametrize(
    ("other", "record", "expected"),
    [
        (refund("pi_1", "25.00", "usd"), {}, "SAME"),
        (refund("pi_1", "25", description="Our apologies"), {}, "OTHER_CONTENT"),
        (refund("pi_2", "25"), {}, "UNRELATED"),
        (refund("ch_1", "25"), {"charge": "ch_1", "payment_intent": "pi_1"}, "SAME"),
        (refund("ch_2", "25"), {"charge": "ch_2", "payment_intent": "pi_2"}, "UNRELATED"),
        (refund("ch_1", "25"), {}, "UNCERTAIN"),
    ],
)
def test_a_payment_is_one_under_both_its_ids_and_another_sum_is_another_refund(stripe, other, record, expected):
    connector, ours = connect("stripe", stripe.config()), refund("pi_1", "25")
    identities = [connector.identify("refund", each) for each in (ours, other, refund("pi_1", "26"))]
    assert identities[0] == identities[1] != identities[2]
    assert connector.compare("refund", ours, other, lambda: json.dumps(record).encode()).name == expected
