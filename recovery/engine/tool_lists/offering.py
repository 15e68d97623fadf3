"""Storing what a server lists. A tool that is new or has changed waits for an owner."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from django.db import transaction

from ledger import clock, events, exact_json
from ledger import destinations as stored
from ledger.errors import Conflict
from ledger.models import Account, Destination
from recovery.connectors.mcp_tools import listing
from recovery.connectors.registry import KINDS
from recovery.engine import ports
from recovery.engine.tool_lists.models import ToolList
from recovery.runtime import live

MOST_LISTS = 200  # of one agent, since each can be a row in the inbox
_LONGEST_TOOL_NAME = 64  # that a model's server takes for DESTINATION__ACTION


@transaction.atomic
def offer(*, name: str, kind: str, listed: Sequence[object], agent: Account | None = None) -> ToolList:
    """`listed` is the `tools` of `tools/list`. The same list again changes nothing."""
    tools, settings = listing.parse_tools(listed), settings_of(name, kind)
    found, is_new = ToolList.objects.select_for_update().get_or_create(name=name, agent=agent, defaults={"kind": kind})
    if is_new and agent and ToolList.objects.filter(agent=agent).count() > MOST_LISTS:
        raise Conflict(f"{agent.name} already has {MOST_LISTS} wrapped servers, which is the most.")
    before = found.tools_json, dict(found.answered)
    found.tools_json = exact_json.dumps([asdict(each) for each in tools])

    # An action that an owner set up through the API is confirmed for its tool as that is first seen.
    actions, names = settings.get("actions", {}), action_names(found, settings)
    for tool in tools:
        if (action := actions.get(names[tool.name])) is not None and "fingerprint" not in action:
            found.answered.setdefault(tool.name, tool.fingerprint)

    if (found.tools_json, found.answered) != before:
        # An owner who has just given Capyweb a server's address is looking at its tools already.
        is_known_to_wait = found.unanswered or (is_new and not agent)
        found.unanswered, found.changed_at = sum(not found.is_answered(each) for each in tools), clock.now()
        found.save()
        event = events.record("tools.listed", by=agent, destination=name, tools=len(tools), unanswered=found.unanswered)
        if found.unanswered and not is_known_to_wait:
            ports.outbox.announce_tools(event, found.changed_at)
        live.announce()
    return found


def settings_of(name: str, kind: str) -> dict[str, Any]:
    """Those of the destination, or none if it has yet to be made. Raises `Conflict` if the name is another's."""
    if (destination := Destination.objects.filter(name=name).first()) is None:
        return {}
    settings = stored.decrypt_config(stored.current_version(destination).encrypted_config)
    if destination.kind != kind or (KINDS[kind].sent_by_agent and "actions" not in settings):
        raise Conflict(f"Another sort of destination is already named {name}. Give this server another name.")
    return settings


def action_names(tool_list: ToolList, settings: dict[str, Any]) -> dict[str, str]:
    """By tool."""
    room = 48 if tool_list.agent_id else min(48, _LONGEST_TOOL_NAME - len(f"{tool_list.name}__"))
    return listing.action_names(tool_list.tools, settings.get("actions", {}), longest=room)
