"""Connections between two uses. A new one costs PostgreSQL a process, and has to read and plan everything again."""

import os
import selectors
import threading
import time
from contextlib import suppress
from functools import cache

import psycopg
from psycopg import pq

from capyweb import memory

MOST = 4
SECONDS_UNUSED = 20  # after which one is closed, since each holds several megabytes of the server's memory
_SECONDS_TO_ANSWER = 1


class Spares:
    def __init__(self, *, seconds_unused: float = SECONDS_UNUSED) -> None:
        self._seconds_unused = seconds_unused
        self._until: dict[psycopg.Connection, float] = {}  # in the order in which they were kept
        self._lock = threading.Lock()
        self._is_expiring = False

    def take(self) -> psycopg.Connection | None:
        """The latest, so that the others run out. It has just answered."""
        with self._lock:
            if not self._until:
                return None
            connection, _ = self._until.popitem()
        if _obeys(connection, b""):
            return connection
        connection.close()
        return None

    def keep(self, connection: psycopg.Connection) -> None:
        """Or closes it. Either way its locks and cursors are gone."""
        if _obeys(connection, b"CLOSE ALL; SELECT pg_advisory_unlock_all()"):
            with self._lock:
                if len(self._until) < MOST:
                    self._until[connection] = time.monotonic() + self._seconds_unused
                    if not self._is_expiring:
                        threading.Thread(target=self._expire, name="spares", daemon=True).start()
                        self._is_expiring = True
                    return
        connection.close()

    def _expire(self) -> None:
        while True:
            with self._lock:
                now = time.monotonic()
                for connection in [each for each, until in self._until.items() if until <= now]:
                    del self._until[connection]
                    connection.close()
                if not self._until:
                    self._is_expiring = False
                    break
                soonest = min(self._until.values())
            time.sleep(soonest - now)
        memory.give_back()  # the process has most likely come to rest


def of_this_process() -> Spares:
    """A forked process neither uses nor closes those of its parent."""
    return _of(os.getpid())


@cache
def _of(pid: int) -> Spares:
    return Spares()


def _obeys(connection: psycopg.Connection, command: bytes) -> bool:
    """Not `execute`, which would wait for ever for a server that is frozen or cut off."""
    wire = connection.pgconn
    with suppress(psycopg.Error), selectors.PollSelector() as selector:
        selector.register(wire.socket, selectors.EVENT_READ)
        wire.send_query(command)
        while True:
            while wire.is_busy():
                if not selector.select(_SECONDS_TO_ANSWER):
                    return False
                wire.consume_input()
            if (result := wire.get_result()) is None:
                return wire.transaction_status == pq.TransactionStatus.IDLE
            if result.status == pq.ExecStatus.FATAL_ERROR:
                return False
    return False
