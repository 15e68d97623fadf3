"""Random kills, freezes, late answers, lookups, decisions and revocations, against the real journal and rule.

The destination here is a model that can hold a request on the wire, and counts its own effects. It keeps to what
the guarantees assume: a request lands, if ever, while its sender lives or within the settle time that was declared.
"""

import os
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import cycle
from unittest import mock

import pytest
from django.db import connection
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from recovery.engine.operations.shortcut import Shortcut

from ledger import clock
from ledger.errors import Conflict
from ledger.models import Attempt, Operation
from ledger.money import Money
from recovery.agent import loop
from recovery.connectors import registry
from recovery.connectors.base import Amounts, Connector, Halted, Prepared, Traits
from recovery.connectors.identity import Identity, Scope
from recovery.connectors.results import Absent, Answered, CannotTell, Found, NotSent, Unknown
from recovery.engine import grants
from recovery.engine.operations import sending
from recovery.engine.questions import deciding, follow_up
from recovery.engine.questions.models import Question
from recovery.engine.reconcile import lookups
from recovery.jobs import sweeper
from tests.servers.shop import order
from tests.world import World, begin, freeze, fresh, kill, operation

TIMEOUT, SETTLE = timedelta(seconds=10), timedelta(seconds=20)
SORTS = {
    "blind": {},
    "deduplicating": {"key_window": timedelta(days=30)},
    "searchable": {"can_look_up": True, "settle": SETTLE},
    "sent folder": {"can_look_up": True},
    "both": {"key_window": timedelta(days=30), "can_look_up": True, "settle": SETTLE},
}
FAULTS = ["frozen", "killed", "cut off"]
MISHAPS = st.tuples(
    st.sampled_from(["stuck on the wire", "on the wire", "applied", "begun"]), st.sampled_from([*FAULTS, None])
)


class Modelled(Connector):
    actions = ("send",)
    machine = None

    def __init__(self, config):
        self.traits = Traits(timeout=TIMEOUT, account="one", amounts=Amounts.DECLARED, **SORTS[config["sort"]])

    def prepare(self, *, operation_id, action, arguments):
        return Prepared(content=b"", resources=(arguments["to"],), summary="Pay", money=Money(Decimal(10), "USD"))

    def send(self, request, last_check):
        try:
            last_check()
        except Halted:
            return NotSent("Halted.")
        return self.machine.leaves(request.operation_id)

    def look_up(self, request, answer):
        if self.machine.lookup_is_down:
            return CannotTell("Down.", failed=True)
        if self.machine.effects[request.operation_id]:
            return Found("applied", "There.")
        return Absent("Not there.") if self.traits.settle else CannotTell("Not there.")

    def identify(self, action, arguments):
        return Identity(arguments, Scope.ARGUMENTS)

    describe = probe = tool = fill_in = None  # only the pages and a model use these


@dataclass(eq=False)
class Flight:
    """One attempt that the machine drives by hand."""

    worker: object
    claim: object
    shortcut: Shortcut
    begun: sending.Begun
    on_wire: bool = False
    stuck: bool = False  # it lands only at the very end
    result: object = None
    stopped_at: datetime | None = None
    can_answer: bool = True

    def _repr_pretty_(self, printer, cycle):
        printer.text(f"attempt {self.begun.number} at {self.operation_id[:4]}")

    @property
    def operation_id(self):
        return str(self.begun.operation.id)


