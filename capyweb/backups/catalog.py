"""What a backup covers, read from the database and not from the models, which may be of a later release."""

from collections.abc import Callable
from typing import Any

import psycopg
from django.db import connection
from psycopg import sql

APPS = ("ledger", "recovery")
"""The others hold sessions and counts of failed sign-ins, which a restore is meant to forget."""

Progress = Callable[[int, int], None]

# Whatever the server's own settings are, every version of PostgreSQL reads what is written under these.
_SETTINGS = """
    SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = postgres; SET LOCAL TimeZone = 'UTC';
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex;
    SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0
"""
_COLUMNS = """
    SELECT relname::text, array_agg(attname::text ORDER BY attnum)
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
      AND relkind = 'r' AND split_part(relname, '_', 1) = ANY(%s)
      AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    GROUP BY relname ORDER BY relname
"""


def long_cursor() -> psycopg.Cursor[Any]:
    """For the rest of the transaction, which may take as long as it needs."""
    cursor: psycopg.Cursor[Any] = connection.connection.cursor()
    cursor.execute(_SETTINGS)
    return cursor


def tables(cursor: psycopg.Cursor[Any]) -> dict[str, list[str]]:
    """Each with its columns."""
    return dict(cursor.execute(_COLUMNS, [list(APPS)]).fetchall())


def with_columns(table: str, columns: list[str]) -> sql.Composed:
    return sql.SQL("{} ({})").format(sql.Identifier(table), sql.SQL(", ").join(map(sql.Identifier, columns)))
