"""One operation that an outside agent wants. It becomes a task of one step, under a standing grant."""

from concurrent import futures
from contextlib import nullcontext, suppress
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
from ledger import events, journal, proposals, sql, tasks, writes
from ledger.errors import Conflict, Forbidden
from ledger.grants import coverage
from ledger.grants.coverage import Gap
from ledger.inputs import NOT_BLANK, Input, Line, Name, Prose
from ledger.models import Account, Destination, DestinationVersion, Grant, GrantVersion, Operation, Outcome, State, Task
from ledger.models.tasks import ONE_OPERATION
from ledger.tasks import Claim
from recovery.agent import flooding, loop, reading, takeover
from recovery.connectors.registry import KINDS
from recovery.engine import grants
from recovery.engine.models import Step
from recovery.engine.operations import proposing, snapshots
from recovery.engine.operations.locking import change
from recovery.engine.reconcile import post_restore, review
from recovery.runtime import publishing, runner, shares, stopping
from recovery.runtime.presence import NoPresence
from recovery.runtime.wakeups import wake

_SPENT = "names an operation that was refused or denied, and had no effect. Give corrected work a new key"

_DESTINATION, _VERSION = sql.Columns(Destination, "destination"), sql.Columns(DestinationVersion, "version")
_GRANT, _BASE = sql.Columns(Grant, "grant"), sql.Columns(GrantVersion, "base")
# One row for each standing grant of the agent.
_CONTEXT = f"""
    SELECT {_GRANT}, {_BASE}, {_DESTINATION}, {_VERSION}, ledger_now(),
        (SELECT identity FROM ledger_instance WHERE id = 1),
        EXISTS (SELECT FROM ledger_restore WHERE resumed_at IS NULL),
        EXISTS (SELECT FROM ledger_operation WHERE destination_id = destination.id AND key = $3)
    FROM ledger_destination destination
    CROSS JOIN LATERAL (
        SELECT * FROM ledger_destinationversion WHERE destination_id = destination.id ORDER BY number DESC LIMIT 1
    ) version
    LEFT JOIN ledger_grant "grant" ON holder_id = $2 AND standing
    LEFT JOIN LATERAL (
        SELECT * FROM ledger_grantversion WHERE grant_id = "grant".id AND change <> 'authorized'
        ORDER BY number DESC LIMIT 1
    ) base ON true
    WHERE name = $1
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
    standing_grants: list[tuple[Grant, GrantVersion]]
    version: DestinationVersion
    now: datetime
    instance: UUID
    awaits_resume: bool
    """After a restore."""
    is_known: bool


def propose(request: NewOperation, *, by: Account, wait: float = 0) -> tuple[UUID, bool]:
    """Returns the operation's id and whether it is new. A repeat writes nothing, and so asks nobody."""
    context = _read_context(request, by)
    operation_id = proposals.operation_id(context.version.destination, request.key, context.instance)
    if not context.is_known:
        try:
            step = _create(request, by, context, wait=wait)
        except IntegrityError:
            if not Operation.objects.filter(id=operation_id).exists():  # or it was proposed at the same moment
                raise
        else:
            start(step, wait=wait)
            return operation_id, True
    # One refusal for both cases, or a guessed key would let another agent try arguments until they matched.
    digest = proposals.digest_of(request.action, request.arguments)
    if reading.operations_for(by).filter(id=operation_id, digest=digest).exists():
        return operation_id, False
    without_effect = Q(outcome=Outcome.REFUSED) | Q(denied=True, state=State.NOT_STARTED)
    if Operation.objects.filter(without_effect, id=operation_id, task__submitted_by=by).exists():
        raise Conflict(_SPENT, field="key")
    raise proposing.key_is_taken()


def create(request: NewOperation, by: Account) -> Step:
    """Raises `IntegrityError` if the key is taken. Once the caller's transaction has committed, call `start`."""
    return _create(request, by, _read_context(request, by), wait=0)


def start(step: Step, *, wait: float) -> None:
    """For a caller who waits, this process runs the new task if it can, and returns once that pass is over."""
    if runner.current and (
        step.task.worker or (wait and _this_process(step.operation.destination, step.task.submitted_by_id))
    ):
        runner.release_connection()
        work = partial(_hold, step) if step.task.worker else partial(loop.run_here, step.task_id)
        futures.wait([runner.current.start(work, task=step.task_id)], timeout=wait)
    else:
        change(snapshots.read(step.operation_id), review.review)  # so that the first answer already has any question
        publishing.on_commit(publishing.RUN, [step.task_id])


