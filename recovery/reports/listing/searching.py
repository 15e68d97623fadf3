"""The tasks that match, newest first, and how many there are.

Those that have changed since the bookmark are read from the ledger, and the others from their listings. So the answer
is never out of date, however far behind the workers are.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection

from ledger.models import Destination, State, Task
from ledger.models.tasks import UNFINISHED
from recovery.reports.listing import entries, following, fragments, terms
from recovery.reports.listing.entries import Entry

MOST_COUNTED = 1000  # of each state
MOST_MATCHES = 100  # that a search counts
_MOST_LOOKUPS = 8  # in each index, for the different spellings of one search
# Read before the index is tried. They hold enough matches for a word that one task in 40 has, whose list is long.
_NEWEST_READ = 5000

_NEWEST = "ORDER BY created_at DESC, task_id DESC"
_LIST = f"SELECT created_at, task_id, state FROM recovery_listing WHERE {{filters}} {_NEWEST} LIMIT %(most)s"
_COUNT = f"(SELECT count(*) FROM ({_LIST}) counted)"
# The second half runs only if the first found too few. OFFSET keeps it from walking through all tasks in order.
_SEARCH = f"""
    WITH recent AS MATERIALIZED (
        SELECT created_at, task_id, state FROM (
            SELECT created_at, task_id, state, text, owners_text FROM recovery_listing WHERE {{filters}}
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
    """Use it inside one snapshot.

    Each word must be in the goal, a key, or a step's title or resources, or be an amount or a destination's name.
    `as_owner` adds subjects and the names of recipients.
    """

    def __init__(self, *, words: str = "", status: str = "", as_owner: bool = False) -> None:
        self._terms = terms.typed(words, _destinations()) if words else []
        self._status, self._as_owner = status, as_owner
        changed = entries.changed_since(following.position())
        self._changed = self._matching([each for each in changed if status in ("", each.status)])
        self._values: dict[str, Any] = {"changed": [each.task_id for each in changed], "status": status}
        self._words, self._index = self._words_condition(), self._index_condition()
        if self._terms:
            self._counted = self._find(MOST_MATCHES + 1)

    def newest(self, most: int, *, state: str = "", before: Task | None = None) -> list[UUID]:
        is_known = self._terms and not state and not before and most <= MOST_MATCHES
        return [each.task_id for each in (self._counted if is_known else self._find(most, state, before))[:most]]

    def counts(self) -> dict[str, Count]:
        """By state, and under "" for all. A search that has too many matches to count has no figure for a state."""
        if not self._terms:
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
        sql = (_SEARCH if self._terms else _LIST).format(filters=filters, words=self._words, index=self._index)
        place = {"before_at": before.created_at, "before_id": before.id} if before else {}
        stored = [Match(*row) for row in self._run(sql, most=most, newest=_NEWEST_READ, state=state, **place)]
        return sorted(stored + changed, reverse=True)[:most]

    def _matching(self, changed: Sequence[Entry]) -> list[Match]:
        owners_texts = entries.owners_texts(changed) if self._terms and self._as_owner else {}

        def holds(entry: Entry, term: terms.Term) -> bool:
            return any(each in entry.text or each in owners_texts.get(entry.task_id, "") for each in term)

        return [
            Match(entry.created_at, entry.task_id, entry.state)
            for entry in changed
            if all(holds(entry, term) for term in self._terms)
        ]

    def _words_condition(self) -> str:
        columns = ["text", "owners_text"] if self._as_owner else ["text"]
        return " AND ".join(
            _either([f"strpos({column}, {self._value(each)}) > 0" for each in term for column in columns])
            for term in self._terms
        )

    def _index_condition(self) -> str:
        """One lookup for each way to spell the whole search, so that a rare word narrows a common one at once."""
        usable = sorted((term for term in self._terms if all(map(fragments.can_find, term))), key=len)
        while len(usable) > 1 and math.prod(map(len, usable)) > _MOST_LOOKUPS:
            usable.pop()
        lookups = []
        for words in itertools.product(*usable) if usable else []:
            tests = []
            if all_of := fragments.covering(words):
                tests.append(f"@> {self._value(all_of)}::integer[]")
            if one_of := fragments.continuing(words):
                # Shown so many fragments, the planner would expect most listings to match, and read them all.
                tests.append(f"&& (SELECT {self._value(one_of)}::integer[])")
            for column in ["fragments", "owners_fragments"] if self._as_owner else ["fragments"]:
                lookups.append(" AND ".join(f"{column} {test}" for test in tests))
        return _either(lookups or ["true"])

    def _value(self, value: object) -> str:
        """Returns its placeholder."""
        self._values[name := f"value{len(self._values)}"] = value
        return f"%({name})s"

    def _filters(self) -> str:
        unchanged = "task_id <> ALL(%(changed)s::uuid[])"
        if self._status in UNFINISHED:
            return f"{unchanged} AND status = '' AND task_id IN (SELECT id FROM ledger_task WHERE status = %(status)s)"
        return f"{unchanged} AND status = %(status)s" if self._status else unchanged

    def _run(self, sql: str, **values: Any) -> list[tuple[Any, ...]]:
        with connection.cursor() as cursor:
            cursor.execute(sql, self._values | values)
            return list(cursor.fetchall())


def _destinations() -> dict[str, str]:
    """Display names and titles change with no event of a task, so they are looked up at each search."""
    found = {}
    for each in Destination.objects.only("name", "display_name", "titles"):
        found[each.name] = f"{each.name} {each.display_name}"
        found |= {f"{each.name} {action}": title for action, title in each.titles.items()}
    return found


def _either(conditions: Sequence[str]) -> str:
    return f"({' OR '.join(conditions)})"


def _by_state(matches: Sequence[Match]) -> Counter[str]:
    return Counter(each.state for each in matches)
