import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


@contextmanager
def loading() -> Iterator[None]:
    """Keeps the garbage collector away, for good, from the modules that a process loads at its start.

    To walk them would slow the start and the exit. In a forked worker, it would also copy each page that it touched.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, each of which stays as large as it ever was. Python's run in turn."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    """Returns to the system the memory that earlier work has left unused."""
    gc.collect()
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
