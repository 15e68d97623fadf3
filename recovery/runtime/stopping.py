"""Whether this process has been asked to stop. It then begins nothing, ends its sends, and lets its tasks go."""

import mmap

from ledger.tasks import Superseded

# Memory that a worker's processes share with their parent, which is the one that gets the signal. A lock in it could
# be left held by a process that is killed, so it is one byte and nothing more.
_whole_worker: mmap.mmap | bytearray = bytearray(1)
_this_process = bytearray(1)


class Stopping(Superseded):
    """The pass ends here. The task is let go of, and is due again for the next worker."""


def prepare() -> None:
    """For the parent of the pool, before it forks. Done on import, it would bind all the workers of `up` together."""
    global _whole_worker
    _whole_worker = mmap.mmap(-1, 1)


def ask() -> None:
    _whole_worker[0] = 1


def ask_this_process() -> None:
    _this_process[0] = 1


def is_asked() -> bool:
    return bool(_whole_worker[0] or _this_process[0])


def check() -> None:
    if is_asked():
        raise Stopping
