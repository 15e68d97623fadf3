"""What a question shows of the earlier action that its own may repeat."""

from dataclasses import dataclass

from ledger.models import Account, Operation
from recovery.agent import reading
from recovery.connectors.identity import same
from recovery.engine.questions.models import Choice, Decision, Question
from recovery.web import words

_FIELDS_NAMED = 10


@dataclass(frozen=True, kw_only=True)
class EarlierAction:
    operation: Operation
    why: str
    comparison: str
    denial: Decision | None


def shown_with(question: Question, viewer: Account) -> EarlierAction | None:
    if (twin := question.twin) is None:
        return None
    denials = Decision.objects.filter(question__operation=twin, choice=Choice.DENY).select_related("by")
    return EarlierAction(
        operation=twin,
        why=question.get_twin_reason_display(),
        comparison=_comparison(question.operation, twin) if reading.may_read_arguments(viewer) else "",
        denial=denials.order_by("id").last() if twin.denied else None,
    )


def _comparison(operation: Operation, twin: Operation) -> str:
    ours, theirs = operation.arguments, twin.arguments
    differing = [name for name in ours | theirs if not same(ours.get(name), theirs.get(name))]
    if not differing:
        return "This one has the same content."
    return f"This one differs in {words.listed(differing, most=_FIELDS_NAMED)}."
