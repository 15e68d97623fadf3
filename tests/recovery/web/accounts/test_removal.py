"""Olga is the founder, and Rita is the owner who leaves."""

import re
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection, transaction

from ledger import accounts, events
from ledger.access import people
from ledger.errors import Conflict
from ledger.models import Account, PasswordLink, Token
from recovery.notify import channels, heartbeat
from recovery.notify.models import Channel, Monitor
from tests.browser import PASSWORD
from tests.pages import words
from tests.recovery.notify.scenes import asking, let_pass, webhook
from tests.recovery.web.accounts.visits import (
    NEW_PASSWORD,
    is_in,
    link_in,
    outbox,
    person,
    shown,
    sign_in,
    signed_in,
    stranger,
)
from tests.servers.instance import wait_for
from tests.servers.receiver import Receiver
from tests.world import everything_stored, fresh

pytestmark = pytest.mark.usefixtures("olga")
PEOPLE = "/settings/people"


@pytest.fixture
def rita(olga):
    return person("Rita", "owner", email="rita@firm.example")


def invite(by, name, email=""):
    form = {"name": name, "role": "owner", "email": email}
    return shown(signed_in(by).post(f"{PEOPLE}/invite", form, follow=True))


def link_for(account, by):
    return shown(signed_in(by).post(f"{PEOPLE}/{account.id}/link", follow=True))


def works(link):
    return stranger().get(link).status_code == 200


def join(link):
    browser = stranger()
    assert browser.post(link, {"password": PASSWORD}).url == "/"
    return browser


def forget(who):
    stranger().post("/password/forgot", {"who": who})


def token_works(token):
    return stranger().get("/api/v1/tasks", headers={"Authorization": f"Bearer {token}"}).status_code == 200


def form_for(account):
    """As the page has it, before anything is ticked or unticked."""
    page = signed_in().get(f"{PEOPLE}/{account.id}/deactivate").text
    return {
        "shown": re.findall(r'name="shown" value="([^"]+)"', page),
        "end": re.findall(r'name="end" value="([^"]+)"[^>]* checked>', page),
    }


def remove(account, form=None):
    return signed_in().post(
        f"{PEOPLE}/{account.id}/deactivate", form_for(account) if form is None else form, follow=True
    )


def add_channel(by, name, to="team@firm.example"):
    settings = channels.read_settings("email", {"host": "127.0.0.1", "security": "none", "sender": to, "to": to})
    return channels.add(medium="email", habits=channels.Habits(name=name), settings=settings, by=by)


def test_the_links_that_someone_made_end_with_them_for_good_and_those_of_others_do_not(olga, rita):
    owner, ana = signed_in(), person("ana")
    others = [link_for(ana, "olga"), invite("olga", "Max")]
    hers = [invite("Rita", "Leo"), link_for(olga, "Rita")]
    url, before = f"{PEOPLE}/{rita.id}/deactivate", everything_stored()
    page = words(owner.get(url))
    assert "The invitation that they made for Leo stops working" in page
    assert "The password link that they made for olga stops working" in page
    assert (everything_stored(), list(map(works, hers))) == (before, [True, True])

    owner.post(url)
    assert list(map(works, hers + others)) == [False, False, True, True]
    owner.post(f"{PEOPLE}/{rita.id}/reactivate")
    assert [stranger().post(link, {"password": NEW_PASSWORD}).status_code for link in hers] == [410, 410]


@pytest.mark.usefixtures("mail_server")
@pytest.mark.parametrize("days_later", [0, 4])
def test_the_address_on_their_invitation_brings_no_fresh_one(world, rita, days_later):
    invite("Rita", "Leo", "rita@home.example")
    world.skip(days=days_later)
    forget("Leo")
    remove(rita, {})
    world.skip(minutes=16)
    forget("Leo")
    forget("rita@home.example")
    assert [works(link_in(letter)) for letter in outbox()] == [False, False]
    assert works(link_for(Account.objects.get(name="Leo"), "olga"))


def test_their_tokens_are_listed_and_only_the_ticked_ones_end(olga, rita):
    made = [(rita, "Rita", "owner"), (rita, "bot", "agent"), (rita, "books", "accountant"), (olga, "bot", "agent")]
    tokens = [accounts.issue_token(name=name, role=role, label=f"<b>{name}", by=by) for by, name, role in made]
    form = form_for(rita)
    assert len(form["end"]) == 2
    page = remove(rita, form | {"end": [form["end"][0], f"token-{Token.objects.latest('id').id}", "nonsense"]})
    assert list(map(token_works, tokens)) == [False, False, True, True]
    assert ("by Rita , who is deactivated" in words(page), "still in use (1)" in page.text) == (True, True)
    assert "<b>" not in signed_in().get(f"{PEOPLE}/{rita.id}/deactivate").text
    assert "still in use" not in remove(rita).text
    assert list(map(token_works, tokens)) == [False, False, False, True]


