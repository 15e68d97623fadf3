"""The instance's own PostgreSQL. It trusts whoever reaches its socket, which lies in the cluster's private folder."""

import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from capyweb.data_folder import DataFolder, sync_folder
from capyweb.errors import SetupError
from capyweb.up import binaries
from capyweb.up.server import Server

# With no locale, the order of an index cannot change when the C library does.
_INITDB_OPTIONS = ("--username=capyweb", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--no-locale")
_SETTINGS = (
    "listen_addresses=",
    "port=5432",
    "unix_socket_directories=.",
    "unix_socket_permissions=0700",
    "max_connections=250",
    "log_checkpoints=off",
    "log_error_verbosity=terse",  # the details of an error quote the row, and
    "log_min_error_statement=panic",  # its statement quotes what was being stored
)


class Postgres(Server):
    stop_signal = signal.SIGINT  # on SIGTERM it would wait for every client to leave

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._run_as = _run_as(folder.cluster)
        self._program = binaries.postgres(major=_major_version(folder.cluster), run_as=self._run_as)
        super().__init__("PostgreSQL", [self._program, *(f"--{setting}" for setting in _SETTINGS)], folder.run)

    def create_cluster(self) -> None:
        """Builds it under another name, so that a cluster which exists is whole."""
        if self._folder.cluster.exists():
            return
        self.kill()
        partial = self._folder.cluster.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(mode=0o700)
        if self._run_as:
            os.chown(partial, self._run_as["user"], self._run_as["group"])
        if self._spawn_on(partial, [self._program.with_name("initdb"), *_INITDB_OPTIONS]).wait() != 0:
            raise self.failure("could not create its files")
        partial.rename(self._folder.cluster)
        sync_folder(self._folder.path)  # were the rename lost, the next start would delete the cluster

    def start(self) -> None:
        self.kill()
        _remove_stale_locks(self._folder.cluster)
        self._spawn_on(self._folder.cluster, list(self.command))

    def answers(self) -> bool:
        try:
            self._connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def wait_until_ready(self) -> None:
        super().wait_until_ready()
        with self._connect() as connection:
            if not connection.execute("SELECT 1 FROM pg_database WHERE datname = 'capyweb'").fetchone():
                connection.execute("CREATE DATABASE capyweb")

    def _connect(self) -> psycopg.Connection:
        return psycopg.connect(self._folder.database_url, dbname="postgres", autocommit=True, connect_timeout=5)

    def _spawn_on(self, cluster: Path, command: list[str | Path]) -> subprocess.Popen[bytes]:
        if not self._run_as:
            return self.spawn([*command, "-D", cluster])
        # The other user cannot walk to a folder under root's home. Given it already open, it does not have to.
        descriptor = os.open(cluster, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return self.spawn([*command, "-D", f"/proc/self/fd/{descriptor}"], pass_fds=[descriptor], **self._run_as)
        finally:
            os.close(descriptor)


def _run_as(cluster: Path) -> dict[str, Any]:
    """Popen's options for becoming another user, which root needs because PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    if cluster.exists() and cluster.stat().st_uid == 0:
        raise SetupError(f"PostgreSQL cannot use files that belong to root. Run: chown -R nobody: '{cluster}'")
    for user, group in _possible_owners(cluster):
        options: dict[str, Any] = {"user": user, "group": group, "extra_groups": []}
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run(["/bin/sh", "-c", "test -d /proc/self/fd"], check=True, cwd="/", **options)
            return options
    raise SetupError(
        "PostgreSQL refuses to run as root, and cannot be handed to another user here: that takes /proc, and the "
        "right to become `postgres` or `nobody`. Run Capyweb as a normal user, or set DATABASE_URL."
    )


def _possible_owners(cluster: Path) -> Iterator[tuple[int, int]]:
    if cluster.exists():
        yield cluster.stat().st_uid, cluster.stat().st_gid
        return
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            account = pwd.getpwnam(name)
            yield account.pw_uid, account.pw_gid


def _major_version(cluster: Path) -> int | None:
    if not cluster.exists():
        return None
    try:
        return int((cluster / "PG_VERSION").read_text())
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise SetupError(
            f"{cluster} is not a PostgreSQL cluster. Restore it from a backup, or move it away."
        ) from error


def _remove_stale_locks(cluster: Path) -> None:
    """PostgreSQL believes any pid in them that exists, be it a zombie or another program that now has the number."""
    pid_file = cluster / "postmaster.pid"
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        process = psutil.Process(int(pid_file.read_text().partition("\n")[0]))
        if process.name() in ("postgres", "postmaster") and process.cwd() == str(cluster.resolve()):
            raise SetupError(f"A PostgreSQL that Capyweb did not start is using {cluster}. Stop process {process.pid}.")
    pid_file.unlink(missing_ok=True)
    (cluster / ".s.PGSQL.5432.lock").unlink(missing_ok=True)
