"""Each control says what it will let go, does only that, and does it once."""

import json
from datetime import timedelta

import pytest

from ledger import instance
from ledger.models import Event
from recovery.agent import control
from recovery.engine import grants
from recovery.engine.questions import follow_up
from recovery.engine.questions.models import Decision
from recovery.web import forecasts, group_choices
from tests.pages import words
from tests.recovery.web.decisions.buttons import asking_first, button, buttons, group_buttons, notices
from tests.reporting import report_task, reporter
from tests.servers.shop import lost_answer, lost_request, order, payment, refusal, terms
from tests.world import operation, question, standing

RICH = {"max_amount": {"USD": "10000"}}
FORTY = "40.00 USD for bob@acme.example through shop"


def page_of(owner, task, step=0):
    return owner.get(f"/questions/{question(task, step).id}").text


def paid(shop):
    return [json.loads(each)["amount"] for each in shop.requests]


def pause(world, paused=True):
    control.set_paused(paused=paused, by=world.owner)


@pytest.fixture
def doubt(world, shop):
    """A payment in doubt, and after it another."""
    world.destination(shop.config(money=True))
    shop.plan(lost_request())
    return world.run(payment("1.00"), payment("40.00", to="bob@acme.example"), grant=terms(**RICH))


def test_it_arrived_names_the_payment_that_it_releases(world, shop, owner, doubt):
    page = page_of(owner, doubt)
    arrived = button(page, "It arrived")
    assert f"on your word. This lets 1 action go out right away: {FORTY}." in arrived.text
    assert "Nothing is sent." in button(page, "Don't send again").text
    unannounced = owner.post(f"/questions/{question(doubt).id}/decision", {"decision": "confirm", "note": "Ana said"})
    assert (unannounced.status_code, ">Ana said</textarea>" in unannounced.text) == (409, True)
    arrived.press(owner, reason="told")
    world.work()
    assert paid(shop) == ["1.00", "40.00"]


def test_while_paused_no_button_says_right_away_and_one_read_then_does_not_act_after_a_resume(
    world, shop, owner, doubt
):
    pause(world)
    page = page_of(owner, doubt)
    assert ("right away" in page, page.count("once sending is resumed")) == (False, 3)
    pause(world, False)
    answer = button(page, "It arrived").press(owner, reason="in_log")
    world.work()
    assert (notices(answer), paid(shop)) == ([f"{forecasts.CHANGED} Read the buttons again."], ["1.00"])
    assert ('value="in_log" checked' in answer.text, "right away" in answer.text) == (True, True)


def test_a_payment_that_came_to_wait_behind_it_unseen_stops_the_answer(world, shop, owner):
    world.destination(shop.config(money=True))
    grant = world.standing_grant(**RICH)
    shop.plan(lost_request())
    first = world.run(payment("1.00"), standing_grant=grant)
    deny = button(page_of(owner, first), "Don't send again")
    world.run(payment("2.00"), standing_grant=grant)
    again = deny.press(owner)
    assert "This lets 1 action go out right away: 2.00 USD" in button(again.text, "Don't send again").text
    assert standing(first) == "waiting unknown decision"


def test_taking_a_denial_back_says_first_what_it_pays(world, shop, owner):
    world.destination(shop.config(money=True))
    shop.plan(refusal(401))
    task = world.run(payment("40.00", to="bob@acme.example"), grant=terms(**RICH))
    url = f"/questions/{question(task).id}"
    world.decide(task, "deny")
    asked = button(owner.get(url).text, "Take the denial back").press(owner, next=url)
    world.work()
    assert (asking_first(asked).text, shop.counts) == (f"This lets 1 action go out right away. {FORTY}", (1, 0))
    assert "Take the denial back: 1 action, 40.00 USD" in words(asked)
    asking_first(asked).press(owner)
    world.work()
    assert shop.counts == (2, 1)


def test_resume_lists_what_waits_and_acts_on_no_other_list(world, shop, owner):
    world.destination(shop.config(money=True))
    pause(world)
    resume = button(owner.get("/").text, "Resume sending")
    nothing = asking_first(resume.press(owner))
    assert (nothing.text, instance.is_paused()) == ("This sends nothing.", True)
    world.run(payment("1.00"), payment("40.00"), grant=terms(**RICH))
    changed = nothing.press(owner)
    assert (notices(changed), instance.is_paused()) == ([forecasts.CHANGED], True)
    assert "This lets 2 actions go out right away, 41.00 USD in all." in asking_first(changed).text
    asking_first(changed).press(owner)
    world.work()
    assert paid(shop) == ["1.00", "40.00"]


