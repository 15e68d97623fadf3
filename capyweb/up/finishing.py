"""Lets the workers of `up` finish what they are sending, and says what that is."""

import logging
import socket
import threading
import time
from collections.abc import Sequence

from django import db

from capyweb import draining
from capyweb.up import children
from capyweb.up.children import Child
from capyweb.up.supervisor import TICK, Supervisor

log = logging.getLogger("capyweb.up")

_SECONDS_BETWEEN_LOOKS = 0.5


def finish(workers: Sequence[Child], web: Child, supervisor: Supervisor) -> None:
    """The supervisor keeps its other children alive meanwhile: an answer needs the database to be recorded in."""
    over = threading.Event()
    is_urgent: list[bool] = []  # not an Event, whose lock a signal handler must not take
    draining.on_next_signal(lambda: is_urgent.append(True))
    threading.Thread(target=_say_what_is_awaited, args=[over], daemon=True).start()
    deadline = time.monotonic() + draining.LONGEST_SECONDS
    if web.process and web.is_running:
        web.process.send_signal(draining.BEGIN_NOTHING)
    for stage in workers, [web]:
        for worker in stage:
            supervisor.forget(worker)
            worker.ask_to_stop()
        while any(worker.is_running for worker in stage) and not is_urgent and time.monotonic() < deadline:
            supervisor.tick()
            time.sleep(TICK / 2)
    over.set()
    workers = [*workers, web]
    if any(worker.is_running for worker in workers):
        log.warning("Stopping at once. Whatever was being sent is recovered at the next start.")
    children.stop(workers, patience=0)


def _say_what_is_awaited(over: threading.Event) -> None:
    """Runs in a thread of its own, since a paused database can keep it waiting for ever."""
    from ledger import clock, logs
    from ledger.models import Attempt
    from recovery.runtime.models import Worker

    told: set[int] = set()
    while not over.wait(_SECONDS_BETWEEN_LOOKS):
        ours = Worker.objects.filter(host=socket.gethostname()).values("id")
        sends = Attempt.objects.filter(ending="", worker__in=ours).exclude(id__in=told)
        try:
            for attempt_id, task_id, operation_id, destination, deadline in sends.values_list(
                "id", "operation__task", "operation_id", "operation__destination__name", "deadline"
            ):
                told.add(attempt_id)
                logs.concern(task=task_id, operation=operation_id)
                log.info(
                    "Waiting up to %d s for %s to answer operation %s. Ctrl-C or SIGTERM again stops at once.",
                    min(max((deadline - clock.now()).total_seconds(), 1), draining.LONGEST_SECONDS),
                    destination,
                    operation_id,
                )
        except db.Error:
            db.connection.close()
