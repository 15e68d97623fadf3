"""Sources and recipients, and the work that goes stale when they change."""

import base64
import hashlib

import pytest

from recovery.agent import checkpoint, control, corrections
from recovery.agent.workspace import artifacts
from tests.reporting import (
    ANA,
    BOB,
    INVOICES,
    model_task,
    read,
    received,
    report_task,
    reporter,
    send,
    send_report,
    write,
)
from tests.servers.model import call, calls, done
from tests.servers.shop import refusal, terms
from tests.world import ending, fresh, operation, question, standing

NEWER = INVOICES + "Initech,50\n"
FETCHED = [{"name": "invoices.csv", "destination": "shop", "path": "november"}]


def point(world, task):
    return checkpoint.build(fresh(task), world.now())


def meanwhile(change, reply):
    """A reply during which something changes."""
    return lambda request: (change(), reply)[1]


def test_a_file_as_excel_saves_it_reaches_the_model_as_text_and_is_hashed_as_it_came(desk, model):
    saved = "\ufeffkunde\tbetrag\r\nMüller\t120\r\n".encode("utf-16-le")
    model.plan(calls(read()))
    task = desk.start(model_task(sources=[{"name": "invoices.csv", "base64": base64.b64encode(saved).decode()}]))
    assert model.results() == ["kunde\tbetrag\nMüller\t120\n"]
    assert point(desk, task).asked.sources[0].sha256 == hashlib.sha256(saved).hexdigest()


def test_a_source_is_fetched_from_a_folder_and_no_link_leads_out_of_it(desk, shop, model, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "november.csv").write_text(INVOICES)
    (tmp_path / "payroll.csv").write_text("private")
    (inbox / "link.csv").symlink_to(tmp_path / "payroll.csv")
    desk.destination({"folder": str(inbox)}, name="inbox", kind="files")
    model.policy = reporter
    tasks = [
        desk.start(report_task(sources=[{"name": "invoices.csv", "destination": "inbox", "path": path}]))
        for path in ("november.csv", "link.csv")
    ]
    assert [ending(task) for task in tasks] == ["completed", "failed dependency"]
    assert received(shop) == [{"to": ANA, "report": "Total: 200"}]


def test_a_source_that_changes_just_before_the_send_holds_it_until_a_person_allows_it(desk, shop, model):
    shop.documents["november"] = INVOICES.encode()
    change = meanwhile(lambda: shop.documents.update(november=NEWER.encode()), calls(send_report()))
    model.plan(calls(read()), calls(write()), change)
    task = desk.start(report_task(sources=FETCHED))
    changes = ["The source invoices.csv has changed."]
    assert (standing(task), shop.counts) == ("waiting not_started decision", (0, 0))
    assert (question(task).kind, question(task).changes) == ("permission", changes)
    assert point(desk, task).verified.artifacts[0].stale == changes
    desk.decide(task, "approve")
    assert (ending(task), received(shop)) == ("completed", [{"to": ANA, "report": "Total: 200"}])


def test_a_source_that_changes_while_an_approval_waits_is_noticed_before_the_send(desk, shop, model):
    shop.documents["november"] = INVOICES.encode()
    model.policy = reporter
    task = desk.start(report_task(sources=FETCHED, grant=terms(ask_first=True)))
    shop.documents["november"] = NEWER.encode()
    approval = desk.decide(task, "approve")
    assert (standing(task), shop.counts) == ("waiting not_started decision", (0, 0))
    assert "has changed" in fresh(approval).withdrawn_because


def test_work_that_the_model_redoes_on_the_new_source_goes_out_without_a_question(desk, shop, model):
    control.set_paused(paused=True, by=desk.owner)
    model.policy = reporter
    task = desk.start(report_task())
    desk.upload(task, NEWER)
    model.plan(calls(read()), calls(write("Total: 250"), call("withdraw_action", step=1), send_report()))
    control.set_paused(paused=False, by=desk.owner)
    desk.work()
    assert "invoices.csv has changed" in model.told(3)
    assert (ending(task), received(shop)) == ("completed", [{"to": ANA, "report": "Total: 250"}])
    assert [artifacts.stored(task.id, "report.md", n).text for n in (1, 2)] == ["Total: 200", "Total: 250"]


@pytest.mark.parametrize(
    "turns",
    [[calls(read()), calls(send_report())], [calls(read(), write()), calls(send_report())]],
    ids=["the old report", "rewritten before the new source was seen"],
)
def test_reading_the_new_source_does_not_freshen_work_that_was_built_on_the_old(desk, shop, model, turns):
    model.plan(calls(read()), calls(write()), meanwhile(lambda: desk.upload(desk.latest_task(), NEWER), done()), *turns)
    task = desk.start(report_task())
    assert (question(task).reason, shop.counts) == ("stale", (0, 0))


