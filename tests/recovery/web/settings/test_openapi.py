"""Importing a document and changing its actions through the pages, counted at the service."""

import html

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import override_settings

from ledger.models import Destination
from recovery.engine import destinations
from recovery.web.models import ApiDocument
from tests.ledger.books import picked, tables
from tests.pages import words
from tests.recovery.connectors.test_openapi import CREATE, FORGE, LIST
from tests.recovery.engine.test_named_actions import Bot, exact
from tests.recovery.web.settings.forms import as_shown, error_at, settings_of
from tests.servers.forge import TOKEN, Forge
from tests.servers.shop import lost_answer
from tests.world import everything_stored

HOME, CHARGE = "/settings/destinations/forge", "POST /charges"


@pytest.fixture
def forge():
    with Forge() as running:
        yield running


def upload(owner, content=FORGE, url="/settings/destinations/import"):
    return owner.post(url, {"file": SimpleUploadedFile("api.yaml", content.encode())})


def submit(owner, url, page=None, /, **typed):
    shown = as_shown((page or owner.get(url)).text)
    return owner.post(url.partition("?")[0], {name: each for name, each in (shown | typed).items() if each is not None})


def connect(owner, forge, *operations, **typed):
    typed = {"url": forge.url, "key_0": TOKEN.removeprefix("Bearer "), "save": "ticked"} | typed
    return submit(owner, upload(owner).url, operations=operations, **typed)


def test_ticked_operations_become_actions_and_more_are_added_and_removed_later(world, owner, forge):
    choosing = upload(owner).url
    page = submit(owner, choosing, search="ISSUE list", operations=[CHARGE], name="Typed")
    assert (page.status_code, as_shown(page.text)["name"], Destination.objects.count()) == (200, "Typed", 0)
    said = html.unescape(words(page))
    assert (LIST in said, CREATE in said) == (True, False)
    assert "Ticked so far Charge a <b>customer</b>" in said
    assert "Tick at least one" in words(submit(owner, choosing, operations=["PUT /avatars"], save="ticked"))

    assert connect(owner, forge, CREATE, name="forge").url == f"{HOME}/manage"
    (bot := Bot(world)).allow("issues_create", resources=["docs"])
    adding = owner.get(f"{HOME}/actions").url
    assert "Already added" in words(owner.get(adding))
    assert submit(owner, adding, operations=[CREATE, LIST], save="ticked").status_code == 302
    assert list(settings_of("forge")["actions"]) == ["issues_create", "list_issues"]
    assert bot.do("issues_create", repo="docs", title="Hi", notify=True).title == "Create an issue (docs)"
    assert forge.writes == [("POST", "/api/repos/docs/issues?notify=true", '{"title":"Hi"}')]
    assert forge.seen[0].headers["Authorization"] == TOKEN
    assert TOKEN.split()[1] not in everything_stored()

    owner.post(f"{HOME}/actions/issues_create/remove")
    assert "its only action" in words(owner.post(f"{HOME}/actions/list_issues/remove", follow=True))
    assert list(settings_of("forge")["actions"]) == ["list_issues"]
    newer = upload(owner, FORGE.replace("/charges", "/payments"), f"{HOME}/document").url
    assert "POST /payments" in words(owner.get(newer))
    assert ApiDocument.objects.exclude(destination=None).count() == 1


def test_a_bad_file_or_key_is_named_and_nothing_is_made(owner, forge):
    assert "is a web page" in error_at(upload(owner, "<html>"), "file")
    assert "only one of the ways" in error_at(connect(owner, forge, LIST, key_2_user="ana"), "key_2")
    assert "printable ASCII" in error_at(connect(owner, forge, LIST, key_1="é"), "key_1")
    with override_settings(DATA_UPLOAD_MAX_MEMORY_SIZE=1000):
        assert "too large" in error_at(upload(owner), "file")
    assert Destination.objects.count() == 0


