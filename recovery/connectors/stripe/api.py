"""Stripe's own client, over our own connection.

The client lays each request out. Its transports would follow redirects, time each read apart and hide whether anything
had been sent, so ours carries it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import stripe

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors.base import LastCheck
from recovery.connectors.http.exchange import Exchange, Reply
from recovery.connectors.http.transport import transmit
from recovery.connectors.results import NotSent, Unknown
from recovery.connectors.stripe.config import Config
from recovery.connectors.stripe.records import without_client_secrets

stripe.enable_telemetry = False  # or it keeps a file in the home folder, and reports on each request

_PAGE_SIZE = 100

Outcome = Reply | NotSent | Unknown


class Unread(Exception):
    """The message is a clause such as "Stripe could not be reached"."""

    def __init__(self, clause: str, *, status: int | None = None) -> None:
        super().__init__(clause)
        self.status = status


class Api:
    """All that it does is over by one deadline. A `kind` is the name of an object, such as "refund"."""

    def __init__(self, config: Config, deadline: float) -> None:
        self._config, self._deadline = config, deadline

    def create(self, kind: str, parameters: Mapping[str, Any], *, key: str, last_check: LastCheck) -> Outcome:
        return self._call(kind, lambda service: service.create(parameters, {"idempotency_key": key}), last_check)

    def retrieve(self, kind: str, name: str) -> dict[str, Any]:
        """Raises `Unread`."""
        return _document(self._call(kind, lambda service: service.retrieve(name)))

    def page(self, kind: str, parameters: Mapping[str, Any]) -> tuple[list[dict[str, Any]], bool]:
        """The records, and whether more follow. Raises `Unread`."""
        match _document(self._call(kind, lambda service: service.list(parameters))):
            case {"data": list(records), "has_more": bool(more)} if all(map(_has_id, records)):
                return records, more
            case _:
                raise Unread("Stripe's list is not in the expected form")

    def each(self, kind: str, filters: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """A whole list, newest first. Unlike Stripe's search, a list does not lag. Raises `Unread`."""
        after: dict[str, str] = {}
        while True:
            records, more = self.page(kind, {**filters, "limit": _PAGE_SIZE, **after})
            yield from records
            if not more:
                return
            if not records or records[-1]["id"] == after.get("starting_after"):
                raise Unread("Stripe's list does not go on to its next page")
            after = {"starting_after": records[-1]["id"]}

    def _call(self, kind: str, call: Callable[[Any], object], last_check: LastCheck | None = None) -> Outcome:
        transport = _Transport(self._config, self._deadline, last_check)
        client = stripe.StripeClient(self._config.api_key, http_client=transport, max_network_retries=0)
        try:
            call(getattr(client.v1, f"{kind}s"))
        except Exception:  # its exceptions sort replies by who is at fault, not by whether there was an effect
            if transport.outcome is None:
                raise
        assert transport.outcome
        return transport.outcome


class _Transport(stripe.HTTPClient):
    name = "capyweb"

    def __init__(self, config: Config, deadline: float, last_check: LastCheck | None) -> None:
        super().__init__()
        self._origin, self._deadline, self._last_check = config.api_url.origin, deadline, last_check
        self.outcome: Outcome | None = None

    def request(
        self, method: str, url: str, headers: Mapping[str, str] | None, post_data: Any = None, **_: object
    ) -> tuple[str, int, Mapping[str, str]]:
        assert self.outcome is None, "the client tried again by itself"
        target = url.removeprefix(stripe.DEFAULT_API_BASE)
        exchange = Exchange(self._origin, method.upper(), target, headers or {}, (post_data or "").encode())
        self.outcome = transmit(self._origin, exchange, deadline=self._deadline, last_check=self._last_check)
        if not isinstance(self.outcome, Reply):
            raise stripe.APIConnectionError(self.outcome.summary)  # type: ignore[no-untyped-call]
        self.outcome = replace(self.outcome, body=without_client_secrets(self.outcome.body))
        return self.outcome.body.decode(errors="replace"), self.outcome.status, self.outcome.headers

    def close(self) -> None:
        """Each connection is closed with its request."""


def read(reply: Reply) -> dict[str, Any]:
    """Empty unless the body is a whole JSON object."""
    with suppress(Invalid):
        if not reply.broken and isinstance(document := exact_json.loads(reply.body), dict):
            return document
    return {}


def _document(outcome: Outcome) -> dict[str, Any]:
    if not isinstance(outcome, Reply):
        raise Unread("Stripe could not be reached, or did not answer in time")
    if outcome.status != 200:
        raise Unread(f"Stripe answered {outcome}", status=outcome.status)
    if not (document := read(outcome)):
        raise Unread("Stripe's reply broke off")
    return document


def _has_id(record: object) -> bool:
    return isinstance(record, dict) and isinstance(record.get("id"), str)
