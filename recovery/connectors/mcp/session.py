"""One conversation with a server, in either era of the protocol, under one deadline."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from typing import Any

from ledger import exact_json
from recovery.connectors.base import Arguments, LastCheck
from recovery.connectors.http.exchange import Exchange, NoReply, Reply
from recovery.connectors.http.transport import transmit
from recovery.connectors.mcp import mirroring, responses
from recovery.connectors.mcp.config import Config
from recovery.connectors.mcp.responses import NO_SUCH_METHOD, Failed, Unusable
from recovery.connectors.mcp.streams import Awaited, RpcExchange
from recovery.connectors.results import NotSent, Unknown

STATELESS = "2026-07-28"
_WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26")
_CLIENT = {"name": "capyweb", "version": version("capyweb")}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_MAX_PAGES = 500
_MAX_LIST_MEBIBYTES = 16
_MAX_ROUNDS = 100
_COURTESY_SECONDS = 2  # for a message whose answer does not matter, and which must not hold up one that does
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


@dataclass(frozen=True)
class Called:
    result: dict[str, Any]
    lacked_input: bool
    """The server asked for something on the way, such as a person's consent, and did not get it."""


class Session:
    def __init__(self, config: Config, deadline: float) -> None:
        self._config, self._deadline = config, deadline
        self._version, self._id = STATELESS, ""
        self._request_ids = count(1)
        self._lacked_input = False
        self._bytes_read = 0

    @classmethod
    @contextmanager
    def opened(cls, config: Config, deadline: float) -> Iterator["Session"]:
        """Raises `Unusable`."""
        session = cls(config, deadline)
        try:
            with _before_any_call():
                if not session._is_stateless():
                    session._shake_hands()
            yield session
        finally:
            if session._id:
                session._tell("DELETE")

    def tools(self) -> list[dict[str, Any]]:
        """Those that can be called. Raises `Unusable`."""
        params: dict[str, Any] = {}
        found: list[dict[str, Any]] = []
        previous = None
        with _before_any_call():
            for _ in range(_MAX_PAGES):
                page = self._request("tools/list", params)
                if not isinstance(page.get("tools"), list):
                    raise responses.not_mcp()
                if self._bytes_read > _MAX_LIST_MEBIBYTES << 20:
                    break
                if page == previous:  # a server that ends its list with the cursor "" starts again when it gets that
                    return found
                found += filter(self._is_callable, page["tools"])
                if page.get("nextCursor") is None:
                    return found
                params, previous = {"cursor": page["nextCursor"]}, page
        why = f"The server's list of tools has over {_MAX_PAGES} pages or {_MAX_LIST_MEBIBYTES} MiB."
        raise Unusable(NotSent(why, needs_person=True))

    def call(self, tool: Mapping[str, Any], arguments: Arguments, last_check: LastCheck | None = None) -> Called:
        """Calls it once, and follows that call's continuations. Raises `Failed`."""
        params = {"name": tool["name"], "arguments": dict(arguments)}
        headers = mirroring.headers(tool, arguments) if self._version == STATELESS else {}
        result = self._request("tools/call", params, headers, last_check)
        for number in range(_MAX_ROUNDS):
            if result.get("resultType") != "input_required":
                return Called(_checked(result), self._lacked_input)
            more = self._continuation(result)
            self._pause(min(0.05 * number, 1))  # a server that needs time asks to be called again and again
            try:
                result = self._request("tools/call", params | more, headers)
            except Failed as failure:  # whatever this round proves, an earlier one may have had an effect
                raise Failed(f"in a later round {failure}", body=failure.proves.body) from None
        raise Failed(f"the server had not finished after {_MAX_ROUNDS} rounds")

    def _is_stateless(self, *, may_ask_again: bool = True) -> bool:
        """A server of the earlier era turns this request down, each in a way of its own."""
        try:
            versions = self._request("server/discover", {}).get("supportedVersions")
        except Failed as failure:
            if not failure.status or isinstance(failure.proves, NotSent):
                raise
            match failure.error:
                case {"code": responses.UNSUPPORTED_VERSION, "data": {"supported": list(named)}} if may_ask_again:
                    return STATELESS in named and self._is_stateless(may_ask_again=False)
                case _:
                    return False
        return isinstance(versions, list) and STATELESS in versions

    def _shake_hands(self) -> None:
        self._version = ""
        offer = {"protocolVersion": _WITH_HANDSHAKE[0], "capabilities": {}, "clientInfo": _CLIENT}
        if (agreed := self._request("initialize", offer).get("protocolVersion")) not in _WITH_HANDSHAKE:
            why = f"The server speaks no version of MCP from {_WITH_HANDSHAKE[-1]} to {STATELESS}."
            raise Unusable(NotSent(why, needs_person=True))
        self._version = agreed
        self._tell("POST", {"method": "notifications/initialized"})

    def _is_callable(self, tool: object) -> bool:
        match tool:
            case {"name": str(), "inputSchema": dict(schema)}:
                return self._version != STATELESS or mirroring.is_valid(schema)
            case _:
                return False

    def _continuation(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """Nobody is here to answer a question. The server is told so, and may then finish in good order."""
        state, asked = result.get("requestState"), result.get("inputRequests") or {}
        if not isinstance(asked, dict) or any(
            not isinstance(each, dict) or each.get("method") != "elicitation/create" for each in asked.values()
        ):
            raise Failed("the server asked for input that Capyweb cannot give", body=_json(result))
        if asked and self._lacked_input:
            raise Failed("the server kept asking for input that Capyweb cannot give", body=_json(result))
        self._lacked_input |= bool(asked)
        answers = {"inputResponses": {key: {"action": "cancel"} for key in asked}} if asked else {}
        return answers | ({} if state is None else {"requestState": state})

    def _request(
        self,
        method: str,
        params: Mapping[str, Any],
        headers: Mapping[str, str] | None = None,
        last_check: LastCheck | None = None,
    ) -> dict[str, Any]:
        awaited = Awaited(next(self._request_ids), on_request=self._respond)
        if self._version == STATELESS:
            params, headers = {**params, "_meta": _ENVELOPE}, {**(headers or {}), "Mcp-Method": method}
        body = _json({"jsonrpc": "2.0", "id": awaited.id, "method": method, "params": params})
        reply = self._transmit("POST", headers or {}, body, awaited, last_check)
        if not isinstance(reply, Reply):
            raise Failed(self._silence(), reply)
        if method == "initialize" and _HEADER_VALUE.fullmatch(given := reply.headers.get("mcp-session-id", "")):
            self._id = given
        if reply.status == 404 and self._id:
            raise Failed("the session had ended", NotSent("The server had ended the session.", reached=True))
        reply = self._resumed(reply, awaited)
        self._bytes_read += len(reply.body)
        return responses.result_of(reply, awaited)

    def _resumed(self, reply: Reply, awaited: Awaited) -> Reply:
        """In the earlier era a server may close a stream, and expect to be asked for the rest. That repeats no call."""
        while awaited.is_cut_short and reply.status == 200 and not reply.too_large:
            if self._version == STATELESS or not _HEADER_VALUE.fullmatch(awaited.last_event_id):
                raise Failed(self._silence())
            self._pause(awaited.retry_seconds)
            rest = self._transmit("GET", {"Last-Event-ID": awaited.last_event_id}, b"", awaited)
            if not isinstance(rest, Reply) or rest.status != 200:  # which says nothing about the call
                raise Failed(self._silence())
            reply = rest
        return reply

    def _transmit(
        self, verb: str, headers: Mapping[str, str], body: bytes, awaited: Awaited, last_check: LastCheck | None = None
    ) -> Reply | NotSent | Unknown:
        config = self._config
        exchange = RpcExchange(config.url, verb, self._headers() | dict(headers), body, awaited)
        return transmit(
            config.url.origin,
            exchange,
            deadline=self._deadline,
            last_check=last_check,
            ca_certificate=config.ca_certificate,
        )

    def _respond(self, request: dict[str, Any]) -> None:
        if request["method"] == "ping":
            self._tell("POST", {"id": request["id"], "result": {}})
            return
        self._lacked_input = True
        self._tell("POST", {"id": request["id"], "error": {"code": NO_SUCH_METHOD, "message": "Method not found"}})

    def _tell(self, verb: str, message: Mapping[str, Any] | None = None) -> None:
        """If it does not arrive, either the next request fails or nothing depended on it."""
        url, body = self._config.url, _json({"jsonrpc": "2.0", **message}) if message else b""
        headers = self._headers() | {"Accept": "application/json, text/event-stream"}
        deadline = self._deadline if message else min(self._deadline, time.monotonic() + _COURTESY_SECONDS)
        with suppress(NoReply):
            exchange = Exchange(url.origin, verb, url.render({}), headers, body)
            exchange.ask(deadline=deadline, ca_certificate=self._config.ca_certificate)

    def _headers(self) -> dict[str, str]:
        ours = {"MCP-Protocol-Version": self._version, "Mcp-Session-Id": self._id}
        return self._config.secret_headers | {name: value for name, value in ours.items() if value}

    def _silence(self) -> str:
        what = "time ran out" if time.monotonic() >= self._deadline else "the connection failed"
        return f"{what} before the server answered"

    def _pause(self, seconds: float) -> None:
        time.sleep(max(min(seconds, self._deadline - time.monotonic()), 0))


def _checked(result: dict[str, Any]) -> dict[str, Any]:
    """Anything else, such as the handle of a task that has only been started, is no sign of success."""
    has_content = isinstance(result.get("content"), list) or ("content" not in result and "structuredContent" in result)
    if result.get("resultType", "complete") != "complete" or not has_content or "task" in result:
        raise responses.not_mcp(_json(result))
    return result


@contextmanager
def _before_any_call() -> Iterator[None]:
    try:
        yield
    except Failed as failure:
        raise Unusable(responses.before_any_call(failure)) from None


def _json(value: object) -> bytes:
    return exact_json.dumps(value).encode()
