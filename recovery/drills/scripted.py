"""An OpenAI-compatible server on loopback, whose replies come from a function and may be held or broken off."""

import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from recovery.drills.loopback import LoopbackServer

Json = dict[str, Any]

_IDS = itertools.count(1)


@dataclass
class Reply:
    """A call that has no `id` gets a new one each time that it is served, as a replanned call would."""

    text: str = ""
    calls: tuple[Json, ...] = ()
    finish_reason: str = ""
    usage: Json | None = field(default_factory=lambda: {"prompt_tokens": 100, "completion_tokens": 10})

    status: int = 200
    headers: Json = field(default_factory=dict)
    body: bytes | None = None  # sent as it is
    chunks: list[Json] | None = None  # sent as they are, as a stream
    breaks_after: int | None = None  # so many chunks, or half of a body
    held: bool = False  # after the first chunk, until `release` is set
    arrived: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)
    sender_port: int = 0


Policy = Callable[[Json], Reply]
"""From a request to its reply."""


def call(tool: str, /, **arguments: Any) -> Json:
    return {"name": tool, "arguments": json.dumps(arguments)}


def calls(*made: Json, **options: Any) -> Reply:
    return Reply(calls=made, **options)


def done(text: str = "Done.", **options: Any) -> Reply:
    return Reply(text=text, **options)


def error(status: int, message: str = "it broke", **options: Any) -> Reply:
    return Reply(status=status, body=json.dumps({"error": {"message": message}}).encode(), **options)


class ModelServer:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.requests: list[Json] = []
        self.headers: list[Any] = []
        self.streams = True
        self.seconds = 0.0  # spent reading requests and choosing replies
        self._served: list[Reply] = []
        self._server = LoopbackServer(self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        for reply in self._served:
            reply.release.set()
        self._server.stop()

    def reply_to(self, request: Json) -> Reply:
        return self.policy(request)

    def _serve(self, request: Json) -> Reply:
        self.requests.append(request)
        self._served.append(reply := self.reply_to(request))
        return reply

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        model = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                self.close_connection, started = True, time.perf_counter()
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                model.headers.append(self.headers)
                reply = model._serve(request) if self.path == "/v1/chat/completions" else error(404)
                reply.sender_port = self.client_address[1]
                model.seconds += time.perf_counter() - started
                with suppress(ConnectionError):
                    if reply.body is None and request.get("stream") and model.streams:
                        self.stream(reply)
                    else:
                        self.whole(reply)

            def whole(self, reply: Reply) -> None:
                self.hold(reply)
                body = json.dumps(_completion(reply)).encode() if reply.body is None else reply.body
                self.begin(reply, {"Content-Type": "application/json", "Content-Length": len(body)})
                self.wfile.write(body if reply.breaks_after is None else body[: len(body) // 2])

            def stream(self, reply: Reply) -> None:
                self.begin(reply, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
                events = (json.dumps(chunk) for chunk in reply.chunks or _chunks(reply))
                for number, event in enumerate(itertools.chain(events, ["[DONE]"])):
                    if number == reply.breaks_after:
                        return
                    data = f"data: {event}\n\n".encode()
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
                    if number == 0:
                        self.hold(reply)
                self.wfile.write(b"0\r\n\r\n")

            def begin(self, reply: Reply, headers: Json) -> None:
                self.send_response(reply.status)
                for name, value in (headers | reply.headers).items():
                    self.send_header(name, value)
                self.end_headers()

            def hold(self, reply: Reply) -> None:
                reply.arrived.set()
                if reply.held:
                    reply.release.wait(120)

            def log_message(self, *args: Any) -> None:
                pass

        return Handler


def delta(finish_reason: str | None = None, **fields: Any) -> Json:
    return {"model": "scripted-1", "choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def _tool_calls(reply: Reply) -> list[Json]:
    return [
        {
            "id": each.get("id", f"call_{next(_IDS)}"),
            "type": "function",
            "function": {"name": each["name"], "arguments": each["arguments"]},
        }
        for each in reply.calls
    ]


def _finish_reason(reply: Reply) -> str:
    return reply.finish_reason or ("tool_calls" if reply.calls else "stop")


def _completion(reply: Reply) -> Json:
    message = {"role": "assistant", "content": reply.text or None, "tool_calls": _tool_calls(reply) or None}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    envelope = {"id": "scripted", "object": "chat.completion", "model": "scripted-1"}
    return envelope | {"choices": [choice], "usage": reply.usage}


def _chunks(reply: Reply) -> Iterator[Json]:
    yield delta(role="assistant", content=reply.text[:3])
    yield delta(content=reply.text[3:])
    for index, each in enumerate(_tool_calls(reply)):
        name, arguments = each["function"].values()
        yield delta(tool_calls=[each | {"index": index, "function": {"name": name, "arguments": arguments[:5]}}])
        yield delta(tool_calls=[{"index": index, "function": {"arguments": arguments[5:]}}])
    yield delta(_finish_reason(reply))
    if reply.usage:
        yield {"choices": [], "usage": reply.usage}
