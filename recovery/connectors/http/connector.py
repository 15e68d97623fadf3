import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from ledger import exact_json
from ledger.errors import Invalid
from ledger.money import Money
from recovery.connectors.base import (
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
from recovery.connectors.http import fetching, listing, lookup, probing, sending, webhooks
from recovery.connectors.http.config import read_config
from recovery.connectors.http.placeholders import require
from recovery.connectors.results import CannotTell, Effect, Found, LookupResult, NotSent, Probe, SendResult, Unreadable
from recovery.connectors.wording import brief, labelled, listed

_ARTIFACT = "$artifact"
# As a model writes it where it expects a string.
_QUOTED_ARTIFACT = re.compile(r'\{\s*"\$artifact"\s*:\s*"([^"]+)"\s*\}')


class HttpConnector(Connector):
    actions = ("send",)

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = settings = read_config(config)
        self._host = brief(settings.url.origin.host)
        self.secrets = settings.secrets
        self.traits = Traits(
            timeout=settings.timeout_seconds,
            account=settings.identity,
            key_window=settings.idempotency.window_seconds if settings.idempotency else None,
            can_look_up=settings.lookup is not None,
            settle=settings.lookup.settle_seconds if settings.lookup else None,
            reversible_for=settings.lookup.reversible_seconds if settings.lookup else None,
            has_webhooks=settings.receipts is not None,
            can_list=settings.listing is not None,
            amounts=settings.amounts,
        )

    def prepare(self, *, operation_id: str, action: str, arguments: Arguments) -> Prepared:
        resources, money = self._check(operation_id, arguments)
        about = f" for {listed(resources)}" if resources else ""
        return Prepared(
            content=exact_json.dumps(dict(arguments)).encode(),
            resources=resources,
            summary=f"Send a request to {self._host}{about}",
            money=money,
            incoming=self._config.incoming,
        )

    def send(self, request: Request, last_check: LastCheck) -> SendResult:
        try:
            self._check(request.operation_id, request.arguments)
        except Invalid as error:
            summary = f"The destination's settings have changed and no longer fit this operation: {brief(str(error))}."
            return NotSent(summary, needs_person=True)
        return sending.send(self._config, request, last_check)

    def look_up(self, request: Request, answer: bytes | None) -> LookupResult:
        if self._config.lookup is None:
            return CannotTell("This destination has no lookup.")
        return lookup.look_up(self._config, self._config.lookup, request, answer)

    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook | None:
        assert self._config.receipts
        return webhooks.read(self._config.receipts, headers, body)

    def judge_webhook(self, webhook: Webhook, request: Request) -> Found | None:
        assert self._config.receipts
        return webhooks.judge(self._config.receipts, webhook, request)

    def describe(self, *, operation_id: str, action: str, arguments: Arguments) -> Description:
        return Description(
            how_to_find_out=f"Look for it at {self._host}, or ask whoever runs that service to search its log for",
            reference=operation_id,
            sent=labelled(arguments),
        )

    def probe(self, deadline: float) -> Probe:
        return probing.probe(self._config, deadline)

    def tool(self, action: str) -> Tool:
        plain = self.plain_tool(action)
        how = f'A value {{"{_ARTIFACT}": NAME}} is replaced by that artifact\'s text.'
        return replace(plain, description=f"{plain.description} {how}")

    def plain_tool(self, action: str) -> Tool:
        config = self._config
        meanings = {
            config.resource_field: "Whom or what the request is for",
            config.amount_field: 'The amount of money, such as "120.00"',
            config.currency_field: 'A currency code, such as "USD"',
        }
        meanings |= {path: "Identifies the request" for path in config.key_fields or [] if path not in meanings}
        properties = {
            path.partition(".")[0]: {
                "type": "object" if "." in path else "string",
                "description": f"{path}: {meaning}" if "." in path else meaning,
            }
            for path, meaning in meanings.items()
            if path
        }
        how = "The arguments are its JSON body, and may have more fields."
        description = f"{config.description or 'Send a request to a web service.'} {how}"
        return Tool(description, properties, required=tuple(properties))

    def fill_in(self, action: str, arguments: Arguments, read: ReadArtifact) -> Arguments:
        return {name: _filled(value, read) for name, value in arguments.items()}

    def identify(self, action: str, arguments: Arguments) -> object:
        config = self._config
        if config.key_fields:
            values = [require(arguments, path) for path in config.key_fields]
            return [
                value.strip() if isinstance(value, str) else exact_json.dumps(value, sort_keys=True) for value in values
            ]
        money_fields = config.amount_field, config.currency_field
        money = config.money(arguments)  # "120", "120.00" and 120.0 are one amount
        rest = {name: arguments[name] for name in arguments if name not in money_fields}
        return [rest, money and [str(money.amount.normalize()), money.currency]]

    def list_effects(self, since: datetime, until: datetime, deadline: float) -> Iterator[Effect]:
        assert self._config.listing
        return listing.list_effects(self._config, self._config.listing, since, until, deadline)

    def check_source(self, path: str) -> None:
        fetching.target(self._config, path)

    def fetch(self, path: str, deadline: float) -> bytes | Unreadable:
        return fetching.fetch(self._config, path, deadline)

    def _check(self, operation_id: str, arguments: Arguments) -> tuple[tuple[str, ...], Money | None]:
        """Raises `Invalid` unless the arguments have all that the settings ask of them."""
        scope = {"operation_id": operation_id, "arguments": arguments}
        self._config.url.render(scope)
        if self._config.lookup:
            lookup.check_arguments(self._config.lookup, scope)
        if self._config.receipts:
            lookup.check_verdicts(self._config.receipts, scope)
        return self._config.resources(arguments), self._config.money(arguments)


def _filled(value: Any, read: ReadArtifact) -> Any:
    if isinstance(value, str) and (quoted := _QUOTED_ARTIFACT.fullmatch(value)):
        return read(quoted[1])
    if isinstance(value, list):
        return [_filled(each, read) for each in value]
    if not isinstance(value, dict):
        return value
    if list(value) == [_ARTIFACT]:
        return read(str(value[_ARTIFACT]))
    return {name: _filled(each, read) for name, each in value.items()}
