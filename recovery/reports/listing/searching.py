"""The tasks that match, newest first, and how many there are.

Those that have changed since the bookmark are read from the ledger, and the others from their listings. So the answer
is never out of date, however far behind the workers are.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection

from ledger.models import State, Task
from ledger.models.tasks import UNFINISHED
from recovery.reports.listing import entries, following, fragments

MOST_COUNTED = 1000  # of each state
MOST_MATCHES = 100  # that a search counts
_MOST_WORDS = 20
# Read before the index is tried. They hold enough matches for a word that one task in 40 has, whose list is long.
_NEWEST_READ = 5000

_NEWEST = "ORDER BY created_at DESC, task_id DESC"
_LIST = f"SELECT created_at, task_id, state FROM recovery_listing WHERE {{filters}} {_NEWEST} LIMIT %(most)s"
_COUNT = f"(SELECT count(*) FROM ({_LIST}) counted)"
# The second half runs only if the first found too few. OFFSET keeps it from walking through all tasks in order.
_SEARCH = f"""
    WITH recent AS MATERIALIZED (
        SELECT created_at, task_id, state FROM (
            SELECT created_at, task_id, state, text, destinations FROM recovery_listing WHERE {{filters}}
            {_NEWEST} LIMIT %(newest)s
        ) newest WHERE {{words}} LIMIT %(most)s
    )
    SELECT * FROM recent UNION (
        SELECT * FROM (
            SELECT created_at, task_id, state FROM recovery_listing
            WHERE {{filters}} AND {{words}} AND {{index}} OFFSET 0
        ) indexed WHERE (SELECT count(*) FROM recent) < %(most)s {_NEWEST} LIMIT %(most)s
    )
"""


class Match(NamedTuple):
    created_at: datetime
    task_id: UUID
    state: str


@dataclass(frozen=True)
class Count:
    number: int
    is_whole: bool = True
    """Otherwise there are more than that."""


class Search:
    """Use it inside one snapshot. Each word must be in the goal, a key or a step's resources, or name a destination."""

    def __init__(self, *, words: str = "", status: str = "") -> None:
        self._words, self._status = entries.words_of(words)[:_MOST_WORDS], status
        changed = entries.changed_since(following.position())
        self._changed = [
            Match(each.created_at, each.task_id, each.state)
            for each in changed
            if status in ("", each.status) and each.mentions(self._words)
        ]
        self._values: dict[str, Any] = {"changed": [each.task_id for each in changed], "status": status}
        if self._words:
            self._values |= {"fragments": fragments.covering(self._words), "newest": _NEWEST_READ}
            self._values |= {f"word{number}": word for number, word in enumerate(self._words)}
            self._counted = self._find(MOST_MATCHES + 1)

    def newest(self, most: int, *, state: str = "", before: Task | None = None) -> list[UUID]:
        is_known = self._words and not state and not before and most <= MOST_MATCHES
        return [each.task_id for each in (self._counted if is_known else self._find(most, state, before))[:most]]

    def counts(self) -> dict[str, Count]:
        """By state, and under "" for all. A search that has too many matches to count has no figure for a state."""
        if not self._words:
            counts = ", ".join(_COUNT.format(filters=f"{self._filters()} AND state = '{each}'") for each in State)
            (stored,) = self._run(f"SELECT {counts}", most=MOST_COUNTED + 1)
            found = Counter(dict(zip(State.values, stored, strict=True))) + _by_state(self._changed)
        elif len(self._counted) <= MOST_MATCHES:
            found = _by_state(self._counted)
        else:
            return {"": Count(MOST_MATCHES, is_whole=False)}
        many = Count(MOST_COUNTED, is_whole=False)
        by_state = {state: Count(found[state]) if found[state] <= MOST_COUNTED else many for state in State.values}
        return {"": many if many in by_state.values() else Count(found.total())} | by_state

    def _find(self, most: int, state: str = "", before: Task | None = None) -> list[Match]:
        filters, changed = self._filters(), [each for each in self._changed if state in ("", each.state)]
        if state:
            filters += " AND state = %(state)s"
        if before:
            filters += " AND (created_at, task_id) < (%(before_at)s, %(before_id)s)"
            changed = [each for each in changed if each[:2] < (before.created_at, before.id)]
        words = " AND ".join(
            f"(strpos(text, %(word{number})s) > 0 OR %(word{number})s = ANY(destinations))"
            for number in range(len(self._words))
        )
        index = "fragments @> %(fragments)s::integer[]" if self._values.get("fragments") else "true"
        sql = (_SEARCH if self._words else _LIST).format(filters=filters, words=words, index=index)
        place = {"before_at": before.created_at, "before_id": before.id} if before else {}
        stored = [Match(*row) for row in self._run(sql, most=most, state=state, **place)]
        return sorted(stored + changed, reverse=True)[:most]

    def _filters(self) -> str:
        unchanged = "task_id <> ALL(%(changed)s::uuid[])"
        if self._status in UNFINISHED:
            return f"{unchanged} AND status = '' AND task_id IN (SELECT id FROM ledger_task WHERE status = %(status)s)"
        return f"{unchanged} AND status = %(status)s" if self._status else unchanged

    def _run(self, sql: str, **values: Any) -> list[tuple[Any, ...]]:
        with connection.cursor() as cursor:
            cursor.execute(sql, self._values | values)
            return list(cursor.fetchall())


def _by_state(matches: Sequence[Match]) -> Counter[str]:
    return Counter(each.state for each in matches)
