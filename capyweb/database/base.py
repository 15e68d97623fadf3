"""Django's PostgreSQL backend, with two changes to how a caller waits for a connection from the pool."""

import select
import threading
import time
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import PoolTimeout

_LONGEST_QUEUE_SECONDS = 60
_PROBE_SECONDS = 1
_probing = threading.Lock()  # or a crowd would use up the server's connections with asking whether it is there


class DatabaseWrapper(base.DatabaseWrapper):
    served_at = 0.0  # when any thread last got a connection

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Callers queue while the pool is busy. While the database is away they fail at once, with the reason."""
        if not self.pool:
            return super().get_new_connection(conn_params)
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


def _was_dropped(connection: psycopg.Connection) -> bool:
    """An idle connection has something to read only if the server has ended it. The pool's own check costs a query."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))
