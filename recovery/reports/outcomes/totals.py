"""Totals for each day, so that a period's figures take a time that does not grow with the work done in it.

A worker follows the chain of events and the costs, and moves a bookmark. A reader takes the stored totals and applies
whatever lies beyond the bookmark, by the same functions. So the figures are exact, wherever the worker has got to.
"""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Exists, Max, OuterRef

from ledger import zones
from ledger.models import Cost, Head, Unsealed
from recovery.reports import changes
from recovery.reports.outcomes import contributions, spending
from recovery.reports.outcomes.contributions import Contribution, Key
from recovery.reports.outcomes.models import CountedBreak, CountedTask, DailyCount, DailySpend, TotalsBookmark
from recovery.reports.outcomes.periods import Period

_BATCH = 5000  # events, and costs
_RUN_SECONDS = 1  # a long backlog takes several runs, and the worker is free for a takeover in between
_MOST_BEHIND = 100_000  # events, or costs. To apply that many keeps a reader waiting for a few seconds

_STORE_TASKS = """
    INSERT INTO recovery_countedtask AS old (task_id, counts, volatile)
    SELECT (value ->> 0)::uuid, value -> 1, (value ->> 2)::boolean FROM jsonb_array_elements(%s)
    ON CONFLICT (task_id) DO UPDATE SET (counts, volatile) = (excluded.counts, excluded.volatile)
    WHERE (old.counts, old.volatile) <> (excluded.counts, excluded.volatile)
"""
_ADD_COUNT = """
    INSERT INTO recovery_dailycount AS old (day, previous, figure, number) VALUES (%s, %s, %s, %s)
    ON CONFLICT (day, previous, figure) DO UPDATE SET number = old.number + excluded.number
"""
_ADD_SPEND = """
    INSERT INTO recovery_dailyspend AS old (day, kind, currency, unknown, entries, amount)
    VALUES (%s, %s, %s, %s, %s, %s)
    ON CONFLICT (day, kind, currency, unknown) DO UPDATE
    SET (entries, amount) = (old.entries + excluded.entries, old.amount + excluded.amount)
"""


class Behind(Exception):
    """So much has yet to be added up that a reader should not wait for it."""


@dataclass(frozen=True, kw_only=True)
class Totals:
    counts: dict[str, Counter[date]]
    """By figure, then by day."""
    spend: dict[spending.Key, spending.Sum]
    last_interrupted: list[UUID]

    def count(self, figure: str) -> int:
        return self.counts[figure].total()


def of(period: Period, *, tasks_listed: int) -> Totals:
    """Call it inside a snapshot. Raises `Behind`."""
    bookmark = _bookmark()
    late_costs = spending.since(bookmark, most=_MOST_BEHIND)
    if not late_costs.is_whole or _end() - bookmark.position + Unsealed.objects.count() > _MOST_BEHIND:
        raise Behind
    changed = _changed(changes.tasks_since(bookmark.position))
    days = {"day__range": (period.first, period.last)}
    counts, spend = _difference(changed, has_stored=bookmark.pk is not None), defaultdict(spending.Sum, late_costs.sums)
    breaks = [(at, task) for task, each in changed.items() for day, at in each.last_breaks.items() if day in period]
    if bookmark.pk:
        for *key, number in DailyCount.objects.filter(**days).values_list(*Key._fields, "number"):
            counts[Key(*key)] += number
        for *key, entries, amount in DailySpend.objects.filter(**days).values_list(
            *spending.Key._fields, "entries", "amount"
        ):
            spend[spending.Key(*key)].add(entries, amount)
        stored = CountedBreak.objects.filter(period.covers("at")).exclude(task__in=changed)
        later = CountedBreak.objects.filter(period.covers("at"), task=OuterRef("task"), at__gt=OuterRef("at"))
        breaks += stored.filter(~Exists(later)).order_by("-at", "-task").values_list("at", "task")[:tasks_listed]
    by_figure: dict[str, Counter[date]] = defaultdict(Counter)
    for (day, previous, figure), number in counts.items():
        if day in period and previous not in period:
            by_figure[figure][day] += number
    return Totals(
        counts=by_figure,
        spend={key: each for key, each in spend.items() if key.day in period and each.entries},
        last_interrupted=list(dict.fromkeys(task for _, task in sorted(breaks, reverse=True)))[:tasks_listed],
    )


