"""What a client gets for a call. The result of another MCP server's tool is passed on as that server sent it."""

import json
from typing import Any

from mcp import types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from recovery.agent.outside.progress import OperationStatus
from recovery.connectors.results import Reading

META_KEY = "capyweb/operation"
_READ_CHARACTERS = 100_000


def of_read(found: Reading) -> types.CallToolResult:
    """A failure is an error here, since trying a read again does no harm."""
    if found.is_tool_result and (sent := _parsed(found.text)):
        return sent
    text = found.text if found.ok else f"{found.summary} {found.text}".strip()
    if (left_out := len(text) - _READ_CHARACTERS) > 0:
        text = f"{text[:_READ_CHARACTERS]}\n[{left_out} characters are left out. To see them, ask for less at a time.]"
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=not found.ok)


def of_write(told: dict[str, Any], tool_result: str = "") -> types.CallToolResult:
    """`told` is the operation's status. It goes first, unless the tool's own result is the whole truth."""
    if (sent := _parsed(tool_result)) is None:
        return types.CallToolResult(content=[_as_block(told)], structured_content=told)
    told = {name: value for name, value in told.items() if name != "answer"}
    is_done, has_failed = told["status"] == OperationStatus.DONE, told["status"] == OperationStatus.FAILED
    return types.CallToolResult(
        content=sent.content if is_done and "note" not in told else [_as_block(told), *sent.content],
        structured_content=sent.structured_content if is_done or has_failed else told,
        is_error=sent.is_error and has_failed,  # an error provokes a retry, which is harmless only after a refusal
        _meta=(sent.meta or {}) | {META_KEY: told},
    )


def for_revision(result: types.CallToolResult, revision: str) -> types.CallToolResult:
    """Before 2026, structured content had to be an object. The SDK would turn any other into an error."""
    if revision in MODERN_PROTOCOL_VERSIONS or isinstance(result.structured_content, dict | None):
        return result
    return result.model_copy(update={"structured_content": {"result": result.structured_content}})


def _parsed(body: str) -> types.CallToolResult | None:
    try:
        match json.loads(body):
            case {"content": _} | {"structuredContent": _} as result:
                return types.CallToolResult.model_validate({"content": [], **result})
            case _:
                return None
    except ValueError:
        return None


def _as_block(told: dict[str, Any]) -> types.TextContent:
    return types.TextContent(text=json.dumps(told, ensure_ascii=False))
