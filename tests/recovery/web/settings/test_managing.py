"""Names, kept tests and the switches, as an owner meets them on the pages."""

import html
import re

import pytest

from ledger.models import Destination
from recovery.agent.dialogue.models import Endpoint
from recovery.web.settings import readiness
from tests.pages import words
from tests.recovery.notify.test_mailbox import channel, mailbox, smtp  # noqa: F401
from tests.recovery.web.settings.forms import as_shown, error_at
from tests.reporting import model_task, send
from tests.servers.model import calls, error
from tests.servers.shop import payment, refusal, terms
from tests.world import fresh, question

LIST, SHOP = "/settings/destinations", "/settings/destinations/shop"


def said(page):
    return html.unescape(words(page))


def switch_on(owner, page, url=SHOP):
    return owner.post(f"{url}/switch/on", {"forecast": as_shown(page.text)["forecast"]}, follow=True)


def test_the_apis_name_follows_from_a_name_in_any_script(owner, tmp_path):
    typed = ["reports", "Été à Paris", "報告書", "Отчёты 2026", "été a paris!", "a__b c"]
    pages = [owner.post(f"{LIST}/new-files", {"name": name, "folder": tmp_path}, follow=True) for name in typed]
    derived = ["reports", "ete-a-paris", "files", "files-2", "ete-a-paris-2", "a-b-c"]
    assert Destination.labels() == dict(zip(derived, typed, strict=True))
    assert "報告書 is saved." in said(pages[2])
    again = owner.post(f"{LIST}/new-files", {"name": "REPORTS", "folder": tmp_path})
    assert error_at(again, "name") == "Another destination already has that name."


def test_a_title_is_typed_with_the_settings_and_outlasts_a_change_to_them(world, shop, owner):
    form = {"name": "Shop & <Co>", "title": "Refund", "url": f"{shop.url}/orders", "method": "POST"}
    owner.post(f"{LIST}/new-http", form | {"resource_field": "to", "amount_field": "amount", "currency": "USD"})
    world.run(payment("120.00"), destination="shop-co")
    owner.post(change := f"{LIST}/shop-co/change", as_shown(owner.get(change).text) | {"timeout_seconds": 5})
    page = owner.get(f"{LIST}/shop-co/manage")
    assert ("reads: Refund (120.00 USD, ana@acme.example)" in said(page), "<Co>" in page.text) == (True, False)


def test_renaming_leaves_a_question_open_and_a_mistake_changes_nothing(world, shop, owner):
    world.destination(shop.config())
    shop.plan(refusal(401))
    asked = question(task := world.run())
    wrong = owner.post(f"{SHOP}/manage", {"name": "Orders", "title": "Pay {amount}"})
    assert ("name no amount" in error_at(wrong, "title"), Destination.labels()) == (True, {"shop": "shop"})
    page = owner.post(f"{SHOP}/manage", {"name": "Orders", "title": "Order for {recipient}"}, follow=True)
    world.work()
    assert ("Order for ana@acme.example" in said(page), question(task), shop.counts) == (True, asked, (1, 0))


def test_an_error_names_another_setting_by_its_label(owner):
    form = {"name": "a", "method": "POST", "url": "http://localhost/", "amount_field": "a"}
    page = owner.post(f"{LIST}/new-http", form)
    assert error_at(page, "currency_field").startswith("Is required with “Field with the amount of money”")


def test_a_failed_test_stays_in_the_list_until_one_passes(owner, tmp_path):
    owner.post(f"{LIST}/new-files", {"name": "Reports", "folder": tmp_path / "later"}, follow=True)
    assert "Its test failed just now. There is no such folder" in said(owner.get(LIST))
    assert not readiness.of(Destination).done
    (tmp_path / "later").mkdir()
    page = owner.post(f"{LIST}/Reports/test", follow=True)
    assert ("It passed its test" in said(page), "test failed" in said(page)) == (True, False)
    assert readiness.of(Destination).done


def test_new_settings_through_the_api_are_not_taken_for_tested(world, owner, tmp_path):
    owner.post(f"{LIST}/new-files", {"name": "shop", "folder": tmp_path}, follow=True)
    world.reconfigure({"folder": str(tmp_path / "none")})
    assert "These settings have not been tested." in said(owner.get(LIST))


def test_the_first_steps_show_a_failed_test_in_place_of_done(owner, model, tmp_path):
    model.plan(error(401))
    owner.post(f"{LIST}/new-files", {"name": "Reports", "folder": tmp_path / "none"}, follow=True)
    form = {"name": "My model", "base_url": model.url, "model": "m", "context_tokens": 8192, "timeout_seconds": 60}
    owner.post("/settings/models/new", form, follow=True)
    assert "Its test failed just now. The model's server answered 401" in said(owner.get("/settings/models"))
    home = said(owner.get("/"))
    assert ("Reports failed its test" in home, "My model failed its test" in home, "Done" in home) == (
        True,
        True,
        False,
    )


