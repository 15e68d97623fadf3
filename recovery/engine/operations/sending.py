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
from recovery.connectors.base import Halted
from recovery.connectors.results import Answered, NotSent, SendResult, Unknown
from recovery.engine import grants, ports
from recovery.engine.operations import exchange
from recovery.engine.operations.begun import Begun
from recovery.engine.operations.locking import locked_operation
from recovery.engine.operations.shortcut import Shortcut
from recovery.engine.questions import asking
from recovery.engine.reconcile import baselines, lookups, ordering, review
from recovery.engine.reconcile.situation import Situation
from recovery.runtime import presence, stopping
from recovery.runtime.wakeups import wake

log = logging.getLogger(__name__)

MISFIT = "Nothing was sent: the destination's settings have changed, and no longer fit this operation."
_KEEP_ANSWER_SECONDS = 3600
_BETWEEN_WARNINGS_SECONDS = 60
_NO_SIGN_OF_AN_EFFECT = (Finding.NOT_SENT, Finding.UNKNOWN, Finding.REFUSED, Finding.ABSENT, Finding.CANNOT_TELL)


@dataclass(frozen=True)
class Unprepared:
    """It could be sent, once the task's sources have been compared with the present, and any baseline taken."""

    situation: Situation
    has_sources: bool
    needs_baseline: bool


class _HeldBack(NotSent):
    """By a change that our own last check saw, so it says nothing about the destination."""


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
    prepared = False
    while step := begin(operation.id, claim, prepared=prepared):
        match step:
            case Begun():
                record(step, send(step, claim), claim)
            case review.Due():
                lookups.look_up(step.situation, by_task=claim.task_id)
            case Unprepared():
                if not prepare(step, claim):
                    return
        prepared = isinstance(step, Unprepared)


def prepare(step: Unprepared, claim: Claim) -> bool:
    """False if a source cannot be fetched just now."""
    if step.has_sources and not ports.planning.compare_sources(claim):
        return False
    if step.needs_baseline:
        baselines.take(step.situation, by_task=claim.task_id)
    return True


def begin(operation_id: UUID, claim: Claim, *, prepared: bool = False) -> Begun | review.Due | Unprepared | None:
    """Commits an attempt, if the rule and the grant allow one at this moment."""
    stopping.check()
    # Read before the database's clock, so that our deadline is never later than the stored one.
    started = time.monotonic()
    with locked_operation(operation_id, by_task=claim.task_id) as (operation, now):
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
        situation, facts = found.situation, found.situation.facts
        if not prepared:
            has_sources = ports.planning.is_planned_by_model(operation) and ports.planning.has_sources_to_fetch(
                operation.task
            )
            if (needs_baseline := baselines.is_needed(situation)) or has_sources:
                return Unprepared(situation, has_sources, needs_baseline)
        wake(ordering.about_to_be_overtaken(operation))
        attempt = commit_attempt(found, worker=claim.worker)
        is_replay = bool(facts.possible) and facts.can_replay
        request = exchange.request(operation, within=facts.traits.timeout, since=started, is_replay=is_replay)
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
    objection = failure = ""

    def last_check(*, left_out: str = "") -> None:
        nonlocal objection, failure
        try:
            objection = _objection(begun, claim, left_out)
        except TimeoutError:
            failure = "the destination was too slow: its time had run out"
        except (InterfaceError, OperationalError) as error:
            log.warning("The database failed in the last check before a send: %s", _first_line(error))
            failure = "the database could not be asked one last time"
        except Exception:
            log.exception("The last check before a send failed unexpectedly.")
            failure = "an error in Capyweb stopped its last check. The log has the cause"
        if objection or failure:
            raise Halted(objection or failure)

    try:
        result = begun.situation.connector.send(begun.request, last_check)
    except Exception:
        log.exception("A send failed unexpectedly.")
        return Unknown("Something unforeseen went wrong while it was being sent.")
    if objection and isinstance(result, NotSent):
        return _HeldBack(f"Nothing was sent, because {objection}.")
    if failure and isinstance(result, NotSent):
        return NotSent(f"Nothing was sent, because {failure}.")
    return result


def _objection(begun: Begun, claim: Claim, left_out: str) -> str:
    """Why the send must not pass its point of no return, if anything has changed since Begin.

    Raises `TimeoutError` past the deadline. That is no change, and must count among the destination's failures.
    """
    objection = (
        "" if begun.seen and not left_out and begun.seen.still_allows_sending() else _change(begun, claim, left_out)
    )
    if not objection and time.monotonic() >= begun.request.deadline:
        raise TimeoutError
    return objection


def _change(begun: Begun, claim: Claim, left_out: str) -> str:
    with locked_operation(begun.operation.id) as (operation, now):
        attempt = begun.read_attempt()
        if not claim.holds(operation.task) or claim.worker not in presence.held_locks():
            return "the worker had lost the task"
        if operation.denied or operation.task.finished:
            return "the task was stopped"
        if instance.is_paused():
            return "sending was paused"
        if coverage.assess(operation.task.grant, grants.need(operation, effects=operation.effects), now).gaps:
            return "the grant no longer covered it"
        if set(ports.planning.changes(operation, begun.situation.version)) - set(begun.situation.changes):
            return "what it was built on had just changed"
        if _has_news(operation, attempt):
            return "news of an earlier attempt had just come in"
        if now >= attempt.deadline:
            raise TimeoutError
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
    """Waits while the database is away or its disk is full, since this process holds the only copy of the answer.

    After an hour it raises the error. A takeover then finds the outcome unknown.
    """
    started, logged_at = time.monotonic(), None
    while True:
        try:
            return _record(begun, result, claim)
        except (InterfaceError, OperationalError) as error:
            connection.close()
            now = time.monotonic()
            if now - started > _KEEP_ANSWER_SECONDS:
                log.error("An answer could not be saved for an hour, and is given up: %s", _first_line(error))
                raise
            if logged_at is None or now - logged_at > _BETWEEN_WARNINGS_SECONDS:
                log.warning("An answer cannot be saved, and is kept until it can: %s", _first_line(error))
                logged_at = now
            time.sleep(0.5)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _record(begun: Begun, result: SendResult, claim: Claim) -> None:
    connector = begun.situation.connector
    with locked_operation(begun.operation.id, by_task=claim.task_id) as (operation, now):
        attempt = begun.read_attempt()
        if attempt.is_reported:
            return  # our commit went through, and only its acknowledgement was lost
        if isinstance(result, Unknown) and claim.holds(operation.task):
            ports.planning.note_lost_answer(operation.task, now)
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
            reached=bool(not_sent and not_sent.reached),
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
