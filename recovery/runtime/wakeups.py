"""Having the agent loop look at a task, now or later. The sweeper publishes what is due."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from recovery.runtime.models import Wakeup


def wake(task_ids: Iterable[UUID]) -> None:
    """Has the agent loop look at these tasks once the transaction commits: after its current pass, if it is in one."""
    Wakeup.objects.bulk_create([Wakeup(task_id=task_id) for task_id in set(task_ids)], batch_size=1000)


def wake_at(task_id: UUID, moment: datetime) -> None:
    """Holds only until the task's next pass, which must ask again if it still has to wait."""
    Wakeup.objects.create(task_id=task_id, at=moment)


def due(now: datetime) -> QuerySet[Wakeup]:
    return Wakeup.objects.filter(at__lte=now)
