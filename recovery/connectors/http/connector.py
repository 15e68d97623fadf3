import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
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
from recovery.connectors.coercion import unquoted
from recovery.connectors.http import fetching, listing, lookup, probing, records, transport, webhooks
from recovery.connectors.http.conditions import placeholders_in
from recovery.connectors.http.config import read_config
from recovery.connectors.http.placeholders import replaced, require, resolve
from recovery.connectors.identity import Identity, Likeness, Scope, canonical, folded
from recovery.connectors.results import CannotTell, Effect, Found, LookupResult, NotSent, Probe, SendResult, Unreadable
from recovery.connectors.wording import brief, labelled, listed

_IDENTITY_FORMAT = 2  # raise it when `identify` changes, so that stored identities are worked out again
_ARTIFACT = "$artifact"
# As a model writes it where it expects a string.
_QUOTED_ARTIFACT = re.compile(r'\{\s*"\$artifact"\s*:\s*"([^"]+)"\s*\}')


class HttpConnector(Connector):
    actions = ("send",)

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = settings = read_config(config)
        self.secrets = settings.secrets
        self.identity_settings = [settings.key_fields, settings.amount_field, settings.currency_field, _IDENTITY_FORMAT]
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
            names_resources=settings.resource_field is not None,
        )

    def prepare(self, *, operation_id: str, action: str, arguments: Arguments) -> Prepared:
        resources, money = self._check(operation_id, arguments)
        return Prepared(
            content=exact_json.dumps(self._marked(operation_id, arguments)).encode(),
            resources=resources,
            summary=f"Action for {listed(resources)}" if resources else "Action at a web service",
            money=money,
            incoming=self._config.incoming,
        )

    def send(self, request: Request, last_check: LastCheck) -> SendResult:
        try:
            self._check(request.operation_id, request.arguments)
        except Invalid as error:
            summary = f"The destination's settings have changed and no longer fit this action: {brief(str(error))}."
            return NotSent(summary, needs_person=True)
        return transport.send(self._config, request, last_check)

    def look_up(self, request: Request, answer: bytes | None) -> LookupResult:
        if self._config.lookup is None:
            return CannotTell("Capyweb cannot check this by itself.")
        return lookup.look_up(self._config, self._config.lookup, request, answer)

    def match_key(self, request: Request) -> str:
        return lookup.match_key(self._config, request)

    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook | None:
        assert self._config.receipts
        return webhooks.read(self._config.receipts, headers, body)

    def judge_webhook(self, webhook: Webhook, request: Request) -> Found | None:
        assert self._config.receipts
        return webhooks.judge(self._config.receipts, webhook, self._config.scope(request))

    def describe(self, *, operation_id: str, action: str, arguments: Arguments) -> Description:
        with suppress(Invalid):  # the marker may have been set up since, in a field that has no room for it
            arguments = self._marked(operation_id, arguments)
        return Description(
            how_to_find_out="Look for it in that service's own records, or ask whoever runs it to search its log for",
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
        # Other fields are free-form, so text there that looks like JSON may be meant as text.
        nested = {name for name, schema in self.plain_tool(action).properties.items() if schema["type"] == "object"}
        return {name: _filled(unquoted(value) if name in nested else value, read) for name, value in arguments.items()}

    def identify(self, action: str, arguments: Arguments) -> Identity:
        key_fields, is_safe = self._config.key_fields, self._config.repeats == "safe"
        if not key_fields:
            return Identity(canonical(self._with_plain_money(arguments)), Scope.ARGUMENTS, is_safe)
        values = canonical(folded([require(self._with_plain_money(arguments), path) for path in key_fields]))
        for path in (path for path, value in zip(key_fields, values, strict=True) if value in ("", None)):
            raise Invalid("identifies the request, so it must not be empty", field=path)
        return Identity(values, Scope.OWNER, is_safe)

    def compare(self, action: str, ours: Arguments, theirs: Arguments, their_record: Callable[[], bytes]) -> Likeness:
        ours, theirs = self._with_plain_money(ours), self._with_plain_money(theirs)
        for path in self._config.key_fields or ():
            if canonical(require(ours, path)) != canonical(require(theirs, path)):
                return Likeness.UNCERTAIN  # "inv-7" is "INV-7" to most services, and another id to some
        return super().compare(action, ours, theirs, their_record)

    def list_effects(self, since: datetime, until: datetime, deadline: float) -> Iterator[Effect]:
        assert self._config.listing
        return listing.list_effects(self._config, self._config.listing, since, until, deadline)

    def check_source(self, path: str) -> None:
        fetching.target(self._config, path)

    def fetch(self, path: str, deadline: float) -> bytes | Unreadable:
        return fetching.fetch(self._config, path, deadline)

    def _check(self, operation_id: str, arguments: Arguments) -> tuple[tuple[str, ...], Money | None]:
        """Raises `Invalid` unless the arguments have all that the settings ask of them."""
        config = self._config
        scope = {"operation_id": operation_id, "arguments": self._marked(operation_id, arguments)}
        config.url.render(scope)
        for name in placeholders_in(config.success) + placeholders_in(config.failure):
            resolve(name, scope)
        if config.lookup:
            lookup.check_arguments(config.lookup, scope)
        if config.receipts:
            records.check_verdicts(config.receipts, scope)
        return config.resources(arguments), config.money(arguments)

    def _marked(self, operation_id: str, arguments: Arguments) -> dict[str, Any]:
        return self._config.marker.put(arguments, operation_id) if self._config.marker else dict(arguments)

    def _with_plain_money(self, arguments: Arguments) -> Arguments:
        """With one spelling of the sum: "120.00" in "usd" is 120 in "USD"."""
        config, plain = self._config, arguments
        with suppress(Invalid):
            if money := config.money(arguments):
                for path, value in (config.amount_field, money.amount), (config.currency_field, money.currency):
                    plain = replaced(plain, path.split("."), value) if path else plain
        return plain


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