class Recovery(RuleBasedStateMachine):
    def __init__(self, sort):
        super().__init__()
        self.sort = sort
        self.exit = ExitStack()
        self.world = self.exit.enter_context(World())
        Modelled.machine = self
        self.flights, self.by_hand = [], None
        self.effects, self.allowed, self.refuted, self.vouched = Counter(), Counter(), set(), set()
        self.revoked, self.authorized, self.denied = False, set(), set()
        self.lookup_is_down, self.violations, self.tasks = False, [], []

    @initialize(
        limit=st.sampled_from(["100", "20"]),
        replies=st.lists(st.sampled_from(["lost answer", "lost request", "answer", "busy"]), min_size=1, max_size=4),
        to=st.sampled_from(["bob@acme.example", "ana@acme.example"]),
        mishaps=st.tuples(MISHAPS, MISHAPS),
    )
    def set_up(self, limit, replies, to, mishaps):
        self.deduplicates, self.limit = "key_window" in SORTS[self.sort], Decimal(limit)
        self.replies = cycle(replies)  # to the sends that the agent loop makes by itself
        self.world.destination({"sort": self.sort}, kind="modelled")
        grant = self.world.standing_grant(max_amount={"USD": limit})
        self.tasks = [self.world.submit(each, standing_grant=grant) for each in (order(), order(to=to))]
        for mishap in mishaps:
            self.worker_begins(mishap)

    # The destination

    def leaves(self, operation_id):
        """A request has passed its point of no return. An exception here would only count as an unknown outcome."""
        if connection.in_atomic_block or not Attempt.objects.filter(operation=operation_id, ending="").exists():
            self.violations.append("sent without a committed attempt")
        if self.revoked and operation_id not in self.authorized:
            self.violations.append("sent without a valid grant")
        if operation_id in self.denied:
            self.violations.append("sent after a denial")
        if self.by_hand:
            self.by_hand.on_wire = True
            return Unknown("No answer.")
        reply = next(self.replies)
        if reply in ("answer", "lost answer"):
            self.apply(operation_id)
        return {"answer": Answered("applied", "Done."), "busy": NotSent("Busy.")}.get(reply, Unknown("No answer."))

    def apply(self, operation_id):
        if not (self.deduplicates and self.effects[operation_id]):
            self.effects[operation_id] += 1

    @precondition(lambda self: any(flight.on_wire and not flight.stuck for flight in self.flights))
    @rule(data=st.data())
    def request_lands(self, data):
        self.land(
            data.draw(st.sampled_from([flight for flight in self.flights if flight.on_wire and not flight.stuck]))
        )

    def land(self, flight):
        flight.on_wire = False
        # The real clock runs on while the steps do, so this leaves a margin.
        latest = flight.stopped_at and max(flight.begun.read_attempt().deadline, flight.stopped_at) + SETTLE / 2
        if latest is None or clock.now() < latest:
            self.apply(flight.operation_id)
            flight.result = Answered("applied", "Done.")

    # Workers

    @precondition(lambda self: sweeper.woken_tasks(clock.now()))
    @rule(mishap=MISHAPS)
    def worker_begins(self, mishap):
        got_to, fault = mishap
        if flight := self.begin():
            flight.stuck = got_to == "stuck on the wire"
            if got_to != "begun":
                self.send(flight)
            if got_to == "applied" and flight.on_wire:
                self.land(flight)
            if fault:
                self.fail(flight, fault)

    def begin(self):
        for task in self.tasks:
            worker = self.world.new_worker()
            if claim := loop.take_up(task.id, worker.id):
                shortcut = Shortcut(claim)
                while step := begin(operation(task), claim, shortcut):
                    if isinstance(step, sending.Begun):
                        self.flights.append(Flight(worker, claim, shortcut, step))
                        return self.flights[-1]
                    lookups.look_up(step.situation)
            kill(worker)
        return None

    def send(self, flight):
        self.by_hand = flight
        flight.result = sending.send(flight.begun, flight.claim)
        self.by_hand = None

    def able_to_answer(self):
        return [flight for flight in self.flights if flight.can_answer and not flight.stuck]

    @precondition(able_to_answer)
    @rule(data=st.data())
    def worker_takes_its_next_step(self, data):
        flight = data.draw(st.sampled_from(self.able_to_answer()))
        if flight.result is None:
            return self.send(flight)
        sending.record_first(flight.begun, flight.result, flight.claim, flight.shortcut)
        return self.stop(flight, can_answer=False)

    @precondition(able_to_answer)
    @rule(data=st.data(), how=st.sampled_from(FAULTS))
    def worker_fails(self, data, how):
        self.fail(data.draw(st.sampled_from(self.able_to_answer())), how)

    def fail(self, flight, how):
        if how == "frozen":
            freeze(flight.worker)
        else:
            self.stop(flight, can_answer=how == "cut off")
        self.world.recover()

    def stop(self, flight, *, can_answer):
        flight.can_answer, flight.stopped_at = can_answer, flight.stopped_at or clock.now()
        kill(flight.worker)

    @rule(
        seconds=st.sampled_from([45, 5, 15, 200]),
        with_agents=st.booleans(),
        lookup=st.sampled_from(["up", "up", "down"]),
    )
    def time_passes(self, seconds, with_agents, lookup="up"):
        self.lookup_is_down = lookup == "down"
        self.world.skip(seconds=seconds)
        if with_agents:
            self.world.work()
        elif self.world.recover():
            self.world.recover()  # a lookup may have made another review due

    # The owner

    @precondition(lambda self: Question.objects.filter(closed_at=None).exists())
    @rule(data=st.data())
    def owner_decides(self, data):
        asked = list(Question.objects.filter(closed_at=None).order_by("task__created_at"))
        question = asked[data.draw(st.integers(0, 1)) % len(asked)]
        self.decide(question, data.draw(st.sampled_from(sorted(question.choices))))

    def decide(self, question, choice):
        operation_id = str(question.operation_id)
        with suppress(Conflict):
            deciding.decide(question_id=question.id, choice=choice, note="I asked", by=self.world.owner)
            self.allowed[operation_id] += question.kind == "outcome" and choice in ("approve", "refute")
            kept = {"refute": self.refuted, "confirm": self.vouched, "authorize": self.authorized, "deny": self.denied}
            kept.get(choice, set()).add(operation_id)
            if choice == "authorize":
                self.limit = Decimal("Infinity")

    @precondition(lambda self: self.flights and (not self.revoked or self.authorized))
    @rule()
    def owner_revokes(self):
        grants.revoke(grant_id=self.tasks[0].grant_id, by=self.world.owner)
        self.revoked, self.authorized = True, set()

    @precondition(lambda self: self.denied)
    @rule()
    def owner_reopens(self):
        for task in self.tasks:
            if operation(task).denied:
                follow_up.reopen(operation_id=operation(task).id, by=self.world.owner)
        self.denied = set()

    # What must always hold

    @invariant()
    def no_effect_without_a_committed_attempt_and_a_valid_grant(self):
        assert not self.violations
        if self.tasks and not self.refuted:
            assert self.effects.total() * 10 <= self.limit

    @invariant()
    def no_second_effect_unless_a_person_allowed_it(self):
        for operation_id, effects in self.effects.items():
            assert effects <= 1 + self.allowed[operation_id]

    @invariant()
    def the_ledger_claims_nothing_without_evidence(self):
        operations = list(Operation.objects.all())
        for found in operations:
            key, effects = str(found.id), self.effects[str(found.id)]
            if found.state == "confirmed":
                assert effects if found.basis == "destination" else key in self.vouched
                assert found.evidence.filter(finding__in=["found", "confirmed"]).exists()
            if key not in self.refuted:  # a person may be wrong
                assert effects <= found.effects
                assert not (effects and found.state == "not_started")
        if self.tasks:
            reserved = fresh(self.tasks[0].grant).amounts_used.get("USD", 0)
            assert Decimal(reserved) == 10 * sum(found.effects for found in operations)

    def teardown(self):
        with self.exit:
            # The worst for last: recovery has all the time it wants, and only then does what is on the wire land.
            for _ in range(2):
                self.time_passes(45, with_agents=True)
            for flight in self.flights:
                if flight.on_wire:
                    self.land(flight)
                self.stop(flight, can_answer=False)
            for question in Question.objects.filter(closed_at=None, choices__contains=["approve"]):
                self.decide(question, "approve")
            for replies in self.replies, self.replies, cycle(["answer"]), cycle(["answer"]):
                self.replies = replies
                self.time_passes(600, with_agents=True)
            self.the_ledger_claims_nothing_without_evidence()
            self.no_effect_without_a_committed_attempt_and_a_valid_grant()
            self.no_second_effect_unless_a_person_allowed_it()
            tasks = [fresh(task) for task in self.tasks]
            if not Question.objects.filter(closed_at=None).exists():  # nothing is stuck where nobody would see it
                assert any(task.parked for task in tasks) or all(task.finished for task in tasks)


@pytest.mark.parametrize("sort", SORTS)
def test_the_guarantees_hold_whatever_happens_in_whatever_order(database, sort):
    """For a deeper search, set STATE_MACHINE_EXAMPLES and pass --timeout=0."""
    limits = settings(
        max_examples=int(os.environ.get("STATE_MACHINE_EXAMPLES", 6)),
        stateful_step_count=15,
        deadline=None,
        database=None,
        phases=["generate"],  # no shrinking: the database's clock runs on, so a second run of an example may differ
        suppress_health_check=list(HealthCheck),
    )
    with mock.patch.dict(registry.KINDS, modelled=Modelled):
        run_state_machine_as_test(seed(f"capyweb {sort}")(lambda: Recovery(sort)), settings=limits)
