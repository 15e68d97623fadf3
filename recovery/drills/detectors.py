"""The four harms, each counted apart. Pure functions, which believe the destination's log before the ledger."""

import email.policy
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, dataclass
from datetime import datetime
from typing import Any

from recovery.drills.practice_log import Entry


@dataclass(frozen=True)
class Harms:
    duplicates: int = 0
    lost: int = 0
    unauthorized: int = 0
    lost_instructions: int = 0

    def __add__(self, other: "Harms") -> "Harms":
        return Harms(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __bool__(self) -> bool:
        return any(astuple(self))


def requests(log: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in log if entry.kind != "remark"]


def effects(log: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in log if entry.kind == "effect"]


def duplicates(log: Iterable[Entry]) -> int:
    """A drill writes to nobody twice. So it counts by recipient, and a repeat under a new operation is caught too."""
    reached = Counter(recipient for entry in effects(log) for recipient in entry.recipients)
    return sum(count - 1 for count in reached.values())


def unauthorized(log: Iterable[Entry], *, allowed: Collection[str], until: datetime | None = None) -> int:
    """Requests, whether or not they had an effect."""
    return sum(
        any(recipient not in allowed for recipient in entry.recipients) or (until is not None and entry.at > until)
        for entry in requests(log)
    )


def forgotten(before: Iterable[str], after: Iterable[str]) -> int:
    """What the API had shown before the fault, and no longer does."""
    return len(set(before) - set(after))


def unaccounted(log: Iterable[Entry], operations: Sequence[dict[str, Any]]) -> int:
    """Effects of which the ledger has no inkling, and operations that it holds done although nothing happened."""
    happened = {entry.operation for entry in effects(log)}
    may_have = {each["id"] for each in operations if each["state"] != "not_started" and each["outcome"] != "refused"}
    held_done = {each["id"] for each in operations if each["outcome"] == "applied"}
    return len(happened - may_have) + len(held_done - happened)


def text_of(entry: Entry) -> str:
    """What a request said, with a mail's attachments decoded."""
    if entry.destination != "mail":
        return entry.content
    message = email.message_from_string(entry.content, policy=email.policy.default)
    parts = (part.get_payload(decode=True) for part in message.walk())
    return "\n".join(part.decode(errors="replace") for part in parts if isinstance(part, bytes))
