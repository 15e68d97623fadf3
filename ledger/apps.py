from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created


class Ledger(AppConfig):
    name = "ledger"

    def ready(self) -> None:
        connection_created.connect(_end_idle_transactions)


def _end_idle_transactions(connection: Any, **_: object) -> None:
    """No transaction here waits for anything but the database, so one that sits idle belongs to a frozen process.

    Ending it frees the rows that a takeover needs. This is no start-up option, because PgBouncer refuses those.
    """
    with connection.wrap_database_errors:
        connection.connection.execute("SET idle_in_transaction_session_timeout = '20s'", prepare=False)
