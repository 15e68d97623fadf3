"""The prices that an owner sets. A new one holds from then on, and changes no cost that is already recorded."""

from datetime import datetime

from django.db import transaction
from pydantic import Field

from ledger import clock, events
from ledger.accounts import require_owner
from ledger.errors import Invalid
from ledger.inputs import Input, Name
from ledger.models import Account, Price, Subject
from ledger.rates import Currency, Rate, Threshold, require_whole_long_context

# By subject: the rates that it needs, and those that it may have.
RATES = {
    Subject.MODEL: ({"input", "output"}, {"cached", "long_above", "long_input", "long_cached", "long_output"}),
    Subject.DESTINATION: ({"per_call"}, set[str]()),
    Subject.WORKER: (set[str](), {"per_second", "per_hour"}),
    Subject.SANDBOX: (set[str](), {"per_second", "per_hour"}),
    Subject.FOUNDER: ({"per_hour"}, set[str]()),
}
NAMED = (Subject.MODEL, Subject.DESTINATION)

JOIN_WORKER_PRICE = """
    LEFT JOIN LATERAL (
        SELECT * FROM ledger_price WHERE subject = 'worker' AND name = '' AND at <= now ORDER BY id DESC LIMIT 1
    ) price ON price.currency <> ''
"""
"""For a statement by hand that has a column `now`: what `in_force` gives for a worker's time."""


class NewPrice(Input):
    subject: Subject = Field(strict=False)
    name: Name = ""
    currency: Currency | None
    """None takes the price away."""

    # For a million tokens. A call with more than `long_above` tokens of input is billed at the long rates throughout.
    input: Rate | None = None
    cached: Rate | None = None
    output: Rate | None = None
    long_above: Threshold | None = None
    long_input: Rate | None = None
    long_cached: Rate | None = None
    long_output: Rate | None = None

    per_call: Rate | None = None
    per_second: Rate | None = None
    per_hour: Rate | None = None


@transaction.atomic
def put(request: NewPrice, *, by: Account) -> Price:
    """That the model or the destination exists is the caller's business."""
    require_owner(by)
    rates = request.model_dump(exclude={"subject", "name", "currency"}, exclude_none=True)
    _validate(request, set(rates))
    what = {"subject": request.subject.value, "name": request.name, "currency": request.currency or "", "rates": rates}
    events.record("price.set", by=by, **what)
    return Price.objects.create(at=clock.now(), **what)


def in_force(subject: Subject, name: str = "", *, at: datetime | None = None) -> Price | None:
    price = Price.objects.filter(subject=subject, name=name, **({"at__lte": at} if at else {})).order_by("id").last()
    return price if price and price.currency else None


def current() -> list[Price]:
    latest = Price.objects.order_by("subject", "name", "-id").distinct("subject", "name")
    return [price for price in latest if price.currency]


def _validate(request: NewPrice, given: set[str]) -> None:
    if (request.subject in NAMED) != bool(request.name):
        raise Invalid("is for a model or a destination, and is required for those", field="name")
    if request.currency is None:
        if given:
            raise Invalid("is required, unless the price is being taken away", field="currency")
        return
    required, optional = RATES[request.subject]
    for field in sorted(given - required - optional):
        raise Invalid(f"does not apply to the subject {request.subject}", field=field)
    for field in sorted(required - given):
        raise Invalid("is required", field=field)
    require_whole_long_context(given)
    if not required and len(given) != 1:
        raise Invalid("give a price either by the second or by the hour", field="per_hour")
