"""Having the agent loop look at a task, now or later. The row is what counts, and the message only saves time."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from ledger import sql, writes
from recovery.runtime import publishing
from recovery.runtime.models import Wakeup


def wake(task_ids: Iterable[UUID], *, publish: bool = True) -> None:
    """Has the agent loop look at these tasks once the transaction commits: after its current pass, if it is in one."""
    rows = [Wakeup(task_id=task_id) for task_id in set(task_ids)]
    if len(rows) == 1:
        writes.insert(rows[0])  # which can join a batch
    elif rows:
        Wakeup.objects.bulk_create(rows, batch_size=1000)
    if publish:
        publishing.on_commit(publishing.RUN, [row.task_id for row in rows])


def wake_after_switch(task_ids: QuerySet[Any, UUID]) -> None:
    """For a switch that the transaction turns on. A task that is stored before that commits still finds it off."""
    wake(known := set(task_ids))
    transaction.on_commit(lambda: wake(set(task_ids.all()) - known), robust=True)


def wake_at(task_id: UUID, moment: datetime) -> None:
    """Holds only until the task's next pass, which must ask again if it still has to wait."""
    Wakeup.objects.create(task_id=task_id, at=moment)


def due(now: datetime) -> QuerySet[Wakeup]:
    return Wakeup.objects.filter(at__lte=now)


def use_up(task_id: UUID) -> bool:
    """Deletes all of a task's wake-ups if one of them is due, and says whether it did."""
    is_due = "(SELECT min(at) FROM recovery_wakeup WHERE task_id = $1) <= ledger_now()"
    return bool(sql.run(f"DELETE FROM recovery_wakeup WHERE task_id = $1 AND {is_due} RETURNING 1", task_id))
