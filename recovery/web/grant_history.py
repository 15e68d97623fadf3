"""What each version of a grant changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from ledger.errors import Invalid
from ledger.grants import coverage, narrowing
from ledger.grants.terms import Terms
from ledger.models import Account, Change, Grant, GrantVersion
from ledger.money import Money
from ledger.wording import reveal
from recovery.web import grant_wording as wording
from recovery.web import words


@dataclass(frozen=True)
class Entry:
    number: int
    at: datetime
    sentence: str


def entries(grant: Grant, viewer: Account, *, most: int) -> list[Entry]:
    """The latest ones, oldest first. Takes a grant that has been through `authority.prefetch`."""
    versions = list(grant.versions.all())
    return [
        Entry(each.number, each.created_at, f"{wording.who(each.by, viewer)} {_what(grant, each, versions)}")
        for each in versions[-most:]
    ]


def _what(grant: Grant, version: GrantVersion, versions: list[GrantVersion]) -> str:
    earlier, terms = versions[: version.number - 1], coverage.terms_of(version)
    if version.operation and version.until:
        what = f"“{version.operation.title}” beyond it, until {words.when(version.until)}."
        return f"kept allowing {what}" if any(_is_same(version, each) for each in earlier) else f"allowed {what}"
    if not earlier:
        return (
            f"{'asked' if version.change == Change.REQUESTED else 'allowed it'} {reveal(wording.in_full(grant, terms))}"
        )
    base = next(each for each in reversed(earlier) if each.change != Change.AUTHORIZED)
    if base.change == Change.REQUESTED and version.change == Change.ISSUED:
        return "allowed it, as it was asked for."
    ended = _ended(version, earlier[base.number :], versions[version.number :])
    if version.change == Change.REVOKED:
        return f"revoked it.{ended}"
    old = coverage.terms_of(base)
    differences = [*_in_reach(grant, old, terms), *_in_limits(old, terms)]
    if not differences:
        return f"saved it with the same terms.{ended}"
    return f"{'narrowed' if _is_narrower(terms, old) else 'renewed'} it. {reveal(' '.join(differences))}{ended}"


def _ended(version: GrantVersion, authorizations: list[GrantVersion], later: list[GrantVersion]) -> str:
    """Those that were unused and in time when this version came, and that were not repeated after it."""
    unused = [
        f"“{each.operation.title}”"
        for each in authorizations
        if each.operation and each.until and each.until > version.created_at and not was_used(each)
        if not any(_is_same(each, other) for other in later)
    ]
    return f" That also took back {words.listed(list(dict.fromkeys(unused)))}." if unused else ""


def was_used(version: GrantVersion) -> bool:
    """Whether an attempt ran under this authorization, as `authority.prefetch` notes."""
    return bool(vars(version)["has_attempt"])


def _is_same(authorization: GrantVersion, other: GrantVersion) -> bool:
    return (authorization.operation_id, authorization.until) == (other.operation_id, other.until)


def _is_narrower(new: Terms, old: Terms) -> bool:
    try:
        narrowing.require_no_wider(new, old)
    except Invalid:
        return False
    return True


def _in_reach(grant: Grant, old: Terms, new: Terms) -> Iterator[str]:
    for name, action in dict.fromkeys((each.destination, each.action) for each in [*old.allow, *new.allow]):
        was, now = _asks_first(old, name, action), _asks_first(new, name, action)
        added = [each for each in now if each not in was]
        dropped = [each for each in was if each not in now]
        destination = grant.destination_versions[name].destination
        for opening, patterns in [
            ("It may no longer", dropped),
            ("Instead, it may" if dropped else "It may", added),
            ("It must now ask first to", [each for each in now if now[each] and not was.get(each)]),
        ]:
            if patterns:
                yield f"{opening} {wording.reach(destination, action, patterns, most=20)}."


def _asks_first(terms: Terms, destination: str, action: str) -> dict[str, bool]:
    """By pattern. Where it is in two entries, the one that asks counts."""
    entries = reversed(terms.allowances_for(destination, action))
    return {pattern: each.ask_first for each in entries for pattern in each.resources}


def _in_limits(old: Terms, new: Terms) -> Iterator[str]:
    if old.max_operations != new.max_operations:
        before, after = ("any number" if n is None else f"{n:,}" for n in (old.max_operations, new.max_operations))
        yield f"Its limit on actions went from {before} to {after}."
    had, has = old.max_amount or {}, new.max_amount or {}
    for currency in had | has:
        if had.get(currency) != has.get(currency):
            before, after = (str(Money(each.get(currency, Decimal()), currency)) for each in (had, has))
            yield f"Its limit on money went from {before} to {after}."
    if (was := words.when(old.expires_at)) != (now := words.when(new.expires_at)):
        yield f"Its end moved from {was} to {now}."
