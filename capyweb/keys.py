"""The instance's two secrets. Each comes from its environment variable, or else from a file in the data folder."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from capyweb.data_folder import DataFolder, sync_folder
from capyweb.errors import SetupError

FILES = {"CAPYWEB_SECRET_KEY": "secret-key", "CAPYWEB_ENCRYPTION_KEY": "encryption-key"}


def load(folder: DataFolder) -> None:
    for variable, file in _missing(folder).items():
        with suppress(FileNotFoundError, NotADirectoryError):
            os.environ[variable] = file.read_text().strip()


def create_missing(folder: DataFolder, *, database_exists: bool) -> None:
    """Only for a new instance: under a new key, what an existing database holds encrypted would be unreadable."""
    if not database_exists:
        for file in _missing(folder).values():
            folder.create()
            folder.secrets.mkdir(mode=0o700, exist_ok=True)
            _write_once(file, secrets.token_urlsafe(48))
            sync_folder(folder.path)
    load(folder)
    for variable, file in _missing(folder).items():
        raise SetupError(
            f"{file} is missing or empty, and the database may depend on it, so Capyweb will not make another. "
            f"Restore it from a backup, or set {variable}."
        )


def require(folder: DataFolder) -> None:
    for variable, file in _missing(folder).items():
        raise SetupError(f"{variable} is not set, and {file} does not hold it. `capyweb run migrate` makes it.")


def _missing(folder: DataFolder) -> dict[str, Path]:
    return {variable: folder.secrets / name for variable, name in FILES.items() if not os.environ.get(variable)}


def _write_once(file: Path, text: str) -> None:
    """The file appears whole and with mode 0600. Of two writers, the first wins."""
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
        print(text, file=draft, flush=True)
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, file)
    sync_folder(file.parent)
