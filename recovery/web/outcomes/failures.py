"""Why programs were rejected, and how much the cache saves, over a period."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse

from ledger import costs
from recovery.agent import reading
from recovery.agent.dialogue.models import ModelCall
from recovery.agent.skills import solving
from recovery.agent.skills.models import CacheLookup, Candidate, Found, Tool, Verdict
from recovery.reports.outcomes.periods import Period
from recovery.web import charts
from recovery.web.access import Request, page
from recovery.web.outcomes.overview import period_of
from recovery.web.outcomes.tabs import tab_page

_FAILED = ~Q(verdict__in=["", Verdict.TEST_VERIFIED])
_GROUPS_SHOWN = 10
_FAILURES_SHOWN = 20


@dataclass(frozen=True)
class Grouping:
    title: str
    rows: list[tuple[str, int, int]]
    """Each group's name, its failures, and the number of problems that they were on."""


@page
def failures(request: Request) -> HttpResponse:
    period = period_of(request)
    with reading.snapshot():
        judged = Candidate.objects.filter(period.covers("at")).exclude(verdict="")
        failed, lookups = judged.filter(_FAILED), CacheLookup.objects.filter(period.covers("at"))
        asked, hits = _counts(lookups, "at", period), _counts(lookups.exclude(found=Found.MISS), "at", period)
        rates = [round(100 * hit / many) if many else None for hit, many in zip(hits, asked, strict=True)]
        calls = {
            "By tasks": _counts(ModelCall.objects.exclude(problem_id=""), "began_at", period),
            "By capyweb solve": _counts(costs.standing().filter(reference__startswith=solving.REFERENCE), "at", period),
        }
        context = {
            "period": period,
            "asked": sum(asked),
            "hits": sum(hits),
            "calls": sum(map(sum, calls.values())),
            "judged": judged.count(),
            "charts": [
                charts.lines(
                    "How often a stored skill would do", period.labels, {"Had a stored skill": rates}, unit="%"
                ),
                charts.bars("Model calls for problems", period.labels, calls),
            ],
            "groupings": [
                Grouping("Kind", _grouped(failed, "verdict", dict(Verdict.choices))),
                Grouping("Recurring pattern", [row for row in _grouped(failed, "pattern", {}) if row[1] > 1]),
                Grouping("Prompt version", _grouped(failed, "prompt_version", {None: "None: a stored program"})),
                Grouping("Tool", _grouped(failed, "tool", dict(Tool.choices))),
            ],
            "paging": Paginator(failed.order_by("-id"), _FAILURES_SHOWN).get_page(request.GET.get("page")),
        }
        return tab_page(request, "failures", "outcomes/failures.html", context)


def _counts(rows: QuerySet[Any], column: str, period: Period) -> list[int]:
    in_buckets = rows.filter(period.covers(column)).annotate(bucket=period.bucket(column)).order_by()
    found: dict[date, int] = dict(in_buckets.values_list("bucket").annotate(Count("id")))
    return [found.get(day, 0) for day in period.buckets]


def _grouped(failed: QuerySet[Candidate], column: str, labels: Mapping[Any, object]) -> list[tuple[str, int, int]]:
    groups = failed.values_list(column).annotate(many=Count("id"), problems=Count("problem_id", distinct=True))
    largest = groups.order_by("-many", column)[:_GROUPS_SHOWN]
    return [(str(labels.get(key, key)), many, problems) for key, many, problems in largest]
