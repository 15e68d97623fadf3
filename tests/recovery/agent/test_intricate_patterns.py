"""Grants and checks whose patterns would take too long to match."""

import pytest

from ledger.errors import Invalid
from ledger.grants import terms as grant_terms
from tests.servers.shop import order, terms
from tests.world import ending, question

LONG = "a" * 500
INTRICATE = ["*a" * 200 + f"*{chr(256 + n)}*" for n in range(1000)]


def allowing(patterns, *, asking=()):
    entry = {"destination": "shop", "action": "send"}
    return terms("shop") | {
        "allow": [entry | {"resources": patterns}, entry | {"resources": list(asking), "ask_first": True}]
    }


@pytest.mark.parametrize("grant", [allowing(INTRICATE), allowing(["*"], asking=INTRICATE)], ids=["allows", "asks"])
def test_what_cannot_be_matched_in_time_waits_until_an_owner_authorizes_it(desk, shop, grant):
    task = desk.run(order(to=LONG), grant=grant)
    assert (question(task).kind, shop.effects) == ("authority", [])
    assert "too intricate" in desk.browser().get(f"/questions/{question(task).id}").text
    desk.decide(task, "authorize")
    desk.work()
    assert len(shop.effects) == 1


def test_the_limit_on_size_refuses_a_new_grant_and_spares_a_stored_one(desk, shop, monkeypatch):
    grant = allowing(["a*", "b*"])
    task = desk.submit(order(to=LONG), grant=grant)
    monkeypatch.setattr(grant_terms, "MAX_PATTERNS", 1)
    with pytest.raises(Invalid, match=r"grant\.allow: may have 1 patterns"):
        desk.submit(order(to=LONG), grant=grant)
    desk.work()
    assert ending(task) == "completed"


def test_a_task_whose_checks_cannot_be_matched_against_its_steps_in_time_is_refused(desk, shop):
    checks = [{"kind": "applied", "destination": "shop", "resource": "*a" * 200 + "*b*"}] * 100
    to = [*(f"{LONG[:490]}{n}" for n in range(100)), f"{LONG[:490]}b"]
    with pytest.raises(Invalid, match="resource: takes too long to match"):
        desk.submit(order(to=to), checks=checks)
