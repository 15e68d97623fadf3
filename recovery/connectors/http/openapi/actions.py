"""Makes the settings of one named action from an operation: each of its fields, and the place where that is sent."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ledger.errors import Invalid
from ledger.wording import check_label
from recovery.connectors.http.openapi.document import (
    VARIABLE,
    Document,
    Node,
    Operation,
    Unusable,
    mapping,
    prose,
    sequence,
    text,
)
from recovery.connectors.http.openapi.json_schemas import Converter, TooLarge, is_a
from recovery.connectors.wording import brief

DEPTHS = (12, 5, 3, 2, 1, 0)
"""Levels of a field's schema to write out. The first is used with which the action stays small enough."""
_MOST_SCHEMAS = 2000
_MOST_CHARACTERS = 200_000
_LONGEST_TITLE = 80
_JSON, _FORM = "application/json", "application/x-www-form-urlencoded"
_SEPARATORS = {"csv": "commas", "ssv": "spaces", "tsv": "tabs", "pipes": "|", "spaceDelimited": "spaces"}
_SEPARATORS |= {"pipeDelimited": "|"}
_NOT_PARAMETERS = ("accept", "content-type", "content-length", "authorization", "user-agent", "host")
IDEMPOTENCY_KEY = re.compile(r"idempoten", re.IGNORECASE)


def action(document: Document, operation: Operation, *, headers: Collection[str], depths: tuple[int, ...]) -> Node:
    """`headers` are those that the destination sends, in lower case. Raises `Unusable`."""
    if (server := document.server_of(operation)) != document.server:
        raise Unusable(f"It is at another address, {brief(server)}, than the rest.")
    for depth in depths:
        with suppress(TooLarge):
            settings = _Builder(document, operation, Converter(document, room=_MOST_SCHEMAS), depth).build(headers)
            if len(json.dumps(settings)) <= _MOST_CHARACTERS:
                return settings
    raise Unusable("It has too many fields for a model to read.")


def required_headers(document: Document, operation: Operation) -> dict[str, Node]:
    given = [each for each in document.parameters(operation) if each["in"] == "header" and each.get("required") is True]
    return {each["name"]: each for each in given if each["name"].lower() not in _NOT_PARAMETERS}


def fixed_value(document: Document, parameter: Node) -> str:
    """The one value that the document allows or suggests, if there is one."""
    schema = document.follow(parameter.get("schema", parameter))
    choices = sequence(schema.get("enum"))
    value = choices[0] if len(choices) == 1 else schema.get("const", schema.get("default"))
    return str(value) if isinstance(value, str | int) and not isinstance(value, bool) else ""


def summary(operation: Operation) -> str:
    return prose(operation.node.get("summary"), 200) or prose(operation.node.get("description"), 200)


@dataclass(frozen=True)
class _Body:
    media_type: str
    schema: Any
    is_required: bool
    styles: Node
    """For a form: by field, how a list is written."""


