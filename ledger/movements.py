"""Keeps the money movements true to the operations, by adding rows alone. Only `ledger.journal` calls it."""

from collections import Counter
from itertools import islice

from ledger import clock, events
from ledger.models import Basis, MovementKind, Operation, Outcome, State


def follow(operation: Operation) -> None:
    """Adds whatever rows a locked operation still lacks, now that something was learned about it."""
    if not operation.amount or operation.state != State.CONFIRMED:
        return
    standing, wanted = _standing(operation), _effects(operation)
    # Only the numbers decide. A row may have been written before its reference was known.
    for reference in islice((standing - wanted).elements(), max(standing.total() - wanted.total(), 0)):
        _add(operation, MovementKind.REVERSAL, reference, operation.basis)
    lacking = islice((wanted - standing).elements(), max(wanted.total() - standing.total(), 0))
    for booked, reference in enumerate(lacking, standing.total()):
        _add(operation, MovementKind.DUPLICATE if booked else MovementKind.EFFECT, reference, operation.basis)


def take_back(operation: Operation) -> None:
    """Reverses all that is booked for a locked operation, on an owner's word."""
    for reference in _standing(operation).elements():
        _add(operation, MovementKind.REVERSAL, reference, Basis.PERSON)


def _standing(operation: Operation) -> Counter[str]:
    rows = list(operation.movements.all())
    booked = Counter(row.reference for row in rows if row.kind != MovementKind.REVERSAL)
    return booked - Counter(row.reference for row in rows if row.kind == MovementKind.REVERSAL)


def _effects(operation: Operation) -> Counter[str]:
    """The references of a confirmed operation's effects, as far as they stand."""
    if operation.outcome == Outcome.REVERSED:
        return Counter()
    if not operation.duplicate:
        return Counter([operation.reference])
    if counted := operation.evidence.exclude(applied=None).values_list("applied", flat=True).last():
        return Counter(counted)
    others = operation.evidence.exclude(reference__in=["", operation.reference])
    return Counter([operation.reference, others.values_list("reference", flat=True).last() or ""])


def _add(operation: Operation, kind: MovementKind, reference: str, basis: str) -> None:
    comes_in = operation.incoming != (kind == MovementKind.REVERSAL)
    what = {
        "kind": kind,
        "amount": operation.amount if comes_in else f"-{operation.amount}",
        "currency": operation.currency,
        "basis": basis,
        "reference": reference,
    }
    operation.movements.create(at=clock.now(), **what)
    events.record("money.moved", operation, by=None, **what)
