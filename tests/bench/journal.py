"""Guarded operations per second, against DBOS's durable steps. Run it with `make bench-journal`.

Each thread runs tasks of `STEPS` fixed steps, or workflows of as many steps, and the two take turns on one PostgreSQL.
Our time covers submitting the task with its grant, which proposes every step, taking it up, and Begin, the last check
and Record for each step, on a connector that does nothing. Each ratio is the median over the rounds.
"""

import json
import statistics
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

import psutil
from django.db import connection

from tests.bench import rig

Clocks = namedtuple("Clocks", "wall python server")

STEPS = 100
ROUNDS = 9
THREADS = (1, 8)


def main():
    with rig.database() as folder:
        from dbos import DBOS

        from tests.bench import guarded

        DBOS(config=rig.dbos_config(folder))

        @DBOS.step()
        def step(arguments):
            return {"id": arguments["n"]}

        @DBOS.workflow()
        def workflow(steps):
            for n in range(steps):
                step(guarded.arguments(n))

        DBOS.launch()
        try:
            with guarded.workers() as ours:
                ratios = {
                    threads: compare("Guarded operations", ours.journal, workflow, threads) for threads in THREADS
                }
                compare("Whole tasks, with their history", ours.whole_task, workflow, 1)
                compare("Whole tasks of one step", ours.whole_task, workflow, 1, steps=1)
                with mock.patch("recovery.engine.operations.shortcut.Shortcut.begin", return_value=None):
                    compare("Guarded operations, each with a full review", ours.journal, workflow, 1)
                ours.check()
        finally:
            DBOS.destroy()
    print(json.dumps({"vs_dbos": {str(threads): round(ratio, 2) for threads, ratio in ratios.items()}}))


def compare(what, ours, theirs, threads, *, steps=STEPS):
    runs = max(threads, 40 // steps, 2)
    with ThreadPoolExecutor(threads) as pool:

        def measure(run):
            server, python, wall = server_seconds(), time.process_time(), time.perf_counter()
            list(pool.map(run, [steps] * runs))
            spent = time.perf_counter() - wall, time.process_time() - python, server_seconds() - server
            return Clocks(*(seconds / (runs * steps) for seconds in spent))

        measure(ours), measure(theirs)  # connections and plans
        rounds = [(measure(ours), measure(theirs)) for _ in range(ROUNDS)]
    ratios = sorted(b.wall / a.wall for a, b in rounds)
    print(f"{what}, {threads} at once: {statistics.median(ratios):.2f} times ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    for name, each in zip(("Capyweb", "DBOS"), zip(*rounds, strict=True), strict=True):
        wall, python, server = map(statistics.median, zip(*each, strict=True))
        used = f"{python * 1000:.2f} ms of processor time in Python, and {server * 1000:.2f} ms in PostgreSQL"
        print(f"  {name}: {1 / wall:,.0f} a second. Each takes {used}", flush=True)
    return statistics.median(ratios)


def server_seconds():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        server = psutil.Process(cursor.fetchone()[0]).parent()
    used = sum(server.cpu_times()[:4])  # its own, and that of its children that have ended
    for child in server.children():
        with suppress(psutil.NoSuchProcess):
            used += sum(child.cpu_times()[:2])
    return used


if __name__ == "__main__":
    main()
