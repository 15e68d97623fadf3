"""Begin and Record for a fixed step's first attempt, at one statement each, or at one for a Record and the next Begin.

The rule and the grant are applied as ever, but to what the worker already holds, and with no lock. The statement then
takes the locks, and writes only if nothing has changed. Whenever either says no, nothing is written, and the operation
goes the whole way through `review`.
"""

import time
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.db.models import QuerySet

from ledger import clock, journal
from ledger.grants import coverage
from ledger.models import (
    Attempt,
    Destination,
    DestinationVersion,
    Ending,
    GrantVersion,
    Operation,
    Outcome,
    State,
    Task,
)
from ledger.queries import compiled
from ledger.tasks import Claim
from ledger.unchanged import Seen
from recovery.connectors.base import Amounts, Connector
from recovery.connectors.results import Answered, SendResult
from recovery.engine import destinations
from recovery.engine.operations import exchange
from recovery.engine.operations.begun import Begun
from recovery.engine.reconcile import ordering, rule, timing
from recovery.engine.reconcile.facts import Facts
from recovery.engine.reconcile.situation import Situation
from recovery.runtime import live, presence


@dataclass(frozen=True)
class _Untried:
    """What the rule says of operations that have only been proposed, and that it cannot tell apart."""

    version: DestinationVersion
    connector: Connector
    facts: Facts
    has_a_line: bool
    """Some operation at the destination is delayed, and these may have to wait behind it."""

    @cached_property
    def may_be_sent(self) -> bool:
        needs_more = self.connector.sent_by_agent or self.connector.traits.matches_by_content or self.has_a_line
        return not needs_more and rule.next_move(self.facts) == rule.Send()

    @cached_property
    def is_done_once_applied(self) -> bool:
        attempt = Attempt(ending=Ending.APPLIED, began_at=self.facts.now, stopped_at=self.facts.now)
        facts = replace(self.facts, state=State.RECORDED, outcome=Outcome.APPLIED, attempts=[attempt])
        return rule.next_move(facts) == rule.Rest(open=False) and timing.next_look_at(facts) is None


@dataclass(frozen=True)
class _Held:
    at: datetime
    task: Task
    grant_version: GrantVersion
    _untried: dict[tuple[int, bool], _Untried] = field(default_factory=dict)

    def untried(self, operation: Operation) -> _Untried:
        if (kind := (operation.destination_id, operation.must_confirm)) not in self._untried:
            version, connector = destinations.current(_destination.get(operation.destination_id))
            facts = Facts(
                now=self.at, state=State.NOT_STARTED, traits=connector.traits, must_confirm=operation.must_confirm
            )
            self._untried[kind] = _Untried(
                version, connector, facts, bool(ordering.any_delayed(version.destination_id))
            )
        return self._untried[kind]


class Shortcut:
    """For one pass over a task of fixed steps. A model's operation has premises too, which this does not compare."""

    def __init__(self, claim: Claim) -> None:
        self._claim = claim

    def begin(self, operation: Operation) -> Begun | None:
        started = time.monotonic()  # before the database's clock, so that our deadline is never the later one
        if (seen := self._decide(operation)) and journal.begin_first(seen):
            live.announce()
            return self._begun(seen, started)
        self._forget()
        return None

    def record(self, begun: Begun, result: SendResult, *, then: Operation | None = None) -> tuple[bool, Begun | None]:
        """Says whether the result was stored. If that leaves nothing to do for it, the same commit begins `then`."""
        # A refusal gives the grant's limits back, which others may be waiting for.
        if not (begun.seen and isinstance(result, Answered) and result.outcome != "refused"):
            self._forget()
            return False, None
        started, connector = time.monotonic(), begun.situation.connector
        is_done = result.outcome == "applied" and self._held.untried(begun.operation).is_done_once_applied
        answer = journal.FirstAnswer(
            ending=Ending(result.outcome),
            summary=exchange.clean_summary(result.summary, connector),
            body=exchange.clean_body(result.body, connector),
            reference=exchange.clean_reference(result.reference, connector),
            review_after=None if is_done else presence.LEASE,  # we review it next, unless we die first
        )
        following = self._decide(then) if then and is_done else None
        is_stored, has_begun = journal.end_first(begun.seen, answer, then=following)
        live.announce()
        if following and has_begun:
            return is_stored, self._begun(following, started)
        if following or not is_stored:
            self._forget()
        return is_stored, None

    def _decide(self, operation: Operation) -> Seen | None:
        if operation.state != State.NOT_STARTED or operation.task_id != self._claim.task_id:
            return None
        held = self._held
        if held.task.is_an_outside_agents:  # its operations may have twins
            return None
        untried = held.untried(operation)
        if operation.fits_id != untried.version.id or not untried.may_be_sent:
            return None
        operation.task, operation.destination = held.task, untried.version.destination
        traits = untried.connector.traits
        # Whether an amount is unreadable depends on other destinations too, so any doubt is left to the review.
        limits_money = coverage.terms_of(held.grant_version).max_amount is not None
        may_be_unreadable = limits_money and not operation.amount and traits.amounts is not Amounts.NONE
        need = coverage.Need(operation=operation, effects=1, amount_unreadable=may_be_unreadable)
        covered = coverage.by_its_terms(held.task.grant, held.grant_version, need, held.at)
        if covered.gaps or covered.ask_first:
            return None
        return Seen(
            claim=self._claim,
            operation=operation,
            grant_version=held.grant_version,
            destination_version=untried.version,
            timeout=traits.timeout,
            key_window=traits.key_window if untried.facts.deduplicated_until else None,
        )

    def _begun(self, seen: Seen, started: float) -> Begun:
        operation, untried = seen.operation, self._held.untried(seen.operation)
        situation = Situation(
            operation=operation,
            version=untried.version,
            connector=untried.connector,
            changes=[],
            decisions=[],
            facts=untried.facts,
        )
        return Begun(situation, 1, exchange.request(operation, within=seen.timeout, since=started), seen)

    @cached_property
    def _held(self) -> _Held:
        task = _task.get(self._claim.task_id)
        return _Held(clock.now(), task, coverage.base_version(task.grant))

    def _forget(self) -> None:
        """What is held may be why the answer was no, and the review that follows will outdate it."""
        vars(self).pop("_held", None)


@compiled
def _task(task_id: UUID) -> QuerySet[Task]:
    return Task.objects.filter(id=task_id).select_related("grant", "submitted_by").defer("goal")


@compiled
def _destination(destination_id: int) -> QuerySet[Destination]:
    return Destination.objects.filter(id=destination_id)
