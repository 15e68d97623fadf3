"""Tries the servers that the environment names, and says what is wrong without showing a password."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import django.db
import psycopg
import redis

from capyweb.data_folder import DataFolder
from capyweb.errors import SetupError

USE_SESSION_MODE = "Connect directly, or set the pooler to session mode: in PgBouncer, pool_mode = session."
_SECONDS_TO_ANSWER = 5


def require_database() -> None:
    with connect() as connection:
        if unfit := unfitness(connection):
            raise SetupError(unfit)
    try:
        if not keeps_sessions():
            raise SetupError(f"DATABASE_URL names a pooler that breaks the workers' locks. {USE_SESSION_MODE}")
    except psycopg.OperationalError as error:  # as from a pooler with no connection to spare
        raise _unreachable(error) from None


def unfitness(connection: psycopg.Connection) -> str:
    if (version := connection.info.server_version) < 14_0000:
        return f"DATABASE_URL names PostgreSQL {version // 1_0000}. Capyweb needs 14 or later."
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        return f"DATABASE_URL names a database in {encoding}. Create one with ENCODING 'UTF8'."
    return ""


def keeps_sessions() -> bool:
    """Whether each client has a server process to itself, which it has not behind a pooler in transaction mode.

    Such a pooler hands out the process that was freed last, which two clients then share, or else each in turn, so
    that one client meets several. This order of asking shows either.
    """
    with connect() as one, connect() as other:
        met: dict[psycopg.Connection, set[object]] = {one: set(), other: set()}
        for client in (one, one, other, other) * 2:
            met[client].add(client.execute("SELECT pg_backend_pid()", prepare=False).fetchone())
    return len(met[one]) == len(met[other]) == 1 and met[one] != met[other]


def database_answers() -> bool:
    try:
        connect().close()
    except SetupError:
        return False
    return True


def database_has_ledger() -> bool:
    with connect() as connection:
        try:
            return connection.execute("SELECT 1 FROM django_migrations WHERE app = 'ledger'").fetchone() is not None
        except psycopg.errors.UndefinedTable:
            return False


def require_redis() -> None:
    timeouts = {"socket_timeout": _SECONDS_TO_ANSWER, "socket_connect_timeout": _SECONDS_TO_ANSWER}
    try:
        with redis.Redis.from_url(os.environ["REDIS_URL"], **timeouts) as client:
            client.ping()
    except (redis.RedisError, ValueError, TypeError) as error:  # the last two are an option that it does not know
        raise SetupError(f"Cannot use the Redis that REDIS_URL names: {_first_line(error)}") from None


@contextmanager
def explaining_database_errors(folder: DataFolder) -> Iterator[None]:
    """Turns a database that is down, or not migrated yet, into advice."""
    try:
        yield
    except django.db.OperationalError as error:
        if error.__cause__ and getattr(error.__cause__, "sqlstate", None):
            raise  # the server itself answered
        if os.environ["DATABASE_URL"] != folder.database_url:
            raise _unreachable(error) from None
        raise SetupError(
            f"The database in {folder.path} is not running. Start `capyweb up`, and run this again beside it. "
            "If it is running, set CAPYWEB_DATA_DIR to the data folder that it printed, and DATABASE_URL if it has one."
        ) from None
    except django.db.ProgrammingError as error:
        if not isinstance(error.__cause__, psycopg.errors.UndefinedTable):
            raise
        raise SetupError("The database is not set up yet. Run this again once `capyweb up` is ready.") from None


def connect() -> psycopg.Connection:
    try:
        return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True, connect_timeout=_SECONDS_TO_ANSWER)
    except psycopg.OperationalError as error:
        raise _unreachable(error) from None
    except psycopg.ProgrammingError:  # its message may quote the whole URL
        raise SetupError("DATABASE_URL has an option or a character that PostgreSQL does not accept.") from None


def _unreachable(error: Exception) -> SetupError:
    return SetupError(f"Cannot use the PostgreSQL that DATABASE_URL names: {_first_line(error)}")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
