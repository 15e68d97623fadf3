"""Work that comes to wait at the very moment that its obstacle goes must still be woken."""

from concurrent.futures import ThreadPoolExecutor, wait
from unittest import mock

import pytest
from django.db import connection, transaction

from ledger.models.services import Availability
from recovery.agent import control, loop
from recovery.engine import destinations
from recovery.engine.reconcile import ordering, review
from tests.servers.shop import order
from tests.world import standing


def on_its_own_connection(work):
    try:
        return work()
    finally:
        connection.close()


@pytest.mark.parametrize(("module", "name"), [(ordering, "unknown_ahead"), (review, "_wait")], ids=["seen", "noted"])
def test_an_answer_that_is_recorded_once_its_operation_has_been_found_in_the_way(world, shop, module, name):
    def then_record(*arguments, **options):
        found = original(*arguments, **options)
        if connection.in_atomic_block and not recording:
            recording.append(threads.submit(on_its_own_connection, sender.record))
            wait(recording, timeout=1)  # unless it has to wait for our locks
        return found

    world.destination(shop.config())
    grant, original, recording = world.standing_grant(), getattr(module, name), []
    sender = world.begin(world.submit(standing_grant=grant)).send()
    task = world.submit(order(n=2), standing_grant=grant)
    with ThreadPoolExecutor() as threads, mock.patch.object(module, name, then_record):
        loop.run(task.id, worker=world.worker.id)
    recording[0].result()
    world.work()
    assert (standing(task), shop.counts) == ("completed recorded applied", (2, 2))


def pause(world, _, *, on):
    control.set_paused(paused=not on, by=world.owner)


def switch(world, destination, *, on):
    destinations.set_status(destination, Availability.ON if on else Availability.OFF, by=world.owner)


@pytest.mark.parametrize("turn", [pause, switch])
def test_a_task_that_comes_just_before_sending_is_back_on(world, shop, turn):
    destination, grant = world.destination(shop.config()), world.standing_grant()
    turn(world, destination, on=False)
    with ThreadPoolExecutor() as threads, transaction.atomic():
        turn(world, destination, on=True)
        task = threads.submit(on_its_own_connection, lambda: world.run(standing_grant=grant)).result()
        assert shop.counts == (0, 0)
    world.work()
    assert (standing(task), shop.counts) == ("completed recorded applied", (1, 1))
