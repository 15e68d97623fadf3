"""Django's PostgreSQL backend, but the connection of a finished request or job is kept for the next.

CONN_MAX_AGE does not do that under ASGI, where each request has a thread of its own. Django's pool does, but while the
database is away it makes callers wait, hides the reason, and backs off. Here they still fail at once.
"""

from typing import Any

from django.db.backends.postgresql import base

from capyweb.database import spares


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        return spares.of_this_process().take() or super().get_new_connection(conn_params)

    def close_if_unusable_or_obsolete(self) -> None:
        """Called between requests and jobs. `close` still ends the session, and with it whatever that holds."""
        if self.connection and self.autocommit and not self.in_atomic_block and not self.errors_occurred:
            connection, self.connection = self.connection, None
            spares.of_this_process().keep(connection)
        else:
            super().close_if_unusable_or_obsolete()
