"""The prices that an owner sets. A new one holds from then on, and changes no cost that is already recorded."""

from datetime import UTC, datetime
from typing import Annotated

from django.db import transaction
from django.db.models import QuerySet
from pydantic import BeforeValidator, Field

from ledger import clock, events, money
from ledger.accounts import require_owner
from ledger.errors import Invalid
from ledger.inputs import Input, Name, as_value_error
from ledger.models import Account, Price, Subject
from ledger.queries import compiled

# By subject: the rates that it needs, and those that it may have.
RATES = {
    Subject.MODEL: ({"input", "output"}, {"cached", "long_above", "long_input", "long_cached", "long_output"}),
    Subject.DESTINATION: ({"per_call"}, set[str]()),
    Subject.WORKER: (set[str](), {"per_second", "per_hour"}),
    Subject.SANDBOX: (set[str](), {"per_second", "per_hour"}),
    Subject.FOUNDER: ({"per_hour"}, set[str]()),
}
NAMED = (Subject.MODEL, Subject.DESTINATION)


def _rate(value: object) -> str:
    with as_value_error():
        return f"{money.parse_amount(value, or_zero=True):f}"


def _currency(value: object) -> str:
    with as_value_error():
        return money.parse_currency(value)


Rate = Annotated[str, BeforeValidator(_rate)]
Currency = Annotated[str, BeforeValidator(_currency)]


class NewPrice(Input):
    subject: Subject = Field(strict=False)
    name: Name = ""
    currency: Currency | None
    """None takes the price away."""

    # For a million tokens. A call with more than `long_above` tokens of input is billed at the long rates throughout.
    input: Rate | None = None
    cached: Rate | None = None
    output: Rate | None = None
    long_above: int | None = Field(default=None, ge=1, le=1_000_000_000)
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
    price = _latest.first(subject, name, at or datetime.max.replace(tzinfo=UTC))
    return price if price and price.currency else None


@compiled
def _latest(subject: Subject, name: str, at: datetime) -> QuerySet[Price]:
    return Price.objects.filter(subject=subject, name=name, at__lte=at).order_by("-id")[:1]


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
    if any(field.startswith("long_") for field in given):
        for field in sorted({"long_above", "long_input", "long_output"} - given):
            raise Invalid("is required, to price long context", field=field)
    if not required and len(given) != 1:
        raise Invalid("give a price either by the second or by the hour", field="per_hour")
