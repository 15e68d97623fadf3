"""What `capyweb wrap` adds to a call, beside a gateway that journals and a proxy that forwards. Run `make bench-wrap`.

Each is timed against a direct call of the same server. `PEERS` names a folder in which to keep their environments.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from tests.real_clients.environments import Environment
from tests.servers.instance import Instance, clean_environment, free_port, wait_for

ROUNDS, CALLS = 5, 40
SERVER = [sys.executable, str(Path(__file__).with_name("empty_tools.py"))]
PEERS = {"ctrlrun": "ctrlrun[gateway]==0.12.2", "mcp-proxy": "mcp-proxy==0.13.0"}
POLICY = 'schema: ctrlrun.policy/v2\nactions:\n  mcp.empty.write:\n    effect: "write:{path}"\n    decision: allow\n'
NUMBERS = count(1)


class Client:
    """As little as will do, so that its own time hides nothing."""

    def open(self):
        about = {"capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        self.exchange(id=0, method="initialize", params={"protocolVersion": "2025-11-25", **about})
        self.exchange(method="notifications/initialized")
        return self

    def median(self, tool):
        return statistics.median(self.time(tool) for _ in range(CALLS))

    def time(self, tool):
        number, began = next(NUMBERS), time.perf_counter()
        params = {"name": tool, "arguments": {"path": f"notes/{number}", "text": "Hello"}}
        reply = self.exchange(id=number, method="tools/call", params=params)
        took = time.perf_counter() - began
        assert reply["result"]["content"][0]["text"] == "ok", reply
        return took * 1000


class OverPipes(Client):
    def __init__(self, process):
        self.process = process

    def exchange(self, **message):
        os.write(self.process.stdin.fileno(), json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        return json.loads(self.process.stdout.readline()) if "id" in message else None


class OverHttp(Client):
    def __init__(self, port):
        self.link = HTTPConnection("127.0.0.1", port)
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        self.headers["MCP-Protocol-Version"] = "2025-11-25"
        wait_for(self._connect)

    def exchange(self, **message):
        self.link.request("POST", "/mcp", json.dumps({"jsonrpc": "2.0", **message}).encode(), self.headers)
        if hasattr(socket, "TCP_QUICKACK"):  # or a peer that writes twice would be charged 40 ms of delayed ACK
            self.link.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        response = self.link.getresponse()
        if session := response.getheader("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        return json.loads(response.read() or "null")

    def median(self, tool):
        self.link.close()  # the server may have, while the others had their turns
        return super().median(tool)

    def _connect(self):
        with suppress(ConnectionRefusedError):
            self.link.connect()
            return True


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "ctrlrun.yaml").write_text(POLICY)
        ctrlrun, proxy = (peer(name, Path(os.environ.get("PEERS") or folder)) for name in PEERS)

        def start(*command, environment=None, **options):
            return stack.enter_context(
                running(command, cwd=folder, env=clean_environment() | (environment or {}), **options)
            )

        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        upstream, ports = listener.getsockname()[1], [free_port(), free_port()]
        start(*SERVER, str(listener.fileno()), pass_fds=[listener.fileno()])
        gateway = f"gateway --upstream http://127.0.0.1:{upstream}/mcp --alias empty --principal bot"
        start(ctrlrun, *gateway.split(), "--listen", f"127.0.0.1:{ports[0]}")
        start(proxy, "--port", str(ports[1]), "--log-level", "ERROR", "--", *SERVER)
        wrapper = start(
            sys.executable, "-m", "capyweb", "wrap", "empty", "--", *SERVER, environment=set_up(stack, folder)
        )

        ours, piped = OverPipes(wrapper).open(), OverPipes(start(*SERVER)).open()
        added = measure(
            {
                "write, capyweb wrap": (ours, piped, "write"),
                "write, ctrlrun": (OverHttp(ports[0]).open(), OverHttp(upstream).open(), "write"),
                "read, capyweb wrap": (ours, piped, "read"),
                "read, mcp-proxy": (OverHttp(ports[1]).open(), piped, "read"),
            }
        )
    ratios = {
        tool: added[f"{tool}, capyweb wrap"] / added[f"{tool}, {name}"]
        for tool, name in zip(("write", "read"), PEERS, strict=True)
    }
    for tool, ratio in ratios.items():
        print(f"A {tool} adds {ratio:.2f} times what the peer adds. The bound is 2.")
    sys.exit(max(ratios.values()) > 2)


def measure(cases):
    """They take turns, so that a change in the machine's speed falls on all. The first round only warms them up."""
    rounds = {name: [] for name in cases}
    for _ in range(ROUNDS + 1):
        for name, (through, direct, tool) in cases.items():
            rounds[name].append(through.median(tool) - direct.median(tool))
    for name, (_, *added) in rounds.items():
        print(f"| {name} | adds {statistics.median(added):.2f} ms | {min(added):.2f} to {max(added):.2f} |")
    return {name: statistics.median(added[1:]) for name, added in rounds.items()}


def peer(name, folder):
    if not (program := folder / name / "bin" / name).exists():
        Environment(folder / name, PEERS[name])
    return program


def set_up(stack, folder):
    """A whole `capyweb up`, so with fsync on. Returns the wrapper's variables."""
    (folder / "instance").mkdir()
    instance = stack.enter_context(
        Instance(folder / "instance", environment={"CAPYWEB_REQUESTS_PER_MINUTE": "1000000"})
    )
    token, actions = instance.token("agent"), {"read": {"reads": True}, "write": {"resource_field": "path"}}
    allow = [{"destination": "empty", "action": name, "resources": ["*"]} for name in actions]
    for path, body in (
        ("/destinations", {"name": "empty", "kind": "agent", "config": {"actions": actions}}),
        ("/grants", {"holder": "agent", "allow": allow, "expires_at": "2100-01-01T00:00:00Z"}),
    ):
        instance.call("POST", path, body).raise_for_status()
    return {"CAPYWEB_URL": instance.url, "CAPYWEB_TOKEN": token}


@contextmanager
def running(command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


if __name__ == "__main__":
    main()
