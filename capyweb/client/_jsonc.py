"""Edits JSON with comments and trailing commas as text, so that all that is not edited stays as it was written."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

_STRING = r'("(?:[^"\\]++|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])", re.DOTALL)
_SPACE, _SEPARATOR = re.compile(r"\s*"), re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class Node:
    """A value, and its place in a text. Each edit returns the whole new text."""

    text: str
    bare: str
    """The text with its comments blanked out, so that a position means the same in both."""
    value: Any
    start: int
    end: int
    key_start: int
    """Where its key starts or, if it has none, where it does itself."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `json.JSONDecodeError`."""
        bare = _COMMENT.sub(_blank, text)
        start = _skip(_SPACE, bare, 0)
        return cls(text, bare, json.loads(_TRAILING_COMMA.sub(_blank, bare)), start, len(bare.rstrip()), start)

    @property
    def source(self) -> str:
        return self.text[self.start : self.end]

    @cached_property
    def children(self) -> dict[Any, "Node"]:
        """By key or by index. Of two equal keys the last counts, as it does for the programs that read the file."""
        if not isinstance(self.value, dict | list):
            return {}
        found: dict[Any, Node] = {}
        strict, position = _TRAILING_COMMA.sub(_blank, self.bare[self.start : self.end]), 1
        while (key_start := _skip(_SEPARATOR, strict, position)) < len(strict) - 1:
            key, start = len(found), key_start
            if isinstance(self.value, dict):
                key, position = _decode(strict, key_start)
                start = _skip(_SEPARATOR, strict, position)
            value, position = _decode(strict, start)
            found[key] = Node(self.text, self.bare, value, *(self.start + at for at in (start, position, key_start)))
        return found

    def replace(self, source: str) -> str:
        return self._splice(self.start, self.end, source)

    def prepend(self, *sources: str) -> str:
        """Puts items first in this array, or members first in this object, laid out like those that it has."""
        if not self.value:
            return self._splice(self.start + 1, self.start + 1, ", ".join(sources))
        first = _skip(_SPACE, self.text, self.start + 1)
        return self._splice(first, first, "".join(f"{each},{self._gap_before(first)}" for each in sources))

    def follow_with(self, source: str) -> str:
        return self._splice(self.end, self.end, f",{self._gap_before(self.key_start)}{source}")

    def remove(self, key: str | int) -> str:
        """Takes one comma with it, and no comment that stands outside it."""
        child = self.children[key]
        before = len(self.bare[: child.key_start].rstrip()) - 1
        after = _skip(_SPACE, self.bare, child.end)
        if self.text[before : child.key_start].rstrip() == ",":
            return self._splice(before, child.end, "")
        if self.text[after] == ",":
            return self._splice(child.key_start, _skip(_SPACE, self.text, after + 1), self.text[child.end : after])
        if self.text[before] == ",":
            return self._splice(before, child.end, self.text[before + 1 : child.key_start])
        return self._splice(child.key_start, child.end, "")

    def _gap_before(self, position: int) -> str:
        space = self.text[len(self.text[:position].rstrip()) : position]
        new_line = re.search(r"(\r\n|\r|\n)[ \t]*\Z", space)
        return new_line[0] if new_line else " "

    def _splice(self, start: int, end: int, source: str) -> str:
        return self.text[:start] + source + self.text[end:]


def _blank(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"[^\r\n]", " ", match[0])


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    return found.end() if (found := pattern.match(text, position)) else position
