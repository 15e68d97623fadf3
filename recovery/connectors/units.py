"""The unit in which an API counts money."""

from decimal import Decimal
from typing import Literal

from ledger.errors import Invalid
from ledger.money import Money
from recovery.connectors.stripe.amounts import from_minor_units

Unit = Literal["major", "minor", "stripe"]
"""`minor` follows ISO 4217. Stripe departs from that for some currencies, by a factor of up to a hundred."""

_ISO_DECIMALS = {
    code: decimals
    for decimals, codes in {
        0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
        3: "BHD IQD JOD KWD LYD OMR TND",
        4: "CLF UYW",
    }.items()
    for code in codes.split()
}


def in_major_units(amount: Decimal, currency: str, unit: Unit) -> Money:
    """Raises `Invalid` for a point in a count of cents: whoever writes "120.00" does not mean 1.20."""
    if unit == "major":
        return Money(amount, currency)
    if amount.as_tuple().exponent != 0:
        raise Invalid("must be a whole number of the currency's smallest unit, such as 12000 for 120.00 USD")
    if unit == "stripe":
        return from_minor_units(int(amount), currency)
    return Money(amount.scaleb(-_ISO_DECIMALS.get(currency, 2)), currency)
