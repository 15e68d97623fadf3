"""What the costs after a bookmark add to each day's spend. Costs have no events, so they are followed by their ids."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django.db import connection

from ledger import zones
from ledger.costs import EXACT
from recovery.reports.outcomes.models import TotalsBookmark

_COLUMNS = "id, reference, coalesce(amount, 0), (at AT TIME ZONE %(zone)s)::date, kind, currency, unknown"
_UNCOUNTED = f"""
    (SELECT {_COLUMNS} FROM ledger_cost WHERE id > %(last)s ORDER BY id LIMIT %(most)s)
    UNION ALL
    SELECT late.* FROM unnest(%(firsts)s::bigint[], %(lasts)s::bigint[]) gap (first, last),
        LATERAL (SELECT {_COLUMNS} FROM ledger_cost WHERE id BETWEEN gap.first AND gap.last OFFSET 0) late
    ORDER BY id
"""
_WITH_REFERENCES = f"""
    SELECT {_COLUMNS} FROM ledger_cost
    WHERE reference <> '' AND reference = ANY(%(references)s::text[]) AND id <= %(last)s ORDER BY id
"""


class Key(NamedTuple):
    day: date
    kind: str
    currency: str
    unknown: str


@dataclass
class Sum:
    entries: int = 0
    amount: Decimal = Decimal()

    def add(self, entries: int, amount: Decimal) -> None:
        self.entries, self.amount = self.entries + entries, EXACT.add(self.amount, amount)


@dataclass(frozen=True)
class Change:
    sums: dict[Key, Sum]
    last_cost: int
    cost_gaps: list[list[int]]
    is_whole: bool


class _Entry(NamedTuple):
    id: int
    reference: str
    amount: Decimal
    key: Key


def since(bookmark: TotalsBookmark, *, most: int) -> Change:
    """Of entries with one reference only the latest stands, as in `costs.standing`. So a sum may be negative."""
    last, gaps = bookmark.last_cost, bookmark.cost_gaps
    firsts, lasts = [gap[0] for gap in gaps], [gap[1] for gap in gaps]
    fresh = _read(_UNCOUNTED, last=last, most=most, firsts=firsts, lasts=lasts)
    references = [each.reference for each in fresh if each.reference]
    standing = {
        each.reference: each
        for each in (_read(_WITH_REFERENCES, last=last, references=references) if references else [])
        if bisect_right(firsts, each.id) == bisect_left(lasts, each.id)  # it is in no gap, and so was counted
    }
    sums: dict[Key, Sum] = defaultdict(Sum)
    for entry in fresh:
        if other := standing.get(entry.reference):
            if other.id > entry.id:
                continue
            sums[other.key].add(-1, other.amount.copy_negate())
        if entry.reference:
            standing[entry.reference] = entry
        sums[entry.key].add(1, entry.amount)
    ids = [each.id for each in fresh]
    highest = max([last, *ids])
    left = [part for first, end in [*gaps, [last + 1, highest]] for part in _without(ids, first, end)]
    return Change(sums, highest, left, is_whole=len(ids) - bisect_right(ids, last) < most)


def _without(ids: Sequence[int], first: int, last: int) -> Iterator[list[int]]:
    """What is left of a range once these ids, which are in order, are taken out."""
    for taken in [*ids[bisect_left(ids, first) : bisect_right(ids, last)], last + 1]:
        if first < taken:
            yield [first, taken - 1]
        first = taken + 1


def _read(sql: str, **values: object) -> list[_Entry]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values | {"zone": zones.of_instance().key})  # type: ignore[arg-type]
        return [_Entry(row[0], row[1], row[2], Key(*row[3:])) for row in cursor.fetchall()]
