"""Prices, for things that exist."""

from ledger import prices
from ledger.errors import Invalid
from ledger.models import Account, Destination, Price, Subject
from recovery.agent.dialogue.models import Endpoint


def priceable() -> list[tuple[Subject, str]]:
    return [
        *((Subject.MODEL, each.name) for each in Endpoint.objects.order_by("name")),
        *((Subject.DESTINATION, each.name) for each in Destination.objects.order_by("name")),
        *((subject, "") for subject in Subject if subject not in prices.NAMED),
    ]


def put(request: prices.NewPrice, *, by: Account) -> Price:
    if request.subject in prices.NAMED and request.name and (request.subject, request.name) not in priceable():
        raise Invalid(f"there is no {request.subject} named {request.name}", field="name")
    return prices.put(request, by=by)
