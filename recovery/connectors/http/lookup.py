"""Asks the API whether it holds an operation. A wrong "absent" sends twice, so every doubt is "cannot tell"."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors.base import Request
from recovery.connectors.http.conditions import placeholders_in, unmet
from recovery.connectors.http.config import Config, Lookup, Query, Verdicts
from recovery.connectors.http.exchange import Exchange, NoReply, Reply
from recovery.connectors.http.placeholders import MISSING, Scope, is_from_answer, pick, resolve
from recovery.connectors.http.urls import encode
from recovery.connectors.results import Absent, CannotTell, Found, LookupResult, best_of
from recovery.connectors.wording import listed

_NEXT_LINK = re.compile(r'rel\s*=\s*"?[^";,]*\bnext\b', re.IGNORECASE)
_NEXT_FIELD = re.compile(r"has_?more|(@odata\.)?next_?(page|cursor|link|url|token|page_?token)?", re.IGNORECASE)


def check_arguments(lookup: Lookup, scope: Scope) -> None:
    """Raises `Invalid` if the lookup could never be made for these arguments."""
    check_verdicts(lookup, scope)
    for query in lookup.queries:
        for name in query.url.placeholders:
            if not is_from_answer(name):
                encode(name, scope)
        for name in query.placeholders:
            if not is_from_answer(name):
                resolve(name, scope)


def check_verdicts(settings: Verdicts, scope: Scope) -> None:
    """Raises `Invalid` if a record could never be compared with these arguments."""
    for conditions in settings.verdicts.values():
        for name in placeholders_in(conditions):
            resolve(name, scope)


def look_up(config: Config, lookup: Lookup, request: Request, answer: bytes | None) -> LookupResult:
    scope = {"operation_id": request.operation_id, "arguments": request.arguments, "answer": read_json(answer or b"")}
    try:
        check_arguments(lookup, scope)
    except Invalid:
        return CannotTell("The lookup's settings have changed, and no longer fit this operation.")
    query = next((query for query in lookup.queries if _can_ask(query, scope)), None)
    if query is None:
        return CannotTell("The lookup needs an id from the destination's answer, and none was saved.")

    headers = config.headers | config.lookup_secret_headers | {"Cache-Control": "no-cache"}
    exchange = Exchange(query.url.origin, "GET", query.url.render(scope), headers)
    try:
        reply = exchange.ask(deadline=request.deadline, ca_certificate=config.ca_certificate)
    except NoReply as why:
        return CannotTell(f"The destination could not be asked: {why}.", failed=True)

    if reply.broken:
        return CannotTell("The destination's reply to the lookup broke off.", failed=True)
    if reply.status == 200:
        return _read(lookup, query, reply, scope, config.reference_field)
    # A search that finds nothing gives an empty list. Its 404 means that the search itself is not there.
    if reply.status == 404 and not (query.records and query.url.has_fixed_path):
        return _miss(lookup)
    return CannotTell(f"The destination answered the lookup with {reply}.", failed=True)


def _can_ask(query: Query, scope: Scope) -> bool:
    with suppress(Invalid):
        query.url.render(scope)
        return all(resolve(name, scope) is not None for name in query.placeholders if is_from_answer(name))
    return False


def _read(lookup: Lookup, query: Query, reply: Reply, scope: Scope, reference_field: str) -> LookupResult:
    document = MISSING if reply.too_large else read_json(reply.body)
    if not (query.records or query.match or query.complete is not None or any(lookup.verdicts.values())):
        if document == []:
            return CannotTell("The destination answered with an empty list, and the lookup is not set up to read one.")
        reference = reference_in(document, reference_field)
        return Found("applied", "The destination has a record of it.", reply.body, reference=reference)

    held = pick(document, query.records) if query.records else document
    candidates = held if isinstance(held, list) else [held]
    if not all(isinstance(candidate, dict) for candidate in candidates):
        return CannotTell("The destination's reply to the lookup is not in the expected form.", failed=True)
    if ours := [candidate for candidate in candidates if not unmet(query.match, candidate, scope)]:
        return best_of([judge(lookup, record, scope, reference_field=reference_field) for record in ours])

    if not isinstance(held, list):
        return CannotTell("The destination answered with a record that is not this one.")
    if held and (unseen := [path for path in query.match if all(pick(each, path) is MISSING for each in held)]):
        return CannotTell(f"None of the destination's records has {listed(unseen)}, so they cannot be compared.")
    if not _is_whole_list(query, reply, document, scope, is_empty=not held):
        return CannotTell("It is not in the destination's list, but that list may be only one page of several.")
    return _miss(lookup)


def shows_more(reply: Reply, document: Any) -> bool:
    """The reply has one of the usual signs of a next page."""
    fields = document.items() if isinstance(document, dict) else ()
    has_field = any(value and _NEXT_FIELD.fullmatch(key) for key, value in fields)
    return has_field or bool(_NEXT_LINK.search(reply.headers.get("link", "")))


def _is_whole_list(query: Query, reply: Reply, document: Any, scope: Scope, *, is_empty: bool) -> bool:
    """Most APIs page without being asked, so a list with entries is whole only if `complete` says how to tell."""
    if shows_more(reply, document):
        return False
    return is_empty if query.complete is None else not unmet(query.complete, document, scope)


def judge(verdicts: Verdicts, record: Mapping[str, Any], scope: Scope, *, reference_field: str | None) -> Found:
    """Takes a record that is known to be the operation's."""
    body = exact_json.dumps(record).encode()  # the rest of a list is other people's business
    found = partial(Found, body=body, reference=reference_in(record, reference_field))
    if verdicts.reversed and not unmet(verdicts.reversed, record, scope):
        return found("reversed", "The destination's record shows that it failed or was undone.")
    if verdicts.pending and not unmet(verdicts.pending, record, scope):
        return found("pending", "The destination has a record of it, and is still working on it.")
    if differing := unmet(verdicts.expect, record, scope):
        return found("different", f"The destination has a record of it, which differs in {listed(differing)}.")
    return found("applied", "The destination has a record of it.")


def reference_in(record: Any, field: str | None) -> str:
    value = pick(record, field) if field else None
    return str(value) if isinstance(value, str | int) and not isinstance(value, bool) else ""


def _miss(lookup: Lookup) -> LookupResult:
    if lookup.settle_seconds is None:
        return CannotTell("The destination shows no record of it, which proves nothing: its lookup may lag behind.")
    return Absent("The destination has no record of it.")


def read_json(body: bytes) -> Any:
    try:
        return exact_json.loads(body)
    except Invalid:
        return MISSING
