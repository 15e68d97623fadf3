import pytest

from ledger.errors import Invalid
from recovery.agent import checks
from recovery.agent.dialogue import actions
from recovery.runtime import bounded
from tests.reporting import ANA, BOB, model_task, received, report_task, send, send_report, write
from tests.servers.model import call, calls, done
from tests.world import ending, question, standing

TOTAL = {"type": "object", "required": ["total"], "properties": {"total": {"type": "number", "maximum": 200}}}


@pytest.mark.parametrize(
    ("check", "wrong", "why", "right"),
    [
        ({"kind": "contains", "text": "Σ 200"}, "σ 200", "that text is not in it", "a\nΣ 200."),
        ({"kind": "matches", "pattern": r"(?m)^Total: \d+$"}, "Total: many", "no part of it matches", "a\nTotal: 5\nb"),
        ({"kind": "matches", "pattern": "^(a+)+$"}, "a" * 60 + "b", "no part of it matches", "aa"),
        ({"kind": "fits", "json_schema": TOTAL}, "```json\n{}\n```", "is not valid JSON", '{"total": 200}'),
        ({"kind": "fits", "json_schema": TOTAL}, '{"total": 200.0000000000000001}', "at /total", '{"total": 1.5}'),
    ],
)
def test_a_check_of_an_artifact_judges_its_latest_version(desk, model, check, wrong, why, right):
    model.plan(calls(write(right)), calls(write(wrong)))
    task = desk.start(model_task(checks=[check | {"artifact": "report.md"}]))
    assert ["failing_checks" in result for result in model.results()] == [False, True]
    assert (ending(task), why in task.reason) == ("failed model", True)


def test_an_artifact_can_be_written_in_parts(desk, model):
    model.plan(calls(write("one "), write("two", append="true")))
    check = {"kind": "contains", "artifact": "report.md", "text": "one two"}
    assert ending(desk.start(model_task(checks=[check]))) == "completed"


def test_a_check_counts_only_the_actions_that_it_names(desk, model):
    model.plan(calls(send(n=1), send(BOB)))
    task = desk.start(model_task(checks=[{"kind": "applied", "destination": "shop", "resource": ANA, "count": 2}]))
    assert "only 1 so far" in task.reason


def test_what_must_be_confirmed_and_cannot_be_looked_up_goes_to_a_person_and_is_not_sent_again(desk, shop, model):
    model.plan(calls(send()))
    task = desk.start(model_task(checks=[{"kind": "confirmed", "destination": "shop"}]))
    assert (standing(task), question(task).reason) == ("waiting recorded applied decision", "unverified")
    desk.decide(task, "confirm")
    assert (standing(task), shop.counts) == ("completed confirmed applied", (1, 1))
    assert "checks fail" not in str(model.requests)


def test_fixed_steps_wait_for_a_confirmation_that_a_check_wants(desk, shop):
    desk.reconfigure(shop.config(lookup=True, settle=None))
    shop.lookup_reply = 404, {}
    task = desk.run(checks=[{"kind": "confirmed", "destination": "shop"}])
    assert standing(task) == "waiting recorded applied destination"
    desk.wait(minutes=90)
    assert question(task).reason == "unverified"
    shop.lookup_reply = None
    desk.wait(hours=1)
    assert standing(task) == "completed confirmed applied"


def test_a_report_is_not_sent_while_it_fails_a_check_or_its_rewrite_has_failed(desk, shop, model):
    botched = call("write_artifact", name="report.md", content="Total: 250")
    model.plan(
        calls(write("No idea"), send_report()), calls(write()), calls(botched, send_report()), calls(send_report())
    )
    task = desk.start(report_task())
    assert ["cannot be sent while it fails" in model.results()[1], "old text" in model.results()[4]] == [True, True]
    assert (ending(task), received(shop)) == ("completed", [{"to": ANA, "report": "Total: 200"}])


def test_a_check_can_insist_that_an_action_carries_the_artifact(desk, model):
    model.plan(calls(write(), send(report="report.md")), done(), calls(send(BOB, report='{"$artifact": "report.md"}')))
    task = desk.start(model_task(checks=[{"kind": "applied", "destination": "shop", "carrying": "report.md"}]))
    assert "carrying the artifact report.md" in model.told(2)
    assert ending(task) == "completed"


def test_a_schema_that_is_too_costly_to_compile_is_refused(desk, model, monkeypatch):
    monkeypatch.setattr(checks, "_COMPILING", bounded.Limits(seconds=30, megabytes=128, at_once=1))
    schema = {"properties": {f"p{n}": {"pattern": rf"\p{{L}}{{150}}x{n}"} for n in range(200)}}
    with pytest.raises(Invalid, match="checks: their patterns and schemas need more than 128 MB of memory"):
        desk.start(model_task(checks=[{"kind": "fits", "artifact": "report.md", "json_schema": schema}]))


def test_a_stored_schema_that_is_too_costly_to_apply_fails_its_check(desk, model, monkeypatch):
    monkeypatch.setattr(checks, "_TESTING", bounded.Limits(seconds=1, megabytes=768, at_once=1))
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(50)}
    schema = {"$defs": doubling | {"d50": {"type": "object"}}, "$ref": "#/$defs/d0"}
    model.plan(calls(write("{}")))
    task = desk.start(model_task(checks=[{"kind": "fits", "artifact": "report.md", "json_schema": schema}]))
    assert (ending(task), "could not be tested" in task.reason) == ("failed model", True)


def test_an_artifact_counts_each_time_that_an_action_names_it(desk, shop, model, monkeypatch):
    monkeypatch.setattr(actions, "MAX_CARRIED", 25)
    model.plan(calls(write("0123456789"), send(copies=[{"$artifact": "report.md"}] * 3)))
    desk.start(model_task())
    assert ("MiB of artifacts" in model.results()[1], received(shop)) == (True, [])
