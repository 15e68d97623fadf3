"""The web process sends for a caller who waits. On a real `capyweb up`, with the destination doing the counting."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from tests.servers.instance import wait_for
from tests.servers.shop import Reply, order, terms


@pytest.fixture
def propose(instance, shop):
    instance.wait_until_healthy()
    name = f"shop-{uuid.uuid4().hex[:8]}"
    config = shop.config(lookup=True, timeout_seconds=60)
    instance.call("POST", "/destinations", {"name": name, "kind": "http", "config": config}).raise_for_status()
    instance.call("POST", "/grants", terms(name) | {"holder": "owner"}).raise_for_status()

    def propose(query="wait=30", to="ana@acme.example"):
        body = {"key": to, "destination": name, "action": "send", "arguments": order(to=to)}
        return instance.call("POST", f"/operations?{query}", body, seconds=90)

    return propose


def web_sending(instance, reply):
    assert reply.arrived.wait(60), instance.output
    (web,) = instance.processes("web")
    assert reply.sender_port in [each.laddr.port for each in web.net_connections("tcp")]
    return web


def test_one_round_trip_gives_the_result_and_a_repeat_the_same(propose, shop):
    first, again = propose(), propose()
    assert (first.status_code, first.json()["status"], first.json()["answer"]) == (201, "done", '{"receipt": "r-1"}')
    assert (again.status_code, again.json(), shop.counts) == (200, first.json(), (1, 1))


def test_a_wait_ends_on_time_and_the_send_goes_on(instance, propose, shop):
    held = shop.plan(Reply(held=True))
    assert propose("wait=0.3").json()["status"] == "working"
    web_sending(instance, held)
    held.release.set()
    assert (propose().json()["status"], shop.counts) == ("done", (1, 1))


def test_a_wait_for_a_person_is_held_and_still_answers_201(propose, shop):
    asked, other = propose("wait=0.3", to="eve@evil.example"), propose("wait=30&seen=working", to="mal@evil.example")
    assert [(each.status_code, each.json()["status"]) for each in (asked, other)] == [(201, "waiting")] * 2
    assert shop.counts == (0, 0)


def test_far_more_calls_wait_at_once_than_there_are_connections(propose, shop):
    held = [shop.plan(Reply(held=True)) for _ in range(40)]
    with ThreadPoolExecutor(40) as pool:
        calls = [pool.submit(propose, "wait=50", f"c{n}@acme.example") for n in range(40)]
        assert all(each.arrived.wait(60) for each in held)
        assert propose().json()["status"] == "done"
        for each in held:
            each.release.set()
    assert ({call.result().json()["status"] for call in calls}, shop.counts) == ({"done"}, (41, 41))


@pytest.mark.parametrize(("signal", "ending"), [("kill", "interrupted"), ("terminate", "applied")])
def test_a_kill_is_recovered_and_a_sigterm_waits_for_the_answer(instance, propose, shop, signal, ending):
    def settled():
        with suppress(httpx2.TransportError):
            return (found := propose().json())["status"] == "done" and found

    held = shop.plan(Reply(held=True))
    propose("wait=0.1")
    getattr(web_sending(instance, held), signal)()
    if signal == "terminate":
        assert propose("wait=4").json()["status"] == "working"  # longer than uvicorn alone would have served
        held.release.set()
    assert ([each["ending"] for each in wait_for(settled)["attempts"]], shop.counts) == ([ending], (1, 1))
