"""One operation with all that an agent is told about it. Every call ends with this read, so its SQL is by hand."""

from uuid import UUID

from ledger import sql
from ledger.models import Account, Attempt, Destination, Evidence, Operation, Role, Task
from recovery.agent import reading
from recovery.agent.outside.progress import HOLDUPS, Holdups

_OPERATION, _TASK = (
    sql.Columns(Operation, "operation", without=["content"]),
    sql.Columns(Task, "task", without=["goal"]),
)
_DESTINATION = sql.Columns(Destination, "destination")
_ATTEMPT, _EVIDENCE = sql.Columns(Attempt, "attempt"), sql.Columns(Evidence, "evidence")
_READ = f"""
    SELECT {_OPERATION}, {_TASK}, {_DESTINATION}, {HOLDUPS} FROM ledger_operation operation
    JOIN ledger_task task ON task.id = operation.task_id
    JOIN ledger_destination destination ON destination.id = operation.destination_id
    WHERE operation.id = $1
"""
_ATTEMPTS = f"SELECT {_ATTEMPT} FROM ledger_attempt attempt WHERE operation_id = $1 ORDER BY number"
_ALL_EVIDENCE = f"SELECT {_EVIDENCE} FROM ledger_evidence evidence WHERE operation_id = $1 ORDER BY id"


def read(operation_id: UUID, viewer: Account) -> tuple[Operation, Holdups]:
    """Call it inside `reading.snapshot`. Its evidence comes with the bodies."""
    if not (rows := sql.run(_READ, operation_id)):
        raise Operation.DoesNotExist
    operation = _OPERATION.take(row := iter(rows[0]))
    operation.task, operation.destination = _TASK.take(row), _DESTINATION.take(row)
    if viewer.role == Role.AGENT and operation.task.submitted_by_id != viewer.id:
        reading.operations_for(viewer).only("id").get(id=operation_id)
    operation.all_attempts = _ATTEMPT.all(_ATTEMPTS, operation_id)
    operation.all_evidence = _EVIDENCE.all(_ALL_EVIDENCE, operation_id)
    attempts = {attempt.id: attempt for attempt in operation.all_attempts}
    for evidence in operation.all_evidence:
        evidence.attempt = attempts.get(evidence.attempt_id or 0)
    return operation, Holdups(*row)
