from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from django.db import connection

from ledger import inputs
from ledger.errors import Conflict
from ledger.models import Grant, Operation, Task
from recovery.agent import control, loop, submitting
from recovery.engine.questions import follow_up
from tests.servers.shop import lost_answer, order, task_request, terms
from tests.world import fresh, operation, question, standing

BOB = "bob@acme.example"


@pytest.fixture(autouse=True)
def destination(world, shop):
    world.destination(shop.config())


def numbers(shop):
    return [int(effect.rpartition(b":")[2][:-1]) for effect in shop.effects]


def test_steps_run_in_order_and_stop_at_one_that_waits(world, shop):
    shop.plan(lost_answer())
    task = world.run(order(n=1), order(to=BOB, n=2), order(n=3))
    assert (task.status, task.worker, numbers(shop)) == ("waiting", None, [1])
    world.decide(task, "confirm")
    assert (fresh(task).status, numbers(shop)) == ("completed", [1, 2, 3])


def test_independent_steps_go_on_but_not_one_to_the_same_resource(world, shop):
    shop.plan(lost_answer())
    request = task_request(
        order(n=1), order(to=BOB, n=2), order(n=3), order(to=BOB, n=4), independent=True, keys="abcd"
    )
    request["steps"][3]["after"] = ["a", "b"]
    task, _ = submitting.submit(inputs.parse(submitting.NewTask, request), by=world.owner)
    world.work()
    assert numbers(shop) == [1, 2]
    assert (standing(task, 2), standing(task, 3)) == ("waiting not_started operation",) * 2
    world.decide(task, "confirm")
    assert (fresh(task).status, numbers(shop)) == ("completed", [1, 2, 3, 4])


def test_a_long_task_takes_turns_and_still_finishes(world, shop):
    task = world.submit(*(order(n=n) for n in range(4)))
    with mock.patch.object(loop, "_PASS_SECONDS", 0):
        loop.run(task.id, worker=world.worker.id)
        assert (numbers(shop), fresh(task).worker) == ([0], None)
        world.work()
    assert (fresh(task).status, numbers(shop)) == ("completed", [0, 1, 2, 3])


def test_a_repeated_message_does_nothing(world, shop):
    task = world.run()
    loop.run(task.id, worker=world.worker.id)
    assert (fresh(task).fence, shop.counts) == (task.fence, (1, 1))


def test_a_second_task_with_the_same_operation_links_to_it_and_waits(world, shop):
    shop.plan(lost_answer())
    first, second = world.run(keys=["k"]), world.run(keys=["k"])
    assert (operation(first), second.status) == (operation(second), "waiting")
    world.decide(first, "confirm")
    assert (fresh(second).status, shop.counts) == ("completed", (1, 1))


def test_the_same_key_with_other_arguments_is_a_conflict_that_stores_nothing(world):
    world.submit(order(text="one"), keys=["k"])
    with pytest.raises(Conflict, match=r"steps\.1\.key"):
        world.submit(order(), order(text="two"), keys=["new", "k"])
    assert (Task.objects.count(), Grant.objects.count(), Operation.objects.count()) == (1, 1, 1)


@pytest.mark.parametrize(("resources", "effects"), [(["*"], 1), ([], 0)])
def test_what_a_stopped_task_left_undone_is_run_by_the_next_under_its_own_grant(world, shop, resources, effects):
    first = world.submit(keys=["k"])
    second = world.submit(keys=["k"], grant=terms(resources=resources))
    loop.run(second.id, worker=world.worker.id)
    control.stop(task_id=first.id, by=world.owner)
    world.work()
    assert (operation(first).task, len(shop.effects)) == (second, effects)
    assert (fresh(first.grant).operations_used, fresh(second.grant).operations_used) == (0, effects)


def test_tasks_submitted_at_the_same_moment_share_their_operations(world, shop):
    same = task_request(order(), order(), keys=["a", "b"])
    requests = [same] * 4 + [task_request(order(), order(), keys=keys) for keys in (["a", "b"], ["b", "a"]) * 2]

    def submit(request):
        try:
            return submitting.submit(inputs.parse(submitting.NewTask, request), by=world.owner)[1]
        finally:
            connection.close()

    with ThreadPoolExecutor(len(requests)) as pool:
        assert sum(pool.map(submit, requests)) == 5
    world.work()
    assert ({task.status for task in Task.objects.all()}, shop.counts) == ({"completed"}, (2, 2))


def test_denying_one_step_stops_the_task_and_reopening_it_brings_the_others_back(world, shop):
    task = world.run(order(n=1), order(to=BOB, n=2), independent=True, grant=terms(ask_first=True))
    world.decide(task, "deny")
    assert (fresh(task).status, question(task, 1)) == ("stopped", None)
    follow_up.reopen(operation_id=operation(task).id, by=world.owner)
    world.work()
    world.decide(task, "approve", step=1)
    assert numbers(shop) == [2]


def test_stopping_in_mid_send_still_saves_the_answer_and_sends_no_more(world, shop):
    task = world.submit(order(n=1), order(n=2))
    sender = world.begin(task).send()
    control.stop(task_id=task.id, by=world.owner)
    world.work()
    sender.record().kill()
    world.wait(minutes=1)
    assert (standing(task), operation(task).open, numbers(shop)) == ("stopped recorded applied", False, [1])


def test_a_finished_task_cannot_be_stopped(world):
    with pytest.raises(Conflict, match="already completed"):
        control.stop(task_id=world.run().id, by=world.owner)


def test_a_pause_holds_every_send_while_lookups_go_on(world, shop):
    world.destination(shop.config(lookup=True), name="searchable")
    interrupted = world.submit(order(n=1), destination="searchable")
    sender = world.begin(interrupted).send()
    control.set_paused(paused=True, by=world.owner)
    sender.kill()
    held = world.run(order(n=2))
    world.wait(hours=2)
    assert (fresh(interrupted).status, standing(held), numbers(shop)) == ("completed", "waiting not_started", [1])

    control.set_paused(paused=False, by=world.owner)
    world.work()
    assert (fresh(held).status, numbers(shop)) == ("completed", [1, 2])


def test_an_unknown_operation_that_a_task_only_links_to_holds_up_its_reworded_twin_too(world, shop):
    shop.plan(lost_answer())
    first = world.run(order(n=1), keys=["k"])
    second = world.run(order(n=1), order(n=2), keys=["k", "reworded"], independent=True)
    assert (standing(second, 1), numbers(shop)) == ("waiting not_started operation", [1])
    world.decide(first, "confirm")
    assert (fresh(second).status, numbers(shop)) == ("completed", [1, 2])
