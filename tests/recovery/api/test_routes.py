import uuid
from unittest import mock

import pytest

from ledger import exact_json
from recovery.api.routes import tasks as task_routes
from tests.servers.shop import Reply, lost_answer, order, task_request, terms
from tests.world import call, operation, question

NOBODY = uuid.UUID(int=0)


def test_a_task_is_created_once_and_its_key_cannot_be_used_for_another(world, shop):
    api, request = world.api(), task_request()
    made = call(api, "POST", "/destinations", {"name": "shop", "kind": "http", "config": shop.config()})
    unused = {"display_name": "shop", "status": "on", "last_test": None, "titles": {}, "open_operations": 0}
    assert (made.status_code, made.json()) == (201, {"name": "shop", "kind": "http", "version": 1} | unused)
    first, again = call(api, "POST", "/tasks", request), call(api, "POST", "/tasks", dict(reversed(request.items())))
    assert (first.status_code, again.status_code, again.json()["id"]) == (201, 200, first.json()["id"])
    assert (first.json()["status"], first.json()["state"]) == ("queued", "not_started")
    assert call(api, "POST", "/tasks", request | {"goal": "Another"}).status_code == 409
    assert call(world.api("agent"), "POST", "/tasks", request).status_code == 409


def test_text_in_any_script_and_numbers_of_any_size_arrive_and_read_back_exactly(world, shop):
    world.destination(shop.config())
    text = "Ünïcödé 日本語 עברית 🦫 e\u0301 \u0000 \u2028 \r\n <b>'; --"
    arguments = order(text=text, **exact_json.loads(f'{{"big": {"7" * 5000}, "exact": 0.10, "ключ": [{2**64}]}}'))
    api = world.api()
    task = call(api, "POST", "/tasks", task_request(arguments, key="отчёт/十一月", goal="הדוח 🦫"))
    world.work()
    assert shop.effects == [exact_json.dumps(arguments).encode()]
    read = exact_json.loads(call(api, "GET", f"/tasks/{exact_json.loads(task.content)['id']}").content)
    assert (read["key"], read["goal"]) == ("отчёт/十一月", "הדוח 🦫")
    assert exact_json.dumps(read["operations"][0]["arguments"]) == exact_json.dumps(arguments)


def test_a_question_is_decided_once_and_a_denial_can_be_reopened(world, shop):
    world.destination(shop.config())
    shop.plan(lost_answer())
    api, task = world.api(), world.run()
    (found,) = call(api, "GET", f"/tasks/{task.id}").json()["operations"]
    assert found.items() <= call(api, "GET", f"/operations/{found['id']}").json().items()
    assert (found["state"], found["running"], found["waiting_for"], found["outcome"]) == (
        "unknown",
        False,
        "decision",
        None,
    )
    path = f"/questions/{found['question']['id']}/decision"
    assert call(api, "POST", path, {"decision": "deny"}).status_code == 201
    refused = call(api, "POST", path, {"decision": "approve"})
    assert (refused.status_code, refused.json()["detail"]) == (409, "olga has already decided this: deny.")
    assert call(api, "POST", f"/operations/{found['id']}/reopen").json()["question"]["id"] == str(question(task).id)


def test_an_agent_reads_and_stops_only_its_own_tasks(world, shop):
    world.destination(shop.config())
    owner, bot, other = world.api(), world.api("agent", "bot"), world.api("agent", "other")
    grant = call(owner, "POST", "/grants", terms() | {"holder": "bot"}).json()
    task = call(bot, "POST", "/tasks", task_request(standing_grant=grant["id"])).json()
    paths = [f"/tasks/{task['id']}", f"/operations/{task['operations'][0]['id']}", f"/grants/{grant['id']}"]
    assert [call(other, "GET", path).status_code for path in paths] == [404] * 3
    assert [call(bot, "GET", path).status_code for path in paths] == [200] * 3
    assert call(other, "GET", "/tasks").json()["tasks"] == []
    assert call(other, "POST", f"{paths[0]}/stop").status_code == 404
    assert call(bot, "POST", f"{paths[0]}/stop").json()["status"] == "stopped"


def test_an_accountant_reads_no_bodies_and_nor_does_an_agent_that_links_to_anothers_operation(world, shop):
    world.destination(shop.config())
    shop.plan(Reply(body=b"private answer"))
    task = world.run(order(text="private message"), keys=["k"])
    path = f"/operations/{operation(task).id}"
    assert call(world.api(), "GET", path).text.count("private") == 3
    assert "private" not in call(world.api("accountant"), "GET", path).text
    linked = call(world.api("agent"), "POST", "/tasks", task_request(order(text="private message"), keys=["k"]))
    assert (linked.json()["state"], "private answer" in linked.text) == ("recorded", False)


def test_an_agent_that_links_to_anothers_operation_reads_none_of_its_evidence(world, shop):
    world.destination(shop.config())
    shop.plan(lost_answer())
    task, api = world.run(order(), keys=["k"]), world.api("agent")
    world.decide(task, "confirm", note="A private note")
    linked = call(api, "POST", "/tasks", task_request(order(), keys=["k"])).json()
    (seen,), (action,) = linked["operations"], call(api, "GET", f"/tasks/{linked['id']}/receipt").json()["actions"]
    assert (seen["state"], seen["evidence"], action["last_word"]) == ("confirmed", [], None)
    assert "private" in call(world.api("accountant"), "GET", f"/operations/{seen['id']}").text


def test_tasks_are_listed_newest_first_in_pages_and_by_status(world, shop):
    world.destination(shop.config())
    api, done = world.api(), world.run()
    queued = [str(world.submit().id) for _ in range(3)]
    with mock.patch.object(task_routes, "PAGE_SIZE", 2):
        first = call(api, "GET", "/tasks").json()
        second = call(api, "GET", f"/tasks?before={first['next']}").json()
    assert [task["id"] for task in first["tasks"] + second["tasks"]] == [*reversed(queued), str(done.id)]
    assert second["next"] is None
    assert [task["id"] for task in call(api, "GET", "/tasks?status=completed").json()["tasks"]] == [str(done.id)]


def test_sending_can_be_paused_and_a_grant_revoked_twice(world, shop):
    world.destination(shop.config())
    api = world.api()
    call(api, "PUT", "/sending", {"paused": True})
    task = world.run()
    assert (call(api, "GET", "/sending").json(), shop.counts) == ({"paused": True}, (0, 0))
    assert [call(api, "POST", f"/grants/{task.grant_id}/revoke").json()["status"] for _ in "12"] == ["revoked"] * 2


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", f"/tasks/{NOBODY}", 404), ("GET", "/tasks/7", 404), ("GET", "/nothing", 404), ("DELETE", "/tasks", 405)],
)
def test_errors_outside_a_route_are_problem_details_too(world, method, path, status):
    response = call(world.api(), method, path)
    assert (response.status_code, response["Content-Type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
