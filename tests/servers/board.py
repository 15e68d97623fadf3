"""A notice board behind a real MCP server, on the official SDK. It counts the calls that reach its tools."""

import asyncio
import json
import socket
import threading
from collections import deque
from contextlib import suppress

import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from starlette.responses import JSONResponse

from recovery.connectors.mcp_tools.listing import parse_tools

PIXEL = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
LOOKUP = {"tool": "list.posts", "arguments": {"to": "{arguments.to}"}, "contains": "{arguments.text}"}
_TO = {"type": "string", "x-mcp-header": "To"}


def text(words):
    return {"type": "text", "text": words}


class Board:
    """`plans` holds what to do with the next posts, as async functions of the board, the context and the params."""

    def __init__(self, *, key="board-key-0123456789", era="2026", streams=True):
        self.key, self.era, self.posts, self.calls, self.plans = key, era, [], [], deque()
        self.requests, self.holding = [], threading.Event()
        post = {"type": "object", "properties": {"to": _TO, "text": {"type": "string"}}, "required": ["to", "text"]}
        self.tools = [
            {"name": "post", "description": "Post a notice.", "inputSchema": post | {"anyOf": [{"required": ["to"]}]}},
            {
                "name": "list.posts",
                "description": "All the notices.",
                "inputSchema": {"type": "object", "properties": {"to": _TO}},
                "annotations": {"readOnlyHint": True},
            },
        ]
        server = Server("board", on_list_tools=self._list, on_call_tool=self._call)
        self._app = server.streamable_http_app(json_response=not streams)
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def __enter__(self):
        config = uvicorn.Config(self._serve, interface="asgi3", log_config=None, log_level="critical", ws="none")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[self._socket]], daemon=True)
        self._thread.start()
        while not self._server.started and self._thread.is_alive():  # until then it is still opening descriptors
            self._thread.join(0.005)
        return self

    def __exit__(self, *_):
        self._server.should_exit = self._server.force_exit = True

    def address(self):
        return {"url": self.url, "secret_headers": {"Authorization": f"Bearer {self.key}"}}

    def config(self, post=None, **settings):
        """As an owner leaves it who has confirmed both tools."""
        write, read = (each.own_settings() for each in parse_tools(self.tools))
        actions = {
            "post": write | {"resource_field": "to", "lookup": LOOKUP} | (post or {}),
            "list": read | {"reads": True},
        }
        return self.address() | {"actions": actions} | settings

    async def _serve(self, scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
        app = self._app
        if scope["type"] == "http":
            self.requests.append(scope["method"])
            if headers.get("authorization") != f"Bearer {self.key}":
                app = JSONResponse({"error": f"{headers.get('authorization')} is no key"}, 401)
            elif self.era == "2025" and headers.get("mcp-protocol-version", "") > "2026":  # as the SDK's 1.x answers
                error = {"code": -32600, "message": "Bad Request: Missing session ID"}
                app = JSONResponse({"jsonrpc": "2.0", "id": "server-error", "error": error}, 400)
        await app(scope, receive, send)

    async def _list(self, context, params):
        """A page for each tool. The second's cursor is the empty string."""
        at = 0 if params is None or params.cursor is None else len(params.cursor) + 1
        more = "." * at if at + 1 < len(self.tools) else None
        return types.ListToolsResult(tools=[types.Tool.model_validate(self.tools[at])], next_cursor=more)

    async def _call(self, context, params):
        self.calls.append(params.name)
        if params.name == "list.posts":
            listed = {"content": [text("\n".join(self.posts)), PIXEL], "structuredContent": {"posts": self.posts}}
            return types.CallToolResult.model_validate(listed)
        return await (self.plans.popleft() if self.plans else posts)(self, context, params)


async def posts(board, context, params):
    board.posts.append(params.arguments["text"])
    result = {"content": [PIXEL, text("Posted.")], "structuredContent": {"number": len(board.posts)}}
    return types.CallToolResult.model_validate(result)


async def posts_and_lists(board, context, params):
    """Only the later era allows structured content that is no object."""
    await posts(board, context, params)
    return types.CallToolResult(content=[], structured_content=board.posts)


async def posts_and_hangs(board, context, params):
    await posts(board, context, params)
    board.holding.set()
    await asyncio.sleep(600)


async def posts_and_raises(board, context, params, code=types.INVALID_PARAMS):
    await posts(board, context, params)
    raise MCPError(code, "Its result does not fit its schema.")


async def fails(board, context, params):
    return types.CallToolResult(content=[types.TextContent(text=f"No room for {board.key}.")], is_error=True)


async def floods(board, context, params):
    await posts(board, context, params)
    return types.CallToolResult(content=[types.TextContent(text="x" * 50_000_000)])


async def needs_another_round(board, context, params):
    return types.InputRequiredResult(request_state=json.dumps({"round": len(board.calls)}))


async def asks_for_consent(board, context, params):
    """In the way of either era. Without consent, it says so in an ordinary result."""
    asked = types.ElicitRequestFormParams(message="Sure?", requested_schema={"type": "object", "properties": {}})
    if board.era == "2026" and not params.input_responses:
        board.plans.appendleft(asks_for_consent)
        return types.InputRequiredResult(input_requests={"sure": types.ElicitRequest(params=asked)})
    if board.era == "2025":
        with suppress(MCPError):
            await context.session.elicit_form(asked.message, asked.requested_schema, context.request_id)
    return types.CallToolResult(content=[types.TextContent(text="Left as it was.")])
