"""Whether each part of the instance is alive, and how much work waits."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db import Error as DatabaseError
from django.db.models import Count, Min

from ledger.models import Operation
from recovery.runtime import broker, presence, wakeups
from recovery.runtime.models import Job, Worker


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """What is due and waits for a worker. Redis holds only the head of it, and some of that twice."""

    size: int
    oldest: datetime | None


def check() -> dict[str, bool]:
    """Whether each part that work depends on is alive."""
    try:
        jobs, database = {worker.job for worker in presence.live_workers()}, True
    except DatabaseError:
        jobs, database = set(), False
    return {"database": database, "broker": broker.answers()} | {job.value: job in jobs for job in Job}


def backlogs(now: datetime) -> dict[Job, Backlog]:
    woken, due = wakeups.due(now).filter(task__worker=None), Operation.objects.filter(review_at__lte=now)
    return {
        Job.AGENT: Backlog(**woken.aggregate(size=Count("task", distinct=True), oldest=Min("at"))),
        Job.RECOVERY: Backlog(**due.aggregate(size=Count("id"), oldest=Min("review_at"))),
    }


def last_sweep(alive: Iterable[Worker]) -> datetime | None:
    return max(filter(None, (each.swept_at for each in alive)), default=None)
