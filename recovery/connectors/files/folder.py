"""Reaches files through descriptors, one name at a time, so that no symbolic link can lead out of the folder."""

import errno
import fcntl
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

DRAFT_PREFIX = ".capyweb-draft-"
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # opening a named pipe would otherwise wait for a writer


class Obstructed(Exception):
    """A link, or anything else that is not a plain file or folder, stands where the path needs one."""


@contextmanager
def open_root(folder: str) -> Iterator[int]:
    """The owner chose this path, so links in it are followed."""
    with _opened(folder, _DIRECTORY) as root:
        yield root


@contextmanager
def open_below(root: int, names: Sequence[str], *, create: bool) -> Iterator[int]:
    with ExitStack() as opened:
        current = root
        for name in names:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=current)
                os.fsync(current)  # also if it was there: whoever made it may have died before this line
            try:
                current = opened.enter_context(_opened(name, _DIRECTORY | os.O_NOFOLLOW, current))
            except OSError as error:
                if error.errno in (errno.ENOTDIR, errno.ELOOP):
                    raise Obstructed from None
                raise
        yield current


def permissions_of(parent: int, name: str) -> int | None:
    """None if there is no such file. Raises `Obstructed` unless it is a plain one."""
    try:
        mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise Obstructed
    return mode & 0o777


def sha256_of(parent: int, name: str, *, deadline: float) -> str:
    permissions_of(parent, name)  # for its `Obstructed`
    digest = hashlib.sha256()
    with _opened(name, _FILE, parent) as file:
        while block := os.read(file, 2**20):
            check_time(deadline)
            digest.update(block)
    return digest.hexdigest()


def read(parent: int, name: str, *, most: int) -> bytes:
    permissions_of(parent, name)  # for its `Obstructed`
    with _opened(name, _FILE, parent) as file, open(file, "rb", closefd=False) as stream:
        return stream.read(most)


def check_time(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise TimeoutError(errno.ETIMEDOUT, "time ran out")


@contextmanager
def draft(root: int, content: bytes) -> Iterator[tuple[str, int]]:
    """A hidden file whose content is on disk: its name and descriptor. It is locked for as long as its writer lives."""
    name = DRAFT_PREFIX + secrets.token_hex(12)
    with _opened(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, root) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            with open(file, "wb", closefd=False) as stream:
                stream.write(content)
            os.fsync(file)
            yield name, file
        finally:
            with suppress(OSError):
                os.unlink(name, dir_fd=root)


def remove_abandoned_drafts(root: int) -> None:
    with os.scandir(root) as entries:
        names = [entry.name for entry in entries if entry.name.startswith(DRAFT_PREFIX)]
    for name in names:
        with suppress(OSError), _opened(name, _FILE, root) as file:
            status = os.fstat(file)
            if status.st_size or time.time() - status.st_mtime > 60:  # a new, empty one may be about to be locked
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                os.unlink(name, dir_fd=root)


@contextmanager
def _opened(name: str, flags: int, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, flags, 0o666, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
