"""`capyweb mcp`: MCP over standard input and output, passed on to an instance's /mcp."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server.lowlevel import Server as McpServer
from mcp.server.stdio import stdio_server

from ._steps import Server

T = TypeVar("T")
_TIMEOUT_SECONDS = 45  # a desktop client gives up at about 60


def serve(url: str | None) -> None:
    asyncio.run(_serve(Server(url, None)))


async def _serve(capyweb: Server) -> None:
    async def list_tools(context: Any, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return await _pass_on(capyweb, lambda client: client.list_tools())

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        return await _pass_on(capyweb, lambda client: client.call_tool(params.name, params.arguments))

    bridge = McpServer("capyweb", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reading, writing):
        await bridge.run(reading, writing, bridge.create_initialization_options())


async def _pass_on(capyweb: Server, ask: Callable[[Client], Awaitable[T]]) -> T:
    """Connects for each request, so that the bridge may start before the instance, and outlives its restarts."""
    refusals = []

    async def note_refusal(response: httpx2.Response) -> None:
        if response.headers.get("Content-Type") == "application/problem+json":
            await response.aread()
            refusals.append(response.json()["detail"])

    hooks = {"response": [note_refusal]}
    try:
        async with (
            httpx2.AsyncClient(**capyweb.options, timeout=_TIMEOUT_SECONDS, event_hooks=hooks) as http,
            Client(streamable_http_client(f"{capyweb.url}/mcp", http_client=http)) as client,
        ):
            return await ask(client)
    except Exception as error:
        lost = f"Capyweb gave no answer at {capyweb.url}. It is safe to call again with the same business key."
        raise MCPError(types.INTERNAL_ERROR, refusals[-1] if refusals else lost) from error
