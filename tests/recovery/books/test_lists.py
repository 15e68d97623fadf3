"""The scheduled comparison, against a destination that really lists."""

import time
from datetime import datetime, timedelta
from unittest import mock

import pytest
from django.utils import timezone

from ledger import destinations
from ledger.models import Event, Operation
from recovery.books import claims, comparing, listing, running, schedules
from recovery.books.models import Comparison, Finding, Listed
from recovery.jobs import sweeper
from tests.pages import words
from tests.recovery.books.scenes import GRANT, compare, explain, finish, found, pay, request
from tests.recovery.notify.scenes import let_pass, webhook
from tests.servers.instance import wait_for
from tests.servers.receiver import Receiver
from tests.servers.shop import payment
from tests.servers.stripe import charge, money_task, refund
from tests.world import fresh, operation


def set_schedule(world, *, days_back=1, **more):
    start = timezone.localdate(world.now()) - timedelta(days=days_back)
    settings = schedules.Settings(**{"hours": 24, "start": start, "shared": False} | more)
    schedules.change(settings, destination=destinations.named("shop"), by=world.owner)


def test_differences_in_both_directions_are_found_once_and_nothing_is_sent_or_changed(world, payouts):
    world.destination(payouts.config(lookup=False))
    _, twice, _, lost = (pay(world) for _ in range(4))
    payouts.records[2]["amount"] = "110.00"
    payouts.add("100.00", operation=twice.id)
    payouts.add("7.00")
    del payouts.records[3]
    before = list(Operation.objects.order_by("id").values())
    assert compare(world).counts["opened"] == 4
    assert found() == ["amount_differs open", "duplicate open", "missing open", "no_operation open"]
    assert Finding.objects.get(kind="missing").operation == lost
    stored = list(Finding.objects.order_by("id").values())
    assert compare(world).counts["opened"] == 0
    assert list(Finding.objects.order_by("id").values()) == stored
    assert (payouts.posts, list(Operation.objects.order_by("id").values()), Listed.objects.count()) == (4, before, 0)


def test_an_explanation_lasts_while_its_facts_do_and_a_finding_that_no_longer_holds_says_so(world, payouts):
    world.destination(payouts.config())
    paid = pay(world)
    second = payouts.add("100.00", operation=paid.id)
    compare(world)
    explain(world, "duplicate")
    compare(world)
    assert found() == ["duplicate explained"]
    third = payouts.add("100.00", operation=paid.id)
    compare(world)
    assert found() == ["duplicate open"]
    second["status"] = third["status"] = "failed"
    assert (compare(world).counts["gone"], found()) == (1, ["duplicate gone"])
    del second["status"]
    compare(world)
    assert found() == ["duplicate explained"]
    assert "no longer had it" not in world.browser().get("/books/reconciliation/findings?status=explained").text


def test_a_reversal_in_the_list_is_learned_by_a_lookup_and_leaves_no_finding(world, payouts):
    world.destination(payouts.config())
    paid = pay(world)
    payouts.records[0]["status"] = "failed"
    comparison = request(world)
    while claims.due(world.now()):
        running.step(comparison)
    assert fresh(paid).outcome == "applied"
    finish(world)
    assert (fresh(paid).outcome, found(), payouts.posts) == ("reversed", [], 1)


def test_a_missing_operation_stays_confirmed_and_is_looked_up_only_until_it_is_explained(world, payouts):
    world.destination(payouts.config())
    paid = pay(world)
    payouts.records.clear()
    compare(world)
    explain(world, "missing")
    compare(world)
    assert (fresh(paid).state, paid.evidence.filter(source="lookup").count(), payouts.posts) == ("confirmed", 2, 1)


def test_an_unknown_operation_in_the_list_stays_unknown_where_there_is_no_lookup(world, payouts):
    world.destination(payouts.config(lookup=False))
    payouts.loses_answers = True
    paid = pay(world)
    compare(world)
    assert (fresh(paid).state, found(), payouts.posts) == ("unknown", ["state_differs open"], 1)


def test_an_operation_in_flight_or_just_done_is_neither_missing_nor_foreign(world, payouts):
    world.destination(payouts.config(lookup=False))
    pay(world)
    payouts.records.clear()  # the list lags
    world.begin(world.submit(payment("5"), grant=GRANT)).send()
    set_schedule(world)
    counts = finish(world).counts
    assert (found(), counts["matched"], counts["undecided"]) == ([], 1, 1)


def test_a_list_that_breaks_off_concludes_nothing_and_is_shown_as_failed(world, payouts):
    world.destination(payouts.config(lookup=False))
    foreign = [payouts.add() for _ in range(2)]
    pay(world)
    compare(world)
    payouts.records.remove(foreign[0])
    payouts.add()
    payouts.before_page = lambda query: "offset" in query and (503, {})
    assert (compare(world).stage, found()) == ("failed", ["no_operation open"] * 2)
    assert "shop could not be compared" in words(world.browser().get("/"))
    assert "503 Service Unavailable. Nothing was concluded" in world.browser().get("/books/reconciliation").text
    payouts.before_page = lambda query: None
    world.skip(hours=1)
    assert finish(world).stage == "done"
    assert "could not be compared" not in world.browser().get("/").text


