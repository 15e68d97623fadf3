"""One destination, model or agent may tie up only its share of a process."""

import json
from unittest import mock

from recovery.runtime import shares
from tests.servers.shop import order, task_request
from tests.world import ending, fresh, standing


def test_tasks_beyond_a_destinations_share_hold_nothing_and_go_in_turn_while_others_pass(world, shop):
    slow = world.destination(shop.config())
    world.destination(shop.config(), name="other")
    with mock.patch.object(shares.sends, "size", 1):
        with shares.sends.taken(slow.id):
            held_up = [world.run(order(to=f"{name}@acme.example")) for name in "ab"]
            request = task_request(order())
            request["steps"][0]["destination"] = request["grant"]["allow"][0]["destination"] = "other"
            assert standing(world.start(request)) == "completed recorded applied"
            assert ([fresh(task).worker for task in held_up], shop.counts) == ([None, None], (1, 1))
        world.work()
    assert ([ending(task) for task in held_up], shop.counts) == (["completed"] * 2, (3, 3))


def test_a_task_that_was_turned_away_asks_again_if_nobody_wakes_it(world, shop):
    world.destination(shop.config())
    with mock.patch.object(shares.agents, "size", 0):
        task = world.run()
    assert shop.counts == (0, 0)
    world.wait(seconds=11)
    assert standing(task) == "completed recorded applied"


def test_a_write_that_waits_for_its_share_is_not_passed_by_a_later_one_that_finds_room(world, shop):
    world.destination(shop.config())
    grant = world.standing_grant()
    with mock.patch.object(shares.sends, "size", 0):
        world.run(order(lamp="on"), standing_grant=grant)
        outside = world.run(order(to="eve@evil.example"), standing_grant=grant)
    assert standing(outside) == "waiting not_started authority"
    world.run(order(lamp="off"), standing_grant=grant)
    world.wait(minutes=1)
    assert [json.loads(each)["lamp"] for each in shop.effects] == ["on", "off"]
