"""A task's stored history: its steps, and the one result of each. Only its worker or a takeover writes it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from ledger import clock, sql
from ledger.models import Evidence, Finding, Operation, Source, State
from ledger.models.operations import BULKY, BULKY_OF_OPERATION
from ledger.tasks import Claim
from recovery.agent.models import Mark, Result
from recovery.engine.models import Step
from recovery.runtime import live

_ANSWERS = (Finding.APPLIED, Finding.PENDING, Finding.PARTIAL, Finding.REFUSED)
_STEP, _OPERATION = sql.Columns(Step, "step"), sql.Columns(Operation, "operation", without=BULKY)
_RESULT, _EVIDENCE = sql.Columns(Result, "result"), sql.Columns(Evidence, "evidence", without=["body"])

_ADD_STEPS = """
    INSERT INTO recovery_step (task_id, position, operation_id, after)
    SELECT $1, ordinality - 1, operation_id, after
    FROM ROWS FROM (json_to_recordset($2) AS (operation_id uuid, after integer[])) WITH ORDINALITY
"""
# OFFSET 0 keeps each of these a lookup by index, however small the tables were when the plan was made.
_ALL_STEPS = f"""
    SELECT {_STEP}, {_OPERATION}, {_RESULT} FROM recovery_step step
    CROSS JOIN LATERAL (SELECT * FROM ledger_operation WHERE id = step.operation_id OFFSET 0) operation
    LEFT JOIN LATERAL (SELECT * FROM recovery_result WHERE step_id = step.id OFFSET 0) result ON true
    WHERE step.task_id = $1 ORDER BY position
"""
_ANSWERS_AND_RECORDS = f"""
    SELECT {_EVIDENCE}, (SELECT cleared_by FROM ledger_attempt WHERE id = evidence.attempt_id)
    FROM unnest($1::uuid[]) wanted
    CROSS JOIN LATERAL (SELECT * FROM ledger_evidence WHERE operation_id = wanted ORDER BY id OFFSET 0) evidence
"""
_STORE = """
    INSERT INTO recovery_result (step_id, mark, outcome, evidence_id, at)
    SELECT step, mark, outcome, evidence, $2
    FROM json_to_recordset($1) AS (step bigint, operation uuid, mark text, outcome text, evidence bigint)
    WHERE (SELECT count(*) FROM ledger_attempt WHERE operation_id = operation AND ending = '') = 0
    ON CONFLICT (step_id) DO UPDATE
    SET (mark, outcome, evidence_id, at) = (excluded.mark, excluded.outcome, excluded.evidence_id, excluded.at)
    RETURNING step_id, id
"""


def add_steps(task_id: UUID, operation_ids: Sequence[UUID], after: Sequence[Sequence[int]]) -> None:
    """All the steps of a new task, with the positions that each comes after."""
    rows = [{"operation_id": each.hex, "after": earlier} for each, earlier in zip(operation_ids, after, strict=True)]
    sql.run(_ADD_STEPS, task_id, json.dumps(rows))


def steps(task_id: UUID) -> QuerySet[Step]:
    return Step.objects.filter(task=task_id).select_related("operation", "result").defer(*BULKY_OF_OPERATION)


def all_steps(task_id: UUID) -> list[Step]:
    """With their operations. It is several times as quick as `steps`."""
    return [step for step, _ in _with_results(task_id)]


def steps_for(task_id: UUID, operation_ids: list[UUID]) -> list[Step]:
    return list(steps(task_id).filter(operation__in=operation_ids))


def note(steps: Iterable[Step], now: datetime) -> None:
    """Brings the steps' results up to date with their operations. Needs the task's lock."""
    _store([step for step in steps if _is_behind(step.operation, getattr(step, "result", None))], now)


def note_all(task_id: UUID, now: datetime) -> list[Step]:
    """`note`, for all of a task's steps, which it returns."""
    found = list(_with_results(task_id))
    _store([step for step, result in found if _is_behind(step.operation, result)], now)
    return [step for step, _ in found]


@transaction.atomic
def catch_up(behind: Sequence[Step], claim: Claim) -> None:
    """Reads the steps' operations again, and stores their results."""
    claim.lock()
    fresh = steps(claim.task_id).in_bulk([step.id for step in behind])
    note(fresh.values(), clock.now())
    for step in behind:
        step.operation = fresh[step.id].operation
        if result := getattr(fresh[step.id], "result", None):
            step.result = result
    live.announce()


def answer_among(operation: Operation, evidence: Iterable[tuple[Evidence, str | None]]) -> Evidence | None:
    """The destination's answer or, where that was lost, the record that a lookup found.

    The evidence is oldest first, each with its attempt's `cleared_by`.
    """
    answer = record = None
    for each, cleared_by in evidence:
        answer = each if each.source == Source.ANSWER and each.finding in _ANSWERS and not cleared_by else answer
        record = each if each.shows_record else record
    return (answer or record) if operation.state in (State.RECORDED, State.CONFIRMED) else None


def _with_results(task_id: UUID) -> Iterator[tuple[Step, Result | None]]:
    for row in map(iter, sql.run(_ALL_STEPS, task_id)):
        step = _STEP.take(row)
        step.operation = _OPERATION.take(row)
        yield step, _RESULT.take_if_joined(row)


def _is_behind(operation: Operation, result: Result | None) -> bool:
    if result is None:
        return operation.state != State.NOT_STARTED or operation.denied or operation.withdrawn
    return (result.mark, result.outcome) != (_mark(operation), operation.outcome)


def _store(steps: Sequence[Step], now: datetime) -> None:
    """Leaves out any whose operation is being sent."""
    if not steps:
        return
    evidence: dict[UUID, list[tuple[Evidence, str | None]]] = {step.operation_id: [] for step in steps}
    for row in map(iter, sql.run(_ANSWERS_AND_RECORDS, list(evidence))):
        found = _EVIDENCE.take(row)
        evidence[found.operation_id].append((found, next(row)))
    answers = {step.id: answer_among(step.operation, evidence[step.operation_id]) for step in steps}
    rows = [
        {"step": step.id, "operation": step.operation_id.hex, "mark": _mark(step.operation)}
        | {"outcome": step.operation.outcome, "evidence": getattr(answers[step.id], "id", None)}
        for step in steps
    ]
    stored = dict(sql.run(_STORE, json.dumps(rows), now))
    for step in (step for step in steps if step.id in stored):
        said = {"mark": _mark(step.operation), "outcome": step.operation.outcome, "evidence": answers[step.id]}
        step.result = Result(id=stored[step.id], at=now, **said)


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
