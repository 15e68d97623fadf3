from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test import Client

from ledger import accounts
from ledger.access import people
from ledger.errors import Conflict, Invalid
from ledger.models import Account, Token
from tests.recovery.web.accounts import visits
from tests.recovery.web.accounts.visits import NEW_PASSWORD, events, is_in, person, shown, sign_in, signed_in, stranger
from tests.world import everything_stored, fresh

pytestmark = pytest.mark.usefixtures("olga")
PEOPLE = "/settings/people"


def invite(**fields):
    return signed_in().post(f"{PEOPLE}/invite", {"name": "Мая", "role": "accountant"} | fields, follow=True)


def new_token(browser, **fields):
    return browser.post(f"{PEOPLE}/tokens/new", {"label": "CI", "role": "agent", "name": "bot"} | fields, follow=True)


def answer_to(token):
    return stranger().get("/api/v1/tasks", headers={"Authorization": f"Bearer {token}"}).status_code


@pytest.mark.parametrize(("role", "status"), [("owner", 200), ("accountant", 403)])
def test_an_invited_person_joins_in_their_role(role, status):
    page, browser = invite(role=role, email="maya@firm.example"), stranger()
    assert ("It was not mailed" in page.text, shown(page.client.get(PEOPLE))) == (True, None)
    assert browser.post(shown(page), {"password": NEW_PASSWORD}).url == "/"
    assert browser.get(PEOPLE).status_code == status
    assert events()[-3:] == [("account.created", "olga"), ("account.link_made", "olga"), ("account.joined", "Мая")]


@pytest.mark.usefixtures("mail_server")
def test_an_invitation_is_also_mailed():
    page = invite(email="maya@firm.example")
    (letter,) = visits.outbox()
    assert (letter["to"], visits.link_in(letter)) == ("maya@firm.example", shown(page))


@pytest.mark.parametrize(
    "bad", [{"name": "olga"}, {"name": "ｏlga"}, {"name": "a\nb"}, {"name": "\0"}, {"role": "agent"}, {"email": "maya"}]
)
def test_a_bad_invitation_creates_nothing(bad):
    assert (invite(**bad).status_code, Account.objects.count()) == (422, 1)


def test_a_token_is_shown_once_and_works_until_it_is_revoked():
    owner = signed_in()
    owner.post(f"{PEOPLE}/tokens/new", {"label": "<b>CI</b>", "role": "agent", "name": "bot"})
    kept = visits.all_that_is_kept()
    owner.head(PEOPLE)
    token, later = shown(owner.get(PEOPLE)), owner.get(PEOPLE).text
    assert (token in kept, token in later, "&lt;b&gt;CI" in later) == (False, False, True)
    assert answer_to(token) == 200
    for _ in range(2):
        owner.post(f"{PEOPLE}/tokens/{Token.objects.get().id}/revoke")
    assert (answer_to(token), "CI&lt;" in owner.get(PEOPLE).text) == (401, False)
    assert events()[-2:] == [("token.issued", "olga"), ("token.revoked", "olga")]


def test_a_tokens_use_is_written_once_an_hour_at_most():
    owner = signed_in()
    page = new_token(owner)
    assert "Not used yet" in page.text
    answer_to(shown(page))
    before = everything_stored(), Token.objects.get().last_used_at
    answer_to(shown(page))
    assert (everything_stored(), Token.objects.get().last_used_at) == before
    Token.objects.update(last_used_at=F("last_used_at") - timedelta(hours=2))
    answer_to(shown(page))
    assert Token.objects.get().last_used_at > before[1]
    assert "Last used" in owner.get(PEOPLE).text


def test_an_owner_makes_no_token_in_another_owners_name(olga):
    person("otto", "owner")
    owner = signed_in()
    for bad in {"name": "otto", "role": "owner"}, {"name": "otto"}, {"name": ""}, {"label": " "}:
        assert new_token(owner, **bad).status_code == 422
    new_token(owner, role="owner", name="")
    assert Token.objects.get().account == olga


def test_deactivating_ends_sessions_links_and_tokens_and_reactivating_brings_back_only_the_password():
    ana, owner = person("ana"), signed_in()
    browser, idle, token = signed_in("ana"), signed_in("ana"), accounts.issue_token(name="ana", role="accountant")
    link = shown(owner.post(f"{PEOPLE}/{ana.id}/link", follow=True))
    owner.post(f"{PEOPLE}/{ana.id}/deactivate")
    assert (is_in(browser), answer_to(token), sign_in(stranger(), "ana").status_code) == (False, 401, 422)
    assert "is deactivated" in owner.post(f"{PEOPLE}/{ana.id}/link", follow=True).text
    assert "is deactivated" in new_token(owner, name="ana", role="accountant").text
    owner.post(f"{PEOPLE}/{ana.id}/reactivate")
    assert (is_in(idle), answer_to(token), stranger().get(link).status_code) == (False, 401, 410)
    assert is_in(signed_in("ana"))
    assert [name for name, _ in events()[-3:]] == ["account.deactivated", "token.revoked", "account.reactivated"]


def test_an_owner_cannot_deactivate_or_reset_themselves_nor_give_an_agent_a_password(olga):
    person("otto", "owner")
    owner, bot = signed_in(), accounts.ensure("bot", "agent")
    for url in f"{olga.id}/deactivate", f"{olga.id}/link", f"{bot.id}/link":
        page = owner.post(f"{PEOPLE}/{url}", follow=True)
        assert ("notice error" in page.text, shown(page)) == (True, None)
    assert fresh(olga).is_active
    assert owner.post(f"{PEOPLE}/{10**30}/deactivate").status_code == 404


@pytest.mark.parametrize("name", ["nobody", "\udcff"])
def test_the_command_line_is_told_of_a_name_that_does_not_exist(name):
    with pytest.raises(Invalid, match="There is no account named"):
        people.named(name)


def test_of_two_owners_who_deactivate_each_other_one_is_left(olga):
    def deactivate(pair):
        with suppress(Conflict):
            people.deactivate(account_id=pair[0].id, by=pair[1])
        connection.close()

    otto = person("otto", "owner")
    accounts.ensure("invited", "owner")
    with ThreadPoolExecutor() as pool:
        list(pool.map(deactivate, [(olga, otto), (otto, olga)]))
    assert accounts.owners_who_can_sign_in().count() == 1


def test_only_an_owners_post_with_its_csrf_token_changes_people_or_tokens(world):
    ana = person("ana")
    accounts.issue_token(name="bot", role="agent")
    buttons = [f"{ana.id}/{each}" for each in ("link", "link/cancel", "second-factor/off", "reactivate")]
    buttons.append(f"tokens/{Token.objects.get().id}/revoke")
    owner, accountant, agent = signed_in(), signed_in("ana"), world.browser("agent")
    forger = stranger(enforce_csrf_checks=True)
    forger.cookies = owner.cookies
    before = everything_stored()
    for url in (f"{PEOPLE}/{each}" for each in [*buttons, f"{ana.id}/deactivate", "invite", "tokens/new"]):
        assert [Client.post(each, url).status_code for each in (accountant, forger, agent)] == [403, 403, 302]
    assert {owner.get(f"{PEOPLE}/{each}").status_code for each in buttons} == {405}
    assert everything_stored() == before
