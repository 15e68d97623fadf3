"""An instance that knows nothing of its user's own, and of which only a log is left."""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from capyweb.drill.instance import Instance
from capyweb.errors import SetupError

# What it takes to find Python and the servers' programs, or else to fetch those.
_KEPT = re.compile(r"PATH|HOME|TMPDIR|LANG|LC_.*|LD_LIBRARY_PATH|PYTHON.*|XDG_CACHE_HOME|SSL_CERT_.*|(?i:.*_proxy)")


def forget_the_environment() -> None:
    """Of this process too: libpq reads PGHOSTADDR and its like, whatever address it is given."""
    for name in list(os.environ):
        if not _KEPT.fullmatch(name):
            del os.environ[name]


@contextmanager
def throwaway(*, worker_processes: int, log: Path, stop: threading.Event) -> Iterator[Instance]:
    """Sets `stop` before it clears up, so that no signal interrupts that."""
    folder = Path(tempfile.mkdtemp(prefix="capyweb-drill-"))
    # A killed worker leaves its temporary files, so those go in the folder too.
    ours = {"TMPDIR": str(folder), "CAPYWEB_WORKER_PROCESSES": str(worker_processes)}
    instance = Instance(folder, environment={**os.environ, **ours})
    try:
        instance.start(wait=False)
        try:
            instance.wait_until_healthy(seconds=900)  # it may have PostgreSQL to fetch
        except TimeoutError:
            raise SetupError(f"The throwaway instance did not start. It printed:\n{instance.output}") from None
        assert instance.owner_token  # made now, and not by several threads at once
        yield instance
    finally:
        stop.set()
        try:
            _stop_quickly(instance)
        finally:
            with suppress(OSError):
                shutil.copyfile(instance.log, log)
            if (link := instance.data.socket_root()).is_symlink():
                link.unlink()
            shutil.rmtree(folder, ignore_errors=True)


def _stop_quickly(instance: Instance) -> None:
    """No send is worth waiting for. PostgreSQL is, since a killed one leaves its shared memory behind."""
    with suppress(psutil.Error):
        if instance.up and instance.up.poll() is None:
            workers = [*instance.processes("agent"), *instance.processes("recovery")]
            instance.up.terminate()
            for worker in workers:
                with suppress(psutil.Error):
                    worker.kill()
    instance.stop()


def connect(instance: Instance) -> psycopg.Connection[tuple[Any, ...]]:
    return psycopg.connect(instance.data.database_url, autocommit=True, connect_timeout=10)
