"""The buttons of a question, each saying what will follow from it."""

from dataclasses import dataclass

from ledger.grants.coverage import Gap
from ledger.models import Finding, Outcome, State
from ledger.models.tasks import UNFINISHED
from recovery.agent import plan_validity
from recovery.engine.questions import deciding
from recovery.engine.questions.models import Choice, Kind, Question, Reason
from recovery.engine.reconcile import rule
from recovery.engine.reconcile.situation import Situation
from recovery.web import authority, words

_NARROW = "For this operation only, within 24 hours. The grant stays as it is for all else."
_ISSUES = "This also issues it, for the whole task, under the terms shown above."


@dataclass(frozen=True)
class Button:
    value: str
    """The choice, then any gaps in the grant that pressing it waives, with spaces between."""
    label: str
    detail: str
    tone: str


def buttons(question: Question, seen: Situation) -> list[Button]:
    return [_button(Choice(choice), question, seen) for choice in question.choices]


def _button(choice: Choice, question: Question, seen: Situation) -> Button:
    label, detail = _wording(choice, question, seen)
    retries = choice == Choice.APPROVE or (choice == Choice.REFUTE and rule.refuting_sends(seen.facts))
    gaps = deciding.gaps_for(choice, seen) if retries and question.kind == Kind.OUTCOME else ()
    if gaps:
        short = authority.shortfall(gaps, seen.operation, deciding.need_for(choice, seen).effects)
        also = _ISSUES if Gap.REQUESTED in gaps else "This also authorizes it, for this operation only."
        detail = " ".join([*short, also])
    # No answer to an outcome question is the likely one, so none is made to look it.
    leads = question.kind != Kind.OUTCOME and choice in (Choice.APPROVE, Choice.AUTHORIZE)
    leads = leads and seen.facts.effects_after_another_attempt == 1 and not (question.changes or question.twin_id)
    leads = leads and question.reason != Reason.UNPROVEN
    return Button(" ".join([choice, *gaps]), label, detail, "primary" if leads else "plain")


def _wording(choice: Choice, question: Question, seen: Situation) -> tuple[str, str]:
    operation = seen.operation
    is_partial = operation.outcome == Outcome.PARTIAL or question.reason == Reason.PARTIAL
    match choice:
        case Choice.CONFIRM if is_partial:
            return "That is enough", "It is recorded as done, on your word. Nothing is sent."
        case Choice.CONFIRM if _other_record(seen):
            return "That record is right", "It is recorded as done, on your word. Nothing is sent."
        case Choice.CONFIRM if seen.facts.may_be_reworded:
            return "It arrived, in these or other words", "It is recorded as done, on your word. Nothing is sent."
        case Choice.CONFIRM:
            return "It arrived", "It is recorded as done, on your word. Nothing is sent."
        case Choice.REFUTE if rule.refuting_sends(seen.facts) and question.twin_id:
            return "It didn't arrive: send it as well", "It goes out in addition to the other one, shown above."
        case Choice.REFUTE if rule.refuting_sends(seen.facts) and _other_record(seen):
            return (
                "That record is not this one: send it",
                f"It goes out {when_it_goes(seen)}. That record stays.",
            )
        case Choice.REFUTE if rule.refuting_sends(seen.facts) and seen.facts.may_be_reworded:
            return "Nothing like it arrived: send it", f"It goes out {when_it_goes(seen)}."
        case Choice.REFUTE if rule.refuting_sends(seen.facts):
            return "It didn't arrive: send it", f"It goes out {when_it_goes(seen)}."
        case Choice.REFUTE if operation.steps.filter(task__status__in=UNFINISHED).exclude(task=operation.task).exists():
            return "It didn't arrive: send it", "This task has ended, but another waits for it and will send it."
        case Choice.REFUTE:
            return "It didn't arrive", "That is recorded, on your word. This task sends nothing more."
        case Choice.APPROVE if question.twin and question.twin.effects:
            other = "other" if question.twin_reason == Reason.SENT_SINCE else "earlier"
            return "Send this one as well", f"It goes out as it is, in addition to the {other} one."
        case Choice.APPROVE if question.reason == Reason.UNPROVEN:
            return "Send it again", f"Check at {operation.destination.name} first: if it is there, it may happen twice."
        case Choice.APPROVE if question.twin and not question.twin.denied and question.twin.open:
            return "Send this one too", "It goes out as it is. The earlier one is not cancelled."
        case Choice.APPROVE if question.reason == Reason.ASK_FIRST or question.twin_id:
            return "Send it", "The agent may then run it." if seen.connector.sent_by_agent else "It goes out as it is."
        case Choice.APPROVE if question.reason == Reason.STALE:
            label = f"Send it again anyway, {worst_case(seen)}" if operation.effects else "Send it anyway"
            return label, "It goes out as it was written before the change."
        case Choice.APPROVE if question.kind == Kind.PERMISSION:
            return "Try again", "Nothing has been sent so far."
        case Choice.APPROVE:
            lead = "Send it all again" if is_partial else "Not sure: send again"
            return f"{lead}, {worst_case(seen)}", f"One more attempt, {when_it_goes(seen)}."
        case Choice.AUTHORIZE if Gap.REQUESTED in question.gaps:
            return "Issue this grant", "The task goes on under the terms shown above."
        case Choice.AUTHORIZE if operation.effects:
            return f"Authorize it and send again, {worst_case(seen)}", _NARROW
        case Choice.AUTHORIZE:
            return "Authorize it", _NARROW
        case Choice.DENY:
            label = "Don't send it" if operation.state == State.NOT_STARTED else "Don't send again"
            unknown = " The outcome stays unknown." if operation.state == State.UNKNOWN else ""
            if operation.task.finished:
                return label, f"No further attempt.{unknown}"
            is_told = plan_validity.is_planned_by_model(operation)
            return label, ("The model is told, with your note." if is_told else "The task stops.") + unknown


def _other_record(seen: Situation) -> bool:
    return any(record.finding == Finding.DIFFERENT for record in seen.facts.records)


def when_it_goes(seen: Situation) -> str:
    quiet_at = seen.facts.quiet_at
    if seen.connector.sent_by_agent:
        return "when the agent next tries it"
    if seen.facts.awaits_resume:
        return "once sending is resumed"
    if quiet_at is None:
        return "once the earlier worker has stopped"
    if quiet_at > seen.facts.now:
        return f"at {words.when(quiet_at)}, when the earlier attempt can no longer land"
    return "right away"


def worst_case(seen: Situation) -> str:
    effects, operation = seen.facts.effects_after_another_attempt, seen.operation
    if effects == 1:
        return "the destination ignores a repeat"
    times = "twice" if effects == 2 else f"{effects} times"
    if operation.money:
        return f"{operation.money} may move {times}"
    if operation.resources and all("@" in resource for resource in operation.resources):
        return f"{words.listed(operation.resources, most=2)} may get it {times}"
    return f"it may happen {times}"
