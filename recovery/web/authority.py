"""A grant, and where it falls short, in plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from django.db.models import Prefetch, prefetch_related_objects

from ledger.grants import coverage, resources
from ledger.grants.coverage import Gap
from ledger.grants.terms import Allowance, Terms
from ledger.models import Account, Change, Grant, GrantVersion, Operation
from ledger.money import Money
from recovery.web import words


@dataclass(frozen=True, kw_only=True)
class Authority:
    grant: Grant
    scope: str
    """Short, and cut if long, for a row of a list."""
    sentence: str
    """Whole, since a person may be about to issue it."""
    status: str
    valid: bool
    revocable: bool
    changeable: bool
    left: str
    exceptions: list[str]


def prefetch(grants: Sequence[Grant]) -> None:
    prefetch_related_objects(grants, Prefetch("versions", GrantVersion.objects.select_related("by")))


def describe(grant: Grant, viewer: Account, now: datetime) -> Authority:
    """Takes a grant that has been through `prefetch`."""
    versions = list(grant.versions.all())
    base = [each for each in versions if each.change != Change.AUTHORIZED][-1]
    issued = next((each for each in reversed(versions) if each.change == Change.ISSUED), None)
    terms = coverage.terms_of(base)
    holder = ("yourself" if viewer == grant.holder == base.by else grant.holder.name) if grant.standing else "this task"
    opening = f"{_who(issued.by, viewer)} allowed {holder}" if issued else f"{grant.holder.name} asks"
    limits = _limits(terms)
    status = _status(base, terms, viewer, now)
    return Authority(
        grant=grant,
        scope=", ".join(
            [words.listed([_allowance(each, most=2) for each in terms.allow], most=2) or "nothing", *limits]
        ),
        sentence=f"{opening} {_in_full(terms)}",
        status=status or "Still valid.",
        valid=not status,
        revocable=versions[-1].change != Change.REVOKED,
        changeable=base.change == Change.ISSUED,
        left=_left(grant, terms),
        exceptions=[
            f"{_who(each.by, viewer)} authorized one operation beyond it at {words.when(each.created_at)}."
            for each in versions[-5:]
            if each.change == Change.AUTHORIZED
        ],
    )


def history(grant: Grant, viewer: Account) -> list[tuple[datetime, str]]:
    """Each version as a sentence. Takes a grant that has been through `prefetch`."""
    told = []
    for version in grant.versions.all():
        terms = _in_full(coverage.terms_of(version))
        what = {
            Change.REQUESTED: f"asked {terms}",
            Change.ISSUED: f"allowed it {terms}",
            Change.AUTHORIZED: "authorized one operation beyond it.",
            Change.REVOKED: "revoked it.",
        }[Change(version.change)]
        told.append((version.created_at, f"Version {version.number}: {_who(version.by, viewer)} {what}"))
    return told


def shortfall(gaps: Sequence[str], operation: Operation, effects: int) -> list[str]:
    """`effects` is how many the operation may have had after the attempt in question."""
    terms = coverage.terms_of(coverage.base_version(operation.task.grant))
    return [_gap(Gap(gap), terms, operation, effects) for gap in gaps]


def _gap(gap: Gap, terms: Terms, operation: Operation, effects: int) -> str:
    grant, destination, currency = operation.task.grant, operation.destination.name, operation.currency
    match gap:
        case Gap.REQUESTED:
            return f"{grant.holder.name} has asked for this grant, and no owner has issued it."
        case Gap.REVOKED:
            return "The grant was revoked."
        case Gap.EXPIRED:
            return f"The grant expired at {words.when(terms.expires_at)}."
        case Gap.SCOPE if coverage.is_too_intricate(terms, operation):
            return "The grant's patterns are too intricate for Capyweb to tell whether they allow this."
        case Gap.SCOPE:
            outside = coverage.uncovered(terms, operation)
            unnamed = f"{operation.action} without a resource that it can check"
            what = f"{words.toward(operation.action)} {', '.join(outside)}" if outside else unnamed
            return f"The grant does not let it {what} through {destination}."
        case Gap.OPERATIONS:
            return f"The grant's limit of {words.count(terms.max_operations or 0, 'operation')} is used up."
        case Gap.CURRENCY:
            return f"The grant allows no money in {currency}, and this moves {operation.money}."
        case Gap.AMOUNT:
            more = Decimal(operation.amount) * (effects - operation.effects)
            total = Money(coverage.amount_used(grant, currency) + more, currency)
            limit = Money((terms.max_amount or {})[currency], currency)
            return f"The total could reach {total}, and the grant's limit is {limit}."
        case Gap.AMOUNT_UNREADABLE:
            return f"The grant limits money, but {destination} is not set up to say how much this moves."


def _in_full(terms: Terms) -> str:
    actions = [_allowance(each, most=len(each.resources)) for each in terms.allow] or ["do nothing"]
    return ", ".join([f"to {'; to '.join(actions)}", *_limits(terms), f"until {words.when(terms.expires_at)}."])


def _who(account: Account, viewer: Account) -> str:
    return "You" if account == viewer else account.name


def _allowance(allowance: Allowance, *, most: int) -> str:
    whom = words.listed([_pattern(each) for each in allowance.resources], most=most) or "nobody"
    asking = " (asking first)" if allowance.ask_first else ""
    return f"{words.toward(allowance.action)} {whom} through {allowance.destination}{asking}"


def _pattern(pattern: str) -> str:
    if pattern == resources.ANYTHING:
        return "anything"
    return f"anyone at {pattern[2:]}" if pattern.startswith("*@") else pattern


def _limits(terms: Terms) -> list[str]:
    limits = []
    if terms.max_operations is not None:
        limits.append("once" if terms.max_operations == 1 else f"at most {terms.max_operations:,} times")
    if terms.max_amount:
        limits.append("up to " + " and ".join(str(Money(amount, code)) for code, amount in terms.max_amount.items()))
    return limits


def _status(base: GrantVersion, terms: Terms, viewer: Account, now: datetime) -> str:
    if base.change == Change.REVOKED:
        return f"{_who(base.by, viewer)} revoked it at {words.when(base.created_at)}."
    if base.change == Change.REQUESTED:
        return "Not issued yet."
    return "Expired." if terms.expires_at <= now else ""


def _left(grant: Grant, terms: Terms) -> str:
    """What is reserved for an unknown outcome counts as used."""
    left = []
    if (most := terms.max_operations) is not None:
        left.append(f"{max(most - grant.operations_used, 0):,} of {words.count(most, 'operation')}")
    for currency, limit in (terms.max_amount or {}).items():
        left.append(f"{max(limit - coverage.amount_used(grant, currency), limit * 0):,f} of {Money(limit, currency)}")
    return f"Left: {', '.join(left)}." if left else ""
