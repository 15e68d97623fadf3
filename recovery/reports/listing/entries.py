"""What a task is found by at this moment, read from the ledger."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import connection

from ledger.models import State, Status
from recovery.agent import reading
from recovery.reports import changes

# Message bodies are not searched.
_READ = """
    SELECT task.id, task.created_at, task.status, concat_ws(' ', task.goal, task.key, text), states, destinations
    FROM ledger_task task, LATERAL (
        SELECT string_agg(operation.key || ' ' || array_to_string(resources, ' '), ' ' ORDER BY position) AS text,
               string_agg(DISTINCT state, ' ') FILTER (WHERE NOT withdrawn) AS states,
               string_agg(DISTINCT (SELECT name FROM ledger_destination WHERE id = destination_id), ' ') AS destinations
        FROM recovery_step step JOIN ledger_operation operation ON operation.id = step.operation_id
        WHERE step.task_id = task.id
    ) steps
    WHERE task.id = ANY(ARRAY({tasks}))
"""


@dataclass(frozen=True, kw_only=True)
class Entry:
    task_id: UUID
    created_at: datetime
    status: Status
    state: State
    text: str
    destinations: list[str]

    def mentions(self, words: Iterable[str]) -> bool:
        return all(word in self.text or word in self.destinations for word in words)


def words_of(text: str) -> list[str]:
    """Each once, and in one case. A database in the C locale could fold only ASCII."""
    return list(dict.fromkeys(text.casefold().split()))


def changed_between(position: int, last: int) -> list[Entry]:
    """Of the tasks that this stretch of the chain concerns. Whatever changes an entry has an event."""
    return _read(changes.BETWEEN, [position, last])


def changed_since(position: int) -> list[Entry]:
    """The same for the rest of the chain, and for the events that are not in it yet."""
    return _read(changes.SINCE, [position])


def _read(tasks: str, values: Sequence[int]) -> list[Entry]:
    with connection.cursor() as cursor:
        cursor.execute(_READ.format(tasks=tasks), values)
        return [
            Entry(
                task_id=task_id,
                created_at=created_at,
                status=Status(status),
                state=reading.least_of((states or "").split()),
                text=" ".join(words_of(text)),
                destinations=words_of(destinations or ""),
            )
            for task_id, created_at, status, text, states, destinations in cursor.fetchall()
        ]
