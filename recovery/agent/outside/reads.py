"""A read that an outside agent wants, under its standing grants."""

from typing import Any

from ledger import destinations as stored
from ledger import sql
from ledger.inputs import Input, Name
from ledger.models import Account, Destination, Grant, GrantVersion
from recovery.connectors.results import Reading
from recovery.engine import reads
from recovery.runtime import shares

_DESTINATION = sql.Columns(Destination, "destination", without=["titles"])
_GRANT, _BASE = sql.Columns(Grant, "grant"), sql.Columns(GrantVersion, "base", only_if_small="terms")
_VERSION = stored.version_columns("version")
# One row for each standing grant of the agent.
_CONTEXT = f"""
    SELECT {_GRANT}, {_BASE}, {_DESTINATION}, {_VERSION}, ledger_now(),
        (SELECT paused FROM ledger_instance WHERE id = 1)
    FROM ledger_destination destination
    CROSS JOIN LATERAL (
        SELECT * FROM ledger_destinationversion WHERE destination_id = destination.id ORDER BY number DESC LIMIT 1
    ) version
    LEFT JOIN ledger_grant "grant" ON holder_id = $2 AND standing
    LEFT JOIN LATERAL (
        SELECT * FROM ledger_grantversion WHERE grant_id = "grant".id AND change <> 'authorized'
        ORDER BY number DESC LIMIT 1
    ) base ON true
    WHERE destination.name = $1
"""


class NewRead(Input):
    destination: Name
    action: Name
    arguments: dict[str, Any] = {}


def read(request: NewRead, *, by: Account) -> Reading | None:
    """Raises `Rejected` unless it is allowed. None for the agent's own tool, which the agent may now run."""
    rows = [iter(row) for row in sql.run(_CONTEXT, request.destination, by.id)]
    if not rows:
        raise stored.no_such(request.destination)
    joined = [(_GRANT.take_if_joined(row), _BASE.take_if_joined(row)) for row in rows]
    destination, version = _DESTINATION.take(row := rows[0]), _VERSION.take(row)
    version.destination, (now, is_paused) = destination, row
    wanted = reads.Read(version=version, action=request.action, arguments=request.arguments)
    reads.admit(
        wanted, [(grant, base) for grant, base in joined if grant and base], now=now, is_paused=is_paused, by=by
    )
    if wanted.connector.sent_by_agent:
        return None
    try:
        with shares.agents.taken(by.id):
            return reads.perform(wanted)
    except shares.Busy:
        return Reading(False, "Too many calls are under way, so it was not read. Try again in a moment.")
