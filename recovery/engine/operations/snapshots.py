"""An operation and its surroundings, read in one statement and without a lock."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from psycopg.types.json import Jsonb

from ledger import sql, writes
from ledger.grants import coverage
from ledger.models import Attempt, Destination, DestinationVersion, Grant, GrantVersion, Operation, Task
from ledger.models.operations import BULKY


@dataclass(frozen=True)
class Surroundings:
    """What the rules need besides the operation. Where a `has_` is false, there is nothing more to read."""

    destination_version: DestinationVersion
    grant_version: GrantVersion
    """The newest that speaks for the whole grant."""
    is_paused: bool
    worker_is_present: bool
    """The worker that holds its task still has its presence lock."""
    has_neighbours: bool
    """Another operation that is unknown, delayed or denied may have a bearing on it."""
    has_waiters: bool
    """Another operation is blocked by it, or another task calls for it."""
    has_questions: bool
    """A person has been asked about it, at any time. Only then can there be decisions or an authorization."""
    has_model_call: bool
    """A model called for it, so it may have twins."""


@dataclass(frozen=True)
class Snapshot:
    operation: Operation
    """With its task, grant, destination, attempts and evidence."""
    now: datetime
    around: Surroundings
    _stamp: str
    _grant_used: tuple[int, dict[str, str]]
    _effects: int

    def at(self, now: datetime) -> "Snapshot":
        """For a later change that writes something, and so finds out whether the snapshot still holds."""
        return replace(self, now=now)

    def write(self, batch: writes.Batch) -> bool:
        """Takes the operation's locks and writes the batch, unless anything that was read has changed since."""
        operation, (operations, amounts) = self.operation, self._grant_used
        # Calls under one grant change its counters all the time. That matters only to one that counts against a limit.
        is_limited = operation.amount or coverage.terms_of(self.around.grant_version).max_operations is not None
        counters = (operations, Jsonb(amounts)) if is_limited and operation.effects != self._effects else (None, None)
        ids = operation.task_id, operation.task.grant_id, operation.id
        return batch.write("ledger_lock_if_unchanged($1, $2, $3, $4, $5, $6)", *ids, self._stamp, *counters)


_DESTINATION_VERSION = sql.Columns(DestinationVersion, "destination_version")
_GRANT_VERSION = sql.Columns(GrantVersion, "grant_version")
_TASK, _GRANT = sql.Columns(Task, "task", without=["goal"]), sql.Columns(Grant, "grant")
_DESTINATION, _ATTEMPT = sql.Columns(Destination, "destination"), sql.Columns(Attempt, "attempt")
_WHOLE, _BRIEF = sql.Columns(Operation, "operation"), sql.Columns(Operation, "operation", without=BULKY)

_AROUND = f"""
    {_DESTINATION_VERSION}, {_GRANT_VERSION}, around.is_paused, around.worker_is_present, around.has_neighbours,
    around.blocks_others
        OR (SELECT bool_or(task_id <> operation.task_id) FROM recovery_step WHERE operation_id = $1) IS TRUE,
    (SELECT count(*) > 0 FROM recovery_question WHERE operation_id = $1),
    (SELECT count(*) > 0 FROM recovery_actioncall WHERE operation_id = $1 AND is_origin)
"""
_FROM = """
    FROM ledger_surroundings($1) around
    JOIN ledger_operation operation ON operation.id = $1
    JOIN ledger_destinationversion destination_version ON destination_version.id = around.destination_version
    JOIN ledger_grantversion grant_version ON grant_version.id = around.grant_version
"""
_READ = {
    columns: f"""
        SELECT {columns}, {_TASK}, {_GRANT}, {_DESTINATION}, {_ATTEMPT}, {_AROUND}, ledger_now(), around::text,
            (SELECT count(*) FROM ledger_attempt WHERE operation_id = $1),
            (SELECT count(*) FROM ledger_evidence WHERE operation_id = $1)
        {_FROM}
        JOIN ledger_task task ON task.id = operation.task_id
        JOIN ledger_grant "grant" ON "grant".id = task.grant_id
        JOIN ledger_destination destination ON destination.id = operation.destination_id
        LEFT JOIN ledger_attempt attempt ON attempt.operation_id = $1 AND attempt.number = 1
    """
    for columns in (_WHOLE, _BRIEF)
}


def read(operation_id: UUID, *, with_message: bool = False) -> Snapshot:
    """Evidence, and attempts after the first, take a statement more each. The write notices if they have changed."""
    columns = _WHOLE if with_message else _BRIEF
    if not (rows := sql.run(_READ[columns], operation_id)):
        raise Operation.DoesNotExist
    operation = columns.take(row := iter(rows[0]))
    operation.task = _TASK.take(row)
    operation.task.grant = grant = _GRANT.take(row)
    operation.destination = _DESTINATION.take(row)
    first, around = _ATTEMPT.take_if_joined(row), _surroundings(row, operation)
    now, stamp, attempts, evidence = row
    if attempts == 1 and first and first.destination_version_id == around.destination_version.id:
        first.destination_version = around.destination_version
        operation.all_attempts = [first]
    else:
        operation.all_attempts = operation.all_attempts if attempts else []
    operation.all_evidence = operation.all_evidence if evidence else []
    return Snapshot(operation, now, around, stamp, (grant.operations_used, grant.amounts_used), operation.effects)


def surroundings(operation: Operation) -> Surroundings:
    (row,) = sql.run(f"SELECT {_AROUND} {_FROM}", operation.id)
    return _surroundings(iter(row), operation)


def _surroundings(row: Iterator[Any], operation: Operation) -> Surroundings:
    version, grant_version = _DESTINATION_VERSION.take(row), _GRANT_VERSION.take(row)
    version.destination = operation.destination
    return Surroundings(version, grant_version, *(next(row) for _ in range(6)))
