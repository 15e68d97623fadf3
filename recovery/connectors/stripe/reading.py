"""Asks Stripe what it holds, and changes nothing there."""

from collections.abc import Iterator
from datetime import datetime
from math import ceil

from recovery.connectors.base import Request
from recovery.connectors.results import Absent, CannotTell, Effect, LookupResult, Probe, Unlisted, best_of
from recovery.connectors.stripe import records
from recovery.connectors.stripe.api import Api, Unread
from recovery.connectors.stripe.config import Config, Order


def look_up(config: Config, order: Order, request: Request) -> LookupResult:
    """Reads the list to its end, even with an id from the answer, so that a second record is seen too."""
    found = []
    try:
        for record in Api(config, request.deadline).each(order.kind, order.siblings):
            if records.operation_of(record) == request.operation_id:
                found.append(records.judge(record, order))
    except Unread as error:
        # One that stands is proof enough. One that has failed is not: another may stand further down.
        standing = next((each for each in found if each.status == "applied"), None)
        return standing or CannotTell(f"Stripe could not be asked about it: {error}.", failed=True)
    # Oldest first, so that a duplicate does not take the original's place.
    return best_of(found[::-1]) if found else Absent(f"Stripe has no {records.NOUNS[order.kind]} for it.")


def list_effects(config: Config, since: datetime, until: datetime, deadline: float) -> Iterator[Effect]:
    api, created = Api(config, deadline), {"gte": ceil(since.timestamp()), "lt": ceil(until.timestamp())}
    try:
        for record in api.each("refund", {"created": created}):
            yield records.effect(record)
        for record in api.each("payment_intent", {"created": created}):
            # Each checkout that a customer left is a payment intent too.
            if records.operation_of(record) or record.get("status") in ("succeeded", "processing"):
                yield records.effect(record)
    except Unread as error:
        raise Unlisted(f"The list could not be read: {error}.") from None


def probe(config: Config, deadline: float) -> Probe:
    api = Api(config, deadline)
    for kind, noun in records.NOUNS.items():
        try:
            api.page(kind, {"limit": 1})
        except Unread as error:
            advice = {401: " Check the key.", 403: f" Let the key read {noun}s."}.get(error.status or 0, "")
            return Probe(False, f"The {noun}s could not be read: {error}.{advice}")
    mode = "test mode, so it moves no real money" if config.is_test_mode else "live mode"
    return Probe(True, f"The key can read payments and refunds. It is for {mode}. Writing was not tested.")
