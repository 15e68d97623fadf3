"""Carries out the recovery rule, as far as that needs no call to the destination."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet

from ledger import instance, journal, knowledge
from ledger.grants import coverage, resources
from ledger.locks import lock_operations
from ledger.models import Attempt, Basis, Ending, GrantVersion, Operation, Role, State, Task, WaitingFor
from ledger.queries import compiled
from recovery import grants
from recovery.agent import premises
from recovery.operations import proposing
from recovery.questions import asking
from recovery.questions.models import Choice, Kind, Reason
from recovery.reconcile import rule, situation, timing, unseen
from recovery.reconcile.situation import Situation
from recovery.workers import presence
from recovery.workers.wakeups import wake

_SECOND_LOOK_AFTER = timedelta(seconds=5)
_WATCH_FROZEN_SENDER = timedelta(seconds=1)
_WATCH_FOR_RESUME = timedelta(minutes=5)  # a resume brings the review forward, unless one is under way


@dataclass(frozen=True)
class Ready:
    """Sending is both safe and allowed, for as long as the locks are held."""

    situation: Situation
    grant_version: GrantVersion


@dataclass(frozen=True)
class Due:
    """Nothing more can be said before a lookup."""

    situation: Situation


def review(operation: Operation, now: datetime) -> Ready | Due | None:
    """Takes a locked operation. Leaves it with the question that it needs, and the time of its next review."""
    unseen.assume_attempt(operation, now)
    attempts = journal.attempts_at(operation.id)
    if any(attempt.in_flight for attempt in attempts):
        journal.schedule(operation, open=True)  # its sender's answer, or a takeover, brings the next review
        return None
    _note_stopped_senders(operation, attempts, now)
    while True:
        seen = situation.read(operation, now)
        asking.withdraw_outdated(seen)
        match move := rule.next_move(seen.facts):
            case rule.Clear(cleared, basis):
                if basis == Basis.PERSON:
                    asking.use_decisions(seen)
                asking.withdraw(operation, f"The {basis} established that it did not happen.", now)
                journal.clear(operation, cleared, basis)
            case rule.Contradict(contradicted):
                asking.withdraw(operation, "The destination's records disagree with its answer.", now)
                journal.contradict(operation, contradicted)
            case rule.Look():
                _wait(seen, WaitingFor.DESTINATION if operation.open else None, until=now, open=operation.open)
                return Due(seen)
            case rule.Wait(until):
                _wait(seen, WaitingFor.DESTINATION, until=until)
                return None
            case rule.Ask():
                asking.ask(seen, move)
                _wait(seen, None)
                return None
            case rule.Rest(still_open):
                asking.withdraw(operation, "There is nothing left to decide.", now)
                _wait(seen, None, open=still_open)
                return None
            case rule.Send():
                if operation.fits_id == seen.version.id or not proposing.follow_settings(operation, now):
                    return _check_authority(seen)


def reconsider(operation: Operation, now: datetime) -> Ready | Due | None:
    """A review by anyone but the task's worker, who is woken if there is something to send."""
    found = review(operation, now)
    if isinstance(found, Ready):
        wake([operation.task_id])
    return found


def reconsider_all(task: Task, now: datetime) -> None:
    """Something has changed that each open operation of this locked task may have been built on."""
    for operation in lock_operations(task, open=True):
        reconsider(operation, now)
    wake([task.id])


def _check_authority(seen: Situation) -> Ready | None:
    operation, facts = seen.operation, seen.facts
    if blocker := blocker_of(operation, facts.attempts):
        _wait(seen, WaitingFor.OPERATION, until=_second_look(operation, blocker, facts.now), blocked_by=blocker)
        return None
    need = grants.need(operation, effects=facts.effects_after_another_attempt)
    covered = coverage.assess(operation.task.grant, need, facts.now)
    if covered.gaps:
        confirm = (Choice.CONFIRM,) if facts.state == State.UNKNOWN else ()
        question = rule.Ask(Kind.AUTHORITY, Reason.GRANT, (Choice.AUTHORIZE, *confirm, Choice.DENY))
        asking.ask(seen, question, gaps=covered.gaps, must_be_read=covered.ask_first or need.effects > 1)
    elif seen.changes and not _is_permitted(seen) and not _is_authorized(seen):
        asking.ask(seen, rule.Ask(Kind.PERMISSION, Reason.STALE, (Choice.APPROVE, Choice.DENY)))
    elif covered.ask_first and not _is_permitted(seen):
        asking.ask(seen, rule.Ask(Kind.PERMISSION, Reason.ASK_FIRST, (Choice.APPROVE, Choice.DENY)))
    else:
        asking.withdraw_question(operation, "It can go ahead without a decision.", facts.now)
        _wait(seen, WaitingFor.AGENT if seen.connector.sent_by_agent else None)
        return None if instance.is_paused() else Ready(seen, covered.version)
    _wait(seen, None)
    return None


