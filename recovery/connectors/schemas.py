"""The JSON schema of an action's arguments.

It is shown to models, and is never compiled or expanded for a call: a few nested `$ref`s can stand for billions of
tests. So only what bears on authority at its top level is enforced here, and the destination judges the rest.
"""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors.identity import canonical, same
from recovery.connectors.wording import brief, listed

MAX_CHARACTERS = 500_000


def _schema(schema: dict[str, Any]) -> dict[str, Any]:
    if len(text := exact_json.dumps(schema)) > MAX_CHARACTERS:
        raise ValueError(f"must have at most {MAX_CHARACTERS:,} characters")
    properties, required = schema.get("properties", {}), schema.get("required", [])
    if schema.get("type", "object") != "object" or not isinstance(properties, dict):
        raise ValueError('must be the JSON schema of an object, such as {"properties": {"title": {"type": "string"}}}')
    if not isinstance(required, list) or not all(isinstance(each, str) for each in required):
        raise ValueError("must have a list of names as its required")
    if "\\u0000" in text:
        raise ValueError("must not contain a NUL character")
    plain: dict[str, Any] = json.loads(text)  # with floats, which the libraries that pass it on can write
    return plain


Schema = Annotated[dict[str, Any], AfterValidator(_schema)]


def check_arguments(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> None:
    for name in schema.get("required", ()):
        if name not in arguments:
            raise Invalid("is required by this destination", field=name)
    if schema.get("additionalProperties") is False and "patternProperties" not in schema:
        known = schema.get("properties", {})
        for name in arguments.keys() - known.keys():
            raise Invalid(f"is not a field of this action. It has: {listed(list(known)) or 'none'}", field=brief(name))
    for name, value in arguments.items():
        is_left_out = value is None and name not in schema.get("required", ())
        if isinstance(field := schema.get("properties", {}).get(name), dict) and not is_left_out:
            _check_value(name, field, value)


def _check_value(name: str, field: Mapping[str, Any], value: Any) -> None:
    """A list of choices may be all that keeps `action=list` a read, and "7/close" for a number is another path."""
    choices = [field["const"]] if "const" in field else field.get("enum")
    if isinstance(choices, list) and not any(same(value, each) for each in exact_json.loads(json.dumps(choices))):
        raise Invalid(f"must be one of {brief(json.dumps(choices, ensure_ascii=False), 300)}", field=brief(name))
    is_text = isinstance(value, str) and not isinstance(canonical(value), Decimal)
    if is_text and field.get("type") in ("integer", "number"):
        raise Invalid("must be a number", field=brief(name))


def require_usable(schemas: Mapping[str, dict[str, Any]]) -> None:
    """Takes each by the path of its setting. Call it through `bounded`."""
    import jsonschema_rs  # only that process needs it

    for field, schema in schemas.items():
        try:
            jsonschema_rs.validator_for(schema, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise Invalid(
                f"is not a usable JSON schema: {brief(str(error).splitlines()[0], 300)}", field=field
            ) from None
