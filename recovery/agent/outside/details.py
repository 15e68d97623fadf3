"""One operation with all that an agent is told about it. Every call ends with this read, so its SQL is by hand."""

from dataclasses import dataclass
from uuid import UUID

from ledger import destinations as stored
from ledger import sql
from ledger.models import Account, Attempt, Evidence, Operation, Role, Task
from ledger.models.operations import BULKY
from recovery.agent import history, reading
from recovery.agent.outside.progress import HOLDUPS, Holdups

_OPERATION, _TASK = (
    sql.Columns(Operation, "operation", without=BULKY),
    sql.Columns(Task, "task", without=["goal"]),
)
_DESTINATION = stored.columns_for("operation.action")
_ATTEMPT, _EVIDENCE = sql.Columns(Attempt, "attempt"), sql.Columns(Evidence, "evidence")
# One row for each piece of evidence, and one for each attempt that has none. Only the first holds the arguments.
_READ = f"""
    SELECT {_ATTEMPT}, {_EVIDENCE}, {_OPERATION}, {_TASK}, {_DESTINATION}, {history.ANSWER},
        CASE WHEN row_number() OVER () = 1 THEN operation.arguments_json END, {HOLDUPS}
    FROM ledger_operation operation
    JOIN ledger_task task ON task.id = operation.task_id
    JOIN ledger_destination destination ON destination.id = operation.destination_id
    LEFT JOIN (
        (SELECT * FROM ledger_attempt WHERE operation_id = $1) attempt
        FULL JOIN (SELECT * FROM ledger_evidence WHERE operation_id = $1) evidence ON evidence.attempt_id = attempt.id
    ) ON true
    WHERE operation.id = $1
"""


@dataclass(frozen=True)
class Details:
    operation: Operation
    """With its task and destination. Its evidence comes with the bodies."""
    answer: Evidence | None
    holdups: Holdups


def read(operation_id: UUID, viewer: Account) -> Details:
    if not (rows := [iter(row) for row in sql.run(_READ, operation_id)]):
        raise Operation.DoesNotExist
    attempts, evidence = {}, {}
    for row in rows:
        if attempt := _ATTEMPT.take_if_joined(row):
            attempts[attempt.number] = attempt
        if found := _EVIDENCE.take_if_joined(row):
            evidence[found.id], found.attempt = found, attempt
    operation = _OPERATION.take(row := rows[0])
    operation.task, operation.destination = _TASK.take(row), _DESTINATION.take(row)
    if viewer.role == Role.AGENT and operation.task.submitted_by_id != viewer.id:
        reading.operations_for(viewer).only("id").get(id=operation_id)
    operation.all_attempts = [attempts[number] for number in sorted(attempts)]
    operation.all_evidence = [evidence[key] for key in sorted(evidence)]
    answer_id, operation.arguments_json, *holdups = row
    return Details(operation, evidence.get(answer_id), Holdups(*holdups))
