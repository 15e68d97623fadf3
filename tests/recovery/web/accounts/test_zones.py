import ast
from pathlib import Path

import pytest
from django.test import override_settings
from django.utils import timezone

import ledger
from ledger import accounts, zones
from ledger.models import Event
from recovery.reports.outcomes import totals
from tests.pages import words
from tests.recovery.web.accounts.visits import NEW_PASSWORD, person, shown, sign_in, signed_in, stranger
from tests.world import call, everything_stored, fresh

pytestmark = pytest.mark.usefixtures("olga")
ACCOUNT, ZONE = "/settings/account", "/settings/account/time-zone"
FAR_APART = ["Pacific/Kiritimati", "Pacific/Pago_Pago"]  # at any time, one of them is on another date than UTC


def device_in(zone):
    browser = stranger()
    browser.cookies["capyweb_zone"] = zone
    return browser


@pytest.mark.parametrize(
    ("reported", "kept"),
    [("Asia/Tokyo", "Asia/Tokyo"), ("Asia/Calcutta", "Asia/Kolkata"), ("../etc/passwd", ""), ("undefined", "")],
)
def test_the_first_sign_in_takes_the_zone_of_the_device(olga, reported, kept):
    browser = device_in(reported)
    sign_in(browser)
    assert fresh(olga).time_zone == kept
    assert f"Times are in {kept or 'UTC'}" in words(browser.get("/"))


def test_whoever_follows_an_invitation_gets_their_own_zone_and_not_the_inviters(olga):
    accounts.set_time_zone(olga, "Asia/Tokyo")
    link = shown(signed_in().post("/settings/people/invite", {"name": "ana", "role": "accountant"}, follow=True))
    assert "Times are in Europe/Lisbon" in words(
        device_in("Europe/Lisbon").post(link, {"password": NEW_PASSWORD}, follow=True)
    )


def test_another_device_changes_nothing_but_is_offered_and_anyone_may_choose_a_zone():
    ana, abroad = person("ana"), device_in("Asia/Tokyo")
    sign_in(device_in("Europe/Lisbon"), "ana")
    sign_in(abroad, "ana")
    before, page = everything_stored(), words(abroad.get(ACCOUNT))
    assert ("times in Europe/Lisbon" in page, "Use Asia/Tokyo, as this device does" in page) == (True, True)
    assert [abroad.post(ZONE, {"time_zone": bad}).status_code for bad in ("", "Mars", "Europe", "\0")] == [422] * 4
    assert everything_stored() == before
    page = words(abroad.post(ZONE, {"time_zone": "Asia/Tokyo"}, follow=True))
    assert (fresh(ana).time_zone, "as this device does" in page) == ("Asia/Tokyo", False)


@override_settings(TIME_ZONE="Europe/Berlin")
def test_the_instances_zone_stands_in_for_one_that_this_machine_lacks(olga):
    olga.time_zone = "Atlantis/Capital"
    olga.save()
    assert "Times are in Europe/Berlin" in words(signed_in().get("/"))


def test_a_time_is_typed_and_read_in_each_persons_zone_and_stays_utc_in_the_api(world, shop, olga):
    world.destination(shop.config())
    grant = world.standing_grant(expires_at="2099-06-01T00:00:00Z")
    accounts.set_time_zone(olga, "Asia/Tokyo")
    accounts.set_time_zone(person("ana"), "America/New_York")
    owner, api = signed_in(), world.api()
    owner.post(f"/grants/{grant}/narrow", {"version": 1, "allow_0": "*@acme.example", "expires_at": "2099-01-01T09:00"})
    assert "1 Jan 2099 09:00" in words(owner.get(f"/grants/{grant}"))
    assert "31 Dec 2098 19:00" in words(signed_in("ana").get(f"/grants/{grant}"))
    assert "2099-01-01T00:00:00" in call(api, "GET", f"/grants/{grant}").text
    assert [each for each in ("+09:00", "Tokyo") if each in repr(list(Event.objects.values("data")))] == []


def test_the_zone_ends_with_the_request_even_one_that_fails(olga):
    accounts.set_time_zone(olga, "Asia/Tokyo")
    for url, status in ("/", 200), ("/tasks/00000000-0000-0000-0000-000000000000", 404):
        assert (signed_in().get(url).status_code, timezone.get_current_timezone_name()) == (status, "UTC")


@pytest.mark.parametrize("zone", FAR_APART)
def test_daily_totals_are_the_instances_whoever_reads_them(world, shop, olga, zone):
    def figures():
        page = owner.get("/outcomes", {"from": today, "to": today}).text
        return page[page.index('<form class="period"') : page.index("</main>")].partition("</form>")[2]

    world.destination(shop.config())
    world.run()
    owner, today = signed_in(), zones.instance_day().isoformat()
    expected = figures()
    accounts.set_time_zone(olga, zone)
    assert figures() == expected
    with timezone.override(zone):
        totals.catch_up()
    assert (totals.has_work(), figures()) == (False, expected)
    page = owner.get("/outcomes").text
    assert (f'name="to" value="{today}"' in page, "Days in UTC, Capyweb's own time zone" in page) == (True, True)


def test_no_code_below_the_pages_depends_on_whose_zone_is_current():
    # By function: how many arguments it takes before the zone.
    takes_a_zone = {"localtime": 1, "localdate": 1, "make_aware": 1, "make_naive": 1, "Trunc": 3, "TruncDate": 2}
    root, found = Path(ledger.__file__).parent.parent, []
    for path in (each for package in ("ledger", "recovery", "capyweb") for each in (root / package).rglob("*.py")):
        if path.is_relative_to(root / "recovery/web") or "django" not in (source := path.read_text()):
            continue
        for node in (each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.Call)):
            name = getattr(node.func, "attr", getattr(node.func, "id", ""))
            is_named = len(node.args) > takes_a_zone.get(name, -1) or {"tzinfo", "timezone"} & {
                each.arg for each in node.keywords
            }
            if name.startswith("get_current_timezone") or not is_named:
                found.append(f"{path.relative_to(root)}:{node.lineno}")
    assert found == []
