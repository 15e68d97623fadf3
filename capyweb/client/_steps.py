"""The client's logic is written once, as generators of steps. This carries the steps out, with or without `await`."""

import asyncio
import inspect
import os
import time
from collections.abc import Callable, Generator
from concurrent import futures
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import simplejson

from ._types import CapywebError

_FIRST_PAUSE, _AFTER_A_HOLD = 0.25, 4  # seconds
T = TypeVar("T")
_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: object = None
    held_for: float = 0


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class Call:
    """One of the user's functions."""

    function: Callable[[], Any]


@dataclass(frozen=True)
class Join:
    """Waits for a thread's work, for at most so long."""

    future: futures.Future[None]
    seconds: float


Steps = Generator[Request | Sleep | Call | Join, Any, T]


class Busy(CapywebError):
    """It may work in a moment."""

    seconds = 0.0


class Server:
    def __init__(self, url: str | None, token: str | None) -> None:
        self.url = (url or os.environ.get("CAPYWEB_URL") or "http://127.0.0.1:8000").rstrip("/")
        token = (token or os.environ.get("CAPYWEB_TOKEN", "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise CapywebError("There is no token. Set CAPYWEB_TOKEN to an agent's.")
        if urlsplit(self.url).scheme not in ("http", "https"):
            raise CapywebError("Capyweb's address must start with https:// or http://.")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._headers["Prefer"] = "return=minimal"  # nobody reads the reply to a tool's answer

    @cached_property
    def options(self) -> dict[str, Any]:
        """Each request has a connection of its own, so there is nothing to close, or to go stale across a fork."""
        verify = self.url.startswith("https:") and httpx2.create_ssl_context()
        is_local = urlsplit(self.url).hostname in ("127.0.0.1", "localhost", "::1")  # no business of a proxy's
        return {"headers": self._headers, "verify": verify, "trust_env": not is_local}

    def run(self, steps: Steps[T]) -> T:
        resume, value = steps.send, None
        while True:
            try:
                step = resume(value)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                resume, value = steps.send, self._do(step)
            except BaseException as error:
                resume, value = steps.throw, error

    async def run_async(self, steps: Steps[T]) -> T:
        resume, value = steps.send, None
        while True:
            try:
                step = resume(value)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                resume, value = steps.send, await self._do_async(step)
            except BaseException as error:
                resume, value = steps.throw, error

    def _do(self, step: Request | Sleep | Call | Join) -> Any:
        match step:
            case Request():
                try:
                    return self._send(step)
                except httpx2.HTTPError as error:
                    raise self._unreachable(error) from error
            case Sleep():
                return time.sleep(step.seconds)
            case Call():
                return step.function()
            case Join():
                return futures.wait([step.future], step.seconds)

    async def _do_async(self, step: Request | Sleep | Call | Join) -> Any:
        match step:
            case Request():
                try:
                    async with httpx2.AsyncClient(**self.options) as http:
                        return self._read(await http.request(**self._arguments(step)))
                except httpx2.HTTPError as error:
                    raise self._unreachable(error) from error
            case Sleep():
                return await asyncio.sleep(step.seconds)
            case Call():
                return await result if inspect.isawaitable(result := step.function()) else result
            case Join():
                return await asyncio.wait([asyncio.wrap_future(step.future)], timeout=step.seconds)

    def _send(self, request: Request) -> dict[str, Any]:
        with httpx2.Client(**self.options) as http:
            return self._read(http.request(**self._arguments(request)))

    def _read(self, response: httpx2.Response) -> dict[str, Any]:
        return read_reply(self.url, response.status_code, response.content, response.headers.get("Retry-After", ""))

    def _arguments(self, request: Request) -> dict[str, Any]:
        content = None if request.body is None else simplejson.dumps(request.body, use_decimal=True, allow_nan=False)
        url, timeout = f"{self.url}/api/v1{request.path}", _TIMEOUT_SECONDS + request.held_for
        return {"method": request.method, "url": url, "content": content, "timeout": timeout}

    def _unreachable(self, error: Exception) -> Busy:
        return Busy(f"Capyweb cannot be reached at {self.url}: {str(error) or type(error).__name__}")


def read_reply(url: str, status: int, content: bytes, retry_after: str) -> dict[str, Any]:
    if status == 204:
        return {}
    try:
        data = simplejson.loads(content, use_decimal=True)
    except ValueError:
        data = None
    if 200 <= status < 300 and isinstance(data, dict):
        return data
    detail = data.get("detail") if isinstance(data, dict) else None
    message = str(detail or f"{urlsplit(url).hostname} answered {status}, and not as Capyweb does.")
    if status != 429 and status < 500:
        raise CapywebError(message, status)
    busy = Busy(message, status)
    busy.seconds = float(retry_after) if retry_after.isdecimal() else 0
    raise busy


def patiently(request: Request, *, seconds: float) -> Steps[dict[str, Any]]:
    """Only for a request that is safe to repeat."""
    ends, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        try:
            return (yield request)  # type: ignore[no-any-return]
        except Busy as busy:
            if request.held_for and pause == _FIRST_PAUSE:  # it may have been held for all of its time
                ends = max(ends, time.monotonic() + min(seconds, _AFTER_A_HOLD))
            if time.monotonic() + max(pause, busy.seconds) > ends:
                raise CapywebError(str(busy), busy.status) from busy.__cause__
            yield Sleep(max(pause, busy.seconds))
            pause = min(pause * 2, 5)
