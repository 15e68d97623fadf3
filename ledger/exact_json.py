"""JSON that comes out as it went in: no number is rounded, however long, and no text is altered.

Fractions and very long integers are `Decimal`. PostgreSQL's jsonb cannot hold a NUL and reorders keys, so these
values are stored as text.
"""

import hashlib
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

import simplejson

from ledger.errors import Invalid

MAX_DEPTH = 64
LONGEST_INT = 600  # Python may refuse to convert more than 640 digits, because the cost is quadratic
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


def loads(text: str | bytes) -> Any:
    """Raises `Invalid` for anything but well-formed UTF-8 JSON with unique keys and at most `MAX_DEPTH` levels."""
    try:
        value = _DECODER.decode(text.decode("utf-8-sig") if isinstance(text, bytes) else text)
    except UnicodeDecodeError as error:
        raise Invalid(f"is not UTF-8: see byte {error.start}") from None
    except simplejson.JSONDecodeError as error:
        raise Invalid(f"is not valid JSON: {error}") from None
    except InvalidOperation:
        raise Invalid("holds a number whose exponent is out of range") from None
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    _check(value, ())
    return value


def dumps(
    value: Any, *, indent: int | None = None, sort_keys: bool = False, default: Callable[[Any], Any] | None = None
) -> str:
    return _encoder(indent, sort_keys, default).encode(value)


@lru_cache(maxsize=16)
def _encoder(indent: int | None, sort_keys: bool, default: Callable[[Any], Any] | None) -> simplejson.JSONEncoder:
    return simplejson.JSONEncoder(
        ensure_ascii=False,
        use_decimal=True,
        allow_nan=False,
        indent=indent,
        sort_keys=sort_keys,
        default=default,
        separators=None if indent else (",", ":"),
    )


def digest(value: Any) -> str:
    """A SHA-256 that ignores the order of keys."""
    return hashlib.sha256(dumps(value, sort_keys=True).encode()).hexdigest()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for key, item in pairs:
        # Parsers disagree on which one wins, so the grant could check one and the destination use the other.
        if key in value:
            raise Invalid(f"has the key {key[:100]!r} twice in one object")
        value[key] = item
    return value


_DECODER = simplejson.JSONDecoder(
    parse_int=lambda digits: int(digits) if len(digits) <= LONGEST_INT else Decimal(digits),
    parse_float=Decimal,
    object_pairs_hook=_object,
    allow_nan=False,
)


def _check(value: Any, path: tuple[str | int, ...]) -> None:
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise Invalid("holds half of a surrogate pair, which is not text", field=_dotted(path)) from None
    elif isinstance(value, dict | list):
        if len(path) >= MAX_DEPTH:
            raise Invalid(_TOO_DEEP, field=_dotted(path[:4]))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check(key, path)
            _check(item, (*path, key))


def _dotted(path: tuple[str | int, ...]) -> str:
    return ".".join(map(str, path))
