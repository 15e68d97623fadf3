"""A document's operations and references. Real documents are often wrong in places, so no shape is taken on trust."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from recovery.connectors.wording import brief

Node = dict[str, Any]
VARIABLE = re.compile(r"\{([^{}]*)\}")
_METHODS = ("get", "post", "put", "patch", "delete")
_PLACES = {each.lower(): each for each in ("path", "query", "header", "cookie", "body", "formData")}
_MOST_HOPS = 50


class Unusable(Exception):
    """An operation cannot become an action. The message is a sentence for the owner."""


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    node: Node
    item: Node
    """What all the operations of its path share."""

    @property
    def key(self) -> str:
        return f"{self.method} {self.path}"


class Document:
    def __init__(self, root: Node) -> None:
        self.root = root
        self.is_swagger = "openapi" not in root

    @cached_property
    def operations(self) -> dict[str, Operation]:
        """By their keys."""
        found = []
        for path, given in mapping(self.root.get("paths")).items():
            item = self.follow_or_skip(given) if path.startswith("/") else {}
            found += [Operation(each.upper(), path, mapping(item[each]), item) for each in _METHODS if each in item]
        return {each.key: each for each in found}

    @cached_property
    def server(self) -> str:
        """The address that most operations have."""
        return Counter(map(self.server_of, self.operations.values())).most_common(1)[0][0]

    def server_of(self, operation: Operation) -> str:
        """It may lack a host, which then is wherever the document was served."""
        if self.is_swagger:
            schemes, host = sequence(self.root.get("schemes")), text(self.root.get("host"))
            scheme = "http" if "http" in schemes and "https" not in schemes else "https"
            return ((f"{scheme}://{host}" if host else "") + text(self.root.get("basePath"))).rstrip("/")
        servers = operation.node.get("servers") or operation.item.get("servers") or self.root.get("servers")
        first = mapping(next(iter(sequence(servers)), None))
        defaults = {name: mapping(each).get("default") for name, each in mapping(first.get("variables")).items()}
        return VARIABLE.sub(lambda found: str(defaults.get(found[1]) or found[0]), text(first.get("url"))).rstrip("/")

    def parameters(self, operation: Operation) -> list[Node]:
        given = [*sequence(operation.item.get("parameters")), *sequence(operation.node.get("parameters"))]
        found = {}
        for each in map(self.follow, given):
            place, name = _PLACES.get(text(each.get("in")).strip().lower()), text(each.get("name"))
            if not (place and name):
                raise Unusable(
                    f"The document does not say where its parameter “{brief(name)}” goes, or gives it no name."
                )
            found[place, name] = each | {"in": place}
        return list(found.values())

    def answer(self, operation: Operation) -> Any:
        """The schema of its first success, as the document has it."""
        responses = mapping(operation.node.get("responses"))
        response = self.follow(next((responses[code] for code in sorted(responses) if code.startswith("2")), None))
        content = [each for kind, each in mapping(response.get("content")).items() if "json" in kind or kind == "*/*"]
        return mapping(content[0] if content else response).get("schema")

    def follow(self, value: Any) -> Node:
        """What a `$ref` stands for, with whatever is written beside it. Anything else is returned as it is."""
        node = mapping(value)
        for _ in range(_MOST_HOPS):
            if not isinstance(reference := node.get("$ref"), str):
                return node
            node = self._target(reference) | {name: each for name, each in node.items() if name != "$ref"}
        raise Unusable("Its references lead in a circle.")

    def follow_or_skip(self, value: Any) -> Node:
        try:
            return self.follow(value)
        except Unusable:
            return {}

    def _target(self, reference: str) -> Node:
        if not reference.startswith("#/"):
            why = "which Capyweb does not fetch. Upload a bundled document, with everything in one file"
            raise Unusable(f"It refers to “{brief(reference)}”, {why}.")
        node: Any = self.root
        for escaped in unquote(reference[2:]).split("/"):
            step = escaped.replace("~1", "/").replace("~0", "~")
            steps = {str(n): each for n, each in enumerate(node)} if isinstance(node, list) else mapping(node)
            if step not in steps:
                raise Unusable(f"It refers to “{brief(reference)}”, which the document does not have.")
            node = steps[step]
        return mapping(node)


def mapping(value: Any) -> Node:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def prose(value: Any, limit: int) -> str:
    """On one line, and without the paragraph tags that some documents are full of."""
    return brief(" ".join(re.sub(r"</?(p|br|code)\s*/?>", " ", text(value)[: 4 * limit]).split()), limit)
