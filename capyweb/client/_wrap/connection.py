"""The wrapper's connections to Capyweb, which it keeps, since every call of a tool waits for a request or two."""

import select
import time
from collections import deque
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.parse import urlsplit

import httpx2

from .._steps import Request, Server, read_reply

_IDLE_SECONDS = 4  # uvicorn closes a connection after 5, and a request must not cross with that


class _Connection(HTTPConnection):
    """Sends a request's head and body together, so that the server is woken once."""

    _unsent = b""

    def send(self, data: Any) -> None:
        self._unsent += data

    def getresponse(self) -> HTTPResponse:
        request, self._unsent = self._unsent, b""
        super().send(request)
        return super().getresponse()


class KeptServer(Server):
    """On this machine it uses the standard library, because there httpx would take as long as the rest of the way."""

    def __init__(self, url: str | None, token: str | None) -> None:
        super().__init__(url, token)
        self._headers["Prefer"] = "return=minimal"
        self._address, self._idle = urlsplit(self.url), deque[tuple[HTTPConnection, float]]()
        is_direct = self._address.scheme == "http" and not self.options["trust_env"]
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS)
        self._http = None if is_direct else httpx2.Client(**self.options, limits=limits)

    def _send(self, request: Request) -> dict[str, Any]:
        given = self._arguments(request)
        if self._http:
            return self._read(self._http.request(**given))
        link = self._take()
        try:
            if link.sock is None:
                link.connect()
            link.sock.settimeout(given["timeout"])
            body = given["content"] and given["content"].encode()
            link.request(request.method, f"{self._address.path}/api/v1{request.path}", body, self._headers)
            response = link.getresponse()
            content = response.read()
        except (OSError, HTTPException) as error:
            link.close()
            raise self._unreachable(error) from error
        self._idle.append((link, time.monotonic()))
        return read_reply(self.url, response.status, content, response.getheader("Retry-After", ""))

    def _take(self) -> HTTPConnection:
        try:
            link, since = self._idle.pop()
        except IndexError:
            return _Connection(self._address.netloc, timeout=_IDLE_SECONDS)
        # An idle connection has something to read only if the server has ended it.
        if link.sock and (time.monotonic() - since > _IDLE_SECONDS or select.select([link.sock], [], [], 0)[0]):
            link.close()
        return link
