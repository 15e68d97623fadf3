from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction


@contextmanager
def snapshot() -> Iterator[None]:
    """One consistent view, in which the database itself refuses any write."""
    with transaction.atomic():
        with connection.cursor() as cursor:
            # On large tables PostgreSQL would spend a second compiling a query, to save a tenth of that.
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL jit = off")
        yield