def has_work() -> bool:
    bookmark = _bookmark()
    return bookmark.position < _end() or Cost.objects.filter(id__gt=bookmark.last_cost).exists()


def run() -> None:
    """Leaves the work to anyone else who is at it."""
    deadline = time.monotonic() + _RUN_SECONDS
    while _follow() and time.monotonic() < deadline:
        pass


def catch_up() -> None:
    while _follow():
        pass


@transaction.atomic
def _follow() -> bool:
    """Says whether more is left."""
    TotalsBookmark.objects.get_or_create(id=1)
    bookmark = TotalsBookmark.objects.select_for_update(skip_locked=True).first()
    if bookmark is None:
        return False
    if bookmark.time_zone != (zone := zones.of_instance().key):
        for model in DailyCount, DailySpend, CountedTask, CountedBreak:
            model.objects.all().delete()
        bookmark = TotalsBookmark(time_zone=zone)
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off")  # to compile a batch's queries takes longer than to run them
        end = _end()
        last = min(bookmark.position + _BATCH, end)
        # A task may be read as it was after `last`. That does no harm: the later event has it read again.
        changed = _changed(changes.tasks_between(bookmark.position, last))
        costs = spending.since(bookmark, most=_BATCH)
        cursor.executemany(_ADD_COUNT, [(*key, number) for key, number in _difference(changed).items() if number])
        cursor.executemany(_ADD_SPEND, [(*key, each.entries, each.amount) for key, each in costs.sums.items()])
        rows = [[task_id, _stored_form(each.counts), each.volatile] for task_id, each in changed.items()]
        cursor.execute(_STORE_TASKS, [json.dumps(rows, default=str)])
    CountedBreak.objects.filter(task__in=contributions.among(changed)).delete()
    CountedBreak.objects.bulk_create(
        CountedBreak(task_id=task_id, at=at) for task_id, each in changed.items() for at in each.last_breaks.values()
    )
    bookmark.position, bookmark.last_cost, bookmark.cost_gaps = last, costs.last_cost, costs.cost_gaps
    bookmark.save(force_update=True)
    return last < end or not costs.is_whole


def _bookmark() -> TotalsBookmark:
    """Totals of another time zone's days are of no use. The bookmark is then at the start, and has no id."""
    stored = TotalsBookmark.objects.filter(time_zone=zones.of_instance().key).first()
    return stored or TotalsBookmark(id=None)


def _end() -> int:
    return int(Head.objects.aggregate(end=Max("position", default=0))["end"])


def _changed(with_events: Iterable[UUID]) -> dict[UUID, Contribution]:
    return contributions.of({*with_events, *CountedTask.objects.filter(volatile=True).values_list("task", flat=True)})


def _difference(changed: dict[UUID, Contribution], *, has_stored: bool = True) -> Counter[Key]:
    """What these tasks contribute now, less what is stored for them."""
    difference: Counter[Key] = Counter()
    for each in changed.values():
        difference.update(each.counts)
    stored = CountedTask.objects.filter(task__in=contributions.among(changed)).values_list("counts", flat=True)
    for rows in stored if has_stored else []:
        for day, previous, figure, number in rows:
            difference[Key(date.fromisoformat(day), date.fromisoformat(previous), figure)] -= number
    return difference


def _stored_form(counts: Counter[Key]) -> Sequence[object]:
    return [[*key, number] for key, number in sorted(counts.items())]
