"""Settings that describe an action's free-form arguments: which hold the resources, the money and the identity."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from ledger.errors import Invalid, inside
from ledger.inputs import STORABLE, Input
from ledger.money import Money, parse_amount, parse_currency
from recovery.connectors.base import Amounts, Arguments
from recovery.connectors.http.conditions import Path
from recovery.connectors.http.placeholders import PATH, PLACEHOLDER, field_of, require
from recovery.connectors.schemas import Schema
from recovery.connectors.units import Unit, in_major_units
from recovery.connectors.wording import brief, is_one_line

MAX_RESOURCES = 1000
MAX_RESOURCE_LENGTH = 500
_JOINED = re.compile(rf"\{{arguments\.{PATH}\}}(?:/\{{arguments\.{PATH}\}})+")


def _joined_or_path(value: Any, as_path: ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, str) and _JOINED.fullmatch(value) else as_path(value)


class Reach(Input):
    resource_field: Annotated[Path, WrapValidator(_joined_or_path)] | None = None
    """One argument's path, or several arguments that name it together: {arguments.owner}/{arguments.repo}."""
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

    @property
    def resource_fields(self) -> list[str]:
        return fields_in(self.resource_field) if self.resource_field else []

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
        if len(fields := self.resource_fields) > 1:
            return (_joined(arguments, fields),)
        value = _judged(arguments, field)
        if not isinstance(value, list):
            return (_resource(value, field),)
        if not 0 < len(value) <= MAX_RESOURCES:
            raise Invalid(f"must have 1 to {MAX_RESOURCES:,} entries", field=field)
        return tuple(dict.fromkeys(_resource(each, f"{field}.{index}") for index, each in enumerate(value)))

    def money(self, arguments: Arguments) -> Money | None:
        if self.amount_field is None:
            return None
        raw_amount = _judged(arguments, self.amount_field)
        with inside(self.amount_field):
            amount = parse_amount(raw_amount)
        raw_currency = _judged(arguments, self.currency_field) if self.currency_field else self.currency
        with inside(self.currency_field or "currency"):
            currency = parse_currency(raw_currency)
        with inside(self.amount_field):
            return in_major_units(amount, currency, self.amount_unit)


def fields_in(resource_field: str) -> list[str]:
    return [field_of(name) for name in PLACEHOLDER.findall(resource_field)] or [resource_field]


def _judged(arguments: Arguments, path: str) -> Any:
    """The value that a grant judges, if the destination cannot take another for it.

    Servers in Go and .NET read "To" as "to", and PHP and Rails read "to[]" so. The later of the two then wins.
    """
    value, holder, steps = require(arguments, path), arguments, path.split(".")
    for depth, step in enumerate(steps):
        for name in holder if isinstance(holder, Mapping) else ():
            if name != step and name.partition("[")[0].strip().casefold() == step.casefold():
                where = brief(".".join([*steps[:depth], name]))
                raise Invalid(f"could be taken for “{step}”, so leave it out", field=where)
        holder = require(holder, step)
    return value


def _joined(arguments: Arguments, fields: list[str]) -> str:
    parts = [_resource(_judged(arguments, field), field) for field in fields]
    for field, part in zip(fields[:-1], parts, strict=False):
        if "/" in part:  # or "a/b" with "c" would pass for "a" with "b/c"
            raise Invalid("must have no slash", field=field)
    return _resource("/".join(parts), fields[-1])


def _resource(value: object, field: str) -> str:
    text = str(value) if isinstance(value, str | int) and not isinstance(value, bool) else ""
    if not text.strip() or len(text) > MAX_RESOURCE_LENGTH or not is_one_line(text):
        raise Invalid(f"must be an integer, or one line of up to {MAX_RESOURCE_LENGTH} characters", field=field)
    return text
