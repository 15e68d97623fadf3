"""Pings an outside monitor while all is well, so that its silence tells someone when Capyweb is down."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet

from ledger import clock, events, inputs, vault
from ledger.accounts import lock_as_owner
from ledger.models import Account
from recovery.notify.media.calling import call
from recovery.notify.models import Monitor
from recovery.notify.values import Url, site
from recovery.runtime import health, live

_INTERVAL = timedelta(minutes=1)
_DEADLINE_SECONDS = 5  # a recovery worker waits for it, and another follows in a minute


class _Address(inputs.Input):
    url: Url


@transaction.atomic
def start(*, url: str, by: Account) -> None:
    lock_as_owner(by)
    encrypted = vault.encrypt(inputs.parse(_Address, {"url": url}).url)
    Monitor.objects.update_or_create(
        id=1, defaults={"encrypted": encrypted, "due_at": clock.now(), "pinged_at": None, "error": "", "set_by": by}
    )
    events.record("heartbeat.set", by=by)


@transaction.atomic
def stop(*, by: Account) -> None:
    lock_as_owner(by)
    if Monitor.objects.all().delete()[0]:
        events.record("heartbeat.removed", by=by)


def recipient(monitor: Monitor) -> str:
    return site(vault.decrypt(monitor.encrypted))


def due(now: datetime) -> QuerySet[Monitor]:
    return Monitor.objects.filter(due_at__lte=now)


def ping() -> None:
    now = clock.now()
    monitor = due(now).first()
    if not monitor or not due(now).update(due_at=now + _INTERVAL):
        return
    unchanged = Monitor.objects.filter(encrypted=monitor.encrypted)
    if not all(health.check().values()):
        unchanged.update(error="It was held back, because a part of Capyweb was down.")
    elif failure := call("GET", vault.decrypt(monitor.encrypted), {}, seconds=_DEADLINE_SECONDS):
        unchanged.update(error=failure.reason)
    else:
        unchanged.update(error="", pinged_at=now)
    live.announce()
