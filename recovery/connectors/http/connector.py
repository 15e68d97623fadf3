from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Self

from ledger import exact_json
from ledger.errors import Invalid
from ledger.money import Money
from ledger.wording import spoken
from recovery.connectors import schemas
from recovery.connectors.base import (
    Arguments,
    Description,
    LastCheck,
    Prepared,
    Request,
    Traits,
    Webhook,
)
from recovery.connectors.free_form import FreeFormConnector
from recovery.connectors.http import fetching, layout, listing, lookup, probing, records, transport, webhooks
from recovery.connectors.http.action_config import ActionConfig, read_action
from recovery.connectors.http.conditions import placeholders_in
from recovery.connectors.http.config import Config, read_config
from recovery.connectors.http.placeholders import resolve
from recovery.connectors.results import (
    CannotTell,
    Effect,
    Found,
    LookupResult,
    NotSent,
    Probe,
    Reading,
    SendResult,
    Unreadable,
)
from recovery.connectors.wording import brief, labelled, listed


class HttpConnector(FreeFormConnector):
    destination_only = frozenset({"secret_headers", "ca_certificate", "account", "receipts", "source_url", "listing"})
    inherited_by_reads = frozenset(
        {"url", "timeout_seconds", "headers", "secret_headers", "ca_certificate", "encoding"}
    )
    writes_only = FreeFormConnector.writes_only | {"incoming", "marker", "idempotency", "lookup", "success", "failure"}

    def __init__(self, config: Mapping[str, Any] | Config, action: str = "") -> None:
        self.config = settings = config if isinstance(config, Config) else read_config(config)
        self.adopt(settings)
        self._what = spoken(action).capitalize()
        self.secrets = settings.secrets
        self.traits = Traits(
            timeout=settings.timeout_seconds,
            account=settings.identity,
            key_window=settings.idempotency.window_seconds if settings.idempotency else None,
            can_look_up=settings.lookup is not None,
            settle=settings.lookup.settle_seconds if settings.lookup else None,
            matches_by_content=settings.query_by_content is not None,
            lookup_flaw=lookup.FLAW if settings.query_without_id and not settings.query_by_content else "",
            reversible_for=settings.lookup.reversible_seconds if settings.lookup else None,
            has_webhooks=settings.receipts is not None,
            can_list=settings.listing is not None,
            amounts=settings.amounts,
            currency=(settings.currency or "").upper(),
            names_resources=settings.resource_field is not None,
        )

    @classmethod
    def for_action(cls, name: str, inherited: Mapping[str, Any], own: Mapping[str, Any]) -> Self:
        made = cls(read_action(inherited, own), name)
        lookup = own.get("lookup") or {}
        if not any(
            each.get("url") or each.get("secret_headers") for each in (own, lookup, lookup.get("fallback") or {})
        ):
            made.secrets = ()  # a `path` holds none, however much a part of it may look like a token
        return made

    def prepare(self, *, operation_id: str, action: str, arguments: Arguments) -> Prepared:
        resources, money = self._check(operation_id, arguments)
        what = self._what or ("Action" if resources else "Action at a web service")
        return Prepared(
            content=exact_json.dumps(self._marked(operation_id, arguments)).encode(),
            resources=resources,
            summary=f"{what} for {listed(resources)}" if resources else what,
            money=money,
            incoming=self.config.incoming,
        )

    def send(self, request: Request, last_check: LastCheck) -> SendResult:
        try:
            self._check(request.operation_id, request.arguments)
        except Invalid as error:
            summary = f"The destination's settings have changed and no longer fit this action: {brief(str(error))}."
            return NotSent(summary, needs_person=True)
        return transport.send(self.config, request, last_check)

    def look_up(self, request: Request, answer: bytes | None) -> LookupResult:
        if self.config.lookup is None:
            return CannotTell("Capyweb cannot check this by itself.")
        return lookup.look_up(self.config, self.config.lookup, request, answer)

    def match_key(self, request: Request) -> str:
        return lookup.match_key(self.config, request)

    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook | None:
        assert self.config.receipts
        return webhooks.read(self.config.receipts, headers, body)

    def judge_webhook(self, webhook: Webhook, request: Request) -> Found | None:
        assert self.config.receipts
        return webhooks.judge(self.config.receipts, webhook, self.config.scope(request))

    def describe(self, *, operation_id: str, action: str, arguments: Arguments) -> Description:
        with suppress(Invalid):  # the marker may have been set up since, in a field that has no room for it
            arguments = self._marked(operation_id, arguments)
        return Description(
            how_to_find_out="Look for it in that service's own records, or ask whoever runs it to search its log for",
            reference=operation_id,
            sent=labelled(arguments),
        )

    def probe(self, deadline: float) -> Probe:
        return probing.probe(self.config, deadline)

    def check_read(self, arguments: Arguments) -> tuple[str, ...]:
        return self._check("", arguments)[0]

    def read(self, arguments: Arguments, deadline: float) -> Reading:
        return fetching.read(self.config, arguments, deadline)

    def named_fields(self) -> dict[str | None, str]:
        named = super().named_fields()
        in_url = [name.removeprefix("arguments.") for name in self.config.url.placeholders if name != "operation_id"]
        return named | {path: "Goes into the address" for path in in_url if path not in named}

    def introduction(self) -> str:
        what = self.description or f"{self._what or 'Send a request to a web service'}."
        if self.schema is not None:
            return what
        if self.config.sends_all_as_json:
            return f"{what} The arguments are its JSON body, and may have more fields."
        return f"{what} It may take more fields than these."

    def list_effects(self, since: datetime, until: datetime, deadline: float) -> Iterator[Effect]:
        assert self.config.listing
        return listing.list_effects(self.config, self.config.listing, since, until, deadline)

    def check_source(self, path: str) -> None:
        fetching.target(self.config, path)

    def fetch(self, path: str, deadline: float) -> bytes | Unreadable:
        return fetching.fetch(self.config, path, deadline)

    def _check(self, operation_id: str, arguments: Arguments) -> tuple[tuple[str, ...], Money | None]:
        """Raises `Invalid` unless the arguments have all that the settings ask of them."""
        config = self.config
        marked = self._marked(operation_id, arguments)
        scope = {"operation_id": operation_id, "arguments": marked}
        schemas.check_arguments(self.schema or {}, arguments)
        if isinstance(config, ActionConfig):
            layout.check_method(config, arguments)
        if config.sends_all_as_json:
            config.url.render(scope)
        else:
            layout.lay_out(config, operation_id, marked)
        for name in placeholders_in(config.success) + placeholders_in(config.failure):
            resolve(name, scope)
        if config.lookup:
            lookup.check_arguments(config.lookup, scope)
        if config.receipts:
            records.check_verdicts(config.receipts, scope)
        return config.resources(arguments), config.money(arguments)

    def _marked(self, operation_id: str, arguments: Arguments) -> dict[str, Any]:
        return self.config.marker.put(arguments, operation_id) if self.config.marker else dict(arguments)
