"""What stands between the suite and /mcp. The suite can send no token, and knows its tools by their bare names."""

import http.client
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler

from recovery.drills.loopback import LoopbackServer
from tests.conformance.server import SCHEMAS


def front(*, port, token, destination):
    """Adds the token, and adds and removes DESTINATION__. All else passes as it is, the Host and Origin too."""
    prefix = f"{destination}__"

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            for name in SCHEMAS:
                body = body.replace(f'"{name}"'.encode(), f'"{prefix}{name}"'.encode())
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as onward, suppress(OSError):
                onward.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
                for name, value in self.headers.items():
                    if name.lower() != "content-length":
                        onward.putheader(
                            name, value.replace(bare, prefix + bare) if (bare := value.strip()) in SCHEMAS else value
                        )
                onward.putheader("Content-Length", len(body))
                onward.putheader("Authorization", f"Bearer {token}")
                onward.endheaders(body)
                self.pass_back(onward.getresponse())

        do_GET = do_DELETE = do_POST

        def pass_back(self, response):
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            for line in response:
                self.wfile.write(line.replace(prefix.encode(), b""))

        def log_message(self, *_):
            pass

    return LoopbackServer(Handler)
