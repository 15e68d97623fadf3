"""The backup file: a zip of one manifest, and of each table as PostgreSQL's COPY writes it. It needs no Django."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from capyweb.errors import SetupError
from ledger.exports.archive import DAMAGE, LEVEL

KIND, VERSION = "capyweb-backup", 1

_MANIFEST = "backup.json"
_LONGEST_MANIFEST = 2**22
_CHUNK = 2**20

_Key = Annotated[str, Field(pattern=r"^[^\x00]+$", repr=False)]


class Table(BaseModel, frozen=True):
    columns: list[str]
    rows: int


class Manifest(BaseModel, frozen=True):
    """A later release may add fields without raising the version."""

    made_at: AwareDatetime
    """By the database's clock, and no later than the snapshot."""
    secret_key: _Key
    encryption_key: _Key
    migrations: list[tuple[str, str]]
    tables: dict[str, Table]


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=LEVEL)

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def table(self, name: str) -> IO[bytes]:
        return self._zip.open(_member(name), "w", force_zip64=True)

    def add_manifest(self, manifest: Manifest) -> None:
        document = {"kind": KIND, "version": VERSION} | manifest.model_dump(mode="json")
        self._zip.writestr(_MANIFEST, json.dumps(document, indent=1) + "\n")


@dataclass(frozen=True)
class Backup:
    manifest: Manifest
    _zip: zipfile.ZipFile

    def chunks_of(self, table: str) -> Iterator[bytes]:
        """Its checksum is compared at the end."""
        try:
            with self._zip.open(_member(table)) as member:
                while chunk := member.read(_CHUNK):
                    yield chunk
        except (*DAMAGE, KeyError, RuntimeError):
            raise SetupError(f"The backup is damaged, in its table {table[:80]!a}. Use another copy.") from None


@contextmanager
def opened(path: Path) -> Iterator[Backup]:
    """Reads it through once, so that damage is found before anything is made."""
    if not path.is_file():
        raise SetupError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    try:
        file = path.open("rb")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        is_zip = file.read(2) == b"PK"
        try:
            archive = zipfile.ZipFile(file)
        except DAMAGE:
            raise SetupError(
                f"{path} is cut short or damaged. If it was copied, that may have broken off."
                if is_zip
                else f"{path} is not a backup as `capyweb backup` wrote it. If it is packed or encrypted, undo that."
            ) from None
        backup = Backup(_manifest(archive, path), archive)
        for table in backup.manifest.tables:
            for _ in backup.chunks_of(table):
                pass
        yield backup


def _manifest(archive: zipfile.ZipFile, path: Path) -> Manifest:
    foreign = SetupError(f"{path} is a zip, but not a backup as `capyweb backup` wrote it. An export is no backup.")
    try:
        with archive.open(_MANIFEST) as member:
            document = json.loads(member.read(_LONGEST_MANIFEST))
    except KeyError:
        raise foreign from None
    except (*DAMAGE, RuntimeError):
        raise SetupError(f"The backup is damaged, in its {_MANIFEST}. Use another copy.") from None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise foreign
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise _damaged_in("version")
    if version > VERSION:
        raise SetupError(f"{path} is not in format {VERSION}, so it needs a newer Capyweb. Upgrade, and try again.")
    try:
        return Manifest.model_validate(document)
    except ValidationError as error:  # its message would quote the keys
        raise _damaged_in(str(error.errors()[0]["loc"][0])) from None


def _damaged_in(field: str) -> SetupError:
    return SetupError(f"The backup is damaged, in the field {field} of its {_MANIFEST}. Use another copy.")


def _member(table: str) -> str:
    return f"{table}.copy"
