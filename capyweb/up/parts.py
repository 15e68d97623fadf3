"""Capyweb's own processes. `up` forks them, so that Django and the rest are loaded once, and held in memory once."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from django import db

from capyweb.up import children
from capyweb.up.children import Child

Main = Callable[[list[str]], None]  # the command line's entry point

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Part(Child):
    """`capyweb run ROLE`. It logs to standard error. Standard output has only Celery's remarks on being stopped."""

    def __init__(self, name: str, role: Sequence[str], run_folder: Path, main: Main) -> None:
        self._main = main
        self._words = ["run", *role]
        super().__init__(name, children.python("capyweb", *self._words), run_folder, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        # Another thread may hold a lock that a fork would inherit, held for ever. So a restart runs a new Python.
        if threading.active_count() > 1 or sys.platform != "linux":
            super().start()
            return
        db.connections.close_all()
        sys.stdout.flush()
        sys.stderr.flush()
        with self.locked() as lock:
            # The handlers of `up` must not run in the fork, nor in `up` before it knows of the fork.
            usual = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
            try:
                self.process = _Fork(os.fork() or self._run(keeping=lock))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, usual)

    def _run(self, *, keeping: int) -> NoReturn:
        """Never unwinds into `up`, whose way out stops the whole instance."""
        status = 1
        try:
            _leave_up(keeping=keeping)
            children.name_this_process(self.name)
            self._main(self._words)
            status = 0
        except SystemExit as ending:
            if isinstance(ending.code, str):
                print(ending.code, file=sys.stderr, flush=True)
            else:
                status = ending.code or 0
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(status)


def _leave_up(*, keeping: int) -> None:
    """What `Child.spawn` has Popen do."""
    os.setsid()
    children.die_with_parent()
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.closerange(3, keeping)
    os.closerange(keeping + 1, os.sysconf("SC_OPEN_MAX"))
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)


class _Fork:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._status: int | None = None

    def poll(self) -> int | None:
        if self._status is None:
            has_ended, status = os.waitpid(self.pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if has_ended else None
        return self._status

    def wait(self, timeout: float) -> int:
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() >= deadline:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(0.02)
        return status

    def send_signal(self, sig: int) -> None:
        if self.poll() is None:  # once it is reaped, the number may be someone else's
            os.kill(self.pid, sig)