def test_channels_that_they_made_readdressed_or_are_told_by_end_and_so_does_their_heartbeat(olga, rita):
    add_channel(rita, "made")
    add_channel(olga, "tells", to="Rita@firm.example")
    readdressed, quietened = add_channel(olga, "readdressed"), add_channel(olga, "quietened")
    mail = {"host": "127.0.0.1", "security": "none", "sender": "a@firm.example", "to": "rita@home.example"}
    for channel, settings in (readdressed, mail), (quietened, {}):
        form = {"name": channel.name, "remind_hours": 4} | settings
        assert signed_in("Rita").post(f"/settings/notifications/{channel.id}", form).status_code == 302
    heartbeat.start(url="https://monitor.example/hidden", by=rita)
    page = words(signed_in().get(f"{PEOPLE}/{rita.id}/deactivate"))
    assert "Rita added it. Everyone&#x27;s password links go through its mail server." in page
    assert "It tells rita@home.example by email, through 127.0.0.1. Rita changed it." in page
    remove(rita)
    assert (Channel.objects.get(enabled=True), Monitor.objects.exists()) == (quietened, False)


def test_a_channel_that_ended_with_them_hears_nothing_more_and_the_silence_is_pointed_out(world, shop, olga, rita):
    with Receiver() as receiver:
        world.owner = rita
        webhook(world, receiver)
        world.owner = olga
        asking(world, shop)
        assert "Nobody is told now" in remove(rita).text
        let_pass(world, hours=1)
    assert receiver.requests == []


def test_whoever_got_in_by_their_link_is_listed_and_can_be_shut_out_with_what_they_made_in_turn(rita):
    leo_browser, colleague = join(invite("Rita", "Leo", "rita@home.example")), join(invite("Rita", "Max"))
    otto = person("otto", "owner")
    otto_browser, leo = join(link_for(otto, "Rita")), Account.objects.get(name="Leo")
    leos_link, leos_token = invite("Leo", "Zoe"), accounts.issue_token(name="bot", role="agent", label="CI", by=leo)
    form = form_for(rita)
    assert (len(form["shown"]), form["end"]) == (3, [])

    page = remove(rita, form | {"end": [f"person-{leo.id}", f"person-{otto.id}"]})

    assert [is_in(leo_browser), is_in(otto_browser), works(leos_link), is_in(colleague)] == [False, False, False, True]
    assert ("What Leo set up" in page.text, "Cancel the token “CI” for bot" in page.text) == (True, True)
    remove(leo)
    signed_in().post(f"{PEOPLE}/{leo.id}/reactivate")
    assert (token_works(leos_token), sign_in(stranger(), "Leo").status_code, fresh(leo).email) == (False, 422, "")


@pytest.mark.usefixtures("mail_server")
def test_their_address_is_taken_off_another_account(rita):
    person("ana", email="RITA@firm.example")
    forget("ana")
    remove(rita)
    assert (works(link_in(outbox()[0])), Account.objects.get(name="ana").email) == (False, "")


def test_a_link_that_went_through_their_mail_server_ends_even_if_they_have_removed_the_channel(world, olga, rita):
    for name in "ana", "bo":
        person(name, email=f"{name}@firm.example")
    hers, _ = add_channel(rita, "hers"), add_channel(olga, "ours")
    forget("ana")
    read_by_her = link_in(outbox()[0])
    channels.remove(channel_id=hers.id, by=rita)
    world.skip(minutes=5)
    safe = link_for(Account.objects.get(name="bo"), "olga")
    remove(rita)
    assert (works(read_by_her), works(safe)) == (False, True)


def test_what_they_made_while_the_page_was_open_is_shown_and_does_not_save_them(rita):
    form = form_for(rita)
    token = accounts.issue_token(name="bot", role="agent", label="late", by=rita)
    page = remove(rita, form)
    assert (fresh(rita).is_active, token_works(token), "Cancel the token “late”" in page.text) == (False, True, True)


