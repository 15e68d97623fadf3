"""The end of a pass: its cost, the results of fixed steps, the end of their task if it has come, and letting go."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import transaction

from ledger import costs, prices, sql, tasks, writes
from ledger.locks import lock_task_alone
from ledger.models import Price, Task
from ledger.tasks import Claim
from recovery.agent import history
from recovery.agent.planners import fixed
from recovery.engine.models import Step
from recovery.runtime import live, publishing

_TASK, _PRICE = sql.Columns(Task, "task", without=["goal"]), sql.Columns(Price, "price")
_READ = f"""
    SELECT {_TASK}, {_PRICE}, now, ledger_task_stamp($1),
        (SELECT min(at) FROM recovery_wakeup WHERE task_id = $1) <= now
    FROM ledger_now() now JOIN ledger_task task ON task.id = $1 {prices.JOIN_WORKER_PRICE}
"""


@dataclass(frozen=True)
class _Snapshot:
    task: Task
    steps: list[history.Standing]
    price: Price | None
    now: datetime
    stamp: str = ""
    is_woken: bool | None = None


def release(claim: Claim, *, seconds: float, is_through: bool) -> None:
    """`is_through` says that the planner came to an end. As `locking.change` does, it tries first without a lock."""
    seen = _read(claim.task_id)
    with suppress(writes.NeedsTransaction):
        with writes.batched() as batch:
            _release(seen, claim, seconds, is_through)
        if batch.write("ledger_lock_task_if_unchanged($1, $2)", claim.task_id, seen.stamp):
            return
    with transaction.atomic():
        lock_task_alone(claim.task_id)
        _release(_read(claim.task_id), claim, seconds, is_through)


def release_answered(step: Step, now: datetime, *, seconds: float, price: Price | None) -> None:
    """`release`, inside the change that records the answer to a task's only step, in the task's first pass."""
    task, standing = step.operation.task, history.note_answer(step, now)
    _release(_Snapshot(task, [standing], price, now), Claim.of(task), seconds, is_through=True)


def end_unclaimed(step: Step, now: datetime) -> None:
    """Ends a task that no worker has ever held, inside the change that records the answer to its only step."""
    history.note_answer(step, now)
    fixed.conclude(step.operation.task, [step], now)


def _read(task_id: UUID) -> _Snapshot:
    task = _TASK.take(row := iter(sql.run(_READ, task_id)[0]))
    return _Snapshot(task, [] if task.has_model else history.all_steps(task_id), _PRICE.take_if_joined(row), *row)


def _release(seen: _Snapshot, claim: Claim, seconds: float, is_through: bool) -> None:
    task, now = seen.task, seen.now
    costs.record_pass(task.id, claim.fence, seconds=seconds, at=now, price=seen.price)
    if not claim.holds(task):
        return
    history.note(seen.steps, now)
    if is_through and not task.has_model:
        fixed.conclude(task, [each.step for each in seen.steps], now)
    tasks.release(task)
    if seen.is_woken:  # a message that came while the task was held has been dropped
        publishing.on_commit(publishing.RUN, [task.id])
    live.announce()
