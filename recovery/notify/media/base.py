from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from ledger.inputs import Input

# For the whole exchange. Short, since a recovery worker waits for it, but enough for a slow mail server.
DEADLINE_SECONDS = 20


@dataclass(frozen=True, kw_only=True)
class Message:
    """Plain text throughout. Each medium escapes it as its service needs."""

    id: UUID
    topic: str
    at: datetime
    title: str
    body: str
    link: str = ""
    items: Sequence[Mapping[str, object]] = ()


@dataclass(frozen=True)
class Failure:
    reason: str
    """A sentence of our own. What a service or a library said may quote a secret."""
    gone: bool = False
    """The receiver asked never to be called again."""


class Settings(Input):
    @abstractmethod
    def recipient(self) -> str:
        """Whom it tells, as far as that can be said without a secret."""

    @abstractmethod
    def way(self) -> str:
        """How it tells them, such as "on Telegram"."""

    def check(self) -> None:
        """Raises `Invalid` if these settings cannot be chosen now. Stored ones are never checked again."""

    def obstacle(self) -> str:
        """A sentence, if it is known beforehand that nothing can be sent."""
        return ""

    @abstractmethod
    def send(self, message: Message) -> Failure | None:
        """One try, within `DEADLINE_SECONDS`. Call it outside any transaction."""
