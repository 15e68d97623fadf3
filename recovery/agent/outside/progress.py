"""Where an operation stands, in the one word and the few sentences that an outside agent acts on. It only reads."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.urls import reverse

from ledger.models import Instance, Operation, Outcome, State, WaitingFor
from ledger.models.operations import BULKY
from recovery.agent.dialogue import results
from recovery.engine.questions.models import Question
from recovery.runtime.links import base_url

_LEAVE_IT = "Do not try it under another key. Ask about this key again later."


class OperationStatus(StrEnum):
    WORKING = "working"  # it will move on without anyone's help
    WAITING = "waiting"  # for a person
    READY = "ready"  # for the agent to begin its own tool
    DONE = "done"
    DENIED = "denied"
    FAILED = "failed"
    STOPPED = "stopped"


@dataclass(frozen=True, kw_only=True)
class Progress:
    status: OperationStatus
    message: str
    link: str


def of(operation_id: UUID) -> Progress:
    operation = _with_holdups().get(id=operation_id)
    status, question_id = _status(operation), operation.question_id  # type: ignore[attr-defined]
    page = reverse("question", args=[question_id]) if question_id else reverse("task", args=[operation.task_id])
    return Progress(status=status, message=_message(operation, status), link=base_url() + page)


def statuses(operation_ids: Collection[UUID]) -> dict[UUID, OperationStatus]:
    """In one query, however many there are."""
    return {each.id: _status(each) for each in _with_holdups().filter(id__in=operation_ids)}


def _with_holdups() -> QuerySet[Operation]:
    asked = Question.objects.filter(Q(operation=OuterRef("id")) | Q(operation=OuterRef("blocked_by")), closed_at=None)
    operations = Operation.objects.select_related("task").defer(*BULKY, "task__goal")
    return operations.annotate(
        question_id=Subquery(asked.values("id")[:1]), paused=Exists(Instance.objects.filter(paused=True))
    )


def _status(operation: Operation) -> OperationStatus:
    unsent = operation.state == State.NOT_STARTED
    if operation.denied and operation.state != State.CONFIRMED:
        return OperationStatus.DENIED
    if operation.outcome in (Outcome.REFUSED, Outcome.REVERSED):
        return OperationStatus.FAILED
    if operation.outcome == Outcome.APPLIED and (operation.state == State.CONFIRMED or not operation.open):
        return OperationStatus.DONE
    if operation.withdrawn or (unsent and operation.task.finished):
        return OperationStatus.STOPPED
    if operation.question_id or operation.task.parked:  # type: ignore[attr-defined]
        return OperationStatus.WAITING
    if operation.paused and (unsent or operation.waiting_for == WaitingFor.AGENT):  # type: ignore[attr-defined]
        return OperationStatus.WAITING
    return OperationStatus.READY if operation.waiting_for == WaitingFor.AGENT else OperationStatus.WORKING


def _message(operation: Operation, status: OperationStatus) -> str:
    if status == OperationStatus.STOPPED:
        return "Its task was stopped, and nothing was sent."
    if status == OperationStatus.READY:
        return "It may be begun."
    if status == OperationStatus.WORKING and operation.attempts.filter(ending="").exists():
        return f"It is being sent. {_LEAVE_IT}"
    meaning = results.meaning(operation, leave_it=_LEAVE_IT)
    if status == OperationStatus.WAITING and "waits for the owner" not in meaning:
        return f"It waits for the owner. {meaning}"
    return meaning
