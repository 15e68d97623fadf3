"""From an OpenAPI or Swagger document to the settings of actions."""

import copy
import gzip
import json
from decimal import Decimal
from pathlib import Path

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors import schemas
from recovery.connectors.http import layout
from recovery.connectors.http.openapi import importing, reading
from recovery.connectors.registry import connect

FORGE = Path(__file__).with_name("forge.yaml").read_text()
CREATE, LIST = "POST /repos/{repo}/issues", "GET /repos/{repo}/issues"
TEXT = {"type": "string"}


def imported(document):
    """The outline's entries, and the settings of each that is usable. Both are by key."""
    outline, plain = importing.outline(document if isinstance(document, bytes) else json.dumps(document).encode())
    entries = {each.key: each for each in outline.entries}
    return entries, importing.make_actions(plain, [key for key in entries if not entries[key].obstacle], [])


def connected(action):
    own = exact_json.loads(json.dumps({name: value for name, value in action.items() if name != "title"}))
    part = connect("http", {"url": "https://x.example/v1", "actions": {"it": own}}).of("it")
    schemas.require_usable({"it": part.schema})
    return part


def sent(action, **arguments):
    part = connected(action)
    schemas.check_arguments(part.schema, arguments)
    assert jsonschema_rs.is_valid(part.schema, arguments)
    target, _, body = layout.lay_out(part.config, "", arguments)
    return target, body.decode()


def one(operation, path="/things", method="post", **root):
    root = root if "swagger" in root else {"openapi": "3.1.0", **root}
    entries, made = imported(root | {"paths": {path: {method: operation}}})
    (entry,) = entries.values()
    return entry.obstacle or made[entry.key]


def taking(schema, media_type="application/json"):
    return {"requestBody": {"content": {media_type: {"schema": schema}}}}


def giving(schema):
    return {"responses": {"200": {"content": {"application/json": {"schema": schema}}}}}


def test_an_operation_becomes_an_action_with_its_path_query_and_body():
    entries, made = imported(FORGE.encode())
    assert [each.name for each in entries.values()] == ["list_issues", "issues_create", "post_charges", "put_avatars"]
    assert made[CREATE] == {
        "method": "POST",
        "path": "/repos/{arguments.repo}/issues",
        "title": "Create an issue",
        "description": "Create an issue. Watchers are told.",
        "query": ["notify"],
        "resource_field": "repo",
        "schema": {
            "type": "object",
            "required": ["repo", "title"],
            "properties": {
                "repo": TEXT,
                "notify": {"type": "boolean"},
                "title": {"type": "string", "maxLength": 200},
                "body": {"type": ["string", "null"]},
                "weight": {"type": "number", "exclusiveMinimum": 0.5},
                "country": {"type": "string", "enum": ["NO", "SE"]},
                "parent": {"type": "object", "additionalProperties": True},
            },
        },
    }
    assert sent(made[CREATE], repo="a b", notify=True, title="t") == (
        "/v1/repos/a%20b/issues?notify=true",
        '{"title":"t"}',
    )
    assert sent(made[LIST], repo="r", labels="a,b") == ("/v1/repos/r/issues?labels=a%2Cb", "")
    assert sent(made["POST /charges"], customer="c", amount=5) == ("/v1/charges", "customer=c&amount=5")
    assert connected(made[LIST]).reads
    assert "image/png" in entries["PUT /avatars"].obstacle


@pytest.mark.parametrize(
    "saved",
    [
        FORGE.replace("\n", "\r\n").encode("utf-8-sig"),
        FORGE.encode("utf-16"),
        f"---\n{FORGE}\n...\n".encode(),
        FORGE.replace("maxLength: 200", "maxLength: '200.0'").replace("in: query", "in: Query").encode(),
        gzip.compress(FORGE.encode()),
        json.dumps(reading.read(FORGE.encode()), indent="\t").encode("utf-16"),
    ],
    ids=["Notepad", "PowerShell", "with markers", "loosely generated", "gzip", "JSON"],
)
def test_a_document_gives_the_same_however_it_was_saved(saved):
    assert imported(saved) == imported(FORGE.encode())


