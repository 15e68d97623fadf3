"""The Celery application. It only wakes workers up: PostgreSQL holds the work, and the sweeper repeats what is lost."""

import gc
import os
import signal

from celery import Celery, bootsteps, signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "capyweb.settings")

from django.conf import settings

# Celery reads these in preference to its configuration. They would belong to some other project.
for _name in ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL", "CELERY_RESULT_BACKEND"):
    os.environ.pop(_name, None)


def _broker_url(redis_url: str) -> str:
    """Celery has its own spelling for a unix socket, and must be told to verify a certificate."""
    if redis_url.startswith("unix://"):
        return "redis+socket://" + redis_url.removeprefix("unix://").replace("?db=", "?virtual_host=")
    if redis_url.startswith("rediss://") and "ssl_cert_reqs" not in redis_url:
        return f"{redis_url}{'&' if '?' in redis_url else '?'}ssl_cert_reqs=required"
    return redis_url


# Celery's fix-up for Django would close the connection pool after each task.
app = Celery("capyweb", include=["recovery.jobs.celery_tasks"], fixups=[])
app.conf.update(
    broker_url=_broker_url(settings.REDIS_URL),
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    # An emulated acknowledgement that cannot reach Redis costs the worker a place for a job, for good, until it takes
    # none at all. The sweeper repeats whatever a dead worker had fetched, so nothing needs them.
    broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 5, "ack_emulation": False},
    task_publish_retry=False,
    task_ignore_result=True,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_redirect_stdouts=False,
    # It cancels only jobs that are acknowledged late, and none is. Left unset, each lost connection to Redis brings a
    # warning, which Celery puts ahead of any filter.
    worker_cancel_long_running_tasks_on_connection_loss=True,
    # The default of 4 s kills a new pool process that is merely slow to start on a busy machine.
    worker_proc_alive_timeout=30,
)
app.set_default()


@signals.worker_shutting_down.connect
def _finish_sends(**_: object) -> None:
    from capyweb import draining
    from recovery.runtime import stopping

    stopping.ask()
    draining.bound_this_process()


class _FinishSendsAfterAnError(bootsteps.StartStopStep):
    """An error in Celery's own loop stops the worker with no signal. It would take no new job, and yet stay, and so
    not be restarted, for as long as any of its tasks went on."""

    def close(self, parent: object) -> None:
        from recovery.runtime import stopping

        if not stopping.is_asked():
            _finish_sends()


app.steps["worker"].add(_FinishSendsAfterAnError)


@signals.setup_logging.connect
def _keep_our_logging(**_: object) -> None:
    """With a receiver here, Celery adds no handlers and no format of its own."""


@signals.worker_before_create_process.connect
def _freeze(**_: object) -> None:
    """See `memory.loading`. Celery has loaded more since."""
    gc.freeze()


@signals.worker_process_init.connect
def _start_runner(**_: object) -> None:
    from capyweb.database import pool
    from recovery.agent.skills.sandbox import running
    from recovery.runtime import runner
    from recovery.runtime.models import Job

    (queue,) = app.amqp.queues.consume_from
    pool.start(pool.size_for_a_worker())
    runner.start(Job(queue), running.problem_at_start() if queue == Job.AGENT else "")


@signals.worker_process_shutdown.connect
def _drain_runner(**_: object) -> None:
    """Also after a SIGTERM to this process, which some supervisors send to every process and not the parent alone."""
    from recovery.runtime import runner

    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if runner.current:
        runner.current.stop()
