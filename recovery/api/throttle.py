"""The limit on each token's requests. It is counted in Redis, so that it holds across web processes."""

import math
import time

from django.conf import settings
from redis import RedisError

from ledger import events
from recovery.runtime import broker

_WINDOW_SECONDS = 60
_REST_SECONDS = 5  # a Redis that hangs must not add its timeout to every request
_COUNT = """
    redis.call('set', KEYS[1], 0, 'ex', ARGV[1], 'nx')
    return {redis.call('incr', KEYS[1]), redis.call('pttl', KEYS[1])}
"""
_resting_until = 0.0


class TooManyRequests(Exception):
    def __init__(self, seconds: int) -> None:
        limit = settings.REQUESTS_PER_MINUTE
        super().__init__(f"This token has made over {limit:,} requests in a minute. Try again in {seconds} s.")
        self.seconds = seconds


def count(token: str) -> None:
    """Takes a valid token, so that guesses fill nothing up. Raises `TooManyRequests`."""
    made, seconds_left = _count(f"requests:{events.sha256(token.encode())[:32]}")
    if made > settings.REQUESTS_PER_MINUTE:
        raise TooManyRequests(max(math.ceil(seconds_left), 1))


def _count(key: str) -> tuple[int, float]:
    """While Redis is away nothing is counted, so that the API stays up."""
    global _resting_until
    if time.monotonic() >= _resting_until:
        try:
            made, left = broker.client().eval(_COUNT, 1, key, _WINDOW_SECONDS)
            return int(made), int(left) / 1000
        except RedisError:
            _resting_until = time.monotonic() + _REST_SECONDS
    return 0, 0
