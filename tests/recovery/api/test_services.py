"""Listing, renaming and switching destinations and models."""

import pytest

from tests.servers.shop import payment, terms
from tests.world import call, everything_stored, operation

SECRET = "s3cret-0123456789-abcdef"


def test_a_destination_is_named_titled_listed_and_switched(world, shop):
    owner, config = world.api(), shop.config(money=True, title="Refund of {amount}", secret_headers={"X-Key": SECRET})
    new = {"name": "shop", "display_name": "Возвраты", "kind": "http", "config": config}
    assert call(owner, "POST", "/destinations", new).status_code == 201
    assert call(owner, "PATCH", "/destinations/shop", {"status": "off"}).status_code == 200
    task = world.run(payment("120.00"), grant=terms(max_amount={"USD": "1000"}))
    expected = {"name": "shop", "display_name": "Возвраты", "status": "off", "last_test": None, "kind": "http"}
    expected |= {"version": 1, "titles": {"send": "Refund of {amount}"}, "open_operations": 1}
    assert (call(owner, "GET", "/destinations").json(), shop.counts) == ({"destinations": [expected]}, (0, 0))
    assert operation(task).title == "Refund of 120.00 USD (ana@acme.example)"
    call(owner, "PATCH", "/destinations/shop", {"status": "on"})
    world.work()
    assert shop.counts == (1, 1)


def test_a_model_is_listed_with_its_failed_test_and_without_its_address(world, model):
    owner = world.api()
    call(owner, "POST", "/models", model.config(name="local", api_key=SECRET))
    world.browser().post("/settings/models/local/test")
    call(owner, "PATCH", "/models/local", {"status": "archived", "display_name": "Old one"})
    listed = call(owner, "GET", "/models")
    (found,) = listed.json()["models"]
    assert (found["display_name"], found["status"], found["last_test"]["works"]) == ("Old one", "archived", False)
    assert (SECRET in listed.text, model.url in listed.text) == (False, False)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "field"),
    [
        ("PATCH", "/destinations/shop", {"status": "paused"}, 422, "status"),
        ("PATCH", "/destinations/shop", {"name": "new"}, 422, "name"),
        ("PATCH", "/destinations/shop", {"display_name": "x" * 61, "status": "off"}, 422, "display_name"),
        ("PATCH", "/destinations/shop", {"display_name": "TOOL"}, 409, "display_name"),
        ("PATCH", "/models/none", {"status": "off"}, 404, None),
        ("PUT", "/destinations/tool", {"config": {"title": "Pay {amount}"}}, 422, "config.title"),
        ("POST", "/destinations", {"name": "a", "kind": "agent", "config": {"title": []}}, 422, "config.title"),
    ],
)
def test_a_mistake_names_its_field_and_changes_nothing(world, shop, method, path, body, status, field):
    world.destination(shop.config())
    world.destination({}, name="tool", kind="agent")
    owner = world.api()
    before = everything_stored()
    answer = call(owner, method, path, body)
    assert (answer.status_code, answer.json().get("field"), everything_stored()) == (status, field, before)
