"""Tells open pages that something changed. They then fetch what their viewer may see, so the message holds nothing."""

import asyncio
import logging
import os
import threading
import time
from functools import cache

from channels.layers import channel_layers

from ledger import writes

log = logging.getLogger(__name__)

GROUP = "changes"
_PAUSE_SECONDS = 0.25  # a burst of changes makes a page refresh a few times, not once for each
_TIMEOUT_SECONDS = 2


def announce() -> None:
    """Takes effect when the transaction commits. Never waits for Redis, and never fails."""
    writes.on_commit(lambda: _publisher(os.getpid()).set())


@cache
def _publisher(pid: int) -> threading.Event:
    """One for each process, because a thread does not survive a fork."""
    changed = threading.Event()
    threading.Thread(target=_publish, args=[changed], name="live", daemon=True).start()
    return changed


def _publish(changed: threading.Event) -> None:
    layer = channel_layers.make_backend("default")
    loop = asyncio.new_event_loop()
    while changed.wait():
        changed.clear()
        try:
            loop.run_until_complete(asyncio.wait_for(layer.group_send(GROUP, {"type": "changed"}), _TIMEOUT_SECONDS))
        except Exception as error:  # the pages also refresh on a timer
            log.debug("Pages were not told of a change: %s", error)
        time.sleep(_PAUSE_SECONDS)
