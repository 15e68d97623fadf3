"""What an owner, or the agent that submitted a task, changes while a model is at work on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.db import transaction
from pydantic import Field

from ledger import clock, events
from ledger.accounts import require_owner
from ledger.errors import Conflict, Forbidden
from ledger.inputs import NOT_BLANK, STORABLE, Input
from ledger.locks import lock_task
from ledger.models import Account, Task
from recovery.agent import checks
from recovery.agent.dialogue import plans
from recovery.agent.models import Correction
from recovery.agent.workspace import sources
from recovery.engine.reconcile import review
from recovery.runtime import live

MAX_CORRECTIONS = 100


class NewCorrection(Input):
    text: Annotated[str, Field(max_length=10_000), STORABLE, NOT_BLANK]


class NewRecipients(Input):
    recipients: sources.Recipients


def add(request: NewCorrection, *, task_id: UUID, by: Account) -> Correction:
    """It reaches the model with its next turn. Until then, and after, nothing planned before it is sent unasked."""
    require_owner(by)
    with _changing(task_id, by) as (task, now):
        number = task.corrections.count() + 1
        if number > MAX_CORRECTIONS:
            raise Conflict(f"A task takes {MAX_CORRECTIONS} corrections at most.")
        events.record("correction.added", task, by=by, number=number, sha256=events.sha256(request.text.encode()))
        return task.corrections.create(number=number, text=request.text, by=by, at=now)


def replace_source(request: sources.NewSource, *, task_id: UUID, by: Account) -> None:
    with _changing(task_id, by) as (task, now):
        sources.put(task, request.name, request, by=by, now=now)
        checks.reopen(task, request.name)


def replace_recipients(recipients: Sequence[str], *, task_id: UUID, by: Account) -> None:
    with _changing(task_id, by) as (task, now):
        sources.put_recipients(task, recipients, by=by, now=now)


def drop_waiting(task: Task) -> None:
    """Takes a locked task."""
    for correction in task.corrections.filter(turn=None, dropped=False):
        correction.dropped = True
        correction.save(update_fields=["dropped"])
        events.record("correction.dropped", task, number=correction.number)


@contextmanager
def _changing(task_id: UUID, by: Account) -> Iterator[tuple[Task, datetime]]:
    """The change commits together with the withdrawal of each question and decision that it outdates."""
    with transaction.atomic():
        task, now = lock_task(task_id), clock.now()
        if not task.answers_to(by):
            raise Forbidden("Only an owner, or the agent that submitted a task, can change it.")
        if not task.has_model:
            raise Conflict("This task has fixed steps, and no model to tell.")
        if not plans.may_go_on(task):
            raise Conflict(f"This task has already {task.status}.")
        yield task, now
        review.reconsider_all(task, now)
        live.announce()
