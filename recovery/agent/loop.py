"""One pass over a task: run the steps that its planner chooses, then let go. A task that waits holds no worker."""

import time
from collections.abc import Iterator
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from ledger import clock, costs, journal, logs, tasks
from ledger.locks import lock_operation, lock_operations, lock_task
from ledger.models import Finding, Operation, State, Status, Task
from ledger.queries import compiled
from ledger.tasks import Claim, Superseded
from recovery.agent import history
from recovery.agent.dialogue import plans
from recovery.agent.planners import fixed, model
from recovery.engine.models import Step
from recovery.engine.operations import sending
from recovery.engine.operations.shortcut import Shortcut
from recovery.runtime import live, stopping, wakeups
from recovery.runtime.models import Wakeup

# After this long a task goes to the back of the queue, so that a long one does not hold up others.
_PASS_SECONDS = 5
_IN_TURN_SECONDS = 0.5  # after which the send under way is the last, and the history catches up with the journal


def run(task_id: UUID, *, worker: int) -> None:
    if not stopping.is_asked() and (claim := take_up(task_id, worker)):
        started = time.monotonic()
        try:
            _pass(claim)
        except Superseded:
            wakeups.wake([task_id])  # whatever cut the pass short, its work is still to do
        _release(claim, seconds=time.monotonic() - started)


@transaction.atomic
def take_up(task_id: UUID, worker: int) -> Claim | None:
    """None if there is nothing to attend to, or another worker has the task."""
    task = _lock_if_free.first(task_id)
    if task is None or not _due_wakeup(task_id, clock.now()):
        return None
    task.wakeups.all().delete()
    if task.parked:
        return None
    if (task.denied_operation and not task.denied_operation.denied) or _is_disputed(task):
        tasks.resume(task)
    live.announce()
    return tasks.claim(task, worker=worker)


def _is_disputed(task: Task) -> bool:
    """It completed on another task's operation, and an owner has since said that its result is wrong."""
    disputed = task.steps.filter(operation__open=True, operation__evidence__finding=Finding.DISPUTED)
    return task.status == Status.COMPLETED and disputed.exists()


@compiled
def _lock_if_free(task_id: UUID) -> QuerySet[Task]:
    return Task.objects.select_for_update(no_key=True, skip_locked=True).filter(id=task_id, worker=None)


@compiled
def _due_wakeup(task_id: UUID, now: datetime) -> QuerySet[Wakeup]:
    return wakeups.due(now).filter(task=task_id)[:1]


def _pass(claim: Claim) -> None:
    planner, shortcut = model.moves if plans.exists(claim.task_id) else fixed.moves, Shortcut(claim)
    ends = time.monotonic() + _PASS_SECONDS
    for move in planner(claim):
        stopping.check()
        match move:
            case fixed.InTurn(steps):
                _run_in_turn(steps, claim, shortcut, ends=min(ends, time.monotonic() + _IN_TURN_SECONDS))
            case Step():
                _run(move, claim)
            case None if time.monotonic() > ends:
                wakeups.wake([claim.task_id])
                return
        logs.concern(task=claim.task_id)


def _run_in_turn(steps: Iterator[Step], claim: Claim, shortcut: Shortcut, *, ends: float) -> None:
    """Their results are stored together afterwards. If the worker dies first, the takeover stores them."""
    taken: list[Step] = []

    def operations() -> Iterator[Operation]:
        for step in steps:
            taken.append(step)
            yield step.operation
            if time.monotonic() > ends:
                return

    sending.advance_in_turn(operations(), claim, shortcut)
    if done := [step for step in taken if not step.operation.open]:
        history.catch_up(done, claim)


def _run(step: Step, claim: Claim) -> None:
    logs.concern(task=claim.task_id, operation=step.operation_id)
    if step.operation.open and (step.operation.task_id == claim.task_id or _adopt(step.operation, claim)):
        sending.advance(step.operation, claim)
    elif step.operation.open:
        with transaction.atomic():  # a change that is under way may not know of our step, and so would not wake us
            lock_operation(step.operation_id)
    history.catch_up([step], claim)


@transaction.atomic
def _adopt(operation: Operation, claim: Claim) -> bool:
    """Another task proposed this operation first. We run it only if that one has ended and left it undone."""
    if operation.state != State.NOT_STARTED or not operation.task.finished:
        return False
    # Both tasks before any grant, and in a fixed order.
    list(Task.objects.select_for_update(no_key=True).filter(id__in=[operation.task_id, claim.task_id]).order_by("id"))
    ours, theirs = Task.objects.get(id=claim.task_id), lock_task(operation.task_id)
    claim.check(ours)
    if not theirs.finished or ours.finished:
        return False
    left = lock_operations(theirs, id=operation.id, state=State.NOT_STARTED, denied=False)
    for each in left:
        journal.hand_over(each, ours)
    return bool(left)


@transaction.atomic
def _release(claim: Claim, *, seconds: float) -> None:
    task = lock_task(claim.task_id)
    costs.record_pass(task.id, claim.fence, seconds=seconds, at=clock.now())
    if claim.holds(task):
        tasks.release(task)
        live.announce()
