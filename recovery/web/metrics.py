"""`/metrics`, for Prometheus. docs/reference/monitoring.md explains each metric.

Every figure is read from PostgreSQL or Redis at the scrape, so that any web process gives the same answer. Each query
goes through an index of what is still open, and so takes no longer as the ledger grows.
"""

import hmac
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.db.models import Count, DecimalField, Exists, Max, Min, OuterRef, QuerySet, Sum
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from ninja.errors import AuthenticationError

from ledger import clock, instance
from ledger.models import Alarm, Attempt, Operation, State, Task, Unsealed
from ledger.models.tasks import UNFINISHED
from recovery.agent import reading
from recovery.api import problems
from recovery.api.access import OWNER_OR_ACCOUNTANT
from recovery.engine.questions.models import Kind, Question
from recovery.notify import status as notifications
from recovery.runtime import broker, health, presence
from recovery.runtime.models import BACKGROUND

_MONEY = DecimalField(max_digits=23, decimal_places=8)  # as ledger.money limits an amount


@dataclass(frozen=True)
class _Metric:
    name: str
    help: str
    value: float | Mapping[str, float]
    """With a label, by that label's values."""
    label: str = ""


@dataclass(frozen=True)
class _Scrape:
    """A collector, as prometheus_client calls it."""

    metrics: list[_Metric]

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        for metric in self.metrics:
            kind = CounterMetricFamily if metric.name.endswith("_total") else GaugeMetricFamily
            family = kind(f"capyweb_{metric.name}", metric.help, labels=[metric.label] if metric.label else [])
            if isinstance(metric.value, Mapping):
                for label, value in metric.value.items():
                    family.add_metric([str(label)], value)
            else:
                family.add_metric([], metric.value)
            yield family


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        _admit(request)
        with reading.snapshot():
            now = clock.now()
            found = [*_for_a_person(now), *_work(now)]
    except Exception as error:
        return problems.explain(request, error)
    from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

    found.append(_Metric("redis_up", "1 if Redis answers this web process.", broker.answers()))
    return HttpResponse(generate_latest(_Scrape(found)), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _admit(request: HttpRequest) -> None:
    """An owner or an accountant sees as much on the pages. A scraper gets a token that opens nothing else."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    is_scraper = settings.METRICS_TOKEN and hmac.compare_digest(token.encode(), settings.METRICS_TOKEN.encode())
    if scheme.lower() != "bearer" or not (is_scraper or OWNER_OR_ACCOUNTANT.admit(token)):
        raise AuthenticationError


def _for_a_person(now: datetime) -> Iterator[_Metric]:
    questions = Question.objects.filter(closed_at=None)
    yield _Metric("questions_open", "Questions that wait for a decision.", _counts(questions, "kind", Kind), "kind")
    oldest = questions.aggregate(at=Min("asked_at"))["at"]
    yield _Metric("oldest_question_age_seconds", "Age of the oldest open question, or 0.", _age(oldest, now))

    being_sent = Attempt.objects.filter(operation=OuterRef("id"), ending="", deadline__gt=now)
    unknown = Operation.objects.filter(~Exists(being_sent), state=State.UNKNOWN, denied=False)
    yield _Metric("operations_unknown", "Operations of unknown outcome, unless denied or being sent.", unknown.count())
    at_risk = _money(unknown.filter(~Exists(questions.filter(operation=OuterRef("id")))), "")
    for currency, amount in _money(questions, "operation__").items():
        at_risk[currency] = at_risk.get(currency, 0) + amount
    amounts = {currency: float(amount) for currency, amount in sorted(at_risk.items())}
    yield _Metric("money_at_risk", "Amount of the operations that are unknown or in question.", amounts, "currency")

    alarms = _counts(Operation.objects.exclude(alarm=""), "alarm", Alarm)
    yield _Metric("alarms", "Alarms that no owner has acknowledged.", alarms, "kind")
    yield _Metric("tasks_parked", "Tasks that kept killing their worker.", Task.objects.filter(parked=True).count())
    yield _Metric("paused", "1 while sending is paused.", instance.is_paused())
    failing = notifications.failures().count()
    yield _Metric("notifications_failing", "Messages whose last try failed, or given up within a week.", failing)


def _work(now: datetime) -> Iterator[_Metric]:
    tasks = _counts(Task.objects.filter(status__in=UNFINISHED), "status", UNFINISHED)
    yield _Metric("tasks", "Unfinished tasks.", tasks, "status")
    # To count them would read them all. An id that a crash has skipped only makes this a little too high.
    yield _Metric("attempts_total", "Attempts begun.", Attempt.objects.aggregate(last=Max("id"))["last"] or 0)

    workers = presence.live_workers()
    alive = {job.value: sum(each.job == job for each in workers) for job in BACKGROUND}
    yield _Metric("workers", "Live processes.", alive, "role")
    yield _Metric("workers_frozen", "Processes that hold their lock but no lease.", len(presence.frozen_workers()))
    swept_at = health.last_sweep(workers)
    age = _age(swept_at, now) if swept_at else math.inf
    yield _Metric("sweep_age_seconds", "Time since a live sweeper reported a sweep, or +Inf.", age)

    backlogs = health.backlogs(now)
    depths = {queue.value: each.size for queue, each in backlogs.items()}
    yield _Metric("queue_depth", "Tasks or operations that are due, and wait for a worker.", depths, "queue")
    lags = {queue.value: _age(each.oldest, now) for queue, each in backlogs.items()}
    yield _Metric("queue_lag_seconds", "How long the oldest of them has waited, or 0.", lags, "queue")
    yield _Metric("events_unsealed", "Events that are not in the signed chain yet.", Unsealed.objects.count())


def _counts(rows: QuerySet[Any], column: str, values: Any) -> dict[str, int]:
    """With a zero for each value that has no row, so that a series never comes and goes."""
    return dict.fromkeys(values, 0) | dict(rows.order_by().values_list(column).annotate(Count("pk")))


def _money(rows: QuerySet[Any], path: str) -> dict[str, Decimal]:
    by_currency = rows.exclude(**{f"{path}amount": ""}).order_by().values_list(f"{path}currency")
    return dict(by_currency.annotate(total=Sum(Cast(f"{path}amount", _MONEY))))


def _age(moment: datetime | None, now: datetime) -> float:
    return max((now - moment).total_seconds(), 0) if moment else 0
