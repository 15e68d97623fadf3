"""The granted actions as MCP tools. A call is a Propose, and what comes of it is an ordinary result.

Clients and models retry after an error, perhaps under a new key. So waiting, a denial and a repeat are not errors.
"""

import json
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from mcp import types

from ledger import clock, exact_json, inputs, proposals
from ledger import destinations as stored
from ledger.errors import Conflict, Invalid, inside
from ledger.grants import coverage
from ledger.inputs import Input, Line, Name
from ledger.models import Account, Change
from recovery import destinations, reading
from recovery.api import shapes
from recovery.outside import proposing

STATUS_TOOL = "capyweb_status"  # no destination's tool can be named so, since those hold "__"
_KEY = "business_key"
_ANSWER_CHARACTERS = 4000
_PATTERNS_SHOWN = 20
_KEY_SCHEMA = {
    "type": "string",
    "description": (
        "Names the real-world action, so that it happens only once. Build it from facts that would be the same if you "
        "started this work again tomorrow: what is done, to what, and for which period. Good: refund/order-1042, "
        "monthly-report/acme/2026-11. Never put in a random value, the time, a try's number or the wording. Use the "
        "same key when you repeat a call or are unsure whether it went through: you then get the first result. Use a "
        "new key only for an action that should happen as well as the first."
    ),
}
_AFTERWARDS = (
    "If the result's status is waiting, give the owner its link, and go on with other work. If it is denied, do not "
    "try again in other words."
)
_OTHER_CONTENT = (
    "This key was first used with other arguments. Yours were not sent, and this is the result of that first call. "
    "Do not use a new key unless you mean a second, separate action."
)


class _Named(Input):
    business_key: Line


class _Asked(_Named):
    destination: Name


@dataclass(frozen=True)
class Called:
    operation_id: UUID
    may_wait: bool = True
    note: str = ""


def offered(account: Account) -> list[types.Tool]:
    """An agent's own tools are left out: it runs those itself."""
    patterns: dict[tuple[str, str], list[str]] = {}
    with reading.snapshot():
        now = clock.now()
        for grant in proposing.standing_grants(account):
            base = coverage.base_version(grant)
            terms = coverage.terms_of(base)
            is_spent = terms.max_operations is not None and grant.operations_used >= terms.max_operations
            if base.change == Change.ISSUED and now < terms.expires_at and not is_spent:
                for each in terms.allow:
                    patterns.setdefault((each.destination, each.action), []).extend(each.resources)
        found = [_tool(name, action, allowed) for (name, action), allowed in sorted(patterns.items()) if allowed]
    return [*filter(None, found), _status_tool()]


def call(name: str, given: dict[str, Any], account: Account) -> Called:
    """Raises `Rejected`, in words for the model."""
    with inside("arguments"):
        arguments = exact_json.loads(json.dumps(given))
    if name == STATUS_TOOL:
        asked = inputs.parse(_Asked, arguments)
        if operation_id := _theirs(asked.destination, asked.business_key, account):
            return Called(operation_id, may_wait=False)
        raise Invalid("You have made no call with this key to this destination.")
    key = inputs.parse(_Named, {_KEY: arguments.pop(_KEY)} if _KEY in arguments else {}).business_key
    destination, _, action = name.rpartition("__")
    try:
        request = inputs.parse(
            proposing.NewOperation, {"destination": destination, "action": action, "key": key, "arguments": {}}
        )
        connector = destinations.current(stored.named(destination))[1]
    except Invalid:
        connector = None
    if connector is None or connector.sent_by_agent or action not in connector.actions:
        raise Invalid("There is no such tool.")
    request = request.model_copy(update={"arguments": dict(connector.fill_in(action, arguments, _no_artifact))})
    try:
        return Called(proposing.propose(request, by=account)[0])
    except Conflict:
        if operation_id := _theirs(destination, key, account):
            return Called(operation_id, may_wait=False, note=_OTHER_CONTENT)
        raise


def result(called: Called, account: Account) -> dict[str, Any]:
    with reading.snapshot():
        operation = shapes.operation(called.operation_id, account)
    told = operation.model_dump(mode="json", include={"id", "status", "state", "outcome", "message", "link"})
    if answer := operation.answer:
        told["answer"] = answer[:_ANSWER_CHARACTERS] + ("…" if len(answer) > _ANSWER_CHARACTERS else "")
    return told | ({"note": called.note} if called.note else {})


def _theirs(destination: str, key: str, account: Account) -> UUID | None:
    operation_id = proposals.operation_id(stored.named(destination), key)
    return operation_id if reading.operations_for(account).filter(id=operation_id).exists() else None


def _tool(destination: str, action: str, patterns: list[str]) -> types.Tool | None:
    connector = destinations.current(stored.named(destination))[1]
    if connector.sent_by_agent:
        return None
    tool, patterns = connector.plain_tool(action), list(dict.fromkeys(patterns))
    allowed = ", ".join(patterns[:_PATTERNS_SHOWN]) + (" and more" if len(patterns) > _PATTERNS_SHOWN else "")
    return types.Tool(
        name=f"{destination}__{action}",
        description=f"{tool.description} It is allowed for: {allowed}. {_AFTERWARDS}",
        input_schema={
            "type": "object",
            "properties": {**tool.properties, _KEY: _KEY_SCHEMA},
            "required": [_KEY, *tool.required],
        },
        annotations=types.ToolAnnotations(read_only_hint=False, idempotent_hint=True, open_world_hint=True),
    )


def _status_tool() -> types.Tool:
    properties = {
        "destination": {"type": "string", "description": "The part of the tool's name before the two underscores"},
        _KEY: {"type": "string", "description": "The key that you gave the call"},
    }
    return types.Tool(
        name=STATUS_TOOL,
        description="Find out what became of an earlier call. This changes nothing, and sends nothing.",
        input_schema={"type": "object", "properties": properties, "required": list(properties)},
        annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )


def _no_artifact(name: str) -> str:
    raise Invalid("There are no artifacts here. Give the content itself.")
