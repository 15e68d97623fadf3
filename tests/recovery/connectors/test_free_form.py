"""What an action's arguments may be, and the schema that a model gets for them."""

from decimal import Decimal

import pytest

from ledger.errors import Invalid
from recovery.connectors.registry import connect

TEXT, ANYTHING = {"type": "string"}, {"description": "Any value."}
FIELDS = {"do": {"enum": ["list", 1, Decimal("2.1")]}, "id": {"type": "integer"}, "method": TEXT}


def action(kind="http", url="https://api.example", **own):
    return connect(kind, {"url": url, "actions": {"it": own}}).of("it")


@pytest.mark.parametrize(
    ("own", "arguments", "field"),
    [
        ({}, {"_method": "DELETE"}, "_method"),
        ({}, {"$httpMethod": "PUT"}, "$httpMethod"),
        ({}, {"method": "delete"}, "method"),
        ({"schema": {"properties": FIELDS}}, {"do": "delete"}, "do"),
        ({"schema": {"properties": FIELDS}}, {"do": ["list", "delete"]}, "do"),
        ({"schema": {"properties": FIELDS}, "path": "/{arguments.id}"}, {"id": "7/close"}, "id"),
        ({"resource_field": "user"}, {"user": "ana", "user[]": "eve"}, "user[]"),
        ({"resource_field": "user", "kind": "mcp"}, {"user": "ana", "u\u017fer": "eve"}, "u\u017fer"),
        ({"resource_field": "to.id", "method": "POST"}, {"to": {"id": 1, "ID": 2}}, "to.ID"),
    ],
)
def test_no_argument_turns_a_read_into_another_request_than_the_one_that_was_judged(own, arguments, field):
    with pytest.raises(Invalid) as refused:
        action(reads=True, **own).check_read(arguments)
    assert refused.value.field == field


@pytest.mark.parametrize(
    "arguments", [{"do": "1", "id": "7"}, {"do": Decimal("2.10")}, {"do": None}, {"method": "POST"}]
)
def test_what_the_schema_means_to_allow_passes(arguments):
    assert action(reads=True, schema={"properties": FIELDS}).check_read(arguments) == ()


def test_a_key_in_the_query_is_a_secret_whatever_it_looks_like():
    url = "https://api.example?format=markdown&api_key=short%2Bkey"
    assert set(action(url=url, path="/x").secrets) == {"short%2Bkey", "short+key"}


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (TEXT | {"maxLength": 5000, "description": "Why."}, TEXT | {"description": "Why. At most 5000 characters."}),
        ({"items": TEXT | {"pattern": r"\d+"}}, {"items": TEXT | {"description": r"It must match \d+"}}),
        ({"properties": {"pattern": True, "b": {}}}, {"properties": {"pattern": ANYTHING, "b": ANYTHING}}),
        ({"properties": {}, "required": ["a"]}, {"properties": {"a": ANYTHING}, "required": ["a"]}),
        ({"type": "array"}, {"type": "array", "items": ANYTHING}),
        ({"$ref": "#"}, {"type": "object", "additionalProperties": True}),
        (
            {"properties": {"a": TEXT}, "oneOf": [{"properties": {"b": TEXT}}]},
            {"properties": {"a": TEXT, "b": TEXT}, "additionalProperties": True},
        ),
    ],
)
def test_a_model_gets_a_schema_that_makes_a_grammar_with_every_field(given, shown):
    web, server = (action(kind, schema={"properties": {"x": given}}) for kind in ("http", "mcp"))
    assert [each.properties["x"] for each in (web.tool("it"), web.plain_tool("it"), server.tool("it"))] == [shown] * 3
    assert server.plain_tool("it").properties["x"] == given


@pytest.mark.parametrize("schema", [{"type": "object"}, {"properties": {}, "anyOf": [{"properties": {"a": TEXT}}]}])
def test_a_schema_that_does_not_list_its_fields_lets_a_grammar_write_any(schema):
    assert action("mcp", schema=schema).tool("it").keywords == {"additionalProperties": True}
