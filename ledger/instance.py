"""Switches that hold for the whole installation."""

from datetime import datetime

from django.db import transaction

from ledger import clock, events
from ledger.accounts import require_owner
from ledger.models import Account, Head, Instance, Restore


def is_paused() -> bool:
    return Instance.objects.filter(paused=True).exists()


@transaction.atomic
def set_paused(*, paused: bool, by: Account) -> None:
    require_owner(by)
    if Instance.objects.exclude(paused=paused).update(paused=paused):
        events.record("sending.paused" if paused else "sending.resumed", by=by)
    if not paused:
        Restore.objects.filter(resumed_at=None).update(resumed_at=clock.now())


def note_restore(*, backed_up_at: datetime, now: datetime) -> None:
    """Pauses sending. The event names the last head that this trail shares with the original's."""
    Instance.objects.update(paused=True, setup_digest="")
    Restore.objects.create(backed_up_at=backed_up_at, at=now)
    head = Head.objects.last()
    shared = {"position": head.position, "hash": bytes(head.hash).hex()} if head else None
    events.record("instance.restored", backed_up_at=backed_up_at.isoformat(), head=shared)


def awaited_restore() -> Restore | None:
    """The earliest after which no owner has resumed sending."""
    return Restore.objects.filter(resumed_at=None).first()


def resumed_after_restore_at() -> datetime | None:
    return Restore.objects.values_list("resumed_at", flat=True).last()