def test_a_key_in_a_header_of_the_services_own_can_be_replaced(owner, forge):
    connect(owner, forge, LIST, name="forge", key_0="", key_1="first", key_2_user="ana", key_2="pass")
    assert "Enter it again" in error_at(submit(owner, f"{HOME}/change", url="https://other.example"), "key_0")
    submit(owner, f"{HOME}/change", key_0="second")
    assert settings_of("forge")["secret_headers"] == {"X-Partner-Key": "second", "Authorization": "Basic YW5hOnBhc3M="}


def test_a_suggested_lookup_settles_nothing_until_it_has_been_tried(world, owner, forge):
    connect(owner, forge, CREATE, name="forge")
    (bot := Bot(world)).allow("issues_create")
    forge.plan(lost_answer())
    assert bot.do("issues_create", repo="first", title="Hi").state == "unknown"
    assert [each.method for each in forge.seen] == ["POST"]

    url = f"{HOME}/actions/issues_create?suggested"
    assert url in owner.get(f"{HOME}/manage").text
    assert "press “Try this lookup” first" in words(submit(owner, url))
    failed = submit(owner, url, sample_arguments="repo = missing\ntitle = Hi", **{"try": "lookup"})
    assert "answered 404 where an empty list" in words(failed)
    assert submit(owner, url, failed).status_code == 422
    tried = submit(owner, url, sample_arguments="repo = docs\ntitle = Hi", **{"try": "lookup"})
    assert submit(owner, url, tried, lookup_url="/other").status_code == 422
    assert "lookup" not in settings_of("forge")["actions"]["issues_create"]
    assert submit(owner, url, tried).status_code == 302
    assert submit(owner, url, title="New issue in {recipient}").status_code == 302

    forge.plan(lost_answer())
    found = bot.do("issues_create", repo="docs", title="Again")
    assert (found.state, found.title, len(forge.writes)) == ("confirmed", "New issue in docs", 2)


def test_money_in_cents_is_judged_and_exported_as_what_it_is(world, owner, forge):
    connect(owner, forge, CHARGE, name="forge")
    assert "no limit on money applies" in words(owner.get(f"{HOME}/manage"))
    url, money = f"{HOME}/actions/post_charges", {"amount_unit": "minor", "currency_field": "currency"}
    assert "no field “amout”" in error_at(submit(owner, url, amount_field="amout", **money), "amount_field")
    submit(owner, url, amount_field="amount", resource_field="customer", title="Charge", **money)
    (bot := Bot(world)).allow("post_charges", max_amount={"USD": "130"})
    paid, held = (bot.do("post_charges", customer=each, amount=12000, currency="usd") for each in "ab")
    assert (paid.title, held.state) == ("Charge (120.00 USD, a)", "not_started")
    assert forge.writes == [("POST", "/api/charges", "customer=a&amount=12000&currency=usd")]
    assert picked(tables()["operations"][:1], "destination action amount currency") == [
        ("forge", "post_charges", "120.00", "USD")
    ]


def test_an_action_keeps_inheriting_what_was_not_changed(world, owner, forge):
    world.destination(exact(forge.config(search={"path": "/search"})), name="forge")
    before = settings_of("forge")
    for name in before["actions"]:
        assert submit(owner, f"{HOME}/actions/{name}").status_code == 302
    assert settings_of("forge") == before

    submit(owner, f"{HOME}/actions/comment", resource_field="", repeats="on", key_fields="repo, number")
    submit(owner, f"{HOME}/actions/search", reads="on", repeats="on")
    submit(owner, f"{HOME}/actions/list_issues", reads=None)
    comment, search, listing = (
        destinations.current_action(Destination.objects.get(), each).config
        for each in ("comment", "search", "list_issues")
    )
    assert (comment.resource_field, comment.repeats, comment.key_fields) == (None, "safe", ["repo", "number"])
    assert (search.reads, search.method, search.repeats, search.resource_field) == (True, "POST", None, "repo")
    assert (listing.reads, listing.method, listing.resource_field) == (False, "GET", None)
