from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from ledger import exact_json
from recovery.connectors.base import (
    Amounts,
    Arguments,
    Connector,
    Description,
    LastCheck,
    Prepared,
    ReadArtifact,
    Request,
    Tool,
    Traits,
    Webhook,
)
from recovery.connectors.coercion import conform
from recovery.connectors.identity import Identity, Likeness, Scope
from recovery.connectors.results import Effect, Found, LookupResult, Probe, SendResult
from recovery.connectors.stripe import records
from recovery.connectors.stripe.config import GUEST, ORDERS, Charge, Refund, read_config, read_order

_KEY_WINDOW = timedelta(hours=24)  # after that a key may be pruned, and would run anew
_SETTLE = timedelta(minutes=10)  # lists do not lag, so this only outlasts a request that Stripe is still working on
_REVERSIBLE_FOR = timedelta(days=30)  # a bank may take that long to send a refund back

_ABOUT = {"refund": "Give money back for an earlier payment.", "charge": "Charge a customer's saved payment method."}
_MEANINGS = {
    "customer": f'The customer\'s id, cus_…. To refund a payment that has no customer, "{GUEST}"',
    "payment": "The payment's id, pi_… or ch_…",
    "payment_method": "The saved payment method's id, pm_…",
    "amount": 'In major units, such as "120.00", never in cents',
    "currency": 'A code such as "USD"',
    "description": "What it is for, in up to 500 characters",
}


class StripeConnector(Connector):
    actions = tuple(ORDERS)

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = settings = read_config(config)
        self.secrets = settings.secrets
        self.traits = Traits(
            timeout=settings.timeout_seconds,
            account=settings.identity,
            key_window=_KEY_WINDOW,
            can_look_up=True,
            settle=_SETTLE,
            reversible_for=_REVERSIBLE_FOR,
            can_list=True,
            has_aliases=True,
            has_webhooks=settings.webhook_secret is not None,
            amounts=Amounts.DECLARED,
        )

    def prepare(self, *, operation_id: str, action: str, arguments: Arguments) -> Prepared:
        order = read_order(action, arguments)
        whom = "a guest" if order.customer == GUEST else order.customer
        return Prepared(
            content=exact_json.dumps(order.parameters(operation_id)).encode(),
            resources=(order.customer,),
            summary=f"Refund {whom} for {order.payment}" if isinstance(order, Refund) else f"Charge {whom}",
            money=order.money,
            incoming=isinstance(order, Charge),
        )

    def send(self, request: Request, last_check: LastCheck) -> SendResult:
        from recovery.connectors.stripe import writing

        return writing.send(self._config, read_order(request.action, request.arguments), request, last_check)

    def look_up(self, request: Request, answer: bytes | None) -> LookupResult:
        from recovery.connectors.stripe import reading

        return reading.look_up(self._config, read_order(request.action, request.arguments), request)

    def list_effects(self, since: datetime, until: datetime, deadline: float) -> Iterator[Effect]:
        from recovery.connectors.stripe import reading

        return reading.list_effects(self._config, since, until, deadline)

    def alias(self, record: bytes) -> str:
        return records.id_in(record, "latest_charge")  # Stripe's balance knows a payment only by its charge

    def probe(self, deadline: float) -> Probe:
        from recovery.connectors.stripe import reading

        return reading.probe(self._config, deadline)

    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook | None:
        from recovery.connectors.stripe import webhooks

        assert self._config.webhook_secret
        return webhooks.read(self._config.webhook_secret, headers, body)

    def judge_webhook(self, webhook: Webhook, request: Request) -> Found | None:
        order = read_order(request.action, request.arguments)
        return records.judge(webhook.record, order) if webhook.record["object"] == order.kind else None

    def describe(self, *, operation_id: str, action: str, arguments: Arguments) -> Description:
        order = read_order(action, arguments)
        where = f"the payment {order.payment}" if isinstance(order, Refund) else f"the customer {order.customer}"
        given = order.model_dump(exclude={"amount", "currency"})
        labelled = [(name.replace("_", " ").capitalize(), value) for name, value in given.items() if value]
        return Description(
            how_to_find_out=(
                f"In Stripe's dashboard, open {where}, and look for a {records.NOUNS[order.kind]} of {order.money} "
                "whose metadata holds"
            ),
            reference=operation_id,
            sent=(("Amount", str(order.money)), *labelled),
        )

    def tool(self, action: str) -> Tool:
        fields = ORDERS[action].model_fields
        properties = {name: {"type": "string", "description": _MEANINGS[name]} for name in fields}
        return Tool(_ABOUT[action], properties, tuple(name for name, field in fields.items() if field.is_required()))

    def fill_in(self, action: str, arguments: Arguments, read: ReadArtifact) -> Arguments:
        return conform(arguments, self.tool(action))

    def identify(self, action: str, arguments: Arguments) -> Identity:
        """The same sum again may be the same action, however it is described and whichever card it goes to.

        A refund's payment is left to `compare`, because it has two ids.
        """
        order = read_order(action, arguments)
        scope = Scope.UNIQUE if isinstance(order, Refund) else Scope.RECURRING
        return Identity([order.customer, order.minor_units, order.money.currency], scope)

    def compare(self, action: str, ours: Arguments, theirs: Arguments, their_record: Callable[[], bytes]) -> Likeness:
        one, other = read_order(action, ours), read_order(action, theirs)
        if isinstance(one, Refund) and isinstance(other, Refund):
            is_named_alike = one.payment_kind == other.payment_kind
            payment = other.payment if is_named_alike else records.id_in(their_record(), one.payment_kind)
            if payment != one.payment:
                return Likeness.UNRELATED if payment else Likeness.UNCERTAIN
        wording = [order.model_dump(exclude={"payment", "amount", "currency"}) for order in (one, other)]
        return Likeness.SAME if wording[0] == wording[1] else Likeness.OTHER_CONTENT
