"""Dotted paths into JSON, and the placeholders that use them: {operation_id}, {arguments.PATH} and {answer.PATH}."""

import re
from collections.abc import Mapping
from typing import Any

from ledger.errors import Invalid

PATH = r"[^.{}\x00-\x1f]+(?:\.[^.{}\x00-\x1f]+)*"
PLACEHOLDER = re.compile(rf"\{{(operation_id|(?:arguments|answer)\.{PATH})\}}")
MISSING: Any = object()

Scope = Mapping[str, Any]
"""What placeholders can name: `operation_id`, `arguments`, and `answer` once there is one."""


def pick(document: Any, path: str) -> Any:
    """The value at a path such as "lines.0.sku", or `MISSING`."""
    for step in path.split("."):
        if isinstance(document, Mapping) and step in document:
            document = document[step]
        elif isinstance(document, list) and re.fullmatch(r"[0-9]{1,9}", step) and int(step) < len(document):
            document = document[int(step)]
        else:
            return MISSING
    return document


def replaced(document: Any, steps: list[str], value: Any) -> Any:
    """A copy with another value at a path that exists."""
    if not steps:
        return value
    copy = list(document) if isinstance(document, list) else dict(document)
    step: Any = int(steps[0]) if isinstance(document, list) else steps[0]
    copy[step] = replaced(copy[step], steps[1:], value)
    return copy


def require(document: Any, path: str) -> Any:
    value = pick(document, path)
    if value is MISSING:
        raise Invalid("is required by this destination", field=path)
    return value


def resolve(name: str, scope: Scope) -> Any:
    value = pick(scope, name)
    if value is MISSING:
        raise Invalid("is required by this destination", field=field_of(name))
    return value


def field_of(name: str) -> str:
    """Errors name an argument relative to the arguments."""
    return name.removeprefix("arguments.")


def is_from_answer(name: str) -> bool:
    return name.startswith("answer.")


def is_an_id(name: str) -> bool:
    """The operation's own, or one from its answer. An argument may be the same for any number of operations."""
    return not name.startswith("arguments.")
