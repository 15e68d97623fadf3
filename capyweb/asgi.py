"""The web server's entry point: pages, the API and MCP over HTTP, and one WebSocket."""

import os
import re
from typing import Any

from django.conf import settings
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "capyweb.settings")
_django = get_asgi_application()  # loads the models, which the imports below need

from channels.routing import ProtocolTypeRouter  # noqa: E402
from channels.sessions import CookieMiddleware  # noqa: E402

from ledger import logs  # noqa: E402
from recovery.api import calls  # noqa: E402
from recovery.mcp import door  # noqa: E402
from recovery.web.socket import Changes  # noqa: E402

_ID_IN_PATH = re.compile(r"/(task|operation)s/([0-9a-f-]{36})")


async def _http(scope: Any, receive: Any, send: Any) -> None:
    logs.concern(**dict(_ID_IN_PATH.findall(scope["path"])))
    if scope["path"] in ("/mcp", "/mcp/"):
        await door.serve(scope, receive, send)
    else:
        serve = calls.serve if scope["path"].startswith(calls.PATHS) else _django
        await serve(scope, _up_to_limit(receive), send)


def _up_to_limit(receive: Any) -> Any:
    """Django spools a whole body to disk before it checks the size. This hands it only enough to be refused."""
    room = settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1

    async def receive_up_to_limit() -> Any:
        nonlocal room
        message = await receive()
        if message["type"] == "http.request":
            message["body"] = message["body"][:room]
            room -= len(message["body"])
        return message

    return receive_up_to_limit


application = ProtocolTypeRouter({"http": _http, "websocket": CookieMiddleware(Changes.as_asgi())})
