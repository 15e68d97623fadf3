from datetime import datetime

from ledger.queries import executed


def now() -> datetime:
    """The database's time. Workers on different machines must not compare their own clocks."""
    with executed("SELECT ledger_now()", []) as cursor:
        moment: datetime = cursor.fetchone()[0]
    return moment
