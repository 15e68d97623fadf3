import pytest
from django.test import override_settings

from ledger.access import people
from tests.browser import PASSWORD
from tests.recovery.web.accounts import visits
from tests.recovery.web.accounts.visits import NEW_PASSWORD, is_in, link_in, outbox, person, shown, sign_in, signed_in

pytestmark = pytest.mark.usefixtures("olga")


def forget(who):
    return visits.stranger().post("/password/forgot", {"who": who}, follow=True)


def test_an_accountant_changes_their_password_and_stays_in_only_here():
    person("ana")
    browser, elsewhere, url = signed_in("ana"), signed_in("ana"), "/settings/account/password"
    for wrong in {"password": "not this"}, {"new_password": "short"}, {"new_password": "password123"}:
        assert browser.post(url, {"password": PASSWORD, "new_password": NEW_PASSWORD} | wrong).status_code == 422
    browser.post(url, {"password": PASSWORD, "new_password": NEW_PASSWORD})
    assert (is_in(browser), is_in(elsewhere)) == (True, False)
    assert sign_in(elsewhere, "ana", NEW_PASSWORD).url == "/"
    assert ("account.password_changed", "ana") in visits.events()


@pytest.mark.usefixtures("mail_server")
def test_an_address_takes_the_password_and_a_change_of_it_ends_links_sent_to_the_old_one():
    browser, url = signed_in(), "/settings/account/email"
    refused = browser.post(url, {"email": "olga@firm.example", "password": "not this"})
    assert (refused.status_code, 'value="olga@firm.example"' in refused.text) == (422, True)
    for bad in "olga", "Olga <olga@firm.example>", "a@b.example\nBcc: c@d.example":
        assert browser.post(url, {"email": bad, "password": PASSWORD}).status_code == 422
    browser.post(url, {"email": "olga@firm.example", "password": PASSWORD})
    forget("Olga@Firm.example")
    browser.post(url, {"email": "", "password": PASSWORD})
    assert visits.stranger().get(link_in(outbox()[0])).status_code == 410


def test_without_mail_the_page_says_whom_to_ask_and_what_to_run():
    person("ana", email="ana@firm.example")
    page = forget("ana").text
    assert ("Ask an owner" in page, "capyweb reset-password NAME" in page, "<form" in page) == (True, True, False)
    assert outbox() == []


@pytest.mark.usefixtures("mail_server")
def test_the_answer_is_the_same_for_everyone_and_one_person_is_not_flooded(world):
    person("ana", email="ana@firm.example")
    person("bot", "agent", email="bot@firm.example")
    signed_in().post(f"/settings/people/{person('gone', email='gone@firm.example').id}/deactivate")
    assert len({forget(who).text for who in ("ana", "ana", "ana@firm.example", "olga", "bot", "gone", "nobody")}) == 1
    assert [letter["to"] for letter in outbox()] == ["ana@firm.example"]
    world.skip(minutes=16)
    forget("ana")
    assert [visits.stranger().get(link_in(letter)).status_code for letter in outbox()] == [200, 200]


@pytest.mark.usefixtures("mail_server")
def test_a_mailed_link_works_once_by_post_and_ends_sessions_and_a_lock_out():
    person("ana", email="ana@firm.example")
    elsewhere, browser = signed_in("ana"), visits.stranger()
    for _ in range(5):
        sign_in(browser, "ana", "forgotten")
    with override_settings(PUBLIC_URL="https://capyweb.example"):
        forget("ana")
    link = link_in(outbox()[0])
    assert link.startswith("https://capyweb.example/password/")
    assert link.rpartition("/")[2] not in visits.all_that_is_kept()
    assert [browser.head(link).status_code, browser.get(link).status_code] == [200, 200]
    assert browser.post(link, {"password": "short"}).status_code == 422
    assert browser.post(link, {"password": NEW_PASSWORD}).url == "/"
    assert (is_in(browser), is_in(elsewhere)) == (True, False)
    assert visits.stranger().post(link, {"password": PASSWORD}).status_code == 410
    assert sign_in(elsewhere, "ana", NEW_PASSWORD).url == "/"


def test_a_link_is_for_one_account_is_replaced_by_the_next_and_expires(world, olga):
    ana, owner, browser = person("ana"), signed_in(), visits.stranger()
    first, link = (shown(owner.post(f"/settings/people/{ana.id}/link", follow=True)) for _ in range(2))
    borrowed = [link.replace(f"/{ana.id}/", f"/{other}/") for other in (olga.id, 10**30)]
    assert [browser.get(url).status_code for url in (first, *borrowed, f"{link}é", f"{link}-%00")] == [410] * 5
    world.skip(hours=71)
    assert browser.get(link).status_code == 200
    world.skip(hours=2)
    assert browser.post(link, {"password": NEW_PASSWORD}).status_code == 410


@pytest.mark.usefixtures("mail_server")
def test_a_name_in_another_case_is_understood_here_and_on_the_command_line():
    ana = person("Ana", email="ana@firm.example")
    forget("ANA")
    assert ([letter["to"] for letter in outbox()], people.named("ana")) == (["ana@firm.example"], ana)
