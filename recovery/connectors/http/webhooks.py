"""Reads the receipts that an API sends back, signed as the Standard Webhooks specification says."""

from collections.abc import Mapping

import standardwebhooks

from ledger import exact_json
from recovery.connectors.base import Unsigned, Webhook
from recovery.connectors.http import records
from recovery.connectors.http.conditions import unmet
from recovery.connectors.http.config import Receipts
from recovery.connectors.http.placeholders import Scope, pick
from recovery.connectors.results import Found


def read(receipts: Receipts, headers: Mapping[str, str], body: bytes) -> Webhook | None:
    try:
        standardwebhooks.Webhook(receipts.secret).verify(body, dict(headers), json_parse=False)
    except standardwebhooks.WebhookVerificationError:
        raise Unsigned from None
    record = exact_json.loads(body)
    operation_id = pick(record, receipts.operation_field)
    return Webhook(headers["webhook-id"], operation_id, record) if isinstance(operation_id, str) else None


def judge(receipts: Receipts, webhook: Webhook, scope: Scope) -> Found | None:
    """A sender has many kinds of event, so one that meets none of the conditions says nothing."""
    if all(
        not each or unmet(each, webhook.record, scope)
        for each in (receipts.applied, receipts.pending, receipts.reversed)
    ):
        return None
    return records.judge(receipts, webhook.record, scope, reference_field=receipts.reference_field)
