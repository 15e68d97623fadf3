"""The servers in an MCP client's configuration, and how an entry is put behind `capyweb wrap` and taken out again."""

import itertools
import json
import re
import shutil
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from ._jsonc import Node

VARIABLES = ("CAPYWEB_URL", "CAPYWEB_TOKEN")
_LONGEST_NAME = 48
_VALID_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{_LONGEST_NAME - 1}}}")  # as the API has it
_PLACES = (
    ("mcpServers",),  # Claude Desktop, Claude Code and Cursor
    ("projects", "*", "mcpServers"),  # Claude Code's ~/.claude.json
    ("servers",),  # VS Code's mcp.json
    ("mcp", "servers"),  # VS Code's settings.json
)


@dataclass(frozen=True)
class Entry:
    path: tuple[str, ...]
    node: Node

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def label(self) -> str:
        return f"{self.name!r} in {self.path[1]!r}" if self.path[0] == "projects" else repr(self.name)

    @property
    def settings(self) -> dict[str, Any]:
        return self.node.value if isinstance(self.node.value, dict) else {}

    @property
    def destination(self) -> str | None:
        """None unless it is wrapped."""
        match self.settings.get("args"):
            case ["wrap", str(name), "--", str(), *_] if _is_capyweb(self.settings.get("command")):
                return name
            case _:
                return None

    def why_left_alone(self) -> str | None:
        command = self.settings.get("command")
        args, env = self.settings.get("args", []), self.settings.get("env", {})
        if self.destination:
            return f"it is already wrapped, as {self.destination!r}."
        if not command and self.settings.keys() & {"url", "serverUrl", "httpUrl"}:
            return "it has an address. To guard it, add a destination of the kind `mcp` in Capyweb."
        if not (isinstance(command, str) and command.strip()):
            return 'it has no "command" to run.'
        if not isinstance(args, list):
            return 'its "args" is not a list. Mend that, and run this again.'
        if not isinstance(env, dict):
            return 'its "env" is not an object. Mend that, and run this again.'
        if any(_is_capyweb(word) and then in ("mcp", "wrap") for word, then in itertools.pairwise([command, *args])):
            return "it already goes through Capyweb."
        if env.keys() & set(VARIABLES):
            return f"it has a {' or '.join(VARIABLES)} of its own, which would be lost."
        if " " in command and not args and not shutil.which(command):
            return 'its "command" seems to hold arguments. Move them to "args", and run this again.'
        return None

    def wrapped(self, program: str, destination: str, variables: Mapping[str, str]) -> str:
        command = self.node.children["command"].source
        text = _member(self.node.source, "command").replace(_quoted(program))
        if "args" not in self.settings:
            text = _member(text, "command").follow_with('"args": []')
        if "env" not in self.settings:
            text = _member(text, "args").follow_with('"env": {}')
        text = _member(text, "args").prepend('"wrap"', _quoted(destination), '"--"', command)
        return _member(text, "env").prepend(*(f'"{name}": {_quoted(value)}' for name, value in variables.items()))

    def unwrapped(self, original: "Entry | None") -> str:
        """Keeps what has been edited since. The original tells only whether an empty `args` or `env` was there."""
        text = _member(self.node.source, "command").replace(self.node.children["args"].children[3].source)
        for _ in range(4):
            text = _member(text, "args").remove(0)
        for name in VARIABLES:
            if "env" in self.settings and name in _member(text, "env").children:
                text = _member(text, "env").remove(name)
        for key in "env", "args":
            if Node.parse(text).value.get(key) in ([], {}) and not (original and key in original.settings):
                text = Node.parse(text).remove(key)
        return text


def entries(root: Node) -> list[Entry]:
    return [Entry(path, node) for place in _PLACES for path, node in _find(root, (*place, "*"))]


def destinations(to_wrap: list[Entry], *, among: list[Entry]) -> dict[tuple[str, ...], str]:
    """A name for each, which no other has. Those whose own names will do are served first."""
    taken = {each.destination.lower() for each in among if each.destination}
    names = {}
    for entry in sorted(to_wrap, key=lambda each: not _VALID_NAME.fullmatch(each.name)):
        stem = _valid_name(entry.name)
        for suffix in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
            if (name := stem[: _LONGEST_NAME - len(suffix)] + suffix).lower() not in taken:
                break
        taken.add(name.lower())
        names[entry.path] = name
    return names


def rewritten(text: str, changes: list[tuple[Entry, str]]) -> str:
    for entry, source in sorted(changes, key=lambda change: change[0].node.start, reverse=True):
        text = text[: entry.node.start] + source + text[entry.node.end :]
    return text


def _find(node: Node, pattern: tuple[str, ...], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Node]]:
    if not pattern:
        yield path, node
    elif isinstance(node.value, dict):
        for key, child in node.children.items():
            if pattern[0] in (key, "*"):
                yield from _find(child, pattern[1:], (*path, key))


def _valid_name(name: str) -> str:
    if _VALID_NAME.fullmatch(name):
        return name
    unaccented = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    return re.sub(r"[^A-Za-z0-9_]+", "-", unaccented).strip("-_") or "server"


def _is_capyweb(word: object) -> bool:
    return isinstance(word, str) and PureWindowsPath(word).name.lower() in ("capyweb", "capyweb.exe")  # either slash


def _member(text: str, key: str) -> Node:
    return Node.parse(text).children[key]


def _quoted(text: str) -> str:
    return json.dumps(text)
