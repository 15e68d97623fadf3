"""Whether each part of the instance is alive, and how much work waits."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import Error as DatabaseError
from django.db import OperationalError, connection, transaction
from django.db.models import Count, Min, QuerySet

from ledger import clock
from ledger.models import Operation
from recovery.runtime import broker, presence, wakeups
from recovery.runtime.models import BACKGROUND, Job, Wakeup, Worker

LATE = timedelta(seconds=30)


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """What is due and waits for a worker. Redis holds only the head of it, and some of that twice."""

    size: int
    oldest: datetime | None


def check() -> dict[str, bool]:
    """Whether each part that work depends on is alive and does its job."""
    try:
        jobs, database = _working_jobs(), _can_store()
    except DatabaseError:
        jobs, database = set(), False
    return {"database": database, "broker": broker.answers()} | {job.value: job in jobs for job in BACKGROUND}


def _working_jobs() -> set[str]:
    """Leaves out a queue whose work has long been due while none of its workers has taken any."""
    alive, now = presence.live_workers(), clock.now()
    lately = {worker.job for worker in alive if now - worker.worked_at < LATE}
    waiting = {Job.AGENT: _woken(now - LATE), Job.RECOVERY: _due(now - LATE)}
    return {worker.job for worker in alive} - {
        job for job, rows in waiting.items() if job not in lately and rows.exists()
    }


def _can_store() -> bool:
    """Has PostgreSQL spill some rows to a temporary file. A small write would still fit on a disk that is full."""
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL work_mem = '64kB'; SELECT count(*) FROM generate_series(1, 10000)")
    except OperationalError:
        return False
    return True


def _woken(by: datetime) -> QuerySet[Wakeup]:
    return wakeups.due(by).filter(task__worker=None)


def _due(by: datetime) -> QuerySet[Operation]:
    return Operation.objects.filter(review_at__lte=by)


def backlogs(now: datetime) -> dict[Job, Backlog]:
    woken, due = _woken(now), _due(now)
    return {
        Job.AGENT: Backlog(**woken.aggregate(size=Count("task", distinct=True), oldest=Min("at"))),
        Job.RECOVERY: Backlog(**due.aggregate(size=Count("id"), oldest=Min("review_at"))),
    }


def last_sweep(alive: Iterable[Worker]) -> datetime | None:
    return max(filter(None, (each.swept_at for each in alive)), default=None)
