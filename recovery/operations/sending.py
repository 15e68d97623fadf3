"""Begin, Send and Record. This is the only place that calls a connector's `send`."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from django.db import InterfaceError, OperationalError, connection

from ledger import instance, journal, logs, tasks
from ledger.grants import coverage
from ledger.models import Attempt, Ending, Finding, Operation
from ledger.tasks import Claim, Superseded
from recovery import grants
from recovery.agent import interruptions, premises
from recovery.agent.workspace import fetching
from recovery.connectors.base import Halted
from recovery.connectors.results import Answered, NotSent, SendResult, Unknown
from recovery.operations import exchange
from recovery.operations.begun import Begun
from recovery.operations.changing import changing
from recovery.operations.shortcut import Shortcut
from recovery.questions import asking
from recovery.reconcile import lookups, review
from recovery.workers import presence, stopping
from recovery.workers.wakeups import wake

log = logging.getLogger(__name__)

MISFIT = "Nothing was sent: the destination's settings have changed, and no longer fit this operation."
_NO_SIGN_OF_AN_EFFECT = (Finding.NOT_SENT, Finding.UNKNOWN, Finding.REFUSED, Finding.ABSENT, Finding.CANNOT_TELL)


@dataclass(frozen=True)
class Uncompared:
    """It could be sent, once the task's sources have been compared with the present."""


class _HeldBack(NotSent):
    """By our own last check, so it says nothing about the destination."""


def advance_in_turn(operations: Iterator[Operation], claim: Claim, shortcut: Shortcut) -> None:
    """Sends operations that have only been proposed, each once the one before it is done.

    It stops at the first that needs more than the shortcut. That one stays `open`, for `advance`.
    """
    begun = shortcut.begin(next(operations))
    while begun:
        logs.concern(task=claim.task_id, operation=begun.operation.id)
        result = send(begun, claim)
        begun = record_first(begun, result, claim, shortcut, None if stopping.is_asked() else next(operations, None))


def advance(operation: Operation, claim: Claim) -> None:
    """Takes the operation as far as it can go without waiting. Raises `Superseded` if the task was taken over."""
    compared = False
    while step := begin(operation.id, claim, compared=compared):
        match step:
            case Begun():
                record(step, send(step, claim), claim)
            case review.Due():
                lookups.look_up(step.situation, by_task=claim.task_id)
            case Uncompared():
                if not fetching.compare(claim):
                    return
        compared = isinstance(step, Uncompared)


def begin(operation_id: UUID, claim: Claim, *, compared: bool = False) -> Begun | review.Due | Uncompared | None:
    """Commits an attempt, if the rule and the grant allow one at this moment."""
    stopping.check()
    # Read before the database's clock, so that our deadline is never later than the stored one.
    started = time.monotonic()
    with changing(operation_id, by_task=claim.task_id) as (operation, now):
        claim.check(operation.task)
        if claim.worker not in presence.held_locks():
            raise Superseded
        found = review.review(operation, now)
        if isinstance(found, review.Due):
            lookups.reserve(found)
        if not isinstance(found, review.Ready):
            return found
        if found.situation.connector.sent_by_agent:
            return None
        if not compared and premises.is_planned_by_model(operation) and fetching.fetched(claim.task_id).exists():
            return Uncompared()
        situation, facts = found.situation, found.situation.facts
        attempt = commit_attempt(found, worker=claim.worker)
        is_repeat = any(earlier.may_have_arrived for earlier in facts.attempts)
        request = exchange.request(operation, within=facts.traits.timeout, since=started, is_repeat=is_repeat)
    return Begun(situation, attempt.number, request)


def commit_attempt(ready: review.Ready, *, worker: int) -> Attempt:
    """Under the locks of the review that found it ready."""
    situation, facts = ready.situation, ready.situation.facts
    attempt = journal.begin(
        situation.operation,
        worker=worker,
        grant_version=ready.grant_version,
        destination_version=situation.version,
        now=facts.now,
        deadline=facts.now + facts.traits.timeout,
        deduplicated_until=facts.deduplicated_until,
    )
    asking.use_decisions(situation, attempt)
    journal.schedule(situation.operation, open=True)
    return attempt


def send(begun: Begun, claim: Claim) -> SendResult:
    about = logged(begun.operation, begun.number)
    logs.note("send.began", **about)
    result = _send(begun, claim)
    logs.note("send.ended", **about, ending=_ending(result))
    return result


