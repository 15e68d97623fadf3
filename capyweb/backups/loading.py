"""Fills an empty database from a backup. The tables come from our own migrations, so nothing in the file is run."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from psycopg import sql

from capyweb.backups import catalog
from capyweb.backups.archive import Backup, Manifest
from capyweb.errors import SetupError
from capyweb.roles import MIGRATION_LOCK

_FOREIGN_KEYS = """
    SELECT relname::text, conname::text, pg_get_constraintdef(pg_constraint.oid)
    FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid
    WHERE contype = 'f' AND confrelid = ANY(%s::regclass[])
"""
_ALTERED = "The backup does not hold what its release of Capyweb would have written"


def require_known(manifest: Manifest) -> None:
    """It needs no database."""
    graph, applied = MigrationLoader(None).graph, set(manifest.migrations)
    if unknown := sorted(applied - set(graph.nodes)):
        raise SetupError(
            f"The backup was made by a newer Capyweb, which has the migration {'.'.join(unknown[0])[:80]!a}. "
            "Upgrade, and try again."
        )
    needed = {earlier for each in applied for earlier in graph.forwards_plan(each)}.union(graph.root_nodes())
    if any(app in catalog.APPS for app, _ in needed - applied):
        raise SetupError(f"{_ALTERED}: its list of migrations has a gap.")


def load(backup: Backup, progress: catalog.Progress) -> None:
    """Call it inside a transaction, so that a failure leaves the database as empty as it was."""
    with connection.wrap_database_errors:
        cursor = catalog.long_cursor()
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])
        if found := connection.introspection.table_names():
            raise SetupError(
                f"The database that DATABASE_URL names is not empty: it has the table {found[0]}. "
                "A restore never writes over data. Create a new database, and start nothing on it first."
            )
        _migrate(only=backup.manifest.migrations)
        _fill(cursor, backup, progress)
        _migrate()
        call_command("migrate", interactive=False, verbosity=0)  # for what Django's own apps do after a migration


def _migrate(only: Collection[tuple[str, str]] | None = None) -> None:
    # Each would have had a transaction of its own, and a table with deferred checks to come cannot be altered.
    executor = MigrationExecutor(connection, progress_callback=lambda *_, **__: connection.check_constraints())
    plan = [
        (each, backwards)
        for each, backwards in executor.migration_plan(executor.loader.graph.leaf_nodes())
        if only is None or each.app_label not in catalog.APPS or (each.app_label, each.name) in only
    ]
    executor.migrate(None, plan=plan)


def _fill(cursor: psycopg.Cursor[Any], backup: Backup, progress: catalog.Progress) -> None:
    tables, stored = catalog.tables(cursor), backup.manifest.tables
    for name, columns in tables.items():
        if name not in stored or sorted(stored[name].columns) != sorted(columns):
            raise SetupError(f"{_ALTERED}: the table {name} is missing, or has other columns.")
    for name in sorted(stored.keys() - tables.keys()):
        print(f"The table {name[:80]!a} is not one of Capyweb's, and is left out.", file=sys.stderr)

    done, total = 0, sum(stored[name].rows for name in tables)
    try:
        with _unguarded(cursor, list(tables)):
            for name in tables:
                statement = sql.SQL("COPY {} FROM STDIN").format(catalog.with_columns(name, stored[name].columns))
                with cursor.copy(statement) as copy:
                    for chunk in backup.chunks_of(name):
                        copy.write(chunk)
                        progress(done := done + chunk.count(b"\n"), total)
                if cursor.rowcount != stored[name].rows:
                    raise SetupError(f"{_ALTERED}: {name} has {cursor.rowcount:,} rows, not {stored[name].rows:,}.")
                _continue_sequences(cursor, name)
    except (psycopg.DataError, psycopg.IntegrityError) as error:
        raise SetupError(f"{_ALTERED}: {error.diag.message_primary}.") from None


@contextmanager
def _unguarded(cursor: psycopg.Cursor[Any], tables: list[str]) -> Iterator[None]:
    """Empties the tables. Triggers would add rows that the backup has, and foreign keys are quicker checked at once."""

    def alter(table: str, change: str, *parts: sql.Composable) -> None:
        cursor.execute(sql.SQL("ALTER TABLE {} " + change).format(sql.Identifier(table), *parts))

    foreign_keys = cursor.execute(_FOREIGN_KEYS, [tables]).fetchall()
    for table, name, _ in foreign_keys:
        alter(table, "DROP CONSTRAINT {}", sql.Identifier(name))
    for table in tables:
        alter(table, "DISABLE TRIGGER USER")
        cursor.execute(sql.SQL("TRUNCATE {}").format(sql.Identifier(table)))
    yield
    for table in tables:
        alter(table, "ENABLE TRIGGER USER")
        # Not a small one: plans that are made for a few rows would be kept while it grows.
        if cursor.execute(sql.SQL("SELECT FROM {} OFFSET 1000 LIMIT 1").format(sql.Identifier(table))).rowcount:
            cursor.execute(sql.SQL("ANALYZE {}").format(sql.Identifier(table)))
    for table, name, definition in foreign_keys:
        alter(table, "ADD CONSTRAINT {} {}", sql.Identifier(name), sql.SQL(definition))


def _continue_sequences(cursor: psycopg.Cursor[Any], table: str) -> None:
    with connection.cursor() as introspecting:
        sequences = connection.introspection.get_sequences(introspecting, table)
    for each in sequences:
        names = sql.Identifier(each["column"]), sql.Identifier(table)
        cursor.execute(sql.SQL("SELECT setval(%s, max({})) FROM {}").format(*names), [each["name"]])
