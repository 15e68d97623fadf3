"""Row locks, always in one order: task, grant, operation. Call these inside a transaction.

They are FOR NO KEY UPDATE, so they block no one who only adds a row that refers to a locked one.
"""

from uuid import UUID

from django.db import connection, transaction

from ledger import destinations as stored
from ledger import sql
from ledger.models import Grant, Operation, Task
from ledger.models.operations import BULKY

_TASK, _GRANT = sql.Columns(Task, "task"), sql.Columns(Grant, "grant")
_OPERATION, _DESTINATION = sql.Columns(Operation, "operation", without=BULKY), stored.columns_for("operation.action")
_LOCK_OPERATION = f"""
    SELECT {_OPERATION}, {_DESTINATION}
    FROM ledger_operation operation JOIN ledger_destination destination ON destination.id = operation.destination_id
    WHERE operation.id = $1 AND operation.task_id = $2 FOR NO KEY UPDATE OF operation
"""


def lock_grant(grant_id: UUID) -> Grant:
    grant = _GRANT.one(f'SELECT {_GRANT} FROM ledger_grant "grant" WHERE id = $1 FOR NO KEY UPDATE', grant_id)
    assert connection.in_atomic_block
    return grant


def lock_task_alone(task_id: UUID) -> Task:
    """Enough to keep its operations from changing. Many tasks may share a grant, and would queue for that lock."""
    assert connection.in_atomic_block
    return _TASK.one(f"SELECT {_TASK} FROM ledger_task task WHERE id = $1 FOR NO KEY UPDATE", task_id)


def lock_task_if_free(task_id: UUID) -> Task | None:
    """`lock_task_alone`, unless a worker holds the task or anyone has it locked."""
    free = f"SELECT {_TASK} FROM ledger_task task WHERE id = $1 AND worker IS NULL FOR NO KEY UPDATE SKIP LOCKED"
    return next(iter(_TASK.all(free, task_id)), None)


def lock_task(task_id: UUID) -> Task:
    """Locks the task and its grant."""
    task = lock_task_alone(task_id)
    task.grant = lock_grant(task.grant_id)
    return task


def lock_operation(operation_id: UUID) -> Operation:
    """Locks the operation, the task that runs it and that task's grant."""
    while runner := sql.run("SELECT task_id FROM ledger_operation WHERE id = $1", operation_id):
        with transaction.atomic():
            task = lock_task(runner[0][0])
            for row in map(iter, sql.run(_LOCK_OPERATION, operation_id, task.id)):
                operation = _OPERATION.take(row)
                operation.task, operation.destination = task, _DESTINATION.take(row)
                return operation
            # It was handed over while we waited. Let go of this task and grant, or the next would be out of order.
            transaction.set_rollback(True)
    raise Operation.DoesNotExist


def keep_open(operation_id: UUID) -> bool:
    """Keeps another task's operation from closing until we commit, or says that it has closed.

    It is for one whose grant we hold. The write that closes an operation is the one that takes no lock on the grant.
    """
    return bool(sql.run("SELECT 1 FROM ledger_operation WHERE id = $1 AND open FOR SHARE", operation_id))


def lock_operations(task: Task, **conditions: object) -> list[Operation]:
    """Locks those operations of a locked task that meet the conditions."""
    operations = task.operations.filter(**conditions).select_related("destination").defer(*BULKY)
    return list(operations.select_for_update(no_key=True, of=["self"]).order_by("id"))
