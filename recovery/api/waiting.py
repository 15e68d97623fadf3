"""Long polling, with no thread and no database connection for each waiter.

Django keeps a thread for as long as it has a request. So a route answers at once and marks its answer as one to hold.
`calls.serve`, which stands in front of Django, waits and then asks again. One watcher reads for all the waiters.
"""

import asyncio
import json
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from recovery.agent.outside import progress

log = logging.getLogger(__name__)

LONGEST_SECONDS = 50  # a proxy commonly gives up at 60
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.2  # seconds. Most waits end within moments, or not for long
_FIRST_LOOK = 0.1  # seconds. A quick send is over by then, and has not had to wake the event loop
_HOLD, _SENDING = "Capyweb-Hold", "capyweb.sending"

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


@dataclass(frozen=True, eq=False)
class _Waiter:
    operation_id: UUID
    unwanted: Collection[str]
    began: float = field(default_factory=time.monotonic)
    over: asyncio.Event = field(default_factory=asyncio.Event)


closing = threading.Event()
"""Once the process is about to stop, each waiter gets the status as it stands."""

_waiters: set[_Waiter] = set()
_watcher: asyncio.Task[None] | None = None
_thread = ThreadPoolExecutor(1, "watcher")


def hold(response: HttpResponse, operation_id: UUID, unwanted: Collection[str], seconds: float) -> None:
    response[_HOLD] = json.dumps([str(operation_id), list(unwanted), seconds])


def held(response: HttpResponseBase) -> tuple[UUID, list[str], float] | None:
    """The arguments for `wait`, if the route has asked for one."""
    if _HOLD not in response:
        return None
    operation_id, unwanted, seconds = json.loads(response[_HOLD])
    return UUID(operation_id), unwanted, seconds


def note_sending(request: HttpRequest, operation_id: UUID, *, until: float) -> None:
    """The request's own thread sends it. At this `time.monotonic()`, the caller is answered all the same."""
    getattr(request, "scope", {})[_SENDING] = operation_id, until


async def outlasting(answering: asyncio.Future[HttpResponse], scope: Message) -> UUID | None:
    """Waits for the route's answer, or returns the operation that it is still sending when the caller's wait is up."""
    pause = _FIRST_LOOK
    while not (await asyncio.wait([answering], timeout=pause))[0]:
        operation_id, until = scope.get(_SENDING, (None, 0))
        pause = until - time.monotonic() if operation_id else min(2 * pause, 1)
        if pause <= 0:
            return operation_id  # type: ignore[no-any-return]
    return None


async def wait(operation_id: UUID, unwanted: Collection[str], seconds: float) -> None:
    """Returns when the operation's status is none of these, or the time is up."""
    global _watcher
    _waiters.add(waiter := _Waiter(operation_id, unwanted))
    if _watcher is None or _watcher.done():
        _watcher = asyncio.create_task(_watch())
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(waiter.over.wait(), seconds)
    finally:
        _waiters.discard(waiter)


async def _watch() -> None:
    """Asks PostgreSQL and not Redis, whose messages may be lost."""
    while waiters := list(_waiters):
        found = await asyncio.wrap_future(_thread.submit(_read, {each.operation_id for each in waiters}))
        for waiter in waiters:
            if closing.is_set() or (waiter.operation_id in found and found[waiter.operation_id] not in waiter.unwanted):
                waiter.over.set()
        await _pause(since=time.monotonic())


async def _pause(*, since: float) -> None:
    """For a fifth of the time that the newest waiter has waited, who may come during the pause."""
    await asyncio.sleep(_SHORTEST_PAUSE)
    while _waiters and (paused := time.monotonic() - since) < _LONGEST_PAUSE:
        if paused > (since - max(each.began for each in _waiters)) / 5:
            return
        await asyncio.sleep(2 * _SHORTEST_PAUSE)


def _read(operation_ids: Collection[UUID]) -> dict[UUID, progress.OperationStatus]:
    try:
        return progress.statuses(operation_ids)
    except DatabaseError as error:
        log.debug("Waiters go on waiting: %s", error)
        return {}
    finally:
        connection.close()  # which gives it back to the pool
