import ast
from pathlib import Path
from unittest import mock

import pytest
from django.db import OperationalError, connection, transaction

import recovery
from capyweb import log_lines
from ledger import proposals
from ledger.errors import Conflict
from ledger.models import DestinationVersion, Event, Evidence
from recovery.agent import control
from recovery.connectors.http.connector import HttpConnector
from recovery.engine import grants
from recovery.engine.operations import proposing, sending
from tests.servers.shop import Reply, order, terms
from tests.world import fresh, operation, question, standing

BETWEEN_BEGIN_AND_SEND = {
    "the grant is revoked": lambda world, task, sender: grants.revoke(grant_id=task.grant_id, by=world.owner),
    "the task is stopped": lambda world, task, sender: control.stop(task_id=task.id, by=world.owner),
    "sending is paused": lambda world, task, sender: control.set_paused(paused=True, by=world.owner),
    "the deadline passes": lambda world, task, sender: world.skip(seconds=11),
    "the presence lock is lost": lambda world, task, sender: sender.kill(),
    "the task is taken over": lambda world, task, sender: (sender.freeze(), world.recover()),
    "it is denied": lambda world, task, sender: (sender.freeze(), world.work(), world.decide(task, "deny")),
}


@pytest.mark.parametrize("event", BETWEEN_BEGIN_AND_SEND)
def test_the_last_check_stops_the_send_if(world, shop, event):
    world.destination(shop.config())
    task = world.submit()
    sender = world.begin(task)
    BETWEEN_BEGIN_AND_SEND[event](world, task, sender)
    sender.send().record()
    assert (operation(task).state, shop.counts) == ("not_started", (0, 0))
    assert fresh(task.grant).operations_used == 0


def test_a_last_check_that_cannot_reach_the_database_sends_nothing(world, shop):
    world.destination(shop.config())
    task = world.submit()
    sender = world.begin(task)
    with pytest.raises(OperationalError), connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    sender.send().record()
    assert (operation(task).state, shop.counts) == ("not_started", (0, 0))


def test_a_replay_is_held_back_when_the_first_attempts_answer_has_just_come_in(world, shop):
    world.destination(shop.config(window=86400))
    task = world.submit()
    first = world.begin(task).send()
    first.freeze()
    world.recover()
    second = world.begin(task)
    first.record()
    second.send().record()
    assert (operation(task).outcome, shop.counts) == ("applied", (1, 1))


def test_recording_an_answer_twice_stores_it_once(world, shop):
    world.destination(shop.config())
    world.begin(world.submit()).send().record().record()
    assert Evidence.objects.count() == 1


def test_the_attempt_is_committed_and_no_transaction_is_open_while_it_is_sent(world, shop):
    world.destination(shop.config())
    task, seen, real_send = world.submit(), [], HttpConnector.send

    def send(*arguments):
        seen.append((connection.in_atomic_block, operation(task).state, operation(task).attempts.count()))
        return real_send(*arguments)

    with mock.patch.object(HttpConnector, "send", send):
        world.work()
    assert seen == [(False, "unknown", 1)]


def test_anything_unforeseen_is_unknown_and_its_message_is_kept_out_of_the_log(world, shop, caplog):
    world.destination(shop.config())
    caplog.handler.setFormatter(log_lines.Json())
    secret = "hunter2"
    with mock.patch.object(HttpConnector, "send", side_effect=ValueError(secret)):
        task = world.run()
    assert standing(task) == "waiting unknown decision"
    assert "ValueError" in caplog.text
    assert secret not in caplog.text


def test_neither_secrets_nor_bodies_reach_the_events_and_secrets_are_stored_nowhere_in_the_clear(world, shop):
    world.destination(shop.config(secret_headers={"Authorization": "Bearer sk_live/1234"}))
    shop.plan(Reply(body=rb'{"you sent": "Bearer sk_live/1234", "or": "sk_live\/1234"}'))
    world.run(order(text="For your eyes only"))
    assert "sk_live" not in Evidence.objects.get().text
    assert "sk_live" not in str(list(DestinationVersion.objects.values()))
    events = str(list(Event.objects.values()))
    assert "sk_live" not in events
    assert "your eyes" not in events


def test_one_function_alone_calls_a_connectors_send():
    callers = [
        path.name
        for path in Path(recovery.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr == "send"
        and not {"connectors", "notify", "web"} & set(path.parts[-3:])
    ]
    assert callers == [Path(sending.__file__).name]


def test_an_operations_id_follows_from_the_instance_the_destination_and_the_key(world, shop):
    destination, other = world.destination(shop.config()), world.destination(shop.config(), name="other")
    task = world.submit(keys=["invoice-7"])
    assert operation(task).id == proposals.operation_id(destination, "invoice-7")
    assert operation(task).id not in (
        proposals.operation_id(other, "invoice-7"),
        proposals.operation_id(destination, "8"),
    )


def propose_again(task, **arguments):
    with transaction.atomic():
        proposal = proposing.prepare(destination="shop", key="k", action="send", arguments=order(**arguments))
        proposing.propose(task, proposal)


def test_a_tasks_operations_are_dated_in_the_order_of_its_steps(world, shop):
    world.destination(shop.config())
    keys = list("abcdefghij")
    task = world.submit(*[order()] * len(keys), keys=keys)
    assert [each.key for each in task.operations.order_by("created_at", "id")] == keys


def test_a_task_may_correct_its_own_operation_until_it_starts_and_must_then_ask_again(world, shop):
    world.destination(shop.config())
    task = world.run(order(text="draft"), keys=["k"], grant=terms(ask_first=True))
    asked = question(task)
    propose_again(task, text="final")
    assert fresh(asked).withdrawn_because

    world.work()
    world.decide(task, "approve")
    assert shop.effects == [b'{"to":"ana@acme.example","text":"final"}']
    with pytest.raises(Conflict):
        propose_again(task, text="too late")
