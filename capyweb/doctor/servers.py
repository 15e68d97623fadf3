"""Whether PostgreSQL and Redis can be reached, and are set up as the guarantees need. None of it needs our tables."""

import ipaddress
import os
import secrets
import time
from typing import Any

import psycopg

from capyweb import connections
from capyweb.data_folder import DataFolder
from capyweb.doctor.diagnosis import Diagnosis, fault, ok, warning
from capyweb.errors import SetupError

_START = "Start `capyweb up`. If it is running, set CAPYWEB_DATA_DIR to the data folder that it printed."
_PROBE = int.from_bytes(b"doct")  # a key in two parts cannot collide with a presence lock
_MOST_SKEW_SECONDS = 10  # a second factor's code is taken 30 s early or late


def postgresql(folder: DataFolder) -> Diagnosis:
    try:
        connections.connect().close()
    except SetupError as error:
        if os.environ["DATABASE_URL"] == folder.database_url:
            return fault(f"The database in {folder.path} does not answer.", _START)
        return fault(str(error), "Start that server, or correct DATABASE_URL.")
    with connections.connect() as connection:
        if unfit := connections.unfitness(connection):
            return fault("This database cannot hold the ledger.", unfit)
        if connection.execute("SHOW transaction_read_only").fetchone() == ("on",):
            return fault(
                "It takes no writes.", "Point DATABASE_URL at the primary, with default_transaction_read_only off."
            )
        found = f"Version {connection.info.server_version // 1_0000}, in UTF-8"
        if connection.pgconn.ssl_in_use:
            return ok(f"{found}, over TLS.")
        if connection.info.hostaddr and not ipaddress.ip_address(connection.info.hostaddr).is_loopback:
            return warning(f"{found}, over the network without TLS.", "Add ?sslmode=verify-full to DATABASE_URL.")
        return ok(f"{found}.")


def pooler() -> Diagnosis:
    if not connections.keeps_sessions():
        return fault(
            "A pooler shares sessions among clients, so a dead worker cannot be told from a live one.",
            connections.USE_SESSION_MODE,
        )
    with connections.connect() as connection:
        # A pooler makes up the process id that it gives its client for cancelling.
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            return ok("None: the connection is direct.")
        if not _frees_locks(connection):
            return fault(
                "It keeps the locks of a client that has gone, so a dead worker passes for a frozen one.",
                "In PgBouncer, set server_reset_query = DISCARD ALL, and restart it.",
            )
    return ok("In session mode.")


def _frees_locks(watcher: psycopg.Connection) -> bool:
    key = _PROBE, secrets.randbits(31)
    with connections.connect() as leaver:
        leaver.execute("SELECT pg_advisory_lock(%s, %s)", key)
    for _ in range(30):
        if watcher.execute("SELECT pg_try_advisory_xact_lock(%s, %s)", key, prepare=False).fetchone() == (True,):
            return True
        time.sleep(0.1)
    return False


def durability() -> Diagnosis:
    with connections.connect() as connection:
        off = connection.execute(
            "SELECT name FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off' ORDER BY 1"
        ).fetchall()
    if names := " and ".join(name for (name,) in off):
        return fault(
            f"With {names} off, a crash can lose the record of a send, which is then made again.",
            f"Set {names} to on: in postgresql.conf, and wherever the database, the role or DATABASE_URL overrides it.",
        )
    return ok("A commit is on disk before anything is sent.")


def clock() -> Diagnosis:
    with connections.connect() as connection:
        before = time.time()
        row: Any = connection.execute("SELECT clock_timestamp()").fetchone()
        after = time.time()
    theirs = row[0].timestamp()
    if (skew := max(before - theirs, theirs - after)) > _MOST_SKEW_SECONDS:
        return warning(
            f"This machine's is {skew:,.0f} s {'ahead of' if before > theirs else 'behind'} the database's. Recovery "
            "goes by the database's, but second factors, signed webhooks and certificates may be refused.",
            "Turn on NTP on both machines, as with `timedatectl set-ntp true`.",
        )
    return ok("This machine's agrees with the database's.")


def redis(folder: DataFolder) -> Diagnosis:
    try:
        connections.require_redis()
    except SetupError as error:
        if os.environ["REDIS_URL"] == folder.redis_url:
            return fault(f"The Redis in {folder.path} does not answer.", _START)
        return fault(str(error), "Start that server, or correct REDIS_URL. Work waits until then, and nothing is lost.")
    return ok("It answers.")
