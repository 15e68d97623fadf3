"""What a grant says."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from ledger.inputs import Input, Line, Name, as_value_error
from ledger.money import parse_amount, parse_currency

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
    resources: list[Line] = Field(max_length=1000)
    ask_first: bool = False


class Terms(Input):
    allow: list[Allowance] = Field(max_length=1000)
    max_operations: int | None = Field(default=None, ge=0, le=1_000_000_000)
    max_amount: Annotated[dict[str, Amount], AfterValidator(_currencies)] | None = None
    expires_at: Annotated[datetime, BeforeValidator(_moment)]
