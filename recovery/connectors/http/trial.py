"""Tries a lookup on a sample, as it would be made for an operation. It makes only the lookup's GET requests."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ledger import exact_json
from recovery.connectors.base import Arguments, Connector, Request
from recovery.connectors.http.config import Config, Query
from recovery.connectors.http.exchange import Exchange, NoReply, Reply
from recovery.connectors.results import Found, Lookalikes, LookupResult


@dataclass(frozen=True)
class Sample:
    arguments: Arguments
    operation_id: str
    """Empty for an operation that was never sent."""
    answer: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Trial:
    operation_id: str
    lost: LookupResult
    """What the lookup gives without an answer."""
    reply: Reply | None
    """What the API says to that lookup, where `lost` holds no record to show."""
    finds_the_unsent: bool
    answered: LookupResult | None
    """What the lookup gives with the sample's answer, if it has one."""


def try_lookup(connector: Connector, config: Config, sample: Sample, deadline: float) -> Trial:
    """Raises `Invalid` if the destination would not take the sample's arguments."""
    assert config.lookup
    unsent = _request(connector, str(uuid.uuid4()), sample.arguments, deadline)
    request = _request(connector, sample.operation_id, sample.arguments, deadline) if sample.operation_id else unsent
    lost = connector.look_up(request, None)
    control = connector.look_up(unsent, None) if request is not unsent and isinstance(lost, Found) else lost
    answered = connector.look_up(request, exact_json.dumps(sample.answer).encode()) if sample.answer else None
    query = config.lookup.queries[-1]
    has_records = isinstance(lost, Found) or (isinstance(lost, Lookalikes) and bool(lost.records))
    return Trial(
        operation_id=request.operation_id,
        lost=lost,
        reply=None if has_records or query.needs_answer else _reply(config, query, request),
        finds_the_unsent=isinstance(control, Found),
        answered=answered,
    )


def _request(connector: Connector, operation_id: str, arguments: Arguments, deadline: float) -> Request:
    content = connector.prepare(operation_id=operation_id, action="send", arguments=arguments).content
    return Request(operation_id=operation_id, action="send", arguments=arguments, content=content, deadline=deadline)


def _reply(config: Config, query: Query, request: Request) -> Reply | None:
    """Asks again, because a lookup's result keeps nothing of other people's records."""
    headers = config.headers | config.lookup_secret_headers
    exchange = Exchange(query.url.origin, "GET", query.url.render(config.scope(request)), headers)
    try:
        return exchange.ask(deadline=request.deadline, ca_certificate=config.ca_certificate)
    except NoReply:
        return None
