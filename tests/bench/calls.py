"""What a call costs an agent, beside DBOS making the same requests on the same PostgreSQL. Run `make bench-calls`.

Ours go through the public API of `capyweb up`. DBOS runs a workflow in the caller's own process, with no queue and no
grant. `ROWS` is the size of the long history, and 0 leaves that part out.
"""

import json
import logging
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from django.db import connection

from capyweb.client import Capyweb
from tests.bench import rig
from tests.servers.instance import Instance
from tests.servers.model import ScriptedModel
from tests.servers.shop import Shop, task_request, terms

ROUNDS = 5
ROWS = int(os.environ.get("ROWS") or 1_000_000)
QUICK, SLOW, HUNG = 0, 5, 15  # seconds that the destination takes


def main():
    logging.disable(logging.WARNING)
    with rig.database() as folder, destination() as port, ExitStack() as stack:
        from dbos import DBOS

        long_history = fill(ROWS) if ROWS else None
        DBOS(config=rig.dbos_config(folder) | {"log_level": "ERROR"})
        step = DBOS.step()(lambda seconds, to: request(HTTPConnection("127.0.0.1", port), f"/{seconds}", {"to": to}))

        @DBOS.workflow()
        def workflow(seconds, steps=1):
            for _ in range(steps):
                step(seconds, address())

        DBOS.launch()
        stack.callback(DBOS.destroy)
        ours = stack.enter_context(agent(folder.database_url, port))
        quick, theirs = partial(ours.call, QUICK), partial(workflow, QUICK)
        held = [
            compare("One call, against DBOS", 3, (quick, 30, 1), (theirs, 30, 1)),
            compare("160 calls, 16 at once, against DBOS", 2, (quick, 160, 16), (theirs, 160, 16)),
            compare(
                "60 slow calls at once, against DBOS",
                1.5,
                *((partial(f, SLOW), 60, 60) for f in (ours.call, workflow)),
                rounds=1,
            ),
            beside_hung_calls(ours),
            compare("160 callers, against 16", 1.5, (quick, 480, 160), (quick, 480, 16)),
            compare("A guarded function, against DBOS", None, (ours.guarded, 30, 1), (theirs, 30, 1)),
            compare("An MCP call, against DBOS", None, (ours.over_mcp, 30, 1), (theirs, 30, 1)),
            compare(
                "A task of 100 steps, against DBOS", None, (ours.task, 2, 1), (partial(workflow, QUICK, 100), 2, 1)
            ),
        ]
        if long_history:
            large = stack.enter_context(agent(f"{folder.database_url.rpartition('/')[0]}/{long_history}", port))
            held.append(
                compare(f"{ROWS:,} stored, against few", 1.5, (partial(large.call, QUICK), 60, 1), (quick, 60, 1))
            )
        repeats = request(HTTPConnection("127.0.0.1", port), "/0", None, method="GET")
    print(f"Repeats at the destination: {repeats}")
    sys.exit(bool(repeats) or not all(held))


def timed(act, count, at_once):
    """Seconds for each."""
    with ThreadPoolExecutor(at_once) as pool:
        began = time.perf_counter()
        list(pool.map(lambda _: act(), range(count)))
        return (time.perf_counter() - began) / count


def compare(what, most, first, second, *, rounds=ROUNDS):
    for act, _, at_once in (first, second) if rounds > 1 else ():
        timed(act, min(2 * at_once, 32), at_once)  # connections and plans
    return report(what, most, [(timed(*first), timed(*second)) for _ in range(rounds)])


def beside_hung_calls(ours):
    usual = [timed(partial(ours.call, QUICK), 30, 1) for _ in range(ROUNDS)]
    hung = threading.Thread(target=timed, args=[partial(ours.call, HUNG), 12, 12])
    hung.start()
    time.sleep(2)
    rounds = [(timed(partial(ours.call, QUICK), 30, 1), each) for each in usual]
    hung.join()
    return report("One call while 12 hang, against the usual", 2, rounds)


