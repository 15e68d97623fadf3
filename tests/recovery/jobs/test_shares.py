"""One destination, model or agent may tie up only its share of a process."""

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
