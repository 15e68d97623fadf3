import re
from unittest import mock

import pytest
from django.test import Client
from django.urls import reverse

from ledger import accounts
from ledger.models import Account, Event, Movement
from recovery.notify import policy
from recovery.notify.models import Notice
from recovery.web import tasks, timeline, urls
from tests.pages import words
from tests.recovery.notify import scenes
from tests.recovery.web.decisions.buttons import button
from tests.servers.shop import Reply, lost_answer, lost_request, order, payment, terms
from tests.world import fresh, operation, question, standing


@pytest.fixture
def in_doubt(world, shop):
    world.destination(shop.config(lookup=True, settle=None))
    shop.plan(lost_request())
    return world.run(order(text="private message"), grant=terms(max_operations=1))


def stranger(**options):
    return Client(headers={"Host": "localhost"}, **options)


def every_url(task):
    ids = {
        "task_id": task.id,
        "grant_id": task.grant_id,
        "operation_id": operation(task).id,
        "question_id": question(task).id,
    }
    routes = [
        each
        for each in urls.urlpatterns
        if getattr(each, "name", None) and each.pattern.converters.keys() <= ids.keys()
    ]
    return {
        each.name: reverse(each.name, kwargs={name: ids[name] for name in each.pattern.converters}) for each in routes
    }


def test_the_home_page_lists_what_needs_a_person_first_with_state_authority_money_and_age(world, shop):
    world.destination(shop.config(money=True))
    grant = terms(max_amount={"USD": "2500.00"})
    shop.plan(lost_answer())
    world.run(payment("1200.00"), goal="Refund Acme", grant=grant)
    world.run(payment(), goal="A later task", grant=grant)
    needs_you, everything = words(world.browser().get("/")).split("Latest tasks")
    for shown in "Refund Acme", "Outcome unknown", "anyone at acme.example", "1,200.00 USD at risk", "just now":
        assert shown in needs_you
    assert "A later task" not in needs_you
    assert "Response saved" in everything


def test_an_operation_shows_as_running_only_while_its_worker_lives(world, shop):
    world.destination(shop.config())
    browser, sender = world.browser(), world.begin(world.submit())
    assert "state running" in browser.get("/").text
    sender.kill()
    assert "state unknown" in browser.get("/").text


def test_the_question_page_has_what_a_founder_needs_to_decide(world, in_doubt):
    page = words(world.browser().get(f"/questions/{question(in_doubt).id}"))
    for shown in (
        "Outcome unknown",
        "What we checked At ",
        "Check again",
        "How to find out",
        "Remind me tomorrow",
        "private message",
        "You allowed this task to send to anyone at acme.example through shop, once, until",
        "Still valid.",
        "Since it stopped Nothing changed.",
        "It arrived",
        "ana@acme.example may get it twice",
    ):
        assert shown in page


def test_a_decision_without_its_note_is_turned_down_and_one_that_comes_second_is_told_why(world, in_doubt):
    browser, url = world.browser(), f"/questions/{question(in_doubt).id}/decision"
    bare = browser.post(url, {"decision": "confirm"})
    assert (bare.status_code, "That answer needs a reason" in bare.text) == (422, True)
    assert browser.post(url, {"decision": "confirm", "note": "a\0"}).status_code == 422
    assert browser.post(url, {}).status_code == 422
    assert browser.post(url, {"decision": "confirm", "note": "Ana has it"}).url == f"/tasks/{in_doubt.id}"
    second = browser.post(url, {"decision": "deny"})
    assert (second.status_code, "olga has already decided this: confirm" in second.text) == (409, True)


def test_a_retry_that_needs_a_higher_limit_is_approved_and_authorized_with_one_button(world, shop):
    world.destination(shop.config(money=True))
    shop.plan(lost_request())
    task, browser = world.run(payment("200.00"), grant=terms(max_amount={"USD": "250.00"})), world.browser()
    url = f"/questions/{question(task).id}"
    page = browser.get(url).text
    assert "The total could reach 400.00 USD" in page
    button(page, "Not sure").press(browser)
    world.wait(seconds=15)
    assert (standing(task), shop.counts) == ("completed recorded applied", (2, 1))


def test_a_question_put_off_until_tomorrow_comes_back(world, in_doubt):
    browser = world.browser()
    browser.post(f"/questions/{question(in_doubt).id}/remind")
    assert 'id="asking"' not in browser.get("/").text
    assert 'id="later"' in browser.get("/").text
    world.skip(hours=25)
    assert 'id="asking"' in browser.get("/").text


