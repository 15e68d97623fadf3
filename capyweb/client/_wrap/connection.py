"""The wrapper's connections to Capyweb, which it keeps, since every call of a tool waits for a request or two."""

import select
import socket
import time
from collections import deque
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from itertools import takewhile
from typing import Any
from urllib.parse import urlsplit

import httpx2

from .._steps import Request, Server, read_reply

_IDLE_SECONDS = 4  # uvicorn closes a connection after 5, and a request must not cross with that


class _Response(HTTPResponse):
    """The standard library reads headers with its email parser, which takes longer than the rest of a request."""

    def begin(self) -> None:
        if not (first := self.fp.readline()).startswith(b"HTTP/"):
            raise ConnectionError("it gave no HTTP response")
        version, status, *_ = first.split()
        lines = (line.decode("latin-1").lower().partition(":") for line in takewhile(bytes.strip, self.fp))
        self.fields = {name: value.strip() for name, _, value in lines}
        self.status, self.chunked, self.chunk_left = (
            int(status),
            self.fields.get("transfer-encoding") == "chunked",
            None,
        )
        length = "0" if self.status == 204 else self.fields.get("content-length")
        self.length = int(length) if length else None
        self.will_close = version != b"HTTP/1.1" or self.fields.get("connection") == "close"


class KeptServer(Server):
    """On this machine it uses a plain socket, because there an HTTP client takes as long as the rest of the way."""

    def __init__(self, url: str | None, token: str | None) -> None:
        super().__init__(url, token)
        self._address, self._idle = urlsplit(self.url), deque[tuple[socket.socket, float]]()
        headers = self._headers | {"Host": self._address.netloc.rpartition("@")[2]}
        self._head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        is_direct = self._address.scheme == "http" and not self.options["trust_env"]
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS)
        self._http = None if is_direct else httpx2.Client(**self.options, limits=limits)

    def _send(self, request: Request) -> dict[str, Any]:
        given = self._arguments(request)
        if self._http:
            return self._read(self._http.request(**given))
        body, link = (given["content"] or "").encode(), None
        start = f"{request.method} {self._address.path}/api/v1{request.path} HTTP/1.1"
        try:
            link = self._take()
            link.settimeout(given["timeout"])
            link.sendall(f"{start}\r\n{self._head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            with _Response(link) as response:
                response.begin()
                content = response.read()
        except (OSError, ValueError, HTTPException) as error:
            if link:
                link.close()
            raise self._unreachable(error) from error
        if response.will_close:
            link.close()
        else:
            self._idle.append((link, time.monotonic()))
        return read_reply(self.url, response.status, content, response.fields.get("retry-after", ""))

    def _take(self) -> socket.socket:
        with suppress(IndexError):
            while True:
                link, since = self._idle.pop()
                # An idle connection has something to read only if the server has ended it.
                if time.monotonic() - since < _IDLE_SECONDS and not select.select([link], [], [], 0)[0]:
                    return link
                link.close()
        link = socket.create_connection((self._address.hostname, self._address.port or 80), _IDLE_SECONDS)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return link
