"""The limit on each token's requests. It is counted in Redis, so that it holds across web processes."""

import math
import threading
import time
from collections import Counter

from django.conf import settings
from redis import RedisError

from ledger import events
from recovery.runtime import broker

_WINDOW_SECONDS = 60
_REST_SECONDS = 5  # a Redis that hangs must not add its timeout to every request


class TooManyRequests(Exception):
    def __init__(self, seconds: int) -> None:
        limit = settings.REQUESTS_PER_MINUTE
        super().__init__(f"This token has made over {limit:,} requests in a minute. Try again in {seconds} s.")
        self.seconds = seconds


class _InThisProcess:
    """While Redis is away each process counts for itself: the API stays up, and a runaway agent is still slowed."""

    def __init__(self) -> None:
        self.until = 0.0
        self._window_ends = 0.0
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def count(self, key: str) -> tuple[int, float]:
        with self._lock:
            if (now := time.monotonic()) >= self._window_ends:
                self._window_ends, self._counts = now + _WINDOW_SECONDS, Counter()
            self._counts[key] += 1
            return self._counts[key], self._window_ends - now


_fallback = _InThisProcess()


def count(token: str) -> None:
    """Takes a valid token, so that guesses fill nothing up. Raises `TooManyRequests`."""
    made, seconds_left = _count(f"requests:{events.sha256(token.encode())[:32]}")
    if made > settings.REQUESTS_PER_MINUTE:
        raise TooManyRequests(max(math.ceil(seconds_left), 1))


def _count(key: str) -> tuple[int, float]:
    if time.monotonic() >= _fallback.until:
        try:
            together = broker.client().pipeline()
            together.set(key, 0, ex=_WINDOW_SECONDS, nx=True)
            together.incr(key)
            together.pttl(key)
            _, made, left = together.execute()
            if left < 0:  # it ran out between the first two commands, and would now stand for ever
                broker.client().delete(key)
            return made, left / 1000
        except RedisError:
            _fallback.until = time.monotonic() + _REST_SECONDS
    return _fallback.count(key)