def test_the_buttons_do_what_they_say_and_return_only_to_our_own_pages(world, shop, in_doubt):
    browser, url = world.browser(), every_url(in_doubt)
    assert browser.post(url["pause-sending"], {"next": "//evil.example/"}).url == "/"
    assert "Resume sending" in browser.get(url["task"]).text
    assert browser.post(url["revoke"], {"next": url["task"]}).url == url["task"]
    assert "You revoked it" in browser.get(url["question"]).text
    browser.post(url["stop"])
    assert fresh(in_doubt).status == "stopped"
    assert "olga stopped the task." in browser.get(url["question"]).text
    assert "This action is not denied." in browser.post(url["reopen"], follow=True).text


def test_a_duplicate_is_shown_until_an_owner_has_seen_it(world, shop):
    world.destination(shop.config())
    task, browser = world.submit(), world.browser()
    sender = world.begin(task).send()
    sender.kill()
    world.wait(minutes=1)
    world.decide(task, "approve")
    sender.record()
    assert "It happened twice" in browser.get("/").text
    assert "It happened twice" not in browser.post(f"/operations/{operation(task).id}/acknowledge", follow=True).text
    told = set(timeline._SENTENCES) | set(timeline._SAID_ELSEWHERE)
    assert {event.name for event in Event.objects.exclude(task=None)} <= told


def test_a_completed_task_whose_effect_was_reversed_does_not_look_well(world, shop, owner):
    world.destination(shop.config(lookup={"reversed": {"status": "void"}, "reversible_seconds": 86400}))
    task = world.run()

    def badges():
        pages = owner.get(f"/tasks/{task.id}"), owner.get("/tasks")
        return [
            (re.search(r'class="state (\w+)', each.text)[1], "confirmed: reversed" in words(each)) for each in pages
        ]

    assert badges() == [("confirmed", False)] * 2
    shop.lookup_reply = 200, {"status": "void"}
    world.wait(days=1, hours=1)
    assert (standing(task), badges()) == ("completed confirmed reversed", [("reversed", True)] * 2)


def test_an_accountant_sees_the_record_but_no_bodies_and_no_buttons(world, shop, in_doubt):
    shop.plan(Reply(body=b"private answer"))
    answered, accountant = world.run(), world.browser("accountant")
    for url in "/", f"/tasks/{answered.id}", f"/questions/{question(in_doubt).id}":
        page = accountant.get(url)
        assert (page.status_code, "private" in page.text, "formaction" in page.text) == (200, False, False)


def test_what_agents_and_destinations_write_stays_text(world, shop):
    markup = '<img src=x onerror="alert(1)">{{ 7|add:7 }}{0}'
    world.destination(shop.config())
    shop.plan(Reply(body=markup.encode()))
    task = world.run(
        order(**{markup: markup}),
        order(to=markup),
        key=markup,
        goal=markup,
        grant=terms(resources=["*@acme.example", "<b>"]),
    )
    browser, url = world.browser(), f"/questions/{question(task, 1).id}"
    pages = [browser.get(each).text for each in ("/", url)]
    browser.post(f"{url}/decision", {"decision": "deny", "note": markup})
    for page in [*pages, browser.get(url).text, browser.get(f"/tasks/{task.id}").text]:
        assert "&lt;img src=x" in page
        assert "<img src=x" not in page
        assert "<b>" not in page


def test_a_refresh_sends_nothing_when_nothing_changed(world, in_doubt):
    browser = world.browser()
    shown = re.findall(r'"Capyweb-Shown": "(\w+)"', browser.get("/").text)[-1]
    refresh = {"HX-Request": "true", "Capyweb-Shown": shown}
    assert browser.get("/", headers=refresh).status_code == 204
    world.decide(in_doubt, "deny")
    assert browser.get("/", headers=refresh).text.strip().startswith('<div id="live"')
    assert stranger().get("/", headers=refresh).status_code == 401


def test_the_set_up_link_works_once_and_only_by_post(world):
    replaced, link = (f"/setup/{accounts.new_setup_token()}" for _ in range(2))
    browser, form = stranger(), {"name": "Мая", "password": "correct horse staple"}
    assert [browser.get(url).status_code for url in (replaced, link, link)] == [410, 200, 200]
    assert browser.post(link, form | {"password": "short"}).status_code == 422
    assert browser.post(link, form, follow=True).request["PATH_INFO"] == "/"
    assert stranger().post(link, form | {"name": "Eve"}).status_code == 410
    assert (accounts.new_setup_token(), Account.objects.get(name="Мая").role) == (None, "owner")

    assert "do not match" in stranger().post("/sign-in", {"username": "Мая", "password": "wrong"}).text
    assert stranger().post("/sign-in", {"username": "Мая", "password": form["password"]}).url == "/"


