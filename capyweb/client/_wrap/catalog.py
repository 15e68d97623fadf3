"""The server's tools, and how each stands with the owner."""

import threading
import time
from dataclasses import dataclass
from typing import Any

from .._operations import PATIENCE_SECONDS
from .._steps import Request, Server, patiently
from .._types import CapywebError
from .messages import VERSION_KEY, Message, part
from .upstream import NoReply, Upstream

_FRESH_SECONDS = 30  # Capyweb judges each call anyway. This only bounds how long a block takes under another grant
_MOST_PAGES = 2000
_CONTEXT_KEYS = (VERSION_KEY, "io.modelcontextprotocol/clientInfo", "io.modelcontextprotocol/clientCapabilities")
_REPORTED = ("name", "description", "inputSchema", "outputSchema", "annotations")


@dataclass(frozen=True, kw_only=True)
class Tool:
    standing: str
    action: str
    reads: bool
    names_resources: bool
    output_schema: object


class Catalog:
    def __init__(self, name: str, upstream: Upstream, capyweb: Server) -> None:
        self._name, self._upstream, self._capyweb = name, upstream, capyweb
        self._lock = threading.Lock()
        self._context: Message = {}
        self._listed: dict[str, Message] = {}
        self._shown: dict[str, Message] = {}  # as the client last saw them, which is what its model acts on
        self._changes, self._listed_at_change = 0, -1
        self._tools: dict[str, Tool] = {}
        self._reported_at = 0.0
        self.link = ""
        """The page on which an owner confirms the tools."""

    def note_request(self, request: Message) -> None:
        """The wrapper's own requests speak the client's revision of the protocol."""
        meta = part(request, "params", "_meta")
        if VERSION_KEY in meta or request["method"] == "initialize":
            self._context = {key: meta[key] for key in _CONTEXT_KEYS if key in meta}

    def note_shown(self, result: Message) -> bool:
        """Takes a page of the list that the client is about to get. Says whether that holds any news."""
        page = _by_name(result)
        self._shown = self._shown | page
        if is_news := any(self._listed.get(name) != tool for name, tool in page.items()):
            self._changes += 1
        return is_news

    def note_changed(self) -> None:
        self._shown = {}
        self._changes += 1

    def tool(self, name: str, *, afresh: bool = False) -> Tool | None:
        """Raises `CapywebError` if that cannot be found out."""
        found = self._tools.get(name)
        is_current = self._listed_at_change == self._changes and time.monotonic() - self._reported_at < _FRESH_SECONDS
        if afresh or not (is_current and found and found.standing == "confirmed"):
            self.report(list_again=found is None)
        return self._tools.get(name)

    def report(self, *, list_again: bool = False) -> list[Message]:
        """Tells Capyweb of the tools, and learns how they stand. Returns the operations that a lookup may settle."""
        with self._lock:
            changes, listed = self._changes, self._listed
            if list_again or changes != self._listed_at_change:
                listed = self._list() | self._shown
            request = Request("PUT", f"/tools/{self._name}", {"tools": list(listed.values())})
            said = self._capyweb.run(patiently(request, seconds=PATIENCE_SECONDS))
            self._tools = {name: _tool(each, listed[name]) for name, each in said["tools"].items()}
            self._listed, self._listed_at_change, self._reported_at = listed, changes, time.monotonic()
            self.link = said["link"]
            return said["unsettled"]  # type: ignore[no-any-return]

    def ask(self, method: str, params: Message) -> Message:
        """The result of a request of the wrapper's own. Raises `CapywebError`."""
        ending = self._upstream.ask(method, params | ({"_meta": self._context} if self._context else {}))
        if isinstance(ending, NoReply):
            raise CapywebError(ending.why)
        if "error" in ending.message:
            said = str(part(ending.message, "error").get("message"))
            raise CapywebError(f"The server refused {method}: {said[:300]}")
        return part(ending.message, "result")

    def _list(self) -> dict[str, Message]:
        tools: dict[str, Message] = {}
        params: Message = {}
        for _ in range(_MOST_PAGES):
            page = self.ask("tools/list", params)
            tools |= _by_name(page)
            if page.get("nextCursor") is None:
                return tools
            params = {"cursor": page["nextCursor"]}
        raise CapywebError("The server's list of tools does not end.")


def _by_name(page: Message) -> dict[str, Message]:
    tools: Any = page.get("tools") if isinstance(page.get("tools"), list) else []
    named = (each for each in tools if isinstance(each, dict) and isinstance(each.get("name"), str))
    return {each["name"]: {key: each[key] for key in _REPORTED if key in each} for each in named}


def _tool(said: Message, listed: Message) -> Tool:
    facts = {name: said[name] for name in ("standing", "action", "reads", "names_resources")}
    return Tool(**facts, output_schema=listed.get("outputSchema"))