def report(what, most, rounds):
    ratio, (first, second) = (
        statistics.median(a / b for a, b in rounds),
        map(statistics.median, zip(*rounds, strict=True)),
    )
    limit = f", at most {most}" if most else ""
    print(f"{what}: {ratio:.2f}{limit} ({first * 1000:.1f} ms and {second * 1000:.1f} ms for each)", flush=True)
    return not most or ratio <= most


class Agent:
    def __init__(self, instance, port):
        self._instance, self._local, self._token = instance, threading.local(), instance.token("agent", name="bench")
        kinds = {
            f"after-{n}": ("http", {"url": f"http://127.0.0.1:{port}/{n}", "resource_field": "to"})
            for n in (QUICK, SLOW, HUNG)
        }
        for name, (kind, config) in (kinds | {"tool": ("agent", {"resource_field": "to"})}).items():
            instance.call("POST", "/destinations", {"name": name, "kind": kind, "config": config}).raise_for_status()
        allow = [*(terms(name)["allow"][0] for name in kinds), terms("tool")["allow"][0] | {"action": "send"}]
        grant = instance.call("POST", "/grants", terms() | {"holder": "bench", "allow": allow})
        self._grant = grant.raise_for_status().json()["id"]
        guard = Capyweb(instance.url, self._token).guard("tool", key="{to}")
        self._guarded = guard(lambda to: request(HTTPConnection("127.0.0.1", port), f"/{QUICK}", {"to": to}))

    def call(self, seconds):
        body = {"key": (to := address()), "destination": f"after-{seconds}", "action": "send", "arguments": {"to": to}}
        assert self._request("/api/v1/operations?wait=50", body)["status"] == "done"

    def guarded(self):
        assert self._guarded(address()) == {}

    def over_mcp(self):
        call = {"name": f"after-{QUICK}__send", "arguments": {"to": (to := address()), "business_key": to}}
        said = self._request("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        assert said["result"]["structuredContent"]["status"] == "done"

    def task(self):
        steps = [{"to": address()} for _ in range(100)]
        task = self._request(
            "/api/v1/tasks", task_request(*steps, destination=f"after-{QUICK}", standing_grant=self._grant)
        )
        last = self._request(f"/api/v1/operations/{task['operations'][-1]['id']}?wait=50", None, method="GET")
        assert last["status"] == "done"

    def _request(self, path, body, method="POST"):
        if not hasattr(self._local, "link"):
            self._local.link = HTTPConnection("127.0.0.1", self._instance.port)
        headers = {"Authorization": f"Bearer {self._token}", "Accept": "application/json, text/event-stream"}
        return request(self._local.link, path, body, method=method, headers=headers)


def request(link, path, body, *, method="POST", headers=None):
    link.request(
        method, path, body and json.dumps(body).encode(), {"Content-Type": "application/json", **(headers or {})}
    )
    return json.load(link.getresponse())


def address():
    return f"{uuid.uuid4().hex}@acme.example"


@contextmanager
def agent(database_url, port):
    keys = {name: os.environ[name] for name in ("CAPYWEB_SECRET_KEY", "CAPYWEB_ENCRYPTION_KEY")}
    environment = keys | {"DATABASE_URL": database_url, "CAPYWEB_REQUESTS_PER_MINUTE": "1000000"}
    with tempfile.TemporaryDirectory() as folder, Instance(Path(folder), environment=environment) as instance:
        yield Agent(instance, port)


@contextmanager
def destination():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "tests.bench.delays", str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield listener.getsockname()[1]
            finally:
                process.kill()


def fill(operations):
    """Returns the name of a database with that many."""
    from tests.bench import history
    from tests.bench.scale import Ledger
    from tests.world import World

    with closing(connection), connection.cursor() as cursor:
        cursor.execute("CREATE DATABASE long_history TEMPLATE capyweb")
    with Ledger("long_history").in_use(), Shop() as shop, ScriptedModel() as model:
        with World() as world:
            standing, shared = history.set_up(world, shop, model), history.rows_now()
            history.run_originals(world, shop, model, standing)
        history.multiply(shared, copies=operations // history.OPERATIONS)
        history.list_all()
        history.add_up_all()
    return "long_history"


if __name__ == "__main__":
    main()
