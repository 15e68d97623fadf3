"""What makes an operation stale."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Change:
    """One way in which the present differs from what was known when an operation was planned."""

    code: str
    """Its kind, and what it is about. Questions store it, and a decision holds only for the codes that they showed."""
    sentence: str = field(compare=False)


def codes(changes: Iterable[Change]) -> set[str]:
    return {change.code for change in changes}


def sentences(changes: Iterable[Change]) -> list[str]:
    return list(dict.fromkeys(change.sentence for change in changes))
