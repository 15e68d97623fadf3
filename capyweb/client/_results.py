"""A guarded function's result, saved as JSON and read back for a repeat.

What JSON can hold, or the return annotation can rebuild, is written as plain JSON. Any other part becomes an object
that names its kind under `TAG`, so one such part costs none of the others.
"""

import base64
import json
import math
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import pydantic
import pydantic_core

from ._lease import log
from ._types import NotSaved
from ._values import DEEPEST, TAG, fields_of, tagged_bytes

# Capyweb keeps 8 MiB, and the escaping of a request may treble this.
_LONGEST_RESULT_BYTES = 4 * 1024 * 1024
_MOST_PARTS_LEFT_OUT = 100  # of one list or dict. Beyond that, it is left out whole
_MOST_BITS = 2000  # Python may refuse to read a longer number in decimal
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "Decimal": Decimal,
    "UUID": UUID,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


def save(result: object, function: Callable[..., Any] | None = None) -> str:
    """Never raises, since the effect has happened. `function` is the one for which it may be restored."""
    try:
        keeps_types = function is not None and not _declares_types(function)
        return _text(_within(_written(result, (), keeps_types), _LONGEST_RESULT_BYTES))
    except Exception:
        return _text(_left_out("it could not be written"))


def restore(text: str | None, function: Callable[..., Any]) -> Any:
    """As the type that the function says it returns, if pydantic can make one, and otherwise as plain values."""
    if not text:
        log.warning("The call is already done, and no result of it was saved.")
        return None
    try:
        value = json.loads(text, object_hook=_read)
    except (ValueError, RecursionError):
        return text
    with suppress(Exception):
        declared = pydantic.TypeAdapter(typing.get_type_hints(function)["return"])
        return declared.validate_python(value) if _has_tags(text) else declared.validate_json(text)
    return value


def _declares_types(function: Callable[..., Any]) -> bool:
    """Whether its return annotation says enough to rebuild a tuple or a Decimal from plain JSON."""
    try:
        declared = typing.get_type_hints(function)["return"]
    except Exception:
        return False
    return not any(each in (Any, object, dict, list, tuple) for each in (declared, *typing.get_args(declared)))


def _written(value: object, holders: tuple[int, ...], keeps_types: bool = False) -> Any:
    if id(value) in holders or len(holders) > DEEPEST:
        return _left_out("it holds itself, or is nested too deeply")
    try:
        return _convert(value, (*holders, id(value)), keeps_types)
    except Exception:
        return _left_out(f"a {type(value).__name__} could not be written")


def _convert(value: object, holders: tuple[int, ...], keeps_types: bool) -> Any:
    match value:
        case bytes() | bytearray() | memoryview():
            return tagged_bytes(value)
        case str() if not _is_unicode(value):
            return tagged_bytes(value.encode(errors="surrogatepass")) | {TAG: "text"}
        case float() if not math.isfinite(value):
            return {TAG: "float", "value": str(float(value))}
        case int() if value.bit_length() > _MOST_BITS:
            return {TAG: "int", "value": hex(value)}
        case Iterator():
            return _left_out("it is an iterator, which saving would use up")
        case Mapping():
            keys = [_written(each, holders, keeps_types) for each in value]
            values = [_written(each, holders, keeps_types) for each in value.values()]
            if all(isinstance(key, str) for key in keys) and TAG not in keys:
                return dict(zip(keys, values, strict=True))
            return {TAG: "dict", "keys": keys, "values": values}
        case list() | tuple() | set() | frozenset():
            values = [_written(each, holders, keeps_types) for each in value]
            kind = next((name for name, each in _COLLECTIONS.items() if isinstance(value, each)), None)
            return {TAG: kind, "values": values} if keeps_types and kind else values
        case Decimal() | UUID() | date() if keeps_types and type(value).__name__ in _FROM_TEXT:
            return {TAG: type(value).__name__, "value": str(value)}
        case _:
            return _by_pydantic(value, holders)


def _by_pydantic(value: object, holders: tuple[int, ...]) -> Any:
    if (fields := fields_of(value)) is None:
        plain = pydantic_core.to_jsonable_python(value, fallback=repr)
        return _written(plain, holders) if isinstance(plain, dict | list) else plain
    written = _written(fields, holders)
    if not _has_tags(_text(written)):
        with suppress(Exception):  # a model may have its own way to write itself as JSON
            return pydantic_core.to_jsonable_python(value, fallback=repr)
    return written


def _read(written: dict[str, Any]) -> Any:
    with suppress(
        ArithmeticError, AttributeError, KeyError, TypeError, ValueError
    ):  # another program may have reported the answer
        match written.get(TAG):
            case "bytes":
                return base64.b64decode(written["base64"])
            case "text":
                return base64.b64decode(written["base64"]).decode(errors="surrogatepass")
            case "float":
                return float(written["value"])
            case "int":
                return int(written["value"], 16)
            case "dict":
                return dict(zip(map(_hashable, written["keys"]), written["values"], strict=True))
            case str(kind) if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](written["values"])
            case str(kind) if kind in _FROM_TEXT:
                return _FROM_TEXT[kind](written["value"])
            case "not_saved":
                log.warning("The call is already done, and a part of its result was not saved: %s.", written["why"])
                return NotSaved(written["why"])
            case _:
                pass
    return written


def _within(written: Any, room: int) -> Any:
    """Leaves out the largest parts until the rest fits."""
    if (excess := _size(written) - room) <= 0:
        return written
    is_tagged = isinstance(written, dict) and TAG in written
    parts = written.get("values") if is_tagged else written
    if room > 0 and isinstance(parts, dict | list):
        sizes = {place: _size(parts[place]) for place in (parts if isinstance(parts, dict) else range(len(parts)))}
        for place in sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_PARTS_LEFT_OUT]:
            parts[place] = _within(parts[place], sizes[place] - excess)
            if (excess := excess - sizes[place] + _size(parts[place])) <= 0:
                return written
    return _left_out(f"the result is larger than {_LONGEST_RESULT_BYTES // 2**20} MiB")


def _left_out(why: str) -> dict[str, str]:
    return {TAG: "not_saved", "why": why}


def _hashable(key: object) -> object:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _has_tags(text: str) -> bool:
    return f'{{"{TAG}":' in text


def _text(written: object) -> str:
    return json.dumps(written, ensure_ascii=False)


def _size(written: object) -> int:
    return len(_text(written).encode(errors="surrogatepass"))
