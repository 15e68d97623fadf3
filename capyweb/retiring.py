"""A pool process that has worked and then been idle for a while ends, and the pool forks a new one.

Work leaves it with a copy of much of the memory that it shared, and with all that its largest job needed.
"""

import os
import random
import threading
import time

SECONDS_IDLE = 120
SECONDS_OF_SPREAD = 10  # so that a queue's processes are not all away at the same moment
_RECYCLED = 0x9B  # billiard's EX_RECYCLE, for which the pool reports no error


class Retirement:
    """It never ends a process in a job. A job that is on its way is lost, and sent again by the next sweep."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle_since: float | None = None
        self._is_watching = False

    def job_begins(self, **_: object) -> None:
        with self._lock:
            self._idle_since = None

    def job_ends(self, **_: object) -> None:
        self._idle_since = time.monotonic()
        if not self._is_watching:
            threading.Thread(target=self._watch, name="retirement", daemon=True).start()
            self._is_watching = True

    def _watch(self) -> None:
        patience = SECONDS_IDLE + random.uniform(0, SECONDS_OF_SPREAD)
        while True:
            with self._lock:
                idle = 0 if self._idle_since is None else time.monotonic() - self._idle_since
                if idle >= patience:
                    os._exit(_RECYCLED)
            time.sleep(patience - idle)
