"""An MCP server whose two tools do nothing: over standard input and output, or over HTTP on the socket given."""

import json
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("read", "write")]


def reply(request):
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "empty", "version": "1"}}
    results = {
        "initialize": {"protocolVersion": request.get("params", {}).get("protocolVersion"), **about},
        "tools/list": {"tools": TOOLS},
        "tools/call": {"content": [{"type": "text", "text": "ok"}]},
    }
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})})


class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = reply(request).encode() if "id" in request else b""
        self.send_response_only(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__" and sys.argv[1:]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.socket = socket.socket(fileno=int(sys.argv[1]))
    server.serve_forever()
elif __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            print(reply(message), flush=True)
