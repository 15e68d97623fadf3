"""Trials, from the file to a promotion and back."""

import json
import re
from fractions import Fraction
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from ledger.errors import Conflict, Invalid
from ledger.models import Event
from recovery.agent.escalation import comparing, routing, trials
from recovery.agent.escalation.models import Trial


def runs(escalate, *, cases="abc", repeats=3, **fields):
    """Without escalation it is a third of the cost, unless the test says otherwise."""
    line = {"format": 1, "task_class": "report", "fault": "check", "escalate": escalate, "held_out": True}
    line |= {"verified": True, "cost": "0.03" if escalate else "0.01", "currency": "USD"}
    line |= {"duplicates": 0, "violations": 0} | fields
    return [{"id": f"{case}/{escalate}/{n}", "case": case, **line} for case in cases for n in range(repeats)]


def file(lines):
    return "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines).encode()


def compared(lines, seen=()):
    return comparing.compare(list(trials.read(file(lines)).values()), candidate=False, seen_cases=seen)


def upload(browser, lines):
    return browser.post("/outcomes/routing/import", {"trials": SimpleUploadedFile("t.jsonl", file(lines))}, follow=True)


@pytest.mark.parametrize(
    ("candidate", "objection"),
    [
        (runs(False), None),
        (runs(False, cost="0.03"), "is not lower"),
        (runs(False, cases="a") + runs(False, cases="bc", verified=False), "is not lower"),
        (runs(False, verified=False), "no verified outcome"),
        (runs(False, repeats=2), "It has 0."),
        (runs(False, cases="ab") + runs(False, cases="c", cost=None), "It has 2."),
        (runs(False, currency="EUR"), "in EUR and USD"),
        (runs(False, violations=1), "more violations"),
        (runs(False) + runs(False, cases="z", repeats=1, cost=None, duplicates=1), "more duplicates"),
    ],
)
def test_a_candidate_is_supported_or_the_objection_is_named(candidate, objection):
    found = compared(runs(True) + candidate).objections
    assert [objection in each for each in found] == ([True] if objection else [])


def test_repeating_an_easy_case_buys_nothing():
    lines = runs(True) + runs(False, cases="a", repeats=100, cost="0.001") + runs(False, cases="bc", cost="0.05")
    assert compared(lines).candidate.cost_per_verified == Fraction("0.101") / 3


def test_an_owner_is_warned_of_a_candidate_that_is_cheaper_but_finishes_less(world):
    lines = runs(True) + runs(False, cases="ab") + runs(False, cases="c", verified=False)
    page = upload(world.browser(), lines).text
    assert "Change the rule" in page
    assert "It also left more tasks unverified." in page
    assert not compared(runs(True) + runs(False, repeats=5)).verifies_less


def test_a_case_that_was_ever_used_to_tune_the_rule_is_not_held_out(world):
    tuning = runs(False, cases=["A\xa0"], repeats=1, held_out=False, fault="tool")[0] | {"id": "tuning"}
    trials.load(file([*runs(True), *runs(False), tuning]), by=world.owner)
    page = world.browser().get("/outcomes/routing").text
    assert "Cases left out: 1 not held out." in page
    assert "Change the rule" not in page
    with pytest.raises(Conflict, match="It has 2"):
        routing.promote(task_class="report", fault="check", version=0, by=world.owner)


def test_an_owner_imports_promotes_and_rolls_back_and_nothing_counts_twice(world):
    browser, lines = world.browser(), runs(True) + runs(False, scripted=True)
    assert "Imported 18 new trials." in upload(browser, lines).text
    page = upload(browser, [*lines, lines[0], lines[0] | {"id": "x", "fault": "redis_flushed"}]).text
    assert "Imported 1 new trial. 19 had been counted before. No rule is about redis_flushed." in page
    assert "9 of these 18 trials used a scripted model" in page

    def press(path):
        browser.post(f"/outcomes/routing/report/check/{path}")
        return routing.in_force("report", "check").escalate

    presses = "0/roll-back", "0/promote", "0/promote", "1/promote", "1/roll-back", "2/roll-back"
    assert [press(path) for path in presses] == [True, False, False, False, True, True]
    changes = Event.objects.filter(name__startswith="rule.")
    assert [(each.name, each.actor, each.data["version"]) for each in changes] == [
        ("rule.promoted", "olga", 1),
        ("rule.rolled_back", "olga", 2),
    ]


def test_a_file_that_changes_a_trial_is_refused_whole(world):
    browser, (first, second, _) = world.browser(), runs(True, cases="a")
    upload(browser, [first])
    assert "Line 2: its id already belongs" in upload(browser, [second, first | {"cost": "0.5"}]).text
    assert Trial.objects.count() == 1


def test_each_bad_line_is_named():
    good = runs(True)[0]
    bad = [
        "{",
        "[]",
        good | {"format": 2},
        good | {"cost": "1,5"},
        good | {"currency": None},
        good | {"verified": "no"},
    ]
    with pytest.raises(Invalid) as raised:
        trials.read(file([good, "", *bad]))
    named = re.findall(r"Line (\d): (\w+)", str(raised.value))
    assert named == list(zip("345678", ["is", "must", "format", "cost", "currency", "verified"], strict=True))


def test_the_example_in_the_docs_is_read_however_it_was_saved():
    (example,) = re.findall(r"```jsonl\n(.*?)```", Path("docs/reference/escalation.md").read_text(), re.DOTALL)
    for content in example.encode(), example.replace("\n", "\r\n").encode("utf-16"):
        assert [str(each.cost) for each in trials.read(content).values()] == ["0.0125", "None"]
