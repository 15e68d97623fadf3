"""What a person has allowed to be sent, and can still cancel."""

from dataclasses import dataclass
from uuid import UUID

from ledger.models import Operation
from ledger.models.operations import BULKY_OF_OPERATION
from recovery.agent.forecast import forecasting
from recovery.engine.questions import follow_up
from recovery.web import forecasts


@dataclass(frozen=True)
class Resend:
    """What `parts/resend.html` shows."""

    operation: Operation
    sentence: str


def waiting(**conditions: object) -> dict[UUID, Resend]:
    """By operation, of those that meet the conditions: `steps__task=…`. Call it outside any transaction."""
    decisions = follow_up.awaiting_use().filter(question__operation__in=Operation.objects.filter(**conditions))
    decisions = decisions.select_related("by", "question__operation__destination").order_by("id")
    allowed = {
        each.question.operation: each.by.name
        for each in decisions.defer(*(f"question__{column}" for column in BULKY_OF_OPERATION))
    }
    if not allowed:
        return {}
    forecast = forecasting.as_it_stands([each.id for each in allowed])
    return {
        operation.id: Resend(
            operation,
            f"{name} allowed {'another try' if operation.effects else 'it'}. "
            f"{forecast.obstacle or forecasts.fate(forecast, operation)}",
        )
        for operation, name in allowed.items()
    }
