"""Refunds and charges from end to end, counted at Stripe."""

from collections import Counter
from decimal import Decimal
from itertools import permutations

import pytest
from django.test import Client

from ledger.models import Evidence, Movement
from recovery.agent import reading
from recovery.engine.questions import deciding, follow_up
from tests.ledger.books import picked, tables
from tests.servers import localstripe as other
from tests.servers.shop import Reply, lost_answer, lost_request, refusal
from tests.servers.stripe import API_KEY, WEBHOOK_SECRET, charge, money_task, refund, signed
from tests.world import everything_stored, fresh, operation, question, standing


@pytest.fixture
def stripe(world, stripe):
    world.destination(stripe.config(), name="stripe", kind="stripe")
    return stripe


def deliver(body, headers=None, to="stripe"):
    client = Client(headers={"Host": "localhost"}, enforce_csrf_checks=True)
    return client.post(f"/hooks/{to}", body, "application/json", headers=headers or signed(body)).status_code


def moved():
    return [(row.kind, row.amount) for row in Movement.objects.all()]


def totals():
    sums = Counter()
    for row in Movement.objects.all():
        sums[row.currency] += Decimal(row.amount)
    return dict(sums)


def is_verified(task):
    return reading.is_verified(fresh(task), [operation(task)])


def test_a_refund_goes_out_and_a_charge_comes_in_each_with_stripes_reference(world, stripe):
    task = world.start(money_task(refund(stripe.payment()), charge("40.00")))
    assert [standing(task, step) for step in (0, 1)] == ["completed confirmed applied"] * 2
    made = [stripe.all(kind)[-1]["id"] for kind in ("refund", "payment_intent")]
    assert [operation(task, step).reference for step in (0, 1)] == made
    assert list(Movement.objects.values_list("amount", "reference")) == list(
        zip(["-25.00", "40.00"], made, strict=True)
    )
    exported = picked(tables()["operations"], "amount direction reference")
    assert sorted(exported) == [("25.00", "out", made[0]), ("40.00", "in", made[1])]
    assert not any(secret in repr(everything_stored()) for secret in (API_KEY, WEBHOOK_SECRET))
    assert not any(b"abc123" in bytes(each.body) for each in Evidence.objects.all())


def test_after_killed_refunds_the_totals_are_stripes_own_to_the_cent(world, stripe):
    cuts = [("19.99", "USD", True), ("0.07", "USD", False), ("1500", "JPY", True), ("5.120", "KWD", False)]
    for amount, currency, after_effect in cuts:
        arguments = refund(stripe.payment(currency=currency.lower()), amount, currency)
        world.kill_in_mid_send(world.enter(money_task(arguments)), after_effect=after_effect)
    assert (len(stripe.posts), stripe.refunded()) == (4, {"usd": 2006, "jpy": 1500, "kwd": 5120})
    assert totals() == {"USD": Decimal("-20.06"), "JPY": Decimal(-1500), "KWD": Decimal("-5.12")}
    exported = [row for row in tables()["totals"] if row["table"] == "movements"]
    assert picked(exported, "currency net") == [("JPY", "-1500"), ("KWD", "-5.120"), ("USD", "-20.06")]


def test_inside_the_keys_window_a_replay_finds_out_what_a_broken_lookup_cannot(world, stripe):
    arguments = refund(stripe.payment())
    stripe.plan(lost_answer())
    stripe.lists_fail = True
    task = world.start(money_task(arguments))
    world.skip(seconds=3)
    world.work()
    assert (operation(task).outcome, len(stripe.posts), len(stripe.all("refund"))) == ("applied", 2, 1)
    stripe.lists_fail = False
    world.skip(minutes=1)
    world.work()
    assert (standing(task), operation(task).possible_duplicate) == ("completed confirmed applied", False)


@pytest.mark.parametrize("after_effect", [True, False])
def test_once_the_key_is_forgotten_only_the_list_decides(world, stripe, after_effect):
    task = world.enter(money_task(refund(stripe.payment())))
    stripe.plan(Reply() if after_effect else lost_request())
    world.begin(task).send().kill()
    stripe.keys.clear()
    world.skip(days=2)
    world.wait(minutes=11)
    assert (standing(task), stripe.refunded()) == ("completed confirmed applied", {"usd": 2500})


def test_a_cached_500_is_neither_replayed_nor_taken_for_absence_and_may_still_become_real(world, stripe):
    payment = stripe.payment()
    stripe.plan(refusal(500))
    task = world.start(money_task(refund(payment)))
    world.skip(hours=2)
    world.work()
    assert (standing(task), len(stripe.posts)) == ("waiting unknown decision", 1)
    assert (question(task).reason, question(task).choices) == ("may_yet_apply", ["confirm", "deny"])
    stripe.add("refund", 2500, operation=operation(task).id, payment_intent=payment)
    world.skip(hours=1)
    world.work()
    assert (standing(task), question(task), len(stripe.posts)) == ("completed confirmed applied", None, 1)


