"""Asks the API whether it holds an operation.

A wrong "absent" sends twice, and a wrong "found" reports what never happened, so every doubt is "cannot tell". Only
a record that names the operation is found here. One that merely matches its content is handed on as a look-alike.
"""

import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors.base import Request
from recovery.connectors.http import records
from recovery.connectors.http.conditions import nearly_met, placeholders_in, unmet
from recovery.connectors.http.config import Config, Lookup, Query
from recovery.connectors.http.exchange import Exchange, NoReply, Reply
from recovery.connectors.http.placeholders import MISSING, PLACEHOLDER, Scope, is_an_id, is_from_answer, pick, resolve
from recovery.connectors.http.records import Record
from recovery.connectors.http.urls import UrlTemplate, encode
from recovery.connectors.identity import canonical, same
from recovery.connectors.results import Absent, CannotTell, Found, Lookalikes, LookupResult, best_of
from recovery.connectors.wording import listed

_HOW_TO_MEND = "Give the lookup a match, or have the destination send a marker."
FLAW = f"Its lookup is only a search, so after a lost answer finding something proves nothing. {_HOW_TO_MEND}"
_NEXT_LINK = re.compile(r'rel\s*=\s*+"?[^";,=]*\bnext\b', re.IGNORECASE)
_NEXT_FIELD = re.compile(r"has_?more|(@odata\.)?next_?(page|cursor|link|url|token|page_?token)?", re.IGNORECASE)
_NOT_THIS_ONE = CannotTell("The destination answered with a record that is not this one.")
_NO_SUCH_LIST = (
    "The destination answered 404 where an empty list was to be expected. Check the lookup's address, and that the "
    "key may see the list."
)
_FAILED = "The destination has a record of it, which does not read as a success."
SAME_FOR_ANY_ID = CannotTell("The destination gives the same reply for an id that was never sent, so it is no record.")
_NEAR_MATCH = CannotTell("A record matches but for case or spacing, which the destination may have changed.")
_WITH_A_DIGIT = re.compile(rb"(?<![\w-])(?=[a-zA-Z_-]*+\d)[\w-]++")  # ids and times, which differ in each reply
_SEARCH_HIT = CannotTell(f"The search finds something, but nothing shows that it is this one. {_HOW_TO_MEND}")


class _Unanswered(Exception):
    """The message is a sentence for the founder."""


def check_arguments(lookup: Lookup, scope: Scope) -> None:
    """Raises `Invalid` if the lookup could never be made for these arguments."""
    records.check_verdicts(lookup, scope)
    for query in lookup.queries:
        for name in query.url.placeholders:
            if not is_from_answer(name):
                encode(name, scope)
        for name in query.placeholders:
            if not is_from_answer(name):
                resolve(name, scope)


def match_key(config: Config, request: Request) -> str:
    """Equal for two operations that would take the same records for their own."""
    assert config.lookup
    query, scope = config.lookup.queries[-1], config.scope(request)
    values = [pick(scope, name) for name in query.url.path_placeholders + placeholders_in(query.match)]
    known = canonical([None if value is MISSING else value for value in values])
    return exact_json.digest([str(query.url), query.records, query.match, config.reference_field, known])


def look_up(config: Config, lookup: Lookup, request: Request, answer: bytes | None) -> LookupResult:
    scope = {**config.scope(request), "answer": records.read_json(answer or b"")}
    try:
        check_arguments(lookup, scope)
    except Invalid:
        return CannotTell("The lookup's settings have changed, and no longer fit this action.")
    query = next((query for query in lookup.queries if _can_ask(query, scope)), None)
    if query is None:
        return CannotTell("The lookup needs an id from the destination's answer, and none was saved.")
    try:
        result = _Search(config, lookup, query, scope, request.deadline).result()
    except _Unanswered as why:
        return CannotTell(str(why), failed=True)
    if isinstance(result, Absent) and config.marker and request.operation_id.encode() not in request.content:
        return CannotTell("It was sent before the destination had a marker, so not finding it proves nothing.")
    return result


def shows_more(reply: Reply, document: Any) -> bool:
    """The reply has one of the usual signs of a next page."""
    fields = document.items() if isinstance(document, dict) else ()
    has_field = any(value and _NEXT_FIELD.fullmatch(key) for key, value in fields)
    return has_field or bool(_NEXT_LINK.search(reply.headers.get("link", "")))


def _can_ask(query: Query, scope: Scope) -> bool:
    with suppress(Invalid):
        query.url.render(scope)
        return all(resolve(name, scope) is not None for name in query.placeholders if is_from_answer(name))
    return False


