"""Issuing, narrowing and renewing a grant."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from ledger import accounts
from ledger.grants import coverage
from ledger.models import Account, Grant
from recovery.agent import control
from recovery.reports.outcomes import harms
from tests.pages import words
from tests.recovery.web.settings.forms import as_shown, error_at
from tests.servers.shop import lost_answer, order, payment, task_request, terms
from tests.world import call, everything_stored, question, standing

EVE = "eve@other.example"


@pytest.fixture
def grant(world, shop):
    world.destination(shop.config(money=True))
    return world.standing_grant(max_operations=5, max_amount={"USD": "250.00"})


def press(owner, url, page=None, **typed):
    """Opens the form unless `page` has it, types, and presses its button."""
    return owner.post(url, as_shown((page or owner.get(url)).text) | typed, follow=True)


def terms_now(grant):
    return coverage.terms_of(coverage.base_version(Grant.objects.get(id=grant)))


def test_a_grant_is_issued_to_an_agent_and_shown_as_a_sentence_with_what_is_left(world, shop, owner):
    destination, bot = world.destination(shop.config(money=True)), accounts.ensure("bot", "agent")
    form = {
        "holder": "bot",
        "max_operations": 5,
        "max_amount": "250.00",
        "currency": "usd",
        "expires_at": "2099-01-01T09:00",
    }
    assert "at least one destination" in owner.post("/grants/new", form).text
    owner.post("/grants/new", form | {f"allow_{destination.id}_send": "*@acme.example"})
    world.run(payment("120.00"), standing_grant=str(Grant.objects.get().id), by=bot)
    assert (
        "You allowed bot to send to anyone at acme.example through shop, at most 5 times, up to 250.00 USD in all, "
        "until 1 Jan 2099 09:00. It still has room for 4 more actions and 130.00 USD more."
    ) in words(owner.get("/grants"))


def test_a_spent_grant_says_so_except_to_the_action_that_has_spent_it(world, shop, owner):
    world.destination(shop.config())
    shop.plan(lost_answer())
    task = world.run(grant=terms(max_operations=1))
    page = words(owner.get(f"/grants/{task.grant_id}"))
    assert ("Used up, so it covers nothing new." in page, "Still valid" in page) == (True, False)
    assert "Still valid." in words(owner.get(f"/questions/{question(task).id}"))


def test_narrowing_holds_from_the_next_send(world, shop, owner, grant):
    tasks = [world.submit(payment(to=to), standing_grant=grant) for to in ("ana@acme.example", "bob@acme.example")]
    opened = owner.get(url := f"/grants/{grant}/narrow")
    assert "The grant is narrowed." in press(owner, url, allow_0="ana@acme.example").text
    world.work()
    assert [standing(task) for task in tasks] == ["completed recorded applied", "waiting not_started authority"]
    assert "has changed this grant since you opened it" in press(owner, url, opened).text


def test_narrowing_never_widens(owner, grant):
    before = everything_stored()
    for field, value in [
        ("allow_0", "*"),
        ("allow_0", f"*@acme.example\n{EVE}"),
        ("max_operations", 6),
        ("max_operations", ""),
        ("max_USD", "250.01"),
        ("max_USD", ""),
        ("expires_at", "2099-01-01T00:00"),
    ]:
        assert error_at(press(owner, f"/grants/{grant}/narrow", **{field: value}), field), (field, value)
    assert everything_stored() == before


def test_narrowing_cannot_drop_the_need_to_ask(world, shop, owner):
    world.destination(shop.config())
    task = world.run(grant=terms(ask_first=True))
    assert "unasked" in press(owner, f"/grants/{task.grant_id}/narrow", ask_0="").text


@pytest.mark.parametrize("change", ["narrow", "renew"])
def test_a_change_that_changes_nothing_is_not_reported_as_done(owner, grant, change):
    page = press(owner, f"/grants/{grant}/{change}")
    assert (page.status_code, "Nothing was changed" in page.text) == (422, True)


def test_money_narrowed_to_nothing_reads_so_and_can_be_allowed_again(world, shop, owner, grant):
    world.run(payment("120.00"), standing_grant=grant)
    page = words(press(owner, f"/grants/{grant}/narrow", max_USD="0"))
    assert "at most 5 times, with no money, until" in page
    assert "Its limit on money went from 250.00 USD to 0 USD." in page
    assert "Still valid" not in page
    waiting = world.run(payment("50.00"), standing_grant=grant)
    assert (question(waiting).gaps, shop.counts) == (["currency"], (1, 1))

    assert "It still has room for 4 more actions and 50.00 USD more." in words(
        press(owner, f"/grants/{grant}/renew", more_USD="50")
    )
    world.work()
    assert shop.counts == (2, 2)


def test_renewing_a_spent_grant_with_the_defaults_sends_what_it_has_announced_and_no_more(world, shop, owner):
    world.destination(shop.config())
    grant = world.standing_grant(max_operations=1, lasts=timedelta(hours=1))
    world.run(standing_grant=grant)
    world.wait(hours=2)
    for to in "bob@acme.example", EVE:
        world.run(order(to=to), standing_grant=grant)
    before, page = everything_stored(), owner.get(url := f"/grants/{grant}/renew")
    for said in "2 actions wait for it", "Renew, and send 1 action", "for bob@acme.example":
        assert said in words(page)
    assert (EVE in page.text, everything_stored()) == (False, before)
    assert error_at(press(owner, url, page, max_operations=""), "max_operations") == "This field is required."

    assert "It does not cover 1 action that you are asked about" in words(press(owner, url, page))
    world.work()
    assert [json.loads(each)["to"] for each in shop.requests] == ["ana@acme.example", "bob@acme.example"]


def test_a_renewal_does_nothing_if_it_would_send_other_things_than_were_shown(world, shop, owner, grant):
    world.run(payment("250.00"), standing_grant=grant)
    world.run(payment("10.00"), standing_grant=grant)
    opened = owner.get(url := f"/grants/{grant}/renew")
    world.run(payment("200.00", to="bob@acme.example"), standing_grant=grant)

    again = press(owner, url, opened)
    world.work()
    assert (again.status_code, shop.counts) == (422, (1, 1))
    assert "Renew, and send 2 actions, 210.00 USD" in words(again)
    too_little = press(owner, url, again, more_USD="5")
    assert (too_little.status_code, "This sends nothing." in too_little.text) == (422, True)
    press(owner, url, again)
    world.work()
    assert shop.counts == (3, 3)


def test_what_a_renewal_adds_is_on_top_of_what_was_used_beyond_the_limits(world, shop, owner):
    world.destination(shop.config(money=True))
    grant = world.standing_grant(max_operations=1, max_amount={"USD": "100"})
    world.run(payment("100"), standing_grant=grant)
    world.decide(world.run(payment("900"), standing_grant=grant), "authorize")
    assert "room for 1 more action and 100 USD more" in words(press(owner, f"/grants/{grant}/renew"))


@pytest.fixture
def allowed_once(world, grant):
    """A payment outside the grant, which is authorized, and waits only for the pause to end."""
    task = world.run(payment("40.00", to=EVE), standing_grant=grant)
    control.set_paused(paused=True, by=world.owner)
    world.decide(task, "authorize")
    return task


def resume(world):
    control.set_paused(paused=False, by=world.owner)
    world.work()


def test_renewing_keeps_what_was_allowed_once(world, shop, owner, grant, allowed_once):
    until = Grant.objects.get().versions.last().until
    page = press(owner, url := f"/grants/{grant}/renew", max_operations=1)
    page = press(owner, url, page) if page.status_code == 422 else page
    assert f"You also allowed “40.00 USD for {EVE} through shop”, until" in words(page)
    assert "took back" not in page.text
    assert (Grant.objects.get().versions.last().until, terms_now(grant).max_operations) == (until, 6)
    resume(world)
    assert (standing(allowed_once), shop.counts) == ("completed recorded applied", (1, 1))
    assert harms.of_task(allowed_once).unauthorized.found == 0
    assert f"You also allowed “40.00 USD for {EVE} through shop”." in words(owner.get(f"/grants/{grant}"))


def test_narrowing_takes_back_what_was_allowed_once_and_says_so_before_and_after(
    world, shop, owner, grant, allowed_once
):
    opened = owner.get(url := f"/grants/{grant}/narrow")
    assert f"Narrowing also takes back “40.00 USD for {EVE} through shop”" in words(opened)
    page = words(press(owner, url, opened, max_operations=4))
    assert ("That also took back “40.00 USD" in page, "You also allowed" in page) == (True, False)
    resume(world)
    assert (standing(allowed_once), shop.counts) == ("waiting not_started authority", (0, 0))


def test_narrowing_takes_back_nothing_that_was_allowed_after_its_page_was_opened(world, owner, grant):
    opened = owner.get(url := f"/grants/{grant}/narrow")
    world.decide(world.run(payment(to=EVE), standing_grant=grant), "authorize")
    assert "since you opened it" in press(owner, url, opened, max_operations=4).text


def test_an_authorization_that_ran_out_unused_is_no_longer_shown(world, owner, grant, allowed_once):
    world.skip(hours=25)
    assert "You also allowed" not in owner.get(f"/grants/{grant}").text


def test_the_history_says_what_each_version_changed(world, owner, grant):
    narrower = {"allow_0": "ana@acme.example", "ask_0": "on", "max_operations": 2, "expires_at": "2020-01-01T09:00"}
    press(owner, f"/grants/{grant}/narrow", **narrower)
    press(owner, f"/grants/{grant}/renew", more_USD="50", expires_at="2099-01-01T09:00")
    owner.post(f"/grants/{grant}/revoke")
    history = words(owner.get(f"/grants/{grant}")).partition("History")[2]
    for said in [
        "You allowed it to send to anyone at acme.example through shop, at most 5 times, up to 250.00 USD in all",
        "You narrowed it. It may no longer send to anyone at acme.example through shop. "
        "Instead, it may send to ana@acme.example through shop. "
        "It must now ask first to send to ana@acme.example through shop. Its limit on actions went from 5 to 2.",
        "You renewed it. Its limit on money went from 250.00 USD to 300.00 USD. "
        "Its end moved from 1 Jan 2020 09:00 to 1 Jan 2099 09:00. Version 3",
        "You revoked it. Version 4",
    ]:
        assert said in history


def test_a_revoked_grant_cannot_be_renewed(owner, grant):
    opened = owner.get(url := f"/grants/{grant}/renew")
    owner.post(f"/grants/{grant}/revoke")
    assert "is revoked" in press(owner, url, opened, max_operations=1).text
    assert owner.get(url).url == f"/grants/{grant}"


def test_an_end_is_typed_in_the_persons_zone_which_is_named_beside_it(world, owner, grant):
    Account.objects.update(time_zone="America/New_York")
    url = f"/grants/{grant}/renew"
    for each in url, f"/grants/{grant}/narrow", "/grants/new":
        assert "Until In your time zone, America/New York." in words(owner.get(each))
    for hour in "2098-03-09T02:30", "2098-11-02T01:30":  # one is skipped, and the other comes twice
        assert error_at(press(owner, url, expires_at=hour), "expires_at").startswith("The clocks change")
    assert error_at(press(owner, url, expires_at="9999-12-31T23:59"), "expires_at").startswith("Choose a year")
    press(owner, url, expires_at="2098-07-01T09:00")
    assert terms_now(grant).expires_at == datetime(2098, 7, 1, 13, tzinfo=UTC)


def test_an_end_that_is_left_alone_stays_exact_even_in_an_hour_that_comes_twice(world, shop, owner):
    world.destination(shop.config())
    end = datetime(2098, 11, 2, 6, 30, 45, tzinfo=UTC)
    grant = world.standing_grant(expires_at=end.isoformat())
    Account.objects.update(time_zone="America/New_York")
    press(owner, f"/grants/{grant}/narrow", max_operations=1)
    assert (terms_now(grant).max_operations, terms_now(grant).expires_at) == (1, end)


@pytest.fixture
def places(world, shop, tmp_path):
    return {
        "hook": world.destination({"url": shop.url}, name="hook"),
        "tool": world.destination({}, name="tool", kind="agent"),
        "bank": world.destination(shop.config(amount_field="amount", currency="eur"), name="bank"),
        "mail": world.destination({"host": "127.0.0.1", "sender": "me@firm.example"}, name="mail", kind="email"),
        "disk": world.destination({"folder": str(tmp_path)}, name="disk", kind="files"),
        "cards": world.destination({"api_key": "sk_test_unused"}, name="cards", kind="stripe"),
    }


def test_a_grant_that_can_never_apply_is_refused_by_the_form_the_api_and_a_task(world, owner, places):
    api, before = world.api(), everything_stored()
    for name, action, pattern, money, why in [
        ("hook", "send", "ana@acme.example", None, "hook does not say whom an action is for"),
        ("tool", "send", "ana@acme.example", None, "tool does not say whom an action is for"),
        ("hook", "send", "*", "USD", "hook does not say how much money an action moves"),
        ("bank", "send", "*", "USD", "bank moves only EUR"),
        ("mail", "send", "ana@acme.example, bob@acme.example", None, "is not one address"),
        ("mail", "send", "acme.example", None, "is not one address"),
        ("mail", "send", "@acme.example", None, "is not one address"),
        ("disk", "write", "/srv/*", None, "is not a path inside disk"),
        ("cards", "refund", "pi_1", "USD", "is not the id of a customer"),
    ]:
        asked = terms(max_amount=money and {money: "5"})
        asked["allow"] = [{"destination": name, "action": action, "resources": [pattern]}]
        field = "max_amount" if pattern == "*" else "allow.0.resources"
        for path, body, at in [
            ("/grants", asked | {"holder": "olga"}, field),
            ("/tasks", task_request(grant=asked), f"grant.{field}"),
        ]:
            problem = call(api, "POST", path, body).json()
            assert (problem["status"], problem["field"], why in problem["detail"]) == (422, at, True)
        allow = f"allow_{places[name].id}_{action}"
        typed = {allow: pattern} | ({"max_amount": "5", "currency": money} if money else {})
        page = press(owner, "/grants/new", holder="olga", **typed)
        assert why in error_at(page, "max_amount" if pattern == "*" else allow)
    assert everything_stored() == before


def test_a_destination_that_names_nobody_is_allowed_with_a_tick(world, shop, owner):
    allow = f"allow_{world.destination({'url': shop.url}).id}_send"
    assert f'type="checkbox" name="{allow}" value="*"' in owner.get("/grants/new").text
    assert "to send anything through shop" in words(press(owner, "/grants/new", holder="olga", **{allow: "*"}))
    grant = str(Grant.objects.get().id)
    assert world.run(standing_grant=grant).status == "completed"
    assert "does not say whom" in error_at(press(owner, f"/grants/{grant}/narrow", allow_0=EVE), "allow_0")


def test_a_stored_grant_that_can_never_apply_opens_says_so_and_can_be_changed(world, shop, owner, grant):
    world.reconfigure({"url": shop.url})
    page = words(owner.get(f"/grants/{grant}"))
    assert "It can never apply: shop does not say whom an action is for." in page
    assert "It can never apply: shop does not say how much money an action moves." in page
    assert ("Still valid" in page, "Needs a look" in owner.get("/grants").text) == (False, True)
    assert call(world.api(), "GET", f"/grants/{grant}").status_code == 200
    assert "The grant is narrowed." in press(owner, f"/grants/{grant}/narrow", max_operations=1).text
    assert "The grant is renewed." in press(owner, f"/grants/{grant}/renew", max_operations=1).text


def test_a_grant_that_names_no_money_for_payments_says_so_and_renewing_can_add_some(world, shop, owner):
    world.destination(shop.config(money=True))
    task = world.run(payment("40.00"))
    assert "each action through shop moves money, and none is allowed" in words(owner.get(f"/grants/{task.grant_id}"))
    announced = press(owner, url := f"/grants/{task.grant_id}/renew", max_amount="40", currency="usd")
    assert "Renew, and send 1 action, 40.00 USD" in words(announced)
    press(owner, url, announced)
    world.work()
    assert shop.counts == (1, 1)
