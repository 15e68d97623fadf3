"""Whether the database has the tables and triggers of this release. Django must be set up first."""

import re

from django.db import connection
from django.db.migrations import RunSQL
from django.db.migrations.executor import MigrationExecutor

from capyweb.doctor.diagnosis import Diagnosis, fault, ok

_TRIGGER = re.compile(r"\b(CREATE|DROP) (?:OR REPLACE )?TRIGGER (?:IF EXISTS )?(\w+)\s[^;]*?\bON (\w+)[^;]*;?")


def migrations() -> Diagnosis:
    executor = MigrationExecutor(connection)
    loader = executor.loader
    ours = (key for key in loader.applied_migrations if key[0] in ("ledger", "recovery"))
    if unknown := sorted(".".join(key) for key in ours if key not in loader.disk_migrations):
        return fault(
            f"A newer release has migrated this database: {', '.join(unknown)}.",
            "Install that release here too. To go back instead, restore a backup from before the upgrade.",
        )
    if pending := executor.migration_plan(loader.graph.leaf_nodes()):
        return fault(
            f"{len(pending)} not applied yet." if loader.applied_migrations else "The database is not set up.",
            "Stop every role and run `capyweb run migrate`, or start `capyweb up` again.",
        )
    return ok("The database is up to date.")


def triggers() -> Diagnosis:
    """They keep the record append-only, and queue each event to be sealed."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT tgrelid::regclass::text, tgname, tgenabled IN ('O', 'A') FROM pg_trigger")
        enabled = {(table, name): is_on for table, name, is_on in cursor}
        cursor.execute("SHOW session_replication_role")
        if cursor.fetchone() == ("replica",):
            return fault("None fires, because session_replication_role is replica.", "Reset that setting.")
    expected = _triggers_of_migrations()
    if broken := [key for key in expected if not enabled.get(key)]:
        statements = (
            f"ALTER TABLE {table} ENABLE TRIGGER {name};" if (table, name) in enabled else expected[table, name]
            for table, name in broken
        )
        return fault(
            f"Missing or disabled: {', '.join(f'{name} on {table}' for table, name in broken)}.",
            f"Find out who did that, check a new bundle with `capyweb verify`, and run in psql: {' '.join(statements)}",
        )
    return ok(f"All {len(expected)} are in place.")


def _triggers_of_migrations() -> dict[tuple[str, str], str]:
    """By table and name, the statement that creates each."""
    executor = MigrationExecutor(connection)
    found = {}
    for migration, _ in executor.migration_plan(executor.loader.graph.leaf_nodes(), clean_start=True):
        for step in migration.operations:
            if isinstance(step, RunSQL):
                for match in _TRIGGER.finditer(step.sql if isinstance(step.sql, str) else ";".join(map(str, step.sql))):
                    verb, name, table = match.groups()
                    found[table, name] = " ".join(match[0].split()) if verb == "CREATE" else ""
    return {key: statement for key, statement in found.items() if statement}
