"""What Outcomes leaves out until it is used, and whose days its periods are."""

import re

from django.test import override_settings

from ledger import services
from ledger.models import Account
from recovery.agent.skills.models import Skill
from tests.pages import words


def tabs(page):
    return re.findall(r">([\w ]+)</a>", page.text.partition('aria-label="Outcomes"')[2].partition("</nav>")[0])


def test_skills_routing_and_prices_are_out_of_the_way_until_used_and_can_be_reached(world, shop, owner):
    services.rename(world.destination(shop.config()), "Магазин", by=world.owner)
    receipt = f"/tasks/{world.run().id}/receipt"
    page = owner.get("/outcomes")
    on_show = words(page).partition("not used yet")[0] + words(owner.get(receipt)).partition("For sharing")[0]
    assert (tabs(page), re.findall("(?i)cost|spent|price", on_show)) == ([], [])
    assert re.findall(r'href="/outcomes/(\w+)"', page.text) == ["prices", "skills", "failures", "routing"]
    assert tabs(owner.get("/outcomes/routing")) == ["Overview", "Routing"]
    assert "Магазин (destination)" in words(owner.get("/outcomes/prices"))

    owner.post("/outcomes/prices/destination/shop", {"currency": "USD", "per_call": "1"})
    Skill.objects.create(problem_id="add", cases="[]", tries=1)
    page = owner.get("/outcomes")
    assert tabs(page) == ["Overview", "Prices", "Skills"]
    assert ["What it cost" in each.text for each in (page, owner.get(receipt))] == [True, True]


@override_settings(TIME_ZONE="Europe/Lisbon")
def test_a_period_says_whose_days_it_is_in(world, owner):
    assert "Days in Europe/Lisbon." in words(owner.get("/outcomes"))
    Account.objects.update(time_zone="Pacific/Auckland")
    for url in "/outcomes", "/outcomes/failures":
        assert "Days in Europe/Lisbon, Capyweb's own time zone, not yours." in words(owner.get(url))
    assert '<option value="Europe/Lisbon" selected>' in owner.get("/books").text
