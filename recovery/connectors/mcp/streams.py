"""A JSON-RPC request's reply, which comes as one JSON document or among the events of a stream."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx2

from recovery.connectors.http.exchange import Exchange, Reply
from recovery.connectors.http.records import read_json
from recovery.connectors.http.urls import UrlTemplate
from recovery.connectors.results import MAX_BODY_BYTES
from recovery.connectors.wire import Wire

_EVENT_STREAM = "text/event-stream"


@dataclass
class Awaited:
    """The response to one request, and how far its stream has been read."""

    id: int
    on_request: Callable[[dict[str, Any]], None]
    """For what the server asks of us in the meantime."""
    last_event_id: str = ""
    retry_seconds: float = 1
    is_cut_short: bool = False
    """The stream ended before the response."""

    def is_response(self, message: object) -> bool:
        if not isinstance(message, dict) or "method" in message:
            return False
        return message.get("id") == self.id or (message.get("id") is None and "error" in message)


class RpcExchange(Exchange):
    """Its reply's body is the response alone. It stops reading there, since a server may keep the stream open."""

    def __init__(
        self, url: UrlTemplate, method: str, headers: Mapping[str, str], body: bytes, awaited: Awaited
    ) -> None:
        accept = {"Accept": f"application/json, {_EVENT_STREAM}"}
        super().__init__(url.origin, method, url.render({}), {**headers, **accept}, body)
        self._awaited = awaited

    def run(self, wire: Wire) -> Reply:
        self._awaited.is_cut_short = False
        try:
            return super().run(wire)
        except httpx2.SSEError:
            return Reply(200, {}, b"", too_large=True, broken=False)

    def _body(self, wire: Wire, headers: Mapping[str, str]) -> Iterator[bytes]:
        pieces, awaited = super()._body(wire, headers), self._awaited
        if headers.get("content-type", "").partition(";")[0].strip().lower() != _EVENT_STREAM:
            yield from pieces
            return
        awaited.is_cut_short = True
        request = httpx2.Request("POST", "/")  # the parser wants one, to name in its errors
        stream = httpx2.Response(200, headers={"Content-Type": _EVENT_STREAM}, content=pieces, request=request)
        for event in httpx2.EventSource(stream, max_event_size=MAX_BODY_BYTES):
            awaited.last_event_id = event.id or awaited.last_event_id
            if event.retry is not None:
                awaited.retry_seconds = min(max(event.retry, 50), 60_000) / 1000
            message = read_json(data := event.data.encode())
            if awaited.is_response(message):
                awaited.is_cut_short = False
                yield data
                return
            if isinstance(message, dict) and "method" in message and "id" in message:
                awaited.on_request(message)
