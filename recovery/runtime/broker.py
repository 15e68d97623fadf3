from functools import cache

from django.conf import settings
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry


@cache
def client() -> Redis:
    """For a quick look at Redis. It gives up at once, since every caller will be back within moments."""
    return Redis.from_url(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2, retry=Retry(NoBackoff(), 1))


def answers() -> bool:
    try:
        return bool(client().ping())
    except RedisError:
        return False
