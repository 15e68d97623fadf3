"""What Celery runs. A message holds an id and nothing else, and one that is repeated or stale does nothing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from celery import shared_task
from django.db import InterfaceError, OperationalError

from ledger import logs
from ledger.sealing import sealer
from recovery.agent import loop, takeover
from recovery.agent.outside import attempts
from recovery.agent.skills.sandbox import running
from recovery.books import running as comparisons
from recovery.engine.reconcile import lookups
from recovery.notify import delivering, heartbeat
from recovery.reports.listing import following
from recovery.reports.outcomes import totals
from recovery.runtime import stopping
from recovery.runtime.models import Job
from recovery.runtime.presence import Heartbeat, NoPresence

log = logging.getLogger(__name__)

_heartbeat: Heartbeat


def start_process(job: Job) -> None:
    """Call once in each pool process, after the fork."""
    global _heartbeat
    _heartbeat = Heartbeat(job, running.problem_at_start() if job == Job.AGENT else "")


@shared_task(name="run", queue=Job.AGENT.value)
def run(task_id: str) -> None:
    with stopping.holding_back_sigterm(), _job(task=task_id):
        try:
            loop.run(UUID(task_id), worker=_heartbeat.identity())
        except BaseException:
            # We may hold the task, even in mid-attempt. Dying is the one way out that recovery knows how to follow.
            _heartbeat.abandon()
            raise


@shared_task(name="take_over", queue=Job.RECOVERY.value)
def take_over(task_id: str) -> None:
    with _job(task=task_id):
        for operation_id in takeover.take_over(UUID(task_id)):
            lookups.reconcile(operation_id)


@shared_task(name="take_over_lease", queue=Job.RECOVERY.value)
def take_over_lease(operation_id: str) -> None:
    with _job(operation=operation_id):
        attempts.take_over(UUID(operation_id))


@shared_task(name="reconcile", queue=Job.RECOVERY.value)
def reconcile(operation_id: str) -> None:
    with _job(operation=operation_id):
        try:
            lookups.reconcile(UUID(operation_id))
        except Exception as error:
            lookups.postpone(UUID(operation_id), error)
            raise


@shared_task(name="notify", queue=Job.RECOVERY.value)
def notify(channel_id: str) -> None:
    with _job():
        delivering.deliver(UUID(channel_id))


@shared_task(name="ping", queue=Job.RECOVERY.value)
def ping() -> None:
    with _job():
        heartbeat.ping()


@shared_task(name="seal", queue=Job.RECOVERY.value)
def seal() -> None:
    """The listings and the outcomes' totals follow the chain, so they are brought up to date straight after it."""
    with _job():
        sealer.run()
        following.run()
        totals.run()


@shared_task(name="compare", queue=Job.RECOVERY.value)
def compare(comparison_id: int) -> None:
    with _job():
        comparisons.step(comparison_id)


@contextmanager
def _job(*, task: str | None = None, operation: str | None = None) -> Iterator[None]:
    """Logs under these ids, and sits out an outage. Whatever fails, the work is still due at the next sweep."""
    logs.concern(task=task, operation=operation)
    try:
        yield
    except (NoPresence, InterfaceError, OperationalError) as error:
        log.warning("The database failed, so this work waits for the next sweep: %s", str(error).partition("\n")[0])
    except Exception:
        log.exception("A job failed.")
    finally:
        logs.concern()
