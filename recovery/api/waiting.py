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
from django.http import HttpResponse, HttpResponseBase

from recovery.agent.outside import progress

log = logging.getLogger(__name__)

LONGEST_SECONDS = 50  # a proxy commonly gives up at 60
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.2  # seconds. Most waits end within moments, or not for long
_HOLD = "Capyweb-Hold"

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
