"""Backs a long history up, and restores it. Both stream, so neither may need more memory for more records."""

import os
import subprocess
import sys
import time

import psycopg

from tests.bench import rig
from tests.servers.instance import CAPYWEB
from tests.servers.model import ScriptedModel
from tests.servers.shop import Shop, order

UNFINISHED_STEPS = 1000
MOST_MEGABYTES = 200
# A process's peak counts what its parent held at the fork, so a small one stands in between.
_MEASURING = (
    "import os, subprocess, sys; command = subprocess.Popen(sys.argv[1:]); "
    "_, status, usage = os.wait4(command.pid, 0); print(usage.ru_maxrss // 1024); sys.exit(bool(status))"
)


def measure(*words, environment):
    """Seconds, and the peak in MB."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _MEASURING, *CAPYWEB, *words], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - started, int(done.stdout)


def round_trip(folder, operations):
    from tests.bench import history
    from tests.world import World

    with Shop() as shop, ScriptedModel() as model, World() as world:
        standing = history.set_up(world, shop, model)
        shared = history.rows_now()
        history.run_originals(world, shop, model, standing)
        history.multiply(shared, copies=operations // history.OPERATIONS)
        history.list_all()
        world.submit(*(order(n=n) for n in range(UNFINISHED_STEPS)))
    file = folder.path / "backup.zip"
    backup = measure("backup", file, environment=os.environ)
    with psycopg.connect(folder.database_url, autocommit=True) as server:
        server.execute("CREATE DATABASE restored")
    url = f"{folder.database_url.removesuffix('capyweb')}restored"
    place = {"DATABASE_URL": url, "CAPYWEB_DATA_DIR": str(folder.path / "restored")}
    restore = measure("restore", file, environment=os.environ | place)
    print(f"{operations:,} operations: a file of {file.stat().st_size / 1e6:,.0f} MB")
    for name, (seconds, peak) in ("backup", backup), ("restore", restore):
        print(f"  {name}: {seconds:,.0f} s, {peak} MB of memory")
    return max(backup[1], restore[1])


if __name__ == "__main__":
    with rig.database() as folder:
        peak = round_trip(folder, int(os.environ.get("ROWS") or 1_000_000))
    sys.exit(f"More than {MOST_MEGABYTES} MB of memory was used." if peak > MOST_MEGABYTES else 0)
