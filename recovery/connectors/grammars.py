"""Loosens a tool's schema for servers that turn it into a grammar, as llama.cpp does.

There, one keyword that cannot be compiled fails every request that offers the tool, and a model can write only the
fields that the grammar has.
"""

from collections.abc import Mapping
from typing import Any

# llama.cpp refuses a pattern that is not anchored or has \d, and about 2,000 repeats, which multiply when they nest.
_SAID_IN_WORDS = {
    "pattern": "It must match {}",
    "minLength": "At least {} characters.",
    "maxLength": "At most {} characters.",
    "minItems": "At least {} entries.",
    "maxItems": "At most {} entries.",
}
_ALTERNATIVES = ("anyOf", "oneOf")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "allOf", *_ALTERNATIVES)
# Of the other top-level keywords, some models' servers refuse several, such as `anyOf`.
_AT_THE_TOP = (*_BY_NAME, "required", "additionalProperties")
_ANYTHING = {"description": "Any value."}  # llama.cpp refuses `true`, and takes {} to mean an object


def loosened(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Takes the schema of a tool's arguments. The result allows all that it allowed."""
    top = {name: schema[name] for name in _AT_THE_TOP if name in schema}
    has_others = not schema.keys().isdisjoint(("$ref", "allOf", *_ALTERNATIVES))
    if has_others or "properties" not in schema:
        top.setdefault("additionalProperties", True)
    return _object(top)


def _field(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_field(each) for each in schema]
    if not isinstance(schema, dict) or not schema:
        return _ANYTHING
    if schema.get("$ref") == "#":  # llama.cpp follows only those that start with #/
        return {"type": "object", "additionalProperties": True}
    result = {name: value for name, value in _object(schema).items() if name not in _SAID_IN_WORDS}
    if said := [words.format(schema[name]) for name, words in reversed(_SAID_IN_WORDS.items()) if schema.get(name)]:
        result["description"] = " ".join([schema.get("description", ""), *said]).strip()
    if "properties" in result and any(name in result for name in _ALTERNATIVES):  # the grammar would have only those
        alternatives = [each for name in _ALTERNATIVES for each in result.pop(name, ())]
        more = {name: field for each in alternatives for name, field in each.get("properties", {}).items()}
        result["properties"] = more | result["properties"]
        result.setdefault("additionalProperties", True)
    if "array" in str(result.get("type")) and "prefixItems" not in result:  # OpenAI refuses an array without `items`
        result.setdefault("items", _ANYTHING)
    return result or _ANYTHING


def _object(schema: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(schema)
    for name, value in schema.items():
        if name in _BY_NAME and isinstance(value, dict):
            result[name] = {key: _field(each) for key, each in value.items() if each is not False}
        elif name in _NESTED and not (name == "additionalProperties" and isinstance(value, bool)):
            result[name] = _field(value)
    if "properties" in result or "additionalProperties" in result:
        known = result.get("properties", {})
        if unlisted := [name for name in result.get("required", ()) if name not in known]:
            result["properties"] = known | dict.fromkeys(unlisted, _ANYTHING)
    return result