def test_after_a_restore_the_page_lists_what_resuming_sends(world, shop, owner):
    world.destination(shop.config(money=True, lookup=True))
    pause(world)
    instance.note_restore(backed_up_at=world.now() - timedelta(hours=1), now=world.now())
    world.run(payment("1.00"), payment("40.00"), grant=terms(**RICH))
    page = owner.get("/sending/restored")
    assert "does not send one that it finds" in words(page)
    resume = button(page.text, "The original is off")
    assert "This sends 2 actions, 41.00 USD" in resume.text
    resume.press(owner)
    world.wait(seconds=30)
    assert paid(shop) == ["1.00", "40.00"]


def test_a_parked_task_says_what_trying_again_sends(world, shop, owner):
    world.destination(shop.config(money=True))
    task = world.submit(payment("40.00", to="bob@acme.example"), grant=terms(**RICH))
    type(task).objects.update(parked=True)
    asked = asking_first(owner.post(f"/tasks/{task.id}/resume"))
    assert FORTY in asked.text
    asked.press(owner)
    assert notices(asked.press(owner)) == ["The task goes on."]
    world.work()
    assert paid(shop) == ["40.00"]


def test_a_models_buttons_say_that_it_chooses_what_comes_next(world, shop, model, owner):
    world.destination(shop.config())
    world.model(model.config())
    model.policy = reporter
    page = page_of(owner, world.start(report_task(grant=terms(ask_first=True))))
    for label in "Send it", "Don't send it":
        assert button(page, label).text.endswith("chooses its own next steps, and may send more within its grant.")
    assert "Nothing is sent" not in page


def test_check_again_says_what_its_answer_may_let_go(world, shop, owner):
    world.destination(shop.config(money=True, lookup=True))
    shop.plan(lost_request())
    shop.lookup_reply = 500, {}
    task = world.run(payment("1.00"), payment("40.00", to="bob@acme.example"), grant=terms(**RICH))
    world.skip(minutes=3)
    world.work()
    said = page_of(owner, task).partition('id="if-checked"')[2].partition("</p>")[0]
    assert (FORTY in said, "shows that it is not there, Capyweb may send it again" in said) == (True, True)


@pytest.mark.parametrize("label", ["It didn't arrive", "Not sure"])
@pytest.mark.parametrize("paused", [False, True], ids=["in its wait", "held by a pause"])
def test_an_allowed_resend_can_be_cancelled_and_is_then_asked_about_again(world, shop, owner, doubt, label, paused):
    url = f"/questions/{question(doubt).id}"
    pause(world, paused)
    assert f'<a href="{url}">cancel that</a>' in button(owner.get(url).text, label).press(owner, reason="told").text
    world.wait(minutes=paused)
    page = owner.get(url)
    assert f"It goes out {'once sending is resumed' if paused else 'at '}" in words(page)
    cancel = button(page.text, "Cancel sending it")
    assert [notices(cancel.press(owner)) for _ in "12"] == [
        ["Cancelled. It is not sent, and you are asked about it again."]
    ] * 2
    pause(world, False)
    world.wait(minutes=1)
    assert (paid(shop), "Cancel sending it" in owner.get(url).text) == (["1.00"], False)
    world.decide(doubt, "approve")
    assert paid(shop) == ["1.00", "1.00", "40.00"]
    assert "too late to cancel" in notices(cancel.press(owner))[0]


def test_after_a_revocation_an_allowed_resend_is_no_longer_said_to_go(world, shop, owner, doubt):
    url = f"/questions/{question(doubt).id}"
    world.decide(doubt, "refute")
    grants.revoke(grant_id=doubt.grant_id, by=world.owner)
    for page in url, f"/tasks/{doubt.id}":
        said = words(owner.get(page))
        assert ("It goes out" in said, "It does not go out yet: the grant does not cover it" in said) == (False, True)


def twice(owner, press, **typed):
    """The browser drops the first reply, and shows the messages of both."""
    owner.post(press.url, press.fields | typed)
    return notices(press.press(owner, **typed))


def test_a_double_tap_is_one_decision_with_one_message(world, owner, doubt):
    arrived = button(page_of(owner, doubt), "It arrived")
    said = "You confirmed that it happened: 1.00 USD for ana@acme.example through shop."
    assert (twice(owner, arrived, reason="told"), Decision.objects.get().note) == ([said], "They told me")
    assert "already decided" in notices(arrived.press(owner, reason="in_log"))[0]


def test_every_other_button_takes_a_double_tap_as_one(world, shop, owner, doubt):
    for label, said in ("Remind me", "It will be back"), ("Pause all", "All sending is paused."):
        (message,) = twice(owner, button(page_of(owner, doubt), label))
        assert message.startswith(said)
    assert instance.is_paused()
    resume = asking_first(button(page_of(owner, doubt), "Resume sending").press(owner))
    assert (twice(owner, resume), Event.objects.filter(name="sending.resumed").count()) == (["Sending goes on."], 1)
    url = f"/questions/{question(doubt).id}"
    world.decide(doubt, "deny")
    assert twice(owner, button(owner.get(url).text, "Take the denial back")) == ["The denial is taken back."]


