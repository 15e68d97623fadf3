"""An API with several endpoints, which notes each request as it arrived."""

import json
from collections import deque
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from recovery.drills.loopback import LoopbackServer
from tests.servers.shop import Reply

TOKEN = "Bearer forge-key-123"
ISSUES = "/repos/{arguments.repo}/issues"
NEW_ISSUE = {
    "properties": {
        "repo": {"type": "string"},
        "title": {"type": "string"},
        "weight": {"type": "number", "maximum": 2.5},
    },
    "required": ["repo", "title"],
    "additionalProperties": False,
}


class Seen(NamedTuple):
    method: str
    target: str
    body: str
    headers: dict


class Forge:
    def __init__(self):
        self.seen, self.records, self._planned = [], [], deque()
        self._server = LoopbackServer(self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def plan(self, *replies):
        self._planned.extend(replies)

    @property
    def writes(self):
        return [each[:3] for each in self.seen if each.method != "GET"]

    def config(self, **more_actions):
        actions = {
            "create_issue": {
                "path": ISSUES,
                "query": ["notify"],
                "description": "Open an issue.",
                "schema": NEW_ISSUE,
                "title": "New issue in {recipient}",
                "marker": {"field": "title"},
                "lookup": {"path": ISSUES, "settle_seconds": 5, "complete": {}},
            },
            "comment": {"path": ISSUES + "/{arguments.number}/comments"},
            "pay": {"path": "/charges", "encoding": "form", "resource_field": "customer", "amount_field": "amount"},
            "list_issues": {"reads": True, "path": ISSUES},
        }
        shared = {"secret_headers": {"Authorization": TOKEN}, "resource_field": "repo", "currency": "USD"}
        return {"url": self.url, **shared, "actions": actions | more_actions}

    def _handler(self):
        forge = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                forge.seen.append(Seen(self.command, self.path, body, dict(self.headers)))
                reply = forge._planned.popleft() if forge._planned else Reply()
                if reply.applies:
                    forge.records.append({"id": len(forge.records) + 1} | (json.loads(body) if body[:1] == "{" else {}))
                if reply.status:
                    self.answer(reply.status, forge.records[-1] if reply.applies else {})

            do_PUT = do_DELETE = do_POST

            def do_GET(self):
                forge.seen.append(Seen("GET", self.path, "", dict(self.headers)))
                if "missing" in self.path:
                    self.answer(404, {"error": f"nothing for {self.headers['Authorization']}"})
                else:
                    number = self.path.rpartition("/")[2]
                    self.answer(200, forge.records[int(number) - 1] if number.isdigit() else forge.records)

            def answer(self, status, value):
                self.send_response(status)
                self.send_header("Content-Length", len(body := json.dumps(value).encode()))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Handler
