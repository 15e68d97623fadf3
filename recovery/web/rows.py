"""A task or a question as one row of a list. Any number of rows takes the same number of queries."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from ledger.grants.coverage import Gap
from ledger.models import Account, Operation, Outcome, State, Task
from ledger.models.operations import BULKY_OF_OPERATION
from recovery.agent import reading
from recovery.engine.questions.models import Question
from recovery.runtime import presence
from recovery.web import authority, words


@dataclass(frozen=True, kw_only=True)
class Row:
    task: Task
    state: State
    running: bool = False
    verified: bool = False
    is_reversed: bool = False
    possible_duplicate: bool
    authority: authority.Authority
    money: str
    since: datetime
    question: Question | None = None


def of_tasks(tasks: Sequence[Task], viewer: Account, now: datetime) -> list[Row]:
    authority.prefetch([task.grant for task in tasks])
    by_task = reading.operations_by_task(tasks)
    running = presence.running_operations(
        [each.id for found in by_task.values() for each in found if each.state == State.UNKNOWN]
    )
    return [
        Row(
            task=task,
            state=reading.least_certain(by_task[task.id]),
            running=reading.is_only_running(by_task[task.id], running),
            verified=reading.is_verified(task, by_task[task.id]),
            is_reversed=shows_reversed(by_task[task.id]),
            possible_duplicate=any(each.possible_duplicate for each in by_task[task.id]),
            authority=authority.describe(task.grant, viewer, now),
            money=words.total(by_task[task.id]),
            since=task.created_at,
        )
        for task in tasks
    ]


def shows_reversed(operations: Sequence[Operation]) -> bool:
    """A reversal is confirmed too, and a task that has one must not look as if all had gone well."""
    has_reversal = any(each.outcome == Outcome.REVERSED for each in operations)
    return has_reversal and reading.least_certain(operations) == State.CONFIRMED


def detailed(questions: QuerySet[Question]) -> QuerySet[Question]:
    """Oldest first, with all that `of_questions` reads."""
    related = questions.select_related("operation__destination", "task__grant__holder", "reminder")
    return related.defer(*BULKY_OF_OPERATION).order_by("asked_at", "id")


def in_detail(questions: Sequence[Question]) -> list[Question]:
    """The same questions in the same order, read again as `detailed` reads them. Call it inside their snapshot."""
    found = detailed(Question.objects.all()).in_bulk([each.id for each in questions])
    return [found[each.id] for each in questions]


def of_questions(questions: Sequence[Question], viewer: Account, now: datetime) -> list[Row]:
    authority.prefetch([question.task.grant for question in questions])
    requesting = reading.operations_by_task([each.task for each in questions if Gap.REQUESTED in each.gaps])
    return [
        Row(
            task=question.task,
            question=question,
            state=State(question.operation.state),
            possible_duplicate=question.operation.possible_duplicate,
            authority=authority.describe(question.task.grant, viewer, now),
            money=words.total(requesting.get(question.task_id) or [question.operation]),
            since=question.asked_at,
        )
        for question in questions
    ]
