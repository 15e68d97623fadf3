"""Questions that have one cause, and can be answered together."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from uuid import UUID

from ledger.errors import Conflict, Invalid
from ledger.grants.coverage import Gap
from ledger.models import Account
from recovery.engine.questions import deciding
from recovery.engine.questions.models import Choice, Decision, Kind, Question, Reason

_ONE_OUTAGE = timedelta(hours=1)  # the longest gap between two of its questions
_OF_THE_WHOLE_GRANT = {Gap.REVOKED, Gap.EXPIRED, Gap.OPERATIONS, Gap.AMOUNT}


class Cause(StrEnum):
    REQUEST = "request"  # a grant that nobody has issued
    GRANT = "grant"
    NOT_SENT = "not_sent"  # an outage in which nothing left
    NO_ANSWER = "no_answer"  # an outage that left outcomes in doubt


# What became of one operation says nothing about the next. So no outcome is confirmed, refuted or risked in bulk.
CHOICES: dict[Cause, tuple[Choice, ...]] = {
    Cause.REQUEST: (),  # any one of them settles it, on a page that shows every step of the task
    Cause.GRANT: (Choice.AUTHORIZE, Choice.DENY),
    Cause.NOT_SENT: (Choice.APPROVE, Choice.DENY),
    Cause.NO_ANSWER: (Choice.DENY,),
}


@dataclass(frozen=True)
class Group:
    cause: Cause | None
    questions: list[Question] = field(default_factory=list)


def groups(questions: Iterable[Question]) -> list[Group]:
    """Takes them oldest first. One that shares its cause with no other is a group of one."""
    found: list[Group] = []
    latest: dict[object, Group] = {}
    for question in questions:
        cause = cause_of(question)
        is_outage = cause in (Cause.NOT_SENT, Cause.NO_ANSWER)
        shared = question.operation.destination_id if is_outage else (question.task.grant_id, *question.gaps)
        group = latest.get((cause, shared)) if cause else None
        if group is None or (is_outage and question.asked_at - group.questions[-1].asked_at > _ONE_OUTAGE):
            found.append(group := Group(cause))
            latest[cause, shared] = group
        group.questions.append(question)
    return found


def cause_of(question: Question) -> Cause | None:
    if question.gaps == [Gap.REQUESTED]:
        return Cause.REQUEST
    if question.changes or question.must_be_read:
        return None
    if question.kind == Kind.AUTHORITY:
        return Cause.GRANT if set(question.gaps) <= _OF_THE_WHOLE_GRANT else None
    if question.reason not in (
        Reason.UNREACHABLE,
        Reason.SETUP,
        Reason.CANNOT_TELL,
        Reason.RESTORED,
        Reason.TOO_MANY,
        Reason.UNVERIFIED,
    ):
        return None
    return Cause.NOT_SENT if question.kind == Kind.PERMISSION else Cause.NO_ANSWER


def decide_each(*, question_ids: Collection[UUID], choice: str, note: str, by: Account) -> list[Decision]:
    """Each gets a decision of its own, unless it has been decided or withdrawn meanwhile."""
    questions = list(Question.objects.filter(id__in=question_ids).order_by("asked_at"))
    if not all((cause := cause_of(question)) and choice in CHOICES[cause] for question in questions):
        raise Invalid("cannot be given to these questions together", field="decision")
    decided = []
    for question in questions:
        try:
            decided.append(deciding.decide(question_id=question.id, choice=choice, note=note, by=by))
        except Conflict:
            continue
    return decided
