"""Which tasks a stretch of the chain of events concerns, for whatever is derived from the ledger in the background."""

from collections.abc import Sequence
from uuid import UUID

from django.db import connection

# An operation's event names only the task that runs it. The steps name every task that calls for it.
_TASKS = """
    WITH news AS (SELECT task_id, operation_id FROM ledger_event WHERE id = ANY(ARRAY({events})))
    SELECT task_id FROM news WHERE task_id IS NOT NULL
    UNION SELECT task_id FROM recovery_step WHERE operation_id = ANY(ARRAY(SELECT DISTINCT operation_id FROM news))
"""
_SEALED = "SELECT event_id FROM ledger_seal WHERE position > %s"
BETWEEN = _TASKS.format(events=f"{_SEALED} AND position <= %s")
SINCE = _TASKS.format(events=f"{_SEALED} UNION ALL SELECT event_id FROM ledger_unsealed")


def tasks_between(position: int, last: int) -> list[UUID]:
    return _read(BETWEEN, [position, last])


def tasks_since(position: int) -> list[UUID]:
    """For the rest of the chain, and for the events that are not in it yet."""
    return _read(SINCE, [position])


def _read(sql: str, values: Sequence[int]) -> list[UUID]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return [task_id for (task_id,) in cursor.fetchall()]
