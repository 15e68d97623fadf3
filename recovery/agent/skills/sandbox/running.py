"""One run of one program, under bubblewrap. No other code starts a program, and there is no way to run one bare."""

import os
import platform
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from typing import IO

from recovery.agent.skills.sandbox import interpreter, scratch, system_calls
from recovery.connectors.results import MAX_BODY_BYTES

PROGRAM = "/program.py"

_SECONDS_TO_START = 60  # so that a busy machine is not taken for a slow program
_MILLISECONDS_BETWEEN_LOOKS = 50
_MOST_ENTRIES = 1000  # an empty file takes no scratch space, but it does take the kernel's memory
_ERRORS_KEPT = 2000  # bytes, from the end, where a traceback has its point

# It sends its folder out, which keeps that readable after the sandbox has gone, and is the proof that the sandbox
# started: the program has had no say yet. If we have died meanwhile the send fails, and the program never runs.
_LAUNCHER = f"""
import _signal, _socket, builtins, posix, resource, sys
line, cpu, memory, size = map(int, sys.argv[1:])
for name, soft, hard in (
    ("CPU", cpu, cpu + 1), ("AS", memory, memory), ("FSIZE", size, size), ("NOFILE", 64, 64), ("CORE", 0, 0)
):
    resource.setrlimit(getattr(resource, "RLIMIT_" + name), (soft, hard))
_signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
with open("{PROGRAM}", "rb") as file:
    source = file.read()
folder, line = posix.open(".", posix.O_RDONLY), _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, line)
line.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, folder.to_bytes(4, sys.byteorder))])
line.close()
posix.close(folder)
sys.argv, builtins.exit, builtins.quit = ["{PROGRAM}"], sys.exit, sys.exit
main = sys.modules["__main__"] = type(sys)("__main__")
main.__file__ = "{PROGRAM}"
exec(compile(source, "{PROGRAM}", "exec"), vars(main))
"""
_LAUNCHERS_FRAME = b'  File "<string>", line %d, in <module>\n' % _LAUNCHER.count("\n")
_ENVIRONMENT = {
    "PYTHONHOME": interpreter.HOME,
    "LD_LIBRARY_PATH": interpreter.LIBRARIES,
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",  # or a program that prints a set could pass once by luck
}


class Unavailable(Exception):
    """The sandbox itself failed. That says nothing about the program."""

    def __init__(self, why: str) -> None:
        super().__init__(f"No sandbox is available, and Capyweb runs no program without one. {why}")


@dataclass(frozen=True, kw_only=True)
class Limits:
    cpu_seconds: int = 10
    wall_seconds: float = 30
    memory_bytes: int = 512 * 2**20
    output_bytes: int = MAX_BODY_BYTES
    """For standard output, for standard error and for each file. It is what an artifact can hold."""
    scratch_bytes: int = 64 * 2**20
    files: int = 20


LIMITS = Limits()


class Ending(StrEnum):
    CLEAN = "clean"
    CRASHED = "crashed"
    TIME = "time"
    MEMORY = "memory"
    OUTPUT = "output"
    FILES = "files"


@dataclass(frozen=True, kw_only=True)
class Run:
    ending: Ending
    how: str = ""
    """Unless it is clean. It goes on from "It", and quotes nothing of the program's."""
    output: bytes = b""
    errors: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    seconds: float = 0


_places = threading.Semaphore(2)  # each program may take a core and half a gigabyte


def run(program: str, given: bytes, limits: Limits = LIMITS) -> Run:
    """`given` is its standard input. Call it outside any transaction. Raises `Unavailable`."""
    bubblewrap = _bubblewrap()
    try:
        with _places, ExitStack() as stack:
            started = time.monotonic()
            return replace(_run(stack, bubblewrap, program, given, limits), seconds=time.monotonic() - started)
    except OSError as error:
        raise Unavailable(f"It could not be started: {error}.") from error


def identity() -> str:
    """Of the interpreter. Raises `Unavailable`."""
    _bubblewrap()
    try:
        return interpreter.current().sha256
    except OSError as error:
        raise Unavailable(f"The interpreter could not be examined: {error}.") from error


def require() -> None:
    """Raises `Unavailable` unless a program that is known to be right runs well. Ask before paying for one."""
    tried = run("import json; print(json.loads(input()) + 1)", b"1")
    if (tried.ending, tried.output) != (Ending.CLEAN, b"2\n"):
        raise Unavailable(f"Python does not work inside it: {last_line(tried.errors) or tried.how}")


@cache
def problem_at_start() -> str:
    """Blank if the sandbox worked when this process, or the one that forked it, first asked."""
    try:
        require()
    except Unavailable as error:
        return str(error)
    return ""


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _bubblewrap() -> str:
    if sys.platform != "linux" or platform.machine() not in system_calls.MACHINES:
        raise Unavailable("It needs Linux, on x86-64 or 64-bit Arm. Use compose, or a virtual machine.")
    if found := shutil.which("bwrap"):
        return found
    raise Unavailable("Install bubblewrap 0.7 or later, and start Capyweb again.")


