"""The settings of an HTTP destination."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator

from ledger import exact_json
from ledger.errors import Invalid, inside
from ledger.inputs import Input, Line, parse
from recovery.connectors.base import Request
from recovery.connectors.fields import Certificate, Settle, Timeout, Window, from_base64
from recovery.connectors.http.conditions import Conditions, Path, placeholders_in
from recovery.connectors.http.listing_config import Listing
from recovery.connectors.http.marker import Marker
from recovery.connectors.http.placeholders import Scope, is_an_id, is_from_answer
from recovery.connectors.http.urls import UrlTemplate
from recovery.connectors.reach import Reach

_OUR_HEADERS = {
    "accept-encoding",
    "capyweb-operation",
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "host",
    "transfer-encoding",
    "upgrade",
}


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}", name):
        raise ValueError("must be the name of an HTTP header")
    if name.lower() in _OUR_HEADERS:
        raise ValueError("is a header that Capyweb controls")
    return name


def _header_value(value: str) -> str:
    if not re.fullmatch(r"[ -~]{1,8000}", value) or value != value.strip():
        raise ValueError("must be 1 to 8,000 printable ASCII characters, with no space at either end")
    return value


def _signing_secret(secret: str) -> str:
    with suppress(ValueError):
        if secret.startswith("whsec_") and 24 <= len(from_base64(secret.removeprefix("whsec_"))) <= 64:
            return secret
    raise ValueError("must be whsec_, and then 24 to 64 bytes in base64")


Url = Annotated[UrlTemplate, PlainValidator(UrlTemplate.parse)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
Headers = dict[HeaderName, Annotated[str, AfterValidator(_header_value)]]


class Idempotency(Input):
    header: HeaderName
    window_seconds: Window


class Query(Input):
    """Where to ask, and how to find this operation's record in the reply."""

    url: Url
    records: Path | None = None
    match: Conditions = {}
    complete: Conditions | None = None

    @property
    def placeholders(self) -> list[str]:
        return self.url.placeholders + placeholders_in(self.match) + placeholders_in(self.complete or {})

    @property
    def needs_answer(self) -> bool:
        return any(map(is_from_answer, self.placeholders))

    @property
    def pins_the_operation(self) -> bool:
        """Its path or its match holds an id, so whatever it finds is the operation's. A query string may be ignored."""
        return any(map(is_an_id, self.url.path_placeholders + placeholders_in(self.match)))

    @property
    def matches_arguments(self) -> bool:
        return not all(map(is_an_id, placeholders_in(self.match)))


class Verdicts(Input):
    """What a record of the operation means."""

    expect: Conditions = {}
    pending: Conditions = {}
    reversed: Conditions = {}

    @property
    def verdicts(self) -> dict[str, Conditions]:
        return {"expect": self.expect, "pending": self.pending, "reversed": self.reversed}


class Lookup(Query, Verdicts):
    fallback: Query | None = None
    settle_seconds: Settle | None = None
    reversible_seconds: Window | None = None
    secret_headers: Headers | None = Field(default=None, repr=False)

    @property
    def queries(self) -> list[Query]:
        return [self, self.fallback] if self.fallback else [self]


class Receipts(Verdicts):
    """The webhooks that the API sends back."""

    secret: Annotated[str, AfterValidator(_signing_secret)] = Field(repr=False)
    operation_field: Path = "operation_id"
    reference_field: Path | None = None
    applied: Conditions = {"status": ["applied"]}
    pending: Conditions = {"status": ["pending"]}
    reversed: Conditions = {"status": ["reversed"]}

    @property
    def verdicts(self) -> dict[str, Conditions]:
        return super().verdicts | {"applied": self.applied}