def test_a_request_that_was_under_way_leaves_nothing_behind(olga, rita):
    def attempt(act):
        try:
            with pytest.raises(Conflict, match="Rita is deactivated"):
                act()
        finally:
            connection.close()

    def blocked():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    acts = [
        lambda: people.invite(name="Leo", role="owner", email="", by=rita),
        lambda: people.new_link(account_id=olga.id, by=rita),
        lambda: accounts.issue_token(name="bot", role="agent", by=rita),
        lambda: add_channel(rita, "late"),
        lambda: heartbeat.start(url="https://monitor.example/", by=rita),
    ]
    with ThreadPoolExecutor(len(acts)) as pool, transaction.atomic():
        people.deactivate(account_id=rita.id, by=olga)
        attempts = [pool.submit(attempt, act) for act in acts]
        wait_for(lambda: blocked() == len(acts))
    assert [each.exception() for each in attempts] == [None] * len(acts)
    assert [model.objects.count() for model in (PasswordLink, Token, Channel, Monitor)] == [0] * 4


@pytest.mark.usefixtures("mail_server")
def test_each_link_and_token_says_who_made_it_for_as_long_as_it_works(world, olga, rita):
    def listed():
        return re.findall(r"(?:An invitation|A password link) was (.*?)\. It works until", words(owner.get(PEOPLE)))

    owner, ana = signed_in(), person("ana", email="ana@firm.example")
    invitation = invite("Rita", "Leo")
    people.rescue(account_id=rita.id, clear_second_factor=False)
    forget("ana")
    accounts.issue_token(name="bot", role="agent")
    accounts.issue_token(name="bot", role="agent", label="CI", by=rita)
    assert sorted(listed()) == [
        "asked for just now, with “Forgot your password?”",
        "made just now by Rita ",
        "made just now on the command line",
    ]
    assert re.findall(r"Made just now (.*?) ?\.", words(owner.get(PEOPLE))) == ["by Rita", "on the command line"]
    signed_in(ana.name)
    join(invitation)
    assert listed() == ["made just now on the command line"]
    world.skip(hours=73)
    assert listed() == []


@pytest.mark.usefixtures("mail_server")
def test_an_owner_cancels_an_invitation_or_a_link_to_their_own_account(olga, rita):
    owner = signed_in()
    links = [invite("Rita", "Leo", "rita@home.example"), link_for(olga, "Rita")]
    assert "A password link was made just now by Rita" in words(owner.get("/settings/account"))
    for url in re.findall(r'formaction="([^"]+/link/cancel)"', owner.get(PEOPLE).text):
        owner.post(url)
    forget("Leo")
    assert (list(map(works, links)), len(outbox()), is_in(owner)) == ([False, False], 1, True)
    assert "/link/cancel" not in owner.get(PEOPLE).text


def test_an_upgrade_finds_the_makers_in_the_trail_and_ends_the_links_of_someone_already_gone(olga, rita):
    def makers():
        links = PasswordLink.objects.order_by("account", "id").values_list("account", "made_by", "ended", "used")
        rows = links, Token.objects.order_by("id").values_list("made_by"), Monitor.objects.values_list("set_by")
        return [*map(list, rows), list(Channel.objects.values_list("made_by", "changed_by"))]

    def upgrade():
        PasswordLink.objects.all().delete()
        Token.objects.update(made_by=None)
        Channel.objects.update(made_by=None, changed_by=None)
        Monitor.objects.update(set_by=None)
        import_module("ledger.migrations.0012_makers_from_the_trail").find_makers(apps, None)
        import_module("recovery.migrations.0014_makers_from_the_trail").find_makers(apps, None)

    events.record("account.set_up", by=olga)
    join(invite("Rita", "Max"))
    links = [invite("Rita", "Leo", "rita@home.example"), invite("olga", "Zoe"), link_for(olga, "Rita")]
    for by in rita, None, olga:
        accounts.issue_token(name="bot", role="agent", by=by)
    channel, _ = add_channel(olga, "first"), add_channel(rita, "second")
    habits, settings = channels.Habits(name="renamed"), channels.settings_of(channel)
    channels.change(channel_id=channel.id, habits=habits, settings=settings, by=rita)
    heartbeat.start(url="https://monitor.example/", by=rita)
    expected = makers()
    upgrade()
    assert (makers(), list(map(works, links))) == (expected, [True] * 3)

    Account.objects.filter(id=rita.id).update(is_active=False)  # all that the release did about her links
    events.record("account.deactivated", by=olga, account="Rita")
    upgrade()
    assert (list(map(works, links)), Account.objects.get(name="Leo").email) == ([False, True, False], "")
    assert [each.name for each in people.let_in_by(rita)] == ["Max"]
