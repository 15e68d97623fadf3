"""A period's figures."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from uuid import UUID

from django.db.models import Count

from ledger import costs
from ledger.costs import EXACT, Total
from ledger.models import CostKind
from recovery.agent.escalation.models import Rescue
from recovery.engine.questions.models import Decision
from recovery.reports.outcomes import harms, minutes, recoveries, totals
from recovery.reports.outcomes.contributions import Figure
from recovery.reports.outcomes.periods import Period
from recovery.reports.outcomes.recoveries import Result

_TASKS_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class Summary:
    spend: dict[CostKind, dict[date, Total]]
    completed: int
    verified: int
    verified_outside: int
    """Those of the verified that an agent planned by itself, at a cost that is not on record."""
    breaks: dict[Result, Counter[date]]
    """Interruptions, by how their tasks stand now and then by bucket."""
    tasks_interrupted: int
    tasks_recovered: int
    last_interrupted: dict[UUID, Result]
    """The newest first."""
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
    """Call it inside a snapshot. Raises `totals.Behind`."""
    found = totals.of(period, tasks_listed=_TASKS_LISTED)
    results = recoveries.results(found.last_interrupted)
    rescues = Rescue.objects.filter(period.covers("at")).order_by().values_list("contribution").annotate(Count("id"))
    duplicates = harms.Tally(
        found=found.count(Figure.DUPLICATE),
        unknown=found.count(Figure.POSSIBLE_DUPLICATE),
        population=found.count(Figure.SENT),
    )
    return Summary(
        spend=_spend(found, period),
        completed=found.count(Figure.COMPLETED),
        verified=found.count(Figure.VERIFIED),
        verified_outside=found.count(Figure.VERIFIED_OUTSIDE),
        breaks={result: _by_bucket(found.counts[result], period) for result in Result},
        tasks_interrupted=found.count(Figure.INTERRUPTED),
        tasks_recovered=found.count(Figure.TASKS_RECOVERED),
        last_interrupted={task_id: results[task_id] for task_id in found.last_interrupted},
        rescues=Counter(dict(rescues)),
        harms=harms.in_period(period, duplicates=duplicates, attempts=found.count(Figure.ATTEMPTS)),
        time_spent=minutes.spent_on(Decision.objects.filter(period.covers("at"))),
    )


def _spend(found: totals.Totals, period: Period) -> dict[CostKind, dict[date, Total]]:
    spend: dict[CostKind, dict[date, Total]] = {kind: {} for kind in CostKind}
    for (day, kind, currency, reason), each in found.spend.items():
        part = Total(unknown=Counter({reason: each.entries})) if reason else Total({currency: each.amount})
        by_bucket, bucket = spend[CostKind(kind)], period.bucket_of(day)
        by_bucket[bucket] = by_bucket.get(bucket, Total()) + part
    return spend


def _by_bucket(by_day: Counter[date], period: Period) -> Counter[date]:
    counts: Counter[date] = Counter()
    for day, number in by_day.items():
        counts[period.bucket_of(day)] += number
    return +counts
