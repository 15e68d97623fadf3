from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created

# For `ledger.sql`, many of whose statements would be planned afresh each time. The ORM's have no plan to keep.
_KEEP_PLANS = "SET plan_cache_mode = force_generic_plan"


class Ledger(AppConfig):
    name = "ledger"

    def ready(self) -> None:
        connection_created.connect(_set_up_session)


def _set_up_session(connection: Any, **_: object) -> None:
    """No transaction here waits for anything but the database, so one that sits idle belongs to a frozen process.

    Ending it frees the rows that a takeover needs. This is no start-up option, because PgBouncer refuses those.
    """
    if not getattr(session := connection.connection, "is_set_up", False):  # a pool hands the same one out many times
        with connection.wrap_database_errors:
            session.execute(f"SET idle_in_transaction_session_timeout = '20s'; {_KEEP_PLANS}", prepare=False)
        session.is_set_up = True
