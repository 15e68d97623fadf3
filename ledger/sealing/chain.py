"""The bytes that stand for an event, and how each hash follows from the one before.

Every stored chain depends on these rules, so they can never change. docs/reference/audit-trail.md states them.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import rfc8785

_LARGEST_INTEGER = 2**53 - 1
_MOST_DATA = 2**20  # bytes; far above any real event, and what lets a verifier refuse huge lines
_DEEPEST = 32
_STRINGS_AND_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}]')


@dataclass(frozen=True)
class Link:
    """A point on the chain: so many events, and the hash after the last of them."""

    position: int
    hash: bytes

    def then(self, content: bytes) -> "Link":
        return Link(self.position + 1, hashlib.sha256(self.hash + content).digest())

    def as_json(self) -> dict[str, Any]:
        return {"position": self.position, "hash": self.hash.hex()}


ORIGIN = Link(0, bytes(32))


class StoredEvent(NamedTuple):
    id: int
    at: str
    name: str
    actor: str
    task: str | None
    operation: str | None
    grant: str | None
    data: str  # JSON, as PostgreSQL prints it


def content_of(event: StoredEvent) -> bytes:
    """RFC 8785. It takes whatever the table can hold, since one event that raised would stop sealing for good."""
    return rfc8785.dumps(event._asdict() | {"data": _portable(event.data)})


def _portable(text: str) -> Any:
    if len(encoded := text.encode()) > _MOST_DATA or _is_too_deep(text):
        return {"omitted_sha256": hashlib.sha256(encoded).hexdigest()}
    return _DECODER.decode(text)


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) <= 17 and abs(int(digits)) <= _LARGEST_INTEGER else digits


# RFC 8785 knows only doubles. It would round a fraction and refuse a large integer, so both become strings.
_DECODER = json.JSONDecoder(parse_int=_integer, parse_float=str)


def _is_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= _DEEPEST:
        return False
    depth = 0
    for token in _STRINGS_AND_BRACKETS.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if depth > _DEEPEST:
            return True
    return False
