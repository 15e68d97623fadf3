"""A plain bridge from HTTP to a command that speaks MCP on stdio. It passes messages on, and judges none."""

import json
import queue
import subprocess
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from recovery.drills.loopback import LoopbackServer

_VERSION = "io.modelcontextprotocol/protocolVersion"


class _Child:
    def __init__(self, command, environment):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self._streams = {}
        threading.Thread(target=self._read, daemon=True).start()

    def write(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, request):
        """Yields each line up to the response."""
        stream = self._streams[request["id"]] = queue.SimpleQueue()
        self.write(request)
        return iter(stream.get, None)

    def _read(self):
        for line in self.process.stdout:
            if "method" in (message := json.loads(line)):
                for newest in list(self._streams.values())[-1:]:
                    newest.put(line)
            elif stream := self._streams.pop(message["id"], None):
                stream.put(line)
                stream.put(None)


@contextmanager
def bridge(command, environment):
    """Gives its address. Each session has a process of its own, and requests without a session share one."""
    children, lock = {}, threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_first = message.get("method") == "initialize"
            session = uuid.uuid4().hex if is_first else self.headers.get("Mcp-Session-Id", "")
            # A process keeps to the era of its first request, so one without a version must not be the shared one's.
            key = session or _VERSION in ((message.get("params") or {}).get("_meta") or {})
            with lock:
                child = children[key] = children.get(key) or _Child(command, environment)
            if not ("method" in message and "id" in message):
                child.write(message)
                return self.answer(202)
            self.answer(200, {"Content-Type": "text/event-stream"} | ({"Mcp-Session-Id": session} if session else {}))
            with suppress(OSError):
                for line in child.ask(message):
                    self.wfile.write(b"data: %b\n" % line)
            return None

        def do_GET(self):
            self.answer(405)

        do_DELETE = do_GET

        def answer(self, status, headers=None):
            self.send_response(status)
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = LoopbackServer(Handler)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.server_port}/mcp"
    finally:
        server.stop()
        for child in children.values():
            child.process.stdin.close()
        for child in children.values():
            child.process.wait(30)
