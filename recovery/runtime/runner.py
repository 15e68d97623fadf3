"""Runs a process's jobs, each on a thread. One that waits for a destination or a model holds nothing but its thread."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError, connection

from ledger import logs
from recovery.runtime import publishing, stopping
from recovery.runtime.models import Job
from recovery.runtime.presence import Heartbeat, NoPresence

log = logging.getLogger(__name__)

MOST_JOBS = 400
# Python runs one thread at a time, so more would only give a kill more to interrupt. Those that wait are not counted.
MOST_WORKING = 6

_this_thread = threading.local()


class Runner:
    def __init__(self, job: Job, no_sandbox: str) -> None:
        self.heartbeat = Heartbeat(job, no_sandbox)
        self._threads = ThreadPoolExecutor(MOST_JOBS, "job")
        self._changed = threading.Condition()
        self._jobs = self._waiting = 0

    @property
    def is_full(self) -> bool:
        return self._jobs >= MOST_JOBS

    def await_room(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs - self._waiting < MOST_WORKING and not self.is_full)

    def start(self, work: Callable[[], object], *, task: object = None, operation: object = None) -> Future[None]:
        """On a thread of its own. It logs under these ids."""
        self._count(jobs=1)
        return self._threads.submit(self._run, work, task, operation)

    @contextmanager
    def job(self) -> Iterator[None]:
        """Makes the block a job on the caller's own thread."""
        self._count(jobs=1)
        with self._running():
            yield

    def drain(self) -> None:
        """Begins nothing more, and returns when every send has been recorded and every task let go of."""
        stopping.ask_this_process()
        with self._changed:
            self._changed.wait_for(lambda: not self._jobs)

    def stop(self) -> None:
        self.drain()
        self._threads.shutdown()
        self.heartbeat.stop()

    def _run(self, work: Callable[[], object], task: object, operation: object) -> None:
        logs.concern(task=task, operation=operation)
        with self._running(), leaving_failure_to_the_sweeper():
            work()

    @contextmanager
    def _running(self) -> Iterator[None]:
        _this_thread.runner = self
        self.heartbeat.note_work()
        try:
            yield
        finally:
            _this_thread.runner = None
            try:
                connection.close()
            finally:
                self._count(jobs=-1)

    def _count(self, *, jobs: int = 0, waiting: int = 0) -> None:
        with self._changed:
            self._jobs, self._waiting = self._jobs + jobs, self._waiting + waiting
            self._changed.notify_all()


current: Runner | None = None


def start(job: Job, no_sandbox: str = "") -> Runner:
    """Call it once in a process, after any fork."""
    global current
    publishing.start()
    current = Runner(job, no_sandbox)
    return current


@contextmanager
def leaving_failure_to_the_sweeper() -> Iterator[None]:
    """Logs whatever fails. The work is still due at the next sweep."""
    try:
        yield
    except (NoPresence, InterfaceError, OperationalError) as error:
        log.warning("The database failed, so this work waits for the next sweep: %s", str(error).partition("\n")[0])
    except Exception:
        log.exception("A job failed.")


@contextmanager
def waiting() -> Iterator[None]:
    """Put it around a call to someone else's service. The job gives up its database connection and its place."""
    release_connection()
    runner: Runner | None = getattr(_this_thread, "runner", None)
    if runner:
        runner._count(waiting=1)
    try:
        yield
    finally:
        if runner:
            runner._count(waiting=-1)


def release_connection() -> None:
    """Gives this thread's connection back to the pool, if there is one. The next query takes another."""
    if connection.settings_dict["OPTIONS"].get("pool") and not connection.in_atomic_block:
        connection.close()
