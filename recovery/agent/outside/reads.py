"""A read that an outside agent wants, under its standing grants."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from threading import Lock
from typing import Any

from cachetools import LRUCache

from ledger import destinations as stored
from ledger import sql, writes
from ledger.errors import Rejected
from ledger.grants import coverage
from ledger.inputs import Input, Name
from ledger.models import Account, Destination, DestinationVersion, Grant, GrantVersion
from recovery.agent.outside.drafts import JOIN_VERSION_AND_GRANTS
from recovery.connectors.results import Reading
from recovery.engine import reads
from recovery.runtime import shares

_DESTINATION = sql.Columns(Destination, "destination", without=["titles"])
_GRANT, _BASE = sql.Columns(Grant, "grant"), sql.Columns(GrantVersion, "base", only_if_small="terms")
_VERSION = stored.version_columns("version")
_CONTEXT = f"""
    SELECT {_GRANT}, {_BASE}, {_DESTINATION}, {_VERSION}, ledger_now(),
        (SELECT paused FROM ledger_instance WHERE id = 1)
    FROM ledger_destination destination
    {JOIN_VERSION_AND_GRANTS}
    WHERE destination.name = $1
"""
# Versions are told apart by their times, since an id could be another's after a restore.
# The commit does not wait for the disk. Nothing is decided by a read's entry, and the next write's commit flushes it.
_UNCHANGED = """
    (SELECT status = 'on' FROM ledger_destination WHERE id = $1)
    AND NOT (SELECT paused FROM ledger_instance WHERE id = 1)
    AND $2 = (SELECT created_at FROM ledger_destinationversion WHERE destination_id = $1 ORDER BY number DESC LIMIT 1)
    AND $4 = (
        SELECT created_at FROM ledger_grantversion WHERE grant_id = $3 AND change <> 'authorized'
        ORDER BY number DESC LIMIT 1
    )
    AND ledger_now() < $5
    AND set_config('synchronous_commit', 'off', true) = 'off'
"""


@dataclass(frozen=True)
class _Facts:
    version: DestinationVersion
    grants: list[tuple[Grant, GrantVersion]]
    now: datetime
    is_paused: bool


_latest: LRUCache[tuple[int, str], _Facts] = LRUCache(256)  # by agent and destination
_lock = Lock()


class NewRead(Input):
    destination: Name
    action: Name
    arguments: dict[str, Any] = {}


def read(request: NewRead, *, by: Account) -> Reading | None:
    """Raises `Rejected` unless it is allowed. None for the agent's own tool, which the agent may now run."""
    wanted = _admit_as_before(request, by) or _admit_afresh(request, by)
    if wanted.connector.sent_by_agent:
        return None
    try:
        with shares.agents.taken(by.id):
            return reads.perform(wanted)
    except shares.Busy:
        return Reading(False, "Too many calls are under way, so it was not read. Try again in a moment.")


def _admit_as_before(request: NewRead, by: Account) -> reads.Read | None:
    """Judges it by the facts of the agent's last read there, and logs it only if those still hold."""
    with _lock:
        facts = _latest.get((by.id, request.destination))
    if facts is None:
        return None
    with suppress(Rejected, writes.NeedsTransaction):
        with writes.batched() as batch:
            wanted, base = _admit(request, facts, by)
        version, ends = facts.version, coverage.terms_of(base).expires_at
        if batch.write(_UNCHANGED, version.destination_id, version.created_at, base.grant_id, base.created_at, ends):
            return wanted
    return None


def _admit_afresh(request: NewRead, by: Account) -> reads.Read:
    rows = [iter(row) for row in sql.run(_CONTEXT, request.destination, by.id)]
    if not rows:
        raise stored.no_such(request.destination)
    joined = [(_GRANT.take_if_joined(row), _BASE.take_if_joined(row)) for row in rows]
    destination, version = _DESTINATION.take(row := rows[0]), _VERSION.take(row)
    version.destination = destination
    facts = _Facts(version, [(grant, base) for grant, base in joined if grant and base], *row)
    with _lock:
        _latest[by.id, request.destination] = facts
    return _admit(request, facts, by)[0]


def _admit(request: NewRead, facts: _Facts, by: Account) -> tuple[reads.Read, GrantVersion]:
    wanted = reads.Read(version=facts.version, action=request.action, arguments=request.arguments)
    return wanted, reads.admit(wanted, facts.grants, now=facts.now, is_paused=facts.is_paused, by=by)
