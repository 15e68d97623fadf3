"""An owner's corrections, and approvals that hold only for what the owner knew."""

import pytest

from ledger.errors import Conflict
from recovery.agent import control, loop
from recovery.engine.questions import deciding
from tests.reporting import ANA, BOB, model_task, received, send, send_report, write
from tests.servers.model import call as tool
from tests.servers.model import calls, done, error
from tests.servers.shop import lost_request, refusal, terms
from tests.world import call, ending, fresh, kill, operation, question, standing

SECRET = "sk-live-0123456789abcdef"


@pytest.fixture
def asking(desk, model):
    """A task whose one action waits for approval."""
    model.plan(calls(send()))
    return desk.start(model_task(grant=terms(ask_first=True)))


def pause(world, paused=True):
    control.set_paused(paused=paused, by=world.owner)
    world.work()


def test_two_corrections_reach_the_model_once_and_in_order_across_a_restart(desk, model):
    model.plan(calls(write()), error(503))
    task = desk.start(model_task())
    desk.correct(task, "Write in French")
    desk.correct(task, "No, in German")
    doomed = desk.new_worker()
    loop.take_up(task.id, doomed.id)
    kill(doomed)
    model.plan(error(503), calls(write("Summe")))
    desk.wait(seconds=10)

    told = "\n".join(model.messages("user"))
    assert told.count("from the owner") == 2
    assert told.index("French") < told.index("German")
    assert "1. Write in French\n2. No, in German" in model.brief()
    assert (ending(task), [each.turn for each in task.corrections.all()]) == ("completed", [2, 2])


def test_stopping_drops_the_corrections_that_were_not_delivered(desk, model, asking):
    desk.correct(asking, "Delivered")
    desk.work()
    desk.correct(asking, "Too late")
    control.stop(task_id=asking.id, by=desk.owner)
    desk.work()
    assert [each.status for each in asking.corrections.all()] == ["delivered", "dropped"]
    assert "Too late" not in str(model.requests)
    with pytest.raises(Conflict, match="already stopped"):
        desk.correct(asking, "Later still")


@pytest.mark.parametrize("reply", [calls(send()), done()], ids=["an action", "the end"])
def test_a_reply_that_crossed_a_correction_neither_sends_nor_completes(desk, shop, model, reply):
    def correct_meanwhile(request):
        desk.correct(desk.latest_task(), "Send it to Bob")
        return reply

    model.plan(correct_meanwhile, calls(send(BOB)))
    assert ending(desk.start(model_task())) == "completed"
    assert received(shop) == [{"to": BOB}]


def test_a_correction_withdraws_the_open_question_at_once(desk, shop, asking):
    older = question(asking)
    desk.correct(asking, "Wait for the new figures")
    with pytest.raises(Conflict, match="withdrawn"):
        deciding.decide(question_id=older.id, choice="approve", by=desk.owner)
    assert question(asking).changes == ["Correction 1 was added by olga."]
    desk.decide(asking, "approve")
    assert (ending(asking), shop.counts) == ("completed", (1, 1))


@pytest.mark.parametrize(("grant", "decision"), [({"ask_first": True}, "approve"), ({"resources": []}, "authorize")])
@pytest.mark.parametrize(
    "later",
    [[], [calls(tool("withdraw_action", step=1), send())], [calls(send(text="B")), calls(send())]],
    ids=["calls again", "withdraws it first", "changes it and changes it back"],
)
def test_a_correction_blocks_an_older_approval_whatever_the_model_does_next(desk, shop, model, grant, decision, later):
    desk.reconfigure(shop.config(key_fields=["to"]))
    model.plan(calls(send()))
    task = desk.start(model_task(grant=terms(**grant)))
    pause(desk)
    desk.decide(task, decision)
    desk.correct(task, "Think again")
    model.plan(calls(send()), *later)
    pause(desk, False)
    assert (ending(task), bool(question(task)), shop.counts) == ("waiting", True, (0, 0))


def test_a_correction_blocks_a_retry_that_was_allowed_before_it(desk, shop, model):
    shop.plan(lost_request())
    model.plan(calls(send()))
    task = desk.start(model_task())
    allowed = desk.decide(task, "approve")
    desk.correct(task, "Do not write to Ana")
    desk.wait(minutes=1)
    assert (standing(task), shop.counts) == ("waiting unknown decision", (1, 0))
    assert "Correction 1" in fresh(allowed).withdrawn_because


