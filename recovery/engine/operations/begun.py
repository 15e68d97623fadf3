"""What Begin hands to Send and Record, by the full review or by the shortcut."""

from dataclasses import dataclass

from ledger.models import Attempt, Operation
from ledger.unchanged import Seen
from recovery.connectors.base import Request
from recovery.engine.reconcile.situation import Situation


@dataclass(frozen=True)
class Begun:
    """An attempt that has been committed, and is now to be sent."""

    situation: Situation
    number: int
    request: Request
    seen: Seen | None = None
    """If it was begun by the shortcut."""

    @property
    def operation(self) -> Operation:
        return self.situation.operation

    def read_attempt(self) -> Attempt:
        return Attempt.objects.get(operation=self.operation.id, number=self.number)
