"""Calls a function in a process of its own, with limits on its time and memory.

It is for libraries that compile or expand what a user supplied. A thread cannot be stopped or given a share of memory,
and native code may hold the GIL or overflow the stack. This is no sandbox: the function is ours, and is trusted.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

from ledger.errors import Rejected

P = ParamSpec("P")
T = TypeVar("T")

_OUT_OF_MEMORY = 3
_SLOWEST = 10  # times its processor time that a call may take by the clock, on a machine that is busy
# Rust aborts when it cannot allocate, and a stack that cannot grow is a segmentation fault.
_MEMORY_ENDINGS = (_OUT_OF_MEMORY, -signal.SIGABRT, -signal.SIGSEGV, -signal.SIGBUS)
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Limits:
    """For one kind of work. `seconds` is processor time, so that a busy machine refuses no more than an idle one."""

    def __init__(self, *, seconds: int, megabytes: int, at_once: int) -> None:
        self.seconds = seconds
        self.megabytes = megabytes
        self.slots = threading.BoundedSemaphore(at_once)


class Exceeded(Exception):
    """Its message completes "it needs …"."""


def call(limits: Limits, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Raises `Exceeded`, or the `Rejected` that the function raised.

    The function, its arguments and its result are pickled. Its module must load without Django's settings.
    """
    order = pickle.dumps((function, args, kwargs))
    command = [sys.executable, "-P", "-m", __name__, str(limits.seconds), str(limits.megabytes)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with limits.slots:
        try:
            done = subprocess.run(
                command, input=order, capture_output=True, env=environment, timeout=_SLOWEST * limits.seconds
            )
        except subprocess.TimeoutExpired:
            done = subprocess.CompletedProcess(command, -signal.SIGXCPU)
    if done.returncode == -signal.SIGXCPU:
        raise Exceeded(f"more than {limits.seconds} s")
    if done.returncode in _MEMORY_ENDINGS:
        raise Exceeded(f"more than {limits.megabytes} MB of memory")
    if done.returncode:  # its traceback is left out, because that may quote the input
        raise RuntimeError(f"The process for {function.__qualname__} ended with {done.returncode}.")
    result: T | Rejected = pickle.loads(done.stdout)
    if isinstance(result, Rejected):
        raise result
    return result


def _serve(seconds: int, megabytes: int) -> None:
    for stop in _STOP_SIGNALS:  # these reach the whole process group, and the caller finishes its work before it stops
        signal.signal(stop, signal.SIG_IGN)
    signal.signal(signal.SIGXCPU, signal.SIG_DFL)
    for kind, most in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_AS, megabytes << 20):
        with suppress(ValueError, OSError):  # a lower limit is in force, or macOS refuses one on memory
            resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))
    try:
        function, args, kwargs = pickle.load(sys.stdin.buffer)
        try:
            result = function(*args, **kwargs)
        except Rejected as error:
            result = error
        pickle.dump(result, sys.stdout.buffer)
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)
    sys.stdout.flush()
    os._exit(0)  # without the time that freeing each object would take


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
