"""Taking a task from a worker that is dead, frozen or cut off. Nothing else declares a worker's attempt interrupted.

An outside agent's attempt is given up by `outside.attempts.take_over`.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from ledger import clock, costs, journal, prices, tasks
from ledger.locks import lock_operations, lock_task
from ledger.models import Attempt, Subject, Task
from ledger.models.operations import AGENT
from ledger.tasks import Claim
from recovery.agent import history, interruptions
from recovery.agent.models import Fault
from recovery.runtime import live, presence, publishing, runner
from recovery.runtime.wakeups import wake

_CRASHED = "The process that ran it crashed or stopped responding."
_TRIES_TO_GIVE_UP = 10


def orphans(now: datetime) -> list[UUID]:
    # A sender that is a lease past its deadline is stuck, even though its heartbeat goes on.
    held = _held_tasks(now - presence.LEASE)
    alive = presence.live_identities() if held else ()
    return [task_id for task_id, worker, is_stuck in held if is_stuck or worker not in alive]


def _held_tasks(cutoff: datetime) -> list[tuple[UUID, int | None, bool]]:
    overdue = Attempt.objects.filter(operation__task=OuterRef("id"), ending="", deadline__lt=cutoff)
    return list(Task.objects.filter(worker__isnull=False).values_list("id", "worker", Exists(overdue)))


@transaction.atomic
def take_over(task_id: UUID, *, cause: str = _CRASHED, in_mid_send: str = "") -> list[UUID]:
    """Returns the operations that were in flight, which are now due for review. Doing it twice adds nothing."""
    # A worker that froze inside a transaction keeps its row locks for a while. Waiting for them would tie us up too.
    if not Task.objects.select_for_update(no_key=True, skip_locked=True).filter(id=task_id).exists():
        return []
    task, now = lock_task(task_id), clock.now()
    return _take_over(task, now, cause, in_mid_send) if task_id in orphans(now) else []


@contextmanager
def giving_up_on_error(claim: Claim) -> Iterator[None]:
    """A job that fails may be in mid-attempt. Its task is then taken over, exactly as if its process had died."""
    try:
        yield
    except BaseException:
        if runner.current and not any(_tries_to_give_up(claim) for _ in range(_TRIES_TO_GIVE_UP)):
            runner.current.heartbeat.abandon(claim.worker)  # which gives up the other tasks of this process too
        raise


def _tries_to_give_up(claim: Claim) -> bool:
    try:
        connection.close()  # it may be what failed
        give_up(claim)
    except Exception:
        time.sleep(0.5)
        return False
    return True


@transaction.atomic
def give_up(claim: Claim) -> None:
    """For the job that held the claim, and will send nothing more. Its process lives on."""
    with suppress(Task.DoesNotExist):  # the commit that would have stored it may be what failed
        task, now = lock_task(claim.task_id), clock.now()
        interrupted = _take_over(task, now, _CRASHED, "") if claim.holds(task) else []
        for operation in lock_operations(task, id__in=interrupted):
            journal.note_stopped(operation, operation.all_attempts[-1], now)


def _take_over(task: Task, now: datetime, cause: str, in_mid_send: str) -> list[UUID]:
    interruptions.note(task, Fault.WORKER, cause, now)
    costs.record_pass(task.id, task.fence, seconds=None, at=now, price=prices.in_force(Subject.WORKER, "", at=now))
    tasks.take_over(task)
    interrupted = lock_operations(task, attempts__ending="", attempts__worker__gt=AGENT)  # an agent's has its lease
    for operation in interrupted:
        assert operation.attempt_in_flight
        journal.interrupt(operation, operation.attempt_in_flight, now, summary=in_mid_send)
        journal.review_at(operation, now)
    history.note(history.all_steps(task.id), now)
    publishing.on_commit(publishing.RECONCILE, [operation.id for operation in interrupted])
    wake([task.id])
    live.announce()
    return [operation.id for operation in interrupted]
