"""Comparing the sources that come from a destination with the present."""

import logging
import time
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from ledger import clock, events
from ledger.errors import Invalid
from ledger.models import Destination
from ledger.tasks import Claim
from recovery.agent import checks
from recovery.agent.workspace import sources
from recovery.agent.workspace.models import Source
from recovery.connectors.results import Unreadable
from recovery.engine import destinations
from recovery.engine.operations import exchange
from recovery.engine.reconcile import review
from recovery.runtime import live, runner
from recovery.runtime.wakeups import wake_at

log = logging.getLogger(__name__)

_PATIENCE = timedelta(minutes=2)  # outlasts a deploy at the destination
_SHORTEST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=2), timedelta(hours=1)


def fetched(task_id: UUID) -> QuerySet[Source]:
    return Source.objects.filter(task=task_id, destination__isnull=False)


def compare(claim: Claim, *, unless_since: datetime | None = None) -> bool:
    """Fetches each again. False if one failed in a way that may pass, and the task has been set to wake for it."""
    due = [each for each in _with_destinations(claim.task_id) if not (unless_since and _is_fresh(each, unless_since))]
    outcomes = [_note(each, _fetch(each.destination, each.path), claim) for each in due if each.destination]
    return all(outcomes)


def _with_destinations(task_id: UUID) -> list[Source]:
    return list(fetched(task_id).select_related("destination"))


def _is_fresh(source: Source, since: datetime) -> bool:
    return source.fetched_at is not None and source.fetched_at >= since and source.failing_since is None


def _fetch(destination: Destination, path: str) -> bytes | Unreadable:
    connector = destinations.current(destination)[1]
    try:
        connector.check_source(path)
        with runner.waiting():
            found = connector.fetch(path, time.monotonic() + connector.traits.timeout.total_seconds())
    except Invalid:
        return Unreadable("The destination's settings have changed, and no longer fit it.", lasting=True)
    except Exception as error:
        log.error("Fetching a source from %s raised %s", destination.name, type(error).__name__)
        return Unreadable("Something unforeseen went wrong.")
    return exchange.clean_body(found, connector) if isinstance(found, bytes) else found


@transaction.atomic
def _note(asked: Source, found: bytes | Unreadable, claim: Claim) -> bool:
    task, now = claim.lock(), clock.now()
    source = Source.objects.get(id=asked.id)
    if (source.destination_id, source.path) != (asked.destination_id, asked.path):
        return False  # it was replaced meanwhile, and that woke the task
    was_unreadable, is_new = source.unreadable, False
    if isinstance(found, bytes):
        try:
            is_new = sources.store(source, found, by=None, now=now)
        except Invalid as error:
            found = Unreadable(f"It {error.message}.", lasting=True)

    source.fetched_at = now
    if isinstance(found, Unreadable):
        if found.summary != source.problem:
            events.record("source.failed", task, source=source.name)
        source.problem, source.failing_since = found.summary, source.failing_since or now
        age = now - source.failing_since
        source.unreadable = found.lasting or age >= _PATIENCE
        wake_at(task.id, now + min(max(age / 3, _SHORTEST_PAUSE), _LONGEST_PAUSE))
    else:
        source.problem, source.failing_since, source.unreadable = "", None, False
    source.save()
    if is_new:
        checks.reopen(task, source.name)
    if is_new or source.unreadable != was_unreadable:
        review.reconsider_all(task, now)
    live.announce()
    return not source.problem or source.unreadable
