"""Makes one refund or charge, and says what Stripe's reply proves.

The source for what Stripe keeps under a key is https://docs.stripe.com/error-low-level.
"""

import re
from typing import Any

from ledger import exact_json
from recovery.connectors.base import LastCheck, Request
from recovery.connectors.http.exchange import Reply
from recovery.connectors.http.replies import retry_after
from recovery.connectors.results import Answered, NotSent, SendResult, Unknown
from recovery.connectors.stripe import records
from recovery.connectors.stripe.api import Api, Unread, read
from recovery.connectors.stripe.config import GUEST, Config, Order, Refund

_BAD_KEY = (401, 403)


def send(config: Config, order: Order, request: Request, last_check: LastCheck) -> SendResult:
    api = Api(config, request.deadline)
    if isinstance(order, Refund) and (objection := _check_payment(api, order)):
        return objection
    outcome = api.create(order.kind, exact_json.loads(request.content), key=request.operation_id, last_check=last_check)
    return _judge(outcome, order, is_replay=request.is_replay) if isinstance(outcome, Reply) else outcome


def _check_payment(api: Api, refund: Refund) -> SendResult | None:
    """The grant was checked against a customer and a currency, and Stripe takes both from the payment unasked."""
    try:
        payment = api.retrieve(refund.payment_kind, refund.payment)
    except Unread as error:
        if error.status == 404:
            return Answered("refused", f"Stripe has no payment {refund.payment}, so nothing was sent.")
        summary = f"Nothing was sent, because the payment could not be read: {error}."
        return NotSent(summary, needs_person=error.status in _BAD_KEY)
    held = payment.get("customer") or GUEST, str(payment.get("currency")).upper()
    if held == (refund.customer, refund.money.currency):
        return None
    asked = f"{refund.customer}'s and in {refund.money.currency}"
    return Answered("refused", f"Nothing was sent: {refund.payment} is {held[0]}'s and in {held[1]}, not {asked}.")


def _judge(reply: Reply, order: Order, *, is_replay: bool) -> SendResult:
    document = read(reply)
    if reply.status == 200 and document.get("object") == order.kind:
        return _accepted(reply, document, order)
    error = document.get("error")
    if not isinstance(error, dict):  # a proxy's, or one that broke off
        return Unknown(f"The reply ({reply}) is not one of Stripe's, and does not say whether it acted.", reply.body)

    def said(meaning: str) -> str:
        # Its `message` may quote what was sent.
        codes = [error.get(name) for name in ("code", "decline_code", "param")]
        words = [code.replace("_", " ") for code in codes if isinstance(code, str) and re.fullmatch(r"\w{1,60}", code)]
        return f"Stripe {meaning} ({', '.join(dict.fromkeys([str(reply), *words]))})."

    match reply.status:
        case status if status in _BAD_KEY:
            summary = said("did not accept the key, or does not let it do this")
            return NotSent(summary, reply.body, needs_person=True, reached=True)
        case 429:
            summary = said("turned it away for now")
            return NotSent(summary, reply.body, retry_after=retry_after(reply.headers), reached=True)
        case 409 if is_replay:
            return NotSent(said("is still busy with an earlier try"), reply.body, reached=True)
        case 409:
            return Unknown(said("is already working on it"), reply.body)
        case 400 if error.get("type") == "idempotency_error":
            return Unknown(said("has had something else under the same id"), reply.body, cached=True)
        case 400 if error.get("code") == "rate_limit":
            return NotSent(said("turned it away for now"), reply.body, reached=True)
        case 400 | 402 | 404 if error.get("type") != "api_error":
            return Answered("refused", said(f"refused the {records.NOUNS[order.kind]}"), reply.body)
        case _:
            cached = reply.status == 500 or reply.headers.get("idempotent-replayed") == "true"
            return Unknown(said("reported a failure, which does not say whether it acted"), reply.body, cached=cached)


def _accepted(reply: Reply, record: dict[str, Any], order: Order) -> Answered:
    """A replay gives the record as it was the first time. The lookup that follows gives it as it is."""
    what, reference = f"the {records.NOUNS[order.kind]} {record['id']}", record["id"]
    match records.status(record):
        case "applied":
            return Answered("applied", f"Stripe made {what}.", reply.body, reference)
        case "pending":
            return Answered("pending", f"Stripe took {what}, which has yet to go through.", reply.body, reference)
        case "reversed":
            return Answered("refused", f"Stripe took {what}, and it failed at once.", reply.body, reference)
