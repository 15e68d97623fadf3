"""Where an instance keeps its files, and the addresses of the servers that run inside it."""

import hashlib
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import platformdirs

from capyweb.errors import SetupError

# A socket's path holds 103 bytes on macOS and 107 on Linux, of which "/postgres/.s.PGSQL.5432" takes 23. Other
# characters than these mean something to one client or another: libpq splits a host at a comma, however it is quoted.
_FIT_FOR_SOCKETS = re.compile(r"[A-Za-z0-9/._-]{1,80}")


@dataclass(frozen=True)
class DataFolder:
    """Asking for a path or an address never creates the folder."""

    path: Path

    @classmethod
    def from_environment(cls, *, default: str = "capyweb") -> "DataFolder":
        named = os.environ.get("CAPYWEB_DATA_DIR") or platformdirs.user_data_dir(default)
        try:
            return cls(Path(named).expanduser().resolve())
        except RuntimeError as error:  # an unknown user after the ~, or links that go round
            raise SetupError(f"Cannot use {named} as the data folder: {error}") from None

    @property
    def secrets(self) -> Path:
        return self.path / "secrets"

    @property
    def cluster(self) -> Path:
        """PostgreSQL's files, and its socket."""
        return self.path / "postgres"

    @property
    def run(self) -> Path:
        """Locks, the servers' logs and Redis's socket. Nothing in it needs keeping."""
        return self.path / "run"

    @property
    def restoring(self) -> Path:
        """It exists while a restore runs, and after one that was killed."""
        return self.path / "restoring"

    @property
    def database_url(self) -> str:
        # The port is part of the socket's name, and PGPORT would change it.
        return f"postgresql://capyweb@{quote(str(self.socket_root() / 'postgres'), safe='')}:5432/capyweb"

    @property
    def redis_url(self) -> str:
        return f"unix://{self.socket_root()}/run/redis.sock"

    def create(self) -> None:
        """A folder that exists keeps its permissions, so all that is private lives one level down."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.run.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise SetupError(
                f"Cannot use {self.path} as the data folder: {error.strerror}. Name another in CAPYWEB_DATA_DIR."
            ) from error

    def socket_root(self) -> Path:
        """The folder itself or, where clients could not use that path, a short link to it."""
        if _FIT_FOR_SOCKETS.fullmatch(str(self.path)):
            return self.path
        # Not TMPDIR: it may be just as long, and every shell must arrive at the same link.
        link = Path(f"/tmp/capyweb-{os.geteuid()}") / hashlib.sha256(bytes(self.path)).hexdigest()[:16]
        if self.path.exists():
            link.parent.mkdir(mode=0o700, exist_ok=True)
        if os.path.lexists(link.parent):
            _require_private(link.parent)
        if self.path.exists() and not link.is_symlink():
            link.symlink_to(self.path)
        return link


def sync_folder(folder: Path) -> None:
    """Makes the names in it survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _require_private(folder: Path) -> None:
    """Whoever could replace a link in it could pose as the database."""
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise SetupError(
            f"{folder} is not private to this user. Remove it, or give CAPYWEB_DATA_DIR a short path of plain letters."
        )
