"""The headers in which the 2026 protocol repeats parts of a call, so that a gateway can route it unread."""

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ledger import exact_json

_KEYWORD = "x-mcp-header"
_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


def headers(tool: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, str]:
    found = {"Mcp-Name": _encoded(tool["name"])}
    for path, field in _marked(tool["inputSchema"]):
        value: Any = arguments
        for name in path:
            value = value.get(name) if isinstance(value, Mapping) else None
        if value is not None and not isinstance(value, Mapping | list):
            text = value if isinstance(value, str) else exact_json.dumps(value)
            found[f"Mcp-Param-{field[_KEYWORD]}"] = _encoded(text)
    return found


def is_valid(schema: Mapping[str, Any]) -> bool:
    """The protocol has a client leave out a tool that marks its arguments wrongly."""
    names = {
        field[_KEYWORD].lower()
        for _, field in _marked(schema)
        if isinstance(field[_KEYWORD], str) and _TOKEN.fullmatch(field[_KEYWORD])
        if field.get("type") in ("string", "integer", "boolean")
    }
    return len(names) == _count_marks(schema)


def _marked(schema: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    properties = schema.get("properties")
    for name, field in properties.items() if isinstance(properties, dict) else ():
        if isinstance(field, dict):
            if _KEYWORD in field:
                yield (*path, name), field
            yield from _marked(field, (*path, name))


def _count_marks(value: object) -> int:
    if isinstance(value, Mapping):
        return (_KEYWORD in value) + sum(map(_count_marks, value.values()))
    return sum(map(_count_marks, value)) if isinstance(value, list) else 0


def _encoded(text: str) -> str:
    if re.fullmatch(r"[ -~]*", text) and text == text.strip() and not re.fullmatch(r"=\?base64\?.*\?=", text):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="