def test_after_a_cached_500_only_a_person_sends_again_once_the_key_has_lapsed(world, stripe):
    payment = stripe.payment()
    stripe.plan(refusal(500))
    task = world.start(money_task(refund(payment)))
    stripe.keys.clear()
    world.skip(hours=25)
    world.work()
    assert (question(task).choices, len(stripe.posts)) == (["confirm", "refute", "approve", "deny"], 1)
    world.decide(task, "approve")
    assert (standing(task), operation(task).possible_duplicate) == ("completed confirmed applied", True)
    assert len({key for key, _ in stripe.posts}) == 1

    late = stripe.add("refund", 2500, operation=operation(task).id, payment_intent=payment)
    assert deliver(stripe.event(late)) == 204
    world.work()
    assert (operation(task).alarm, moved()) == ("duplicate", [("effect", "-25.00"), ("duplicate", "-25.00")])
    assert [row.reference for row in Movement.objects.all()] == [each["id"] for each in stripe.all("refund")]

    late["status"] = "failed"
    deliver(stripe.event(late))
    world.work()
    assert standing(task) == "completed confirmed applied"
    assert totals() == {"USD": Decimal("-25.00")}


def refuted_and_sent_again(world, stripe, reply):
    """The task, and the record that Stripe then makes of the first attempt after all."""
    payment = stripe.payment()
    stripe.plan(refusal(500), reply)
    task = world.start(money_task(refund(payment)))
    stripe.keys.clear()
    world.skip(hours=25)
    world.work()
    deciding.decide(question_id=question(task).id, choice="refute", note="It is not there", by=world.owner)
    world.recover()
    world.begin(task).send().record().kill()
    return task, stripe.add("refund", 2500, operation=operation(task).id, payment_intent=payment)


def test_two_refunds_after_a_persons_mistaken_word_are_a_duplicate_and_both_count(world, stripe):
    task, _ = refuted_and_sent_again(world, stripe, Reply())
    world.work()
    assert (operation(task).alarm, operation(task).duplicate) == ("duplicate", True)
    assert (totals(), stripe.refunded()) == ({"USD": Decimal("-50.00")}, {"usd": 5000})


def test_the_failure_of_a_refuted_attempts_refund_does_not_reverse_its_retry(world, stripe):
    task, late = refuted_and_sent_again(world, stripe, lost_answer())
    late["status"] = "failed"
    assert deliver(stripe.event(late)) == 204
    world.work()
    assert (standing(task), moved()) == ("completed confirmed applied", [("effect", "-25.00")])


def test_the_failure_of_another_record_with_its_metadata_reverses_nothing(world, stripe):
    payment = stripe.payment()
    task = world.start(money_task(refund(payment)))
    copy = stripe.add("refund", 2500, operation=operation(task).id, payment_intent=payment, status="canceled")
    assert deliver(stripe.event(copy)) == 204
    world.work()
    assert (standing(task), moved()) == ("completed confirmed applied", [("effect", "-25.00")])


def test_the_watch_for_a_reversal_counts_from_the_webhook_that_told_of_the_success(world, stripe):
    stripe.next_status = "pending"
    world.start(money_task(refund(stripe.payment())))
    world.skip(days=31)
    world.work()
    (made,) = stripe.all("refund")
    deliver(stripe.event(made | {"status": "succeeded"}))
    made["status"] = "failed"
    world.wait(days=2)
    assert moved() == [("effect", "-25.00"), ("reversal", "25.00")]


@pytest.mark.parametrize(
    ("status", "expected", "rows"),
    [("succeeded", "completed confirmed applied", [("effect", "-25.00")]), ("failed", "failed confirmed reversed", [])],
)
def test_a_pending_refund_is_watched_and_moves_no_money_until_it_succeeds(world, stripe, status, expected, rows):
    stripe.next_status = "pending"
    task = world.start(money_task(refund(stripe.payment())))
    world.skip(days=3)
    world.work()
    assert (standing(task), moved()) == ("waiting recorded pending destination", [])
    stripe.all("refund")[0]["status"] = status
    world.skip(hours=6)
    world.work()
    assert (standing(task), moved(), len(stripe.posts)) == (expected, rows, 1)


def test_a_refund_that_fails_weeks_later_is_found_out_without_a_webhook(world, stripe):
    task = world.start(money_task(refund(stripe.payment())))
    world.wait(days=29)
    assert is_verified(task)
    stripe.all("refund")[0]["status"] = "failed"
    world.wait(days=2)
    assert (standing(task), operation(task).alarm) == ("completed confirmed reversed", "reversed")
    effect, reversal = Movement.objects.all()
    assert (moved(), (reversal.at - effect.at).days) == ([("effect", "-25.00"), ("reversal", "25.00")], 30)
    assert (is_verified(task), operation(task).review_at) == (False, None)


def test_the_watch_for_a_reversal_takes_six_looks_and_outlasts_a_failing_one(world, stripe):
    task = world.start(money_task(refund(stripe.payment())))
    stripe.reads, stripe.failing_reads = 0, {6: 500}
    world.wait(days=60)
    assert (stripe.reads, operation(task).review_at) == (7, None)
    follow_up.check_again(operation_id=operation(task).id, by=world.owner)
    world.work()
    assert (stripe.reads, moved()) == (8, [("effect", "-25.00")])


