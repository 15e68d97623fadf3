"""An HTTP destination that counts its own effects, and misbehaves on the requests that a test picks."""

import json
import threading
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler

from recovery.drills.loopback import LoopbackServer


@dataclass
class Reply:
    """How to treat one request. A `status` of None hangs up."""

    status: int | None = 201
    applies: bool = True
    held: bool = False  # until `release` is set
    slow: bool = False  # the effect, too, waits for the release
    headers: dict = field(default_factory=dict)
    body: bytes = b'{"receipt": "r-1"}'
    arrived: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)
    sender_port: int = 0


def lost_answer():
    return Reply(status=None)


def lost_request():
    return Reply(status=None, applies=False)


def refusal(status, **options):
    return Reply(status=status, applies=False, **options)


class Shop:
    def __init__(self):
        self.requests, self.effects, self.lookups = [], [], 0
        self.documents = {}  # by name: bytes to serve as a source, or a `Reply`
        self.lookup_reply = None  # a status and a JSON value, in place of the truth
        self._planned, self._all_planned, self._keys = deque(), [], set()
        self._applied = set()
        self._lock = threading.Lock()
        self._server = LoopbackServer(self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        for reply in self._all_planned:
            reply.release.set()
        self._server.stop()

    @property
    def counts(self):
        """Requests and effects."""
        return len(self.requests), len(self.effects)

    def plan(self, *replies):
        self._planned.extend(replies)
        self._all_planned.extend(replies)
        return replies[0]

    def config(self, *, lookup=False, settle=5, window=None, money=False, **more):
        config = {"url": f"{self.url}/orders", "timeout_seconds": 10, "resource_field": "to"}
        config["source_url"] = f"{self.url}/documents/{{arguments.path}}"
        if lookup:
            config["lookup"] = {"url": f"{self.url}/orders/{{operation_id}}"}
            config["lookup"] |= {"settle_seconds": settle} if settle else {}
            config["lookup"] |= lookup if isinstance(lookup, dict) else {}
        if window:
            config["idempotency"] = {"header": "Idempotency-Key", "window_seconds": window}
        if money:
            config |= {"amount_field": "amount", "currency_field": "currency"}
        return config | more

    def apply(self, operation_id, body=b"{}", key=None):
        with self._lock:
            if key is None or key not in self._keys:
                self._keys.add(key)
                self._applied.add(str(operation_id))
                self.effects.append(body)

    def _handler(self):
        shop = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                with shop._lock:
                    shop.requests.append(body)
                    reply = shop._planned.popleft() if shop._planned else Reply()
                effect = self.headers["Capyweb-Operation"], body, self.headers["Idempotency-Key"]
                if reply.applies and not reply.slow:
                    shop.apply(*effect)
                reply.sender_port = self.client_address[1]
                reply.arrived.set()
                if reply.held or reply.slow:
                    reply.release.wait(120)
                if reply.applies and reply.slow:
                    shop.apply(*effect)
                if reply.status:
                    self.answer(reply.status, reply.body, reply.headers)

            def do_GET(self):
                if self.path.startswith("/documents/"):
                    return self.document(shop.documents.get(self.path.rpartition("/")[2], refusal(404)))
                shop.lookups += 1
                found = self.path.rpartition("/")[2] in shop._applied
                status, value = shop.lookup_reply or ((200, {"order": "found"}) if found else (404, {}))
                return self.answer(status, json.dumps(value).encode(), {})

            def document(self, reply):
                reply = Reply(status=200, body=reply) if isinstance(reply, bytes) else reply
                self.answer(reply.status, reply.body, reply.headers)

            def answer(self, status, body, headers):
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in {"Content-Length": len(body), **headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Handler


def order(**more):
    return {"to": "ana@acme.example", **more}


def payment(amount="100.00", **more):
    return order(**{"amount": amount, "currency": "USD"} | more)


def terms(destination="shop", *, resources=("*@acme.example",), ask_first=False, lasts=timedelta(days=365), **limits):
    allowance = {"destination": destination, "action": "send", "resources": list(resources), "ask_first": ask_first}
    return {"allow": [allowance], "expires_at": (datetime.now(UTC) + lasts).isoformat(), **limits}


def task_request(*arguments, destination="shop", independent=False, keys=(), **fields):
    """The body of POST /tasks, with a step for each of the arguments."""
    key = f"task-{uuid.uuid4().hex[:8]}"
    steps = [
        {"key": keys[n] if keys else f"{key}/{n}", "destination": destination, "action": "send", "arguments": each}
        | ({"after": []} if independent else {})
        for n, each in enumerate(arguments or [order()])
    ]
    grant = {} if "standing_grant" in fields else {"grant": terms(destination)}
    return {"key": key, "goal": "Send the order", "steps": steps, **grant, **fields}