def test_a_correction_that_is_tapped_twice_is_added_once(world, shop, model, owner):
    world.destination(shop.config())
    world.model(model.config())
    task = world.enter(report_task())
    for text in "Be brief", "Be brief", "Be kind":
        owner.post(f"/tasks/{task.id}/corrections", {"note": text})
    assert [each.text for each in task.corrections.all()] == ["Be brief", "Be kind"]


@pytest.fixture
def unpaid(world, shop):
    world.destination(shop.config(money=True))
    grant = world.standing_grant(lasts=timedelta(days=-1), **RICH)
    return [question(world.run(payment(each), standing_grant=grant)) for each in ("1", "20", "300")]


def test_a_group_starts_unticked_and_its_button_gives_the_count_and_the_total(world, shop, owner, unpaid):
    page = owner.get(f"/questions/{unpaid[0].id}/group").text
    assert (page.count('type="checkbox"'), " checked" in page) == (3, False)
    authorize, deny = group_buttons(owner, unpaid[1:])
    assert authorize.text.startswith("Authorize the 2 ticked ones: 2 actions, 320 USD")
    assert deny.text.endswith("Nothing is sent.")

    other_ticks = authorize.press(owner, question=[each.id for each in unpaid], note="For Bob")
    assert (other_ticks.status_code, other_ticks.text.count(" checked"), Decision.objects.count()) == (409, 3, 0)
    assert ("3 actions, 321 USD" in other_ticks.text, ">For Bob</textarea>" in other_ticks.text) == (True, True)
    assert twice(owner, authorize) == ["Your decision is recorded for 2 actions."]
    world.work()
    assert sorted(paid(shop)) == ["20", "300"]


def test_a_group_too_large_to_rehearse_still_counts_all_that_is_ticked(owner, unpaid, monkeypatch):
    monkeypatch.setattr(group_choices, "_REHEARSED", 1)
    assert "ticked ones: up to 3 actions, 321 USD" in group_buttons(owner, unpaid)[0].text


def test_after_a_decision_comes_the_next_question_in_the_inboxs_order(world, shop, owner):
    world.destination(shop.config())
    world.destination(shop.config(money=True), name="bank")
    unsent = world.run(grant=terms(ask_first=True))
    shop.plan(*(lost_answer() for _ in range(4)))
    first, put_off, doubt = (world.run(order(n=n)) for n in range(3))
    money = world.run(payment(), destination="bank", grant=terms("bank", **RICH))
    follow_up.remind_tomorrow(question_id=question(put_off).id, by=world.owner)
    expected = [*(f"/questions/{question(each).id}" for each in (money, doubt, unsent)), f"/tasks/{unsent.id}"]
    page, visited = page_of(owner, first), []
    assert "3 more questions" in page
    for _ in expected:
        answer = button(page, "Don't send").press(owner)
        page, visited = answer.text, [*visited, answer.request["PATH_INFO"]]
    assert visited == expected


def test_the_buttons_that_need_a_reason_say_so_and_a_reason_must_fit(owner, doubt):
    page = page_of(owner, doubt)
    needing = [each.fields["decision"] for each in buttons(page) if "Needs a reason" in each.text]
    assert needing == ["confirm", "refute"]
    arrived = button(page, "It arrived")
    assert [arrived.press(owner, reason=each).status_code for each in ("", "not_in_log", "x")] == [422] * 3
    arrived.press(owner, reason="in_log", note="Line 4")
    assert Decision.objects.get().note == "It is in the provider's log. Line 4"


def test_the_question_leads_with_the_thing_and_has_none_of_our_words(owner, doubt):
    response = owner.get(f"/questions/{question(doubt).id}")
    assert f'<h1 dir="auto">{operation(doubt).title}</h1>' in response.text
    said = words(response).lower()
    assert "capyweb cannot check this by itself" in said
    assert [each for each in ("operation", "attempt", "effect", "worker", " land", "at risk") if each in said] == []


def test_a_doubt_after_a_crash_names_no_worker_and_no_host(world, shop, owner):
    world.destination(shop.config())
    task = world.kill_in_mid_send(world.submit(), after_effect=True)
    for url in f"/questions/{question(task).id}", f"/tasks/{task.id}":
        said = words(owner.get(url))
        assert ("Capyweb was cut off while" in said, "worker" in said, "127.0.0.1" in said) == (True, False, False)


def test_a_question_about_a_wrong_key_leads_to_the_settings(world, shop, owner):
    world.destination(shop.config())
    shop.plan(refusal(401))
    assert '<a href="/settings/destinations">Test or change <bdi>shop' in page_of(owner, world.run())


def test_the_banner_says_that_sending_is_paused_even_while_work_has_stalled(world, owner):
    pause(world)
    assert "Work has stalled. A part of Capyweb is down. Nothing is lost. Sending is paused too. Resume" in words(
        owner.get("/banner")
    )
