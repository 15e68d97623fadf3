"""Serves the routes of operations, reads and wrapped calls, which an agent calls for every action.

Django's ASGI handler starts a thread for each request, and passes between it and the event loop half a dozen times.
That costs as much as the journal does. Here the same middleware and routes run in one go, on a thread that is kept.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from io import BytesIO
from uuid import UUID

from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.db import connection
from django.http import HttpResponse

from recovery.api import waiting
from recovery.api.waiting import Message, Receive, Send
from recovery.runtime import runner

PATH = "/api/v1/operations"
PATHS = (PATH, "/api/v1/reads", "/api/v1/calls")

# A request keeps its thread while this process sends for it. Beyond these, requests queue.
threads = ThreadPoolExecutor(runner.MOST_JOBS + 50, "call")
_django = BaseHandler()
_django.load_middleware()


async def serve(scope: Message, receive: Receive, send: Send) -> None:
    body, message = BytesIO(), {"more_body": True}
    while message.get("more_body"):
        if (message := await receive())["type"] == "http.disconnect":
            return
        body.write(message["body"])  # type: ignore[arg-type]
    body.seek(0)
    answering = _respond(scope, body)
    if sending := await waiting.outlasting(answering, scope):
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


async def _read_again(scope: Message, operation_id: UUID, *, status: int) -> HttpResponse:
    """It checks the token again, too."""
    again = scope | {"method": "GET", "path": f"{PATH}/{operation_id}", "query_string": b""}
    response = await _respond(again, BytesIO())
    response.status_code = status if response.status_code == 200 else response.status_code
    return response


def _respond(scope: Message, body: BytesIO) -> asyncio.Future[HttpResponse]:
    return asyncio.get_running_loop().run_in_executor(threads, copy_context().run, _run, scope, body)


def _run(scope: Message, body: BytesIO) -> HttpResponse:
    try:
        return _django.get_response(ASGIRequest(scope, body))  # type: ignore[return-value]
    finally:
        connection.close()
