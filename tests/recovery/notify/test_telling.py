"""Who is told what, and when. Webhooks stand for every channel, and the receiver does the counting."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.db import transaction
from django.test import override_settings

from recovery.agent import control
from recovery.engine.questions import follow_up
from recovery.notify import channels, delivering, quiet
from recovery.notify.models import Delivery, Notice
from tests.recovery.notify.scenes import asking, in_doubt, let_pass, webhook
from tests.servers.shop import lost_request, payment, refusal, terms
from tests.world import operation, question

ASKED, REMINDER, SETTLED = "question.asked", "question.reminder", "question.settled"


def find_it(world, shop, task):
    shop.apply(operation(task).id)
    follow_up.check_again(operation_id=operation(task).id, by=world.owner)
    world.work()


def replace_question(world, shop, task, account):
    before = question(task)
    world.reconfigure(shop.config(lookup=True, settle=None, url=f"{shop.url}/{account}"))
    world.work()
    assert question(task) not in (None, before)


@override_settings(PUBLIC_URL="https://capyweb.example")
def test_a_question_is_told_once_with_what_how_much_and_a_link_but_no_body(world, shop, receiver):
    webhook(world, receiver)
    world.destination(shop.config(money=True))
    grant = terms(ask_first=True, max_amount={"USD": "5000"})
    task = asking(world, shop, payment("1200.00", text="private words"), grant=grant)
    let_pass(world, days=3)
    (request,) = receiver.requests
    data = request.json["data"]
    assert data["title"] == f"Needs you: {operation(task).title}"
    assert data["title"].count("1,200.00 USD") == 1
    assert data["url"] == f"https://capyweb.example/questions/{question(task).id}"
    assert (data["items"][0]["amount"], data["url"] in data["text"]) == ("1200.00", True)
    assert b"private words" not in request.body


def test_a_notice_commits_with_its_question_or_not_at_all(world, shop, receiver):
    webhook(world, receiver)
    with transaction.atomic():
        task = asking(world, shop)
        assert Notice.objects.get().question == question(task)
        transaction.set_rollback(True)
    assert not Notice.objects.exists()


def test_a_burst_is_one_message_with_the_total_and_a_link_to_the_inbox(world, shop, receiver):
    webhook(world, receiver)
    world.destination(shop.config(money=True))
    for _ in range(7):
        asking(world, shop, payment("10.50"), grant=terms(ask_first=True, max_amount={"USD": "50"}))
    let_pass(world, minutes=5)
    (data,) = [request.json["data"] for request in receiver.requests]
    assert (data["title"], data["url"]) == ("7 questions need you (73.50 USD)", "http://127.0.0.1:8000/")
    assert (len(data["items"]), "and 2 more." in data["text"]) == (7, True)


@pytest.mark.parametrize("first_try_fails", [False, True])
@pytest.mark.parametrize("ending", ["decided", "found"])
def test_a_question_that_ends_before_delivery_is_never_mentioned(world, shop, receiver, ending, first_try_fails):
    webhook(world, receiver, remind_hours=1)
    task = in_doubt(world, shop)
    if first_try_fails:
        receiver.status = 500
        let_pass(world, seconds=15)
        receiver.status = 200
    world.decide(task, "confirm") if ending == "decided" else find_it(world, shop, task)
    let_pass(world, days=1)
    assert len(receiver.requests) == first_try_fails


def test_settled_goes_only_to_those_who_were_told(world, shop, receiver, second):
    webhook(world, receiver)
    webhook(world, second, name="Deputy", after_minutes=30)
    task = in_doubt(world, shop)
    let_pass(world, minutes=5)
    find_it(world, shop, task)
    let_pass(world, days=1)
    assert (receiver.types, second.types) == ([ASKED, SETTLED], [])
    assert receiver.requests[1].json["data"]["title"].startswith("Settled, nothing to do")


@pytest.mark.parametrize(("sent_again", "then"), [(False, SETTLED), (True, "alarm.raised")])
def test_a_late_answer_settles_a_question_or_shows_a_duplicate(world, shop, receiver, sent_again, then):
    webhook(world, receiver)
    world.destination(shop.config())
    task = world.submit()
    sender = world.begin(task).send()
    sender.kill()
    world.work()
    let_pass(world, minutes=5)
    if sent_again:
        world.decide(task, "approve")
    sender.record()
    world.work()
    let_pass(world, days=1)
    assert receiver.types == [ASKED, then]


@pytest.mark.parametrize("ending", ["decided", "stopped"])
def test_only_evidence_settles(world, shop, receiver, ending):
    webhook(world, receiver)
    task = in_doubt(world, shop)
    let_pass(world, minutes=5)
    world.decide(task, "confirm") if ending == "decided" else control.stop(task_id=task.id, by=world.owner)
    find_it(world, shop, task)
    let_pass(world, days=1)
    assert receiver.types == [ASKED]


def test_a_question_that_keeps_being_replaced_is_neither_settled_nor_a_storm(world, shop, receiver, second):
    webhook(world, receiver)
    webhook(world, second, name="Deputy", after_minutes=30)
    task = in_doubt(world, shop)
    for account in range(4):
        let_pass(world, minutes=10)
        replace_question(world, shop, task, account)
    assert (receiver.types, second.types) == ([ASKED], [ASKED])
    let_pass(world, days=1)
    assert receiver.types == [ASKED, ASKED]
    assert receiver.requests[1].json["data"]["url"].endswith(str(question(task).id))


def test_evidence_that_only_raises_another_question_settles_nothing(world, shop, receiver):
    webhook(world, receiver)
    world.destination(shop.config(lookup=True))
    shop.lookup_reply = 500, {}
    task = world.run()
    world.skip(hours=2)
    world.work()
    let_pass(world, minutes=1)
    first, shop.lookup_reply = question(task), (404, {})
    world.skip(hours=2)
    world.work()
    let_pass(world, days=1)
    assert first
    assert question(task) not in (None, first)
    assert receiver.types == [ASKED, ASKED]


def test_a_question_that_follows_a_decision_is_told_at_once(world, shop, receiver):
    webhook(world, receiver)
    task = asking(world, shop)
    let_pass(world, minutes=2)
    shop.plan(lost_request())
    world.decide(task, "approve")
    let_pass(world, minutes=2)
    assert receiver.types == [ASKED, ASKED]


def test_reminders_repeat_until_the_decision(world, shop, receiver):
    webhook(world, receiver, remind_hours=4)
    task = asking(world, shop)
    let_pass(world, hours=9)
    world.decide(task, "approve")
    let_pass(world, days=2)
    assert receiver.types == [ASKED, REMINDER, REMINDER]


@pytest.mark.parametrize("remind_hours", [0, 4, 168])
def test_remind_me_tomorrow_silences_everyone_until_then_and_reminds_then(world, shop, receiver, second, remind_hours):
    webhook(world, receiver, remind_hours=remind_hours)
    webhook(world, second, name="Deputy", after_minutes=30)
    task = asking(world, shop)
    let_pass(world, minutes=5)
    follow_up.remind_tomorrow(question_id=question(task).id, by=world.owner)
    let_pass(world, hours=23, minutes=55)
    assert (receiver.types, second.types) == ([ASKED], [])
    let_pass(world, hours=1)
    assert (receiver.types, second.types) == ([ASKED, REMINDER], [ASKED])


def test_a_second_person_hears_only_of_what_stays_open(world, shop, second):
    webhook(world, second, after_minutes=30)
    decided, left = asking(world, shop), asking(world, shop)
    let_pass(world, minutes=29)
    shop.plan(refusal(400))
    world.decide(decided, "approve")
    assert second.requests == []
    let_pass(world, minutes=3)
    assert [request.json["data"]["url"][-36:] for request in second.requests] == [str(question(left).id)]


def test_a_new_or_changed_channel_hears_of_open_questions_once(world, shop, receiver):
    asking(world, shop)
    channel = webhook(world, receiver)
    let_pass(world, minutes=5)
    for on in False, True:
        channels.switch(channel_id=channel.id, on=on, by=world.owner)
    let_pass(world, days=40)
    delivering.forget_the_old()
    assert receiver.types == [ASKED]
    channels.change(channel_id=channel.id, habits=channels.Habits(name="Olga", remind_hours=24), by=world.owner)
    let_pass(world, hours=1)
    assert receiver.types == [ASKED, REMINDER]


def test_old_messages_are_forgotten(world, shop, receiver):
    webhook(world, receiver)
    task = asking(world, shop)
    let_pass(world, minutes=5)
    world.decide(task, "approve")
    let_pass(world, days=31)
    delivering.forget_the_old()
    assert (Delivery.objects.count(), Notice.objects.count()) == (0, 0)


def test_quiet_hours_hold_messages_and_send_them_as_one_but_let_a_test_through(world, shop, receiver):
    start, until = ((world.now() + timedelta(hours=hours)).astimezone(UTC).time() for hours in (-1, 8))
    channel = webhook(world, receiver, quiet_from=start, quiet_until=until)
    for _ in range(2):
        asking(world, shop)
        let_pass(world, hours=3)
    channels.send_test(channel_id=channel.id, by=world.owner)
    let_pass(world, hours=1, minutes=55)
    assert receiver.types == ["test"]
    let_pass(world, minutes=10)
    assert [request.json["data"]["title"] for request in receiver.requests[1:]] == ["2 questions need you"]


@pytest.mark.parametrize(
    ("start", "until", "now", "end"),
    [
        ("22:00", "07:00", "2027-01-10 20:59", "2027-01-10 20:59"),
        ("22:00", "07:00", "2027-01-10 21:00", "2027-01-11 06:00"),
        ("22:00", "07:00", "2027-01-11 03:00", "2027-01-11 06:00"),
        ("12:00", "14:00", "2027-01-11 11:30", "2027-01-11 13:00"),
        ("00:00", "06:00", "2027-01-10 23:00", "2027-01-11 05:00"),
        ("22:00", "07:00", "2027-03-27 22:00", "2027-03-28 05:00"),  # a short night
        ("22:00", "07:00", "2027-10-30 22:00", "2027-10-31 06:00"),  # a long one
        ("22:00", "02:30", "2027-03-27 22:00", "2027-03-28 01:00"),  # 02:30 never comes
        ("22:00", "02:30", "2027-10-31 01:10", "2027-10-31 01:30"),  # and here it comes for the second time
    ],
)
def test_quiet_hours_follow_the_wall_clock(start, until, now, end):
    hours = time.fromisoformat(start), time.fromisoformat(until)
    found = quiet.end(*hours, datetime.fromisoformat(f"{now}Z"), ZoneInfo("Europe/Berlin"))
    assert found == datetime.fromisoformat(f"{end}Z")


@pytest.mark.parametrize(("own", "instance"), [("Asia/Tokyo", "UTC"), ("", "Asia/Tokyo")])
def test_quiet_hours_and_times_are_in_the_channels_zone_or_else_the_instances(world, shop, receiver, own, instance):
    tokyo = ZoneInfo("Asia/Tokyo")
    start, until = ((world.now() + timedelta(hours=hours)).astimezone(tokyo).time() for hours in (-1, 2))
    with override_settings(TIME_ZONE=instance):
        webhook(world, receiver, quiet_from=start, quiet_until=until, time_zone=own)
        asked_at = question(asking(world, shop)).asked_at.astimezone(tokyo)
        let_pass(world, minutes=115)
        assert receiver.requests == []
        let_pass(world, minutes=10)
    (told,) = (request.json for request in receiver.requests)
    assert f"Waiting since: {asked_at:%a} {asked_at.day} {asked_at:%b %H:%M} (Asia/Tokyo)" in told["data"]["text"]
    assert told["timestamp"].endswith("+00:00")
