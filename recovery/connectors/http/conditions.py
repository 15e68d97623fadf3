"""Conditions on a reply, such as {"reference": "{arguments.reference}", "status": ["sent", "paid"]}.

Every field must hold. A value is a constant, a placeholder, or a list of those of which any will do.
"""

import re
from typing import Annotated, Any

from pydantic import AfterValidator

from recovery.connectors.http.placeholders import PATH, PLACEHOLDER, Scope, pick, resolve
from recovery.connectors.identity import folded, same


def _path(path: str) -> str:
    if len(path) > 200 or not re.fullmatch(PATH, path):
        raise ValueError('must name a field, such as "to" or "customer.email"')
    return path


def _choices(value: Any) -> list[Any]:
    choices = value if isinstance(value, list) else [value]
    if not choices or any(isinstance(choice, list | dict) for choice in choices):
        raise ValueError("must be a constant, a placeholder, or a list of those")
    for choice in choices:
        if isinstance(choice, str) and re.search(r"[{}]", choice) and not PLACEHOLDER.fullmatch(choice):
            raise ValueError("must be exactly {operation_id}, {arguments.NAME} or {answer.NAME} if it has braces")
    return choices


Path = Annotated[str, AfterValidator(_path)]
Conditions = dict[Path, Annotated[Any, AfterValidator(_choices)]]


def placeholders_in(conditions: Conditions) -> list[str]:
    return [name for choices in conditions.values() for choice in choices if (name := _placeholder(choice))]


def unmet(conditions: Conditions, record: Any, scope: Scope) -> list[str]:
    """The fields of `record` that do not hold."""
    return [
        path
        for path, choices in conditions.items()
        if not any(same(pick(record, path), _value(choice, scope)) for choice in choices)
    ]


def nearly_met(conditions: Conditions, record: Any, scope: Scope) -> bool:
    """Every field holds if case and spacing are ignored."""
    return all(
        any(same(folded(pick(record, path)), folded(_value(choice, scope))) for choice in choices)
        for path, choices in conditions.items()
    )


def _placeholder(choice: Any) -> str | None:
    found = PLACEHOLDER.fullmatch(choice) if isinstance(choice, str) else None
    return found[1] if found else None


def _value(choice: Any, scope: Scope) -> Any:
    return resolve(name, scope) if (name := _placeholder(choice)) else choice
