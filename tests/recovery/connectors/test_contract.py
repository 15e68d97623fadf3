"""What every connector must do, tried against a real destination of its kind."""

import time
from collections.abc import Iterator

import psutil
import pytest

from ledger import exact_json
from recovery.connectors.registry import KINDS
from recovery.connectors.results import Absent, CannotTell, NotSent
from tests.recovery.connectors.calls import BRIEF, Operation, connect, field_at_fault, halt, verdict
from tests.recovery.connectors.harnesses import HARNESSES, SECRET, Harness

TEXT = "The confidential figures."
SENT_BY_US = [kind for kind, connector in KINDS.items() if not connector.sent_by_agent]


@pytest.fixture(params=SENT_BY_US)
def kind(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def harness(kind: str, request: pytest.FixtureRequest) -> Iterator[Harness]:
    yield from HARNESSES[kind](request)


@pytest.fixture
def operation(kind: str, harness: Harness) -> Operation:
    return Operation(connect(kind, harness.config), harness.arguments(TEXT))


def test_every_kind_has_a_harness() -> None:
    assert HARNESSES.keys() == set(SENT_BY_US)


def test_preparing_names_the_resources_and_has_no_effect(harness: Harness, operation: Operation) -> None:
    assert operation.prepared.resources == harness.resources
    assert TEXT not in operation.prepared.summary
    assert harness.arrived() == []


def test_a_send_has_one_effect_which_lookups_find_and_leave_alone(harness: Harness, operation: Operation) -> None:
    answer = operation.send()
    assert verdict(answer) == "Answered applied"
    assert verdict(operation.look_up(answer.body)) == "Found applied"
    assert verdict(operation.look_up(None)) == "Found applied"
    assert harness.arrived() == [TEXT]


def test_text_in_any_script_arrives_unchanged(kind: str, harness: Harness) -> None:
    text = "Résumé e\u0301 報告 تقرير 🦫\n.\n..\nFrom me \t\n\u2028\x85\x0b\x0c\0=?utf-8?q?x?=\rend " + "長" * 3000
    text = harness.fitted(text)
    Operation(connect(kind, harness.config), harness.arguments(text)).send()
    assert harness.arrived() == [text]


def test_the_last_check_comes_once_and_before_the_effect(harness: Harness, operation: Operation) -> None:
    seen = []
    operation.send(lambda left_out="": seen.append((left_out, harness.arrived())))
    assert seen == [("", [])]


def test_a_halted_send_has_no_effect_and_can_be_tried_again(harness: Harness, operation: Operation) -> None:
    assert verdict(operation.send(halt)) == "NotSent"
    assert harness.arrived() == []
    assert verdict(operation.send()) == "Answered applied"
    assert harness.arrived() == [TEXT]


def test_a_sender_that_wakes_after_its_deadline_sends_nothing(harness: Harness, operation: Operation) -> None:
    assert verdict(operation.send(lambda left_out="": time.sleep(BRIEF), within=BRIEF)) == "NotSent"
    assert verdict(operation.send(within=-1)) == "NotSent"
    assert harness.arrived() == []


def test_a_miss_is_absent_only_where_a_settle_time_is_declared(operation: Operation) -> None:
    miss = operation.look_up()
    assert isinstance(miss, CannotTell if operation.connector.traits.settle is None else Absent)
    assert "failed" not in verdict(miss)


def test_an_unreachable_destination_is_not_sent_to_and_proves_nothing(kind: str, harness: Harness) -> None:
    operation = Operation(connect(kind, harness.unreachable), harness.arguments(TEXT))
    assert isinstance(operation.send(), NotSent)
    assert verdict(operation.look_up()) == "CannotTell failed"


def test_the_account_follows_where_the_settings_point(kind: str, harness: Harness) -> None:
    account = connect(kind, harness.config).traits.account
    assert connect(kind, harness.config | {"timeout_seconds": 7.5}).traits.account == account
    assert connect(kind, harness.unreachable).traits.account != account


def test_nothing_that_is_stored_in_the_clear_holds_a_secret(harness: Harness, operation: Operation) -> None:
    connector = operation.connector
    description = connector.describe(operation_id=operation.id, action=operation.action, arguments=operation.arguments)
    assert description.reference
    assert SECRET not in repr([operation.prepared, description, connector.traits])
    assert (SECRET in connector.secrets) == (SECRET in repr(harness.config))


def test_a_model_is_told_of_no_secret_and_the_same_call_is_the_same_action(
    harness: Harness, operation: Operation
) -> None:
    connector, action = operation.connector, operation.action
    tool = connector.tool(action)
    assert SECRET not in repr(tool)
    assert set(tool.required) <= set(tool.properties) & set(operation.arguments)
    filled = connector.fill_in(action, dict(reversed(operation.arguments.items())), pytest.fail)
    identities = [connector.identify(action, arguments) for arguments in (filled, operation.arguments)]
    assert exact_json.digest(identities[0].value) == exact_json.digest(identities[1].value)


def test_a_probe_tells_working_settings_from_broken_ones_and_has_no_effect(kind: str, harness: Harness) -> None:
    found = [connect(kind, each).probe(time.monotonic() + 30) for each in (harness.config, harness.unreachable)]
    assert [each.works for each in found] == [True, False]
    assert (SECRET in repr(found), harness.arrived()) == (False, [])


def test_bad_input_is_refused_by_name(kind: str, harness: Harness) -> None:
    assert field_at_fault(connect, kind, harness.config | {"colour": "red"}) == "colour"
    for timeout in 0, -1, True, "30", None, 10**400:
        assert field_at_fault(connect, kind, harness.config | {"timeout_seconds": timeout}) == "timeout_seconds"
    assert field_at_fault(connect, kind, {})
    assert field_at_fault(Operation, connect(kind, harness.config), {})


def test_no_descriptor_is_left_open(operation: Operation) -> None:
    process = psutil.Process()
    before = process.num_fds()
    operation.send(halt)
    operation.send()
    operation.look_up()
    patience = time.monotonic() + 10  # the destination's ends are in this process too, and close in their own time
    while process.num_fds() > before and time.monotonic() < patience:
        time.sleep(0.01)
    assert process.num_fds() <= before
