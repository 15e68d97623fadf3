"""The limit on each token's requests. It is counted in Redis, so that it holds across web processes."""

import math
import time
from collections import defaultdict, deque
from contextlib import suppress

from django.conf import settings
from redis import RedisError

from ledger import events
from recovery.runtime import broker

_WINDOW_SECONDS = 60
_REST_SECONDS = 5  # a Redis that hangs must not add its timeout to every request
_COUNT = """
    redis.call('set', KEYS[1], 0, 'ex', ARGV[1], 'nx')
    return {redis.call('incrby', KEYS[1], ARGV[2]), redis.call('pttl', KEYS[1])}
"""
_resting_until = 0.0
# To spare most requests the trip to Redis, a process counts a few ahead. Each is kept as the end of its minute.
_counted_ahead: defaultdict[str, deque[float]] = defaultdict(deque)


class TooManyRequests(Exception):
    def __init__(self, seconds: int) -> None:
        limit = settings.REQUESTS_PER_MINUTE
        super().__init__(f"This token has made over {limit:,} requests in a minute. Try again in {seconds} s.")
        self.seconds = seconds


def count(token: str) -> None:
    """Takes a valid token, so that guesses fill nothing up. Raises `TooManyRequests`."""
    key, limit = f"requests:{events.sha256(token.encode())[:32]}", settings.REQUESTS_PER_MINUTE
    with suppress(IndexError):
        while _counted_ahead[key].popleft() <= time.monotonic():
            pass
        return
    at_once = max(limit // 1000, 1)
    made, seconds_left = _count(key, at_once)
    if (allowed := at_once - max(made - limit, 0)) < 1:
        raise TooManyRequests(max(math.ceil(seconds_left), 1))
    _counted_ahead[key].extend([time.monotonic() + seconds_left] * (allowed - 1))


def _count(key: str, requests: int) -> tuple[int, float]:
    """While Redis is away nothing is counted, so that the API stays up."""
    global _resting_until
    if time.monotonic() >= _resting_until:
        try:
            made, left = broker.client().eval(_COUNT, 1, key, _WINDOW_SECONDS, requests)
            return int(made), int(left) / 1000
        except RedisError:
            _resting_until = time.monotonic() + _REST_SECONDS
    return 0, 0
