import hashlib

from ledger.models import Operation
from recovery.agent import control
from recovery.engine import grants
from tests.reporting import ANA, INVOICES, report_task, reporter
from tests.servers.shop import order
from tests.world import call, everything_stored


def read(world, task):
    return call(world.api("accountant"), "GET", f"/tasks/{task.id}/checkpoint").json()


def differences(point):
    return {each["what"]: (each["before"], each["now"]) for each in point["interruption"]["differences"]}


def test_the_checkpoint_answers_its_five_questions_and_reading_it_changes_nothing(desk, model):
    model.policy = reporter
    task, api = desk.start(report_task(recipients=[ANA])), desk.api()
    before = everything_stored()
    point = call(api, "GET", f"/tasks/{task.id}/checkpoint").json()
    assert everything_stored() == before
    assert (point["asked"]["goal"], point["asked"]["recipients"]) == (task.goal, [ANA])
    assert point["asked"]["sources"][0]["sha256"] == hashlib.sha256(INVOICES.encode()).hexdigest()
    assert point["verified"]["artifacts"][0]["sha256"] == hashlib.sha256(b"Total: 200").hexdigest()
    assert [check["passed"] for check in point["verified"]["checks"]] == [True, True]
    assert (point["next"]["grant"]["version"], point["next"]["grant"]["operations_used"]) == (1, 1)
    assert [(each["state"], each["outcome"]) for each in point["happened"]] == [("recorded", "applied")]
    assert (point["next"]["pending"], point["uncertain"], point["interruption"]) == ([], [], None)


def test_what_changed_while_no_worker_was_there_shows_against_the_checkpoint_from_before(desk, shop, model):
    model.policy = reporter
    control.set_paused(paused=True, by=desk.owner)
    task = desk.start(report_task())
    control.set_paused(paused=False, by=desk.owner)
    desk.begin(task).send().kill()
    desk.upload(task, INVOICES + "Initech,50\n")
    grants.revoke(grant_id=task.grant_id, by=desk.owner)
    desk.correct(task, "Add Initech")
    desk.work()

    point = read(desk, task)
    found = differences(point)
    assert found["Grant"] == ("Version 1, issued", "Version 2, revoked")
    assert [text[:9] for text in found["Source invoices.csv"]] == ["Version 1", "Version 2"]
    assert ["stale" in text for text in found["Artifact report.md"]] == [False, True]
    assert found["Correction 1"] == (None, "Add Initech (delivered)")
    assert [each["waiting_for"] for each in point["uncertain"]] == ["decision"]
    page = desk.browser().get(f"/tasks/{task.id}/checkpoint").text
    assert all(
        text in page
        for text in (
            "The process that ran it crashed or stopped responding.",
            "Revoked (version 2)",
            "What is not certain",
        )
    )


def test_a_task_of_fixed_steps_has_a_checkpoint_too(desk, shop):
    desk.reconfigure(shop.config(lookup=True))
    task = desk.kill_in_mid_send(desk.submit(order(n=1), order(n=2)), after_effect=True)
    summary = Operation.objects.first().summary
    assert differences(read(desk, task)) == {
        "Step 1": (f"{summary}: Outcome unknown", f"{summary}: Result confirmed, applied"),
        "Step 2": (f"{summary}: Not started, waiting for another action", f"{summary}: Result confirmed, applied"),
    }
