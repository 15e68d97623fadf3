"""A guarded function's arguments, as JSON. The same call must read the same in every process and every release."""

import base64
import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pydantic
import pydantic_core

TAG = "$capyweb"
"""The key of an object that stands for a value which JSON cannot hold."""
DEEPEST = 100


def arguments_as_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Never falls back on `repr`, which may differ between two runs, or be equal for two different things."""
    converted = {}
    for name, value in arguments.items():
        try:
            converted[name] = json.loads(json.dumps(_plain(value), allow_nan=False, ensure_ascii=False).encode())
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"The argument {name} cannot be written as JSON. Convert it, or name it in ignore."
            ) from error
    return converted


def tagged_bytes(content: bytes | bytearray | memoryview) -> dict[str, str]:
    return {TAG: "bytes", "base64": base64.b64encode(bytes(content)).decode()}


def fields_of(value: object) -> Any:
    """What a pydantic model or a dataclass holds. None for anything else."""
    if isinstance(value, pydantic.BaseModel):
        return value.model_dump(by_alias=True, warnings=False)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    return None


def _plain(value: object) -> Any:
    _refuse_iterators(value)
    try:
        return pydantic_core.to_jsonable_python(_in_order(value))
    except ValueError:
        return pydantic_core.to_jsonable_python(_without_binary(_in_order(value)))


def _without_binary(value: object) -> object:
    """Bytes that are UTF-8 stay text, which the owner can read."""
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return tagged_bytes(value)
    if (fields := fields_of(value)) is not None:
        return _without_binary(_in_order(fields))
    if isinstance(value, dict):
        return {name: _without_binary(each) for name, each in value.items()}
    return [_without_binary(each) for each in value] if isinstance(value, list) else value


def _refuse_iterators(value: object, depth: int = 0) -> None:
    """Writing one out would use it up, be it a generator or an open file."""
    if isinstance(value, Iterator) or depth > DEEPEST:
        raise TypeError("it is an iterator, or holds itself")
    for each in _parts(value):
        _refuse_iterators(each, depth + 1)


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, pydantic.BaseModel):
        return vars(value).values()
    if dataclasses.is_dataclass(value):
        return [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return value.values()
    return value if isinstance(value, list | tuple) else ()


def _in_order(value: object) -> object:
    """Each process has a set in an order of its own, so the same call after a restart would be a conflict."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, dict):
        return {name: _in_order(each) for name, each in value.items()}
    return [_in_order(each) for each in value] if isinstance(value, list | tuple) else value
