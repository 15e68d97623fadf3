"""Suggests how to look a write up, where the document has a matching GET.

A suggestion is only a guess from names. It never has a settle time, so by itself it never has anything sent again.
"""

import re

from recovery.connectors.http.openapi.document import VARIABLE, Document, Node, Operation, sequence
from recovery.connectors.http.openapi.json_schemas import flattened, is_a

# A body is Markdown as a rule, where a comment is not shown.
_MARKERS = {"body": "<!-- capyweb:{operation_id} -->"}
_MARKERS |= dict.fromkeys(("note", "notes", "memo", "comment", "description"), "capyweb:{operation_id}")
_NAMES = ("title", "name", "subject", "email")
_SCALARS = ("string", "integer", "number", "boolean")


class Suggester:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._gets = {each.path.rstrip("/"): each for each in document.operations.values() if each.method == "GET"}
        self._by_id = {
            found[1]: each for path, each in self._gets.items() if (found := re.fullmatch(r"(.*)/\{[^{}/]+\}", path))
        }

    def suggest(self, operation: Operation, action: Node) -> Node:
        """Settings to add to the action, or none. Raises `Unusable` if the GET's schemas cannot be read."""
        if operation.method == "PUT" and VARIABLE.search(operation.path):
            return self._at_its_address(operation, action)
        if operation.method != "POST":
            return {}
        by_id, (in_list, marker) = self._by_its_id(operation, action), self._in_the_list(operation, action)
        lookup = by_id | {"fallback": in_list} if by_id and in_list else by_id or in_list
        return {"lookup": lookup, **marker} if lookup else {}

    def _at_its_address(self, operation: Operation, action: Node) -> Node:
        get = self._get(self._gets, operation)
        held = self._fields(self._document.answer(get)) if get else {}
        sent = [name for name in _always_sent(action) if name in held]
        return {"lookup": {"path": action["path"], "expect": _equal(sent)}} if sent else {}

    def _by_its_id(self, operation: Operation, action: Node) -> Node:
        if not (get := self._get(self._by_id, operation)):
            return {}
        name, answered = VARIABLE.findall(get.path)[-1], self._fields(self._document.answer(operation))
        # {number}, {issue_number} and {issueId} name a field. In /charges/{charge} it is the id.
        guesses = [name, re.split(r"[_-]|(?<=[a-z])(?=[A-Z])", name)[-1].lower()]
        guesses += ["id"] if operation.path.rstrip("/s").endswith(name) else []
        field = next((each for each in guesses if each in answered and "." not in each), None)
        return {"path": f"{action['path'].rstrip('/')}/{{answer.{field}}}"} if field else {}

    def _in_the_list(self, operation: Operation, action: Node) -> tuple[Node, Node]:
        """The query, and the marker that it goes by."""
        if not (get := self._get(self._gets, operation)):
            return {}, {}
        query: Node = {"path": action["path"] + self._every_state(get)}
        reply = flattened(self._document, self._document.answer(get))
        if not is_a("array", reply):
            lists = {name: each for name, each in self._fields(reply).items() if is_a("array", each)}
            if len(lists) != 1:
                return {}, {}
            query |= {"complete": {"has_more": False}} if "has_more" in reply["properties"] else {}
            ((query["records"], reply),) = lists.items()
        held, sent = self._fields(reply.get("items")), _body_fields(action)
        if "metadata" in held and "metadata" in sent and not is_a("string", sent["metadata"]):
            return query, {"marker": {"field": "metadata.capyweb"}}
        for name, marker in _MARKERS.items():
            if name in held and is_a("string", sent.get(name, {})) and "enum" not in sent[name]:
                return query, {"marker": {"field": name, "text": marker}}
        names = [name for name in _always_sent(action) if name in held and name in _NAMES]
        return (query | {"match": _equal(names)} if names else {}), {}

    def _every_state(self, get: Operation) -> str:
        """A list often leaves out what has been closed, unless it is asked for all."""
        for each in self._document.parameters(get):
            choices = sequence(self._document.follow(each.get("schema", each)).get("enum"))
            if each["in"] == "query" and each["name"] in ("state", "status") and "all" in choices:
                return f"?{each['name']}=all"
        return ""

    def _get(self, among: dict[str, Operation], write: Operation) -> Operation | None:
        """None if it needs more than its path."""
        get = among.get(write.path.rstrip("/"))
        parameters = self._document.parameters(get) if get else []
        return None if any(each["in"] == "query" and each.get("required") is True for each in parameters) else get

    def _fields(self, schema: object) -> dict[str, Node]:
        given = flattened(self._document, schema)["properties"]
        return {name: self._document.follow_or_skip(each) for name, each in given.items()}


def _body_fields(action: Node) -> Node:
    """Those at the top of the body."""
    fields = {} if "body_field" in action else action["schema"]["properties"]
    elsewhere = {*action["query"], *(each.removeprefix("arguments.") for each in VARIABLE.findall(action["path"]))}
    return {name: each for name, each in fields.items() if name not in elsewhere and re.fullmatch(r"\w+", name)}


def _always_sent(action: Node) -> list[str]:
    fields, required = _body_fields(action), action["schema"]["required"]
    return [name for name in required if name in fields and fields[name].get("type") in _SCALARS]


def _equal(names: list[str]) -> Node:
    return {name: f"{{arguments.{name}}}" for name in names}
