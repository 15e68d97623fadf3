"""Real signals for real processes. Each function sees that its fault took place, and raises if it did not."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from capyweb.drill.instance import is_alive

_SECONDS_TO_LAND = 30


class DidNotLand(Exception):
    """The fault was not injected as planned, so whatever followed proves nothing."""


def ours(pid: int) -> psutil.Process:
    """Only what this drill started may be harmed, whatever number the database gives."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if any(parent.pid == os.getpid() for parent in process.parents()) and is_alive(process):
            return process
    raise DidNotLand(f"Process {pid} is not a live part of the throwaway instance.")


def kill(process: psutil.Process) -> None:
    try:
        process.kill()
    except psutil.NoSuchProcess:
        raise DidNotLand(f"Process {process.pid} had ended by itself.") from None
    deadline = time.monotonic() + _SECONDS_TO_LAND
    while is_alive(process):
        if time.monotonic() > deadline:
            raise DidNotLand(f"Process {process.pid} outlived SIGKILL.")
        time.sleep(0.01)


def freeze(process: psutil.Process) -> None:
    deadline = time.monotonic() + _SECONDS_TO_LAND
    try:
        process.suspend()
        while process.status() != psutil.STATUS_STOPPED:
            if time.monotonic() > deadline or not is_alive(process):
                raise DidNotLand(f"Process {process.pid} did not stop at SIGSTOP.")
            time.sleep(0.01)
    except psutil.NoSuchProcess:
        raise DidNotLand(f"Process {process.pid} had ended by itself.") from None


def thaw(process: psutil.Process) -> None:
    """`up` may have killed it meanwhile, as it should."""
    with suppress(psutil.NoSuchProcess):
        process.resume()


@contextmanager
def frozen(*processes: psutil.Process) -> Iterator[None]:
    """The first is stopped first, and goes on last."""
    try:
        for process in processes:
            freeze(process)
        yield
    finally:
        for process in reversed(processes):
            thaw(process)