def test_a_request_for_a_grant_shows_every_step_that_it_would_let_go(world, shop):
    world.destination(shop.config(money=True))
    steps = [payment("1.00"), *(payment("900.00", to=f"n{n}@acme.example") for n in range(11))]
    task = world.run(*steps, by=accounts.ensure("bot", "agent"), grant=terms(max_amount={"USD": "10000.00"}))
    browser = world.browser()
    assert "9,901.00 USD not sent" in words(browser.get("/"))
    page = words(browser.get(f"/questions/{question(task).id}"))
    assert "12 actions, moving 9,901.00 USD in all" in page
    assert "900.00 USD for n0@acme.example through shop" in page


def test_a_long_message_can_be_read_to_its_end_before_it_is_approved(world, shop):
    world.destination(shop.config())
    task = world.run(order(text="word " * 6000 + "the catch"), grant=terms(ask_first=True))
    assert "the catch" in world.browser().get(f"/questions/{question(task).id}").text


def test_a_record_with_other_content_is_shown_and_the_buttons_speak_of_it(world, shop):
    world.destination(shop.config(lookup={"expect": {"to": "{arguments.to}"}}))
    shop.lookup_reply = 200, {"to": "bob@acme.example"}
    url = f"/questions/{question(world.run()).id}"
    page = words(world.browser().get(url))
    assert "bob@acme.example" in page
    assert "That record is not this one: send it" in page
    assert "bob@acme.example" not in world.browser("accountant").get(url).text


def test_checking_again_keeps_the_note_that_was_being_typed(world, in_doubt):
    browser, url = world.browser(), every_url(in_doubt)
    page = browser.post(url["check-again"], {"next": url["question"], "note": "Ana says"}, follow=True)
    assert ">Ana says</textarea>" in page.text


def test_an_allowed_retry_says_when_it_goes_out(world, shop):
    world.destination(shop.config(timeout_seconds=600))
    task = world.kill_in_mid_send(world.submit(), after_effect=False)
    world.decide(task, "approve")
    assert "olga allowed another try. It goes out at " in words(world.browser().get(f"/tasks/{task.id}"))


def test_a_long_task_is_paged_with_the_step_that_needs_a_person_on_every_page(world, shop):
    world.destination(shop.config())
    task = world.run(order(n=1), order(n=2), order(n=3), order(to="eve@evil.example"))
    with mock.patch.object(tasks, "_STEPS_SHOWN", 2):
        pages = [world.browser().get(f"/tasks/{task.id}?page={number}").text for number in (1, 2)]
    assert [re.findall(r'<strong><span class="quiet">(\d)\.', page) for page in pages] == [["4", "1", "2"], ["3", "4"]]
    assert "3 of 4 done" in pages[0]


def test_the_question_says_how_long_a_repeat_is_harmless_and_what_it_could_do_after_that(world, shop):
    world.destination(shop.config(window=7200, money=True))
    shop.plan(lost_answer(), lost_answer(), lost_answer())
    task = world.run(payment(), grant=terms(max_amount={"USD": "500"}))
    world.wait(minutes=1)
    assert "No harm for 1 hour more" in words(world.browser().get(f"/questions/{question(task).id}"))
    world.wait(hours=3)
    assert "At worst, 100.00 USD may move twice" in words(world.browser().get(f"/questions/{question(task).id}"))


def test_a_denied_question_says_who_denied_it_and_can_be_reopened_with_the_note_carried_on(world, in_doubt):
    browser, url = world.browser(), every_url(in_doubt)
    world.decide(in_doubt, "deny")
    assert "olga denied it." in words(browser.get(url["question"]))
    assert "Open the new question" in browser.post(url["reopen"], {"next": url["question"]}, follow=True).text
    page = browser.post(every_url(in_doubt)["carry-on"], {"note": "Ana says"}, follow=True).text
    assert (">Ana says</textarea>" in page, "It arrived" in page) == (True, True)


def test_an_owner_can_vouch_for_money_that_rests_on_a_saved_answer_and_nobody_is_notified(world, shop, owner):
    world.destination(shop.config(money=True))
    channel = scenes.add(world, "webhook", {"url": "http://127.0.0.1/never-called"})
    task = world.run(payment(), grant=terms(max_amount={"USD": "100"}))
    url = f"/operations/{operation(task).id}/confirm"
    assert (url in owner.get(f"/tasks/{task.id}").text, Movement.objects.exists()) == (True, False)
    assert owner.post(url, {"note": " "}).status_code == 422
    page = owner.post(url, {"note": "Line 4 of the statement"}, follow=True)
    assert "olga confirmed that it happened. Line 4 of the statement" in words(page)
    assert (url in page.text, standing(task)) == (False, "completed confirmed applied")
    assert list(Movement.objects.values_list("amount", "basis")) == [("-100.00", "person")]
    assert "no longer a saved answer" in owner.post(url, {"note": "Again"}).text
    assert policy.judge(channel, list(policy.load(Notice.objects.all())), world.now()) == {}
