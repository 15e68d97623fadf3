"""Reads arguments as models and their clients ordinarily send them, where the tool's schema leaves no doubt."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors.base import Arguments, Tool

_BOOLEANS = {"true": True, "false": False}


def conform(arguments: Arguments, tool: Tool, *, may_be_empty: Collection[str] = ()) -> dict[str, Any]:
    """For a tool whose schema names every argument. What cannot be mended is left for the connector to refuse."""
    omissible = tool.properties.keys() - {*tool.required, *may_be_empty}
    given = {name: value for name, value in arguments.items() if value is not None}
    return {
        name: _typed(value, tool.properties.get(name, {}))
        for name, value in given.items()
        if not (name in omissible and value == "")
    }


def unquoted(value: Any) -> Any:
    """The list or the object that a text spells in JSON. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(Invalid):
            return exact_json.loads(value)
    return value


def as_text(value: Any) -> Any:
    """A number's numeral. Any other value is returned as it is."""
    return exact_json.dumps(value) if isinstance(value, int | Decimal) and not isinstance(value, bool) else value


def _typed(value: Any, schema: Mapping[str, Any]) -> Any:
    match schema.get("type"):
        case "array":
            items = value if isinstance(value := unquoted(value), list) else [value]
            return [_typed(item, schema.get("items", {})) for item in items if item not in ("", None)]
        case "boolean" if isinstance(value, str):
            return _BOOLEANS.get(value.strip().lower(), value)
        case "string":
            return as_text(value)
        case _:
            return value
