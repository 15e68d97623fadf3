"""One operation that an outside agent wants. It becomes a task of one step, under a standing grant."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from pydantic import Field

from ledger import clock, events, proposals
from ledger import destinations as stored
from ledger.errors import Conflict, Forbidden
from ledger.grants import coverage
from ledger.grants.coverage import Gap
from ledger.inputs import NOT_BLANK, Input, Line, Name, Prose
from ledger.models import Account, Grant, Operation, Outcome, State, Task
from ledger.models.tasks import ONE_OPERATION
from recovery.agent import flooding, reading
from recovery.engine import grants
from recovery.engine.models import Step
from recovery.engine.operations import proposing
from recovery.engine.operations.locking import locked_operation
from recovery.engine.reconcile import post_restore, review
from recovery.runtime.wakeups import wake

_SPENT = "names an operation that was refused or denied, and had no effect. Give corrected work a new key"


class NewOperation(Input):
    key: Line
    destination: Name
    action: Name
    arguments: dict[str, Any]
    goal: Annotated[Prose, NOT_BLANK] | None = None
    standing_grant: UUID | None = Field(default=None, strict=False)


def propose(request: NewOperation, *, by: Account) -> tuple[UUID, bool]:
    """Returns the operation's id and whether it is new. A repeat writes nothing, and so asks nobody."""
    operation_id = proposals.operation_id(stored.named(request.destination), request.key)
    known = Operation.objects.filter(id=operation_id)
    if not known.exists():
        try:
            create(request, by)
        except (IntegrityError, Conflict):
            if not known.exists():  # otherwise the same key was proposed at the same moment
                raise
        else:
            review_new(operation_id)
            return operation_id, True
    # One refusal for both cases, or a guessed key would let another agent try arguments until they matched.
    digest = proposals.digest_of(request.action, request.arguments)
    if reading.operations_for(by).filter(id=operation_id, digest=digest).exists():
        return operation_id, False
    without_effect = Q(outcome=Outcome.REFUSED) | Q(denied=True, state=State.NOT_STARTED)
    if known.filter(without_effect, task__submitted_by=by).exists():
        raise Conflict(_SPENT, field="key")
    raise proposing.key_is_taken()


def review_new(operation_id: UUID) -> None:
    """So that the first answer already has any question."""
    with locked_operation(operation_id) as (operation, now):
        review.review(operation, now)


def standing_grants(holder: Account) -> QuerySet[Grant]:
    return Grant.objects.filter(holder=holder, standing=True)


@transaction.atomic
def create(request: NewOperation, by: Account) -> UUID:
    proposal = proposing.prepare(
        destination=request.destination,
        key=request.key,
        action=request.action,
        arguments=request.arguments,
        agent_may_send=True,
    )
    grant, gaps = _grant(request, proposal, by, clock.now())
    if gaps:
        flooding.limit_call(proposal.id, by=by)
    task = Task.objects.create(
        key=f"{ONE_OPERATION}{proposal.id}",
        goal=request.goal or f"{proposal.summary} ({request.key})",
        digest=proposal.digest,
        submitted_by=by,
        grant=grant,
    )
    events.record("task.submitted", task, by=by, key=task.key, grant=str(grant.id), steps=1)
    if proposing.propose(task, proposal).task_id != task.id:
        raise proposing.key_is_taken()
    Step.objects.create(task=task, position=0, operation_id=proposal.id, after=[])
    post_restore.doubt_if_too_early(task)
    wake([task.id])
    return proposal.id


def _grant(request: NewOperation, proposal: proposals.Proposal, by: Account, now: datetime) -> tuple[Grant, set[Gap]]:
    """The one cited, or the nearest fit, with its gaps. This only chooses: it is Begin that enforces a grant."""
    draft = Operation(destination=proposal.version.destination, action=proposal.action, resources=proposal.resources)
    if money := proposal.money:
        draft.amount, draft.currency = str(money.amount), money.currency
    need = coverage.Need(operation=draft, effects=1)
    if request.standing_grant:
        base = grants.standing_version(request.standing_grant, by=by)
        return base.grant, set(coverage.gaps_in(base.grant, base, need, now))
    fits = []
    for grant in standing_grants(by):
        base = coverage.base_version(grant)
        allowed = {(each.destination, each.action) for each in coverage.terms_of(base).allow}
        if (request.destination, request.action) in allowed:
            gaps = set(coverage.gaps_in(grant, base, need, now))
            fits.append(((not gaps & coverage.ENDED, -len(gaps), base.created_at), (grant, gaps)))
    if not fits:
        raise Forbidden(f"{by.name} has no standing grant to {request.action} through {request.destination}.")
    return max(fits, key=lambda fit: fit[0])[1]
