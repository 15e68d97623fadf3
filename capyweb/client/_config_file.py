"""An MCP client's configuration on disk, and the copies that are kept of it."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from ._jsonc import Node
from ._types import CapywebError

_MOST_MIB = 100  # Claude Code keeps its history in the same file


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))  # so that a symbolic link stays one
        if not self.path.is_file():
            raise CapywebError(f"{path} is not a file." if self.path.exists() else f"There is no file {path}.")
        if self.path.stat().st_size > _MOST_MIB * 2**20:
            raise CapywebError(f"{path} is larger than {_MOST_MIB} MiB, which is the limit.")
        self._content = self.path.read_bytes()
        self._encoding = json.detect_encoding(self._content)
        try:
            self.root = Node.parse(self._content.decode(self._encoding))
        except UnicodeDecodeError as error:
            line = self._content.count(b"\n", 0, error.start) + 1
            raise CapywebError(f"Line {line} of {path} is not UTF-8. Save the file as UTF-8.") from None
        except json.JSONDecodeError as error:
            raise CapywebError(f"{path} is not JSON: {_fault(error)}.") from None
        except (RecursionError, ValueError):
            raise CapywebError(f"{path} is nested too deeply, or has a number that is too long.") from None

    def copies(self) -> Iterator["ConfigFile"]:
        """Newest first."""
        for path in sorted(self._copies_folder.glob("*"), reverse=True):
            with suppress(CapywebError):
                yield ConfigFile(path)

    def replace(self, text: str) -> Path:
        """All at once, with the same owner and permissions. Returns where the copy of the old content is."""
        if not os.access(self.path, os.W_OK):
            raise CapywebError(f"{self.path} is read-only. Nothing was changed.")
        self._copies_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        now = datetime.now(UTC)
        copy = _new_file(self._copies_folder, self._content, prefix=f"{now:%Y%m%d-%H%M%S.%f}-", suffix=".json")
        draft = _new_file(self.path.parent, text.encode(self._encoding), prefix=".capyweb-", suffix=".partial")
        try:
            old, new = self.path.stat(), draft.stat()
            if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                os.chown(draft, old.st_uid, old.st_gid)
            shutil.copymode(self.path, draft)
            if self.path.read_bytes() != self._content:
                raise CapywebError(f"Another program has just changed {self.path}, so it was left. Run this again.")
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        return copy

    def may_be_committed(self) -> bool:
        with suppress(FileNotFoundError):
            ask_git = ["git", "-C", str(self.path.parent), "check-ignore", "--", self.path.name]
            if (status := subprocess.run(ask_git, capture_output=True).returncode) in (0, 1):
                return status == 1
        # There is no repository yet, or no git to ask. These are the places of a project's own servers.
        folder = self.path.parent
        is_in_editors_folder = folder.name in (".vscode", ".cursor") and folder.parent != Path.home().resolve()
        return is_in_editors_folder or self.path.name == ".mcp.json"

    @property
    def _copies_folder(self) -> Path:
        """Not beside the file: a copy holds the same secrets, and a project's .gitignore would not know its name."""
        digest = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12]
        return platformdirs.user_state_path("capyweb-client") / "copies" / f"{self.path.name.lstrip('.')}-{digest}"


def _new_file(folder: Path, content: bytes, *, prefix: str, suffix: str) -> Path:
    """Which only its owner can read."""
    descriptor, name = tempfile.mkstemp(dir=folder, prefix=prefix, suffix=suffix)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
    except BaseException:
        Path(name).unlink()
        raise
    return Path(name)


def _fault(error: json.JSONDecodeError) -> str:
    """Never quotes the line, which may hold a secret."""
    if not error.doc.strip():
        return "it is empty"
    where, found = f"line {error.lineno}, column {error.colno}", error.doc[error.pos : error.pos + 1]
    if not found:
        return f"it ends too soon, at {where}"
    if found == "`":
        return f"{where} has a backtick. Remove the ``` lines that came with a pasted example"
    if found in "'\u2018\u2019\u201c\u201d":
        return f'{where} has the quotation mark {found}, where JSON takes only "'
    if error.msg.startswith("Invalid \\"):
        return f"{where} has a single backslash. In a path, write each one twice"
    if not found.isascii() and not found.isprintable():
        return f"{where} has the invisible character U+{ord(found):04X}"
    return f"{error.msg.removesuffix(' at')} at {where}"
