"""The extra child of `up --demo`: serves the practice destinations, and runs the demo's tasks against them."""

import json
import socket
import sys
import threading
import time
from pathlib import Path

import django
from django.conf import settings
from django.db import connection


def main(address: str) -> None:
    django.setup()
    from ledger.models import Status
    from recovery.drills import demo
    from recovery.drills.practice import Practice
    from recovery.drills.practice_log import PracticeLog

    settings.PRACTICE_FOLDER.mkdir(exist_ok=True)
    http_port, smtp_port = _ports(settings.PRACTICE_FOLDER / "ports.json")
    practice = Practice(PracticeLog(settings.PRACTICE_FOLDER), demo.interfere, http_port=http_port, smtp_port=smtp_port)
    practice.start()
    demo.set_up(practice)
    for key in demo.TASKS:
        task = demo.submit(key)
        while task.status in (Status.QUEUED, Status.RUNNING):  # one at a time, so that each can be followed
            time.sleep(0.2)
            task.refresh_from_db()
    connection.close()
    print(f"Demo: all three tasks have run. What the destinations received is at {address}/practice", flush=True)
    threading.Event().wait()


def _ports(file: Path) -> list[int]:
    """Those of the last run while they are free: at another port, a destination counts as another account."""
    wanted = json.loads(file.read_text()) if file.exists() else [0, 0]
    probes = [_listen(port) for port in wanted]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    file.write_text(json.dumps(ports))
    return ports


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        return socket.create_server(("127.0.0.1", 0))


if __name__ == "__main__":
    main(sys.argv[1])
