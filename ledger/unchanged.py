"""What a worker saw when it decided on an operation's first attempt, for the database to hold against the present.

The functions that take it are in `migrations/first_attempts_in_turn.sql`.
"""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from ledger.grants import coverage
from ledger.models import DestinationVersion, GrantVersion, Operation
from ledger.queries import first_row
from ledger.tasks import Claim


@dataclass(frozen=True, kw_only=True)
class Seen:
    """None of it was read under a lock, and any of it may be out of date."""

    claim: Claim
    operation: Operation
    """With its task and that task's grant."""
    grant_version: GrantVersion
    destination_version: DestinationVersion
    timeout: timedelta
    key_window: timedelta | None
    """None unless it would cover the attempt."""

    def still_allows_sending(self) -> bool:
        """For the last check. False says only that something has changed since Begin."""
        return bool(first_row("SELECT ledger_may_send_first(%s)", [self.row])[0])

    @cached_property
    def row(self) -> str:
        """As PostgreSQL spells a `ledger_seen`. None of these needs quoting."""
        claim, operation, version = self.claim, self.operation, self.grant_version
        return (
            f"({claim.task_id.hex},{claim.worker},{claim.fence},"
            f"{version.grant_id.hex},{version.number},{coverage.terms_of(version).expires_at},"
            f"{operation.id.hex},{self.destination_version.id},{operation.must_confirm})"
        )
