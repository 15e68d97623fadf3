"""What destinations and models share: their names, whether they are on, and their latest test."""

import re
from itertools import count
from typing import TypeVar

from django.db import transaction
from django.utils.text import slugify

from ledger import clock, events
from ledger.accounts import require_owner
from ledger.errors import Conflict, Invalid, inside
from ledger.models import Account
from ledger.models.services import Availability, Service
from ledger.wording import check_label

S = TypeVar("S", bound=Service)

LONGEST_DISPLAY_NAME = 60
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}")
_EVENTS = {Availability.ON: "switched_on", Availability.OFF: "switched_off", Availability.ARCHIVED: "archived"}


def add(model: type[S], *, name: str, display_name: str | None, **fields: object) -> S:
    """Call it in the transaction that stores the first settings."""
    service, created = model._default_manager.get_or_create(name=name, defaults=fields)
    if not created:
        archived = ", and is archived" if service.is_archived else ""
        raise Conflict(f"a {model.noun} named {name} already exists{archived}", field="name")
    if display_name is not None:
        _store(service, display_name=_checked_display_name(service, display_name))
    return service


def name_for(model: type[Service], display_name: str, *, fallback: str) -> str:
    """A free name for the API. `fallback` stands in for a display name that has no Latin letter."""
    stem = display_name
    if not _NAME.fullmatch(stem):
        stem = slugify(display_name.replace("_", " "))[:40].strip("-")
        stem = stem if re.search("[a-z]", stem) else fallback
    taken = model.labels()
    candidates = (stem if number == 1 else f"{stem[:40]}-{number}" for number in count(1))
    return next(each for each in candidates if each not in taken)


def lock(service: Service, *, by: Account) -> None:
    """For an owner's change. It brings the instance up to date."""
    require_owner(by)
    service.refresh_from_db(from_queryset=type(service)._default_manager.select_for_update(no_key=True))


@transaction.atomic
def rename(service: Service, display_name: str, *, by: Account) -> None:
    lock(service, by=by)
    if (before := service.label) != display_name:
        _store(service, display_name=_checked_display_name(service, display_name))
        record(service, "renamed", by=by, before=before, display_name=service.label)


@transaction.atomic
def set_status(service: Service, status: Availability, *, by: Account) -> bool:
    """Says whether that changed anything. The caller wakes what waited."""
    lock(service, by=by)
    if (before := service.status) == status:
        return False
    _store(service, status=status)
    record(service, _EVENTS[status], by=by, before=before)
    return True


def note_test(service: Service, *, works: bool, summary: str, by: Account) -> None:
    """Takes a locked service."""
    _store(service, tested_at=clock.now(), test_failed=not works, test_summary=summary)
    record(service, "tested", by=by, works=works)


def forget_test(service: Service) -> None:
    """Its settings are no longer those that were tested."""
    _store(service, tested_at=None, test_failed=False, test_summary="")


def require_in_use(service: Service) -> None:
    if service.is_archived:
        raise Invalid(f"{service.name} is archived, and takes no new work", field=service.noun)


def record(service: Service, what: str, *, by: Account, **data: object) -> None:
    named = {"destination" if service.noun == "destination" else "name": service.name}  # as in `*.configured`
    events.record(f"{service.noun}.{what}", by=by, **named, **data)


def _checked_display_name(service: Service, display_name: str) -> str:
    """Two that read alike could be taken for each other on a page that asks for a decision."""
    with inside("display_name"):
        checked = check_label(display_name, LONGEST_DISPLAY_NAME)
        for other in type(service)._default_manager.exclude(pk=service.pk):
            if other.label.casefold() == checked.casefold():
                whose = "an archived" if other.is_archived else "another"
                raise Conflict(f"{whose} {service.noun} already has that name")
    return checked


def _store(service: Service, **values: object) -> None:
    vars(service).update(values)
    service.save(update_fields=values)
