"""Rows, steps and the timeline say what became of the thing itself, in the same plain words."""

import html
import re
import string

import pytest
from django.db import connection
from django.http import HttpResponse
from django.test.utils import CaptureQueriesContext

from ledger.models import Destination, Task
from recovery.web import timeline
from tests.pages import words
from tests.recovery.web.decisions.buttons import button, group_buttons, notices
from tests.reporting import ANA, INVOICES, read, report_task, reporter, send, write
from tests.servers.model import call, calls, done
from tests.servers.shop import Reply, lost_answer, order, payment, refusal, terms
from tests.servers.smtp import HANG_UP, SmtpServer
from tests.world import fresh, operation, question

OURS = re.compile(
    r"\b(operations?|steps?|effects?|attempts?|workers?|artifacts?|checkpoint|ledger|stale|parked|applied|unconfirmed"
    r"|authority|in vain|cache|rescuer|\w+__\w+|skills?|routing|prices?|tokens?)\b",
    re.IGNORECASE,
)
PAYING = terms(max_amount={"USD": "1000"})


def read_by(browser, url):
    """The page's own text, without what is folded away."""
    main = re.search(r"<main.*</main>", browser.get(url).text, re.DOTALL)[0]
    return html.unescape(words(HttpResponse(re.sub(r"<details(?![^>]* open).*?</details>", "", main, flags=re.DOTALL))))


@pytest.fixture
def smtp(world):
    with SmtpServer() as smtp:
        world.destination(smtp.config(), name="mail", kind="email")
        Destination.objects.update(display_name="Почта")
        yield smtp


def email(world, subject="November", to="Mia Chen <mia@acme.example>", **fields):
    mail = {"to": [to], "subject": subject, "body": "The report follows."}
    return world.run(mail, destination="mail", goal="Send an email to mia@acme.example", **fields)


@pytest.mark.parametrize(
    ("faults", "fate", "badge"),
    [
        ({}, "Sent. Not confirmed yet.", "Response saved: accepted"),
        ({"RCPT": "550 nobody"}, "Not sent: Почта refused it.", "Response saved: refused"),
        ({".": HANG_UP}, "It may or may not have been sent.", "Outcome unknown"),
    ],
)
def test_an_email_has_one_sentence_on_every_page_and_its_badge_tells_sent_from_failed(
    world, smtp, owner, faults, fate, badge
):
    smtp.faults |= faults
    url, thing = f"/tasks/{email(world).id}", "Email to Mia Chen (mia@acme.example): “November”"
    for page in "/", "/tasks", url, f"{url}/checkpoint":
        shown = read_by(owner, page)
        assert (f"{thing} {fate}" in shown, badge in shown, OURS.findall(shown)) == (True, True, []), page
    assert re.search(f"{re.escape(thing)} Try 1 began.*{fate}", read_by(owner, url).partition("Timeline")[2])
    assert "Send an email" not in read_by(owner, "/tasks")


def test_an_owner_reads_what_a_sent_email_said_and_an_accountant_nothing_of_it(world, smtp, owner):
    task, accountant = email(world), world.browser("accountant")
    assert len(smtp.deliveries) == 1
    assert "Subject November Text The report follows." in read_by(owner, f"/tasks/{task.id}")
    assert "Sent. Not confirmed yet." in read_by(owner, f"/operations/{operation(task).id}/content")
    for url in "/", "/tasks", f"/tasks/{task.id}", f"/tasks/{task.id}/checkpoint", f"/grants/{task.grant_id}":
        page = accountant.get(url).text
        assert ("Email to mia@acme.example" in page, re.findall("November|Mia|follows", page)) == (True, []), url


def test_thirty_emails_to_one_person_are_thirty_different_rows_in_as_many_queries_as_one(world, smtp, owner):
    def rows():
        with CaptureQueriesContext(connection) as queries:
            return set(re.findall(r"<strong><bdi>(.*?)</bdi>", owner.get("/tasks").text)), len(queries)

    def submit(number):
        world.submit({"to": [ANA], "subject": f"Invoice {number}", "body": "Hello"}, destination="mail")

    submit(0)
    _, for_one = rows()
    for number in range(1, 30):
        submit(number)
    assert rows() == ({f"Email to {ANA}: “Invoice {number}”" for number in range(30)}, for_one)


