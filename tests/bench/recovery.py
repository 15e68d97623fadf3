"""The time from a kill in mid-send to its resolution, against DBOS's. Run it with `make bench-recovery`.

The destination carries a request out and holds its answer back, and the sender gets a SIGKILL. We have the other
workers of `capyweb up`. DBOS recovers when its process starts again, so that is done at once. The two take turns
on one PostgreSQL, where the end of each is watched for in the same way.
"""

import compileall
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psycopg

from tests.bench import rig
from tests.running import sender, submit, until
from tests.servers.instance import Instance
from tests.servers.shop import Reply, Shop

KILLS = 11
LIMIT = 1 / 3
_APP = Path(__file__).with_name("dbos_app.py")
_SETTLING = 1.5  # after a trial, for the killed worker's successor to start, and for any late duplicate to arrive

_CONFIRMED = "SELECT FROM ledger_operation WHERE task_id = %s AND state = 'confirmed'"
_ASKED = "SELECT FROM recovery_question WHERE task_id = %s AND kind = 'outcome'"
_DONE = "SELECT FROM dbos.workflow_status WHERE workflow_uuid = %s AND status = 'SUCCESS'"


@dataclass(frozen=True)
class Trial:
    seconds: float
    duplicates: int
    starting: float = 0


def main():
    for package in "capyweb", "ledger", "recovery", "dbos", "sqlalchemy", "psycopg":
        compileall.compile_dir(Path(find_spec(package).origin).parent, quiet=2)
    with (
        tempfile.TemporaryDirectory(prefix="capyweb-bench-") as folder,
        Instance(Path(folder)) as instance,
        psycopg.connect(instance.data.database_url, autocommit=True) as database,
    ):
        durable = database.execute("SELECT current_setting('fsync'), current_setting('synchronous_commit')")
        assert durable.fetchone() == ("on", "on")
        ways = {
            "Ours, to confirmed": lambda pause: ours(instance, database, pause, searchable=True),
            "Ours, to the question": lambda pause: ours(instance, database, pause, searchable=False),
            "DBOS, to done": lambda pause: theirs(instance, database, pause),
        }
        rounds = [[way(pause) for way in ways.values()] for pause in pauses()]
    *our_medians, their_median = map(report, ways, zip(*rounds, strict=True))
    starting = statistics.median(each[-1].starting for each in rounds)
    print(f"Of DBOS's time, {starting:.2f} s pass before its process has launched.")
    confirmed, asked = ratios = [median / their_median for median in our_medians]
    print(f"Against DBOS: {confirmed:.2f} to confirmed, {asked:.2f} to the question. The limit is {LIMIT:.2f}.")
    sys.exit(max(ratios) > LIMIT or any(trial.duplicates for each in rounds for trial in each[:-1]))


def pauses():
    """Before each kill. They are spread over a second, so that kills come at every point between two sweeps."""
    return [(part + random.random()) / KILLS for part in random.sample(range(KILLS), KILLS)]


def ours(instance, database, pause, *, searchable):
    with Shop() as shop:
        held = shop.plan(Reply(held=True))
        task = submit(instance, shop.config(lookup=searchable, timeout_seconds=60))
        killed_at = kill(sender(instance, held), after=pause)
        seconds = when(database, _CONFIRMED if searchable else _ASKED, task) - killed_at
        assert until(instance, task, "completed" if searchable else "waiting")["attempts"][0]["ending"] == "interrupted"
        time.sleep(_SETTLING)
        return Trial(seconds, len(shop.effects) - 1)


def theirs(instance, database, pause):
    config, workflow = json.dumps(rig.dbos_config(instance.data)), str(uuid.uuid4())
    with Shop() as shop, ThreadPoolExecutor(1) as reader:
        held = shop.plan(Reply(held=True))
        with dbos(config, shop.url, workflow) as first:
            assert held.arrived.wait(120)
            killed_at = kill(first, after=pause)
            with dbos(config) as second:
                launched_at = reader.submit(lambda: second.stdout.readline() and time.perf_counter())
                seconds = when(database, _DONE, workflow) - killed_at
        time.sleep(_SETTLING)
        return Trial(seconds, len(shop.effects) - 1, starting=launched_at.result() - killed_at)


@contextmanager
def dbos(*arguments):
    # -P, or this folder's modules would hide those of the same name.
    with subprocess.Popen([sys.executable, "-P", _APP, *arguments], stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def kill(process, *, after):
    time.sleep(after)
    killed_at = time.perf_counter()
    process.kill()
    return killed_at


def when(database, query, key):
    deadline = time.perf_counter() + 120
    while not database.execute(query, [key]).rowcount:
        assert time.perf_counter() < deadline, query
        time.sleep(0.01)
    return time.perf_counter()


def report(name, trials):
    times = sorted(each.seconds for each in trials)
    median, duplicates = statistics.median(times), sum(each.duplicates for each in trials)
    print(f"{name}: {median:.2f} s ({times[0]:.2f} to {times[-1]:.2f}), {duplicates} duplicates in {len(trials)} kills")
    return median


if __name__ == "__main__":
    main()
