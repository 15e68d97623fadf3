import re

import pytest
from django.test import override_settings
from standardwebhooks import Webhook

from ledger import accounts
from recovery.notify import channels
from recovery.notify.models import Channel, Delivery, Monitor
from tests.pages import words
from tests.recovery.notify.scenes import asking, deliver, let_pass, webhook
from tests.world import everything_stored, fresh

HOME = "/settings/notifications"
HABITS = {"name": "Phone", "remind_hours": "24"}
MAIL = {"to": "olga@firm.example", "sender": "me@firm.example", "host": "127.0.0.1", "security": "starttls"}


def test_a_webhooks_secret_is_shown_once_and_verifies_its_test(world, receiver):
    owner = world.browser()
    page = owner.post(f"{HOME}/new/webhook", HABITS | {"url": f"{receiver.url}/hidden-path"}, follow=True)
    assert owner.get(f"{HOME}/secret").url == HOME
    secret, channel = re.search(r"whsec_[^<]+", page.text)[0], Channel.objects.get()
    assert "Sending a test" in owner.post(f"{HOME}/{channel.id}/test", follow=True).text
    deliver(world)
    Webhook(secret).verify(receiver.requests[0].body, receiver.requests[0].headers)
    later = f"{owner.get(HOME).text} {owner.get(f'{HOME}/{channel.id}').text} {everything_stored()}"
    assert ("Test sent" in later, secret in later, "hidden-path" in later) == (True, False, False)


@pytest.mark.parametrize(
    ("medium", "fields", "at_fault"),
    [
        ("email", MAIL | {"to": "a@firm.example, b@firm.example"}, "to"),
        ("email", MAIL | {"host": "smtp://firm.example"}, "host"),
        ("email", MAIL | {"username": "me"}, "password"),
        ("email", MAIL | {"username": "me", "password": "pässword"}, "password"),
        ("email", MAIL | {"quiet_from": "22:00"}, "quiet_until"),
        ("email", MAIL | {"quiet_from": "22:00", "quiet_until": "22:00"}, "quiet_until"),
        ("email", MAIL | {"after_minutes": "-1"}, "after_minutes"),
        ("email", MAIL | {"name": "Olga"}, "name"),
        ("slack", {"url": "https://firm.example/services/T/B/x"}, "url"),
        ("slack", {}, "url"),
        ("telegram", {"token": "123", "chat": "1"}, "token"),
        ("telegram", {"token": "123:abc", "chat": "1/2"}, "chat"),
        ("ntfy", {"url": "https://ntfy.example"}, "url"),
        ("webhook", {"url": "ftp://firm.example"}, "url"),
        ("webhook", {"url": "https://firm.example/{operation_id}"}, "url"),
    ],
)
def test_bad_input_is_named_and_nothing_typed_is_lost_but_a_password(world, receiver, medium, fields, at_fault):
    webhook(world, receiver)
    page = world.browser().post(f"{HOME}/new/{medium}", HABITS | fields)
    assert (page.status_code, Channel.objects.count()) == (422, 1)
    assert re.findall(r'<p class="alert" id="id_(\w+)_error"', page.text) == [at_fault]
    assert all((f'value="{value}"' in page.text) == (name != "password") for name, value in (HABITS | fields).items())


def test_editing_keeps_the_settings_unless_they_are_filled_in_afresh(world):
    owner = world.browser()
    owner.post(f"{HOME}/new/email", HABITS | MAIL)
    channel = Channel.objects.get()
    url, quiet = f"{HOME}/{channel.id}", {"quiet_from": "00:00", "quiet_until": "07:00", "security": ""}
    assert owner.post(url, HABITS | quiet).status_code == 302
    assert "Quiet from 00:00 to 07:00 (UTC)" in owner.get(HOME).text
    assert owner.post(url, HABITS | {"security": "tls"}).status_code == 422
    assert fresh(channel).encrypted == channel.encrypted
    assert owner.post(url, HABITS | MAIL | {"port": "2525"}).status_code == 302
    assert fresh(channel).encrypted != channel.encrypted


def test_a_failure_is_shown_and_can_be_retried_now(world, shop, receiver):
    owner, receiver.status = world.browser(), 503
    webhook(world, receiver)
    asking(world, shop)
    let_pass(world, seconds=15)
    retry = f"{HOME}/messages/{Delivery.objects.get().id}/retry"
    assert all(each in owner.get(HOME).text for each in ("It answered 503 Service Unavailable.", retry))
    receiver.status = 200
    owner.post(retry)
    deliver(world)
    assert "no longer one that can be tried again" in owner.post(retry, follow=True).text
    deliver(world)
    assert len(receiver.requests) == 2


