"""The two sides of a comparison: the ledger's entries, and the records of a list or a statement."""

import re
from collections.abc import Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from ledger.money import Money

_NAME_IN_TEXT = re.compile(r"[\w-]{8,}")  # anything shorter could be there by chance


class Belief(Enum):
    """What the ledger holds of an operation."""

    HAPPENED = auto()  # it is confirmed, or the destination said so
    PENDING = auto()
    DOUBTED = auto()
    REVERSED = auto()
    NEVER = auto()


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    id: str
    reference: str
    alias: str = ""
    """Another id of the same effect, which a statement may have in place of the reference."""
    money: Money | None
    incoming: bool
    belief: Belief
    first: datetime
    last: datetime
    """Its attempts ran from `first` to `last`."""
    reversed_at: datetime | None = None
    effects: int = 1
    """How many it may have had."""
    in_flight: bool = False
    moved: bool = False
    """It was sent to another account than the one that is listed."""

    @property
    def references(self) -> list[str]:
        return [name for name in (self.reference, self.alias) if name]


@dataclass(frozen=True, kw_only=True, slots=True)
class Record:
    key: str
    """Unique in a comparison, and the same in the next one."""
    reference: str
    operation_id: str
    at: datetime
    money: Money | None
    incoming: bool
    status: str
    summary: str

    @property
    def stands(self) -> bool:
        return self.status != "reversed"

    @property
    def names(self) -> list[str]:
        """All in its text that could be an operation's id or reference."""
        return _NAME_IN_TEXT.findall(f"{self.reference} {self.summary}")


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What the records claim to hold."""

    since: datetime
    until: datetime
    early: timedelta
    late: timedelta
    """A record may be dated from `early` before its operation's attempts to `late` after them."""
    is_statement: bool = False
    """Its rows may be matched by their text, and by amount and date."""
    whole: bool = True
    """False if some of it could not be read. Then nothing is missing."""
    currencies: Set[str] | None = None
    incoming: bool | None = None
    """Set if it holds only money that goes one way."""

    def covers(self, first: datetime, last: datetime) -> bool:
        return self.since <= first - self.early and last + self.late < self.until

    def carries(self, currency: str, incoming: bool) -> bool:
        return (self.currencies is None or currency in self.currencies) and self.incoming in (None, incoming)
