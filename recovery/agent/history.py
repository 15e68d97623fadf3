"""A task's stored history: its steps, and the one result of each. Only its worker or a takeover writes it."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from ledger import clock, journal
from ledger.models import Attempt, Evidence, Finding, Operation, Source, State
from ledger.models.operations import BULKY_OF_OPERATION
from ledger.queries import Among, compiled, executed
from ledger.tasks import Claim
from recovery.agent.models import Mark, Result
from recovery.engine.models import Step
from recovery.runtime import live

_ANSWERS = (Finding.APPLIED, Finding.PENDING, Finding.PARTIAL, Finding.REFUSED)


def add_steps(task_id: UUID, operation_ids: Sequence[UUID], after: Sequence[Sequence[int]]) -> None:
    """All the steps of a new task, with the positions that each comes after."""
    rows = [{"operation_id": each.hex, "after": earlier} for each, earlier in zip(operation_ids, after, strict=True)]
    with executed(_ADD_STEPS, [task_id, json.dumps(rows)]):
        pass


_ADD_STEPS = """
    INSERT INTO recovery_step (task_id, position, operation_id, after)
    SELECT %s, ordinality - 1, operation_id, after
    FROM ROWS FROM (json_to_recordset(%s) AS (operation_id uuid, after integer[])) WITH ORDINALITY
"""


def steps(task_id: UUID) -> QuerySet[Step]:
    rows = Step.objects.filter(task=task_id).select_related("operation", "result")
    return rows.defer(*BULKY_OF_OPERATION)


@compiled
def all_steps(task_id: UUID) -> QuerySet[Step]:
    return steps(task_id)


@compiled
def steps_for(task_id: UUID, operation_ids: list[UUID]) -> QuerySet[Step]:
    return steps(task_id).filter(Among("operation", operation_ids))


@compiled
def _steps(task_id: UUID, step_ids: list[int]) -> QuerySet[Step]:
    return steps(task_id).filter(Among("id", step_ids))


def is_behind(step: Step) -> bool:
    result: Result | None = getattr(step, "result", None)
    if result is None:
        return step.operation.state != State.NOT_STARTED or step.operation.denied or step.operation.withdrawn
    return (result.mark, result.outcome) != (_mark(step.operation), step.operation.outcome)


def note(steps: Iterable[Step], now: datetime) -> None:
    """Brings the steps' results up to date with their operations. Needs the task's lock."""
    if not (behind := [step for step in steps if is_behind(step)]):
        return
    running = set(_running([step.operation_id for step in behind]))
    behind = [step for step in behind if step.operation_id not in running]
    answers = _answers_of([step.operation for step in behind])
    results = [
        Result(
            step=step,
            mark=_mark(step.operation),
            outcome=step.operation.outcome,
            evidence=answers.get(step.operation_id),
            at=now,
        )
        for step in behind
    ]
    revised = ["mark", "outcome", "evidence", "at"]
    Result.objects.bulk_create(results, update_conflicts=True, unique_fields=["step"], update_fields=revised)


@compiled
def _running(operation_ids: list[UUID]) -> QuerySet[Attempt, UUID]:
    in_flight = Attempt.objects.filter(Among("operation", operation_ids), ending="")
    return in_flight.order_by().values_list("operation", flat=True)


@transaction.atomic
def catch_up(steps: Sequence[Step], claim: Claim) -> None:
    """Reads the steps' operations again, and stores their results."""
    claim.lock()
    fresh = {step.id: step for step in _steps(claim.task_id, [step.id for step in steps])}
    note(fresh.values(), clock.now())
    for step in steps:
        step.operation = fresh[step.id].operation
        if result := getattr(fresh[step.id], "result", None):
            step.result = result
    live.announce()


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


def answer_of(operation: Operation) -> Evidence | None:
    """The destination's answer or, where that was lost, the record that a lookup found."""
    return _answers_of([operation]).get(operation.id)


def _answers_of(operations: Sequence[Operation]) -> dict[UUID, Evidence]:
    known = [each.id for each in operations if each.state in (State.RECORDED, State.CONFIRMED)]
    latest = {answer.operation_id: answer for answer in _answers(known)} if known else {}
    for lost in set(known) - latest.keys():
        latest |= {record.operation_id: record for record in journal.evidence_of(lost) if record.shows_record}
    return latest


@compiled
def _answers(operation_ids: list[UUID]) -> QuerySet[Evidence]:
    answers = Evidence.objects.filter(source=Source.ANSWER, finding__in=_ANSWERS, attempt__cleared_by="")
    return answers.filter(Among("operation", operation_ids)).defer("body")