def test_a_list_too_long_for_one_step_is_read_in_several_and_a_kill_costs_only_one(world, payouts):
    world.destination(payouts.config())
    for days in range(1, 13):
        payouts.add(at=world.now() - timedelta(days=days))
    set_schedule(world, days_back=13)
    (comparison,) = claims.due(world.now())
    running.step(comparison)
    late = []  # the third page of any stretch comes too late

    def third_page_is_late(query):
        return query.get("offset") == "4" and not late.append(listing.STEP_SECONDS) and (504, {})

    payouts.before_page = third_page_is_late
    with mock.patch.object(listing, "time", mock.Mock(monotonic=lambda: time.monotonic() + sum(late))):
        while not Listed.objects.exists():
            running.step(comparison)
        with mock.patch.object(claims, "finishing", side_effect=SystemExit), pytest.raises(SystemExit):
            running.step(comparison)
        reached, payouts.pages = Comparison.objects.get().listed_until, []
        assert not claims.due(world.now())
        world.skip(minutes=4)
        assert finish(world).counts["records"] == 12
    assert min(datetime.fromisoformat(page["from"]) for page in payouts.pages) == reached - timedelta(seconds=1)


def test_one_worker_compares_at_a_time_and_one_that_wakes_up_late_stores_nothing(world, payouts):
    for name in "shop", "other":
        world.destination(payouts.config(), name=name)
    world.skip(hours=2)
    first, second = Comparison.objects.order_by("id")
    frozen = claims.claim(first.id)
    assert (claims.claim(second.id), claims.claim(first.id)) == (None, None)
    world.skip(minutes=4)
    finish(world)
    with pytest.raises(claims.Lost):
        listing.begin(frozen, destinations.current_version(first.destination))


def test_a_step_that_outlasts_its_claim_keeps_it_while_its_worker_lives(world, payouts):
    world.destination(payouts.config())
    comparison, compare_at_once = request(world), comparing.compare

    def compare_slowly(*sides):
        for _ in range(2):
            world.skip(minutes=2)
            wait_for(lambda: Comparison.objects.filter(claimed_until__gt=world.now() + timedelta(minutes=2)).exists())
            assert claims.claim(comparison) is None
        return compare_at_once(*sides)

    with mock.patch.object(claims, "_RENEW_SECONDS", 0.05), mock.patch.object(comparing, "compare", compare_slowly):
        done = finish(world)
    assert (done.stage, done.tries, done.claimed_until) == ("done", 1, None)


def test_a_comparison_that_keeps_killing_its_worker_or_holds_too_much_fails(world, payouts):
    world.destination(payouts.config())
    comparison = request(world)
    for _ in range(3):
        claims.claim(comparison)
        world.skip(minutes=4)
    assert "interrupted again and again" in finish(world).error
    payouts.add()
    payouts.add()
    with mock.patch.object(listing, "MAX_EFFECTS", 1):
        assert "Choose a later one" in compare(world).error


def test_the_sweeper_publishes_it_after_an_hour_then_daily_until_the_listing_is_removed(world, payouts):
    def published():
        with mock.patch.object(sweeper, "celery_tasks") as publisher:
            sweeper.sweep()
        return [call.args for call in publisher.compare.delay.call_args_list]

    world.destination(payouts.config())
    for hours in 1, 24:
        world.skip(hours=hours - 0.1)
        assert published() == []
        world.skip(hours=0.1)
        while messages := published():
            running.step(*messages[0])
    assert Event.objects.filter(name="comparison.finished").count() == 2
    world.reconfigure(payouts.config() | {"listing": None})
    world.skip(days=2)
    assert published() == []


def test_an_effect_of_another_destination_on_the_same_account_is_no_finding(world, payouts):
    for name in "shop", "other":
        world.destination(payouts.config(), name=name)
    pay(world)
    assert (compare(world, "other").stage, found()) == ("done", [])


def test_a_later_start_date_puts_older_effects_away(world, payouts):
    world.destination(payouts.config())
    payouts.add(at=world.now() - timedelta(days=5))
    for days_back, expected in (9, "no_operation open"), (2, "no_operation gone"):
        set_schedule(world, days_back=days_back)
        finish(world)
        assert found() == [expected]


def test_new_findings_reach_the_inbox_and_a_channel_once_but_a_shared_accounts_other_effects_do_not(world, payouts):
    with Receiver() as receiver:
        webhook(world, receiver)
        world.destination(payouts.config())
        set_schedule(world, shared=True)
        paid = pay(world)
        payouts.add()
        compare(world)
        let_pass(world, minutes=2)
        assert (found(), receiver.types) == (["no_operation open"], [])
        assert "open-findings" not in world.browser().get("/").text
        payouts.add("100.00", operation=paid.id)
        for _ in range(2):
            compare(world)
            let_pass(world, minutes=2)
        assert receiver.types == ["findings.opened"]
        assert "Duplicate: 1" in receiver.requests[0].json["data"]["text"]
        assert all("1 finding is open" in world.browser().get(path).text for path in ("/", "/books"))


def test_a_stripe_account_is_compared_through_the_real_client(world, stripe):
    world.destination(stripe.config(), name="stripe", kind="stripe")
    paid = stripe.payment()
    task = world.start(money_task(refund(paid), refund(paid, "10.00"), charge("500", "JPY")))
    twice, failed, charged = (operation(task, step) for step in range(3))
    stripe.add("refund", 2500, operation=twice.id, payment_intent=paid)
    stripe.records[failed.reference]["status"] = "failed"
    stripe.page_size, stripe.failing_reads = 1, dict.fromkeys(range(stripe.reads + 2, stripe.reads + 7, 2), 500)
    assert (compare(world, "stripe").stage, found()) == ("failed", [])
    assert compare(world, "stripe").counts["records"] == 5
    assert found() == ["duplicate open", "no_operation open"]
    assert Finding.objects.get(kind="no_operation").reference == paid
    assert (fresh(failed).outcome, fresh(charged).outcome, len(stripe.posts)) == ("reversed", "applied", 3)
