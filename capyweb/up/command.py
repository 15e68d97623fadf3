"""`capyweb up`: checks, starts, watches and stops a whole instance."""

import errno
import http.client
import logging
import os
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress

import django
from django import db

from capyweb import connections, environment, keys, log_lines, memory, roles
from capyweb.data_folder import DataFolder
from capyweb.errors import SetupError
from capyweb.up import binaries, children, finishing, servers
from capyweb.up.children import Child, python
from capyweb.up.parts import Main, Part
from capyweb.up.server import Server
from capyweb.up.stopping import stop_on_signals
from capyweb.up.supervisor import TICK, Supervisor
from capyweb.up.watchdog import kill_frozen_workers

log = logging.getLogger("capyweb.up")

_HOST = "127.0.0.1"
_SECONDS_TO_STOP = 8  # for what is left once the workers have finished


def up(folder: DataFolder, *, port: int, demo: bool, main: Main) -> None:
    """Each part is a fork of this process that calls `main` with its own command line."""
    stop = stop_on_signals()
    address = f"http://{_HOST}:{port}"
    os.environ["CAPYWEB_PUBLIC_URL"] = os.environ.get("CAPYWEB_PUBLIC_URL") or address
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.enter_context(servers.claimed(folder))
        environment.load(folder)
        _require_free_port(port)
        own_servers = _start_servers(folder, stack)
        binaries.provide_bubblewrap()
        with memory.loading():
            django.setup()
        log_lines.capture_the_rest()
        _migrate_and_load(folder, main)

        web, *workers = parts = _parts(folder, port, main)
        practice = Child("Demo", python("capyweb.demo", address), folder.run)
        supervisor, finished = Supervisor(), threading.Event()
        # The web outlasts the workers, since agents report their answers to it. The demo's sends go to `practice`.
        stack.callback(children.stop, [practice], patience=_SECONDS_TO_STOP)
        stack.callback(finished.set)
        stack.callback(finishing.finish, workers, web, supervisor)
        stack.callback(stop.set)
        for child in (*own_servers, *parts):
            supervisor.watch(child)
        threading.Thread(target=kill_frozen_workers, args=[finished], daemon=True).start()
        greeter = threading.Thread(target=_welcome_when_healthy, args=[port, stop], daemon=True)
        greeter.start()

        while greeter.is_alive() and not stop.is_set():
            for child in supervisor.unable_to_start():
                raise SetupError(f"{child.name} cannot start, for the reason above.")
            _tick(supervisor)
        if demo:
            supervisor.watch(practice)
        while not stop.is_set():
            _tick(supervisor)


def _tick(supervisor: Supervisor) -> None:
    supervisor.tick()
    time.sleep(TICK)


def _require_free_port(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        why = "is in use by another program" if error.errno == errno.EADDRINUSE else "is not open to this user"
        raise SetupError(f"Port {port} {why}. Choose another with --port, or with PORT= after `make demo`.") from None


def _start_servers(folder: DataFolder, stack: ExitStack) -> list[Server]:
    """Tries those that the environment names, and starts the others."""
    own_database = os.environ["DATABASE_URL"] == folder.database_url
    own_redis = os.environ["REDIS_URL"] == folder.redis_url
    if not own_redis:
        connections.require_redis()
    if not own_database:
        connections.require_database()
    exists = folder.cluster.exists() if own_database else connections.database_has_ledger()
    keys.create_missing(folder, database_exists=exists)
    print(f"Starting Capyweb, with its data in {folder.path}. Ctrl-C stops it.", flush=True)
    return stack.enter_context(servers.started(folder, postgres=own_database, redis=own_redis))


def _migrate_and_load(folder: DataFolder, main: Main) -> None:
    """Migrating has a process of its own, or what it leaves in memory would stay in every part."""
    migration = Part("Migration", ["migrate"], folder.run, main)
    try:
        migration.start()
        os.chdir("/")  # Celery puts the current directory on the import path
        roles.load_what_is_shared()
        assert migration.process
        while (status := migration.process.poll()) is None:
            time.sleep(TICK / 4)
    finally:
        migration.kill()
    if status:
        raise SetupError("The database could not be brought up to date, for the reason above.")


def _parts(folder: DataFolder, port: int, main: Main) -> list[Child]:
    def part(name: str, *role: str) -> Child:
        return Part(name, role, folder.run, main)

    return [
        part("Web", "web", "--host", _HOST, "--port", str(port)),
        part("Agent worker", "worker", "agent"),
        part("Recovery worker", "worker", "recovery"),
        part("Sweeper", "sweeper"),
    ]


def _welcome_when_healthy(port: int, stop: threading.Event) -> None:
    complain_at = time.monotonic() + 60
    while not stop.wait(TICK):
        try:
            with closing(http.client.HTTPConnection(_HOST, port, timeout=10)) as web:
                web.request("GET", "/healthz")
                reply = web.getresponse()
                if reply.status == 200:
                    roles.welcome()
                    return
                problem = f"/healthz answers {reply.status} {reply.read(200).decode(errors='replace')}"
        except (OSError, http.client.HTTPException, db.Error) as error:
            problem = str(error)
        finally:
            db.connection.close()
        if time.monotonic() > complain_at:
            complain_at += 60
            log.warning("Not ready yet: %s", problem)