def test_switching_on_says_what_it_lets_go_and_sends_only_that(world, shop, owner):
    world.destination(shop.config(money=True, title="Refund of {amount} to {recipient}"))
    assert "shop is switched off." in said(owner.post(f"{SHOP}/switch/off", follow=True))
    world.run(payment("120.00"), payment("40.00"), grant=terms(max_amount={"USD": "1000"}))
    world.run(payment("999.00", to="outside@the.grant"), grant=terms(max_amount={"USD": "1000"}))
    page = owner.get(f"{SHOP}/manage")
    assert re.findall(r"Refund of (\S+)", said(page).partition("Archive it")[0]) == ["120.00", "40.00"]
    assert "Switch it on: 2 actions, 160.00 USD" in said(page)

    world.run(payment("5.00", to="bob@acme.example"), grant=terms(max_amount={"USD": "1000"}))
    changed = switch_on(owner, page)
    world.work()
    assert ("Switch it on: 3 actions, 165.00 USD" in said(changed), shop.counts) == (True, (0, 0))
    switch_on(owner, changed)
    world.work()
    assert shop.counts == (3, 3)


def test_a_mended_key_says_what_it_lets_go_before_it_is_saved(world, shop, owner):
    world.destination(shop.config(money=True))
    shop.plan(refusal(401))
    task, form = (
        world.run(payment("40.00"), grant=terms(max_amount={"USD": "1000"})),
        as_shown(owner.get(f"{SHOP}/change").text) | {"authorization": "Bearer b"},
    )
    warned = owner.post(f"{SHOP}/change", form)
    world.work()
    assert ("40.00 USD for ana@acme.example through shop" in said(warned), shop.counts) == (True, (1, 0))
    owner.post(f"{SHOP}/change", form | {"forecast": as_shown(warned.text)["forecast"]})
    world.work()
    assert (fresh(task).status, shop.counts) == ("completed", (2, 1))


def test_more_than_can_be_rehearsed_are_all_counted_before_a_key_is_saved(world, shop, owner):
    world.destination(shop.config())
    shop.plan(*[refusal(401)] * 26)
    world.run(*({"to": f"{number}@acme.example"} for number in range(26)), independent=True)
    warned = owner.post(f"{SHOP}/change", as_shown(owner.get(f"{SHOP}/change").text))
    assert "26 actions go out" in said(warned)


def test_settings_that_the_title_depends_on_are_not_removed(world, shop, owner):
    world.destination(shop.config(title="Order for {recipient}"))
    page = owner.post(f"{SHOP}/change", as_shown(owner.get(f"{SHOP}/change").text) | {"resource_field": ""})
    assert "Its actions are called “Order for {recipient}”, which cannot use {recipient}" in said(page)


def test_a_mailboxs_page_names_the_notifications_that_would_wait(owner, channel):  # noqa: F811
    assert f"to “ {channel.name} ” go through this mailbox" in said(owner.get(f"{LIST}/mail/manage"))


@pytest.mark.parametrize("waits", [False, True])
def test_an_archived_one_is_folded_away_unless_work_waits_and_comes_back_off(world, shop, owner, waits):
    world.destination(shop.config())
    done = world.run()
    if waits:
        world.submit()
    owner.post(f"{SHOP}/switch/archived")
    listed = said(owner.get(LIST))
    assert ("Archived (1)" in listed, "1 action is not finished" in listed) == (not waits, waits)
    assert owner.get(f"/tasks/{done.id}").status_code == 200
    page = owner.get(f"{SHOP}/manage")
    assert (f"{SHOP}/switch/off" in page.text, f"{SHOP}/switch/on" in page.text) == (True, False)
    owner.post(f"{SHOP}/switch/off")
    world.work()
    assert shop.counts == (1, 1)


def test_switching_a_model_on_says_that_its_tasks_go_on(world, shop, model, owner):
    world.destination(shop.config())
    world.model(model.config())
    owner.post("/settings/models/local/switch/off")
    assert readiness.of(Endpoint) == readiness.Readiness(False, "local is switched off.")
    model.plan(calls(send()))
    world.start(model_task())
    page = owner.get("/settings/models/local/manage")
    assert ("may send more within its grant" in said(page), "This sends nothing" in said(page)) == (True, False)
    switch_on(owner, page, "/settings/models/local")
    world.work()
    assert shop.counts == (1, 1)
