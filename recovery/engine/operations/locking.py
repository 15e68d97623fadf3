"""How to change an operation so that whoever waits for it is woken."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from ledger import clock
from ledger.locks import lock_operation
from ledger.models import Operation
from ledger.queries import compiled
from recovery.engine import grants
from recovery.engine.models import Step
from recovery.runtime import live
from recovery.runtime.wakeups import wake


@contextmanager
def locked_operation(operation_id: UUID, *, by_task: UUID | None = None) -> Iterator[tuple[Operation, datetime]]:
    """A transaction that holds the operation's locks, and commits a wake-up for each task that a change concerns.

    `by_task` is the task whose own worker makes the change, and so needs no waking.
    """
    with transaction.atomic():
        operation = lock_operation(operation_id)
        before, effects, waited_for = _standing(operation), operation.effects, operation.waiting_for
        yield operation, clock.now()
        if _standing(operation) != before:
            wake(task_id for task_id in _callers(operation.id) if task_id != by_task)
        if _standing(operation) != before or operation.waiting_for != waited_for:
            wake(operation.blocks.values_list("task_id", flat=True))
        if operation.effects < effects:
            grants.wake_those_asking(operation.task.grant)
        live.announce()


def _standing(operation: Operation) -> tuple[object, ...]:
    return operation.state, operation.outcome, operation.denied, operation.open


@compiled
def _callers(operation_id: UUID) -> QuerySet[Step, UUID]:
    return Step.objects.filter(operation=operation_id).values_list("task_id", flat=True)
