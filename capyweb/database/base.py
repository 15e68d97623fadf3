"""Django's PostgreSQL backend, but the connection of a finished request or job is kept for the next.

CONN_MAX_AGE does not do that under ASGI, where each request has a thread of its own. Django's pool does, but while the
database is away it makes callers wait, hides the reason, and backs off. Here they still fail at once.
"""

from typing import Any

from django.db.backends.postgresql import base, operations

from capyweb.database import spares


class _Operations(operations.DatabaseOperations):
    def last_executed_query(self, cursor: Any, sql: Any, params: Any) -> Any:
        """Django's log of queries would have None for a statement whose plan was kept."""
        return super().last_executed_query(cursor, sql, params) or sql


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = _Operations

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        return spares.of_this_process().take() or super().get_new_connection(conn_params)

    def close_if_unusable_or_obsolete(self) -> None:
        """Called between requests and jobs. `close` still ends the session, and with it whatever that holds."""
        if self.connection and self.autocommit and not self.in_atomic_block and not self.errors_occurred:
            connection, self.connection = self.connection, None
            spares.of_this_process().keep(connection)
        else:
            super().close_if_unusable_or_obsolete()
