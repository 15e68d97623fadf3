import re

import pytest

from ledger.tasks import MAX_TAKEOVERS, Claim, Superseded
from recovery.agent import control, loop, takeover
from recovery.agent.models import Result
from recovery.engine.operations import sending
from recovery.engine.reconcile import lookups
from tests.servers.shop import Reply, order
from tests.world import Sender, everything_stored, freeze, fresh, kill, operation, standing

CASES = 8
# By where the worker had got to: the mark of the result that a takeover stores, and whether it has the body.
AFTER_TAKEOVER = {
    "never begun": None,
    "begun with no answer": ("unknown", False),
    "confirmed": ("", True),
    "saved but unconfirmed": ("unconfirmed", True),
}


def hold_at(world, shop, point, body):
    """Returns a task whose live worker has got to that point, and has yet to write the task's history."""
    task, worker = world.submit(order(text=body[::-1])), world.new_worker()
    if point == "never begun":
        assert loop.take_up(task.id, worker.id)
        return task, worker
    shop.plan(Reply(body=body.encode()))
    sender = Sender(worker, task).send()
    if point != "begun with no answer":
        sender.record()
    if point == "confirmed":
        lookups.look_up(sending.begin(operation(task).id, sender.claim).situation, by_task=task.id)
    return task, worker


def read(world_clients, task):
    api, browser = world_clients
    for client, path in (api, "/api/v1/tasks"), (browser, "/tasks"):
        assert client.get(f"{path}/{task.id}").status_code == 200
    assert api.get(f"/api/v1/operations/{operation(task).id}").status_code == 200
    assert browser.get("/").status_code == 200


@pytest.mark.parametrize("case", range(CASES))
@pytest.mark.parametrize("opening", ["takeover", "reading"])
@pytest.mark.parametrize("point", AFTER_TAKEOVER)
def test_only_a_takeover_adds_to_the_history_and_only_once(world, shop, point, opening, case):
    """4 states, 2 ways of opening, 8 cases of each. The cases vary the text, and how the worker is lost."""
    world.destination(shop.config(lookup=True))
    body = ["receipt", "reçu", "領収書", "<b>إيصال</b>"][case % 4] + f" {case}"
    task, worker = hold_at(world, shop, point, body)
    clients = world.api(), world.browser()
    sent = shop.counts

    def open_it():
        if opening == "takeover":
            takeover.take_over(task.id)
        else:
            read(clients, task)

    if opening == "takeover":
        (kill if case < CASES // 2 else freeze)(worker)
    before = everything_stored()
    open_it()
    once = everything_stored()

    results = [(result.mark, result.body) for result in Result.objects.filter(step__task=task)]
    if opening == "reading":
        assert (results, once) == ([], before)
    elif AFTER_TAKEOVER[point] is None:
        assert results == []
    else:
        mark, has_body = AFTER_TAKEOVER[point]
        assert results == [(mark, body if has_body else "")]
        page = clients[1].get(f"/tasks/{task.id}").text
        assert re.findall('data-mark="(.*?)"', page) == ([mark] if mark else [])
        assert (body.replace("<", "&lt;").replace(">", "&gt;") in page) == has_body

    open_it()
    assert everything_stored() == once
    assert shop.counts == sent


def test_reading_beside_a_dead_worker_recovers_nothing_either(world, shop):
    world.destination(shop.config())
    task, clients = world.submit(), (world.api(), world.browser())
    world.begin(task).kill()
    before = everything_stored()
    read(clients, task)
    assert everything_stored() == before
    assert clients[0].get(f"/api/v1/tasks/{task.id}").json()["operations"][0]["running"] is False


def test_a_live_worker_is_not_taken_over(world, shop):
    world.destination(shop.config())
    task = world.submit()
    world.begin(task)
    before = everything_stored()
    assert takeover.take_over(task.id) == []
    assert everything_stored() == before


def test_a_sender_that_is_stuck_long_past_its_deadline_is_taken_over_though_its_heart_beats(world, shop):
    world.destination(shop.config())
    task = world.submit()
    world.begin(task)
    world.wait(minutes=1)
    assert standing(task) == "waiting unknown decision"


def test_a_worker_that_lost_its_task_can_begin_nothing(world, shop):
    world.destination(shop.config())
    task, worker = world.submit(), world.new_worker()
    claim = Claim.of(loop.take_up(task.id, worker.id))
    freeze(worker)
    takeover.take_over(task.id)
    with pytest.raises(Superseded):
        sending.advance(operation(task), claim)
    assert shop.counts == (0, 0)


def test_a_task_that_keeps_killing_its_worker_is_parked_and_shown_until_an_owner_resumes_it(world, shop):
    world.destination(shop.config())
    task = world.submit()
    for _ in range(MAX_TAKEOVERS):
        worker = world.new_worker()
        assert loop.take_up(task.id, worker.id)
        kill(worker)
        world.recover()
    world.wait(hours=1)
    assert (fresh(task).parked, standing(task), shop.counts) == (True, "waiting not_started", (0, 0))
    assert "On hold:" in world.browser().get("/").text

    control.resume(task_id=task.id, by=world.owner)
    world.work()
    assert (standing(task), shop.counts) == ("completed recorded applied", (1, 1))
