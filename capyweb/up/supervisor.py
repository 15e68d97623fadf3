"""Keeps children running: restarts those that die, and kills those that stay stopped."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from capyweb.errors import SetupError
from capyweb.up.children import Child
from capyweb.up.server import Server

log = logging.getLogger("capyweb.up")

TICK = 0.2
_SECONDS_TO_START = 15  # a child that fails sooner never got going
_LONGEST_PAUSE = 10
_TICKS_STOPPED = 50  # ten seconds, not counting any in which the supervisor was frozen too
# A clean exit, or these signals, mean that someone ended it. That says nothing about whether it can start.
_ENDED_ON_PURPOSE = (0, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)


@dataclass
class _Watched:
    child: Child
    started_at: float
    restart_at: float | None = None
    failed_starts: int = 0
    ticks_stopped: int = 0


class Supervisor:
    """Its owner calls `tick` every TICK seconds. It waits for no server, so one that hangs cannot hold it up."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._watched: list[_Watched] = []

    def watch(self, child: Child) -> None:
        """Starts the child, unless it has been started."""
        if child.process is None:
            child.start()
        self._watched.append(_Watched(child, started_at=self._clock()))

    def forget(self, child: Child) -> None:
        """It is no longer started again."""
        self._watched = [watched for watched in self._watched if watched.child is not child]

    def unable_to_start(self) -> list[Child]:
        return [watched.child for watched in self._watched if watched.failed_starts >= 3]

    def tick(self) -> None:
        for watched in self._watched:
            if watched.restart_at is None:
                self._inspect(watched)
            if watched.restart_at is not None and watched.restart_at <= self._clock():
                self._restart(watched)

    def _inspect(self, watched: _Watched) -> None:
        child = watched.child
        assert child.process
        if self._clock() - watched.started_at > _SECONDS_TO_START:
            watched.failed_starts = 0
        if (status := child.process.poll()) is not None:
            child.kill()
            what = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            self._schedule(watched, what, failed=status not in _ENDED_ON_PURPOSE)
        elif not isinstance(child, Server):  # a paused server delays work, and killing it would gain nothing
            watched.ticks_stopped = watched.ticks_stopped + 1 if _is_stopped(child.process.pid) else 0
            if watched.ticks_stopped > _TICKS_STOPPED:
                child.kill()
                self._schedule(watched, "stayed frozen and was killed", failed=False)

    def _restart(self, watched: _Watched) -> None:
        watched.started_at, watched.restart_at, watched.ticks_stopped = self._clock(), None, 0
        try:
            watched.child.start()
        except (SetupError, OSError) as error:
            self._schedule(watched, f"could not be started ({error})", failed=True)

    def _schedule(self, watched: _Watched, what: str, *, failed: bool) -> None:
        watched.failed_starts = watched.failed_starts + 1 if failed else 0
        pause = min(2 ** min(watched.failed_starts - 2, 8), _LONGEST_PAUSE) if watched.failed_starts > 1 else 0
        watched.restart_at = self._clock() + pause
        when = f" in {pause} s" if pause else ""
        where = f" See {watched.child.log}." if failed and isinstance(watched.child, Server) else ""
        log.warning("%s %s. Starting it again%s.%s", watched.child.name, what, when, where)


def _is_stopped(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False
