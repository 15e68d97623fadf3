"""An action that an owner sets up through the API stands for its tool as that is first seen."""

from django.db import transaction

from ledger import services
from ledger.models import Account, Destination
from recovery.connectors.registry import KINDS
from recovery.engine import destinations
from recovery.engine.tool_lists import confirming, offering
from recovery.engine.tool_lists.models import ToolList


def take(destination: Destination, *, by: Account) -> None:
    """Copies each tool's description and schema into its action, for models to see. Call it outside any transaction.

    If the server cannot be asked, its actions go without, and are tied to their tools when they are first called.
    """
    if not (KINDS[destination.kind].speaks_mcp and (found := destinations.probe(destination, by=by)).works):
        return
    with transaction.atomic():
        tool_list = ToolList.objects.select_for_update().get(name=destination.name, agent=None)
        services.lock(destination, by=by)
        settings = offering.settings_of(destination.name, destination.kind)
        actions, names = settings.get("actions", {}), offering.action_names(tool_list, settings)
        described = {
            name: tool.own_settings() | actions[name]
            for tool in tool_list.tools
            if (name := names[tool.name]) in actions and "fingerprint" not in actions[name]
            if tool_list.is_confirmed(tool)
        }
        if described:
            confirming.configure(tool_list, settings | {"actions": actions | described}, by)
            services.note_test(destination, works=True, summary=found.summary, by=by)