def _is_permitted(seen: Situation) -> bool:
    """An owner has said of this very operation that it may be sent."""
    return any(decision.choice in (Choice.APPROVE, Choice.REFUTE) for decision in seen.decisions)


def _is_authorized(seen: Situation) -> bool:
    return any(decision.choice == Choice.AUTHORIZE for decision in seen.decisions)


def blocker_of(operation: Operation, attempts: Sequence[Attempt]) -> Operation | None:
    """An unknown operation that may have done this one's job: a reworded email is still a second email."""
    if operation.state == State.UNKNOWN and not knowledge.is_only_assumed(attempts):
        return None  # two that are both unknown must not wait for each other
    grant = operation.task.grant
    like_it = grant.id, grant.holder_id, operation.task_id, operation.destination_id, operation.action
    was_restored = any(attempt.is_assumed for attempt in attempts)
    for other in unseen.ahead_of(operation, _similar(*like_it)) if was_restored else _unknown(*like_it):
        # A denial stops a task of fixed steps. A model's task goes on, and a person is asked about what is similar.
        answered = other.denied and (other.task_id != operation.task_id or premises.is_planned_by_model(operation))
        if not answered and resources.overlap(operation.resources, other.resources):
            return other
    return None


def _second_look(operation: Operation, blocker: Operation, now: datetime) -> datetime | None:
    """Under another grant they share no lock, so the blocker may be settling this moment without seeing who waits."""
    if blocker.task.grant_id == operation.task.grant_id:
        return None
    if operation.blocked_by_id != blocker.id:
        return now + _SECOND_LOOK_AFTER
    return operation.review_at if operation.review_at and now < operation.review_at else None


def _similar(grant_id: UUID, holder_id: int, task_id: UUID, destination_id: int, action: str) -> QuerySet[Operation]:
    # An agent need not cite a grant, so its second wording may well go under another of its standing ones.
    same_agent = Q(task__grant__holder=holder_id, task__grant__holder__role=Role.AGENT, task__grant__standing=True)
    related = Q(task__grant=grant_id) | Q(steps__task=task_id) | same_agent
    unknown = Operation.objects.filter(related, state=State.UNKNOWN, destination=destination_id, action=action)
    # Denied ones stay unknown for good, and so pile up. They hold up no task but their own.
    return unknown.filter(Q(denied=False) | Q(denied=True, task=task_id)).only("task_id", "denied", "resources")


_unknown = compiled(_similar)


def _note_stopped_senders(operation: Operation, attempts: list[Attempt], now: datetime) -> None:
    if silent := [each for each in attempts if each.ending == Ending.INTERRUPTED and each.stopped_at is None]:
        present = presence.held_locks()
        for attempt in silent:
            if attempt.is_assumed:
                unseen.note_stopped(operation, attempt)
            elif attempt.worker not in present:
                journal.note_stopped(operation, attempt, now)


def _wait(
    seen: Situation,
    waiting_for: WaitingFor | None,
    *,
    until: datetime | None = None,
    open: bool = True,
    blocked_by: Operation | None = None,
) -> None:
    facts, question = seen.facts, asking.open_question(seen.operation)
    moments = [until, timing.next_look_at(facts)]
    if open and not facts.senders_stopped:
        moments.append(facts.now + (_WATCH_FOR_RESUME if facts.awaits_resume else _WATCH_FROZEN_SENDER))
    if question and facts.possible:  # what can be offered changes as the destination forgets the key
        moments += [each for each in (facts.last_replay_at, facts.window_ends_at) if each and each > facts.now]
    journal.schedule(
        seen.operation,
        open=open,
        waiting_for=question.waiting_for if question else waiting_for,
        blocked_by=blocked_by,
        review_at=min(filter(None, moments), default=None),
    )
