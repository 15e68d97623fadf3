"""The tools that a server lists, and the action that each becomes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ledger import exact_json
from ledger.errors import Invalid
from ledger.wording import is_one_line
from recovery.connectors.actions import ACTION_NAME, MAX_ACTIONS

LONGEST_NAME = 200
_LONGEST_DESCRIPTION = 20_000
_LIKELY_RESOURCES = ("path", "file_path", "source", "repo_path", "repo", "to", "recipient", "channel", "url", "name")


@dataclass(frozen=True, kw_only=True)
class ServerTool:
    name: str
    description: str
    schema: dict[str, Any]
    fingerprint: str
    """Of its name, description and schemas. An owner's confirmation holds for one fingerprint."""
    claims_to_read: bool
    claims_to_be_idempotent: bool

    @property
    def arguments(self) -> dict[str, Any]:
        """The schema of each, by name."""
        properties = self.schema.get("properties")
        return properties if isinstance(properties, dict) else {}

    @property
    def required(self) -> list[str]:
        required = self.schema.get("required")
        return [name for name in self.arguments if name in required] if isinstance(required, list) else []

    def suggested_settings(self) -> dict[str, Any]:
        """From the server's own hints, so they may only fill in a form."""
        if self.claims_to_read:
            return {"reads": True}
        fields = {name: self.arguments[name] for name in self.required}
        texts = [name for name, each in fields.items() if isinstance(each, dict) and each.get("type") == "string"]
        resource = next((name for name in _LIKELY_RESOURCES if name in texts), None)
        return {"resource_field": resource, "repeats": "safe" if self.claims_to_be_idempotent else None}

    def own_settings(self) -> dict[str, Any]:
        """Those of its action that come from the server."""
        described = {"description": self.description, "schema": self.schema}
        return {"tool": self.name, "fingerprint": self.fingerprint, **described}


def parse_tools(listed: Sequence[object]) -> list[ServerTool]:
    """Takes the `tools` of `tools/list`, from all its pages. Leaves out any whose name is unusable or not unique."""
    if len(listed) > MAX_ACTIONS:
        raise Invalid(f"may have at most {MAX_ACTIONS:,} entries", field="tools")
    found: dict[str, list[ServerTool]] = {}
    for each in listed:
        if isinstance(each, Mapping) and _is_usable_name(each.get("name")):
            found.setdefault(each["name"], []).append(_tool(each))
    return [alike[0] for alike in found.values() if len({each.fingerprint for each in alike}) == 1]


def action_names(tools: Sequence[ServerTool], actions: Mapping[str, Any], *, longest: int = 48) -> dict[str, str]:
    """By each tool's name, that of its action: the one among the destination's `actions`, or else a new one."""
    existing = {settings.get("tool") or name: name for name, settings in actions.items()}
    return {tool.name: existing.get(tool.name) or _new_name(tool.name, actions, longest) for tool in tools}


def _new_name(tool: str, taken: Mapping[str, Any], longest: int) -> str:
    if ACTION_NAME.fullmatch(tool) and len(tool) <= longest and tool not in taken:
        return tool
    stem = re.sub(r"[^A-Za-z0-9]+", "_", tool)[: longest - 7].strip("_") or "tool"
    return f"{stem}-{exact_json.digest(tool)[:6]}"


def _is_usable_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip()) and len(name) <= LONGEST_NAME and is_one_line(name)


def _tool(listed: Mapping[str, Any]) -> ServerTool:
    description, schema, hints = (listed.get(each) for each in ("description", "inputSchema", "annotations"))
    hints = hints if isinstance(hints, Mapping) else {}
    return ServerTool(
        name=listed["name"],
        description=description.replace("\0", "")[:_LONGEST_DESCRIPTION] if isinstance(description, str) else "",
        schema=schema if isinstance(schema, dict) else {},
        fingerprint=exact_json.digest([listed["name"], description, schema, listed.get("outputSchema")]),
        claims_to_read=hints.get("readOnlyHint") is True,
        claims_to_be_idempotent=hints.get("idempotentHint") is True,
    )
