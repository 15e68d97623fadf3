"""Kills frozen workers. One that keeps its presence lock might yet wake up and send, so its operation must wait."""

import logging
import os
import socket
import threading
import time
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Generic, TypeVar

import psutil
from django import db

log = logging.getLogger("capyweb.up")
T = TypeVar("T", bound=Hashable)

_SECONDS_BETWEEN_LOOKS = 1
_GRACE = 3  # a healthy worker renews its lease every two seconds
_LONGEST_GAP = 2.5


class Suspects(Generic[T]):
    """A paused database or a sleeping laptop runs every lease out, so one sighting proves nothing.

    A worker is frozen once it has been listed throughout a grace period in which the database kept answering.
    """

    def __init__(self) -> None:
        self._since: dict[T, float] = {}
        self._last_look = 0.0

    def convict(self, listed: Iterable[T], *, now: float) -> list[T]:
        if not 0 <= now - self._last_look <= _LONGEST_GAP:
            self._since.clear()
        self._last_look = now
        self._since = {worker: self._since.get(worker, now) for worker in listed}
        return [worker for worker, since in self._since.items() if now - since >= _GRACE]


def kill_frozen_workers(stop: threading.Event) -> None:
    """Runs in a thread of its own, since a paused database can keep it waiting for ever."""
    from recovery.runtime.presence import frozen_workers

    suspects = Suspects[tuple[object, int]]()
    while not stop.wait(_SECONDS_BETWEEN_LOOKS):
        try:
            listed = [(worker.id, worker.pid) for worker in frozen_workers() if worker.host == socket.gethostname()]
        except db.Error:
            db.connection.close()
            listed = []
        # The wall clock, because the monotonic one stands still while a laptop sleeps.
        for _, pid in suspects.convict(listed, now=time.time()):
            if kill_descendant(pid):
                log.warning("Worker process %s stopped renewing its lease, and was killed.", pid)


def kill_descendant(pid: int) -> bool:
    """Another instance on this host may share the database, and in another container the pid is someone else's."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if any(parent.pid == os.getpid() for parent in process.parents()):
            process.kill()
            return True
    return False
