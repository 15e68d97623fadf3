"""What each task adds to each day's counts, read from the ledger as it is now."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from typing import NamedTuple
from uuid import UUID

from django.db.models import BooleanField, Expression, ExpressionWrapper, F, Q
from django.db.models.expressions import RawSQL
from django.db.models.functions import TruncDate

from ledger import zones
from ledger.models import Attempt, Event, Role, Status, Task
from recovery.agent import reading
from recovery.engine.models import Step
from recovery.reports.outcomes import audit, harms, recoveries
from recovery.reports.outcomes.recoveries import Result


class Figure(StrEnum):
    """What is counted. Interruptions are too, each under its task's `Result`."""

    COMPLETED = "completed"  # tasks
    VERIFIED = "verified"
    VERIFIED_OUTSIDE = "verified_outside"
    INTERRUPTED = "interrupted"
    TASKS_RECOVERED = "tasks_recovered"
    SENT = "sent"  # operations
    DUPLICATE = "duplicate"
    POSSIBLE_DUPLICATE = "possible_duplicate"
    ATTEMPTS = "attempts"


class Key(NamedTuple):
    """A task that completes on two days is still one task in a period that covers both.

    So each day names the `previous` day on which the same thing was counted, and a period leaves out the days whose
    previous one it also covers.
    """

    day: date
    previous: date
    figure: str


@dataclass
class Contribution:
    counts: Counter[Key] = field(default_factory=Counter)
    last_breaks: dict[date, datetime] = field(default_factory=dict)
    volatile: bool = False

    def count_each(self, days: Iterable[date], figure: str) -> None:
        self.counts.update(Key(day, date.min, figure) for day in days)

    def count_once(self, days: Iterable[date], figures: dict[Figure, bool]) -> None:
        """For one thing that occurs on all these days, under those of the figures that apply to it."""
        previous = date.min
        for day in sorted(set(days)):
            self.counts.update(Key(day, previous, figure) for figure, applies in figures.items() if applies)
            previous = day


def of(task_ids: Collection[UUID]) -> dict[UUID, Contribution]:
    found = {task_id: Contribution() for task_id in task_ids}
    if found:
        tasks = among(found)
        _add_completions(found, tasks)
        _add_sends(found, tasks)
        _add_breaks(found, tasks)
    return found


def among(ids: Iterable[UUID]) -> RawSQL:
    """For `__in`, as one parameter: the ORM would spend longer on a long list than PostgreSQL does on the query."""
    return RawSQL("SELECT unnest(%s::uuid[])", ["{" + ",".join(map(str, ids)) + "}"])


def _add_completions(found: dict[UUID, Contribution], tasks: RawSQL) -> None:
    days: dict[UUID, list[date]] = defaultdict(list)
    for task_id, day in Event.objects.filter(task__in=tasks, name="task.completed").values_list("task", _day_of("at")):
        days[task_id].append(day)
    conditions = _columns(reading.verified(), Q(submitted_by__role=Role.AGENT, plan=None))
    for task_id, is_verified, is_outside in Task.objects.filter(id__in=tasks).values_list("id", *conditions):
        verified = {Figure.VERIFIED: is_verified, Figure.VERIFIED_OUTSIDE: is_verified and is_outside}
        found[task_id].count_once(days[task_id], {Figure.COMPLETED: True} | verified)


def _add_sends(found: dict[UUID, Contribution], tasks: RawSQL) -> None:
    sent = audit.that_may_have_arrived(Attempt.objects.filter(operation__task__in=tasks)).order_by()
    conditions = _columns(harms.DUPLICATE, harms.POSSIBLE_DUPLICATE)
    by_operation: dict[tuple[UUID, UUID, bool, bool], list[date]] = defaultdict(list)
    for row in sent.values_list(_day_of("began_at"), "operation__task", "operation", *conditions):
        by_operation[row[1:]].append(row[0])
    for (task_id, _, is_duplicate, may_be), days in by_operation.items():
        found[task_id].count_each(days, Figure.ATTEMPTS)
        figures = {Figure.SENT: True, Figure.DUPLICATE: is_duplicate, Figure.POSSIBLE_DUPLICATE: may_be}
        found[task_id].count_once(days, figures)


def _add_breaks(found: dict[UUID, Contribution], tasks: RawSQL) -> None:
    days: dict[UUID, list[date]] = defaultdict(list)
    for each in recoveries.breaks(Q(task__in=tasks), Q(operation__task__in=tasks)):
        days[each.task_id].append(day := zones.instance_day(each.at))
        found[each.task_id].last_breaks[day] = each.at
    if not days:
        return
    volatile = _volatile(days)  # before the results, or one that settled in between would keep its old result
    for task_id, result in recoveries.results(days).items():
        contribution = found[task_id]
        contribution.volatile = task_id in volatile
        contribution.count_each(days[task_id], result)
        figures = {Figure.INTERRUPTED: True, Figure.TASKS_RECOVERED: result == Result.RECOVERED}
        contribution.count_once(days[task_id], figures)


def _volatile(task_ids: Collection[UUID]) -> set[UUID]:
    """The completed tasks whose result can change without an event that concerns them.

    A review opens or closes an operation with no event. And a task that went on under newer terms of a standing grant
    is held against the limits that it started with, which the grant's other tasks use up too.
    """
    under_review = Q(operation__open=True) | Q(operation__review_at__isnull=False)
    steps = Step.objects.filter(under_review, task__in=task_ids, task__status=Status.COMPLETED)
    attempts = Attempt.objects.filter(operation__task__in=task_ids, operation__task__status=Status.COMPLETED)
    # As a filter, this would have PostgreSQL start from the standing grants and walk through all their attempts.
    is_newer = Q(grant_version__grant__standing=True, grant_version__created_at__gt=F("operation__task__created_at"))
    under_newer_terms = (task for task, newer in attempts.values_list("operation__task", *_columns(is_newer)) if newer)
    return {*steps.values_list("task", flat=True), *under_newer_terms}


def _day_of(column: str) -> TruncDate:
    return TruncDate(column, tzinfo=zones.of_instance())


def _columns(*conditions: Q) -> list[Expression]:
    return [ExpressionWrapper(each, BooleanField()) for each in conditions]
