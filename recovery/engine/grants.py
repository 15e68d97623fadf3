"""Issuing, changing and revoking grants, and what an attempt needs from one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db import transaction

from ledger import destinations as stored
from ledger import inputs, journal, knowledge
from ledger.accounts import require_owner
from ledger.errors import Conflict, Invalid, inside
from ledger.grants import changes, coverage, narrowing
from ledger.grants.terms import Terms
from ledger.locks import lock_grant
from ledger.models import Account, Change, Grant, GrantVersion, Operation, Role
from recovery.connectors.base import Amounts
from recovery.engine import destinations
from recovery.engine.questions.models import Kind, Question
from recovery.runtime import live
from recovery.runtime.wakeups import wake


def create(*, terms: Terms, holder: Account, by: Account, standing: bool) -> Grant:
    for position, allowance in enumerate(terms.allow):
        with inside(f"allow.{position}"):
            destinations.check_action(stored.named(allowance.destination), allowance.action)
    return changes.create(terms=terms, holder=holder, by=by, standing=standing)


def issue_standing(*, terms: Terms, holder: str, by: Account) -> Grant:
    require_owner(by)
    account = Account.objects.filter(name=holder, is_active=True).exclude(role=Role.ACCOUNTANT).first()
    if account is None:
        raise Invalid(f"there is no agent or owner named {holder}", field="holder")
    return create(terms=terms, holder=account, by=by, standing=True)


def standing(grant_id: UUID, *, by: Account) -> Grant:
    """The one that a request cites."""
    return standing_version(grant_id, by=by).grant


def standing_version(grant_id: UUID, *, by: Account) -> GrantVersion:
    """The base version of the grant that a request cites, and the grant with it, in one query."""
    versions = GrantVersion.objects.filter(grant=grant_id, grant__standing=True).exclude(change=Change.AUTHORIZED)
    base = versions.select_related("grant").last()
    if base is None or not (by.is_owner or base.grant.holder_id == by.id):
        raise Invalid("is not a standing grant that you hold", field="standing_grant")
    return base


@transaction.atomic
def revoke(*, grant_id: UUID, by: Account) -> Grant:
    grant = lock_grant(grant_id)
    changes.revoke(grant, by=by)
    wake_those_asking(grant)
    live.announce()
    return grant


def narrow(*, grant_id: UUID, version: int, terms: Terms, by: Account) -> None:
    """`version` is the one that the owner was shown."""
    with _amending(grant_id, version) as (grant, old):
        narrowing.require_no_wider(terms, old)
        changes.amend(grant, terms, by=by)


def renew(
    *, grant_id: UUID, version: int, until: datetime, operations: int, amounts: Mapping[str, Decimal], by: Account
) -> None:
    """Adds to the limits that it has, and moves its end. Whom and what it covers stays as it is."""
    with _amending(grant_id, version) as (grant, old):
        renewed: dict[str, Any] = old.model_dump(mode="json") | {"expires_at": until.isoformat()}
        if old.max_operations is not None:
            renewed["max_operations"] = old.max_operations + operations
        for currency, limit in (old.max_amount or {}).items():
            renewed["max_amount"][currency] = f"{limit + amounts.get(currency, 0):f}"
        changes.amend(grant, inputs.parse(Terms, renewed), by=by)


@contextmanager
def _amending(grant_id: UUID, version: int) -> Iterator[tuple[Grant, Terms]]:
    with transaction.atomic():
        grant = lock_grant(grant_id)
        base = coverage.base_version(grant)
        if base.change != Change.ISSUED:
            raise Conflict(f"This grant is {base.change}, so it cannot be changed.")
        if base.number != version:
            raise Conflict(f"{base.by.name} has changed this grant since you opened it. Open it again.")
        yield grant, coverage.terms_of(base)
        wake_those_asking(grant)
        live.announce()


def wake_those_asking(grant: Grant) -> None:
    """The grant has changed, so a question about it may no longer be the right one."""
    questions = Question.objects.filter(closed_at=None, task__grant=grant).exclude(kind=Kind.OUTCOME)
    wake(questions.values_list("task_id", flat=True))


def need(operation: Operation, *, effects: int) -> coverage.Need:
    unchecked = bool(operation.effects) and knowledge.is_only_assumed(journal.attempts_at(operation.id))
    unreadable = _amount_is_unreadable(operation)
    return coverage.Need(operation=operation, effects=effects, amount_unreadable=unreadable, unchecked=unchecked)


def _amount_is_unreadable(operation: Operation) -> bool:
    """A limit on money where no destination of the grant says how much it moves would look kept and never be."""
    if operation.money or destinations.current(operation.destination)[1].traits.amounts is Amounts.NONE:
        return False
    terms = coverage.terms_of(coverage.base_version(operation.task.grant))
    if terms.max_amount is None:
        return False
    others = {each.destination for each in terms.allow} - {operation.destination.name}
    return not any(destinations.current(stored.named(name))[1].traits.amounts is Amounts.DECLARED for name in others)
