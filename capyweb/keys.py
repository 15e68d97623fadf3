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
        if folder.restoring.exists():
            raise SetupError(
                f"A restore into {folder.path} has not finished. Run `capyweb restore` again, "
                f"or delete {folder.restoring} to start a new instance."
            )
        store(folder, {file: secrets.token_urlsafe(48) for file in _missing(folder).values()})
    load(folder)
    for variable, file in _missing(folder).items():
        raise SetupError(
            f"{file} is missing or empty, and the database may depend on it, so Capyweb will not make another. "
            f"Restore it from a backup, or set {variable}."
        )


def adopt(folder: DataFolder, *, secret_key: str, encryption_key: str) -> dict[Path, str]:
    """Puts a backup's keys in the environment, where it has none. Returns those, for `store`.

    Another secret key does no harm: it signs only sessions and links, and a restore ends them all.
    """
    if os.environ.get("CAPYWEB_ENCRYPTION_KEY") not in (None, "", encryption_key):
        raise SetupError(
            f"CAPYWEB_ENCRYPTION_KEY, or the key in {folder.secrets}, is not the backup's, so it could not read the "
            "stored credentials. Unset it or move it away, and the backup's own is used."
        )
    given, missing = {"CAPYWEB_SECRET_KEY": secret_key, "CAPYWEB_ENCRYPTION_KEY": encryption_key}, _missing(folder)
    for file in missing.values():
        if file.exists():
            raise SetupError(f"{file} is empty. Delete it, and the backup's key takes its place.")
    if "CAPYWEB_ENCRYPTION_KEY" in missing and encryption_key != encryption_key.strip().replace("\r", ""):
        raise SetupError(
            "The backup's encryption key has white space that a file would lose. Set CAPYWEB_ENCRYPTION_KEY as the "
            "original had it. It is the encryption_key in the backup's backup.json."
        )
    os.environ.update({variable: given[variable] for variable in missing})
    return {file: given[variable] for variable, file in missing.items()}


def store(folder: DataFolder, keys: dict[Path, str]) -> None:
    for file, key in keys.items():
        folder.create()
        folder.secrets.mkdir(mode=0o700, exist_ok=True)
        _write_once(file, key)
        sync_folder(folder.path)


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
