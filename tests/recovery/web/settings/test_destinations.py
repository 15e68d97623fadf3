"""The forms for destinations."""

import pytest

from ledger.models import Destination
from recovery.connectors.registry import KINDS
from recovery.web.forms.destinations import FORMS
from tests.pages import words
from tests.recovery.web.settings.forms import as_shown, settings_of
from tests.servers.receiver import Receiver
from tests.servers.smtp import SmtpServer
from tests.world import standing

SECRET = "s3cret-0123456789-abcdef"


def mailbox(smtp, **more):
    form = smtp.config(name="mail", imap_security="tls")
    return form | more


@pytest.fixture
def smtp():
    with SmtpServer(security="starttls", login=("me", SECRET)) as smtp:
        yield smtp


def test_a_mailbox_is_saved_tested_and_mended_and_its_password_is_never_shown(owner, smtp):
    pages = [owner.post("/settings/destinations/new-email", mailbox(smtp, password="wrong"), follow=True)]
    assert "mail is saved, but its test failed. The mail server refused the login (535)." in words(pages[0])
    change = "/settings/destinations/mail/change"
    pages += [owner.post(change, mailbox(smtp), follow=True), owner.get(change)]
    pages += [owner.post(change, mailbox(smtp, sender="nobody")), owner.post(change, mailbox(smtp, password=""))]
    pages += [owner.post("/settings/destinations/mail/test", follow=True)]
    assert [page.status_code for page in pages] == [200, 200, 200, 422, 302, 200]
    assert "mail passed its test. The mail server accepted the login." in words(pages[-1])
    assert (any(SECRET in page.text for page in pages), smtp.deliveries) == (False, [])


@pytest.mark.parametrize(
    "change", [{"host": "localhost"}, {"imap_host": "localhost"}, {"port": ""}, {"security": "none"}]
)
def test_a_stored_password_goes_to_no_new_server(owner, smtp, change):
    owner.post("/settings/destinations/new-email", mailbox(smtp))
    moved = owner.post("/settings/destinations/mail/change", mailbox(smtp, password="", **change))
    assert (moved.status_code, "Enter it again" in moved.text, smtp.logins_tried) == (422, True, 1)


def test_a_web_service_from_the_form_recovers_by_its_lookup(world, shop, owner):
    form = {
        "name": "shop",
        "url": f"{shop.url}/orders",
        "method": "POST",
        "resource_field": "to",
        "lookup_url": f"{shop.url}/orders/{{operation_id}}",
        "settle_seconds": "2.5",
    }
    assert "does not find what was never sent" in owner.post("/settings/destinations/new-http", form, follow=True).text
    assert standing(world.kill_in_mid_send(world.submit(), after_effect=True)) == "completed confirmed applied"
    shop.lookup_reply = 200, {"page": "Sign in"}
    assert "answers 200 for an action" in owner.post("/settings/destinations/shop/test", follow=True).text


def test_a_stripe_key_is_checked_and_never_shown_and_the_list_says_where_webhooks_go(world, stripe, owner):
    assert "API key Optional" not in words(owner.get("/settings/destinations/new-stripe"))
    publishable = owner.post("/settings/destinations/new-stripe", {"name": "stripe", "api_key": "pk_test_123"})
    assert (publishable.status_code, "starts with sk_ or rk_" in publishable.text) == (422, True)
    world.destination(stripe.config(webhook_secret=None), name="stripe", kind="stripe")
    change = "/settings/destinations/stripe/change"
    pages = [owner.post(change, {"webhook_secret": f"whsec_{SECRET}"}, follow=True), owner.get(change)]
    assert "It is for test mode" in words(pages[0])
    assert "Its webhooks go to http://localhost/hooks/stripe" in words(pages[0])
    pages.append(owner.post(change, {"api_key": f"sk_test_{SECRET}"}, follow=True))
    assert "Stripe answered 401 Unauthorized. Check the key." in words(pages[-1])
    assert not any(secret in page.text for page in pages for secret in (SECRET, stripe.api_key))


def test_a_change_keeps_what_the_form_does_not_show(world, shop, owner):
    config = shop.config(lookup={"expect": {"to": "{arguments.to}"}}, secret_headers={"X-Key": SECRET})
    world.destination(config | {"url": f"{shop.url}/hooks/{SECRET}"})
    before, url = settings_of("shop"), "/settings/destinations/shop/change"
    assert SECRET not in owner.get(url).text + owner.get("/settings/destinations").text
    form = as_shown(owner.get(url).text) | {"settle_seconds": 9}
    owner.post(url, form)
    assert settings_of("shop") == before | {"method": "POST", "lookup": before["lookup"] | {"settle_seconds": 9}}
    assert owner.post(url, form | {"url": "http://localhost:1/"}).status_code == 422
    owner.post(url, form | {"no_lookup": "on"})
    assert "lookup" not in settings_of("shop")


def test_a_lookups_own_secret_goes_to_no_new_server(world, shop, owner):
    world.destination(shop.config(lookup={"secret_headers": {"X-Key": SECRET}}))
    before, url, form = settings_of("shop"), "/settings/destinations/shop/change", {"method": "POST"}
    with Receiver() as elsewhere:
        page = owner.post(url, form | {"lookup_url": f"{elsewhere.url}/{{operation_id}}"})
        assert (elsewhere.requests, settings_of("shop")) == ([], before)
    assert 'id="id_lookup_url_error"' in page.text
    assert owner.post(url, form | {"lookup_url": f"{shop.url}/other/{{operation_id}}"}).status_code == 302


def test_every_kind_of_destination_has_a_form():
    assert FORMS.keys() == KINDS.keys()


@pytest.mark.parametrize(
    ("kind", "form", "field"),
    [
        ("files", {"name": "my\u202ereports", "folder": "/"}, "name"),
        ("http", {"name": "a", "method": "POST", "url": "http://localhost/", "title": "Pay {amount}"}, "title"),
        ("files", {"name": "reports", "folder": "reports"}, "folder"),
        ("http", {"name": "a", "method": "POST", "url": "crm.example"}, "url"),
        ("http", {"name": "a", "method": "POST", "url": "http://localhost/", "key_header": "Key"}, "key_seconds"),
        ("http", {"name": "a", "method": "POST", "url": "http://localhost/", "amount_field": "a"}, "currency_field"),
    ],
)
def test_a_mistake_is_shown_beside_its_field_and_nothing_is_saved(owner, kind, form, field):
    page = owner.post(f"/settings/destinations/new-{kind}", form)
    assert (page.status_code, f'id="id_{field}_error"' in page.text, Destination.objects.count()) == (422, True, 0)


def test_a_folder_that_cannot_exist_fails_its_test(owner):
    page = owner.post("/settings/destinations/new-files", {"name": "a", "folder": "/" + "a" * 3000}, follow=True)
    assert "its test failed" in page.text
