"""The practice destinations' own record. It is a file, so that nothing in the ledger can colour it."""

import json
import threading
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

Kind = Literal["effect", "no_effect", "remark"]  # the first two are requests


@dataclass(frozen=True, kw_only=True)
class Entry:
    format: int = 1
    destination: str
    operation: str
    kind: Kind
    note: str
    content: str = ""
    recipients: list[str] = field(default_factory=list)
    at: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class Received:
    name: str
    entries: list[Entry]

    @property
    def requests(self) -> int:
        return sum(entry.kind != "remark" for entry in self.entries)

    @property
    def effects(self) -> int:
        return sum(entry.kind == "effect" for entry in self.entries)


class PracticeLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "received.jsonl"
        self._lock = threading.Lock()

    def add(self, entry: Entry) -> None:
        with self._lock, self._path.open("a") as file:
            file.write(json.dumps(asdict(entry), default=datetime.isoformat) + "\n")

    def entries(self) -> list[Entry]:
        text = self._path.read_text() if self._path.exists() else ""
        rows = map(json.loads, text.split("\n")[:-1])  # whatever follows the last newline is still being written
        return [Entry(**row | {"at": datetime.fromisoformat(row["at"])}) for row in rows]

    def by_destination(self) -> list[Received]:
        entries = self.entries()
        names = dict.fromkeys(entry.destination for entry in entries)
        return [Received(name, [entry for entry in entries if entry.destination == name]) for name in names]
