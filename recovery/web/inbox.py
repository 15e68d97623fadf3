"""The home page: what needs a person, then the latest tasks."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q
from django.http import HttpResponse

from ledger import clock
from ledger.models import Account, Destination, Operation, State, Status, Task
from ledger.models.operations import BULKY
from recovery.agent import reading
from recovery.agent.dialogue.models import Endpoint
from recovery.agent.models import Interruption
from recovery.books import findings, schedules
from recovery.engine.questions import grouping
from recovery.engine.questions.grouping import Cause
from recovery.engine.questions.models import Question
from recovery.notify import status as notifications
from recovery.reports.listing.searching import Search
from recovery.web import groups, rows, task_list, words
from recovery.web.access import Request, page
from recovery.web.rendering import live_page

_LATEST_TASKS = 10
_MOST_OF_A_KIND = 200  # of questions, alarms and parked tasks; the oldest are shown, and the rest follow as they go
_FAILURES_SHOWN_FOR = timedelta(days=7)


@dataclass(frozen=True)
class Entry:
    """One question, or a group shown by its oldest."""

    row: rows.Row
    size: int
    state: State
    has_one_grant: bool
    title: str
    money: str


@page
def home(request: Request) -> HttpResponse:
    with reading.snapshot():
        now, tasks = clock.now(), reading.tasks_for(request.user)
        questions, later = rows.detailed(Question.objects.filter(closed_at=None)), Q(reminder__at__gt=now)
        asking = list(questions.exclude(later)[:_MOST_OF_A_KIND])
        alarms = Operation.objects.exclude(alarm="").defer(*BULKY).order_by("created_at")
        latest = rows.of_tasks(list(tasks[:_LATEST_TASKS]), request.user, now)
        context = {
            "asking": _entries(asking, request.user, now),
            "asking_shown": len(asking),
            "asking_count": questions.exclude(later).count(),
            "later": rows.of_questions(list(questions.filter(later)[:_MOST_OF_A_KIND]), request.user, now),
            "alarms": list(alarms[:_MOST_OF_A_KIND]),
            "parked": list(Task.objects.filter(parked=True).order_by("created_at")[:_MOST_OF_A_KIND]),
            "failed": rows.of_tasks(list(tasks.filter(id__in=_repairable(now))), request.user, now),
            "open_findings": findings.pressing().count(),
            "failed_comparisons": schedules.failing(),
            "rows": latest,
            "counts": task_list.counts(Search(), {}),
            "first_steps": {} if latest else _first_steps(),
            "now": now,
        }
        return live_page(request, "pages/inbox.html", context, title="Inbox")


def _repairable(now: datetime) -> list[UUID]:
    """The newest models' tasks that have lately failed."""
    lately = Interruption.objects.filter(at__gt=now - _FAILURES_SHOWN_FOR).values("task")
    failed = Task.objects.filter(id__in=lately, status=Status.FAILED, plan__isnull=False)
    return list(failed.order_by("-created_at", "-id").values_list("id", flat=True)[:_LATEST_TASKS])


def _entries(questions: list[Question], viewer: Account, now: datetime) -> list[Entry]:
    found = grouping.groups(questions)
    oldest = rows.of_questions([group.questions[0] for group in found], viewer, now)
    return [
        Entry(
            row=row,
            size=len(group.questions),
            state=reading.least_certain(each.operation for each in group.questions),
            has_one_grant=group.cause in (Cause.REQUEST, Cause.GRANT),
            title=groups.title(group),
            # A request's row already counts its whole task.
            money=row.money if group.cause == Cause.REQUEST else words.total(q.operation for q in group.questions),
        )
        for group, row in zip(found, oldest, strict=True)
    ]


def _first_steps() -> dict[str, bool]:
    return {
        "destination": Destination.objects.exists(),
        "model": Endpoint.objects.exists(),
        "channel": bool(notifications.summary().channels),
    }
