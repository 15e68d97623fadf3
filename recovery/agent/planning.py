"""The agent layer's side of the engine's `Planning` protocol."""

from datetime import datetime

from ledger.models import Account, Operation, Status
from recovery.agent import control, interruptions, plan_validity
from recovery.agent.workspace import fetching

is_planned_by_model = plan_validity.is_planned_by_model
changes = plan_validity.changes
compare_sources = fetching.compare
note_lost_answer = interruptions.note_lost_answer


def has_sources_to_compare(operation: Operation) -> bool:
    return is_planned_by_model(operation) and fetching.fetched(operation.task_id).exists()


def note_denial(operation: Operation, *, by: Account, now: datetime) -> None:
    """A denial stops a task of fixed steps. A model is told, and goes on."""
    if not operation.task.finished and not is_planned_by_model(operation):
        control.finish(operation.task, Status.STOPPED, now, by=by, denied=operation)
