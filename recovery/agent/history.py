"""A task's stored history: its steps, and the one result of each. Only its worker or a takeover writes it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from ledger import clock, sql, writes
from ledger.models import Operation, State
from ledger.models.operations import BULKY, BULKY_OF_OPERATION
from ledger.tasks import Claim
from recovery.agent.models import Mark, Result
from recovery.engine.models import Step
from recovery.runtime import live

_STEP, _RESULT = sql.Columns(Step, "step"), sql.Columns(Result, "result")
_OPERATION = sql.Columns(Operation, "operation", without=BULKY)

ANSWER = """(
    SELECT said.id FROM ledger_evidence said
    WHERE said.operation_id = operation.id AND operation.state IN ('recorded', 'confirmed') AND CASE said.source
        WHEN 'answer' THEN said.finding IN ('applied', 'pending', 'partial', 'refused')
            AND (SELECT cleared_by FROM ledger_attempt WHERE id = said.attempt_id) = ''
        ELSE said.source IN ('lookup', 'webhook') AND said.finding NOT IN ('absent', 'cannot_tell')
    END
    ORDER BY said.source = 'answer' DESC, said.id DESC LIMIT 1
)"""
"""The id of the evidence that is `operation`'s answer or, where that was lost, of the record that was found."""

_ADD_STEPS = """
    INSERT INTO recovery_step (task_id, position, operation_id, after)
    SELECT $1, ordinality - 1, operation_id, after
    FROM ROWS FROM (json_to_recordset($2) AS (operation_id uuid, after integer[])) WITH ORDINALITY
"""
# OFFSET 0 keeps each of these a lookup by index, however small the tables were when the plan was made.
_STEPS = f"""
    SELECT {_STEP}, {_OPERATION}, {_RESULT}, {ANSWER},
        (SELECT bool_or(ending = '') FROM ledger_attempt WHERE operation_id = operation.id) IS TRUE
    FROM recovery_step step
    CROSS JOIN LATERAL (SELECT * FROM ledger_operation WHERE id = step.operation_id OFFSET 0) operation
    LEFT JOIN LATERAL (SELECT * FROM recovery_result WHERE step_id = step.id OFFSET 0) result ON true
"""


@dataclass(frozen=True)
class Standing:
    """A step with its operation, and what it takes to bring its result up to date."""

    step: Step
    result: Result | None
    answer_id: int | None
    is_being_sent: bool


def add_steps(task_id: UUID, operation_ids: Sequence[UUID], after: Sequence[Sequence[int]]) -> None:
    """All the steps of a new task, with the positions that each comes after."""
    rows = [{"operation_id": each.hex, "after": earlier} for each, earlier in zip(operation_ids, after, strict=True)]
    sql.run(_ADD_STEPS, task_id, json.dumps(rows))


def steps(task_id: UUID) -> QuerySet[Step]:
    return Step.objects.filter(task=task_id).select_related("operation", "result").defer(*BULKY_OF_OPERATION)


def all_steps(task_id: UUID) -> list[Standing]:
    return _read(f"{_STEPS} WHERE step.task_id = $1 ORDER BY position", task_id)


def steps_for(task_id: UUID, operation_ids: list[UUID]) -> list[Step]:
    return list(steps(task_id).filter(operation__in=operation_ids))


def note(standings: Iterable[Standing], now: datetime) -> list[Result]:
    """Brings the steps' results up to date with their operations. They must have been read under the task's lock."""
    behind = [each for each in standings if _is_behind(each.step.operation, each.result) and not each.is_being_sent]
    results = [
        Result(step=step, mark=_mark(step.operation), outcome=step.operation.outcome, evidence_id=answer_id, at=now)
        for step, answer_id in ((each.step, each.answer_id) for each in behind)
    ]
    if [each.result for each in behind] == [None]:
        writes.insert(results[0])  # which can join a batch
    elif results:
        revised = ["mark", "outcome", "evidence", "at"]
        Result.objects.bulk_create(results, update_conflicts=True, unique_fields=["step"], update_fields=revised)
    return results


def note_answer(step: Step, now: datetime) -> Standing:
    """The first result of a step, inside the change that has just recorded its answer."""
    operation, answer = step.operation, step.operation.all_evidence[-1]
    writes.insert(
        result := sql.new(Result, step=step, mark=_mark(operation), outcome=operation.outcome, evidence=answer, at=now)
    )
    return Standing(step, result, answer.id, is_being_sent=False)


def refresh(stale: Sequence[Step], now: datetime) -> None:
    """Reads the steps' operations again, and stores their results. Needs the task's lock."""
    by_id = {step.id: step for step in stale}
    found = _read(f"{_STEPS} WHERE step.id = ANY($1::bigint[])", list(by_id)) if by_id else []
    revised = {result.step_id: result for result in note(found, now)}
    for each in found:
        by_id[each.step.id].operation = each.step.operation
        if result := revised.get(each.step.id, each.result):
            by_id[each.step.id].result = result


@transaction.atomic
def catch_up(stale: Sequence[Step], claim: Claim) -> None:
    claim.lock()
    refresh(stale, clock.now())
    live.announce()


def _read(statement: str, wanted: object) -> list[Standing]:
    found = []
    for row in map(iter, sql.run(statement, wanted)):
        step = _STEP.take(row)
        step.operation = _OPERATION.take(row)
        found.append(Standing(step, _RESULT.take_if_joined(row), *row))
    return found


def _is_behind(operation: Operation, result: Result | None) -> bool:
    if result is None:
        return operation.state != State.NOT_STARTED or operation.denied or operation.withdrawn
    return (result.mark, result.outcome) != (_mark(operation), operation.outcome)


def _mark(operation: Operation) -> str:
    match State(operation.state):
        case State.NOT_STARTED:
            return Mark.DENIED if operation.denied else Mark.NO_EFFECT
        case State.UNKNOWN:
            return Mark.UNKNOWN
        case State.RECORDED:
            return Mark.UNCONFIRMED
        case State.CONFIRMED:
            return ""
