"""Trying a web service's lookup from its form."""

import html
import re

import pytest

from ledger.models import Destination, DestinationVersion, Event
from tests.recovery.web.settings.forms import as_shown, error_at
from tests.servers.receiver import Receiver

NEW, CHANGE = "/settings/destinations/new-http", "/settings/destinations/shop/change"
SECRET = "s3cret-0123456789-abcdef"
SENT = "7f3a0c52-1b1e-5c7d-9a55-0d6c1f0e2b44"
BY_ID = {"lookup_url": "/orders/{operation_id}"}
BY_TITLE = {"lookup_url": "/orders", "lookup_match": "title = {arguments.title}"}
BY_MARKER = {"lookup_url": "/orders", "marker_field": "body"}
WHOLE = {"lookup_never_pages": "on"}
OLD = [{"id": 1, "title": "Backup"}, {"id": 2, "title": "Backup"}, {"id": 3, "title": "Other"}]


def trial(shop, **typed):
    form = {"url": f"{shop.url}/orders", "method": "POST", "settle_seconds": 5, "sample_arguments": "title = Backup"}
    typed |= {"lookup_url": shop.url + typed["lookup_url"]} if typed.get("lookup_url") else {}
    return form | typed | {"try": "lookup"}


def verdict(page):
    shown = page.text.partition('id="tried"')[2].partition("Comparing its list")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", shown)).split())


@pytest.mark.parametrize(
    ("typed", "reply", "said"),
    [
        (BY_ID, None, ["Not there", "still missing 5 seconds after", "404 Not Found"]),
        (BY_ID | {"settle_seconds": ""}, None, ["Cannot tell", "give the seconds", "would ask you"]),
        (BY_ID | {"sample_id": SENT.upper()}, None, ["Found", "at an address that holds", "call it done"]),
        (BY_ID | {"sample_id": SENT, "lookup_pending": "order = found"}, None, ["Found", "keep looking"]),
        (BY_ID, (200, {"page": "Sign in"}), ["Cannot tell", "never sent", "Sign in"]),
        (BY_ID | {"sample_id": SENT, "lookup_expect": "ok = true"}, (200, {"ok": True}), ["would confirm anything"]),
        (BY_ID, (401, {}), ["Cannot tell", "Check the key"]),
        (BY_ID, (302, {}), ["Cannot tell", "Check the lookup address"]),
        (BY_MARKER | {"sample_id": SENT}, (200, [{"body": f"Hi {SENT}"}]), ["Found", "this action's marker"]),
        (BY_MARKER | {"sample_id": SENT}, (200, [{"ref": SENT}]), ["Found", "record holds this action's id"]),
        (BY_MARKER, (200, OLD), ["Cannot tell", "Older records have no marker"]),
        (BY_TITLE | WHOLE, (200, OLD), ["2 records match now", "counts as whole", "would be found", "send it again"]),
        (BY_TITLE, (200, OLD), ["2 records match now", "only one page", "Even with a new", "Say when the list is"]),
        (BY_TITLE | WHOLE, (200, [{"title": "Backup"}]), ["1 record matches now", "Even with a new", "own id"]),
        (BY_TITLE, (404, {}), ["where an empty list was to be expected"]),
        (BY_TITLE | {"lookup_expect": "state = open"}, (200, OLD), ["differs in state"]),
        (BY_TITLE, (200, []), ["Nothing matches now", "would be found"]),
        (BY_TITLE | {"lookup_records": "data"}, (200, {"items": OLD}), ["which field holds the records", '"items"']),
        ({"lookup_url": "/orders?q={arguments.title}"}, (200, OLD), ["Cannot tell", "Give the lookup a match"]),
        ({"lookup_url": "/orders?q={arguments.title}"}, (404, {}), ["Cannot tell", "Give the lookup a match"]),
        (
            {"lookup_url": "/orders/{answer.id}", "sample_answer": f"id = {SENT}"},
            None,
            ["lost answer: Cannot tell", "Add a second lookup", "With the sample answer: Found"],
        ),
    ],
)
def test_a_trial_says_what_would_be_concluded_and_has_no_effect(owner, shop, typed, reply, said):
    shop.apply(SENT)
    shop.lookup_reply, events = reply, Event.objects.count()
    page = owner.post(NEW, trial(shop, **typed))
    assert [each for each in said if each not in verdict(page)] == [], verdict(page)
    assert (page.status_code, shop.requests, Destination.objects.count(), Event.objects.count()) == (200, [], 0, events)


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"settle_seconds": ""}, "lookup_url", "Is needed before"),
        (BY_TITLE | {"sample_arguments": ""}, "sample_arguments", "The field title is required"),
        (BY_TITLE | {"sample_arguments": "a = 1\na.b = 2"}, "sample_arguments", "already given"),
        (BY_TITLE | {"sample_answer": "{oops"}, "sample_answer", "not valid JSON"),
        (BY_ID | {"sample_id": "7f3a"}, "sample_id", "the whole id"),
        (BY_ID | {"url": "crm.example"}, "url", "Must be a URL"),
    ],
)
def test_a_trial_that_cannot_be_made_says_why_beside_the_field(owner, shop, typed, field, cause):
    assert (cause in error_at(owner.post(NEW, trial(shop, **typed)), field), shop.lookups) == (True, 0)


def test_a_mistake_in_the_sample_does_not_stop_saving(owner, shop):
    form = {"name": "shop", "url": shop.url, "method": "POST", "sample_arguments": "oops", "sample_id": "7f3a"}
    assert owner.post(NEW, form).status_code == 302


def test_records_are_shown_as_text_cut_short_and_without_secrets(world, owner, shop):
    world.destination(shop.config(lookup=True, secret_headers={"Authorization": f"Bearer {SECRET}"}))
    record = {"title": "Backup", "note": "<script>alert(1)</script>", "echo": SECRET * 2000}
    shop.lookup_reply = 200, [{"id": number} | record for number in range(40)]
    page = owner.post(CHANGE, trial(shop, **BY_TITLE, sample_arguments="title = Backup"))
    assert "40 records match now" in verdict(page)
    assert (page.text.count("&lt;script&gt;alert"), "[secret]" in page.text) == (5, True)
    assert ("s3cret" in page.text, len(verdict(page)) < 17_000, DestinationVersion.objects.count()) == (False, True, 1)


def test_a_trial_takes_a_stored_secret_only_to_its_own_server(world, owner):
    with Receiver() as home, Receiver() as elsewhere:
        lookup = {"url": f"{home.url}/{{operation_id}}"}
        world.destination({"url": home.url, "secret_headers": {"Authorization": SECRET}, "lookup": lookup})
        form = as_shown(owner.get(CHANGE).text) | {"try": "lookup"}
        moved = form | {"lookup_url": f"{elsewhere.url}/{{operation_id}}"}
        owner.post(CHANGE, form)
        owner.post(CHANGE, moved)
        assert "Enter it again" in error_at(owner.post(CHANGE, moved | {"url": elsewhere.url}), "authorization")
    assert {request.headers.get("Authorization") for request in home.requests} == {SECRET}
    assert {request.headers.get("Authorization") for request in elsewhere.requests} == {None}


def test_an_accountant_cannot_try_a_lookup(world, shop):
    assert (world.browser("accountant").post(NEW, trial(shop, **BY_ID)).status_code, shop.lookups) == (403, 0)
