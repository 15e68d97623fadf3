"""The limit on how many actions outside its grant one agent may have waiting for an owner.

It takes no lock, so calls that arrive together, and tasks that no worker has reviewed yet, can pass it by a few.
"""

from datetime import datetime
from uuid import UUID

from ledger.errors import Forbidden
from ledger.grants import coverage
from ledger.models import Account, Change, Operation, Role, State, Task
from ledger.models.operations import BULKY
from recovery.engine.questions.models import Kind, Question

MOST_WAITING = 100  # more than anyone reads, and few enough to deny on one page


def limit_call(operation_id: UUID, *, by: Account) -> None:
    """For a new call that its grant does not cover. Raises `Forbidden` if the agent is at the limit."""
    # The operation exists if the same call was stored a moment ago, which makes this one a repeat.
    if _is_at_limit(by) and not Operation.objects.filter(id=operation_id).exists():
        raise _refusal(by)


def limit_task(task: Task) -> None:
    """For any new task, in the transaction that stores it. Raises `Forbidden` if it would add to its agent's flood."""
    if _is_at_limit(task.submitted_by) and _needs_authority(task, task.created_at, has_model=task.has_model):
        raise _refusal(task.submitted_by)


def _is_at_limit(account: Account) -> bool:
    if account.role != Role.AGENT:
        return False
    waiting = Question.objects.filter(
        closed_at=None, kind=Kind.AUTHORITY, task__submitted_by=account, operation__state=State.NOT_STARTED
    )
    return waiting[:MOST_WAITING].count() == MOST_WAITING


def _needs_authority(task: Task, now: datetime, *, has_model: bool) -> bool:
    base = coverage.base_version(task.grant)
    if has_model:  # its steps are not known yet
        return base.change != Change.ISSUED or coverage.terms_of(base).expires_at <= now
    # A step that repeats a known operation only links to it, and so is not among the task's own.
    new = task.operations.select_related("destination").defer(*BULKY)
    return any(any(coverage.gaps_in(task.grant, base, coverage.Need(operation=each, effects=1), now)) for each in new)


def _refusal(agent: Account) -> Forbidden:
    return Forbidden(
        f"No grant covers this, and {agent.name} already has {MOST_WAITING} or more such actions waiting for an owner. "
        "Nothing was stored or sent. Do not try again, under any key, until an owner has decided some of those. "
        "Calls inside the grant, and repeats of earlier calls, still work."
    )
