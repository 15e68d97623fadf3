"""What the work cost, and how it went, over a period."""

from collections import Counter
from collections.abc import Iterator

from django.contrib import messages
from django.http import HttpResponse

from ledger.costs import Total
from ledger.errors import Invalid
from ledger.models import Task
from recovery.agent import reading
from recovery.agent.escalation.models import Contribution
from recovery.reports.outcomes import summary
from recovery.reports.outcomes.periods import Period
from recovery.reports.outcomes.recoveries import Result
from recovery.web import charts
from recovery.web.access import Request, page
from recovery.web.rendering import form_page

_TASKS_LISTED = 20


def period_of(request: Request) -> Period:
    """What `parts/period.html` asks for. If that is no period, the page says so and shows the usual one."""
    try:
        return Period.parse(request.GET.get("from", ""), request.GET.get("to", ""))
    except Invalid as error:
        messages.error(request, f"“{error.field.title()}” {error.message}. These are the last 30 days.")
        return Period.parse("", "")


@page
def overview(request: Request) -> HttpResponse:
    period = period_of(request)
    with reading.snapshot():
        figures = summary.of(period)
        by_task = {each.task_id: result for each, result in reversed(figures.breaks)}
        tasks = Task.objects.in_bulk(list(by_task)[:_TASKS_LISTED])
    results = Counter(result for _, result in figures.breaks)
    context = {
        "period": period,
        "figures": figures,
        "kinds": figures.by_kind.items(),
        "recovered": results[Result.RECOVERED],
        "rate": 100 * results[Result.RECOVERED] // max(len(figures.breaks), 1),  # down, so that 100% means all
        "results": [(result.label, results[result]) for result in Result if results[result]],
        "interrupted": len(by_task),
        "tasks_recovered": list(by_task.values()).count(Result.RECOVERED),
        "latest": [(tasks[task_id], result) for task_id, result in by_task.items() if task_id in tasks],
        "rescues": [(dict(Contribution.choices).get(name, "Not finished"), n) for name, n in figures.rescues.items()],
        "spend_charts": list(_spend_charts(figures, period)),
        "recovery_chart": _recovery_chart(figures, period) if figures.breaks else None,
    }
    return form_page(request, "outcomes/overview.html", context, title="Outcomes")


def _spend_charts(figures: summary.Summary, period: Period) -> Iterator[charts.Chart]:
    """One for each currency."""
    for currency in sorted(figures.total.amounts):
        series = {}
        for kind, by_bucket in figures.spend.items():
            totals = [by_bucket.get(bucket, Total()) for bucket in period.buckets]
            series[str(kind.label)] = [each.amounts.get(currency, None if each.unknown else 0) for each in totals]
        yield charts.bars(f"Known spend in {currency}, by {period.unit}", period.labels, series)


def _recovery_chart(figures: summary.Summary, period: Period) -> charts.Chart:
    names = {Result.RECOVERED: "Recovered", Result.UNRESOLVED: "Unresolved"}
    counts = Counter((names.get(result, "Not recovered"), period.bucket_of(each.at)) for each, result in figures.breaks)
    series = {
        name: [counts[name, bucket] for bucket in period.buckets]
        for name in ("Recovered", "Not recovered", "Unresolved")
    }
    return charts.bars(f"Interruptions, by {period.unit}", period.labels, series)
