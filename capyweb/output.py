"""Writing a large file from the command line."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from capyweb.data_folder import sync_folder
from capyweb.errors import SetupError


@contextmanager
def writing(path: Path, *, replace: bool) -> Iterator[IO[bytes]]:
    """The file appears only once it is whole, and with mode 0600."""
    try:
        if path.exists() and not path.is_file():
            raise SetupError(f"--output must name an ordinary file, and {path} is not one.")
        target = path.resolve()
        descriptor, draft = tempfile.mkstemp(prefix=".capyweb-", suffix=".partial", dir=target.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            if replace:
                Path(draft).replace(target)
            else:
                _move_to_a_free_name(Path(draft), target)
            sync_folder(target.parent)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def _move_to_a_free_name(draft: Path, target: Path) -> None:
    try:
        target.hardlink_to(draft)
    except OSError:  # the name is taken, which the next line says again, or the file system has no hard links
        target.touch(mode=0o600, exist_ok=False)
        draft.replace(target)


class Meter:
    """Says nothing of short work. On a terminal it keeps to one line, and in a log it writes few."""

    def __enter__(self) -> "Meter":
        self._on_terminal, self._is_shown = sys.stderr.isatty(), False
        self._next = time.monotonic() + 3
        return self

    def show(self, done: int, total: int) -> None:
        if total and time.monotonic() >= self._next:
            self._next, self._is_shown = time.monotonic() + (0.5 if self._on_terminal else 10), True
            line = f"{done:,} of {total:,} rows ({done * 100 // total}%)"
            print(line, end="\r" if self._on_terminal else "\n", file=sys.stderr, flush=True)

    def __exit__(self, *_: object) -> None:
        if self._is_shown and self._on_terminal:
            print("\x1b[K", end="", file=sys.stderr)  # clears the line
