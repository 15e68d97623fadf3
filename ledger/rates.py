"""The fields of a price. They need no database, so a file of prices can be checked before there is one."""

from collections.abc import Set
from typing import Annotated

from pydantic import BeforeValidator, Field

from ledger import money
from ledger.errors import Invalid
from ledger.inputs import as_value_error


def _rate(value: object) -> str:
    with as_value_error():
        return f"{money.parse_amount(value, or_zero=True):f}"


def _currency(value: object) -> str:
    with as_value_error():
        return money.parse_currency(value)


Rate = Annotated[str, BeforeValidator(_rate)]
Currency = Annotated[str, BeforeValidator(_currency)]
Threshold = Annotated[int, Field(ge=1, le=1_000_000_000)]


def require_whole_long_context(given: Set[str]) -> None:
    if any(field.startswith("long_") for field in given):
        for field in sorted({"long_above", "long_input", "long_output"} - given):
            raise Invalid("is required, to price long context", field=field)
