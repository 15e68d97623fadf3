"""Whether this worker has been asked to stop. It then begins nothing, ends its sends, and lets its tasks go."""

import mmap
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from ledger.tasks import Superseded

# Memory that the pool's processes share with their parent, which is the one that gets the signal. A lock in it could
# be left held by a process that is killed, so it is one byte and nothing more.
_whole_worker: mmap.mmap | bytearray = bytearray(1)
_this_process: list[int] = []  # the signals that were sent to this process itself, and are being held back


class Stopping(Superseded):
    """The pass ends here. The task is let go of, and is due again for the next worker."""


def prepare() -> None:
    """For the parent of the pool, before it forks. Done on import, it would bind all the workers of `up` together."""
    global _whole_worker
    _whole_worker = mmap.mmap(-1, 1)


def ask() -> None:
    _whole_worker[0] = 1


def is_asked() -> bool:
    return bool(_whole_worker[0] or _this_process)


def check() -> None:
    if is_asked():
        raise Stopping


@contextmanager
def holding_back_sigterm() -> Iterator[None]:
    """Some supervisors signal every process, not the parent alone. This one then ends after the block, not in it."""
    usual = signal.signal(signal.SIGTERM, lambda number, _: _this_process.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
        if _this_process:
            signal.raise_signal(_this_process.pop())