def _send(begun: Begun, claim: Claim) -> SendResult:
    if begun.operation.fits_id != begun.situation.version.id:
        return NotSent(MISFIT, needs_person=True)
    objection = ""

    def last_check(*, left_out: str = "") -> None:
        nonlocal objection
        try:
            objection = _objection(begun, claim, left_out)
        except Exception:
            objection = "the database could not be asked one last time"
        if not objection and time.monotonic() >= begun.request.deadline:
            raise Halted("its time ran out")  # the destination was slow, so this counts among its failures
        if objection:
            raise Halted(objection)

    try:
        result = begun.situation.connector.send(begun.request, last_check)
    except Exception:
        log.exception("A send failed unexpectedly.")
        return Unknown("Something unforeseen went wrong while it was being sent.")
    if objection and isinstance(result, NotSent):
        return _HeldBack(f"Nothing was sent, because {objection}.")
    return result


def _objection(begun: Begun, claim: Claim, left_out: str) -> str:
    """Why the send must not pass its point of no return, if anything has changed since Begin."""
    if begun.seen and not left_out and begun.seen.still_allows_sending():
        return ""
    with changing(begun.operation.id) as (operation, now):
        attempt = begun.read_attempt()
        if not claim.holds(operation.task) or claim.worker not in presence.held_locks():
            return "the worker had lost the task"
        if operation.denied or operation.task.finished:
            return "the task was stopped"
        if instance.is_paused():
            return "sending was paused"
        if coverage.assess(operation.task.grant, grants.need(operation, effects=operation.effects), now).gaps:
            return "the grant no longer covered it"
        if set(premises.changes(operation, begun.situation.version)) - set(begun.situation.changes):
            return "what it was built on had just changed"
        if _has_news(operation, attempt):
            return "news of an earlier attempt had just come in"
        if now >= attempt.deadline:
            return "its time had run out"
        if left_out:
            journal.note_left_out(operation, attempt, exchange.clean_summary(left_out, begun.situation.connector))
    return ""


def _has_news(operation: Operation, attempt: Attempt) -> bool:
    since = (each for each in journal.evidence_of(operation.id) if each.at >= attempt.began_at)
    return any(each.finding not in _NO_SIGN_OF_AN_EFFECT for each in since)


def record_first(
    begun: Begun, result: SendResult, claim: Claim, shortcut: Shortcut, then: Operation | None = None
) -> Begun | None:
    """`record`, for what the shortcut began. If that operation is now done, the same commit may begin `then`."""
    try:
        is_stored, following = shortcut.record(begun, result, then=then)
    except Exception as error:
        record(begun, result, claim)
        # The next attempt may have been committed. Nobody will send it, so this worker must be seen to fail.
        if then or not isinstance(error, InterfaceError | OperationalError):
            raise
        return None
    if not is_stored:
        record(begun, result, claim)
    return following


def record(begun: Begun, result: SendResult, claim: Claim) -> None:
    """Waits for as long as the database is away: this process holds the only copy of the answer."""
    while True:
        try:
            return _record(begun, result, claim)
        except (InterfaceError, OperationalError):
            connection.close()
            time.sleep(0.5)


def _record(begun: Begun, result: SendResult, claim: Claim) -> None:
    connector = begun.situation.connector
    with changing(begun.operation.id, by_task=claim.task_id) as (operation, now):
        attempt = begun.read_attempt()
        if attempt.is_reported:
            return  # our commit went through, and only its acknowledgement was lost
        if isinstance(result, Unknown) and claim.holds(operation.task):
            interruptions.note_lost_answer(operation.task, now)
        not_sent = result if isinstance(result, NotSent) else None
        retry_after = not_sent.retry_after if not_sent else None
        journal.end(
            operation,
            attempt,
            _ending(result),
            summary=exchange.clean_summary(result.summary, connector),
            body=exchange.clean_body(result.body, connector),
            now=now,
            reference=exchange.clean_reference(result.reference, connector) if isinstance(result, Answered) else "",
            retry_at=now + retry_after if retry_after else None,
            needs_person=bool(not_sent and not_sent.needs_person),
            halted=isinstance(result, _HeldBack),
            cached=isinstance(result, Unknown) and result.cached,
        )
        if not_sent:
            asking.give_back_decisions(attempt)
        if attempt.interrupted_at and not isinstance(result, Unknown):
            asking.withdraw(operation, "The worker that was sending it reported back.", now)
        if claim.holds(operation.task):
            tasks.note_progress(operation.task)
            journal.review_at(operation, now + presence.LEASE)  # we review it next, unless we die first
        else:
            journal.review_at(operation, now)
            wake([claim.task_id])


def logged(operation: Operation, attempt: int) -> dict[str, object]:
    where = {"destination": operation.destination.name, "attempt": attempt}
    return {"task_id": operation.task_id, "operation_id": operation.id, **where}


def _ending(result: SendResult) -> Ending:
    match result:
        case Answered():
            return Ending(result.outcome)
        case NotSent():
            return Ending.NOT_SENT
        case Unknown():
            return Ending.UNKNOWN
