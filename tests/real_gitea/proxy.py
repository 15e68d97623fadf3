"""Passes requests on to a server on loopback, and can hold one, or its answer, while the sender is killed."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from capyweb.drill.instance import plain_client
from recovery.drills.loopback import LoopbackServer


@dataclass
class Hold:
    """Of one POST. What is held goes no further."""

    after_effect: bool
    arrived: threading.Event = field(default_factory=threading.Event)
    sender_port: int = 0


class Proxy:
    def __init__(self, target):
        self.posts = 0
        self._target, self._holds, self._lock = target, deque(), threading.Lock()
        self._server = LoopbackServer(self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def hold(self, *, after_effect):
        self._holds.append(hold := Hold(after_effect))
        return hold

    def _handler(self):
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.answer(self.pass_on(b""))

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                with proxy._lock:
                    proxy.posts += 1
                    hold = proxy._holds.popleft() if proxy._holds else None
                if hold is None:
                    self.answer(self.pass_on(body))
                    return
                if hold.after_effect:
                    self.pass_on(body).raise_for_status()
                hold.sender_port = self.client_address[1]
                hold.arrived.set()
                with suppress(ConnectionError):
                    self.rfile.read(1)  # returns when the sender is gone

            def pass_on(self, body):
                with plain_client() as client:
                    url = proxy._target + self.path
                    return client.request(self.command, url, content=body, headers=self.headers.items())

            def answer(self, reply):
                with suppress(ConnectionError):
                    self.send_response_only(reply.status_code)
                    for name, value in reply.headers.items():
                        if name not in ("content-length", "transfer-encoding"):
                            self.send_header(name, value)
                    self.send_header("Content-Length", len(reply.content))
                    self.end_headers()
                    self.wfile.write(reply.content)

            def log_message(self, *_):
                pass

        return Handler
