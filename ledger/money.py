"""Amounts of money: positive, exact, and always with a currency."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from ledger.errors import Invalid

# 15 + 8 digits leave room inside Decimal's 28 to add 100,000 of the largest amounts without rounding.
_AMOUNT = re.compile(r"[0-9]{1,15}(\.[0-9]{1,8})?")
_CURRENCY = re.compile(r"[A-Za-z]{3}")


@dataclass(frozen=True)
class Money:
    amount: Decimal
    currency: str

    @classmethod
    def of(cls, amount: str, currency: str) -> "Money":
        return cls(Decimal(amount), currency)

    def __str__(self) -> str:
        return f"{self.amount:,f} {self.currency}"


def totals(amounts: Iterable[Money | None]) -> list[Money]:
    """One for each currency, in the order in which they first occur."""
    sums: dict[str, Decimal] = {}
    for money in filter(None, amounts):
        sums[money.currency] = sums.get(money.currency, Decimal()) + money.amount
    return [Money(amount, currency) for currency, amount in sums.items()]


def parse_amount(value: object, *, or_zero: bool = False) -> Decimal:
    """Takes a JSON string or number. Raises `Invalid` for anything that two systems might read differently."""
    if isinstance(value, str | int | Decimal) and _AMOUNT.fullmatch(str(value)) and (or_zero or Decimal(value)):
        return Decimal(value)
    wanted = "0 or a positive decimal" if or_zero else "a positive decimal"
    raise Invalid(f'must be {wanted} such as "120.00", with at most 15 digits before the point and 8 after')


def parse_currency(value: object) -> str:
    if not isinstance(value, str) or not _CURRENCY.fullmatch(value):
        raise Invalid('must be a three-letter currency code such as "USD"')
    return value.upper()
