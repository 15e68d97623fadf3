"""Actions that only read. One passes under a grant and is logged, but is no operation and uses up no limit."""

import logging
import time
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from ledger import events, sql
from ledger.errors import Conflict, Forbidden, Invalid, inside
from ledger.grants import coverage
from ledger.grants.coverage import Gap
from ledger.models import Account, DestinationVersion, Grant, GrantVersion, Operation, Task
from recovery.connectors.base import Arguments, Connector
from recovery.connectors.results import Reading
from recovery.engine import destinations
from recovery.engine.operations import exchange
from recovery.runtime import runner, shares

log = logging.getLogger(__name__)

_REFUSALS = {
    Gap.SCOPE: "No grant allows it",
    Gap.REVOKED: "Its grant has been revoked",
    Gap.EXPIRED: "Its grant has expired",
    Gap.REQUESTED: "No owner has issued its grant yet",
}


@dataclass(frozen=True, kw_only=True)
class Read:
    version: DestinationVersion
    action: str
    arguments: Arguments

    @property
    def connector(self) -> Connector:
        return destinations.action(self.version, self.action)


def admit(
    read: Read,
    grants: list[tuple[Grant, GrantVersion]],
    *,
    now: datetime,
    is_paused: bool,
    by: Account | None = None,
    task: Task | None = None,
) -> GrantVersion:
    """Logs it, in one statement, under the grant that allows it. Raises `Rejected` if none does."""
    destination = read.version.destination
    destinations.check_action(read.version, read.action)
    if not read.connector.reads:
        raise Invalid("is not an action that only reads, so propose it as an operation", field="action")
    with inside("arguments"):
        resources = list(read.connector.check_read(read.arguments))
    wanted = sql.new(Operation, destination=destination, action=read.action, resources=resources)
    need = coverage.Need(operation=wanted, effects=0)
    fits = [(_REFUSALS.keys() & coverage.gaps_in(grant, base, need, now), grant, base) for grant, base in grants]
    nearest = min(fits, key=lambda fit: (Gap.SCOPE in fit[0], len(fit[0])), default=None)
    if nearest is None or nearest[0]:
        why = next(why for gap, why in _REFUSALS.items() if nearest is None or gap in nearest[0])
        raise Forbidden(f"{why}, so {read.action} through {destination.name} was not read.")
    if is_paused:
        raise Conflict("An owner has paused Capyweb, so nothing is read until they resume it.")
    if not destination.is_on:
        raise Conflict(f"{destination.name} is switched off, so nothing is read from it.")
    _, grant, base = nearest
    # The grant is in the data, since a foreign key would have every read lock the grant's row.
    about = {"destination": destination.name, "action": read.action, "grant": str(grant.id), "version": base.number}
    events.record("action.read", task, by=by, **about)
    return base


def perform(read: Read, *, by_task: UUID | None = None) -> Reading:
    """Call it once the read is admitted, outside any transaction. Raises `shares.Busy`."""
    connector = read.connector
    with shares.sends.taken(read.version.destination_id, by_task=by_task), runner.waiting():
        try:
            found = connector.read(read.arguments, time.monotonic() + connector.traits.timeout.total_seconds())
        except Exception as error:  # its message is left out, because that may quote the content
            log.error("A read from %s raised %s", read.version.destination.name, type(error).__name__)
            return Reading(False, "Something unforeseen went wrong.")
    summary, body = exchange.clean_summary(found.summary, connector), exchange.clean_body(found.body, connector)
    return replace(found, summary=summary, body=body)
