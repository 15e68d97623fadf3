from datetime import datetime

from ledger import sql


def now() -> datetime:
    """The database's time. Workers on different machines must not compare their own clocks."""
    moment: datetime = sql.run("SELECT ledger_now()")[0][0]
    return moment
