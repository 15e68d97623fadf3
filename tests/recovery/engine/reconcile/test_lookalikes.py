"""A record confirms an operation only if it is that operation's, however alike the two look."""

import re

import pytest

from recovery.web.timeline import lines
from tests.servers.shop import Reply, lost_answer, lost_request, order, terms
from tests.servers.tracker import Tracker
from tests.world import fresh, operation, question, standing

TITLE = "Weekly backup failed"
ISSUE = order(title=TITLE)
MARKER = {"field": "body", "text": "<!-- {operation_id} -->"}
ASKED = "waiting unknown decision"
CONFIRMED = "completed confirmed applied"


@pytest.fixture
def tracker():
    with Tracker() as tracker:
        yield tracker


def settled(world, *arguments, **fields):
    task = world.run(*arguments, **fields)
    world.wait(seconds=30)
    return task


@pytest.mark.parametrize("settings", [{}, {"marker": MARKER}, {"marker": MARKER, "lookup": {}}])
@pytest.mark.parametrize("loss", [lost_request, lost_answer, lambda: Reply(status=408)])
def test_last_weeks_issue_confirms_nothing_and_this_weeks_exists_once(world, tracker, settings, loss):
    world.destination(tracker.config(**settings))
    first = settled(world, ISSUE)
    tracker.plan(loss())
    second = settled(world, ISSUE)
    assert [(standing(each), operation(each).reference) for each in (first, second)] == [
        (CONFIRMED, "1"),
        (CONFIRMED, "2"),
    ]
    assert (len(tracker.issues), operation(second).possible_duplicate) == (2, False)


def test_the_timeline_says_what_was_there_before(world, tracker):
    world.destination(tracker.config())
    tracker.add(title=TITLE)
    assert "Records that matched before it was sent: 1." in [line.text for line in lines(settled(world, ISSUE), {})]


@pytest.mark.parametrize("loss", [lost_request, lost_answer])
def test_a_search_hit_alone_cannot_tell_and_says_how_to_mend_that(world, tracker, loss):
    world.destination(tracker.config(lookup={}))
    assert standing(settled(world, ISSUE)) == CONFIRMED  # by the id in its answer
    tracker.plan(loss())
    task = settled(world, ISSUE)
    assert standing(task) == ASKED
    assert "Give the lookup a match" in operation(task).evidence.last().summary


def test_an_answer_that_a_weak_lookup_cannot_check_is_done_and_unconfirmed(world, tracker):
    tracker.has_ids = False
    world.destination(tracker.config(lookup={}))
    assert standing(world.run(ISSUE)) == "completed recorded applied"


def test_if_the_earlier_look_fails_it_is_sent_anyway_and_a_match_proves_nothing(world, tracker):
    world.destination(tracker.config())
    tracker.is_searchable = False
    tracker.plan(lost_answer())
    task = world.run(ISSUE)
    tracker.is_searchable = True
    world.wait(seconds=30)
    assert (standing(task), len(tracker.issues)) == (ASKED, 1)


def test_a_list_that_may_have_more_pages_shows_nothing_to_be_new(world, tracker):
    world.destination(tracker.config(lookup={"match": {"title": "{arguments.title}"}, "complete": None}))
    tracker.add(title=TITLE)
    tracker.plan(lost_answer())
    assert (standing(settled(world, ISSUE)), len(tracker.issues)) == (ASKED, 2)


@pytest.mark.parametrize(("earlier", "expected"), [(0, CONFIRMED), (1, ASKED)])
def test_records_without_ids_count_only_where_none_matched_before(world, tracker, earlier, expected):
    tracker.has_ids = False
    world.destination(tracker.config())
    for _ in range(earlier):
        tracker.add(title=TITLE)
    tracker.plan(lost_answer())
    assert (standing(settled(world, ISSUE)), len(tracker.issues)) == (expected, earlier + 1)


def test_one_record_that_two_lost_operations_could_claim_confirms_neither(world, tracker):
    world.destination(tracker.config())
    tracker.plan(lost_request(), lost_answer())
    senders = [world.begin(task) for task in (world.submit(ISSUE), world.submit(ISSUE))]
    for sender in senders:
        sender.send().kill()
    world.wait(seconds=60)
    assert [fresh(sender.begun.operation).state for sender in senders] == ["unknown", "unknown"]
    assert len(tracker.issues) == 1