def test_a_correction_between_begin_and_the_last_check_stops_the_send(desk, shop, asking):
    deciding.decide(question_id=question(asking).id, choice="approve", by=desk.owner)
    sender = desk.begin(asking)
    desk.correct(asking, "Stop that")
    sender.send().record().kill()
    desk.wait(seconds=20)
    assert (standing(asking), shop.counts) == ("waiting not_started decision", (0, 0))


@pytest.mark.parametrize("fate", ["denied", "refused"])
def test_a_changed_history_blocks_the_action_that_was_planned_on_it(desk, shop, model, fate):
    model.plan(calls(send(text="The refund")), calls(send(BOB, text="Ana has her refund")))
    task = desk.start(model_task(grant=terms(ask_first=True)))
    older = question(task, 1)
    shop.plan(refusal(422))
    desk.decide(task, "deny" if fate == "denied" else "approve")
    assert fresh(older).withdrawn_because
    assert question(task, 1).changes == [f"An earlier action was {fate}: {operation(task).title}."]
    assert shop.effects == []


def test_an_approved_retry_does_not_outlive_the_history_that_it_was_approved_in(desk, shop, model):
    model.plan(calls(send(BOB)), calls(send()))
    task = desk.start(model_task(grant=terms(ask_first=True)))
    pause(desk)
    desk.decide(task, "approve", step=1)
    desk.decide(task, "deny")
    pause(desk, False)
    assert (standing(task, 1), shop.counts) == ("waiting not_started decision", (0, 0))


def test_of_two_wordings_that_both_wait_the_second_is_flagged_once_the_first_has_gone(desk, model, asking):
    desk.correct(asking, "Hurry")
    model.plan(calls(send(text="Again")), calls(send(BOB)))
    desk.work()
    unrelated = question(asking, 2)
    desk.decide(asking, "approve")
    assert question(asking, 1).changes[0].startswith("A similar action has gone through")
    assert question(asking, 2) == unrelated


@pytest.mark.parametrize("status", [500, 401])
def test_a_model_error_after_an_approval_leaks_nothing_and_takes_nothing_back(desk, shop, model, status):
    desk.model(model.config(api_key=SECRET))
    model.plan(calls(send()))
    model.policy = lambda request: error(status, f"Incorrect API key: {SECRET}")
    task, api = desk.start(model_task(grant=terms(ask_first=True))), desk.api()
    desk.wait(minutes=10)
    replies = [call(api, "POST", f"/questions/{question(task).id}/decision", {"decision": "approve"})]
    desk.wait(minutes=10)

    assert (standing(task), fresh(task).layer, received(shop)) == ("failed recorded applied", "model", [{"to": ANA}])
    assert operation(task).questions.count() == 1
    replies += [call(api, "GET", f"/tasks/{task.id}{part}") for part in ("", "/checkpoint", "/model-calls")]
    replies += [desk.browser().get(f"/tasks/{task.id}{part}") for part in ("", "/checkpoint", "/turns")]
    assert [(reply.status_code < 300, SECRET in reply.text) for reply in replies] == [(True, False)] * 7


def test_a_report_from_before_a_correction_goes_out_only_once_it_is_written_again(desk, shop, model):
    model.plan(calls(write("Acme and Globex")), error(503))
    task = desk.start(model_task())
    desk.correct(task, "Take Globex out")
    model.plan(calls(send_report()), calls(tool("withdraw_action", step=1), write("Acme"), send_report()))
    desk.wait(seconds=2)
    assert "write report.md again" in model.told(3)
    assert (ending(task), received(shop)) == ("completed", [{"to": ANA, "report": "Acme"}])


def test_a_newer_wording_waits_for_the_older_one_and_does_not_follow_it_unasked(desk, shop, model):
    shop.plan(refusal(429, headers={"Retry-After": "600"}))
    model.plan(calls(send(text="Hello")), calls(send(text="Hi")))
    task = desk.start(model_task())
    desk.wait(minutes=15)
    assert received(shop) == [{"to": ANA, "text": "Hello"}]
    assert question(task, 1).changes[0].startswith("A similar action has gone through")


def test_a_correction_that_cannot_fit_fails_the_task_in_plain_words(desk, model):
    desk.model(model.config(context_tokens=2048))
    model.plan(calls(write()), error(503))
    task = desk.start(model_task())
    desk.correct(task, "1,2,3," * 500)
    desk.wait(seconds=2)
    assert (ending(task), "context_tokens" in fresh(task).reason) == ("failed model", True)