@pytest.mark.parametrize("button", ["off", "remove"])
def test_a_channel_that_is_off_or_removed_gets_nothing(world, shop, receiver, button):
    channel = webhook(world, receiver)
    asking(world, shop)
    channels.send_test(channel_id=channel.id, by=world.owner)
    world.browser().post(f"{HOME}/{channel.id}/{button}")
    asking(world, shop)
    let_pass(world, days=1)
    assert (receiver.requests, bool(fresh(channel).encrypted)) == ([], button == "off")


@pytest.mark.parametrize(
    ("url", "warned"),
    [("", True), ("http://localhost:8000", True), ("http://[::1]:8000", True), ("https://capyweb.example", False)],
)
def test_links_that_only_this_computer_can_open_are_warned_of(world, url, warned):
    with override_settings(PUBLIC_URL=url):
        assert ("will not open on a phone" in world.browser().get(HOME).text) is warned


def test_the_heartbeat_is_set_and_stopped_but_never_shown(world, receiver):
    owner = world.browser()
    assert owner.post(f"{HOME}/heartbeat", {"url": "nowhere"}).status_code == 422
    page = owner.post(f"{HOME}/heartbeat", {"url": f"{receiver.url}/hidden-path"}, follow=True)
    assert ("Not reached yet" in page.text, "hidden-path" in f"{page.text} {everything_stored()}") == (True, False)
    owner.post(f"{HOME}/heartbeat/stop")
    assert not Monitor.objects.exists()


@pytest.mark.parametrize(
    ("medium", "fields", "told"),
    [
        ("email", MAIL | {"username": "hidden", "password": "hidden"}, "olga@firm.example by email, through 127.0.0.1"),
        ("slack", {"url": "https://hooks.slack.com/services/T01/Bhidden/hidden"}, "the workspace T01 on Slack"),
        ("telegram", {"token": "123:hidden", "chat": "-42"}, "chat -42 on Telegram"),
        ("ntfy", {"url": "https://ntfy.example/hidden", "token": "hidden"}, "a topic at ntfy.example with ntfy"),
        ("webhook", {"url": "https://hidden.m.hooks.example/hidden?hidden"}, "a program at hooks.example by webhook"),
        ("webhook", {"url": "https://hidden.acme.co.uk/"}, "a program at acme.co.uk by webhook"),
        ("webhook", {"url": "http://127.0.0.1:9/hidden"}, "a program at 127.0.0.1 by webhook"),
    ],
)
def test_a_channel_shows_whom_it_tells_and_who_added_it_but_no_secret(world, medium, fields, told):
    owner = world.browser()
    owner.post(f"{HOME}/new/{medium}", HABITS | fields, follow=True)
    overview, form = (words(owner.get(url)) for url in (HOME, f"{HOME}/{Channel.objects.get().id}"))
    assert (told in overview, told in form, "Added by olga" in overview) == (True, True, True)
    assert "hidden" not in overview + form + " ".join(re.findall(r'value="[^"]*"', owner.get(HOME).text))


def test_a_new_channel_starts_in_its_makers_zone_and_keeps_it_whoever_edits_it(world):
    owner, quiet = world.browser(), {"quiet_from": "22:00", "quiet_until": "07:00"}
    accounts.set_time_zone(world.owner, "Asia/Tokyo")
    assert '<option value="Asia/Tokyo" selected>' in owner.get(f"{HOME}/new/email").text
    owner.post(f"{HOME}/new/email", HABITS | MAIL | quiet)
    accounts.set_time_zone(world.owner, "Europe/Lisbon")
    url = f"{HOME}/{Channel.objects.get().id}"
    assert '<option value="Asia/Tokyo" selected>' in owner.get(url).text
    assert "Quiet from 22:00 to 07:00 (Asia/Tokyo)" in owner.post(url, HABITS | quiet, follow=True).text


@pytest.mark.parametrize(
    ("url", "label"),
    [
        (f"{HOME}/new/slack", "Webhook URL"),
        (f"{HOME}/heartbeat", "The monitor&#x27;s address (URL)"),
        ("/settings/people/invite", "Name"),
        ("/settings/people/tokens/new", "Where will it be used?"),
        ("/settings/account/time-zone", "Time zone"),
        ("/settings/account/password", "New password"),
    ],
)
def test_an_error_names_its_field_and_its_page_can_be_loaded_again(world, url, label):
    owner = world.browser()
    page = owner.post(url)
    assert (page.status_code, f"Check “ {label} ”" in words(page), owner.get(url).status_code) == (422, True, 200)
