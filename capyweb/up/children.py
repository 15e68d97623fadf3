"""One child process, and everything that it forks."""

import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Protocol

import psutil

from capyweb.errors import SetupError

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


class Process(Protocol):
    """As much of Popen as a child needs."""

    pid: int

    def poll(self) -> int | None: ...
    def wait(self, timeout: float) -> int: ...
    def send_signal(self, sig: int) -> None: ...


class Child:
    """A process that can be started again and again, and never runs twice at once.

    It inherits a lock on a file of its own, and hands that to all it forks. The lock is free exactly when they are all
    dead, and whoever has the file open is one of them. Unlike a pid file, that is not fooled by zombies, reused pids,
    processes that leave their group as PostgreSQL's do, or the death of the `up` that started them.
    """

    stop_signal = signal.SIGTERM

    def __init__(self, name: str, command: Sequence[str | Path], run_folder: Path, **options: Any) -> None:
        """`options` are for Popen."""
        self.name = name
        self.command = command
        self.run_folder = run_folder
        self.process: Process | None = None
        self._options = options
        self._lock_file = run_folder / f"{name.lower().replace(' ', '-')}.child"

    def start(self) -> None:
        """Call it from the main thread: Linux kills a child when the thread that started it ends."""
        self.spawn(self.command, **self._options)

    def spawn(
        self, command: Sequence[str | Path], *, cwd: Path = Path("/"), pass_fds: Sequence[int] = (), **options: Any
    ) -> subprocess.Popen[bytes]:
        with self.locked() as lock:
            self.process = process = subprocess.Popen(
                command,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                pass_fds=[lock, *pass_fds],
                start_new_session=True,  # Ctrl-C reaches `up` alone, which stops its children in order
                preexec_fn=die_with_parent,
                **options,
            )
        return process

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Ends any earlier process, and yields the descriptor that the next one must inherit."""
        self.kill()
        with self._lock_file.open("w") as lock:
            if not try_lock(lock):
                raise SetupError(f"An earlier {self.name} will not end. Stop whatever has {self._lock_file} open.")
            yield lock.fileno()

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def ask_to_stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        """Ends the process and all that it forked, or whatever an earlier `up` left of them."""
        if self.process:
            self.process.send_signal(signal.SIGKILL)
        _kill_holders(self._lock_file)
        if self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)


def stop(children: Iterable[Child], *, patience: float) -> None:
    """Asks them all to stop, and kills what is left after `patience` seconds."""
    children = list(children)
    deadline = time.monotonic() + patience
    for child in children:
        child.ask_to_stop()
    for child in children:
        if child.process:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
    for child in children:
        child.kill()


def kill_leftovers(run_folder: Path) -> None:
    for lock_file in run_folder.glob("*.child"):
        _kill_holders(lock_file)


def _kill_holders(lock_file: Path) -> None:
    deadline = time.monotonic() + 2  # only a process stuck in the kernel takes longer to die
    while _is_locked(lock_file) and time.monotonic() < deadline:
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.pid != os.getpid() and any(file.path == str(lock_file) for file in process.open_files()):
                    process.kill()
        time.sleep(0.02)


def _is_locked(lock_file: Path) -> bool:
    try:
        with lock_file.open() as lock:
            return not try_lock(lock)
    except FileNotFoundError:
        return False


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def die_with_parent() -> None:
    """Runs between fork and exec. Outside Linux an orphan lives until the next start kills it."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def name_this_process(name: str) -> None:
    """For `top` and `ps -e`. A fork keeps the command line of `up`."""
    if _prctl:
        _prctl(_PR_SET_NAME, name.encode())


def python(module: str, *arguments: str) -> list[str]:
    """Runs a module unbuffered (-u), with the current directory off its import path (-P)."""
    return [sys.executable, "-P", "-u", "-m", module, *arguments]


def server_environment() -> dict[str, str]:
    """Servers get none of our secrets, and no PG* variable or locale that would change how they behave."""
    return {"LC_ALL": "C"} | {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
