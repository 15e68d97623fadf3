"""What a button announces is what the destination then receives, over seeded worlds.

Each payment's amount is a power of two, so a total says exactly which payments it is made of. Each world is arranged
so that one kind of control sends something. The rest of the world, and what is pressed afterwards, is left to chance.
"""

import json
import random
import re
from itertools import count

import pytest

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
from tests.servers.shop import Reply, lost_answer, lost_request, payment, refusal
from tests.world import question

SEEDS = range(1)
PRESSES_BY_CHANCE = 1
LOST = lost_request, lost_answer


class Founder:
    def __init__(self, world, shop, seed):
        self.world, self.shop, self.random = world, shop, random.Random(seed)
        self.browser = world.browser()

    def start_tasks(self, *faults, to=None, **limits):
        """Gives the first. Its first payment and the next task's meet a fault, and others wait behind them."""
        world, pick, amounts = self.world, self.random.choice, (2**power for power in count())
        can_look_up = pick([False, False, True])
        faults = [each for each in faults if not (can_look_up and each is lost_answer)]  # it would be found, unasked
        world.destination(self.shop.config(money=True, lookup=can_look_up, settle=None))
        self.grant = world.standing_grant(**{"max_amount": {"USD": pick(["20", "9999"])}} | limits)
        tasks, steps = [], []
        for number in range(self.random.randint(2, 3)):
            self.shop.plan(pick(faults)(), Reply())
            shared = int(number == 2 and self.random.random() < 0.5)  # it also calls for the last one's first payment
            own = [next(amounts) for _ in range(self.random.randint(1, 2) + (number == 0))]
            steps = steps[:shared] + [payment(str(each), to=f"{to or 'aba'[number]}@acme.example") for each in own]
            keys, independent = [each["amount"] for each in steps], number == 2 and pick([False, True])
            tasks.append(world.run(*steps, keys=keys, independent=independent, standing_grant=self.grant))
            self.shop._planned.clear()  # a forecast takes each send to succeed
        self.received()
        return tasks[0]

    def meddle(self):
        chance = self.random.random()
        if chance < 0.15:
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
        asked = list(Question.objects.filter(closed_at=None).order_by("operation__amount"))
        together = self.groups()
        denied = list(Operation.objects.filter(denied=True).order_by("amount"))
        going = list(Task.objects.filter(status__in=UNFINISHED).order_by("created_at"))
        pick = self.random.choice
        offered = [
            *[lambda: self.answer(pick(asked))] * (4 if asked else 0),
            *[lambda: self.answer_together(pick(together))] * (3 if together else 0),
            *[lambda: self.ask_and_press(f"/operations/{pick(denied).id}/reopen")] * (4 if denied else 0),
            *[lambda: self.ask_and_press(f"/tasks/{pick(going).id}/stop")] * bool(going),
            *[lambda: self.ask_and_press("/sending/resume")] * (4 if instance.is_paused() else 0),
        ]
        if offered:
            pick(offered)()

    def groups(self):
        return [each.questions for each in grouping.waiting(self.world.now()) if each.cause and each.questions[1:]]

    def answer(self, asked, choice=""):
        page = self.browser.get(f"/questions/{asked.id}").text
        offered = [each for each in buttons(page) if "decision" in each.fields]
        button = self.random.choice([each for each in offered if each.fields["decision"].startswith(choice)])
        return self.hold_to(button, own=int(asked.operation.amount))

    def answer_together(self, questions, choice=""):
        ticked = [each for each in questions if self.random.random() < 0.7] or questions
        offered = [each for each in group_buttons(self.browser, ticked) if each.fields["decision"] != "check"]
        return self.hold_to(
            self.random.choice([each for each in offered if each.fields["decision"].startswith(choice)])
        )

    def ask_and_press(self, url):
        return self.hold_to(asking_first(Button("", url, {"forecast": ""}).press(self.browser)))

    def hold_to(self, button, own=0):
        """Presses it, and gives what the destination received."""
        self.pressed = button.text
        number, total = announced(button.text, own)
        assert button.press(self.browser, reason="told").status_code == 200, button.text
        received = self.received()
        if "once sending is resumed" in button.text:
            assert received == [], button.text
        elif "up to" in button.text:
            assert (len(received) <= number, sum(received) & ~total) == (True, 0), (button.text, received)
        else:
            assert (len(received), sum(received)) == (number, total), (button.text, received)
        return received


def announced(text, own):
    """How many payments a button's words say will go, and their total."""
    number, total = (1, own) if "It goes out" in text else (0, 0)
    if others := re.search(r"(?:This lets|after it,) (?:up to )?(\d+) (?:more )?action\D.*?(\d+) USD", text):
        number, total = number + int(others[1]), total + int(others[2])
    return number, total


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "kind", ["confirm", "refute", "approve", "deny", "authorize", "group", "reopen", "resume", "ceiling"]
)
def test_what_a_button_announces_is_what_the_destination_then_receives(world, shop, monkeypatch, kind, seed):
    founder = Founder(world, shop, f"{kind} {seed}")
    match kind:
        case "confirm" | "refute" | "approve":
            received = founder.answer(question(founder.start_tasks(*LOST)), kind)
        case "deny":
            received = founder.answer(question(founder.start_tasks(*LOST, to="a")), kind)
        case "authorize":
            received = founder.answer(question(founder.start_tasks(Reply, max_operations=1), 1), kind)
        case "group":
            founder.start_tasks(lambda: refusal(401))
            received = founder.answer_together(founder.groups()[0], "approve")
        case "reopen":
            asked = question(founder.start_tasks(lambda: refusal(401)))
            founder.answer(asked, "deny")
            received = founder.ask_and_press(f"/operations/{asked.operation_id}/reopen")
        case "resume":
            first = founder.start_tasks(*LOST)
            control.set_paused(paused=True, by=world.owner)
            assert (founder.answer(question(first), "refute"), "once sending is" in founder.pressed) == ([], True)
            received = founder.ask_and_press("/sending/resume")
        case "ceiling":
            monkeypatch.setattr(rehearsal, "MOST_VISITS", 2)
            monkeypatch.setattr(group_choices, "_REHEARSED", 1)
            received = founder.answer(question(founder.start_tasks(*LOST)), "approve")
            assert "up to" in founder.pressed
    assert received, founder.pressed
    for _ in range(PRESSES_BY_CHANCE):
        founder.meddle()
        founder.press_something()
