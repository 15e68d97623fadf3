"""The two steps of an import: outlining a file, and making actions of the operations that were chosen.

Call both through `bounded`.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from ledger.errors import Invalid
from recovery.connectors.http.action_config import read_action
from recovery.connectors.http.openapi import actions, reading
from recovery.connectors.http.openapi.credentials import Credential, credentials
from recovery.connectors.http.openapi.document import (
    VARIABLE,
    Document,
    Node,
    Operation,
    Unusable,
    mapping,
    prose,
    sequence,
)
from recovery.connectors.http.openapi.lookups import Suggester
from recovery.connectors.wording import brief

MAX_OPERATIONS = 20_000
_LONGEST_NAME, _LONGEST_TOOL_NAME = 48, 64  # the second is OpenAI's
_ANYWHERE = {"url": "https://api.example"}
# Escapes of what cannot be stored: a NUL, and half of a surrogate pair. The group holds escapes that stay.
_UNSTORABLE = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\u0000|\\ud[89a-f]..")


class Entry(BaseModel, frozen=True):
    """One operation of the document."""

    method: str
    path: str
    name: str
    summary: str
    tags: str
    is_deprecated: bool
    obstacle: str
    """Why it cannot become an action."""
    suggestion: dict[str, Any]
    """A lookup, and its marker. They are no part of the action until an owner has tried them."""

    @property
    def key(self) -> str:
        return f"{self.method} {self.path}"


class Outline(BaseModel, frozen=True):
    title: str
    address: str
    credentials: list[Credential]
    entries: list[Entry]


def outline(content: bytes) -> tuple[Outline, str]:
    """With the document as plain JSON, for `make_actions`. Raises `Invalid`, completing "The file …"."""
    try:
        plain = _UNSTORABLE.sub(r"\1", json.dumps(reading.read(content), separators=(",", ":"), default=str))
        document = Document(json.loads(plain))
    except RecursionError:
        raise Invalid("is nested too deeply") from None
    _check_paths(document)
    keys, suggester = credentials(document), Suggester(document)
    headers = {each.name.lower() for each in keys}
    entries = [_entry(document, each, headers, suggester) for each in document.operations.values()]
    title = prose(mapping(document.root.get("info")).get("title"), 60)
    return Outline(title=title, address=document.server, credentials=keys, entries=entries), plain


def make_actions(plain: str, keys: Collection[str], headers: Collection[str]) -> dict[str, Node]:
    """By key. `headers` are those that the destination sends. Raises `Invalid`, naming the key."""
    document, made, sent = Document(json.loads(plain)), {}, {each.lower() for each in headers}
    for key in keys:
        try:
            made[key] = actions.action(document, document.operations[key], headers=sent, depths=actions.DEPTHS)
        except Unusable as why:
            raise Invalid(str(why), field=key) from None
    return made


def name_for(entry: Entry, *, destination: str, taken: Collection[str]) -> str:
    """A free name, with which the tool DESTINATION__ACTION is short enough."""
    room = min(_LONGEST_NAME, _LONGEST_TOOL_NAME - len(f"{destination}__"))
    name, salt = entry.name, entry.key
    while len(name) > room or name in taken:
        salt = hashlib.sha256(salt.encode()).hexdigest()
        name = f"{entry.name[: room - 5].rstrip('_')}_{salt[:4]}"
    return name


def endpoint(method: str, path: str) -> str:
    """The same for an operation and for its action, whatever the fields of their paths are called."""
    return f"{method} {VARIABLE.sub('{}', path.partition('#')[0].replace(' ', '%20'))}"


def endpoint_of(action: Mapping[str, Any]) -> str:
    return endpoint(action.get("method") or ("GET" if action.get("reads") else "POST"), action.get("path") or "")


def _check_paths(document: Document) -> None:
    for path, item in mapping(document.root.get("paths")).items():
        try:
            document.follow(item if path.startswith("/") else None)
        except Unusable as why:
            raise Invalid(f"does not describe {brief(path)}. {str(why).rstrip('.')}") from None
    if not document.operations:
        raise Invalid("describes no operations under “paths”")
    if len(document.operations) > MAX_OPERATIONS:
        raise Invalid(f"describes more than {MAX_OPERATIONS:,} operations")


def _entry(document: Document, operation: Operation, headers: set[str], suggester: Suggester) -> Entry:
    obstacle, suggestion = "", {}
    try:
        action = actions.action(document, operation, headers=headers, depths=(0,))
        read_action(_ANYWHERE, {name: value for name, value in action.items() if name != "title"})
    except Unusable as why:
        obstacle = str(why)
    except Invalid as error:
        obstacle = f"Its {error.field.partition('.')[0]} {error.message}."
    else:
        with suppress(Unusable):
            suggestion = suggester.suggest(operation, action)
    return Entry(
        method=operation.method,
        path=operation.path,
        name=_snake(prose(operation.node.get("operationId"), 200)) or _snake(operation.key),
        summary=actions.summary(operation),
        tags=" ".join(prose(each, 100) for each in sequence(operation.node.get("tags"))[:10]),
        is_deprecated=operation.node.get("deprecated") is True,
        obstacle=obstacle,
        suggestion=suggestion,
    )


def _snake(name: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+", unicodedata.normalize("NFKC", name))).lower()
