"""What a task is found by at this moment, read from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.db import connection

from ledger.models import State, Status
from ledger.money import Money, totals
from recovery.agent import reading
from recovery.reports import changes
from recovery.reports.listing import envelopes, terms

# Message bodies are not searched.
_READ = """
    SELECT task.id, task.created_at, task.status, concat_ws(' ', task.goal, task.key, text), steps.states,
        steps.destinations, steps.amounts, steps.operations
    FROM ledger_task task, LATERAL (
        SELECT
            string_agg(concat_ws(' ', operation.key, summary, array_to_string(resources, ' ')), ' ' ORDER BY position)
                AS text,
            array_agg(DISTINCT state) FILTER (WHERE NOT withdrawn) AS states,
            array_agg(DISTINCT name) || array_agg(DISTINCT name || ' ' || action) AS destinations,
            array_agg(ARRAY[amount, currency] ORDER BY position) FILTER (WHERE amount <> '') AS amounts,
            array_agg(operation.id ORDER BY position) AS operations
        FROM recovery_step step JOIN ledger_operation operation ON operation.id = step.operation_id
        JOIN ledger_destination destination ON destination.id = destination_id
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
    words: str
    destinations: list[str]
    amounts: list[Money]
    operation_ids: list[UUID]

    @cached_property
    def text(self) -> str:
        """What anyone may find it by. Its row shows the total of its amounts, so that is among them."""
        return terms.stored(self.words, amounts=[*self.amounts, *totals(self.amounts)], destinations=self.destinations)


def owners_texts(entries: Sequence[Entry], *, keep: bool = False) -> dict[UUID, str]:
    """By task, what an owner may also find it by. `keep` is that of `envelopes.of`."""
    found = envelopes.of([each for entry in entries for each in entry.operation_ids], keep=keep)
    words = {key: " ".join([envelope.subject, *envelope.names.values()]) for key, envelope in found.items()}
    return {entry.task_id: terms.stored(" ".join(words[each] for each in entry.operation_ids)) for entry in entries}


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
                state=reading.least_of(states or []),
                words=words,
                destinations=destinations or [],
                amounts=[Money.of(*each) for each in amounts or []],
                operation_ids=operations or [],
            )
            for task_id, created_at, status, words, states, destinations, amounts, operations in cursor.fetchall()
        ]
