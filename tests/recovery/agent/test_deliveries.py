"""Which version of an artifact went out, and what a task may then claim."""

import pytest

from ledger.models import Task
from recovery.agent import control, reading
from tests.pages import words
from tests.reporting import ANA, BOB, model_task, read, received, report_task, send, send_report, write
from tests.servers.model import calls, done
from tests.servers.shop import terms
from tests.world import call, ending, fresh

CONTAINS = {"kind": "contains", "artifact": "report.md", "text": "Total: "}
CARRYING = {"kind": "applied", "destination": "shop", "carrying": "report.md"}
FIRST = {"to": ANA, "report": "Total: 200"}
WENT, TOLD = "Action 1 sent version 1 of report.md", "Step 1 sent version 1 of report.md"


@pytest.fixture(autouse=True)
def lookup(desk, shop):
    desk.reconfigure(shop.config(lookup=True))


def is_verified(task):
    verified = reading.is_verified(fresh(task), task.operations.all())
    assert Task.objects.filter(reading.verified(), id=task.id).exists() == verified
    return verified


def after(change, desk):
    def reply(request):
        change(desk.latest_task())
        return done()

    return reply


def correction(desk):
    return after(lambda task: desk.correct(task, "Leave Globex out"), desk)


def resume(desk, task):
    control.resume(task_id=task.id, by=desk.owner)
    desk.work()


@pytest.fixture
def corrected(desk, model):
    model.plan(calls(write(), send_report()), correction(desk), calls(write("Total: 120")))
    return desk.start(model_task(checks=[CONTAINS, CARRYING]))


def test_a_version_that_never_went_passes_no_check_of_what_was_sent(desk, shop, corrected):
    assert (ending(corrected), received(shop), WENT in corrected.reason) == ("failed authority", [FIRST], True)
    point = call(desk.api(), "GET", f"/tasks/{corrected.id}/checkpoint").json()
    contains, carrying = point["verified"]["checks"]
    assert (contains["note"], carrying["passed"]) == (f"This is about version 2. {WENT}.", False)
    assert [(each["version"], each["sent_versions"]) for each in point["verified"]["artifacts"]] == [(2, [1])]
    assert (point["happened"][0]["carries"][0]["version"], len(point["outdated"])) == (1, 1)
    for part in "", "/checkpoint":
        assert f"may be out of date. {WENT}. Version 2" in words(desk.browser().get(f"/tasks/{corrected.id}{part}"))


def test_the_model_hears_which_version_went_and_is_not_pressed_to_send_again(model, corrected):
    assert (TOLD in model.told(2), TOLD in model.brief(), "capyweb_repeat_of" in model.brief()) == (True, True, True)
    assert (len(model.requests), "checks fail" in str(model.requests)) == (4, False)


def test_an_owner_can_let_the_first_version_stand_and_the_task_is_not_verified(desk, shop, corrected):
    resume(desk, corrected)
    assert (ending(corrected), is_verified(corrected), received(shop)) == ("completed", False, [FIRST])
    assert WENT in fresh(corrected).reason


def test_an_owner_can_have_the_latest_version_sent(desk, shop, model, corrected):
    desk.correct(corrected, "Send the new one")
    model.plan(calls(write("Total: 120")))
    resume(desk, corrected)
    assert ending(corrected) == "failed authority"  # the model did not, and that is no acceptance of the old one
    model.plan(calls(send_report()))
    resume(desk, corrected)
    assert (ending(corrected), is_verified(corrected)) == ("completed", True)
    assert received(shop) == [FIRST, FIRST | {"report": "Total: 120"}]


@pytest.mark.parametrize("checks", [[], [CONTAINS]])
def test_an_artifact_that_is_rewritten_after_it_went_leaves_the_task_unverified(desk, model, checks):
    model.plan(calls(write(), send_report()), calls(write("Total: 120")))
    task = desk.start(model_task(checks=checks))
    assert (ending(task), is_verified(task), WENT in task.reason) == ("completed", False, True)


def test_a_source_that_is_replaced_after_the_send_leaves_the_task_unverified(desk, shop, model):
    model.plan(calls(read()), calls(write(), send_report()), after(lambda task: desk.upload(task, "a,1"), desk))
    task = desk.start(report_task(checks=[CONTAINS, CARRYING]))
    assert (ending(task), is_verified(task), received(shop)) == ("completed", False, [FIRST])
    assert task.reason == f"{WENT}, which is from before a change. The source invoices.csv has changed (version 2)."


def test_the_same_text_written_again_after_a_correction_is_what_went(desk, model):
    model.plan(calls(write(), send_report()), correction(desk), calls(write()))
    assert is_verified(desk.start(model_task(checks=[CARRYING])))


def test_a_stale_version_that_an_owner_let_go_is_verified(desk, model):
    model.plan(calls(write(), send_report()), correction(desk))
    task = desk.start(model_task(checks=[CARRYING], grant=terms(ask_first=True)))
    desk.decide(task, "approve")
    assert is_verified(task)


@pytest.mark.parametrize(("is_corrected", "ended"), [(False, "completed"), (True, "failed authority")])
def test_one_name_can_hold_each_recipients_own_text_in_turn(desk, model, is_corrected, ended):
    second = calls(write("Total: 80"), send(BOB, report={"$artifact": "report.md"}))
    model.plan(calls(write(), send_report()), *[correction(desk)] * is_corrected, second)
    task = desk.start(model_task(checks=[CARRYING | {"resource": ANA}, CARRYING | {"resource": BOB}]))
    assert (ending(task), is_verified(task)) == (ended, not is_corrected)
