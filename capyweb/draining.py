"""How long a worker that was asked to stop may take, and how it is made to stop at once."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

# The longest default timeout is mail's ten minutes, and the answer has then to be recorded. See compose.yaml too.
LONGEST_SECONDS = 610
# One request to stop may arrive twice: from a supervisor that signals every process, and from `up` passing it on.
_ECHO_SECONDS = 1
BEGIN_NOTHING = signal.SIGUSR1
"""Tells a web process to start no further send, and to go on serving."""


def on_next_signal(act: Callable[[], object]) -> None:
    """Call it from the main thread, when the first signal has come."""
    first = time.monotonic()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: act() if time.monotonic() - first > _ECHO_SECONDS else None)


def bound_this_process() -> None:
    """It would otherwise wait for its sends for ever, whatever signals followed."""
    on_next_signal(_end_worker)
    timer = threading.Timer(LONGEST_SECONDS, _end_worker)
    timer.daemon = True
    timer.start()


def _end_worker() -> None:
    """A send that is cut here is recovered as after any crash."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
    os._exit(1)
