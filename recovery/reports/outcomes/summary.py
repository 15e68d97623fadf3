"""A period's figures."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

from django.db.models import BooleanField, Count, ExpressionWrapper, Q

from ledger import costs
from ledger.costs import EXACT, Total
from ledger.models import CostKind, Event, Role, Task
from recovery.agent import reading
from recovery.agent.escalation.models import Rescue
from recovery.engine.questions.models import Decision
from recovery.reports.outcomes import harms, minutes, recoveries
from recovery.reports.outcomes.periods import Period
from recovery.reports.outcomes.recoveries import Break, Result


@dataclass(frozen=True, kw_only=True)
class Summary:
    spend: dict[CostKind, dict[date, Total]]
    completed: int
    verified: int
    verified_outside: int
    """Those of the verified that an agent planned by itself, at a cost that is not on record."""
    breaks: list[tuple[Break, Result]]
    rescues: Counter[str]
    """By contribution, which is blank while one is under way."""
    harms: harms.Harms
    time_spent: minutes.TimeSpent

    @property
    def by_kind(self) -> dict[CostKind, Total]:
        return {kind: costs.together(by_bucket.values()) for kind, by_bucket in self.spend.items()}

    @property
    def total(self) -> Total:
        return costs.together(self.by_kind.values())

    @property
    def per_verified(self) -> Total | None:
        """All that was spent, whatever came of it, for each task that ended verified."""
        if not self.verified:
            return None
        total = self.total
        return Total(
            {name: EXACT.divide(amount, self.verified) for name, amount in total.amounts.items()}, total.unknown
        )


def of(period: Period) -> Summary:
    """Call it inside a snapshot."""
    entries = costs.standing().filter(period.covers("at")).annotate(bucket=period.bucket("at"))
    completions = Event.objects.filter(period.covers("at"), name="task.completed")
    completed, breaks = Task.objects.filter(id__in=completions.values("task")), recoveries.in_period(period)
    is_outside = Q(submitted_by__role=Role.AGENT, plan=None)
    columns = (ExpressionWrapper(each, BooleanField()) for each in (reading.verified(), is_outside))
    kinds = Counter(completed.values_list(*columns))  # in one pass, since each is a long one
    results = recoveries.results({each.task_id for each in breaks})
    rescues = Rescue.objects.filter(period.covers("at")).order_by().values_list("contribution").annotate(Count("id"))
    return Summary(
        spend={kind: costs.totals(entries.filter(kind=kind), by="bucket") for kind in CostKind},
        completed=kinds.total(),
        verified=kinds[True, True] + kinds[True, False],
        verified_outside=kinds[True, True],
        breaks=[(each, results[each.task_id]) for each in breaks],
        rescues=Counter(dict(rescues)),
        harms=harms.in_period(period),
        time_spent=minutes.spent_on(Decision.objects.filter(period.covers("at"))),
    )
