"""Every page in Chromium with awkward text, and what a live update may not do."""

import pytest
from playwright.sync_api import expect

from tests.browser import DESKTOP, PASSWORD, PHONE, assert_usable, opened
from tests.reporting import CHECKS, INVOICES, report_task, reporter
from tests.running import decide, submit, until
from tests.servers.shop import lost_answer, order, task_request, terms

pytestmark = pytest.mark.browser

AWKWARD = "Отчёт 四半期報告書 إرسال التقرير " + "Donaudampfschifffahrtsgesellschaft" * 4
# Well short of the pages' own 30 s timer, so that only the socket can have brought a change.
BY_SOCKET = 25_000


@pytest.fixture(scope="module")
def page(instance):
    with opened(instance.url, width=PHONE) as page:
        page.goto(instance.link())
        page.fill("[name=name]", AWKWARD[:100])
        page.fill("[name=password]", PASSWORD)
        page.get_by_role("button", name="Create my account").click()
        yield page


def test_every_page_fits_and_passes_axe_on_a_phone_in_the_dark_and_on_a_desk_in_the_light(instance, page, shop, model):
    def made(path, body):
        return instance.call("POST", path, body).raise_for_status().json()

    model.policy = reporter
    made("/destinations", {"name": "shop", "kind": "http", "config": shop.config()})
    made("/models", model.config(name="local"))
    grant = made("/grants", terms(max_operations=0) | {"holder": "owner"})["id"]
    waiting = [made("/tasks", task_request(order(text=AWKWARD * 9), standing_grant=grant, goal=AWKWARD)) for _ in "ab"]
    asked = [until(instance, each["id"], "waiting", waiting_for="authority")["question"]["id"] for each in waiting]
    sources = [{"name": "invoices.csv", "text": INVOICES}, {"name": AWKWARD, "text": ""}]
    task = made("/tasks", report_task(goal=AWKWARD, sources=sources, checks=CHECKS, grant=terms(ask_first=True)))["id"]
    expect(page.locator("#asking")).to_contain_text("ask before this is sent", timeout=BY_SOCKET)
    made(f"/tasks/{task}/corrections", {"text": AWKWARD})
    stale = until(instance, task, "waiting")["question"]["id"]

    urls = [
        *(f"/{path}" for path in ("", "tasks", "tasks/new", "grants", "grants/new", "books", "books/audit-trail")),
        *(f"/tasks/{task}{part}" for part in ("", "/checkpoint", "/turns", "/artifacts/report.md", "/inputs")),
        *(f"/questions/{path}" for path in (stale, asked[0], f"{asked[0]}/group")),
        f"/operations/{waiting[0]['operations'][0]['id']}/content",
        *(f"/grants/{grant}{part}" for part in ("", "/narrow", "/renew")),
        *(f"/settings/{path}" for path in ("destinations/shop/change", "models", "models/new", "health")),
        *(f"/outcomes{path}" for path in ("", "/prices")),
        f"/tasks/{task}/receipt",
        *(f"/settings/{path}" for path in ("people", "people/invite", "people/tokens/new", "account")),
    ]
    for url in urls:
        assert page.goto(url).ok, url
        for width, scheme in (DESKTOP, "light"), (PHONE, "dark"):
            page.set_viewport_size({"width": width, "height": 844})
            page.emulate_media(color_scheme=scheme)
            assert_usable(page)


