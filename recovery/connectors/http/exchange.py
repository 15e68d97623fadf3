"""One request and its reply, on a connection of their own. Nothing here can retry, redirect or use a proxy."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.client import responses

import h11

from recovery.connectors.http.urls import Origin
from recovery.connectors.results import MAX_BODY_BYTES
from recovery.connectors.wire import Wire

FAILURES = (OSError, h11.RemoteProtocolError)
_DEFAULT_HEADERS = {"Accept": "application/json", "User-Agent": "Capyweb"}


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    """By lower-case name."""
    body: bytes
    too_large: bool
    """`body` holds only the first `MAX_BODY_BYTES`."""
    broken: bool
    """The connection failed before the body's end."""

    def __str__(self) -> str:
        """Such as "404 Not Found". The server's own phrase is left out, because it could say anything."""
        return f"{self.status} {responses.get(self.status, '')}".rstrip()


class NoReply(Exception):
    """The message is a clause such as "the connection dropped"."""


class Exchange:
    def __init__(self, origin: Origin, method: str, target: str, headers: Mapping[str, str], body: bytes = b"") -> None:
        """Lays the request out in full, so that no mistake in it can surface after the first byte has left."""
        self._origin = origin
        fields = _DEFAULT_HEADERS | ({"Content-Type": "application/json"} if body else {}) | dict(headers)
        fields |= {"Accept-Encoding": "identity", "Connection": "close"}
        if body:
            fields["Content-Length"] = str(len(body))
        unique = {name.lower(): (name, value) for name, value in fields.items()}
        head = h11.Request(method=method, target=target, headers=[("Host", origin.authority), *unique.values()])
        self._http = h11.Connection(h11.CLIENT)
        self._request = self._http.send(head) + body

    def ask(self, *, deadline: float, ca_certificate: str | None = None) -> Reply:
        """Connects and runs. Raises `NoReply`, which does not say whether the request left: a send needs `transmit`."""
        origin = self._origin
        with Wire(origin.host, origin.port, deadline=deadline, ca_certificate=ca_certificate) as wire:
            try:
                wire.connect(tls=origin.scheme == "https")
                return self.run(wire)
            except FAILURES as error:
                raise NoReply(wire.explain(error)) from None

    def run(self, wire: Wire) -> Reply:
        """Raises one of `FAILURES` if no status arrives."""
        with suppress(OSError):  # a server may answer, with 413 say, and hang up before it has read everything
            wire.sock.sendall(self._request)
        while not isinstance(head := self._next_event(wire), h11.Response):
            pass  # an interim reply, such as 103
        headers: dict[str, str] = {}
        for raw_name, raw_value in head.headers:
            name, value = raw_name.decode(), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value

        received, broken = bytearray(), False
        try:
            for piece in self._body(wire, headers):
                received += piece
                if len(received) > MAX_BODY_BYTES:
                    break
        except FAILURES:
            broken = True
        too_large = len(received) > MAX_BODY_BYTES
        body = bytes(received)
        # Some servers compress unasked. What will not inflate is kept as it came.
        if body and headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
            with suppress(zlib.error):
                inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
                body = inflater.decompress(body, MAX_BODY_BYTES + 1)
                too_large |= len(body) > MAX_BODY_BYTES
                broken |= not (inflater.eof or too_large)
        return Reply(head.status_code, headers, body[:MAX_BODY_BYTES], too_large, broken)

    def _body(self, wire: Wire, headers: Mapping[str, str]) -> Iterator[bytes]:
        while isinstance(event := self._next_event(wire), h11.Data):
            yield bytes(event.data)

    def _next_event(self, wire: Wire) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            data = wire.receive()
            if not data and self._http.their_state is h11.SEND_RESPONSE:
                raise ConnectionResetError
            self._http.receive_data(data)
        return event
