"""Issuing, narrowing and renewing a grant."""

from datetime import timedelta

import pytest

from ledger import accounts
from ledger.models import Grant
from tests.pages import words
from tests.servers.shop import order, payment, terms
from tests.world import standing


@pytest.fixture
def grant(world, shop):
    world.destination(shop.config(money=True))
    return world.standing_grant(max_operations=5, max_amount={"USD": "250.00"})


@pytest.fixture
def same(world):
    until = f"{world.now() + timedelta(days=300):%Y-%m-%dT%H:%M}"
    return {"version": 1, "allow_0": "*@acme.example", "max_operations": 5, "max_USD": "250", "expires_at": until}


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
        "You allowed bot to send to anyone at acme.example through shop, at most 5 times, up to 250.00 USD, "
        "until 1 Jan 2099 09:00. Left: 4 of 5 operations, 130.00 of 250.00 USD."
    ) in words(owner.get("/grants"))


def test_narrowing_holds_from_the_next_send(world, shop, owner, grant, same):
    tasks = [world.submit(payment(to=to), standing_grant=grant) for to in ("ana@acme.example", "bob@acme.example")]
    assert owner.post(f"/grants/{grant}/narrow", same | {"allow_0": "ana@acme.example"}).status_code == 302
    world.work()
    assert [standing(task) for task in tasks] == ["completed recorded applied", "waiting not_started authority"]
    assert "has changed this grant since you opened it" in owner.post(f"/grants/{grant}/narrow", same).text


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("allow_0", "*"),
        ("allow_0", "*@acme.example\neve@evil.example"),
        ("max_operations", 6),
        ("max_operations", ""),
        ("max_USD", "250.01"),
        ("expires_at", "2099-01-01T00:00"),
    ],
)
def test_narrowing_never_widens(owner, grant, same, field, value):
    page = owner.post(f"/grants/{grant}/narrow", same | {field: value})
    assert (page.status_code, f'id="id_{field}_error"' in page.text) == (422, True)


def test_narrowing_cannot_drop_the_need_to_ask(world, shop, owner, same):
    world.destination(shop.config())
    task = world.run(grant=terms(ask_first=True))
    assert "unasked" in owner.post(f"/grants/{task.grant_id}/narrow", same).text


def test_renewing_lets_what_waited_go_and_what_was_used_still_counts(world, shop, owner):
    world.destination(shop.config())
    grant = world.standing_grant(max_operations=1, lasts=timedelta(hours=1))
    world.run(standing_grant=grant)
    world.wait(hours=2)
    for n in range(2):
        world.run(order(n=n), standing_grant=grant)
    assert "2 actions wait for it" in owner.get(f"/grants/{grant}/renew").text
    owner.post(f"/grants/{grant}/renew", {"version": 1, "expires_at": "2099-01-01T00:00", "max_operations": 1})
    world.work()
    assert shop.counts == (2, 2)
    assert "Version 2: You allowed it to send" in words(owner.get(f"/grants/{grant}"))


def test_a_revoked_grant_cannot_be_renewed(owner, grant):
    owner.post(f"/grants/{grant}/revoke")
    assert "is revoked" in owner.post(f"/grants/{grant}/renew", {"version": 2, "expires_at": "2099-01-01T00:00"}).text


@pytest.mark.parametrize("line", ["ana@acme.example, bob@acme.example", "acme.example", "@acme.example"])
def test_a_mailboxs_pattern_that_could_match_nobody_is_refused(world, owner, line):
    mail = world.destination({"host": "127.0.0.1", "sender": "me@firm.example"}, name="mail", kind="email")
    form = {"holder": "olga", f"allow_{mail.id}_send": line, "expires_at": "2099-01-01T09:00"}
    assert "is not one address" in owner.post("/grants/new", form).text
