"""The JSON schema of an action's arguments.

It is shown to models, and is never compiled or expanded for a call: a few nested `$ref`s can stand for billions of
tests. So only its top level is enforced here, and the destination judges the rest.
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from ledger import exact_json
from ledger.errors import Invalid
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