def laughs(levels):
    rows = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(["openapi: 3.0.0", "a0: &a0 lol", *rows]).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FORGE.encode("cp1252"), "is not UTF-8 text: see line 12"),
        (b"<!DOCTYPE html><title>Swagger UI</title>", "is a web page"),
        (b"PK\x03\x04", "ZIP"),
        (b'{"openapi": "3.0.0",\n "paths": {},}', "not valid JSON.*line 2"),
        (b"openapi: 3.0.0\npaths:\n\t/a: {}", "not valid YAML.*line 3. There is a tab"),
        (b"```yaml\nopenapi: 3.0.0", "starts with ```"),
        (b" \n", "is empty"),
        (b"openapi: !!python/name:os.getcwd", "not valid YAML"),
        (b'{"info": {"_postman_id": "1"}}', "has no “openapi” or “swagger”"),
        (b"swagger: 1.2", "version 1.2"),
        (b"openapi: 3.1.0\nwebhooks: {}", "no operations"),
        (b"openapi: 3.1.0\npaths: {/a: {$ref: a.yaml}}", "does not describe /a.*bundled"),
        (gzip.compress(FORGE.encode())[:-20], "cut short"),
        (laughs(30), "aliases"),
        (b"&a {openapi: 3.0.0, self: *a}", "aliases"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(content, cause):
    with pytest.raises(Invalid, match=cause):
        importing.outline(content)


def test_swagger_has_its_own_way_to_say_each_thing():
    tags = {"name": "tags", "in": "query", "type": "array", "items": TEXT}
    parameters = [
        {"name": "id", "in": "path", "type": "integer"},
        tags,
        tags | {"name": "n", "collectionFormat": "multi"},
    ]
    body = {"name": "anything", "in": "body", "schema": {"$ref": "#/definitions/a~1b"}}
    root = {"swagger": "2.0", "definitions": {"a/b": {"properties": {"id": TEXT}}}}
    action = one({"parameters": [*parameters, body]}, "/things/{id}", **root)
    assert sent(action, id_in_path=7, id="x", tags="a,b", n=["c", "d"]) == (
        "/v1/things/7?tags=a%2Cb&n=c&n=d",
        '{"id":"x"}',
    )
    field = {"name": "note", "in": "formData", "type": "string", "required": True}
    assert sent(one({"parameters": [field]}, **root), note="a b") == ("/v1/things", "note=a+b")
    assert "multipart" in one({"parameters": [field | {"type": "file"}]}, **root)


def test_the_resource_is_the_owner_with_the_repository():
    action = connected(one({}, "/repos/{owner}/{repo}/issues/{index}"))
    assert action.check_read({"owner": "acme", "repo": "docs", "index": 1}) == ("acme/docs",)
    with pytest.raises(Invalid, match="owner: must have no slash"):
        action.check_read({"owner": "acme/docs", "repo": "x", "index": 1})


def test_a_body_that_is_no_plain_object_or_shares_a_name_with_the_query_is_one_field():
    assert sent(one(taking({"items": TEXT})), body=["a"]) == ("/v1/things", '["a"]')
    either = {"oneOf": [{"properties": {"a": TEXT}}, {"properties": {"b": TEXT}}]}
    assert sent(one(taking(either)), body={"b": "1"}) == ("/v1/things", '{"b":"1"}')
    clash = taking({"properties": {"name": TEXT}}) | {"parameters": [{"name": "name", "in": "query", "schema": TEXT}]}
    assert sent(one(clash), name="old", body={"name": "new"}) == ("/v1/things?name=old", '{"name":"new"}')


def test_a_required_header_is_sent_if_its_value_is_known_and_is_otherwise_an_obstacle():
    def needing(name, **schema):
        return one({"parameters": [{"name": name, "in": "header", "required": True, "schema": schema}]}, "/a")

    assert connected(needing("Idempotency-Key")).config.idempotency.header == "Idempotency-Key"
    needs = {"post": {"parameters": [{"name": "Version", "in": "header", "required": True, "schema": {"enum": [2]}}]}}
    match = {"put": {"parameters": [{"name": "If-Match", "in": "header", "required": True}]}}
    entries, made = imported({"openapi": "3.0.0", "paths": {"/a": needs, "/b": match}})
    assert made["POST /a"]["headers"] == {"Version": "2"}
    assert "needs the header If-Match" in entries["PUT /b"].obstacle


@pytest.mark.parametrize(
    ("reference", "cause"),
    [("https://files.example/a.json", "does not fetch"), ("#/gone", "does not have"), ("#/loop", "in a circle")],
)
def test_a_reference_that_leads_nowhere_in_the_document_is_named(reference, cause):
    assert cause in one(taking({"$ref": reference}), loop={"$ref": "#/loop"})


def test_schemas_that_would_expand_to_billions_keep_their_upper_levels():
    levels = {f"s{n}": {"properties": {f"f{m}": {"$ref": f"#/s{n + 1}"} for m in range(9)}} for n in range(30)}
    schema = connected(one(taking({"$ref": "#/s0"}), **levels, s30=TEXT)).schema
    assert len(schema["properties"]["f0"]["properties"]["f8"]["properties"]) == 9
    assert len(json.dumps(schema)) < 100_000


def test_a_lookup_is_suggested_from_a_matching_get_and_is_no_part_of_the_action():
    entries, made = imported(FORGE.encode())
    assert entries[CREATE].suggestion == {
        "lookup": {"path": "/repos/{arguments.repo}/issues?state=all"},
        "marker": {"field": "body", "text": "<!-- capyweb:{operation_id} -->"},
    }
    assert not connected(made[CREATE]).traits.can_look_up
    assert entries["POST /charges"].suggestion == {}

    user = {"properties": {"id": TEXT, "email": TEXT}, "required": ["email"]}
    page = {"properties": {"data": {"type": "array", "items": user}, "has_more": {"type": "boolean"}}}
    paths = {"/users": {"post": taking(user) | giving(user), "get": giving(page)}}
    paths["/users/{user}"] = {"get": giving(user), "put": taking(user)}
    entries, made = imported({"openapi": "3.0.0", "paths": paths})
    same_email = {"email": "{arguments.email}"}
    assert entries["POST /users"].suggestion["lookup"] == {
        "path": "/users/{answer.id}",
        "fallback": {"path": "/users", "records": "data", "complete": {"has_more": False}, "match": same_email},
    }
    assert entries["PUT /users/{user}"].suggestion["lookup"] == {
        "path": "/users/{arguments.user}",
        "expect": same_email,
    }


def test_the_usual_way_to_sign_in_comes_first():
    outline = importing.outline(FORGE.encode())[0]
    assert (outline.title, outline.address) == ("Forge", "https://eu.forge.example/api")
    assert [(each.kind, each.name, each.is_usual) for each in outline.credentials] == [
        ("bearer", "Authorization", True),
        ("header", "X-Partner-Key", False),
        ("basic", "Authorization", False),
    ]


def test_a_name_is_free_and_leaves_room_for_the_destinations():
    entry = imported(FORGE.encode())[0][CREATE]
    names = []
    for _ in range(3):
        names.append(importing.name_for(entry, destination="d" * 48, taken=names))
    assert (names[0], len(set(names)), max(map(len, names))) == ("issues_create", 3, 14)


def places(node, path=()):
    for step, each in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield (*path, step)
        yield from places(each, (*path, step))


WHOLE = reading.read(FORGE.encode())
RUBBISH = [None, True, -1, float("nan"), "", "{\0\ud800 %", [], [[]], [None], {}, {"$ref": "#/paths"}, {"type": 1}]


@settings(max_examples=100)
@given(st.sampled_from(list(places(WHOLE))), st.sampled_from(RUBBISH))
def test_a_document_that_is_wrong_anywhere_gives_usable_actions_or_a_message(path, rubbish):
    parent = document = copy.deepcopy(WHOLE)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = rubbish
    try:
        entries, made = imported(document)
    except Invalid:
        assert path[0] in ("openapi", "paths")
        return
    for key, action in made.items():
        assert connected(action | entries[key].suggestion).schema["type"] == "object"


@pytest.mark.parametrize(
    ("unit", "currency", "amount"),
    [
        ("minor", "usd", "120.00"),
        ("minor", "JPY", "12000"),
        ("minor", "KWD", "12.000"),
        ("minor", "ISK", "12000"),
        ("stripe", "ISK", "120"),
        ("major", "USD", "12000"),
    ],
)
def test_an_amount_is_read_in_the_apis_own_unit(unit, currency, amount):
    connector = connect(
        "http", {"url": "https://x.example", "amount_field": "n", "currency": currency, "amount_unit": unit}
    )
    assert str(connector.prepare(operation_id="1", action="send", arguments={"n": 12000}).money.amount) == amount
    if unit != "major":
        with pytest.raises(Invalid, match="n: must be a whole number"):
            connector.prepare(operation_id="1", action="send", arguments={"n": Decimal("120.00")})
