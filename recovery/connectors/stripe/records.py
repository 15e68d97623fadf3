"""What a refund or a payment intent says, whether it came as an answer, in a list or by webhook."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

from ledger import exact_json
from ledger.money import Money
from recovery.connectors.results import Effect, Found
from recovery.connectors.stripe import amounts
from recovery.connectors.stripe.config import OPERATION_KEY, Order

Record = Mapping[str, Any]
NOUNS = {"refund": "refund", "payment_intent": "payment"}
_CLIENT_SECRET = re.compile(rb"(pi_\w+?_secret_)\w+|pi_\w+")  # the second skips a word that holds none, in one step


def without_client_secrets(body: bytes) -> bytes:
    """One lets its holder read and change the payment from a browser. It is also part of some addresses."""
    return _CLIENT_SECRET.sub(lambda found: found[1] + b"[secret]" if found[1] else found[0], body)


def operation_of(record: Record) -> str | None:
    metadata = record.get("metadata")
    named = metadata.get(OPERATION_KEY) if isinstance(metadata, dict) else None
    return named if isinstance(named, str) else None


def status(record: Record) -> Literal["applied", "pending", "reversed"]:
    """One that Stripe may add later counts as pending, and so is watched."""
    match record.get("status"):
        case "succeeded":
            return "applied"
        case "failed" | "canceled":
            return "reversed"
        case "requires_payment_method" if record.get("last_payment_error"):  # a new one is in this status too
            return "reversed"
        case _:
            return "pending"


def judge(record: Record, order: Order) -> Found:
    """Takes a record that names the operation."""
    body, reference, found = exact_json.dumps(record, default=str).encode(), str(record["id"]), status(record)
    what = f"Stripe's {NOUNS[order.kind]} {reference}"
    if found == "reversed":
        return Found(found, f"{what} has failed or was cancelled.", body, reference=reference)
    if (money := _money(record)) != order.money:
        return Found("different", f"{what} is for {money}, not {order.money}.", body, reference=reference)
    how = "has succeeded" if found == "applied" else "has yet to go through"
    return Found(found, f"{what} {how}.", body, reference=reference)


def effect(record: Record) -> Effect:
    return Effect(
        reference=record["id"],
        operation_id=operation_of(record),
        at=datetime.fromtimestamp(record["created"], UTC),
        money=_money(record),
        incoming=record["object"] == "payment_intent",
        status=status(record),
        summary=f"{NOUNS[record['object']].capitalize()} {record['id']}",
    )


def id_in(body: bytes, field: str) -> str:
    """The id of an object that a stored record refers to. A refund names both its charge and its payment intent."""
    with suppress(ValueError):
        record = json.loads(body)
        if isinstance(record, dict) and isinstance(named := record.get(field), str):
            return named
    return ""


def _money(record: Record) -> Money:
    # Less than its amount may have been captured.
    return amounts.from_minor_units(record.get("amount_received") or record["amount"], record["currency"])
