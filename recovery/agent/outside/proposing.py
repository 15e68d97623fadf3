"""One operation that an outside agent wants. It becomes a task of one step, under a standing grant."""

from concurrent import futures
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from pydantic import Field

from ledger import destinations as stored
from ledger import events, journal, proposals, sql, writes
from ledger.errors import Conflict, Forbidden
from ledger.grants import coverage
from ledger.inputs import NOT_BLANK, Input, Line, Name, Prose
from ledger.models import Account, Destination, DestinationVersion, Grant, GrantVersion, Operation, Outcome, State, Task
from ledger.models.tasks import ONE_OPERATION
from recovery.agent import loop, reading
from recovery.connectors.registry import KINDS
from recovery.engine import grants
from recovery.engine.models import Step
from recovery.engine.operations import proposing
from recovery.engine.operations.locking import change
from recovery.engine.reconcile import post_restore, review
from recovery.runtime import publishing, runner, stopping
from recovery.runtime.wakeups import wake

_SPENT = "names an operation that was refused or denied, and had no effect. Give corrected work a new key"

_DESTINATION, _VERSION = sql.Columns(Destination, "destination"), sql.Columns(DestinationVersion, "version")
_GRANT, _BASE = sql.Columns(Grant, "grant"), sql.Columns(GrantVersion, "base")
_CONTEXT = f"""
    SELECT {_DESTINATION}, {_VERSION}, ledger_now(), (SELECT identity FROM ledger_instance WHERE id = 1),
        EXISTS (SELECT FROM ledger_restore WHERE resumed_at IS NULL),
        EXISTS (SELECT FROM ledger_operation WHERE destination_id = destination.id AND key = $2)
    FROM ledger_destination destination JOIN ledger_destinationversion version ON destination_id = destination.id
    WHERE name = $1 ORDER BY number DESC LIMIT 1
"""
_STANDING_GRANTS = f"""
    SELECT {_GRANT}, {_BASE} FROM ledger_grant "grant" CROSS JOIN LATERAL (
        SELECT * FROM ledger_grantversion WHERE grant_id = "grant".id AND change <> 'authorized'
        ORDER BY number DESC LIMIT 1
    ) base
    WHERE holder_id = $1 AND standing
"""


class NewOperation(Input):
    key: Line
    destination: Name
    action: Name
    arguments: dict[str, Any]
    goal: Annotated[Prose, NOT_BLANK] | None = None
    standing_grant: UUID | None = Field(default=None, strict=False)


@dataclass(frozen=True)
class _Context:
    version: DestinationVersion
    now: datetime
    instance: UUID
    awaits_resume: bool
    """After a restore."""
    is_known: bool


def propose(request: NewOperation, *, by: Account, wait: float = 0) -> tuple[UUID, bool]:
    """Returns the operation's id and whether it is new. A repeat writes nothing, and so asks nobody."""
    context = _read_context(request)
    operation_id = proposals.operation_id(context.version.destination, request.key, context.instance)
    if not context.is_known:
        try:
            operation = _create(request, by, context)
        except IntegrityError:
            if not Operation.objects.filter(id=operation_id).exists():  # or it was proposed at the same moment
                raise
        else:
            start(operation, wait=wait)
            return operation_id, True
    # One refusal for both cases, or a guessed key would let another agent try arguments until they matched.
    digest = proposals.digest_of(request.action, request.arguments)
    if reading.operations_for(by).filter(id=operation_id, digest=digest).exists():
        return operation_id, False
    without_effect = Q(outcome=Outcome.REFUSED) | Q(denied=True, state=State.NOT_STARTED)
    if Operation.objects.filter(without_effect, id=operation_id, task__submitted_by=by).exists():
        raise Conflict(_SPENT, field="key")
    raise proposing.key_is_taken()


def create(request: NewOperation, by: Account) -> Operation:
    """Raises `IntegrityError` if the key is taken. Once it has committed, call `start`."""
    return _create(request, by, _read_context(request))


def start(operation: Operation, *, wait: float) -> None:
    """For a caller who waits, this process takes the task up itself, unless only the workers reach the destination."""
    kind, here = KINDS[operation.destination.kind], runner.current
    is_reachable = settings.WEB_SENDS and not (kind.sent_by_agent or kind.needs_workers_disk)
    if wait and is_reachable and here and not here.is_full and not stopping.is_asked():
        runner.release_connection()
        job = here.start(partial(loop.run_here, operation.task_id), task=operation.task_id)
        futures.wait([job], timeout=wait)
    else:
        change(operation.id, review.review)  # so that the first answer already has any question
        publishing.on_commit(publishing.RUN, [operation.task_id])


def standing_grants(holder: Account) -> QuerySet[Grant]:
    return Grant.objects.filter(holder=holder, standing=True)


def _read_context(request: NewOperation) -> _Context:
    for row in map(iter, sql.run(_CONTEXT, request.destination, request.key)):
        destination, version = _DESTINATION.take(row), _VERSION.take(row)
        version.destination = destination
        return _Context(version, *row)
    raise stored.no_such(request.destination)


def _create(request: NewOperation, by: Account, context: _Context) -> Operation:
    target = proposing.Target(context.version, context.instance)
    proposal = target.prepare(key=request.key, action=request.action, arguments=request.arguments)
    grant = _grant(request, proposal, by, context.now)
    goal = request.goal or f"{proposal.summary} ({request.key})"
    task = Task(key=f"{ONE_OPERATION}{proposal.id}", goal=goal, digest=proposal.digest, submitted_by=by, grant=grant)
    with writes.batched() as batch:
        writes.insert(task)
        events.record("task.submitted", task, by=by, key=task.key, grant=str(grant.id), steps=1)
        operation = journal.create(task, proposal, context.now)
        writes.insert(Step(task=task, position=0, operation=operation, after=[]))
        wake([task.id], publish=False)
    if context.awaits_resume:
        with transaction.atomic():
            batch.write()
            post_restore.doubt_if_too_early(task)
    else:
        batch.write()
    return operation


def _grant(request: NewOperation, proposal: proposals.Proposal, by: Account, now: datetime) -> Grant:
    """The one cited, or the nearest fit. This only chooses: it is Begin that enforces a grant."""
    if request.standing_grant:
        return grants.standing(request.standing_grant, by=by)
    draft = Operation(destination=proposal.version.destination, action=proposal.action, resources=proposal.resources)
    if money := proposal.money:
        draft.amount, draft.currency = str(money.amount), money.currency
    fits = []
    for row in map(iter, sql.run(_STANDING_GRANTS, by.id)):
        grant, base = _GRANT.take(row), _BASE.take(row)
        allowed = {(each.destination, each.action) for each in coverage.terms_of(base).allow}
        if (request.destination, request.action) in allowed:
            gaps = set(coverage.gaps_in(grant, base, coverage.Need(operation=draft, effects=1), now))
            fits.append(((not gaps & coverage.ENDED, -len(gaps), base.created_at), grant))
    if not fits:
        raise Forbidden(f"{by.name} has no standing grant to {request.action} through {request.destination}.")
    return max(fits, key=lambda fit: fit[0])[1]