def test_a_declined_charge_stays_refused_whenever_its_webhook_comes(world, stripe):
    task = world.enter(money_task(charge(payment_method="pm_declined")))
    sender = world.begin(task).send()
    (declined,) = stripe.all("payment_intent")
    assert deliver(stripe.event(declined)) == 204
    sender.record().kill()
    assert deliver(stripe.event(declined)) == 204
    world.work()
    assert (standing(task), operation(task).alarm, moved()) == ("failed recorded refused", "", [])


def test_no_client_secret_is_kept_from_a_webhook(world, stripe):
    task = world.start(money_task(charge()))
    (made,) = stripe.all("payment_intent")
    deliver(stripe.event(made | {"next_action": {"url": f"https://bank.example/?secret={made['client_secret']}"}}))
    kept = operation(task).evidence.get(source="webhook").text
    assert ("bank.example" in kept, "abc123" in kept) == (True, False)


def test_a_webhook_that_outruns_the_answer_confirms_it_though_the_worker_dies(world, stripe):
    task = world.enter(money_task(refund(stripe.payment())))
    sender = world.begin(task).send()
    deliver(stripe.event(stripe.all("refund")[0]))
    stripe.api_key = "revoked"
    sender.kill()
    world.work()
    assert (standing(task), len(stripe.posts), moved()) == ("completed confirmed applied", 1, [("effect", "-25.00")])


@pytest.mark.parametrize("order", list(permutations(["pending", "succeeded", "failed"])), ids="-".join)
def test_webhooks_in_any_order_and_replayed_come_to_the_same(world, stripe, order):
    stripe.next_status = "pending"
    task = world.start(money_task(refund(stripe.payment())))
    events = [stripe.event(stripe.all("refund")[0] | {"status": status}) for status in order]
    stripe.api_key = "revoked"  # so that the webhooks are all there is to go by
    assert list(map(deliver, events)) == [204] * 3
    world.work()
    before = everything_stored()
    assert list(map(deliver, events)) == [204] * 3
    assert everything_stored() == before
    assert (operation(task).outcome, totals().get("USD", 0)) == ("reversed", 0)
    assert operation(task).events.filter(name="alarm.raised").count() == 1


def test_a_webhook_that_is_forged_stale_or_about_something_else_changes_nothing(world, stripe, shop):
    world.destination(stripe.config(webhook_secret=None), name="deaf", kind="stripe")
    world.destination(stripe.config(), name="second", kind="stripe")
    task = world.start(money_task(refund(stripe.payment())))
    failed = stripe.all("refund")[0] | {"status": "failed"}
    body, before = stripe.event(failed), everything_stored()
    forged = [signed(body, secret="whsec_guess"), signed(body, age=301), signed(b"{}"), {"x": "y"}]
    forged += [{"stripe-signature": text} for text in ("t=1", "t=x,v1=1", "t=1,v1=é")]
    assert [deliver(body, headers) for headers in forged] == [401] * len(forged)
    assert [deliver(body, to=name) for name in ("deaf", "nowhere", "second")] == [401, 401, 204]
    others = [{"metadata": {}}, {"metadata": {"capyweb_operation": "x"}}, {"object": "charge"}]
    others = [*(stripe.event(failed | each) for each in others), stripe.event(failed, account="acct_1"), b"[]"]
    assert list(map(deliver, others)) == [204] * 5
    assert list(map(deliver, [b"not json", b" " * (2**20 + 1), b"\xff"])) == [422, 413, 401]
    assert (everything_stored(), is_verified(task)) == (before, True)


def test_against_localstripe_a_killed_refund_is_never_sent_twice(world):
    with other.localstripe() as server:
        world.destination({"api_key": other.API_KEY, "api_url": str(server.base_url)}, name="stripe", kind="stripe")
        card = {"number": "4242424242424242", "exp_month": 12, "exp_year": 2099, "cvc": "123"}
        method = server.post("/v1/payment_methods", json={"type": "card", "card": card}).json()["id"]
        customer = server.post("/v1/customers").json()["id"]
        server.post(f"/v1/payment_methods/{method}/attach", json={"customer": customer})
        # It cannot list a customer's payment intents, so there a charge's answer is saved and never confirmed.
        charged = world.start(money_task(charge("100.00", "EUR", customer, method)))
        assert standing(charged) == "waiting recorded applied destination"
        (made,) = server.get("/v1/charges").json()["data"]
        assert (made["amount"], made["payment_intent"]) == (10000, operation(charged).reference)

        cuts = [(made["id"], "10.01", True), (made["id"], "0.10", False), (made["payment_intent"], "33.33", True)]
        for payment, amount, after_effect in cuts:
            task = world.enter(money_task(refund(payment, amount, "EUR", customer)))
            assert standing(world.kill_in_mid_send(task, after_effect=after_effect)) == "completed confirmed applied"
        assert sorted(each["amount"] for each in server.get("/v1/refunds").json()["data"]) == [10, 1001, 3333]
        assert totals() == {"EUR": Decimal("-43.44")}
