import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

import pytest
from django.test import override_settings
from redis import Redis

from recovery.api import throttle
from recovery.runtime import broker


@pytest.fixture(autouse=True)
def small_limit():
    with override_settings(REQUESTS_PER_MINUTE=2), mock.patch.object(throttle, "_resting_until", 0):
        yield


def statuses(client, times):
    return [client.get("/api/v1/sending").status_code for _ in range(times)]


def test_each_token_has_its_own_limit(world):
    one, other = world.api("agent"), world.api("agent")
    assert statuses(one, 2) == [200, 200]
    refused = one.get("/api/v1/sending")
    assert (refused.json()["status"], 0 < int(refused["Retry-After"]) <= 60) == (429, True)
    assert statuses(other, 1) == [200]


def test_without_redis_the_api_stays_up(world, tmp_path):
    with mock.patch.object(broker, "client", return_value=Redis(unix_socket_path=str(tmp_path / "gone"), retry=None)):
        assert statuses(world.api("agent"), 3) == [200, 200, 200]


def test_counting_ahead_allows_exactly_the_limit(world):
    def is_allowed(_):
        with suppress(throttle.TooManyRequests):
            return throttle.count(token) is None

    token = secrets.token_hex()
    with override_settings(REQUESTS_PER_MINUTE=7003), ThreadPoolExecutor(8) as threads:
        allowed = [*threads.map(is_allowed, range(6000)), *map(is_allowed, range(1100))]
    assert allowed == [True] * 7003 + [None] * 97
