"""The connection pool of a web or worker process. Commands and the sweeper have one connection each, and no pool."""

from django.conf import settings

FOR_THE_WEB = 10
_FOR_A_QUEUE = 16  # shared out among its processes


def size_for_a_worker() -> int:
    return min(max(_FOR_A_QUEUE // settings.WORKER_PROCESSES, 2), 8)


def start(size: int) -> None:
    """Call it after any fork, which the pool's threads would not survive."""
    settings.DATABASES["default"]["OPTIONS"]["pool"] = {
        "min_size": 1,
        "max_size": size,
        "max_idle": 60,  # each holds several megabytes of the server's memory
        "timeout": 0.25,  # after which the backend finds out why, and goes on waiting if the pool is only busy
        "reconnect_timeout": 0.5,  # so that the next caller tries again, and not a back-off of minutes
    }
