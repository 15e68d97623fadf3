"""What a grant says."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from ledger.errors import Invalid
from ledger.grants.resources import Patterns
from ledger.inputs import Input, Line, Name, as_value_error
from ledger.money import parse_amount, parse_currency

MAX_PATTERNS = 100_000
MAX_PATTERN_CHARACTERS = 3_000_000
# Nearer to the ends of the calendar, a change of time zone overflows.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


def _amount(value: object) -> Decimal:
    with as_value_error():
        return parse_amount(value)


def _currencies(limits: dict[str, Decimal]) -> dict[str, Decimal]:
    with as_value_error("each key "):
        named = {parse_currency(currency): amount for currency, amount in limits.items()}
    if len(named) != len(limits):
        raise ValueError("names a currency twice")
    return named


def _moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else None
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError('must be a date and time with its offset, such as "2027-01-01T00:00:00Z"')
    if not _EARLIEST <= moment < _LATEST:
        raise ValueError("must be in a year from 1970 to 8999")
    return moment.astimezone(UTC)


Amount = Annotated[Decimal, BeforeValidator(_amount), PlainSerializer(lambda amount: f"{amount:f}")]


class Allowance(Input):
    destination: Name
    action: Name
    resources: list[Line] = Field(max_length=1000, description="Patterns, such as `*@acme.example`.")
    ask_first: bool = Field(
        default=False,
        description="Each operation waits for an owner's approval, once. Authorizing that one operation counts as its"
        " approval.",
    )

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns(self.resources)


class Terms(Input):
    allow: list[Allowance] = Field(
        max_length=2000, description="Each resource of an operation must match an entry for its destination and action."
    )
    max_operations: int | None = Field(
        default=None, ge=0, le=1_000_000_000, description="Counts operations that may have had an effect, not attempts."
    )
    max_amount: Annotated[dict[str, Amount], AfterValidator(_currencies)] | None = Field(
        default=None, description="A total for each currency. Money can move only in a currency that is named here."
    )
    expires_at: Annotated[datetime, BeforeValidator(_moment)] = Field(description="With its offset from UTC.")

    def allowances_for(self, destination: str, action: str) -> list[Allowance]:
        """Merged into two at most: one that asks first, and one that does not."""
        return [self._merged[key] for asks in (True, False) if (key := (destination, action, asks)) in self._merged]

    @cached_property
    def ever_asks_first(self) -> bool:
        return any(each.ask_first for each in self.allow)

    @cached_property
    def actions(self) -> dict[str, list[str]]:
        """By destination."""
        found: dict[str, list[str]] = {}
        for each in self.allow:
            found.setdefault(each.destination, []).append(each.action)
        return found

    def require_moderate_size(self) -> None:
        """For a new grant. This is no validator, because a stored grant must open whatever its size."""
        patterns = [pattern for each in self.allow for pattern in each.resources]
        if len(patterns) > MAX_PATTERNS or sum(map(len, patterns)) > MAX_PATTERN_CHARACTERS:
            most = f"{MAX_PATTERNS:,} patterns, of {MAX_PATTERN_CHARACTERS:,} characters in all"
            raise Invalid(f"may have {most}. Use wildcards, or several grants", field="allow")

    @property
    def footprint(self) -> int:
        """Roughly the bytes that these terms take in memory, once their patterns are indexed."""
        return 10_000 + sum(3000 + sum(500 + 5 * len(pattern) for pattern in each.resources) for each in self.allow)

    @cached_property
    def _merged(self) -> dict[tuple[str, str, bool], Allowance]:
        merged: dict[tuple[str, str, bool], Allowance] = {}
        for each in self.allow:
            if (key := (each.destination, each.action, each.ask_first)) not in merged:
                merged[key] = Allowance(destination=key[0], action=key[1], ask_first=key[2], resources=[])
            merged[key].resources.extend(each.resources)
        return merged
