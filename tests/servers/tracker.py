"""An issue tracker that keeps no operation ids, and whose search matches any part of a title."""

import json
from collections import deque
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from recovery.drills.loopback import LoopbackServer
from tests.servers.shop import Reply


class Tracker:
    def __init__(self):
        self.issues, self.is_searchable, self.has_ids = [], True, True
        self._planned = deque()
        self._server = LoopbackServer(self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}/issues"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def plan(self, *replies):
        self._planned.extend(replies)

    def config(self, *, lookup=None, **more):
        search = {"url": self.url + "?q={arguments.title}", "settle_seconds": 5, "complete": {}}
        lookup = search | ({"match": {"title": "{arguments.title}"}} if lookup is None else lookup)
        return {"url": self.url, "timeout_seconds": 10, "resource_field": "to", "lookup": lookup, **more}

    def add(self, **issue):
        self.issues.append(issue | ({"id": len(self.issues) + 1} if self.has_ids else {}))
        return self.issues[-1]

    def _handler(self):
        tracker = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                issue = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                reply = tracker._planned.popleft() if tracker._planned else Reply()
                made = tracker.add(**issue) if reply.applies else {}
                if reply.status:
                    self.answer(reply.status, made)

            def do_GET(self):
                (words,) = parse_qs(urlsplit(self.path).query)["q"]
                hits = [each for each in tracker.issues if words in each["title"]]
                self.answer(*((200, hits) if tracker.is_searchable else (503, {})))

            def answer(self, status, value):
                self.send_response(status)
                self.send_header("Content-Length", len(body := json.dumps(value).encode()))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Handler
