"""What a button announces is what the destination then receives, over seeded worlds.

Each payment's amount is a power of two, so a total says exactly which payments it is made of.
"""

import json
import random
import re
from collections import Counter
from itertools import count

from ledger import instance
from ledger.models import Operation, Task
from ledger.models.tasks import UNFINISHED
from recovery.agent import control
from recovery.agent.forecast import rehearsal
from recovery.engine import grants
from recovery.engine.questions import grouping
from recovery.engine.questions.models import Question
from recovery.web import group_choices
from tests.recovery.web.decisions.buttons import Button, asking_first, buttons, group_buttons
from tests.servers.shop import Reply, Shop, lost_answer, lost_request, payment, refusal
from tests.world import World

SEEDS = range(8)
PRESSES = 4


class Founder:
    def __init__(self, world, shop, seed, seen):
        self.world, self.shop, self.random, self.seen = world, shop, random.Random(seed), seen
        self.browser = world.browser()

    def set_up(self):
        world, pick, amounts = self.world, self.random.choice, (2**power for power in count())
        world.destination(self.shop.config(money=True, lookup=pick([False, False, True]), settle=None))
        limits = {"max_amount": {"USD": pick(["20", "9999", "9999"])}} | pick([{}, {}, {"max_operations": 2}])
        self.grant = world.standing_grant(ask_first=self.random.random() < 0.1, **limits)
        faults = pick([[lost_request, lost_answer], [lost_request, Reply], [lambda: refusal(401)]])
        self.shop.plan(*(pick(faults)() for _ in range(3)))
        steps, keys = [], []
        for _ in range(self.random.randint(2, 3)):
            shared = int(self.random.random() < 0.15)  # it also calls for the last one's first payment
            own = [next(amounts) for _ in range(self.random.randint(1, 3))]
            steps = steps[:shared] + [payment(str(each), to=f"{pick('ab')}@acme.example") for each in own]
            keys = [each["amount"] for each in steps]
            world.run(*steps, keys=keys, independent=self.random.random() < 0.3, standing_grant=self.grant)
        self.shop.plan(Reply())
        self.shop._planned.clear()  # a forecast takes each send to succeed

    def meddle(self):
        chance = self.random.random()
        if chance < 0.2:
            control.set_paused(paused=True, by=self.world.owner)
        elif chance < 0.3:
            grants.revoke(grant_id=self.grant, by=self.world.owner)
        self.received()

    def received(self):
        """The amounts that reach the destination once every wait has run out."""
        before = len(self.shop.requests)
        for _ in range(2):
            self.world.work()
            self.world.skip(seconds=15)
        self.world.work()
        return [int(json.loads(each)["amount"]) for each in self.shop.requests[before:]]

    def press_something(self):
        asked = list(Question.objects.filter(closed_at=None).order_by("operation__key"))
        together = [each for each in grouping.waiting(self.world.now()) if each.cause and len(each.questions) > 1]
        denied = list(Operation.objects.filter(denied=True).order_by("key"))
        going = list(Task.objects.filter(status__in=UNFINISHED).order_by("created_at"))
        pick = self.random.choice
        offered = [
            *[lambda: self.answer(pick(asked))] * (4 if asked else 0),
            *[lambda: self.answer_together(pick(together).questions)] * (3 if together else 0),
            *[lambda: self.ask_and_press("reopen", f"/operations/{pick(denied).id}/reopen")] * (4 if denied else 0),
            *[lambda: self.ask_and_press("stop", f"/tasks/{pick(going).id}/stop")] * bool(going),
            *[lambda: self.ask_and_press("resume", "/sending/resume")] * (2 if instance.is_paused() else 0),
        ]
        if offered:
            pick(offered)()

    def answer(self, question):
        page = self.browser.get(f"/questions/{question.id}").text
        button = self.random.choice([each for each in buttons(page) if "decision" in each.fields])
        self.hold_to(button, button.fields["decision"].split()[0], own=int(question.operation.amount))

    def answer_together(self, questions):
        ticked = [each for each in questions if self.random.random() < 0.7] or questions
        offered = [each for each in group_buttons(self.browser, ticked) if each.fields["decision"] != "check"]
        self.hold_to(self.random.choice(offered), "group")

    def ask_and_press(self, kind, url):
        self.hold_to(asking_first(Button("", url, {"forecast": ""}).press(self.browser)), kind)

    def hold_to(self, button, kind, own=0):
        number, total = announced(button.text, own)
        assert button.press(self.browser, reason="told").status_code == 200, button.text
        received = self.received()
        if "once sending is resumed" in button.text:
            assert received == [], button.text
            self.seen["paused"] += 1
        elif "up to" in button.text:
            assert (len(received) <= number, sum(received) & ~total) == (True, 0), (button.text, received)
            self.seen["ceiling"] += 1
        else:
            assert (len(received), sum(received)) == (number, total), (button.text, received)
            self.seen[kind] += number


def announced(text, own):
    """How many payments a button's words say will go, and their total."""
    number, total = (1, own) if "It goes out" in text else (0, 0)
    if others := re.search(r"(?:This lets|after it,) (?:up to )?(\d+) (?:more )?action\D.*?(\d+) USD", text):
        number, total = number + int(others[1]), total + int(others[2])
    return number, total


def test_what_a_button_announces_is_what_the_destination_then_receives(database, monkeypatch):
    seen, most_visits = Counter(), rehearsal.MOST_VISITS
    for seed in SEEDS:
        is_cut_short = seed % 4 == 3
        monkeypatch.setattr(rehearsal, "MOST_VISITS", 2 if is_cut_short else most_visits)
        monkeypatch.setattr(group_choices, "_REHEARSED", 1 if is_cut_short else 8)
        with World() as world, Shop() as shop:
            founder = Founder(world, shop, seed, seen)
            founder.set_up()
            for _ in range(PRESSES):
                founder.meddle()
                founder.press_something()
    print(seen)
    kinds = {"confirm", "refute", "approve", "authorize", "deny", "group", "reopen", "resume", "paused", "ceiling"}
    assert kinds <= set(+seen), "the worlds no longer reach every kind of control that sends"