def _run(stack: ExitStack, bubblewrap: str, program: str, given: bytes, limits: Limits) -> Run:
    # Files and not pipes, so that the kernel's limit on a file's size is also the limit on output.
    source, calls, stdin, stdout, stderr = (
        stack.enter_context(_in_memory(content))
        for content in (program.encode(), system_calls.filter_for(platform.machine()), given, b"", b"")
    )
    ours, theirs = map(stack.enter_context, socket.socketpair())
    passed = source.fileno(), calls.fileno(), theirs.fileno()
    process = subprocess.Popen(
        [bubblewrap, *_arguments(*passed, limits)],
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=passed,
        env={},
        cwd="/",
        start_new_session=True,
    )
    stack.callback(process.wait)
    stack.callback(process.kill)  # which takes all that is inside with it
    theirs.close()

    folder = _await_start(ours, stderr)
    stack.callback(os.close, folder)
    if failure := _watch(process, folder, limits):
        return Run(ending=failure[0], how=failure[1], errors=_end_of(stderr))
    if (status := process.wait()) < 0:  # a signal that ends the program comes as 128 and its number
        raise Unavailable(f"It was ended from outside, by signal {-status}.")

    errors = _end_of(stderr)
    if failure := _failure(status, max(_size(stdout), _size(stderr)), errors, limits):
        return Run(ending=failure[0], how=failure[1], errors=errors)
    try:
        files = scratch.read(folder, most_files=limits.files, most_bytes=limits.output_bytes)
    except scratch.Refused as refusal:
        return Run(ending=Ending.FILES, how=str(refusal), errors=errors)
    return Run(
        ending=Ending.CLEAN, output=os.pread(stdout.fileno(), limits.output_bytes, 0), errors=errors, files=files
    )


def _arguments(source: int, calls: int, line: int, limits: Limits) -> list[str]:
    """There is no /proc and no /dev. Where Capyweb runs as root, the program would own what is in them."""
    numbers = line, limits.cpu_seconds, limits.memory_bytes, limits.output_bytes + 1
    return [
        *("--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534", "--hostname", "sandbox"),
        *("--cap-drop", "ALL", "--seccomp", str(calls), "--new-session", "--die-with-parent"),
        *interpreter.current().mounts,
        *("--file", str(source), PROGRAM),
        *("--size", str(limits.scratch_bytes), "--tmpfs", "/tmp", "--dir", "/tmp/work", "--chdir", "/tmp/work"),
        *("--remount-ro", "/"),
        *(word for name, value in _ENVIRONMENT.items() for word in ("--setenv", name, value)),
        *(interpreter.PROGRAM, "-S", "-P", "-B", "-c", _LAUNCHER, *map(str, numbers)),
    ]


def _await_start(line: socket.socket, stderr: IO[bytes]) -> int:
    line.settimeout(_SECONDS_TO_START)
    with suppress(TimeoutError):
        for folder in socket.recv_fds(line, 1, 1)[1]:
            return folder
    said = last_line(_end_of(stderr))[:300].removesuffix(".") or "nothing"
    raise Unavailable(
        f"Bubblewrap did not start, and said: {said}. It needs user namespaces, which a container or the system may "
        "have switched off."
    )


def _watch(process: subprocess.Popen[bytes], folder: int, limits: Limits) -> tuple[Ending, str] | None:
    """Until it ends by itself, or breaks one of the two limits that the kernel does not keep for us."""
    # Not `Popen.wait`, which with a timeout sleeps between looks, and would add half as much again to a short run.
    handle, poll, deadline = os.pidfd_open(process.pid), select.poll(), time.monotonic() + limits.wall_seconds
    try:
        poll.register(handle, select.POLLIN)
        while not poll.poll(_MILLISECONDS_BETWEEN_LOOKS):
            if time.monotonic() > deadline:
                return Ending.TIME, f"ran for more than {limits.wall_seconds:g} s"
            if (space := os.fstatvfs(folder)).f_files - space.f_ffree > _MOST_ENTRIES:
                return Ending.FILES, f"made more than {_MOST_ENTRIES:,} files"
        return None
    finally:
        os.close(handle)


def _failure(status: int, written: int, errors: str, limits: Limits) -> tuple[Ending, str] | None:
    if written > limits.output_bytes or status == 128 + signal.SIGXFSZ:
        return Ending.OUTPUT, f"wrote more than {limits.output_bytes:,} bytes"
    if status in (128 + signal.SIGXCPU, 128 + signal.SIGKILL):  # the second is for one that ignores the first
        return Ending.TIME, f"used more than {limits.cpu_seconds} s of processor time"
    if status and last_line(errors).startswith("MemoryError"):
        return Ending.MEMORY, f"needed more than {limits.memory_bytes // 2**20} MiB of memory"
    return (Ending.CRASHED, f"exited with status {status}") if status else None


def _in_memory(content: bytes) -> IO[bytes]:
    file = os.fdopen(os.memfd_create("sandbox"), "w+b")
    file.write(content)
    file.seek(0)
    return file


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _end_of(file: IO[bytes]) -> str:
    end = os.pread(file.fileno(), _ERRORS_KEPT, max(_size(file) - _ERRORS_KEPT, 0))
    return end.replace(_LAUNCHERS_FRAME, b"").decode(errors="replace").replace("\0", "\ufffd")
