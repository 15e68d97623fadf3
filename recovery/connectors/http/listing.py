"""Reads the API's whole list for a period. A list cut short would show effects as missing, so every doubt fails it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import quote, urljoin

from ledger import exact_json
from ledger.errors import Invalid
from ledger.money import Money, parse_amount, parse_currency
from recovery.connectors.http.conditions import unmet
from recovery.connectors.http.config import Config
from recovery.connectors.http.exchange import Exchange, NoReply, Reply
from recovery.connectors.http.listing_config import Listing
from recovery.connectors.http.lookup import shows_more
from recovery.connectors.http.placeholders import pick
from recovery.connectors.http.urls import UrlTemplate
from recovery.connectors.results import Effect, Unlisted
from recovery.connectors.units import in_major_units

_NEXT_LINK = re.compile(r'<([^<>]*)>[^<]*?rel\s*=\s*+"?[^";,=]*\bnext\b', re.IGNORECASE)
_SECOND = timedelta(seconds=1)
_MILLISECONDS_FROM = 10**11  # as seconds, that is the year 5138


def list_effects(
    config: Config, listing: Listing, since: datetime, until: datetime, deadline: float
) -> Iterator[Effect]:
    # APIs differ on whether a bound is included, so each is asked for a second wider.
    bounds = {listing.since_parameter: since - _SECOND, listing.until_parameter: until + _SECOND}
    start = _with(listing.url.render({}), {name: _written(at, listing) for name, at in bounds.items() if name})
    target: str | None = start
    seen: set[str] = set()
    asked: set[str] = set()
    while target:
        asked.add(target)
        reply, document = _page(config, listing, target, deadline)
        held = pick(document, listing.records) if listing.records else document
        if not isinstance(held, list) or not all(isinstance(each, dict) for each in held):
            raise Unlisted(f"The destination's reply has no list of records{_at(listing.records)}.")
        effects = [_effect(config, listing, record) for record in held]
        fresh = {each.reference: each for each in effects if each.reference not in seen}
        seen.update(fresh)
        yield from (each for each in fresh.values() if since <= each.at < until)

        # The first request has no number, so that no page is skipped whether they are counted from 0 or from 1.
        may_repeat = listing.paging == "page" and len(asked) == 2
        if effects and not fresh and not may_repeat:
            raise Unlisted("The destination gave the same page twice. Check how its list is paged.")
        place = {"page": len(asked), "offset": len(seen), "after": effects[-1].reference if effects else ""}
        if listing.paging in place:
            target = _with(start, {listing.page_parameter or "": str(place[listing.paging])}) if effects else None
        else:
            target = _named_next(listing, start, target, reply, document)
        if target in asked:
            raise Unlisted("The destination's pages go round in a circle.")


def _page(config: Config, listing: Listing, target: str, deadline: float) -> tuple[Reply, Any]:
    exchange = Exchange(
        listing.url.origin, "GET", target, config.headers | config.secret_headers | {"Cache-Control": "no-cache"}
    )
    try:
        reply = exchange.ask(deadline=deadline, ca_certificate=config.ca_certificate)
    except NoReply as why:
        raise Unlisted(f"The destination's list could not be read: {why}.") from None
    if reply.status != 200:
        raise Unlisted(f"Asked for its list, the destination answered {reply}.")
    if reply.broken or reply.too_large:
        raise Unlisted(f"A page of the destination's list {'is too large' if reply.too_large else 'broke off'}.")
    try:
        return reply, exact_json.loads(reply.body)
    except Invalid:
        raise Unlisted("A page of the destination's list is not JSON.") from None


def _named_next(listing: Listing, start: str, target: str, reply: Reply, document: Any) -> str | None:
    """The page that this one points to, by a cursor or a link."""
    link = _NEXT_LINK.search(reply.headers.get("link", ""))
    named = pick(document, listing.next_field) if listing.next_field else link and link[1]
    if listing.paging == "none" or not (text := _text(named)):
        if shows_more(reply, document):
            raise Unlisted("The destination's list has more pages, and the settings do not lead to them.")
        return None
    if listing.paging == "cursor":
        return _with(start, {listing.page_parameter or "": text})
    origin = listing.url.origin
    with suppress(ValueError, Invalid):
        url = UrlTemplate.parse(urljoin(f"{origin.scheme}://{origin.authority}{target}", text))
        if url.origin == origin:  # the request carries the credentials
            return url.render({})
    raise Unlisted("The link to the list's next page leads to another server, or is no address.")


def _effect(config: Config, listing: Listing, record: dict[str, Any]) -> Effect:
    if not (reference := _text(pick(record, listing.id_field))):
        raise Unlisted(f"A record in the destination's list has no id{_at(listing.id_field)}.")
    is_reversed, is_pending = (each and not unmet(each, record, {}) for each in (listing.reversed, listing.pending))
    return Effect(
        reference=reference,
        operation_id=_text(pick(record, listing.operation_field)) or None,
        at=_moment(pick(record, listing.time_field), listing.time_field),
        money=_money(config, listing, record),
        incoming=config.incoming,
        status="reversed" if is_reversed else "pending" if is_pending else "applied",
        summary="",
    )


def _money(config: Config, listing: Listing, record: dict[str, Any]) -> Money | None:
    if listing.amount_field is None:
        return None
    written = _text(pick(record, listing.amount_field)).removeprefix("-")
    if re.fullmatch(r"0+(\.0+)?", written):
        return None
    try:
        currency = pick(record, listing.currency_field) if listing.currency_field else config.currency
        return in_major_units(parse_amount(written), parse_currency(currency), config.amount_unit)
    except Invalid:
        where = f"{_at(listing.amount_field)}, or no currency code{_at(listing.currency_field)}"
        raise Unlisted(f"A record in the destination's list has no amount{where}.") from None


def _moment(value: Any, path: str) -> datetime:
    text = _text(value)
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"[0-9]{9,13}(\.[0-9]+)?", text):
            return datetime.fromtimestamp(float(text) / (1000 if float(text) >= _MILLISECONDS_FROM else 1), UTC)
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment
    raise Unlisted(f"A record in the destination's list has no Unix time, or ISO 8601 time with a zone,{_at(path)}.")


def _written(moment: datetime, listing: Listing) -> str:
    return str(int(moment.timestamp())) if listing.unix_time else f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _with(target: str, parameters: Mapping[str, str]) -> str:
    added = "&".join(f"{quote(name, safe='[]')}={quote(value, safe='')}" for name, value in parameters.items())
    return f"{target}{'&' if '?' in target else '?'}{added}" if added else target


def _text(value: Any) -> str:
    return str(value).strip() if isinstance(value, str | int | Decimal) and not isinstance(value, bool) else ""


def _at(path: str | None) -> str:
    return f" in {path}" if path else ""