@pytest.mark.parametrize("height", [700, 2000], ids=["scrolled", "too short to scroll"])
def test_an_update_moves_no_button_and_takes_no_note(instance, page, shop, height):
    shop.plan(lost_answer())
    task = submit(instance, shop.config())
    asked = until(instance, task, "waiting", waiting_for="decision")
    page.set_viewport_size({"width": PHONE, "height": height})
    page.goto(f"/questions/{asked['question']['id']}")
    note, button = page.locator("#note"), page.get_by_role("button", name="It arrived")
    note.press_sequentially("Ana says")
    button.scroll_into_view_if_needed()
    before = button.bounding_box()

    instance.call("PUT", "/sending", {"paused": True})
    instance.call("POST", f"/grants/{instance.call('GET', f'/tasks/{task}').json()['grant']['id']}/revoke")
    expect(page.locator("body")).to_contain_text("All sending is paused.", timeout=BY_SOCKET)
    expect(page.locator(".facts")).to_contain_text("owner revoked it", timeout=BY_SOCKET)
    assert button.bounding_box()["y"] == pytest.approx(before["y"], abs=1)
    expect(note).to_be_focused()

    decide(instance, asked, "deny")
    instance.call("PUT", "/sending", {"paused": False})
    expect(page.locator("#closed")).to_contain_text("owner denied it", timeout=BY_SOCKET)
    expect(page.get_by_label("What you typed")).to_have_value("Ana says")
    expect(note).to_be_visible()


def test_a_decision_is_timed_only_while_its_page_is_in_sight_and_in_use(instance, page, shop):
    shop.plan(lost_answer())
    task = submit(instance, shop.config())
    asked = until(instance, task, "waiting", waiting_for="decision")
    with page.context.browser.new_context(base_url=instance.url, storage_state=page.context.storage_state()) as context:
        context.clock.install(time=0)
        context.clock.pause_at(60)
        timed = context.new_page()
        timed.route("**/banner", lambda route: route.fulfill(status=204))
        timed.goto(f"/questions/{asked['question']['id']}")
        context.clock.run_for(90_000)  # a minute of reading, and then nobody is there
        timed.reload()
        context.clock.run_for(10_000)
        timed.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
        context.clock.run_for(20_000)
        timed.locator("[name=decision][value=deny]").dispatch_event("click")  # a real one would wait for the clock
        timed.wait_for_url(f"/tasks/{task}")
    assert instance.call("GET", f"/tasks/{task}/receipt").json()["time_spent"]["seconds"] == pytest.approx(70, abs=2)


def test_a_page_says_when_its_connection_is_lost_and_catches_up_when_it_is_back(instance, page):
    page.goto("/settings/health")
    page.context.set_offline(True)
    instance.processes("web")[0].kill()
    expect(page.get_by_text("Not connected.")).to_be_visible(timeout=BY_SOCKET)
    page.context.set_offline(False)
    expect(page.get_by_text("Not connected.")).to_be_hidden(timeout=60_000)
    expect(page.locator("#health")).to_contain_text("Last sweep")


def test_enter_in_a_tick_box_decides_nothing(instance, page, shop):
    instance.wait_until_healthy()
    instance.call("POST", "/destinations", {"name": "ticks", "kind": "http", "config": shop.config()})
    grant = instance.call("POST", "/grants", terms("ticks", max_operations=0) | {"holder": "owner"}).json()["id"]
    request = task_request(order(n=1), order(n=2), destination="ticks", independent=True, standing_grant=grant)
    asked = until(instance, instance.call("POST", "/tasks", request).json()["id"], "waiting", waiting_for="authority")
    page.goto(f"/questions/{asked['question']['id']}/group")
    page.get_by_role("checkbox").first.press("Enter")
    page.get_by_role("checkbox").first.uncheck()
    page.get_by_role("button", name="Authorize the ticked ones").click()
    expect(page.locator("main")).to_contain_text("recorded for 1 action.")


def test_a_form_outlives_its_session_and_works_after_signing_in_again(instance, page, tmp_path):
    page.goto("/settings/destinations/new-files")
    page.fill("[name=name]", "kept")
    page.fill("[name=folder]", str(tmp_path))
    other = page.context.new_page()
    other.goto("/")
    other.get_by_role("button", name="Sign out").click()
    expect(page.get_by_text("You are signed out.")).to_be_visible(timeout=BY_SOCKET)
    other.fill("[name=username]", AWKWARD[:100])
    other.fill("[name=password]", PASSWORD)
    other.get_by_role("button", name="Sign in").click()
    expect(other.locator("h1")).to_contain_text("Needs you")
    page.get_by_role("button", name="Save and test").click()
    expect(page.locator("main")).to_contain_text("kept is saved.")
