"""Serves the routes of operations, reads and wrapped calls, which an agent calls for every action.

Django's ASGI handler starts a thread for each request, and passes between it and the event loop half a dozen times.
That costs as much as the journal does. Here the same middleware and routes run in one go, on a thread that is kept.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO
from uuid import UUID

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.db import connection
from django.http import HttpResponse

from recovery.api import access, waiting
from recovery.api.waiting import Message, Receive, Send
from recovery.runtime import runner

PATH = "/api/v1/operations"
PATHS = (PATH, "/api/v1/reads", "/api/v1/calls")

# A request keeps its thread while this process sends for it. Beyond these, requests queue.
threads = ThreadPoolExecutor(runner.MOST_JOBS + 50, "call")
_django = BaseHandler()
_django.load_middleware()


async def serve(scope: Message, receive: Receive, send: Send) -> None:
    if not (body := await _read_body(receive)):
        return
    answering = _respond(scope, body)
    if not scope["path"].startswith(PATH):  # only an operation can be waited for
        response = await answering
    elif sending := await waiting.outlasting(answering, scope):
        response = await _read_again(scope, sending, status=201)
    elif held := waiting.held(response := answering.result()):
        gone = asyncio.ensure_future(receive())  # the request has been read, so this can only be a disconnection
        waited = asyncio.ensure_future(waiting.wait(*held))
        ended, _ = await asyncio.wait([gone, waited], return_when=asyncio.FIRST_COMPLETED)
        gone.cancel()
        waited.cancel()
        if gone in ended:
            return
        response = await _read_again(scope, held[0], status=response.status_code)
    headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content})


async def _read_body(receive: Receive) -> IO[bytes] | None:
    """None if the caller has gone. A large one goes to disk, since no token has been checked yet. `_run` closes it."""
    body = SpooledTemporaryFile(settings.FILE_UPLOAD_MAX_MEMORY_SIZE)  # noqa: SIM115
    while (message := await receive())["type"] != "http.disconnect":
        body.write(message["body"])
        if not message.get("more_body"):
            body.seek(0)
            return body
    body.close()
    return None


async def _read_again(scope: Message, operation_id: UUID, *, status: int) -> HttpResponse:
    """It checks the token again, but not the rate limit: a 429 would say that the call had not been taken."""
    again = scope | {"method": "GET", "path": f"{PATH}/{operation_id}", "query_string": b"", access.COUNTED: True}
    response = await _respond(again, BytesIO())
    response.status_code = status if response.status_code == 200 else response.status_code
    return response


def _respond(scope: Message, body: IO[bytes]) -> asyncio.Future[HttpResponse]:
    return asyncio.get_running_loop().run_in_executor(threads, copy_context().run, _run, scope, body)


def _run(scope: Message, body: IO[bytes]) -> HttpResponse:
    try:
        return _django.get_response(ASGIRequest(scope, body))  # type: ignore[return-value]
    finally:
        body.close()
        connection.close()
