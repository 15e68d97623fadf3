"""Whether two JSON values are the same, in value and in type. In Python, True == 1 == 1.0."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ledger import exact_json

FRACTION = "a number with a fraction"

_KINDS = {type(None): "null", bool: "true or false", int: "an integer", str: "text", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class Difference:
    path: str
    """Such as "/totals/0". Blank for the whole value."""
    pattern: str
    """It quotes no value, so that like mistakes can be counted together."""


def kind(value: Any) -> str:
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0 and value.adjusted() >= exact_json.LONGEST_INT - 1:
        return _KINDS[int]
    return _KINDS.get(type(value), FRACTION)


def difference(expected: Any, found: Any, path: str = "") -> Difference | None:
    """The first. The order of an object's keys does not count, nor how a fraction is spelled."""
    if kind(expected) != kind(found):
        return Difference(path, f"Expected {kind(expected)}, and got {kind(found)}")
    if isinstance(expected, dict):
        if expected.keys() != found.keys():
            return Difference(path, "An object with other keys")
        keys = list(expected)
    elif isinstance(expected, list):
        if len(expected) != len(found):
            return Difference(path, "A list of another length")
        keys = list(range(len(expected)))
    else:
        return None if expected == found else Difference(path, f"Another value, where {kind(expected)} was expected")
    return next(filter(None, (difference(expected[key], found[key], f"{path}/{key}") for key in keys)), None)
