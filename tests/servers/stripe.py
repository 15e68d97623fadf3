"""Stripe as its documentation describes it, for what localstripe lacks: keys, failures, pending refunds and events."""

import hmac
import itertools
import json
import threading
import time
import uuid
from collections import Counter, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from recovery.drills.loopback import LoopbackServer
from tests.servers.shop import Reply, terms

API_KEY = "sk_test_0123456789abcdef"
WEBHOOK_SECRET = "whsec_fedcba9876543210"
_PREFIXES = {"refund": "re", "payment_intent": "pi"}


def error(kind="invalid_request_error", **details):
    return {"error": {"type": kind, "message": "The text of the error.", **details}}


class Stripe:
    """`plan` takes the shop's replies for the next POSTs. One of 500 is kept under its key, as a real answer is."""

    def __init__(self, api_key=API_KEY):
        self.api_key, self.records, self.posts, self.keys = api_key, {}, [], {}
        self.next_status = "succeeded"
        self.page_size = 100
        self.failing_reads = {}  # by the number of the GET, counted from now on: its status
        self.lists_fail = False
        self.reads = 0
        self._planned, self._all_planned, self._numbers = deque(), [], itertools.count(1)
        self._lock = threading.RLock()
        self._server = LoopbackServer(self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        for reply in self._all_planned:
            reply.release.set()
        self._server.stop()

    def config(self, **more):
        base = {"api_key": self.api_key, "webhook_secret": WEBHOOK_SECRET, "api_url": self.url, "timeout_seconds": 60}
        return base | more

    def plan(self, *replies):
        self._planned.extend(replies)
        self._all_planned.extend(replies)
        return replies[0]

    def add(self, kind, amount, currency="usd", *, operation=None, **fields):
        """A record that no request made. The amount is in minor units."""
        with self._lock:
            name = f"{_PREFIXES[kind]}_{next(self._numbers):06}"
            record = {"id": name, "object": kind, "amount": amount, "currency": currency, "status": "succeeded"}
            record |= {
                "created": int(time.time()),
                "metadata": {"capyweb_operation": str(operation)} if operation else {},
            }
            if kind == "payment_intent":
                record |= {"client_secret": f"{name}_secret_abc123", "latest_charge": name.replace("pi_", "ch_")}
            return self.records.setdefault(name, record | fields)

    def payment(self, amount=100_000, currency="usd", customer="cus_ana", **fields):
        """The id of a payment that can be refunded."""
        return self.add("payment_intent", amount, currency, customer=customer, **fields)["id"]

    def all(self, kind):
        return [record for record in self.records.values() if record["object"] == kind]

    def refunded(self):
        """By currency, in minor units."""
        totals = Counter()
        for refund in self.all("refund"):
            totals[refund["currency"]] += refund["amount"] * (refund["status"] == "succeeded")
        return dict(totals)

    def event(self, record, **fields):
        """The body of a webhook, with the record as it is now."""
        event = {"id": f"evt_{next(self._numbers)}", "type": f"{record['object']}.updated", "data": {"object": record}}
        return json.dumps(event | fields).encode()

    def _post(self, kind, form, key, reply):
        """The status, the body and whether it is a replay."""
        if reply.status in (401, 403, 409, 429):  # these come before the key is looked at
            return reply.status, error(), False
        if key in self.keys:
            first, status, body = self.keys[key]
            return (status, json.loads(body), True) if first == form else (400, error("idempotency_error"), False)
        if not reply.applies and reply.status != 500:
            return reply.status, error("invalid_request_error" if reply.status < 405 else "api_error"), False
        status, body = self._make(kind, form) if reply.applies else (500, None)
        status, body = (500, error("api_error")) if reply.status == 500 else (status, body)
        self.keys[key] = form, status, json.dumps(body)
        return status, body, False

    def _make(self, kind, form):
        amount = int(form["amount"])
        metadata = {name[9:-1]: value for name, value in form.items() if name.startswith("metadata[")}
        fields = {"metadata": metadata, "status": self.next_status}
        if kind == "refund":
            payment = self.records[form.get("payment_intent") or form["charge"].replace("ch_", "pi_")]
            earlier = [each for each in self.all(kind) if each["payment_intent"] == payment["id"]]
            if amount + sum(each["amount"] for each in earlier if each["status"] != "failed") > payment["amount"]:
                return 400, error(code="amount_too_large", param="amount")
            fields |= {"payment_intent": payment["id"], "charge": payment["latest_charge"]}
            return 200, self.add(kind, amount, payment["currency"], **fields)
        fields |= {"customer": form["customer"], "description": form.get("description")}
        if form["payment_method"] != "pm_declined":
            return 200, self.add(kind, amount, form["currency"], **fields)
        declined = error("card_error", code="card_declined", decline_code="insufficient_funds")
        fields |= {"status": "requires_payment_method", "last_payment_error": declined["error"]}
        return 402, {
            "error": declined["error"] | {"payment_intent": self.add(kind, amount, form["currency"], **fields)}
        }

    def _get(self, kind, name, query):
        self.reads += 1
        if status := self.failing_reads.get(self.reads):
            return status, error("api_error")
        if name:
            record = self.records.get(name.replace("ch_", "pi_"))  # a charge has its payment's customer and currency
            return (200, record) if record else (404, error(code="resource_missing"))
        if self.lists_fail:
            return 503, error("api_error")
        since, until = int(query.get("created[gte]", 0)), int(query.get("created[lt]", 2**40))
        found = [each for each in reversed(self.all(kind)) if since <= each["created"] < until]
        filters = {"customer", "payment_intent", "charge"} & {*query}
        found = [each for each in found if all(each.get(by) == query[by] for by in filters)]
        if after := query.get("starting_after"):
            found = found[[each["id"] for each in found].index(after) + 1 :]
        size = min(int(query.get("limit", 10)), self.page_size)
        return 200, {"object": "list", "data": found[:size], "has_more": len(found) > size}

    def _handler(self):
        stripe = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                if self.refuses_key():
                    return
                with stripe._lock:
                    stripe.posts.append((self.headers["Idempotency-Key"], body))
                    reply = stripe._planned.popleft() if stripe._planned else Reply()
                    kind = self.path.split("/")[2].removesuffix("s")
                    status, value, replayed = stripe._post(kind, dict(parse_qsl(body)), stripe.posts[-1][0], reply)
                reply.sender_port = self.client_address[1]
                reply.arrived.set()
                if reply.held:
                    reply.release.wait(120)
                if reply.status:
                    self.answer(status, value, reply.headers | ({"Idempotent-Replayed": "true"} if replayed else {}))

            def do_GET(self):
                url = urlsplit(self.path)
                kind, _, name = url.path.removeprefix("/v1/").partition("/")
                if not self.refuses_key():
                    with stripe._lock:
                        self.answer(*stripe._get(kind.removesuffix("s"), name, dict(parse_qsl(url.query))), {})

            def refuses_key(self):
                if wrong := self.headers["Authorization"] != f"Bearer {stripe.api_key}":
                    self.answer(401, error(message=f"Invalid API Key: {self.headers['Authorization']}"), {})
                return wrong

            def answer(self, status, value, headers):
                body = json.dumps(value).encode()
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, header in {"Content-Length": len(body), **headers}.items():
                        self.send_header(name, header)
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Handler


def signed(body, *, secret=WEBHOOK_SECRET, age=0):
    """The headers of a webhook."""
    at = int(time.time()) - age
    return {"stripe-signature": f"t={at},v1={hmac.digest(secret.encode(), b'%d.%b' % (at, body), 'sha256').hex()}"}


def refund(payment, amount="25.00", currency="USD", customer="cus_ana", **more):
    return {"payment": payment, "customer": customer, "amount": amount, "currency": currency, **more}


def charge(amount="25.00", currency="USD", customer="cus_ana", payment_method="pm_visa", **more):
    return {"customer": customer, "payment_method": payment_method, "amount": amount, "currency": currency, **more}


def money_task(*arguments, destination="stripe"):
    """The body of POST /tasks, with a step for each refund or charge."""
    key = f"task-{uuid.uuid4().hex[:8]}"
    steps = [
        {"key": f"{key}/{n}", "destination": destination, "action": "refund" if "payment" in each else "charge"}
        | {"arguments": each}
        for n, each in enumerate(arguments)
    ]
    allow = [{"destination": destination, "action": action, "resources": ["*"]} for action in ("refund", "charge")]
    grant = terms(max_amount={each["currency"]: "100000" for each in arguments}) | {"allow": allow}
    return {"key": key, "goal": "Settle with the customer", "steps": steps, "grant": grant}