class Config(Reach):
    url: Url
    method: Literal["POST", "PUT", "PATCH", "DELETE"] = "POST"
    timeout_seconds: Timeout = timedelta(seconds=30)
    headers: Headers = {}
    secret_headers: Headers = Field(default={}, repr=False)
    ca_certificate: Certificate | None = None
    account: Line | None = None
    incoming: bool = False
    reference_field: Path = "id"
    success: Conditions = {}
    failure: Conditions = {}
    marker: Marker | None = None
    query: list[Line] | None = Field(default=None, max_length=1000)
    body_field: Line | None = None
    encoding: Literal["json", "form"] = "json"
    idempotency: Idempotency | None = None
    lookup: Lookup | None = None
    receipts: Receipts | None = None
    source_url: Url | None = None
    listing: Listing | None = None

    @property
    def path_fields(self) -> frozenset[str]:
        """The arguments that are in the address alone."""
        return frozenset()

    @property
    def has_body(self) -> bool:
        return True

    @property
    def sends_all_as_json(self) -> bool:
        return not (self.path_fields or self.query or self.body_field or self.encoding != "json")

    def scope(self, request: Request) -> Scope:
        """What a reply or a record is compared with: the arguments as they were sent, with any marker."""
        arguments = exact_json.loads(request.content) if self.marker and request.content else request.arguments
        return {"operation_id": request.operation_id, "arguments": arguments}

    @property
    def query_without_id(self) -> Query | None:
        """The query that follows a lost answer, if neither it nor a marker names the operation."""
        query = self.lookup.queries[-1] if self.lookup and not self.marker else None
        return query if query and not any(map(is_an_id, query.placeholders)) else None

    @property
    def query_by_content(self) -> Query | None:
        """That query, if it finds exact matches. What it finds otherwise are mere search hits."""
        if (query := self.query_without_id) is None:
            return None
        names_one_record = not query.records and query.url.path_placeholders == query.url.placeholders
        return query if query.matches_arguments or names_one_record else None

    @property
    def lookup_secret_headers(self) -> Headers:
        if self.lookup is None:
            return {}
        if self.lookup.secret_headers is not None:
            return self.lookup.secret_headers
        return self.secret_headers if self.lookup.url.origin == self.url.origin else {}

    @property
    def urls(self) -> list[UrlTemplate]:
        return [self.url, *(query.url for query in (self.lookup.queries if self.lookup else []))]

    @property
    def secrets(self) -> tuple[str, ...]:
        values = [*self.secret_headers.values(), *self.lookup_secret_headers.values()]
        bare = [value.split()[-1] for value in values]  # an error message quotes the token without its "Bearer"
        if self.receipts:
            bare.append(self.receipts.secret.removeprefix("whsec_"))
        urls = [*self.urls, self.source_url] if self.source_url else self.urls
        urls = [*urls, self.listing.url] if self.listing else urls
        return tuple(dict.fromkeys([*values, *bare, *(token for url in urls for token in url.tokens)]))

    @property
    def identity(self) -> str:
        """All that may select whose records a request reaches. Plain headers count: one may name a tenant."""
        credentials = self.account or [_folded(self.secret_headers), _folded(self.lookup_secret_headers)]
        key_header = self.idempotency.header.lower() if self.idempotency else None
        parts = [self.method, [*map(str, self.urls)], key_header, _folded(self.headers), credentials]
        layout = [sorted(self.path_fields), self.query, self.body_field, self.encoding]
        return exact_json.digest(parts if self.sends_all_as_json else [*parts, layout])


def read_config(data: Mapping[str, Any], shape: type[Config] = Config) -> Config:
    config = parse(shape, data)
    if any(map(is_from_answer, config.url.placeholders)):
        raise Invalid("cannot use {answer.NAME}: only a lookup has an answer", field="url")
    source = config.source_url
    if source and (source.origin != config.url.origin or source.placeholders != ["arguments.path"]):
        raise Invalid("must have the scheme, host and port of url, and hold {arguments.path} once", field="source_url")
    config.check_money()
    _check_headers(config)
    _check_conditions({"success": config.success, "failure": config.failure})
    if config.marker:
        _check_marker(config, config.marker)
    if config.lookup:
        with inside("lookup"):
            _check_lookup(config.lookup, has_marker=config.marker is not None)
    if config.receipts:
        with inside("receipts"):
            _check_conditions(config.receipts.verdicts)
    if config.listing:
        with inside("listing"):
            config.listing.check(config.url.origin, has_currency=config.currency is not None)
    return config


def _check_headers(config: Config) -> None:
    plain = [(f"headers.{name}", name) for name in config.headers]
    sending = [(f"secret_headers.{name}", name) for name in config.secret_headers]
    if config.idempotency:
        sending.append(("idempotency.header", config.idempotency.header))
    looking = [(f"lookup.secret_headers.{name}", name) for name in config.lookup_secret_headers]
    for request in plain + sending, plain + looking:
        seen = set()
        for field, name in request:
            if name.lower() in seen:
                raise Invalid("names a header that is already set", field=field)
            seen.add(name.lower())


def _check_marker(config: Config, marker: Marker) -> None:
    in_url = [name.removeprefix("arguments.") for name in config.url.placeholders]
    judged = [*config.resource_fields, config.amount_field, config.currency_field, *(config.key_fields or ()), *in_url]
    if any(f"{marker.field}.".startswith(f"{path}.") for path in judged if path):
        why = "must be a field of free text, and not one that the url, a grant or key_fields relies on"
        raise Invalid(why, field="marker.field")


def _check_conditions(by_field: Mapping[str, Conditions]) -> None:
    for field, conditions in by_field.items():
        if any(map(is_from_answer, placeholders_in(conditions))):
            raise Invalid("cannot use {answer.NAME}: only a lookup's url and match can", field=field)


def _check_lookup(lookup: Lookup, *, has_marker: bool) -> None:
    _check_query(lookup, has_marker)
    _check_conditions(lookup.verdicts)
    if lookup.reversible_seconds and not lookup.reversed:
        raise Invalid("is required with reversible_seconds, to tell a reversal by", field="reversed")
    if lookup.fallback is None:
        return
    with inside("fallback"):
        if not lookup.needs_answer:
            raise Invalid("would never be used, because the lookup does not need {answer.NAME}")
        if lookup.fallback.needs_answer:
            raise Invalid("is for when there is no answer, so it cannot use {answer.NAME}")
        if lookup.fallback.url.origin != lookup.url.origin:
            raise Invalid("must have the same scheme, host and port as the lookup's url", field="url")
        _check_query(lookup.fallback, has_marker)


def _check_query(query: Query, has_marker: bool) -> None:
    if not (query.url.placeholders or placeholders_in(query.match) or has_marker):
        raise Invalid("needs a placeholder, here or in match, unless the destination sends a marker", field="url")


def _folded(headers: Headers) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}
