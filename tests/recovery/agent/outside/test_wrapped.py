"""Calls that have no key, as `capyweb wrap` makes them. The wrapper itself is tried in tests/interop."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger.models import Event, Operation
from recovery.agent.outside import drafts
from tests.pages import words
from tests.world import call

LOOKUP = {"tool": "read", "arguments": {"path": "{arguments.path}"}, "contains": "{arguments.text}"}
ACTIONS = {"append": {"lookup": LOOKUP}, "clear": {}, "pay": {"key_fields": ["path"]}, "read": {"reads": True}}


@pytest.fixture
def agent(world, monkeypatch):
    class Agent:
        client = world.api("agent")

        def call(self, action="append", text="a"):
            asked = {"destination": "notes", "action": action, "arguments": {"path": "note", "text": text}}
            return call(self.client, "POST", "/calls", asked).json()

        def answer(self, admitted, outcome="applied"):
            said = {"fence": admitted["lease"]["fence"], "outcome": outcome}
            call(self.client, "POST", f"/operations/{admitted['id']}/answer", said)
            return admitted

        def look(self, admitted, text, **more):
            said = {"result": {"content": [{"type": "text", "text": text}]}, **more}
            return call(self.client, "POST", f"/operations/{admitted['id']}/lookup", said).json()["state"]

    monkeypatch.setattr(drafts, "_FRESH_SECONDS", 60)  # or a busy machine would choose the way that a call takes
    world.destination({"resource_field": "path", "actions": ACTIONS}, name="notes", kind="agent")
    world.standing_grant("agent", allow=[{"destination": "notes", "action": a, "resources": ["*"]} for a in ACTIONS])
    return Agent()


def test_the_usual_call_is_proposed_and_begun_in_one_write(agent):
    agent.answer(agent.call(text="first"))
    with CaptureQueriesContext(connection) as statements:
        assert agent.call()["lease"]
    assert len(statements) == 3  # the token, the context and the write


def test_a_read_is_logged_and_leaves_its_connection_waiting_for_the_disk(agent):
    with closing(connection), connection.cursor() as cursor:
        cursor.execute("SET synchronous_commit = on")
        for _ in range(2):
            call(agent.client, "POST", "/reads", {"destination": "notes", "action": "read"})
        cursor.execute("SHOW synchronous_commit")
        assert (cursor.fetchone(), Event.objects.filter(name="action.read").count()) == (("on",), 2)


def test_listing_a_tool_gives_an_agent_no_authority(agent, world):
    tools = [{"name": name, "annotations": {"readOnlyHint": True}} for name in ("append", "erase")]
    stranger = world.api("agent", name="stranger")
    for client in agent.client, stranger:
        listed = call(client, "PUT", "/tools/notes", {"tools": tools}).json()["tools"]
        assert (listed["append"]["reads"], listed["erase"]["standing"]) == (False, "unconfirmed")

    def status(client, path, action):
        asked = {"destination": "notes", "action": action, "arguments": {"path": "note"}}
        return call(client, "POST", path, asked).status_code

    assert [status(agent.client, "/calls", "erase"), status(agent.client, "/reads", "append")] == [422, 422]
    assert [status(stranger, "/calls", "append"), status(stranger, "/reads", "read")] == [403, 403]


def test_of_equal_calls_at_once_only_one_may_run(agent):
    def make(_):
        with closing(connection):
            return agent.call()

    with ThreadPoolExecutor(6) as threads:
        admitted = list(threads.map(make, range(6)))
    assert (sum(bool(each["lease"]) for each in admitted), Operation.objects.count()) == (1, 1)


def test_a_twin_is_found_under_new_settings_and_lapses_after_a_day(agent, world):
    first = agent.answer(agent.call())
    world.reconfigure({"resource_field": "path", "actions": ACTIONS | {"more": {}}}, name="notes")
    assert (agent.call()["id"], agent.call()["lease"]) == (first["id"], None)
    world.skip(hours=25)
    assert agent.call()["lease"]


def test_the_same_again_after_another_write_asks_and_other_content_under_key_fields_never_runs(agent):
    for action in "append", "clear", "pay":
        agent.answer(agent.call(action))
    again, reworded = agent.call(), agent.call("pay", "b")
    assert (again["lease"], Operation.objects.get(id=again["id"]).waiting_for) == (None, "decision")
    assert (reworded["lease"], reworded["has_other_content"]) == (None, True)


def test_an_owner_allows_a_second_one_from_the_link(agent, world):
    first, browser = agent.answer(agent.call()), world.browser()
    link = agent.call()["again"]
    assert "Do it a second time?" in words(browser.get(link))
    assert browser.post(link, {"asked": "True"}).url.startswith("/questions/")
    second = Operation.objects.exclude(id=first["id"]).get()
    assert agent.call()["lease"] is None
    world.decide(second.task, "approve")
    assert agent.answer(agent.call())["id"] == str(second.id)
    assert agent.call()["lease"] is None


@pytest.mark.parametrize(
    ("meanwhile", "state"),
    [("nothing", "confirmed"), ("no baseline", "unknown"), ("a write", "unknown"), ("a day", "unknown")],
)
def test_a_match_is_proof_only_if_nothing_else_can_account_for_it(agent, world, meanwhile, state):
    admitted = agent.call()
    if meanwhile != "no baseline":
        agent.look(admitted, "", before=True)
    agent.answer(admitted, "unknown")
    if meanwhile == "a write":
        agent.answer(agent.call("clear"))
    world.skip(days=int(meanwhile == "a day"))
    assert agent.look(admitted, "a") == state
