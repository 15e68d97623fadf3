"""Turns a document's schemas into JSON Schema that stands alone.

References are written out, since not every model's server follows them. Where that would never end, or would be too
much for a model to read, the deeper levels keep only their type. That only loosens a schema: the API judges the rest.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import jsonschema_rs

from recovery.connectors.http.openapi.document import Document, Node, Unusable, mapping, prose, sequence, text

_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_MOST_CHOICES = 1000
_MOST_MERGED = 200
_LONGEST_DESCRIPTION = 600


class TooLarge(Exception):
    pass


class Converter:
    """Raises `TooLarge` once it has written `room` schemas in all."""

    def __init__(self, document: Document, *, room: int) -> None:
        self._document, self._room = document, room

    def convert(self, given: Any, depth: int, within: tuple[str, ...] = ()) -> Node:
        """For a request, so without what is `readOnly`. `depth` is the number of levels to write beneath this one."""
        self._room -= 1
        if self._room < 0:
            raise TooLarge
        node, reference = flattened(self._document, given), text(mapping(given).get("$ref"))
        schema = _plain_keywords(node)
        if depth <= 0 or (reference and reference in within):
            return schema | ({"additionalProperties": True} if is_a("object", schema) else {})

        def inner(each: Any) -> Node:
            return self.convert(each, depth - 1, (*within, reference))

        schema |= self._members(node, inner)
        if isinstance(node.get("items"), dict):
            schema["items"] = inner(node["items"])
        # Alternatives that have been cut short may overlap, so oneOf would refuse what the API takes.
        if alternatives := sequence(node.get("anyOf") or node.get("oneOf")):
            schema["anyOf"] = [*map(inner, alternatives), *([{"type": "null"}] if _is_nullable(node) else [])]
        return schema

    def _members(self, node: Node, inner: Callable[[Any], Node]) -> Node:
        given = mapping(node.get("properties"))
        ours = {name: each for name, each in given.items() if self._document.follow(each).get("readOnly") is not True}
        members: Node = {"properties": {name: inner(each) for name, each in ours.items()}} if ours else {}
        required = [
            each for each in sequence(node.get("required")) if text(each) and (each in ours or each not in given)
        ]
        if required:
            members["required"] = list(dict.fromkeys(required))
        if isinstance(others := node.get("additionalProperties"), bool | dict):
            members["additionalProperties"] = others if isinstance(others, bool) else inner(others)
        elif not given and node.get("type") == "object" and not (node.get("anyOf") or node.get("oneOf")):
            members["additionalProperties"] = True  # unless this is said, llama.cpp lets a model write only {}
        return members


def flattened(document: Document, given: Any) -> Node:
    """The top level of a schema, with its reference followed and its `allOf` merged into it."""
    merged: Node = {}
    waiting, seen = [given], set()
    for count, each in enumerate(waiting):
        if count > _MOST_MERGED:
            raise Unusable(f"One of its schemas is put together from more than {_MOST_MERGED} parts.")
        if (reference := text(mapping(each).get("$ref"))) in seen:
            continue
        seen |= {reference} - {""}
        part = document.follow(each)
        waiting += sequence(part.get("allOf"))
        properties = mapping(merged.get("properties"))
        added = {name: field for name, field in mapping(part.get("properties")).items() if name not in properties}
        required = sequence(merged.get("required")) + sequence(part.get("required"))
        merged = part | merged | {"properties": properties | added, "required": required}
    if "type" not in merged and (merged["properties"] or "items" in merged):
        merged["type"] = "object" if merged["properties"] else "array"
    return merged


def is_a(kind: str, schema: Node) -> bool:
    return schema.get("type") == kind or kind in sequence(schema.get("type"))


def _plain_keywords(node: Node) -> Node:
    """Those that hold no schema. One with a value of the wrong kind is left out, or it would spoil the whole."""
    node = node | {name: _numeral(node[name]) for name in (*_COUNTS, *_BOUNDS) if name in node}
    schema: Node = {}
    if types := [each for each in _TYPES if is_a(each, node)]:
        types += ["null"] if _is_nullable(node) and "null" not in types else []
        schema["type"] = types[0] if len(types) == 1 else types
    if description := prose(node.get("description"), _LONGEST_DESCRIPTION):
        schema["description"] = description
    choices = [node["const"]] if "const" in node else sequence(node.get("enum"))
    if 0 < len(choices) <= _MOST_CHOICES and all(map(_is_scalar, choices)):
        if types[:1] == ["string"] and set(types) <= {"string", "null"}:  # in YAML, authors forget to quote 1 and true
            choices = [each if each is None or isinstance(each, str) else str(each).lower() for each in choices]
        schema["enum"] = choices + ([None] if _is_nullable(node) and None not in choices else [])
    if node.get("default") is not None and _is_scalar(node["default"]):
        schema["default"] = node["default"]
    if re.fullmatch(r"[\w-]{1,40}", text(node.get("format"))):
        schema["format"] = node["format"]
    if _is_portable(pattern := text(node.get("pattern"))):
        schema["pattern"] = pattern
    schema |= {name: node[name] for name in _COUNTS if type(node.get(name)) is int and 0 <= node[name] < 2**31}
    for bound, exclusive in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if _is_number(node.get(bound)):
            schema[exclusive if node.get(exclusive) is True else bound] = node[bound]
        if _is_number(node.get(exclusive)):
            schema[exclusive] = node[exclusive]
    if _is_number(node.get("multipleOf")) and node["multipleOf"] > 0:
        schema["multipleOf"] = node["multipleOf"]
    return schema | ({"uniqueItems": True} if node.get("uniqueItems") is True else {})


def _numeral(value: Any) -> Any:
    """Generators write 200 as "200" or as 200.0."""
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,15})?", value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _is_nullable(node: Node) -> bool:
    return node.get("nullable") is True or node.get("x-nullable") is True


def _is_number(value: Any) -> bool:
    return (type(value) is int and abs(value) < 10**100) or (type(value) is float and math.isfinite(value))


def _is_scalar(value: Any) -> bool:
    return (
        value is None or isinstance(value, bool) or _is_number(value) or (isinstance(value, str) and len(value) < 500)
    )


def _is_portable(pattern: str) -> bool:
    """Documents have patterns in every dialect, and llama.cpp takes only one that is anchored at both ends."""
    if not (pattern.startswith("^") and pattern.endswith("$") and len(pattern) < 500):
        return False
    try:
        jsonschema_rs.validator_for({"pattern": pattern})
    except ValueError:
        return False
    return True
