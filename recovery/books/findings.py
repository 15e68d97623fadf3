"""Keeping findings true to the latest comparison, and explaining them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, QuerySet
from pydantic import Field

from ledger import clock, events
from ledger.errors import Conflict, Forbidden
from ledger.inputs import NOT_BLANK, STORABLE, Input
from ledger.models import Account, Destination, Role
from recovery.books.batches import batches
from recovery.books.models import Finding, Kind, Origin, Schedule, Standing
from recovery.runtime import live

MAX_REASON = 2000
_BATCH = 500
_DESCRIBING = ("operation_id", "statement_id", "at", "reference", "amount", "currency", "incoming", "title", "detail")


class Explanation(Input):
    reason: Annotated[str, Field(max_length=MAX_REASON), NOT_BLANK, STORABLE]


@dataclass(frozen=True)
class Changes:
    opened: int
    gone: int


def require_bookkeeper(account: Account) -> None:
    if account.role not in (Role.OWNER, Role.ACCOUNTANT):
        raise Forbidden("Only an owner or an accountant can do this.")


def pressing() -> QuerySet[Finding]:
    """The open findings that the inbox and notifications tell of."""
    shared = Schedule.objects.filter(shared=True).values("destination")
    return Finding.objects.filter(standing=Standing.OPEN).exclude(Q(kind=Kind.NO_OPERATION, destination__in=shared))


def mentioning(findings: QuerySet[Finding], text: str) -> QuerySet[Finding]:
    return findings.filter(
        Q(reference__icontains=text) | Q(title__icontains=text) | Q(operation__summary__icontains=text)
    )


def explained_operations(destination: Destination, origin: Origin, found: Sequence[Finding]) -> set[str]:
    """Those of which a person has explained all that was found, as it now is. They need no further lookup."""
    stored = Finding.objects.filter(destination=destination, origin=origin).exclude(operation=None)
    explained = set(stored.values_list("kind", "subject", "explained_facts"))
    unexplained = {str(each.operation_id) for each in found if (each.kind, each.subject, each.facts) not in explained}
    return {str(each.operation_id) for each in found if each.operation_id} - unexplained


def renew(
    destination: Destination, origin: Origin, found: Sequence[Finding], judged: Callable[[Finding], bool], now: datetime
) -> Changes:
    """Call it in a transaction. An earlier finding that was not found again goes if it was `judged` this time."""
    stored = Finding.objects.filter(destination=destination, origin=origin)
    fresh = {(each.kind, each.subject): each for each in found}
    changed, gone, opened = [], [], 0
    for old in stored.select_for_update().order_by("id").iterator():
        if (new := fresh.pop((old.kind, old.subject), None)) is None:
            if old.standing != Standing.GONE and judged(old):
                gone.append(old.id)
            continue
        new.id, new.destination, new.opened_at = old.id, destination, old.opened_at
        new.standing = Standing.EXPLAINED if old.explained_facts == new.facts else Standing.OPEN
        if new.standing == Standing.OPEN and (old.standing, old.facts) != (new.standing, new.facts):
            new.opened_at, opened = now, opened + 1
        if _shown(new) != _shown(old):
            changed.append(new)
    for new in fresh.values():
        new.destination, new.opened_at = destination, now
    Finding.objects.bulk_create(
        [*changed, *fresh.values()],
        batch_size=_BATCH,
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=["facts", "standing", "opened_at", "gone_at", *_DESCRIBING],
    )
    for ids in batches(gone, _BATCH):
        stored.filter(id__in=ids).update(standing=Standing.GONE, gone_at=now)
    return Changes(opened + len(fresh), len(gone))


@transaction.atomic
def explain(explanation: Explanation, *, finding_id: UUID, by: Account) -> Finding:
    is_done = explain_all(explanation, findings=Finding.objects.filter(id=finding_id), by=by)
    finding = Finding.objects.get(id=finding_id)
    if is_done:
        return finding
    if finding.standing == Standing.EXPLAINED and finding.explained_by:
        raise Conflict(f"{finding.explained_by.name} has already explained this finding.")
    raise Conflict("This finding no longer holds.")


@transaction.atomic
def explain_all(explanation: Explanation, *, findings: QuerySet[Finding], by: Account) -> int:
    """Explains those that are open, and says how many that was."""
    require_bookkeeper(by)
    now, reason = clock.now(), explanation.reason.strip()
    locked = findings.filter(standing=Standing.OPEN).select_for_update(of=["self"]).order_by("id")
    names = ("id", "destination__name", "origin", "kind", "operation", "reference", "amount", "currency")
    rows = list(locked.values_list(*names))
    for batch in batches(rows, _BATCH):
        Finding.objects.filter(id__in=[row[0] for row in batch]).update(
            standing=Standing.EXPLAINED, explained_by=by, explained_at=now, explained_facts=F("facts"), reason=reason
        )
        what = [
            {name.partition("__")[0]: str(value or "") for name, value in zip(names, row, strict=True)} for row in batch
        ]
        events.record("findings.explained", by=by, reason=reason, findings=what)
    live.announce()
    return len(rows)


def _shown(finding: Finding) -> list[object]:
    return [
        finding.facts,
        finding.standing,
        finding.at,
        *(str(getattr(finding, name)) for name in _DESCRIBING if name != "at"),
    ]
