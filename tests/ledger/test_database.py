"""What PostgreSQL itself refuses, whatever the code does."""

import pytest
from django.db import IntegrityError, InternalError, connection
from django.db.migrations.loader import MigrationLoader

from ledger.models import Event, Operation
from recovery.agent import reading


@pytest.mark.parametrize("table", ["event", "evidence", "movement", "grantversion", "destinationversion"])
@pytest.mark.parametrize("statement", ["UPDATE {} SET id = id", "DELETE FROM {}", "TRUNCATE {} CASCADE"])
def test_the_record_is_append_only(world, shop, table, statement):
    world.destination(shop.config())
    world.run()
    with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
        cursor.execute(statement.format(f"ledger_{table}"))


@pytest.mark.parametrize("table", ["turn", "sourceversion", "artifactversion", "endpointversion", "interruption"])
def test_a_models_history_is_append_only(world, table):
    with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
        cursor.execute(f"UPDATE recovery_{table} SET id = id")


@pytest.mark.parametrize("table", ["cost", "price"])
def test_costs_and_prices_are_append_only(world, table):
    with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
        cursor.execute(f"UPDATE ledger_{table} SET id = id")


def test_nothing_is_confirmed_without_a_basis(world, shop):
    world.destination(shop.config())
    world.submit()
    with pytest.raises(IntegrityError, match="outcome_fits_state"):
        Operation.objects.update(state="confirmed", outcome="applied")


def test_an_operation_has_one_attempt_in_flight_at_most(world, shop):
    world.destination(shop.config())
    second = world.begin(world.submit()).begun.operation.attempts.get()
    second.pk, second.number = None, 2
    with pytest.raises(IntegrityError, match="one_attempt_in_flight"):
        second.save()


def test_a_reader_cannot_write(world):
    with pytest.raises(InternalError, match="read-only"), reading.snapshot():
        Event.objects.create(name="written.by_a_page")


def test_each_change_of_state_has_its_event(world, shop):
    world.destination(shop.config(lookup=True))
    world.kill_in_mid_send(world.submit(), after_effect=False)
    world.wait(seconds=20)
    states = [event.data["state"] for event in Event.objects.filter(data__has_key="state")]
    changes = [state for state, before in zip(states, ["", *states], strict=False) if state != before]
    assert changes == ["unknown", "not_started", "unknown", "recorded", "confirmed"]


def test_no_migration_of_the_ledger_depends_on_recovery():
    graph = MigrationLoader(None).graph
    (latest,) = graph.leaf_nodes("ledger")
    assert {app for app, _ in graph.forwards_plan(latest)} == {"ledger"}
