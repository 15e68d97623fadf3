import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
        gc.set_threshold(20_000)  # a call makes some thousands of objects, nearly all of which are freed at once
        gc.enable()
