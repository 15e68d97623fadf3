"""What a person does in a browser, for the tests of this folder."""

import base64
import html
import json
import re

from django.contrib.sessions.models import Session
from django.test import Client
from django_otp.oath import hotp

from ledger import accounts, clock, vault
from ledger.models import Event
from recovery.notify.models import Delivery
from tests.browser import PASSWORD
from tests.world import everything_stored

NEW_PASSWORD = "другой пароль, длинный"


def person(name, role="accountant", email=""):
    account = accounts.ensure(name, role)
    account.set_password(PASSWORD)
    account.email = email
    account.save()
    return account


def stranger(address="192.0.2.1", **options):
    return Client(headers={"Host": "localhost"}, REMOTE_ADDR=address, **options)


def sign_in(browser, name="olga", password=PASSWORD, **more):
    return browser.post("/sign-in", {"username": name, "password": password, **more})


def signed_in(name="olga"):
    browser = stranger()
    assert sign_in(browser, name).status_code == 302
    return browser


def is_in(browser):
    return browser.get("/settings/account").status_code == 200


def shown(response):
    """The secret on a page, if there is one."""
    found = re.search(r'<pre id="secret"[^>]*>(.*?)</pre>', response.text, re.DOTALL)
    return found and html.unescape(found[1])


def code(key, moment=None):
    return f"{hotp(base64.b32decode(key), int((moment or clock.now()).timestamp()) // 30):06}"


def offered_key(browser):
    page = browser.get("/settings/account/second-factor/on").text
    return re.search(r'id="key">(.*?)<', page)[1].replace(" ", "")


def turn_on(browser):
    """Returns the key and the recovery codes."""
    key = offered_key(browser)
    page = browser.post("/settings/account/second-factor/on", {"code": code(key), "password": PASSWORD}, follow=True)
    return key, shown(page).split()


def outbox():
    return [json.loads(vault.decrypt(each.encrypted)) for each in Delivery.objects.order_by("created_at")]


def link_in(letter):
    return re.search(r"http\S+", letter["body"])[0]


def events():
    return [(event.name, event.actor) for event in Event.objects.all()]


def all_that_is_kept():
    return repr([everything_stored(), [session.get_decoded() for session in Session.objects.all()]])