@dataclass
class _Search:
    """One query, and the reading of its reply."""

    config: Config
    lookup: Lookup
    query: Query
    scope: Scope
    deadline: float

    def result(self) -> LookupResult:
        if self._reply.status == 404 and not self._is_a_search:
            return Lookalikes((), self._miss(), is_whole=True) if self._is_by_content else self._miss()
        if self._reply.status == 404:
            raise _Unanswered(_NO_SUCH_LIST)
        if self._reply.status != 200:
            raise _Unanswered(f"Asked about it, the destination answered {self._reply}.")
        held = self._held(self._document)
        if isinstance(held, list) and all(isinstance(each, dict) for each in held):
            if not held and self._is_bare:
                return CannotTell("The destination answered with an empty list, and the lookup is not set to read one.")
            return self._among(held)
        if isinstance(held, dict) or (self._is_bare and not isinstance(held, list)):
            return self._single(held)
        raise _Unanswered("Asked about it, the destination gave a reply that Capyweb cannot read.")

    def _single(self, held: Any) -> LookupResult:
        record = held if isinstance(held, dict) else {}
        if unmet(self.query.match, record, self.scope):
            return _NOT_THIS_ONE
        found = self._judge(record)
        is_a_no = records.reads_as_a_no(self.config, held, self.scope) and not self._is_the_answers(record)
        if is_a_no and (found.status == "applied" or self._has_failed(record)):
            return CannotTell("Asked about it, the destination gave an error or nothing, and not a record.")
        found = found if self.query.records else replace(found, body=self._reply.body)
        if self.query.pins_the_operation:
            return self._ours([record], found)
        if self._is_bare and not found.reference and (inner := [*filter(self._names_us, _listed_in(record))]):
            return self._ours(inner)
        if any(map(is_an_id, self.query.url.placeholders)):
            return _SEARCH_HIT if self._finds_any_id() else self._ours([record], found)
        if self._names_us(record):
            return self._ours([record], found)
        if not self._is_by_content:
            return _NOT_THIS_ONE if self.config.marker else _SEARCH_HIT
        return Lookalikes((found,), CannotTell("That record was there before it was sent."), is_whole=True)

    def _among(self, held: list[Record]) -> LookupResult:
        query, marker = self.query, self.config.marker
        matching = [each for each in held if not unmet(query.match, each, self.scope)]
        near = [each for each in held if nearly_met(query.match, each, self.scope)]
        if ours := matching if query.pins_the_operation and matching else [*filter(self._names_us, near)]:
            return self._ours(ours)
        if any(map(self._names_us, held)):
            return CannotTell("A record names this action, and does not meet the lookup's match.")
        if held and (unseen := [path for path in query.match if all(pick(each, path) is MISSING for each in held)]):
            return CannotTell(f"None of the destination's records has {listed(unseen)}, so they cannot be compared.")

        # Most APIs page without being asked, so a list with entries is whole only if `complete` says how to tell.
        is_whole = not held if query.complete is None else not unmet(query.complete, self._document, self.scope)
        is_whole = is_whole and not shows_more(self._reply, self._document)
        paged = CannotTell("It is not in the destination's list, but that list may be only one page of several.")
        miss = self._miss() if is_whole else paged
        if marker and any(marker.may_be_lost_from(each, self.scope["arguments"]) for each in near):
            return CannotTell(f"A record has the same {listed([marker.field])} without a marker, and may have lost it.")
        if len(near) > len(matching) and not marker:
            miss = _NEAR_MATCH
        if self._is_by_content and (query.matches_arguments or not matching):
            if matching and self.config.method != "POST":
                miss = CannotTell("The records that match were there before, and this action may have changed one.")
            return Lookalikes(tuple(map(self._judge, matching)), miss, is_whole=is_whole)
        if not near:
            return miss
        if marker and not any(marker.is_anothers(each, self.scope["arguments"]) for each in near):
            return CannotTell(f"No record shows a marker in {listed([marker.field])}, so markers may not be kept.")
        return miss if marker else _SEARCH_HIT

    def _ours(self, held: list[Record], found: Found | None = None) -> Found | CannotTell:
        """Judges records that are the operation's by their id or their address. `found` stands for a single one."""
        standing = [each for each in held if not self._has_failed(each)]
        contradicts = self.scope["answer"] is not MISSING and records.meets_failure(self.config, held[0], self.scope)
        if not standing and not contradicts:
            return CannotTell(_FAILED)
        found = found or best_of([*map(self._judge, standing or held)])
        return SAME_FOR_ANY_ID if found.status == "applied" and self._is_a_stock_reply(standing[0]) else found

    def _is_a_stock_reply(self, record: Record) -> bool:
        """Some APIs answer 200 at any address. Where only the address speaks for a record, another id is tried."""
        if not any(map(is_an_id, self.query.url.path_placeholders)) or self.query.match or self.lookup.expect:
            return False
        sent = self.scope["arguments"]
        if self._is_the_answers(record) or (sent and all(same(record.get(name), sent[name]) for name in sent)):
            return False
        try:
            reply = self._ask_for_an_unsent_id()
        except _Unanswered:
            if self._names_us(record):  # some APIs fail on an id that they do not know
                return False
            raise
        return reply.status == 200 and _WITH_A_DIGIT.sub(b"", reply.body) == _WITH_A_DIGIT.sub(b"", self._reply.body)

    def _ask_for_an_unsent_id(self) -> Reply:
        never = str(uuid.uuid4())
        target = PLACEHOLDER.sub(lambda each: never if is_an_id(each[1]) else each[0], self.query.url.target)
        reply = self._get(replace(self.query.url, target=target))
        if reply.status >= 500 or reply.status in (408, 429):
            raise _Unanswered(f"Asked about it, the destination answered {reply}.")
        return reply

    def _finds_any_id(self) -> bool:
        """An id in the query string may be ignored, or only echoed. Asking for one that never was shows that."""
        reply = self._ask_for_an_unsent_id()
        held = self._held(records.read_json(reply.body))
        is_nothing = held == [] or (held is MISSING and bool(self.query.records))
        return reply.status == 200 and not (is_nothing or records.reads_as_a_no(self.config, held, self.scope))

    def _names_us(self, record: Record) -> bool:
        return self.scope["operation_id"] in exact_json.dumps(record) or self._is_the_answers(record)

    def _is_the_answers(self, record: Record) -> bool:
        field = self.config.reference_field
        answered = records.reference_in(self.scope["answer"], field)
        return bool(answered) and answered == records.reference_in(record, field) and "jsonrpc" not in record

    def _judge(self, record: Record) -> Found:
        found = records.judge(self.lookup, record, self.scope, reference_field=self.config.reference_field)
        if found.status == "applied" and records.shows_failure(self.config, record, self.scope):
            return replace(found, status="different", summary=_FAILED)
        return found

    def _has_failed(self, record: Record) -> bool:
        """It shows a failure, for which the lookup's own conditions have no verdict."""
        verdict = records.judge(self.lookup, record, self.scope, reference_field=None).status
        return verdict == "applied" and records.shows_failure(self.config, record, self.scope)

    def _miss(self) -> Absent | CannotTell:
        if self.lookup.settle_seconds is None:
            return CannotTell(
                "The destination shows no record of it, which proves nothing: its records may lag behind."
            )
        values = [pick(self.scope, name) for name in self.query.placeholders]
        if any(isinstance(each, str) and each != each.strip() for each in values):
            return CannotTell("No record matches, but the destination may have trimmed the text that was searched for.")
        return Absent("The destination has no record of it.")

    def _held(self, document: Any) -> Any:
        return pick(document, self.query.records) if self.query.records else document

    @property
    def _is_a_search(self) -> bool:
        """One that finds nothing gives an empty list. Its 404 says that the list is not there, or not for this key."""
        query, in_path = self.query, self.query.url.path_placeholders
        if any(map(is_an_id, in_path)):
            return False
        if query.complete is not None or not query.url.placeholders:
            return True
        if in_path:
            return self._is_the_collection or not set(query.placeholders) <= set(in_path)
        return bool(query.records or query.match or self.config.marker or not any(map(is_an_id, query.placeholders)))

    @property
    def _is_the_collection(self) -> bool:
        """It looks among the records at the address that is posted to, such as /repos/{arguments.repo}/issues."""
        config, query = self.config, self.query
        is_there = query.url.target.partition("?")[0] == config.url.target.partition("?")[0]
        return is_there and config.method == "POST" and bool(config.marker or query.records or query.match)

    @property
    def _is_bare(self) -> bool:
        """Only its address is set, so its reply need not even be JSON."""
        query = self.query
        return not (query.records or query.match or query.complete is not None or any(self.lookup.verdicts.values()))

    @property
    def _is_by_content(self) -> bool:
        return self.query is self.config.query_by_content

    @cached_property
    def _reply(self) -> Reply:
        return self._get(self.query.url)

    @cached_property
    def _document(self) -> Any:
        return MISSING if self._reply.too_large else records.read_json(self._reply.body)

    def _get(self, url: UrlTemplate) -> Reply:
        headers = self.config.headers | self.config.lookup_secret_headers | {"Cache-Control": "no-cache"}
        exchange = Exchange(url.origin, "GET", url.render(self.scope), headers)
        try:
            reply = exchange.ask(deadline=self.deadline, ca_certificate=self.config.ca_certificate)
        except NoReply as why:
            raise _Unanswered(f"The destination could not be asked: {why}.") from None
        if reply.broken:
            raise _Unanswered("Asked about it, the destination began a reply that broke off.")
        return reply


def _listed_in(envelope: Record) -> list[Record]:
    return [each for value in envelope.values() if isinstance(value, list) for each in value if isinstance(each, dict)]
