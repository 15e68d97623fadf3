"""The web process: uvicorn, and the sends that it makes for callers who wait."""

import signal
import threading
from types import FrameType

import uvicorn
from django.conf import settings

from capyweb import draining
from recovery.api import waiting
from recovery.runtime import runner, stopping
from recovery.runtime.models import Job


class _Server(uvicorn.Server):
    """Asked to stop, it goes on serving until its own sends have ended. New calls are left to the workers."""

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        draining.bound_this_process()
        threading.Thread(target=self._drain_and_exit, daemon=True).start()

    def _drain_and_exit(self) -> None:
        assert runner.current
        runner.current.drain()
        waiting.closing.set()
        self.should_exit = True


def serve(*, host: str, port: int) -> None:
    sends = runner.start(Job.WEB)
    signal.signal(draining.BEGIN_NOTHING, lambda *_: stopping.ask_this_process())
    config = uvicorn.Config(
        "capyweb.asgi:application",
        host=host,
        port=port,
        workers=1,  # or it would take WEB_CONCURRENCY from the environment
        lifespan="off",
        log_config=None,
        access_log=False,  # the path of a set-up or password link is a secret
        forwarded_allow_ips=settings.TRUSTED_PROXIES,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    _Server(config).run()
    sends.stop()
