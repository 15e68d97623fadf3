"""A difference as a finding: what identifies it, what its facts are, and what a person reads."""

from collections.abc import Sequence

from ledger import exact_json
from ledger.money import Money
from recovery.books.comparing import Difference
from recovery.books.models import Finding, Kind, Origin
from recovery.books.sides import Belief, Entry, Record
from recovery.connectors.wording import listed

_BELIEFS = {
    Belief.HAPPENED: "The ledger says that it happened",
    Belief.PENDING: "The ledger has it as pending",
    Belief.DOUBTED: "The ledger does not know whether it happened",
    Belief.REVERSED: "The ledger says that it failed or was undone",
    Belief.NEVER: "The ledger says that it did not happen",
}


def finding(difference: Difference, origin: Origin) -> Finding:
    """Not yet saved, and without its destination."""
    entry, records = difference.entry, difference.records
    is_about_record = difference.kind in (Kind.NO_OPERATION, Kind.UNRECORDED)
    about = records[0] if is_about_record or entry is None else entry
    # Pending that becomes applied is no new fact, so it undoes no explanation.
    facts = [
        [_exact(about), entry.belief.name if entry and difference.kind == Kind.STATE else ""],
        sorted([record.key, _exact(record), record.stands] for record in records),
    ]
    detail = _detail(difference, str(origin.label))
    return Finding(
        origin=origin,
        kind=difference.kind,
        subject=about.key if isinstance(about, Record) else about.id,
        facts=exact_json.digest(facts),
        operation_id=entry.id if entry else None,
        at=about.at if isinstance(about, Record) else about.first,
        reference=about.reference or (records[0].reference if records else ""),
        amount=f"{about.money.amount:f}" if about.money else "",
        currency=about.money.currency if about.money else "",
        incoming=about.incoming,
        title=about.summary if isinstance(about, Record) else "",
        detail=f"{detail} The match is by amount and date alone." if difference.by_amount else detail,
    )


def flow(money: Money | None, incoming: bool) -> str:
    return f"{money} {'in' if incoming else 'out'}" if money else ""


def _detail(difference: Difference, source: str) -> str:
    entry, records = difference.entry, difference.records
    match difference.kind:
        case Kind.DUPLICATE:
            return f"It is in {source} {len(records)} times{_references(records)}."
        case Kind.AMOUNT:
            assert entry
            theirs = listed([flow(record.money, record.incoming) for record in records])
            return f"The ledger has {flow(entry.money, entry.incoming)}, and {source} has {theirs}."
        case Kind.STATE:
            assert entry
            shown = "has it" if any(record.stands for record in records) else "shows it as failed or undone"
            return f"{_BELIEFS[entry.belief]}, and {source} {shown}."
        case Kind.MISSING:
            return f"The ledger says that it happened, and it is not in {source}."
        case Kind.UNRECORDED:
            return (
                f"In {source} it names the action {records[0].operation_id}, which this ledger does not have. "
                "Another installation made it, or this one was restored from an older backup."
            )
        case Kind.NO_OPERATION:
            related = " It refers to an action, and may be its fee, refund or reversal." if entry else ""
            return f"It is in {source}, and no agent's action accounts for it.{related}"


def _references(records: Sequence[Record]) -> str:
    names = list(dict.fromkeys(record.reference for record in records if record.reference))
    return f", as {listed(names)}" if names else ""


def _exact(side: Entry | Record) -> str:
    return f"{side.money.amount.normalize():f} {side.money.currency} {side.incoming}" if side.money else ""