def test_a_record_that_another_operation_has_claimed_is_not_ours(world, tracker):
    world.destination(tracker.config())
    tracker.plan(lost_request())
    lost = world.run(ISSUE)
    other = settled(world, ISSUE)
    assert [operation(each).reference for each in (other, lost)] == ["1", "2"]
    assert (standing(lost), len(tracker.issues)) == (CONFIRMED, 2)


def test_a_look_alike_that_somebody_files_next_week_confirms_nothing(world, tracker):
    world.destination(tracker.config(lookup={"match": {"title": "{arguments.title}"}, "settle_seconds": None}))
    tracker.plan(lost_request())
    task = settled(world, ISSUE)
    world.skip(days=7)
    tracker.add(title=TITLE)
    world.wait(hours=7)
    assert standing(task) == ASKED


def test_the_earlier_look_is_made_when_the_approval_comes_and_not_when_it_is_asked_for(world, tracker):
    world.destination(tracker.config())
    task = world.run(ISSUE, grant=terms(ask_first=True))
    tracker.add(title=TITLE)
    tracker.plan(lost_request())
    world.decide(task, "approve")
    world.wait(seconds=30)
    assert (operation(task).reference, len(tracker.issues)) == ("2", 2)


def test_a_request_that_may_have_changed_an_old_record_is_not_sent_again(world, tracker):
    world.destination(tracker.config())
    old = tracker.add(title=TITLE, balance=10)
    tracker.plan(lost_request())
    task = world.run(ISSUE)
    old["balance"] = 20
    world.wait(seconds=60)
    assert (standing(task), operation(task).attempts.count()) == (ASKED, 1)


def test_a_destination_that_drops_markers_is_not_taken_to_have_nothing(world, tracker):
    world.destination(tracker.config(marker=MARKER))
    tracker.plan(lost_answer())
    task = world.submit(ISSUE)
    sender = world.begin(task).send()
    tracker.issues[0]["body"] = ""
    sender.kill()
    world.wait(seconds=60)
    assert (question(task).kind, len(tracker.issues)) == ("outcome", 1)


def test_a_marker_that_was_set_up_after_the_send_proves_no_absence(world, tracker):
    world.destination(tracker.config(lookup={}))
    tracker.add(title=TITLE, body="<!-- 6f1c3c2e-52d5-5c61-9f0e-0d0c6a1f4e11 -->")
    tracker.plan(lost_answer())
    task = world.run(ISSUE)
    world.reconfigure(tracker.config(lookup={}, marker=MARKER))
    world.wait(seconds=60)
    assert (standing(task), len(tracker.issues)) == (ASKED, 2)


def storing(tracker, field, change):
    add = tracker.add
    tracker.add = lambda **issue: add(**issue | {field: change(issue[field])})


@pytest.mark.parametrize(
    ("title", "settings", "loss", "expected"),
    [
        (f"{TITLE} ", {}, lost_answer, ASKED),
        (f"{TITLE} ", {"marker": MARKER}, lost_answer, ASKED),
        ("Weekly  BACKUP", {"search": "weekly"}, lost_answer, ASKED),
        ("Weekly  BACKUP", {"search": "weekly"}, Reply, CONFIRMED),
        ("Weekly  BACKUP", {"search": "weekly", "marker": MARKER}, lost_answer, CONFIRMED),
    ],
)
def test_a_service_that_tidies_a_title_gets_it_once(world, tracker, title, settings, loss, expected):
    config = tracker.config(marker=settings.get("marker"))
    if "search" in settings:
        config["lookup"]["url"] = f"{tracker.url}?q={settings['search']}"
    world.destination(config)
    storing(tracker, "title", lambda text: " ".join(text.split()).replace("Weekly BACKUP", "weekly backup"))
    tracker.plan(loss())
    assert (standing(settled(world, order(title=title))), len(tracker.issues)) == (expected, 1)


@pytest.mark.parametrize(
    ("change", "body"),
    [
        (lambda text: "<p>" + re.sub("<!--.*?-->", "", text), "Job <!-- --> 6f1c3c2e-52d5-4c61-9f0e-0d0c6a1f4e11"),
        (lambda text: text if len(text) < 99 else f"{text[:99]}…", "long " * 40),
    ],
    ids=["removed", "cut off"],
)
def test_a_marker_that_was_lost_proves_no_absence(world, tracker, change, body):
    world.destination(tracker.config(marker=MARKER))
    storing(tracker, "body", change)
    settled(world, ISSUE | {"body": "short"})
    tracker.plan(lost_answer())
    assert (standing(settled(world, ISSUE | {"body": body})), len(tracker.issues)) == (ASKED, 2)
