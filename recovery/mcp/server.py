"""Streamable HTTP on the official SDK. Each request has a server of its own, so any web process can take it."""

import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from channels.db import database_sync_to_async
from django.conf import settings
from django.db import InterfaceError, OperationalError
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from ledger.errors import Rejected
from ledger.models import Account
from recovery.agent.outside.progress import OperationStatus
from recovery.api import calls, waiting
from recovery.connectors.results import Reading
from recovery.mcp import results, tools

T = TypeVar("T")
_VERSION = version("capyweb")
_SEND_SECONDS = 15  # for a send that is under way. A client gives up after about a minute


async def serve(account: Account, scope: Any, receive: Any, send: Any) -> None:
    async def list_tools(context: Any, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=await _in_thread(tools.offered, account))

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        ends = time.monotonic() + _SEND_SECONDS
        try:
            called = await _in_thread(
                partial(tools.call, wait=_SEND_SECONDS), params.name, params.arguments or {}, account
            )
        except Rejected as error:  # the one case in which the model should change its call and try again
            return types.CallToolResult(content=[types.TextContent(text=f"Not carried out. {error}")], is_error=True)
        if isinstance(called, Reading):
            return results.for_revision(results.of_read(called), context.protocol_version)
        told, tool_result = await _in_thread(tools.report, called, account)
        if params.name != tools.STATUS_TOOL and told["status"] == OperationStatus.WORKING:
            await waiting.wait(called.operation_id, [OperationStatus.WORKING], ends - time.monotonic())
            told, tool_result = await _in_thread(tools.report, called, account)
        return results.for_revision(results.of_write(told, tool_result), context.protocol_version)

    server = Server("capyweb", version=_VERSION, on_list_tools=list_tools, on_call_tool=call_tool)
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True, max_request_body_size=limit)
    async with manager.run():
        await manager.handle_request(scope, receive, send)


async def _in_thread(function: Callable[..., T], *arguments: object) -> T:
    try:
        result: T = await database_sync_to_async(function, thread_sensitive=False, executor=calls.threads)(*arguments)
    except (InterfaceError, OperationalError):
        message = "Capyweb's database cannot be reached. It is safe to call again with the same business key."
        raise MCPError(types.INTERNAL_ERROR, message) from None
    return result