def standing_grants(holder: Account) -> QuerySet[Grant]:
    return Grant.objects.filter(holder=holder, standing=True)


def _read_context(request: NewOperation, by: Account) -> _Context:
    rows = [iter(row) for row in sql.run(_CONTEXT, request.destination, by.id, request.key)]
    if not rows:
        raise stored.no_such(request.destination)
    held = [(_GRANT.take_if_joined(row), _BASE.take_if_joined(row)) for row in rows]
    destination, version = _DESTINATION.take(rows[0]), _VERSION.take(rows[0])
    version.destination = destination
    return _Context([(grant, base) for grant, base in held if grant and base], version, *rows[0])


def _create(request: NewOperation, by: Account, context: _Context, *, wait: float) -> Step:
    target = proposing.Target(context.version, context.instance)
    proposal = target.prepare(key=request.key, action=request.action, arguments=request.arguments)
    grant, gaps = _grant(request, proposal, by, context)
    if gaps:
        flooding.limit_call(proposal.id, by=by)
    goal = request.goal or f"{proposal.summary} ({request.key})"
    task = Task(key=f"{ONE_OPERATION}{proposal.id}", goal=goal, digest=proposal.digest, submitted_by=by, grant=grant)
    worker = _this_process(context.version.destination, by.id) if wait else None
    with writes.batched() as batch:
        writes.insert(task)
        events.record("task.submitted", task, by=by, key=task.key, grant=str(grant.id), steps=1)
        operation = journal.create(task, proposal, context.now)
        writes.insert(step := Step(task=task, position=0, operation=operation, after=[]))
        if worker:
            tasks.claim(task, worker=worker)
        else:
            wake([task.id], publish=False)
    # A commit may go through although it raises an error, and would then leave this process holding the task.
    with takeover.giving_up_on_error(Claim.of(task)) if worker else nullcontext():
        if context.awaits_resume:
            with transaction.atomic():
                batch.write()
                post_restore.doubt_if_too_early(task)
        else:
            batch.write()
    return step


def _this_process(destination: Destination, agent_id: int) -> int | None:
    """Its identity, if it can make the first attempt itself, and so save the caller the way through the queue."""
    kind, here = KINDS[destination.kind], runner.current
    is_reachable = settings.WEB_SENDS and not (kind.sent_by_agent or kind.needs_workers_disk)
    has_room = shares.sends.has_room(destination.id) and shares.agents.has_room(agent_id)
    if is_reachable and has_room and here and not here.is_full and not stopping.is_asked():
        with suppress(NoPresence):
            return here.heartbeat.identity()
    return None


def _hold(step: Step) -> None:
    with takeover.giving_up_on_error(Claim.of(step.task)):
        loop.hold(step.task, [step])


def _grant(
    request: NewOperation, proposal: proposals.Proposal, by: Account, context: _Context
) -> tuple[Grant, set[Gap]]:
    """The one cited, or the nearest fit, with its gaps. This only chooses: it is Begin that enforces a grant."""
    draft = Operation(destination=proposal.version.destination, action=proposal.action, resources=proposal.resources)
    if money := proposal.money:
        draft.amount, draft.currency = str(money.amount), money.currency
    if cited := request.standing_grant:
        candidates = [(grant, base) for grant, base in context.standing_grants if grant.id == cited]
        candidates = candidates or [(grant := grants.standing(cited, by=by), coverage.base_version(grant))]
    else:
        candidates = [
            (grant, base)
            for grant, base in context.standing_grants
            if coverage.terms_of(base).allowances_for(request.destination, request.action)
        ]
    fits = []
    for grant, base in candidates:
        gaps = set(coverage.gaps_in(grant, base, coverage.Need(operation=draft, effects=1), context.now))
        fits.append(((not gaps & coverage.ENDED, -len(gaps), base.created_at), (grant, gaps)))
    if not fits:
        raise Forbidden(f"{by.name} has no standing grant to {request.action} through {request.destination}.")
    return max(fits, key=lambda fit: fit[0])[1]
