"""What makes two calls the same action, however each is worded."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from typing import Any

_NUMERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


class Scope(Enum):
    """Who declared an identity, which decides how far it holds."""

    ARGUMENTS = auto()  # nobody did, so it is all the arguments
    RECURRING = auto()  # the connector, for what may rightly happen again, such as a monthly charge
    UNIQUE = auto()  # the connector, for what should not, such as one sum refunded on one payment
    OWNER = auto()  # the owner's `key_fields`, which also hold across agents


@dataclass(frozen=True)
class Identity:
    value: object
    """JSON that is equal for two calls that may mean the same action."""
    scope: Scope
    is_safe_to_repeat: bool = False
    names_a_place: bool = False
    """It says where something is kept, as a file's path does, and not what is there now."""

    @property
    def can_be_overwritten(self) -> bool:
        """A later write to the same resource may undo the action, as it cannot undo an email or an invoice."""
        return self.scope is Scope.ARGUMENTS or self.is_safe_to_repeat or self.names_a_place


class Likeness(Enum):
    """How two calls with equal identities compare."""

    SAME = auto()
    OTHER_CONTENT = auto()
    UNCERTAIN = auto()  # they name their object differently, and nothing shows whether it is one object
    UNRELATED = auto()


def same(left: Any, right: Any) -> bool:
    """JSON equality, except that a number equals its numeral: APIs take "120.00" and give back 120."""
    if isinstance(left, bool) or isinstance(right, bool):
        return left is right
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    for number, text in (left, right), (right, left):
        if isinstance(number, int | Decimal) and isinstance(text, str):
            return bool(_NUMERAL.fullmatch(text)) and number == Decimal(text)
    return bool(left == right)


def folded(value: Any) -> Any:
    """Without the differences of case, spacing and Unicode form that a service may remove from a text."""
    if isinstance(value, list):
        return [folded(each) for each in value]
    if isinstance(value, Mapping):
        return {name: folded(each) for name, each in value.items()}
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split()) if isinstance(value, str) else value


def canonical(value: Any) -> Any:
    """One spelling, for hashing, of all values that are the `same`.

    It also drops empty fields and the space around text, which a model varies without meaning anything by it.
    """
    if isinstance(value, list):
        return [canonical(each) for each in value]
    if isinstance(value, Mapping):
        return {name: canonical(each) for name, each in value.items() if each not in ("", None, [])}
    if isinstance(value, str) and not _NUMERAL.fullmatch(value := value.strip()):
        return value
    if value is None or isinstance(value, bool):
        return value
    # Not `normalize`, which rounds to 28 digits.
    sign, digits, exponent = Decimal(value).as_tuple()
    kept = "".join(map(str, digits)).rstrip("0")
    return Decimal(f"{'-' * sign}{kept}e{int(exponent) + len(digits) - len(kept)}") if kept else Decimal(0)
