"""Time zones. A person reads and types times in their own, which is Django's current zone during their page requests.

The days of totals, statements and limits are the instance's, whoever asks. Code that a page may call must say so.
"""

from datetime import date, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.conf import settings
from django.utils import timezone

from ledger.errors import Invalid

# Chromium and Safari still report these by their former names, which some systems no longer install.
_RENAMED = {
    "Africa/Asmera": "Africa/Asmara",
    "America/Buenos_Aires": "America/Argentina/Buenos_Aires",
    "America/Catamarca": "America/Argentina/Catamarca",
    "America/Coral_Harbour": "America/Atikokan",
    "America/Cordoba": "America/Argentina/Cordoba",
    "America/Godthab": "America/Nuuk",
    "America/Indianapolis": "America/Indiana/Indianapolis",
    "America/Jujuy": "America/Argentina/Jujuy",
    "America/Louisville": "America/Kentucky/Louisville",
    "America/Mendoza": "America/Argentina/Mendoza",
    "Asia/Calcutta": "Asia/Kolkata",
    "Asia/Katmandu": "Asia/Kathmandu",
    "Asia/Rangoon": "Asia/Yangon",
    "Asia/Saigon": "Asia/Ho_Chi_Minh",
    "Atlantic/Faeroe": "Atlantic/Faroe",
    "Europe/Kiev": "Europe/Kyiv",
    "Pacific/Enderbury": "Pacific/Kanton",
    "Pacific/Ponape": "Pacific/Pohnpei",
    "Pacific/Truk": "Pacific/Chuuk",
}


def of_instance() -> ZoneInfo:
    return timezone.get_default_timezone()


def instance_day(moment: datetime | None = None) -> date:
    """Without a moment, today."""
    return timezone.localdate(moment, of_instance())


def get(name: str) -> ZoneInfo:
    """For a stored name. The instance's zone stands in for a blank, and for one that this machine does not have."""
    return ZoneInfo(name) if name and name in _installed() else of_instance()


def recognized(name: str) -> str:
    """The present name of the zone that a browser or a form has named, or a blank if there is no such zone."""
    return next((each for each in (_RENAMED.get(name), name) if each and each in _installed()), "")


def parse(name: str) -> str:
    if found := recognized(name):
        return found
    raise Invalid("must name a time zone, such as Europe/Lisbon", field="time_zone")


def choices() -> list[tuple[str, str]]:
    names = {*filter(None, map(recognized, _installed())), settings.TIME_ZONE}
    return [(name, name.replace("_", " ")) for name in sorted(names)]


@cache
def _installed() -> frozenset[str]:
    return frozenset(available_timezones() - {"Factory", "localtime"})  # files of the system's that name no place
