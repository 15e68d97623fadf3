"""Which worker processes are alive.

Each holds a session advisory lock on a connection of its own, and renews a lease. The two answer different
questions. No lock: the process is dead or cut off, and its last check would stop it from sending. A lock but no
lease: it is frozen, so its task is taken over, but it may yet wake up and send.
"""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

import psycopg
from django.db import connection
from django.db.models.functions import Now

from ledger import clock, sql
from ledger.models import Attempt
from ledger.models.operations import AGENT
from recovery.runtime.models import Job, Worker

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=8)  # four heartbeats, so that a busy machine can miss three
_HEARTBEAT_SECONDS = 2
_HELD_LOCKS = """
    SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class NoPresence(Exception):
    """This process has no presence just now, and must take no work."""


class Presence:
    """One identity. Once its connection is lost it is gone for good, since others may have relied on that."""

    def __init__(self, job: Job, no_sandbox: str = "") -> None:
        self.id = secrets.randbits(62)
        self._connection = psycopg.connect(**connection.get_connection_params(), autocommit=True)
        try:
            self._connection.execute("SET synchronous_commit = off")  # a crash that loses a heartbeat ends us anyway
            # Otherwise the lock of a machine that lost power would stand for the kernel's default of two hours.
            self._connection.execute(
                "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
            )
            self._connection.execute("SELECT pg_advisory_lock(%s)", [self.id])
            self._connection.execute(
                "INSERT INTO recovery_worker (id, job, host, pid, no_sandbox, lease_until) "
                "VALUES (%s, %s, %s, %s, %s, now() + %s)",
                [self.id, job.value, socket.gethostname(), os.getpid(), no_sandbox, LEASE],
            )
        except psycopg.Error:
            self.close()
            raise

    def renew(self, *, has_worked: bool = False) -> None:
        self._connection.execute(
            "UPDATE recovery_worker SET lease_until = now() + %s, "
            "worked_at = CASE WHEN %s THEN now() ELSE worked_at END WHERE id = %s",
            [LEASE, has_worked, self.id],
        )

    def close(self) -> None:
        self._connection.close()


class Heartbeat:
    """Keeps this process present, under a new identity each time that one is lost. Start it after any fork."""

    def __init__(self, job: Job, no_sandbox: str = "") -> None:
        self._job, self._no_sandbox = job, no_sandbox
        self._presence: Presence | None = None
        self._has_worked = False
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()

    def identity(self) -> int:
        """Raises `NoPresence` while the database cannot be reached."""
        return presence.id if (presence := self._presence) else self.renew()

    def note_work(self) -> None:
        self._has_worked = True

    def renew(self) -> int:
        """`identity`, once the database has shown that it still stands."""
        with self._lock:
            has_worked, self._has_worked = self._has_worked, False
            try:
                self._presence = self._presence or Presence(self._job, self._no_sandbox)
                self._presence.renew(has_worked=has_worked)
            except psycopg.Error as error:
                self._drop()
                raise NoPresence(str(error)) from error
            return self._presence.id

    def abandon(self, identity: int) -> None:
        """Gives it up, and so whatever it holds, exactly as if the process had been killed."""
        with self._lock:
            if self._presence and self._presence.id == identity:
                self._drop()

    def stop(self) -> None:
        self._stopped.set()
        with self._lock:
            self._drop()

    def _drop(self) -> None:
        if self._presence:
            self._presence.close()
        self._presence = None

    def _keep_beating(self) -> None:
        while not self._stopped.is_set():
            try:
                self.renew()
            except NoPresence as error:
                log.debug("No presence: %s", error)
            self._stopped.wait(_HEARTBEAT_SECONDS)


def held_locks() -> set[int]:
    """The identities that are still present."""
    return {key for (key,) in sql.run(_HELD_LOCKS)}


def live_workers() -> list[Worker]:
    present = held_locks()
    return [worker for worker in Worker.objects.filter(lease_until__gt=Now()) if worker.id in present]


def live_identities() -> Collection[int]:
    return {worker.id for worker in live_workers()}


def frozen_workers() -> list[Worker]:
    present = held_locks()
    return [worker for worker in Worker.objects.filter(lease_until__lte=Now()) if worker.id in present]


def forget_the_dead() -> None:
    # The lease is checked too, because a worker may have arrived since the locks were listed.
    Worker.objects.exclude(id__in=held_locks()).filter(lease_until__lte=Now()).delete()


def running_operations(operation_ids: Collection[UUID]) -> set[UUID]:
    """Those that a live worker or an agent is sending, within its time."""
    attempts = Attempt.objects.filter(
        operation__in=operation_ids,
        ending="",
        deadline__gt=clock.now(),
        worker__in=[AGENT, *live_identities()],
    )
    return set(attempts.values_list("operation_id", flat=True))
