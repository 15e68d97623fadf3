"""Judges what a wrapper saw when it called the read tool that is a write's lookup. The result itself is not kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ledger import exact_json, journal, vault
from ledger.errors import Conflict, Invalid
from ledger.models import Evidence, Finding, Operation, Source
from recovery.connectors.agent.connector import AgentConnector
from recovery.connectors.base import Arguments, Connector
from recovery.connectors.mcp_tools.settings import ReadLookup
from recovery.engine.reconcile import baselines, ordering

_BEFORE = {
    False: "The agent looked before it ran this, and nothing matched.",
    True: "The agent looked before it ran this, and something matched already, so a match will prove nothing.",
    None: "The agent could not look before it ran this, so a match will prove nothing.",
}
_FAILED = "The agent looked, and could not tell."
_MISSED = "The agent looked, and did not find it, which proves nothing."
_NO_BASELINE = "The agent found a match, which may have been there before."
_CONTESTED = "The agent found a match, which may be the work of another action."
_LATE = "The agent found a match, but so long after the try that it may be someone else's."


@dataclass(frozen=True, kw_only=True)
class Look:
    """A call of a read tool, whose result goes to the operation's `lookup` route."""

    tool: str
    arguments: dict[str, Any]
    before: bool
    """It is also wanted between the begin and the write."""


def look_for(connector: Connector, arguments: Arguments) -> Look | None:
    if not (isinstance(connector, AgentConnector) and (lookup := connector.tool_settings.lookup)):
        return None
    before = lookup.needs_baseline(is_safe_to_repeat=connector.is_safe_to_repeat)
    return Look(tool=lookup.tool, arguments=lookup.arguments_for(arguments), before=before)


def note_baseline(operation: Operation, connector: Connector, result: Mapping[str, Any], now: datetime) -> None:
    if not operation.attempt_in_flight:
        raise Conflict("No attempt is under way, so this is not from before it.", field="before")
    if sum(each.may_have_effect for each in operation.all_attempts) > 1:
        return  # it may show an earlier attempt's work, so the baseline from before that one stands
    lookup = _lookup(connector)
    matches = lookup.matches(operation.arguments, result)
    finding = Finding.ABSENT if matches is False else Finding.CANNOT_TELL
    seen = Evidence(source=Source.BASELINE, finding=finding, summary=_BEFORE[matches], began_at=now)
    seen.match_key = _match_key(operation, lookup)
    journal.add_evidence(operation, seen, now)


def why_not_found(operation: Operation, connector: Connector, result: Mapping[str, Any], now: datetime) -> str:
    """Empty if the result proves that the operation was applied."""
    lookup, look = _lookup(connector), look_for(connector, operation.arguments)
    if not (matches := lookup.matches(operation.arguments, result)):
        return _FAILED if matches is None else _MISSED
    if look and not look.before:
        return ""
    baseline = next((each for each in reversed(operation.all_evidence) if each.source == Source.BASELINE), None)
    if not baseline or (baseline.finding, baseline.match_key) != (Finding.ABSENT, _match_key(operation, lookup)):
        return _NO_BASELINE
    if now > operation.all_attempts[-1].deadline + baselines.GOOD_FOR:
        return _LATE
    return _CONTESTED if ordering.has_rival(operation) else ""


def _lookup(connector: Connector) -> ReadLookup:
    if isinstance(connector, AgentConnector) and connector.tool_settings.lookup:
        return connector.tool_settings.lookup
    raise Invalid("cannot be judged, since the action has no lookup", field="result")


def _match_key(operation: Operation, lookup: ReadLookup) -> str:
    return vault.fingerprint(exact_json.dumps([str(operation.id), lookup.model_dump()]))
