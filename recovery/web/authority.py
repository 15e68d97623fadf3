"""How a grant stands, and where it falls short, in plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from django.db.models import Exists, OuterRef, Prefetch, prefetch_related_objects

from ledger.grants import coverage
from ledger.grants.coverage import Gap
from ledger.grants.terms import Terms
from ledger.models import Account, Attempt, Change, Grant, GrantVersion, Operation
from ledger.models.operations import BULKY_OF_OPERATION
from ledger.money import Money
from recovery.engine import grant_flaws
from recovery.web import grant_history, words
from recovery.web import grant_wording as wording

_MOST_LISTED = 5  # of flaws, and of exceptions


@dataclass(frozen=True, kw_only=True)
class Authority:
    grant: Grant
    scope: str
    """Short, and cut if long, for a row of a list."""
    sentence: str
    """Whole, since a person may be about to issue it."""
    status: str
    valid: bool
    """It is issued and has not ended. It may be used up, or have flaws."""
    used_up: bool
    flaws: list[str]
    revocable: bool
    changeable: bool
    left: str
    exceptions: list[str]
    """Single actions that were allowed beyond it, and have either gone or still may."""


def prefetch(grants: Sequence[Grant]) -> None:
    under_it = Attempt.objects.filter(operation=OuterRef("operation"), grant_version=OuterRef("id"))
    versions = GrantVersion.objects.select_related("by", "operation__destination").defer(*BULKY_OF_OPERATION)
    prefetch_related_objects(grants, Prefetch("versions", versions.annotate(has_attempt=Exists(under_it))))
    for grant in grants[1:]:
        grant.destination_versions = grants[0].destination_versions


def describe(grant: Grant, viewer: Account, now: datetime, *, about: Operation | None = None) -> Authority:
    """Takes a grant that has been through `prefetch`. One that is only asked for is always told whole."""
    versions, base = list(grant.versions.all()), _base(grant)
    issued = next((each for each in reversed(versions) if each.change == Change.ISSUED), None)
    terms = coverage.terms_of(base)
    holder = (
        ("your own tasks" if viewer == grant.holder == base.by else grant.holder.name)
        if grant.standing
        else "this task"
    )
    opening = f"{wording.who(issued.by, viewer)} allowed {holder}" if issued else f"{grant.holder.name} asks"
    ended, used_up = _ended(base, terms, viewer, now), _used_up(grant, terms)
    is_over = base.change == Change.REVOKED or terms.expires_at <= now
    flaws = [] if is_over else _flaws(grant, terms)
    return Authority(
        grant=grant,
        scope=wording.in_short(grant, terms),
        sentence=f"{opening} {wording.in_full(grant, terms, about=about if issued else None)}",
        status=ended or used_up or ("" if flaws else "Still valid."),
        valid=not ended,
        used_up=bool(used_up),
        flaws=flaws,
        revocable=versions[-1].change != Change.REVOKED,
        changeable=base.change == Change.ISSUED,
        left="" if ended else _left(grant, terms),
        exceptions=_exceptions(versions, base, viewer, now),
    )


def still_authorized(grant: Grant, now: datetime) -> list[str]:
    """The single actions that may yet go beyond it. Takes a grant that has been through `prefetch`."""
    base = _base(grant)
    found = [each.operation for each in grant.versions.all() if coverage.still_authorizes(each, base, now)]
    return [each.title for each in dict.fromkeys(found) if each]


def shortfall(gaps: Sequence[str], operation: Operation, effects: int) -> list[str]:
    """`effects` is how many the operation may have had after the attempt in question."""
    terms = coverage.terms_of(coverage.base_version(operation.task.grant))
    return [_gap(Gap(gap), terms, operation, effects) for gap in gaps]


def _gap(gap: Gap, terms: Terms, operation: Operation, effects: int) -> str:
    grant, destination, currency = operation.task.grant, operation.destination, operation.currency
    match gap:
        case Gap.REQUESTED:
            return f"{grant.holder.name} has asked for this grant, and no owner has issued it."
        case Gap.REVOKED:
            return "The grant was revoked."
        case Gap.EXPIRED:
            return f"The grant expired at {words.when(terms.expires_at)}."
        case Gap.SCOPE if coverage.is_too_intricate(terms, operation):
            return "The grant's patterns are too intricate for Capyweb to tell whether they allow this."
        case Gap.SCOPE if not operation.resources:
            return f"{destination.label} does not say whom this is for, and the grant does not allow it for everyone."
        case Gap.SCOPE:
            outside = ", ".join(coverage.uncovered(terms, operation))
            return f"The grant does not let it {wording.doing(destination, operation.action, outside)}."
        case Gap.OPERATIONS:
            return f"The grant's limit of {words.count(terms.max_operations or 0, 'action')} is used up."
        case Gap.CURRENCY:
            return f"The grant allows no money in {currency}, and this moves {operation.money}."
        case Gap.AMOUNT:
            more = Decimal(operation.amount) * (effects - operation.effects)
            total = Money(coverage.amount_used(grant, currency) + more, currency)
            limit = Money((terms.max_amount or {}).get(currency, Decimal()), currency)
            return f"The total could reach {total}, and the grant's limit is {limit}."
        case Gap.AMOUNT_UNREADABLE:
            return f"The grant limits money, but {destination.label} is not set up to say how much this moves."


def _base(grant: Grant) -> GrantVersion:
    return [each for each in grant.versions.all() if each.change != Change.AUTHORIZED][-1]


def _ended(base: GrantVersion, terms: Terms, viewer: Account, now: datetime) -> str:
    if base.change == Change.REVOKED:
        return f"{wording.who(base.by, viewer)} revoked it at {words.when(base.created_at)}."
    if base.change == Change.REQUESTED:
        return "Not issued yet."
    return "Expired." if terms.expires_at <= now else ""


def _used_up(grant: Grant, terms: Terms) -> str:
    """What is reserved for an unknown outcome counts as used."""
    if coverage.operations_left(grant, terms) == 0:
        return "Used up, so it covers nothing new."
    left = coverage.amounts_left(grant, terms)
    return "Its money is used up." if left and not any(left.values()) else ""


def _left(grant: Grant, terms: Terms) -> str:
    """Blank until something is used, since the limits then say it all, and once it is used up."""
    if not grant.operations_used or _used_up(grant, terms):
        return ""
    count, noun = coverage.operations_left(grant, terms), wording.noun(grant, terms)
    left = [] if count is None else [words.count(count, f"more {noun}")]
    left += [f"{Money(amount, code)} more" for code, amount in coverage.amounts_left(grant, terms).items()]
    return f"It still has room for {words.listed(left, most=10)}." if left else ""


def _flaws(grant: Grant, terms: Terms) -> list[str]:
    found = list(dict.fromkeys(grant_flaws.find(terms, grant.destination_versions)))
    opening = "It" if sum(len(each.resources) for each in terms.allow) == 1 else "Part or all of it"
    return [f"{opening} can never apply: {flaw.why}." for flaw in found[:_MOST_LISTED]]


def _exceptions(versions: list[GrantVersion], base: GrantVersion, viewer: Account, now: datetime) -> list[str]:
    told = {}
    for each in versions:
        if each.operation and each.until:
            holds = coverage.still_authorizes(each, base, now)
            if holds or grant_history.was_used(each):
                what = f"{wording.who(each.by, viewer)} also allowed “{each.operation.title}”"
                told[each.operation_id] = f"{what}, until {words.when(each.until)}." if holds else f"{what}."
    return list(told.values())[-_MOST_LISTED:]
