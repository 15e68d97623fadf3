"""Django's PostgreSQL backend, with changes to how a caller waits for a connection from the pool."""

import select
import threading
import time
from typing import Any

import psycopg
from django.db.backends.postgresql import base, operations
from psycopg_pool import PoolTimeout

from capyweb.database import turns

_LONGEST_QUEUE_SECONDS = 60
_PROBE_SECONDS = 1
_probing = threading.Lock()  # or a crowd would use up the server's connections with asking whether it is there


class _Operations(operations.DatabaseOperations):
    def last_executed_query(self, cursor: Any, sql: Any, params: Any) -> Any:
        """Django's log of queries would have None for a prepared statement."""
        return super().last_executed_query(cursor, sql, params) or sql


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = _Operations
    served_at = 0.0  # when any thread last got a connection
    _turn: threading.Event | None = None

    @property
    def pool(self) -> Any:
        return self._connection_pools.get(self.alias) or super().pool  # type: ignore[attr-defined]

    def get_connection_params(self) -> dict[str, Any]:
        """Django would work them out again each time that it takes a connection from the pool."""
        pool = self._connection_pools.get(self.alias)  # type: ignore[attr-defined]
        if not pool:
            return super().get_connection_params()
        return {name: value for name, value in pool.kwargs.items() if name != "autocommit"}  # the pool added that

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Callers queue while the pool is busy. While the database is away they fail at once, with the reason."""
        if not self.pool:
            return super().get_new_connection(conn_params)
        self._turn = turns.take()
        give_up_at = time.monotonic() + _LONGEST_QUEUE_SECONDS
        while True:
            began = time.monotonic()
            try:
                connection = super().get_new_connection(conn_params)
            except PoolTimeout:
                if began > give_up_at:
                    raise
                if self.served_at < began and _probing.acquire(timeout=_PROBE_SECONDS):
                    try:
                        psycopg.connect(**conn_params).close()
                    finally:
                        _probing.release()
                continue
            if not _was_dropped(connection):
                DatabaseWrapper.served_at = time.monotonic()
                return connection
            connection.close()
            self.pool.putconn(connection)

    def close(self) -> None:
        try:
            super().close()
        finally:
            if turn := self._turn:
                self._turn = None
                turns.end(turn)


def _was_dropped(connection: psycopg.Connection) -> bool:
    """An idle connection has something to read only if the server has ended it. The pool's own check costs a query."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))
