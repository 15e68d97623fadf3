"""Keeps an attempt's lease while the function runs, and then delivers its answer."""

import logging
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from ._steps import Request, Server, Steps, patiently
from ._types import CapywebError

log = logging.getLogger("capyweb.client")

_KEEP_DELIVERING_SECONDS = 24 * 3600


class Lease:
    """It has a thread, because the function may block an event loop, and an answer may outlast the call."""

    def __init__(self, server: Server, operation_id: str, *, fence: int, seconds: float) -> None:
        self._server, self._path = server, f"/operations/{operation_id}"
        self._fence, self._seconds = fence, seconds
        self._answer: dict[str, Any] = {}
        self._ended = threading.Event()
        self.delivered: Future[None] = Future()
        self.delivered.set_running_or_notify_cancel()
        threading.Thread(target=self._keep, name="capyweb-lease", daemon=True).start()

    def end(self, outcome: str, body: str) -> None:
        self._answer = {"fence": self._fence, "outcome": outcome, "body": body}
        self._ended.set()

    def _keep(self) -> None:
        try:
            # Also once the lease is lost: while Capyweb hears from us, it lets no retry begin.
            while not self._ended.wait(self._seconds / 3):
                with suppress(CapywebError):
                    self._seconds = float(self._server.run(self._post("renew", {"fence": self._fence}))["seconds"])
            self._server.run(self._post("answer", self._answer, seconds=_KEEP_DELIVERING_SECONDS))
        except CapywebError as error:
            log.error("The answer of %s was not saved, so its outcome is unknown to Capyweb: %s", self._path, error)
        finally:
            self.delivered.set_result(None)

    def _post(self, what: str, body: object, *, seconds: float = 0) -> Steps[dict[str, Any]]:
        return patiently(Request("POST", f"{self._path}/{what}", body), seconds=seconds)
