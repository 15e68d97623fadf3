from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.db import connection
from django.db.models import F

from ledger import accounts
from ledger.access import people
from tests.browser import PASSWORD
from tests.recovery.web.accounts.visits import NEW_PASSWORD, is_in, person, sign_in, signed_in, stranger

pytestmark = pytest.mark.usefixtures("olga")


def guess(browser, times=5, name="olga"):
    return [sign_in(browser, name, "a wrong guess").status_code for _ in range(times)]


def pass_time(**duration):
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(**duration))


@pytest.mark.parametrize("name", ["olga", "nobody"])
def test_five_wrong_passwords_lock_a_name_out_whether_or_not_it_exists(name):
    assert guess(stranger(), name=name) == [422, 422, 422, 422, 429]
    refused = sign_in(stranger(), name)
    assert (refused.status_code, refused["Retry-After"]) == (429, "900")
    assert "Too many wrong passwords. Try again in 15 minutes" in refused.text


def test_a_lock_out_ends_by_itself_although_the_guessing_goes_on():
    guess(stranger())
    pass_time(minutes=14)
    assert guess(stranger(), 2) == [429, 429]
    pass_time(minutes=2)
    assert sign_in(stranger()).url == "/"


def test_a_lock_out_holds_only_that_name_at_that_address():
    person("ana")
    guess(stranger("2001:db8::1"))
    assert sign_in(stranger("2001:db8::2")).status_code == 429
    assert sign_in(stranger("2001:db8::1"), "ana").url == sign_in(stranger("2001:db8:0:1::1")).url == "/"


def test_an_address_that_is_no_address_is_counted_too():
    assert guess(stranger("unknown"))[-1] == 429


def test_a_sign_in_forgets_earlier_slips():
    for _ in range(2):
        guess(stranger(), 4)
        assert sign_in(stranger()).url == "/"


def test_guesses_sent_together_get_no_more_tries():
    def one(_):
        try:
            return guess(stranger(), 1)[0]
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(one, range(8))) == [422] * 4 + [429] * 4
    assert AccessAttempt.objects.get().failures_since_start == 5


def test_the_account_forms_are_no_place_to_guess_and_no_password_is_kept():
    browser, form = signed_in(), {"password": "a wrong guess", "new_password": NEW_PASSWORD}
    assert [browser.post("/settings/account/password", form).status_code for _ in range(5)][-2:] == [422, 429]
    sign_in(stranger(), name=PASSWORD, password="olga")
    kept = repr(list(AccessAttempt.objects.values()))
    assert [secret for secret in (PASSWORD, *form.values()) if secret in kept] == []


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/tasks?page=2", "/tasks?page=2"),
        *((bad, "/") for bad in ("//other.example", "/\\other.example", "home", "/\n")),
    ],
)
def test_a_sign_in_leads_back_only_to_our_own_pages(wanted, reached):
    assert sign_in(stranger(), next=wanted).url == reached


@pytest.mark.parametrize("name", ["", "a\0", "x" * 5000])
def test_a_name_that_cannot_exist_is_turned_down(name):
    assert sign_in(stranger(), name).status_code == 422


def test_an_agent_sees_no_page_even_with_a_password(world):
    person("bot", "agent")
    assert "token only" in sign_in(stranger(), "bot").text
    assert not is_in(world.browser("agent"))


def test_only_a_post_signs_out():
    browser = signed_in()
    assert (browser.get("/sign-out").status_code, is_in(browser)) == (405, True)
    assert (browser.post("/sign-out").url, is_in(browser)) == ("/sign-in", False)


@pytest.mark.parametrize(
    ("names", "typed", "reached"),
    [
        (["Maya"], "maya", "Maya"),
        (["Мая"], "мАЯ", "Мая"),
        (["Strauß"], "ＳTRAUSS", "Strauß"),
        (["Leo", "leo"], "leo", "leo"),
        (["Leo", "leo"], "Leo", "Leo"),
        (["Leo", "leo"], "LEO", None),
    ],
)
def test_signing_in_takes_the_exact_name_or_else_the_only_one_that_differs_in_case(names, typed, reached):
    ids, browser = {name: str(person(name).id) for name in names}, stranger()
    sign_in(browser, typed)
    assert browser.session.get("_auth_user_id") == ids.get(reached)


def test_an_account_that_cannot_sign_in_is_in_nobodys_way(olga):
    accounts.ensure("OLGA", "agent")
    people.deactivate(account_id=person("Olga").id, by=olga)
    assert [sign_in(stranger(), name).status_code for name in ("OLGA", "Olga", "oLGA")] == [302] * 3


@pytest.mark.parametrize("name", ["olga", "nobody"])
def test_another_spelling_of_a_name_gets_no_more_guesses(name):
    spellings = name, name.upper(), name.title(), name.title().swapcase(), name[:-1] + name[-1].upper()
    assert [guess(stranger(), 1, each)[0] for each in spellings] == [422, 422, 422, 422, 429]
    assert sign_in(stranger(), name.upper()).status_code == 429


def test_signing_in_to_a_namesake_does_not_wipe_out_the_guesses():
    person("Olga")
    guess(stranger(), 4)
    assert sign_in(stranger(), "Olga").url == "/"
    assert guess(stranger(), 1) == [429]
