"""Stores what a lookup or a webhook says about an operation, and acts on it."""

from datetime import datetime

from ledger import journal, knowledge
from ledger.models import Evidence, Finding, Operation, Source
from recovery.connectors.results import Absent, CannotTell, Conclusion, Found
from recovery.engine.operations import exchange
from recovery.engine.questions import asking
from recovery.engine.reconcile import review
from recovery.engine.reconcile.situation import Situation

_FOUND = {
    "applied": Finding.FOUND,
    "pending": Finding.PENDING,
    "reversed": Finding.REVERSED,
    "different": Finding.DIFFERENT,
}
DISPUTED_RECORD = "It shows only the record that an owner has said is wrong."
_HOW = {Source.LOOKUP: "The destination was checked.", Source.WEBHOOK: "The destination has sent word."}


def learn(
    operation: Operation, result: Conclusion, seen: Situation, now: datetime, *, source: Source, delivery: str = ""
) -> None:
    """Takes a locked operation. The result speaks for the time when `seen` was read."""
    evidence = _evidence(result, seen)
    evidence.source, evidence.delivery = source, delivery
    if is_disputed(operation, evidence):
        return learn(operation, CannotTell(DISPUTED_RECORD), seen, now, source=source, delivery=delivery)
    earlier, before = seen.facts.records, (operation.state, operation.outcome)
    several = isinstance(result, Found) and result.several
    journal.add_evidence(operation, evidence, now, several=several)
    # The summary counts the records, so one more of them is told once.
    if several and all(each.summary != evidence.summary for each in earlier):
        journal.note_several_records(operation)
    is_news = evidence.shows_record and all(each.finding != evidence.finding for each in earlier)
    if is_news or before != (operation.state, operation.outcome):
        asking.withdraw(operation, f"{_HOW[source]} {evidence.summary}", now)
    review.reconsider(operation, now)
    return None


def is_disputed(operation: Operation, evidence: Evidence) -> bool:
    return evidence.shows_record and knowledge.was_disputed(evidence, operation.all_attempts, operation.all_evidence)


def _evidence(result: Conclusion, seen: Situation) -> Evidence:
    evidence = Evidence(summary=exchange.clean_summary(result.summary, seen.connector), began_at=seen.facts.now)
    match result:
        case Found():
            evidence.finding, evidence.body = _FOUND[result.status], exchange.clean_body(result.body, seen.connector)
            evidence.reference = exchange.clean_reference(result.reference, seen.connector)
            if result.applied:
                evidence.applied = [exchange.clean_reference(each, seen.connector) for each in result.applied]
        case Absent():
            evidence.finding = Finding.ABSENT
        case CannotTell():
            evidence.finding, evidence.failed = Finding.CANNOT_TELL, result.failed
    return evidence