def test_a_source_that_changes_back_or_was_never_read_makes_nothing_stale(desk, model):
    model.policy = reporter
    sources = [{"name": "invoices.csv", "text": INVOICES}, {"name": "notes.txt", "text": "a"}]
    task = desk.start(report_task(sources=sources, grant=terms(ask_first=True)))
    desk.upload(task, "b", name="notes.txt")
    desk.upload(task, NEWER)
    desk.upload(task, INVOICES)
    assert (question(task).reason, question(task).changes) == ("ask_first", [])


def test_a_stale_artifact_fails_its_check_until_it_is_redone(desk, model):
    change = meanwhile(lambda: desk.upload(desk.latest_task(), NEWER), done())
    model.plan(calls(read()), calls(write()), change, done(), calls(read()), calls(write("Total: 250")))
    task = desk.start(report_task(checks=[{"kind": "exists", "artifact": "report.md"}]))
    assert "it is out of date" in model.told(4)
    assert ending(task) == "completed"


def test_a_changed_recipient_makes_work_stale_and_the_old_one_gets_nothing_unasked(desk, shop, model):
    def change():
        corrections.replace_recipients([BOB], task_id=desk.latest_task().id, by=desk.owner)

    model.plan(calls(write("Dear Ana")), meanwhile(change, done()), calls(send_report(BOB), send(ANA), send(BOB)))
    task = desk.start(model_task(recipients=[ANA]))
    assert [f"Recipients:\n- {address}" in model.brief(n) for n, address in ((0, ANA), (2, BOB))] == [True, True]
    assert [question(task, step).changes[:1] for step in (0, 1)] == [
        ["The recipients have changed (version 2)."],
        [f"{ANA} is no longer a recipient."],
    ]
    assert received(shop) == [{"to": BOB}]


def test_a_destination_that_is_pointed_elsewhere_is_a_changed_recipient_too(desk, shop, model):
    control.set_paused(paused=True, by=desk.owner)
    model.plan(calls(send()))
    task = desk.start(model_task())
    desk.reconfigure(shop.config(url=f"{shop.url}/another-tenant"))
    control.set_paused(paused=False, by=desk.owner)
    desk.work()
    assert (question(task).changes, shop.counts) == (["shop has been pointed at another account."], (0, 0))


def test_a_source_that_cannot_be_compared_holds_the_send_then_asks_and_then_mends_itself(desk, shop, model):
    shop.documents["november"] = INVOICES.encode()
    outage = meanwhile(lambda: shop.documents.update(november=refusal(503)), calls(send_report()))
    model.plan(calls(read()), calls(write()), outage)
    task = desk.start(report_task(sources=FETCHED))
    desk.wait(minutes=1)
    assert (question(task), shop.counts) == (None, (0, 0))
    desk.wait(minutes=2)
    assert "can no longer be read" in question(task).changes[0]
    shop.documents["november"] = INVOICES.encode()
    desk.wait(minutes=2)
    assert (ending(task), operation(task).attempts.count()) == ("completed", 1)


@pytest.mark.parametrize(("served", "cause"), [(refusal(404), "404"), (b"%PDF-1.7", "a PDF"), (refusal(503), "503")])
def test_a_source_that_cannot_be_read_is_a_failed_dependency_until_it_is_mended(desk, shop, model, served, cause):
    shop.documents["november"] = served
    model.policy = reporter
    task = desk.start(report_task(sources=FETCHED))
    desk.wait(minutes=3)
    assert (ending(task), model.requests) == ("failed dependency", [])
    assert cause in fresh(task).reason
    shop.documents["november"] = INVOICES.encode()
    control.resume(task_id=task.id, by=desk.owner)
    desk.work()
    assert (ending(task), len(shop.effects)) == ("completed", 1)


def test_naming_recipients_for_the_first_time_is_a_change_too(desk, shop, model):
    model.plan(calls(send()))
    task = desk.start(model_task(grant=terms(ask_first=True)))
    corrections.replace_recipients([BOB], task_id=task.id, by=desk.owner)
    assert question(task).changes == ["The recipients have changed (version 1)."]


def test_an_approval_works_even_if_the_source_differs_at_every_fetch(desk, shop, model):
    shop.documents["november"] = INVOICES.encode()
    change = meanwhile(lambda: shop.documents.update(november=NEWER.encode()), calls(send_report()))
    model.plan(calls(read()), calls(write()), change)
    task = desk.start(report_task(sources=FETCHED))
    shop.documents["november"] = (NEWER + "Hooli,1\n").encode()
    desk.decide(task, "approve")
    assert (ending(task), shop.counts) == ("completed", (1, 1))
    assert "What went out may be out of date" in desk.browser().get(f"/tasks/{task.id}").text


def test_nothing_is_written_or_sent_in_the_reply_that_first_reads_its_source(desk, shop, model):
    model.plan(calls(read(), write("Total: [TOTAL]"), send(text="Total: [TOTAL]")))
    task = desk.start(report_task(checks=[]))
    assert ["before you had seen invoices.csv" in result for result in model.results()] == [False, True, True]
    assert (shop.counts, task.artifacts.count()) == ((0, 0), 0)
