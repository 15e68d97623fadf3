"""The pages of a model's task."""

import pytest

from ledger.models import Event
from recovery.web import timeline
from tests.pages import words
from tests.reporting import ANA, INVOICES, read, report_task, reporter, send, write
from tests.servers.model import call, calls, done, error
from tests.servers.shop import terms
from tests.world import ending, question

MARKUP = '<img src=x onerror="alert(1)">{{ 7|add:7 }}{0}'


@pytest.fixture
def browser(world, shop, model):
    world.destination(shop.config())
    world.model(model.config())
    return world.browser()


def test_a_stale_action_says_what_changed_and_what_each_button_does(world, model, browser):
    model.policy = reporter
    task = world.start(report_task(grant=terms(ask_first=True), recipients=[ANA]))
    world.upload(task, INVOICES + "Initech,50\n")
    page = words(browser.get(f"/questions/{question(task).id}"))
    assert "Since this was planned: The source invoices.csv has changed (version 2)." in page
    assert "Send it anyway" in page
    assert "report Total: 200 It carries report.md , version 1" in page
    assert "The model is told, with your note." in page
    assert "Out of date" in words(browser.get(f"/tasks/{task.id}/artifacts/report.md"))
    assert {event.name for event in Event.objects.exclude(task=None)} <= {
        *timeline._SENTENCES,
        *timeline._SAID_ELSEWHERE,
    }


def test_an_owner_corrects_a_failed_task_and_resumes_it_from_its_page(world, model, browser):
    model.plan(error(401))
    task = world.start(report_task())
    url = f"/tasks/{task.id}"
    assert "Failed. The model&#x27;s server answered 401." in words(browser.get(url))
    too_long = browser.post(f"{url}/corrections", {"next": url, "note": "a" * 10_001}, follow=True)
    assert ("was not added" in too_long.text, "a" * 10_001 in too_long.text) == (True, True)
    added = browser.post(f"{url}/corrections", {"next": url, "note": "Be brief"}, follow=True)
    assert "has not read yet: Be brief" in words(added)
    model.policy = reporter
    browser.post(f"{url}/resume")
    world.work()
    assert (ending(task), words(browser.get(url)).count("✓ Yes")) == ("completed", 2)


def test_what_a_model_writes_stays_text_on_every_page_and_in_a_download(world, model, browser):
    name = '<b>"?#%é.html'
    model.plan(
        calls(read(name)), calls(write(MARKUP, name=name), call(MARKUP), send(MARKUP), text=MARKUP), done(MARKUP)
    )
    checks = [{"kind": "contains", "artifact": name, "text": MARKUP}]
    task = world.start(report_task(goal=MARKUP, sources=[{"name": name, "text": MARKUP}], checks=checks))
    world.correct(task, MARKUP)
    artifact = f"/tasks/{task.id}/artifacts/%3Cb%3E%22%3F%23%25%C3%A9.html"
    pages = [browser.get(f"/tasks/{task.id}{part}").text for part in ("", "/checkpoint", "/turns")]
    assert artifact in pages[0]
    for page in [*pages, browser.get(artifact).text]:
        assert ("&lt;img src=x" in page, "<img src=x" in page, "<b>" in page) == (True, False, False)
    download = browser.get(f"{artifact}?download")
    assert (download.text, download["Content-Type"]) == (MARKUP, "text/plain; charset=utf-8")
    assert download["Content-Disposition"].startswith("attachment")