@dataclass
class _Builder:
    document: Document
    operation: Operation
    converter: Converter
    depth: int
    fields: Node = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    settings: Node = field(default_factory=dict)

    def build(self, headers: Collection[str]) -> Node:
        parameters = self.document.parameters(self.operation)
        body = None if self.operation.method == "GET" else self._body(parameters)
        in_query = [each for each in parameters if each["in"] == "query"]
        if body.media_type == _FORM if body else any(each.get("style") == "deepObject" for each in in_query):
            self.settings["encoding"] = "form"
        for parameter in in_query:
            self._add_to_query(parameter)
        self.settings["query"] = list(self.fields)
        others = self._add_body(body) if body else False
        self._add_path({each["name"]: each for each in parameters if each["in"] == "path"})
        self._add_headers(headers)
        schema: Node = {"type": "object", "properties": self.fields, "required": self.required}
        schema |= {} if others is None else {"additionalProperties": others}
        return {"method": self.operation.method, **self._wording(), **self.settings, "schema": schema}

    def _wording(self) -> Node:
        node = self.operation.node
        said = dict.fromkeys(filter(None, [prose(node.get("summary"), 200), prose(node.get("description"), 1000)]))
        wording: Node = {"description": "\n\n".join(said)}
        if self.operation.method == "GET":
            return wording | {"reads": True}
        with suppress(Invalid):
            first = prose(node.get("summary"), 200).partition(". ")[0].rstrip(".")
            if not re.search("[{}]", first):
                wording["title"] = check_label(first[:1].upper() + first[1:], _LONGEST_TITLE)
        return wording

    def _add(self, name: str, schema: Node, *, is_required: bool) -> None:
        self.fields[name] = schema
        self.required += [name] if is_required and name not in self.required else []

    def _schema_of(self, parameter: Node) -> Node:
        given = parameter if self.document.is_swagger else parameter.get("schema")
        described = prose(parameter.get("description"), 600)
        return self.converter.convert(given, self.depth) | ({"description": described} if described else {})

    def _add_to_query(self, parameter: Node) -> None:
        schema, is_required = self._schema_of(parameter), parameter.get("required") is True
        if "properties" in schema and parameter.get("style", "form") == "form" and parameter.get("explode", True):
            for name, each in schema["properties"].items():  # the object's own name is not sent
                self._add(name, self._as_sent(each, {}), is_required=is_required and name in schema.get("required", ()))
        else:
            self._add(parameter["name"], self._as_sent(schema, parameter), is_required=is_required)

    def _as_sent(self, schema: Node, style: Node) -> Node:
        """A list that the API wants written in another way than ours is offered as the text that it wants."""
        if not is_a("array", schema) or style.get("style") == "deepObject":
            return schema
        if self.document.is_swagger:
            separator = _SEPARATORS.get(text(style.get("collectionFormat")) or "csv")
        else:
            separator = _SEPARATORS.get(text(style.get("style")), None if style.get("explode", True) else "commas")
        items, said = schema.get("items", {}), schema.get("description", "")
        if separator:
            choices = f" Each is one of: {', '.join(map(str, items['enum']))}." if "enum" in items else ""
            return {"type": "string", "description": f"{said} Put {separator} between several.{choices}".strip()}
        if self.settings.get("encoding") == "form" and not is_a("object", items):  # we would write name[0], name[1]
            return {**items, "description": f"{said} Give a single value.".strip()}
        return schema

    def _body(self, parameters: list[Node]) -> _Body | None:
        if self.document.is_swagger:
            return self._swagger_body(parameters)
        body = self.document.follow(self.operation.node.get("requestBody"))
        if not (content := {_bare(kind): mapping(each) for kind, each in mapping(body.get("content")).items()}):
            return None
        chosen = content[kind := _choose(list(content))]
        return _Body(kind, chosen.get("schema"), body.get("required") is True, mapping(chosen.get("encoding")))

    def _swagger_body(self, parameters: list[Node]) -> _Body | None:
        kinds = [*map(_bare, sequence(self.operation.node.get("consumes", self.document.root.get("consumes"))))]
        for each in parameters:
            if each["in"] == "body":
                return _Body(_choose(kinds or [_JSON]), each.get("schema"), each.get("required") is True, {})
        if not (form := {each["name"]: each for each in parameters if each["in"] == "formData"}):
            return None
        if any(each.get("type") == "file" for each in form.values()) or kinds == ["multipart/form-data"]:
            raise _cannot_send("multipart/form-data")
        required = [name for name, each in form.items() if each.get("required") is True]
        return _Body(_FORM, {"properties": form, "required": required}, bool(required), form)

    def _add_body(self, body: _Body) -> Any:
        """Returns the action's `additionalProperties`, if there is anything to say."""
        schema = self.converter.convert(body.schema, self.depth + 1)
        if body.media_type.endswith("+json") and "*" not in body.media_type:
            self.settings["headers"] = {"Content-Type": body.media_type}
        members = schema.get("properties", {})
        if body.media_type == _FORM:
            members = {name: self._as_sent(each, mapping(body.styles.get(name))) for name, each in members.items()}
            schema |= {"properties": members} if members else {}
        has_more = any("properties" in each for each in schema.get("anyOf", ())) or ("anyOf" in schema and not members)
        if is_a("object", schema) and not has_more and not members.keys() & self.fields.keys():
            self.fields |= members
            self.required += schema.get("required", [])
            return schema.get("additionalProperties")
        self.settings["body_field"] = name = self._free("body")
        self._add(name, schema, is_required=body.is_required)
        return False

    def _add_path(self, parameters: dict[str, Node]) -> None:
        """Its fields come first. Their names are not sent, so they give way to those of the query and the body."""
        path, names, later = self.operation.path.partition("#")[0], {}, list(self.fields)
        for given in dict.fromkeys(VARIABLE.findall(path)):
            name = re.sub(r"[^\w-]", "_", given) or "id"
            names[given] = name = self._free(f"{name}_in_path") if name in self.fields else name
            self._add(name, self._schema_of(parameters.get(given, {})) or {"type": "string"}, is_required=True)
        self.fields = {name: self.fields[name] for name in [*names.values(), *later]}
        self.required = [name for name in self.fields if name in self.required]
        self.settings["path"] = VARIABLE.sub(lambda found: f"{{arguments.{names[found[1]]}}}", path).replace(" ", "%20")
        # In /repos/{owner}/{repo}/issues/{number} it is owner/repo that a grant should limit.
        if first_run := re.search(r"(?:/\{[^{}/]*\})+", path):
            first, *more = (names[given] for given in VARIABLE.findall(first_run[0]))
            joined = "/".join(f"{{arguments.{name}}}" for name in (first, *more))
            self.settings["resource_field"] = joined if more else first

    def _add_headers(self, sent_anyway: Collection[str]) -> None:
        for name, parameter in required_headers(self.document, self.operation).items():
            if name.lower() in sent_anyway:
                continue
            if IDEMPOTENCY_KEY.search(name) and self.operation.method != "GET":
                # No document says how long a key is kept. This window is too short for a replay to rely on.
                self.settings["idempotency"] = {"header": name, "window_seconds": 1}
            elif value := fixed_value(self.document, parameter):
                self.settings.setdefault("headers", {})[name] = value
            else:
                raise Unusable(f"It needs the header {brief(name)}, and an action's fields cannot go into a header.")

    def _free(self, name: str) -> str:
        while name in self.fields:
            name += "_"
        return name


def _bare(media_type: Any) -> str:
    return text(media_type).partition(";")[0].strip().lower()


def _choose(kinds: list[str]) -> str:
    usable = [each for each in kinds if each in (_JSON, "text/json", "*/*", _FORM) or each.endswith("+json")]
    if not usable:
        raise _cannot_send(kinds[0])
    return min(usable, key=lambda each: (each != _JSON, each == _FORM))


def _cannot_send(kind: str) -> Unusable:
    return Unusable(f"It takes {brief(kind)}, and Capyweb sends only JSON and plain forms.")
