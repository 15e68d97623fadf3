"""Reading a destination's list, one stretch of the period at a time."""

import time
from datetime import datetime, timedelta

from ledger.models import DestinationVersion
from ledger.money import Money
from recovery.books import claims, entries
from recovery.books.models import Comparison, Listed, Schedule, Stage
from recovery.books.schedules import CLOCKS_DIFFER
from recovery.books.sides import Record, Scope
from recovery.connectors.base import Connector
from recovery.connectors.results import Effect, Unlisted
from recovery.engine.operations.exchange import clean_reference, clean_summary
from recovery.runtime import runner

MAX_EFFECTS = 100_000
STEP_SECONDS = 20.0  # as long as a lookup may hold a recovery worker
_SECOND = timedelta(seconds=1)


class TooMany(Exception):
    """Trying again will not help."""


def begin(comparison: Comparison, version: DestinationVersion) -> None:
    """Also after the destination's settings have changed, since half a list from each would be neither's."""
    with claims.finishing(comparison) as now:
        comparison.listed.all().delete()
        since = entries.midnight(Schedule.objects.get(destination=comparison.destination).start)
        comparison.since = comparison.listed_until = since
        comparison.until = now.replace(microsecond=0) + _SECOND
        comparison.stride = max(comparison.until - since, _SECOND)
        comparison.stage, comparison.version, comparison.tries = Stage.LISTING, version, 0


def advance(comparison: Comparison, connector: Connector) -> None:
    """Stores one stride whole, or nothing. Raises `Unlisted`."""
    since, end, stride = comparison.listed_until, comparison.until, comparison.stride
    assert since and end and stride  # noqa: PT018
    until, began, room = min(since + stride, end), time.monotonic(), MAX_EFFECTS - comparison.listed.count()
    found: dict[str, Listed] = {}
    try:
        with runner.waiting():
            for effect in connector.list_effects(since, until, began + STEP_SECONDS):
                row = _row(comparison, effect, connector)
                found[row.reference] = row  # a list that grows while it is paged repeats entries
                if len(found) > room:
                    raise TooMany(
                        f"It holds more than {MAX_EFFECTS:,} records since the start date. Choose a later one."
                    )
    except Unlisted:
        ran_out_of_time = time.monotonic() - began > 0.9 * STEP_SECONDS
        if not (ran_out_of_time and found and until - since > _SECOND):
            raise
        with claims.finishing(comparison):
            comparison.stride, comparison.tries = max((until - since) // 4 // _SECOND, 1) * _SECOND, 0
        return
    was_quick = time.monotonic() - began < STEP_SECONDS / 3
    with claims.finishing(comparison):
        Listed.objects.bulk_create(found.values(), batch_size=1000, ignore_conflicts=True)
        comparison.listed_until, comparison.tries = until, 0
        comparison.stride = min(2 * stride, end - since) if was_quick else stride
        comparison.stage = Stage.COMPARING if until == end else Stage.LISTING


def records(comparison: Comparison) -> list[Record]:
    return [
        Record(
            key=row.reference,
            reference=row.reference,
            operation_id=row.operation_id,
            at=row.at,
            money=Money.of(row.amount, row.currency) if row.amount else None,
            incoming=row.incoming,
            status=row.status,
            summary=row.summary,
        )
        for row in comparison.listed.order_by("at", "reference").iterator()
    ]


def scope(since: datetime, until: datetime, connector: Connector) -> Scope:
    late = CLOCKS_DIFFER + (connector.traits.settle or timedelta())
    return Scope(since=since, until=until, early=CLOCKS_DIFFER, late=late)


def _row(comparison: Comparison, effect: Effect, connector: Connector) -> Listed:
    return Listed(
        comparison=comparison,
        reference=clean_reference(effect.reference, connector),
        operation_id=str(entries.as_id(effect.operation_id or "") or ""),
        at=effect.at,
        amount=f"{effect.money.amount:f}" if effect.money else "",
        currency=effect.money.currency if effect.money else "",
        incoming=effect.incoming,
        status=effect.status,
        summary=clean_summary(effect.summary, connector)[:300],
    )
