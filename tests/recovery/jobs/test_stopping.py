"""A worker that is asked to stop. `test_crashes.py` sends the real signals."""

import pytest

from ledger.models import Event
from recovery.agent import loop
from recovery.runtime import stopping
from tests.reporting import report_task, reporter
from tests.servers.model import done
from tests.servers.shop import lost_answer, order, refusal
from tests.world import ending, fresh, question, standing


@pytest.fixture(autouse=True)
def restart():
    def start_again():
        stopping._whole_worker[0] = 0

    yield start_again
    start_again()


def stop_at_the_first_request(shop, monkeypatch):
    class Requests(list):
        def append(self, body):
            if not self:
                stopping.ask()
            super().append(body)

    monkeypatch.setattr(shop, "requests", Requests())


def test_it_records_the_send_in_flight_and_hands_the_task_back(world, shop, monkeypatch, restart):
    world.destination(shop.config())
    task = world.submit(order(n=1), order(n=2))
    stop_at_the_first_request(shop, monkeypatch)
    loop.run(task.id, worker=world.worker.id)
    loop.run(task.id, worker=world.worker.id)  # a message that it had already been handed
    assert (standing(task), fresh(task).worker, shop.counts) == ("waiting recorded applied", None, (1, 1))

    restart()
    world.work()
    assert (ending(task), shop.counts, task.interruptions.count()) == ("completed", (2, 2), 0)


@pytest.mark.parametrize("reply", [lost_answer, lambda: refusal(429)])
def test_it_leaves_a_retry_to_the_next_worker(world, shop, monkeypatch, restart, reply):
    world.destination(shop.config(window=86400))
    shop.plan(reply())
    task = world.submit()
    stop_at_the_first_request(shop, monkeypatch)
    loop.run(task.id, worker=world.worker.id)
    assert len(shop.requests) == 1

    restart()
    world.wait(seconds=5)
    assert (ending(task), shop.counts, question(task)) == ("completed", (2, 1), None)


def test_it_abandons_a_slow_model_and_that_is_no_failure(world, shop, model, restart):
    world.destination(shop.config())
    world.model(model.config())
    model.policy = reporter
    model.plan(lambda _: stopping.ask() or done(held=True))
    task = world.enter(report_task())
    loop.run(task.id, worker=world.worker.id)
    assert (fresh(task).worker, fresh(task).plan.failures, task.turns.count()) == (None, 0, 0)

    restart()
    world.work()
    assert (ending(task), shop.counts, task.interruptions.count()) == ("completed", (1, 1), 0)
    assert not Event.objects.filter(name="model.failed").exists()
