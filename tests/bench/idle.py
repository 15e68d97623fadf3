"""What `capyweb up` costs while it has nothing to do, when new and after use. Run it with `make bench-idle`.

PSS splits a library's pages among all the processes that map it, ours or not. What the others take off is added back,
so that the total does not fall when the machine is busy.
"""

import operator
import re
import time
from collections import Counter
from contextlib import suppress
from functools import reduce
from itertools import chain
from pathlib import Path

import httpx
import psutil

from tests.browser import PASSWORD
from tests.recovery.web.accounts.test_instance import listen, post, visitor
from tests.reporting import report_task, reporter
from tests.running import decide, until
from tests.servers.instance import Instance
from tests.servers.shop import lost_answer, order, task_request

MOST_MEGABYTES, MOST_PERCENT = 800, 5
SECONDS_TO_REST = 15
SECONDS_WATCHED = 60  # the longest that any routine job waits for its turn
PARTS = {
    "web": "Web",
    "agent": "Agent worker",
    "recovery": "Recovery worker",
    "sweeper": "Sweeper",
    "postgresql": "PostgreSQL",
    "redis": "Redis",
}
PAGES = ("", "tasks", "tasks/new", "grants", "books", "books/audit-trail", "outcomes", "settings", "settings/health")


def test_the_idle_stack_is_small_and_quiet(tmp_path, shop, model):
    with Instance(tmp_path) as instance:
        readings = [watch(instance, "Freshly started", SECONDS_TO_REST)]
        use(instance, shop, model)
        print(f"\nStraight after use, with no bound: {total_megabytes(read(instance)):.0f} MB")
        readings.append(watch(instance, "Idle after use", SECONDS_TO_REST))
        assert instance.is_healthy()
        assert not re.search(r"\b(error|critical)\b", instance.output, re.IGNORECASE), instance.output
        until(instance, instance.call("POST", "/tasks", report_task()).json()["id"], "completed")
    assert all(megabytes < MOST_MEGABYTES and percent < MOST_PERCENT for megabytes, percent in readings), readings


def use(instance, shop, model):
    """Enough at once that every worker process takes part."""

    def made(path, body):
        return instance.call("POST", path, body).raise_for_status().json()

    with visitor(instance) as owner:
        post(owner, instance.link(), name="owner", password=PASSWORD).raise_for_status()
        with listen(instance, owner, max_queue=None):
            model.policy = reporter
            made("/models", model.config(name="local"))
            made("/destinations", {"name": "shop", "kind": "http", "config": shop.config(lookup=True)})
            made("/destinations", {"name": "blind", "kind": "http", "config": shop.config()})

            shop.plan(*[lost_answer() for _ in range(4)])
            in_doubt = [made("/tasks", task_request(destination="blind"))["id"] for _ in range(4)]
            for task in in_doubt:
                asked = until(instance, task, "waiting", waiting_for="decision")
                owner.get(f"/questions/{asked['question']['id']}").raise_for_status()
                decide(instance, asked, "confirm")

            shop.plan(*[lost_answer() for _ in range(8)])
            requests = [task_request(order(n=1), order(n=2)) for _ in range(20)] + [report_task() for _ in range(12)]
            for task in in_doubt + [made("/tasks", each)["id"] for each in requests]:
                until(instance, task, "completed")
                owner.get(f"/tasks/{task}").raise_for_status()
            for page in PAGES:
                owner.get(f"/{page}", follow_redirects=True).raise_for_status()

    headers = {"Authorization": f"Bearer {instance.token('agent')}", "Accept": "application/json, text/event-stream"}
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert httpx.post(f"{instance.url}/mcp", json=listing, headers=headers, trust_env=False, timeout=60).json()[
        "result"
    ]["tools"]
    assert len(shop.effects) == 4 + 2 * 20 + 12


def watch(instance, title, seconds_to_rest):
    """Prints a table, and returns its totals."""
    time.sleep(seconds_to_rest)
    before, started = read(instance), time.monotonic()
    time.sleep(SECONDS_WATCHED)
    after, elapsed = read(instance), time.monotonic() - started

    rows = []
    for name, processes in after.items():
        seconds = sum(each.seconds for each in processes) - sum(each.seconds for each in before[name])
        rows.append((name, len(processes), sum(each.pss for each in processes) / 1e6, 100 * seconds / elapsed))
    rows.append(("Shared with others", 0, shared_with_others(list(chain(*after.values()))) / 1e6, 0))
    rows.append(total := ("Total", *(sum(row[column] for row in rows) for column in (1, 2, 3))))
    print(f"\n{title:20}{'Processes':>10}{'PSS, MB':>10}{'% of a core':>13}")
    for name, count, megabytes, percent in rows:
        print(f"{name:20}{count or '':>10}{megabytes:10.0f}{percent:13.2f}")
    return total[2:]


def total_megabytes(parts):
    readings = list(chain(*parts.values()))
    return (sum(each.pss for each in readings) + shared_with_others(readings)) / 1e6


def read(instance):
    assert len(psutil.Process(instance.up.pid).children()) == len(PARTS)
    while True:
        with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):  # PostgreSQL's come and go
            parts = {name: instance.processes(role) for role, name in PARTS.items()}
            parts = {"up": [psutil.Process(instance.up.pid)]} | parts
            return {name: [Reading(process) for process in processes] for name, processes in parts.items()}


class Reading:
    def __init__(self, process):
        self.seconds = sum(process.cpu_times()[:4])  # with that of its children that have ended
        kilobytes = dict(re.findall(r"(\w+): +(\d+) kB", Path(f"/proc/{process.pid}/smaps_rollup").read_text()))
        self.pss, self.pss_of_files = (1024 * int(kilobytes[name]) for name in ("Pss", "Pss_File"))
        files = [each for each in process.memory_maps() if not each.path.startswith(("[", "/dev/", "/SYSV"))]
        self.files = Counter({each.path: each.rss - each.anonymous for each in files})


def shared_with_others(readings):
    """Each file counts for as much as the one of our processes that has read the most of it."""
    alone = reduce(operator.or_, (each.files for each in readings)).total()
    return max(0, alone - sum(each.pss_of_files for each in readings))