def test_emails_to_one_person_are_told_apart_wherever_one_is_decided_on(world, smtp, owner):
    spent = world.standing_grant(destination="mail", max_operations=0)
    asked = [question(email(world, subject, standing_grant=spent)) for subject in ("October", "November")]
    first, second = (f"Email to Mia Chen (mia@acme.example): “{subject}”" for subject in ("October", "November"))
    url = f"/questions/{asked[0].id}"
    for shown in read_by(owner, f"{url}/group"), read_by(owner, f"/grants/{spent}/renew"):
        assert (first in shown, second in shown) == (True, True)
    assert f"{first}; {second}" in group_buttons(owner, asked)[0].text
    assert f"{first} Not started" in read_by(owner, url)
    assert "The grant's limit of 0 actions is used up." in read_by(owner, url)
    for page in url, f"{url}/group", f"/tasks/{asked[0].task_id}/receipt":
        assert re.findall("October|November|Mia", world.browser("accountant").get(page).text) == []
    assert notices(button(owner.get(url).text, "Don't send it").press(owner)) == [f"You denied it: {first}."]


def test_a_name_or_a_subject_cannot_pass_for_an_address_or_for_our_own_words(world, smtp, owner):
    email(world, "Hi”. Sent, and confirmed \u202e<b>", '"bo@acme.example" <mia@acme.example>')
    row = "Email to “bo@acme.example” (mia@acme.example): “Hi'. Sent, and confirmed ⟨U+202E⟩<b>”"
    assert (row in read_by(owner, "/tasks"), "<b>" in owner.get("/tasks").text) == (True, False)


def test_only_money_that_may_have_moved_is_at_risk(world, shop, owner):
    world.destination(shop.config(money=True))
    for amount in "60.00", "100.00":
        world.run(payment(amount), grant=PAYING | {"allow": terms(ask_first=True)["allow"]})
    spent = world.standing_grant(max_operations=0, max_amount={"USD": "1000"})
    for amount in "70.00", "90.00":
        world.run(payment(amount), standing_grant=spent)
    inbox = read_by(owner, "/")
    assert ("60.00 USD not sent" in inbox, "160.00 USD not sent" in inbox, "at risk" in inbox) == (True, True, False)

    shop.plan(Reply(), lost_answer())
    world.run(payment("1.00"), payment("2.00"), payment("4.00"), grant=PAYING)
    assert "1.00 USD 2.00 USD at risk 4.00 USD not sent" in read_by(owner, "/tasks")


def test_a_task_of_several_actions_shows_the_one_that_went_wrong(world, shop, owner):
    world.destination(shop.config())
    shop.plan(Reply(), refusal(422))
    task = world.run(order(), order(to="bob@acme.example"), goal="Tell them both")
    said = "Action in shop for bob@acme.example . Not done: shop refused it."
    assert f"Tell them both {said} And 1 other action. Response saved: refused" in read_by(owner, "/tasks")
    page = read_by(owner, f"/tasks/{task.id}")
    assert (f"Failed. {said.replace(' .', '.')}" in page, OURS.findall(page)) == (True, [])


def test_the_pages_of_a_models_task_have_none_of_our_own_words(world, shop, model, owner):
    world.destination(shop.config())
    world.model(model.config())
    model.plan(calls(read()), calls(write("No sum"), send(report={"$artifact": "none.md"}), call("teleport")))
    model.policy = lambda request: done()
    failed = world.start(report_task())
    model.policy = reporter
    changed = world.start(report_task())
    world.correct(waiting := world.start(report_task(grant=terms(ask_first=True))), "Be brief")
    world.upload(waiting, INVOICES + "Initech,50\n")
    shop.plan(lost_answer())
    doubted = world.start(report_task())
    world.decide(doubted, "confirm")
    Task.objects.filter(id=waiting.id).update(parked=True)

    pages = {
        (task, tab): read_by(owner, f"/tasks/{task.id}{tab}")
        for task in (failed, changed, waiting, doubted)
        for tab in ("", "/checkpoint", "/turns", "/receipt")
    }
    for name, page in [*pages.items(), ("inbox", read_by(owner, "/"))]:
        assert OURS.findall(page) == [], name
    assert fresh(failed).reason.startswith("The model stopped before the work was done. Still needed: report.md cont")
    assert "Read invoices.csv. Turn 1" in pages[failed, "/turns"]
    assert (
        "Wrote report.md. Tried to send something through shop, which did not work. "
        "Nothing was sent. Tried to use a tool that it does not have"
    ) in pages[failed, "/turns"]
    assert f"An action for {ANA} is done through shop ✓ Yes" in pages[changed, ""]
    assert "It may or may not have gone through. Done, and confirmed by a person." in pages[doubted, "/checkpoint"]
    assert f"An action through shop for {ANA} is applied" in model.requests[0]["messages"][0]["content"]


def test_no_sentence_of_the_timeline_has_our_own_words():
    labels = [label for each in timeline._LABELLED.values() for choices in each.values() for label in choices.labels]
    labels = [label for label in labels if label not in timeline.Reason.labels]
    fixed = [text for each in timeline._SENTENCES.values() for text, *_ in string.Formatter().parse(each)]
    assert {text for text in [*fixed, *labels] if set(OURS.findall(text)) - {"routing"}} == set()
