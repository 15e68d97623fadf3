"""Writes one snapshot of the database, while anything else goes on."""

import io
from typing import IO, Any, cast

import psycopg
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, transaction
from psycopg import sql

from capyweb.backups import archive, catalog
from capyweb.backups.archive import Manifest, Table
from capyweb.errors import SetupError
from capyweb.roles import MIGRATION_LOCK
from ledger import vault

_BUFFER = 2**20  # COPY hands over a row at a time, and deflate is slow with so little
_ROWS_BETWEEN_REPORTS = 1000
_ESTIMATE = "SELECT sum(greatest(reltuples, 0))::bigint FROM pg_class WHERE oid = ANY(%s::regclass[])"


def dump(file: IO[bytes], progress: catalog.Progress) -> Manifest:
    with connection.cursor() as outside:
        # A migration must not fall between the snapshot and the locks, or it could empty a table that it rewrites.
        outside.execute("SELECT pg_advisory_lock_shared(%s)", [MIGRATION_LOCK])
    with transaction.atomic(), connection.wrap_database_errors, archive.Writer(file) as writer:
        cursor = catalog.long_cursor()
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        ((made_at,),) = cursor.execute("SELECT now()")
        query = "SELECT app, name FROM django_migrations WHERE app = ANY(%s) ORDER BY id"
        migrations = cursor.execute(query, [list(catalog.APPS)]).fetchall()
        tables = catalog.tables(cursor)
        _require_the_key_fits(cursor)
        cursor.execute(sql.SQL("LOCK {} IN ACCESS SHARE MODE").format(sql.SQL(", ").join(map(sql.Identifier, tables))))
        cursor.execute("SELECT pg_advisory_unlock_shared(%s)", [MIGRATION_LOCK])

        ((expected,),), done, written = cursor.execute(_ESTIMATE, [list(tables)]), 0, {}
        for name, columns in tables.items():
            statement = sql.SQL("COPY {} TO STDOUT").format(catalog.with_columns(name, columns))
            member = cast("io.RawIOBase", writer.table(name))
            with io.BufferedWriter(member, _BUFFER) as buffer, cursor.copy(statement) as rows:
                for row in rows:
                    buffer.write(row)
                    if (done := done + 1) % _ROWS_BETWEEN_REPORTS == 0:
                        progress(done, max(done, expected))
            written[name] = Table(columns=columns, rows=cursor.rowcount)
        keys = {"secret_key": settings.SECRET_KEY, "encryption_key": settings.ENCRYPTION_KEY}
        writer.add_manifest(manifest := Manifest(made_at=made_at, migrations=migrations, tables=written, **keys))
    return manifest


def _require_the_key_fits(cursor: psycopg.Cursor[Any]) -> None:
    """With another key, the backup would look whole until the day that it was needed."""
    query = "SELECT sealed FROM ledger_signingkey UNION ALL SELECT sealed_config FROM ledger_destinationversion LIMIT 1"
    try:
        for (encrypted,) in cursor.execute(query):
            vault.decrypt(encrypted)
    except ImproperlyConfigured as error:
        raise SetupError(f"{error} No backup was made.") from None
