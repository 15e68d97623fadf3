"""The routes of operations have an ASGI handler of their own, and the API skips the pages' middleware."""

import asyncio
import tracemalloc
from unittest import mock

import httpx2
import pytest
from django.test import override_settings

from capyweb.asgi import application
from ledger import accounts
from recovery.api import throttle
from tests.servers.shop import order


def request(method, path, token="", *, host="localhost", **options):
    async def ask():
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(application)) as http:
            headers = {"Authorization": f"Bearer {token}", "Host": host}
            return await http.request(method, f"http://localhost/api/v1{path}", headers=headers, **options)

    return asyncio.run(ask())


async def megabytes(count):
    for _ in range(count):
        yield b" " * 2**20


@pytest.fixture
def token(world):
    return accounts.issue_token(name="olga", role="owner")


def test_a_call_that_waits_counts_once_and_is_never_told_429_after_it_was_taken(world, shop, token):
    world.destination(shop.config())
    world.standing_grant()
    body = {"key": "a", "destination": "shop", "action": "send", "arguments": order()}
    with override_settings(REQUESTS_PER_MINUTE=2), mock.patch.object(throttle, "_resting_until", 0):
        replies = [request("POST", "/operations?wait=0.5", token, json=body) for _ in range(3)]
    assert [each.status_code for each in replies] == [201, 200, 429]


def test_a_body_is_not_held_in_memory_before_its_token_is_checked(world):
    request("POST", "/operations")  # which loads what the first request loads
    tracemalloc.start()
    try:
        status = request("POST", "/operations", content=megabytes(15)).status_code
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (status, peak < 8 * 2**20) == (401, True)


@pytest.mark.parametrize("path", ["/operations", "/tasks"])
def test_errors_keep_their_form_and_their_headers(token, path):
    replies = {
        400: request("POST", path, token, host="evil.example"),
        401: request("POST", path),
        404: request("GET", f"{path}/no/such/route", token),
        405: request("DELETE", path, token),
        413: request("POST", path, token, content=megabytes(17)),
        422: request("POST", path, token, json={}),
    }
    for status, reply in replies.items():
        assert (reply.status_code, reply.json()["status"]) == (status, status), reply.text
        assert (reply.headers["X-Content-Type-Options"], reply.headers["X-Frame-Options"]) == ("nosniff", "DENY")
        assert "default-src" in reply.headers["Content-Security-Policy"]
