"""Settings that describe an action's free-form arguments: which hold the resources, the money and the identity."""

from typing import Annotated, Literal

from pydantic import Field

from ledger.errors import Invalid, inside
from ledger.inputs import STORABLE, Input
from ledger.money import Money, parse_amount, parse_currency
from recovery.connectors.base import Amounts, Arguments
from recovery.connectors.http.conditions import Path
from recovery.connectors.http.placeholders import require
from recovery.connectors.schemas import Schema
from recovery.connectors.units import Unit, in_major_units
from recovery.connectors.wording import is_one_line

MAX_RESOURCES = 1000
MAX_RESOURCE_LENGTH = 500


class Reach(Input):
    resource_field: Path | None = None
    amount_field: Path | None = None
    amount_unit: Unit = "major"
    currency_field: Path | None = None
    currency: str | None = None
    key_fields: list[Path] | None = Field(default=None, min_length=1, max_length=100)
    repeats: Literal["safe"] | None = None
    description: Annotated[str, Field(max_length=20_000), STORABLE] = ""
    arguments_schema: Schema | None = Field(default=None, alias="schema")
    reads: Literal[False] = False
    """Only a named action can be a read."""

    @property
    def amounts(self) -> Amounts:
        if self.reads:
            return Amounts.NONE
        return Amounts.DECLARED if self.amount_field else Amounts.UNDECLARED

    def check_money(self) -> None:
        if self.currency is not None:
            with inside("currency"):
                parse_currency(self.currency)
            if self.currency_field:
                raise Invalid("cannot be combined with currency_field", field="currency")
        has_currency = bool(self.currency or self.currency_field)
        if self.amount_field and not has_currency:
            raise Invalid("is required with amount_field, unless currency is given", field="currency_field")
        if has_currency and not self.amount_field:
            raise Invalid("is required with a currency", field="amount_field")

    def resources(self, arguments: Arguments) -> tuple[str, ...]:
        field = self.resource_field
        if field is None:
            return ()
        value = require(arguments, field)
        if not isinstance(value, list):
            return (_resource(value, field),)
        if not 0 < len(value) <= MAX_RESOURCES:
            raise Invalid(f"must have 1 to {MAX_RESOURCES:,} entries", field=field)
        return tuple(dict.fromkeys(_resource(each, f"{field}.{index}") for index, each in enumerate(value)))

    def money(self, arguments: Arguments) -> Money | None:
        if self.amount_field is None:
            return None
        raw_amount = require(arguments, self.amount_field)
        with inside(self.amount_field):
            amount = parse_amount(raw_amount)
        raw_currency = require(arguments, self.currency_field) if self.currency_field else self.currency
        with inside(self.currency_field or "currency"):
            currency = parse_currency(raw_currency)
        with inside(self.amount_field):
            return in_major_units(amount, currency, self.amount_unit)


def _resource(value: object, field: str) -> str:
    text = str(value) if isinstance(value, str | int) and not isinstance(value, bool) else ""
    if not text.strip() or len(text) > MAX_RESOURCE_LENGTH or not is_one_line(text):
        raise Invalid(f"must be an integer, or one line of up to {MAX_RESOURCE_LENGTH} characters", field=field)
    return text
