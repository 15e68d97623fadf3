"""A model's task from goal to result: what completes it, what fails it, and what a repair keeps."""

from datetime import timedelta

import pytest

from ledger.models import Event
from recovery.agent import control, reading
from recovery.agent.workspace import artifacts
from tests.reporting import ANA, BOB, model_task, read, received, report_task, reporter, send, send_report, write
from tests.servers.model import call, calls, done, error
from tests.servers.shop import Reply, refusal, terms
from tests.servers.smtp import SmtpServer
from tests.world import ending, fresh, question, standing


def is_verified(task):
    return reading.is_verified(fresh(task), task.operations.all())


def resume(world, task):
    control.resume(task_id=task.id, by=world.owner)
    world.work()


def test_a_model_reads_writes_and_sends_and_every_effect_is_in_the_journal(desk, shop, model):
    desk.reconfigure(shop.config(lookup=True))
    model.policy = reporter
    task = desk.start(report_task())
    assert (standing(task), is_verified(task)) == ("completed confirmed applied", True)
    assert received(shop) == [{"to": ANA, "report": "Total: 200"}]
    names = [event.name for event in Event.objects.filter(task=task) if event.name != "model.replied"]
    assert names[:5] == ["task.submitted", "source.stored", "artifact.written", "operation.proposed", "attempt.began"]
    assert "Total: 200" not in str(list(Event.objects.values_list("data")))


def test_a_report_goes_out_as_an_attachment_and_into_a_folder(world, model, tmp_path):
    world.model(model.config())
    world.destination({"folder": str(tmp_path)}, name="archive", kind="files")
    grant = terms("mail")
    grant["allow"].append({"destination": "archive", "action": "write", "resources": ["2026/*"]})
    model.plan(
        calls(write("Итого: 200", name="отчёт.csv")),
        calls(
            call("mail__send", to=[ANA], cc=None, subject="November", body="Attached.", attachments=["отчёт.csv"]),
            call("archive__write", path="2026/november.csv", artifact="отчёт.csv"),
        ),
    )
    with SmtpServer() as smtp:
        world.destination(smtp.config(), name="mail", kind="email")
        assert ending(world.start(model_task(grant=grant))) == "completed"
    ((attachment,),) = [list(delivery.message.iter_attachments()) for delivery in smtp.deliveries]
    assert (attachment.get_filename(), attachment.get_content()) == ("отчёт.csv", "Итого: 200")
    assert (tmp_path / "2026/november.csv").read_text() == "Итого: 200"


def test_a_model_that_claims_success_is_told_which_checks_fail_and_tries_again(desk, shop, model):
    model.plan(done("All sent!"), calls(write("I have no idea")), calls(write()), done(), calls(send_report()))
    task = desk.start(report_task())
    assert "it has not been written" in model.told(1)
    assert "that text is not in it" in model.told(2)
    assert f"An action through shop for {ANA} is applied: none so far" in model.told(4)
    assert "report.md" not in model.told(4)
    assert (ending(task), len(shop.effects)) == ("completed", 1)


def test_a_model_that_only_ever_claims_success_fails(desk, shop, model):
    task = desk.start(report_task())
    assert (ending(task), len(model.requests), shop.counts) == ("failed model", 4, (0, 0))
    assert "it has not been written" in task.reason


def test_a_models_word_alone_verifies_nothing(desk):
    task = desk.start(model_task())
    assert (ending(task), is_verified(task)) == ("completed", False)


def test_a_destination_that_claims_success_falsely_is_caught_and_the_model_is_told(desk, shop, model):
    desk.reconfigure(shop.config(lookup=True))
    shop.plan(Reply(applies=False))
    model.policy = reporter
    task = desk.start(report_task())
    desk.wait(seconds=30)
    assert standing(task) == "waiting recorded contradicted decision"
    assert "its records or the owner disagree" in model.results()[-1]
    desk.decide(task, "refute")
    desk.wait(seconds=5)
    assert (standing(task), shop.counts) == ("completed confirmed applied", (2, 1))


@pytest.mark.parametrize(
    ("limits", "named", "requests"), [({"turns": 3}, "3 turns", 3), ({"tokens": 25_000}, "25,000 tokens", 3)]
)
def test_a_limit_ends_the_task_with_its_name(desk, model, limits, named, requests):
    model.policy = lambda request: calls(write(), usage={"prompt_tokens": 9000, "completion_tokens": 1000})
    task = desk.start(model_task(limits=limits))
    assert (ending(task), len(model.requests)) == ("failed model", requests)
    assert f"limit of {named}" in task.reason


def test_the_limit_on_time_cuts_a_call_short(desk, model):
    model.plan(done(held=True))
    task = desk.start(model_task(limits={"seconds": 1}))
    assert (ending(task), len(model.requests)) == ("failed model", 1)
    assert "limit of 1 second." in task.reason


def test_waiting_for_a_person_takes_none_of_the_time(desk, shop, model):
    model.plan(calls(send()))
    task = desk.start(model_task(grant=terms(ask_first=True), limits={"seconds": 60}))
    desk.wait(days=3)
    desk.decide(task, "approve")
    assert (ending(task), len(shop.effects)) == ("completed", 1)


def test_a_tool_that_keeps_failing_is_named_as_the_layer(desk, model):
    model.policy = lambda request: calls(read("missing.csv"))
    task = desk.start(report_task())
    assert (ending(task), len(model.requests)) == ("failed tool", 8)
    assert task.reason == "Nothing that the model tried in its last 8 turns worked."


def test_a_denial_is_named_as_authority(desk, shop, model):
    model.policy = reporter
    task = desk.start(report_task(grant=terms(resources=[BOB])))
    desk.decide(task, "deny")
    assert (ending(task), shop.counts) == ("failed authority", (0, 0))


def test_a_refusal_is_named_as_the_destination_and_a_repair_lets_the_same_action_be_made(desk, shop, model):
    shop.plan(refusal(403))
    model.plan(calls(write()), calls(send_report()))
    task = desk.start(report_task())
    assert (ending(task), shop.counts) == ("failed destination", (1, 0))
    assert "refused" in model.results()[-1]

    model.plan(calls(send_report()), calls(send_report()))
    resume(desk, task)
    assert (ending(task), shop.counts) == ("completed", (2, 1))


def test_after_a_repair_the_artifacts_are_there_and_the_original_checks_must_pass(desk, shop, model):
    model.plan(calls(write()), error(401))
    task = desk.start(report_task())
    assert (ending(task), artifacts.named(task.id, "report.md").text) == ("failed model", "Total: 200")

    desk.model(model.config(api_key="the-right-key"))
    resume(desk, task)
    assert (ending(task), shop.counts) == ("failed model", (0, 0))

    model.plan(calls(send_report()))
    resume(desk, task)
    assert (ending(task), received(shop)) == ("completed", [{"to": ANA, "report": "Total: 200"}])


def test_resuming_grants_the_limits_once_more(desk, shop, model):
    model.policy = reporter
    task = desk.start(report_task(limits={"turns": 2}))
    assert ending(task) == "failed model"
    resume(desk, task)
    assert (ending(task), len(shop.effects)) == ("completed", 1)


def test_a_limit_leaves_an_open_question_to_be_decided_first(desk, shop, model):
    model.plan(calls(send()))
    task = desk.start(model_task(grant=terms(ask_first=True), limits={"turns": 1}))
    assert (ending(task), question(task).kind) == ("waiting", "permission")
    desk.decide(task, "approve")
    assert (ending(task), len(shop.effects)) == ("failed model", 1)


def test_stopping_abandons_the_call_in_flight_and_acts_on_nothing(desk, shop, model):
    def stop_meanwhile(request):
        control.stop(task_id=desk.latest_task().id, by=desk.owner)
        return calls(send(), held=True)

    model.plan(stop_meanwhile)
    task = desk.start(model_task())
    assert (ending(task), shop.counts, task.turns.count()) == ("stopped", (0, 0), 0)
    assert task.model_calls.get().error == "The reply was no longer wanted."


def test_a_model_that_was_done_needs_no_turn_beyond_its_limit_to_hear_of_an_approval(desk, model):
    model.policy = reporter
    task = desk.start(report_task(grant=terms(ask_first=True), limits={"turns": 4}))
    desk.decide(task, "approve")
    assert ending(task) == "completed"


def test_a_grant_that_has_ended_is_not_blamed_on_the_model(desk, model):
    task = desk.start(report_task(grant=terms(lasts=timedelta(days=-1))))
    assert (ending(task), len(model.requests)) == ("failed authority", 2)
    assert "If not, say so and stop." in model.told()
