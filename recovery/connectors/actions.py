"""A destination that names its actions. Each action is a connector of its own, made from the merged settings."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from ledger import exact_json
from ledger.errors import Invalid, inside
from ledger.wording import spoken
from recovery.connectors.base import (
    Amounts,
    Arguments,
    Connector,
    Description,
    LastCheck,
    NoteTools,
    Prepared,
    ReadArtifact,
    Request,
    Tool,
    Traits,
    Webhook,
)
from recovery.connectors.free_form import FreeFormConnector
from recovery.connectors.identity import Identity, Likeness
from recovery.connectors.results import CannotTell, Effect, Found, LookupResult, NotSent, Probe, SendResult, Unreadable
from recovery.connectors.wording import brief, labelled

MAX_ACTIONS = 2000
# Two underscores part the destination from the action in a tool's name.
ACTION_NAME = re.compile(r"(?!.*__)[A-Za-z0-9][A-Za-z0-9_-]{0,47}")
_CURRENCY = ("currency", "currency_field")
_REMOVED = "The destination's settings no longer have this action."


class NamedActions(Connector):
    """Its own `traits` sum up the destination. The recovery rule needs those of `of(action)`."""

    def __init__(self, kind: type[FreeFormConnector], config: Mapping[str, Any]) -> None:
        shared, declared = {name: config[name] for name in config if name != "actions"}, config["actions"]
        if not isinstance(declared, Mapping) or not 0 < len(declared) <= MAX_ACTIONS:
            raise Invalid(f"must be an object with 1 to {MAX_ACTIONS:,} actions, by name", field="actions")
        self._whole = kind(inherited(kind, shared, {}))
        self._parts: dict[str, FreeFormConnector] = {}
        for name, own in declared.items():
            with inside(f"actions.{brief(name)}"):
                _check(kind, name, own)
                self._parts[name] = kind.for_action(name, inherited(kind, shared, own), own)
        kind.link(self._parts)
        parts = self._parts.values()
        self.actions, self.sent_by_agent, self.speaks_mcp = self._parts.keys(), kind.sent_by_agent, kind.speaks_mcp
        self.secrets = tuple(dict.fromkeys(secret for each in (self._whole, *parts) for secret in each.secrets))
        # Stored identities are brought up to date a destination at a time, so all its actions share one digest.
        self.identity_settings = exact_json.digest({name: each.identity_settings for name, each in self._parts.items()})
        for name, part in self._parts.items():
            part.actions, part.secrets, part.identity_settings = (name,), self.secrets, self.identity_settings
        amounts = {each.traits.amounts for each in parts}
        self.traits = replace(
            self._whole.traits,
            can_look_up=any(each.traits.can_look_up for each in parts),
            names_resources=any(each.traits.names_resources for each in parts),
            amounts=next(each for each in (Amounts.DECLARED, Amounts.UNDECLARED, Amounts.NONE) if each in amounts),
        )

    def of(self, action: str) -> Connector:
        return self._parts.get(action) or RemovedAction(self)

    def prepare(self, *, operation_id: str, action: str, arguments: Arguments) -> Prepared:
        return self.of(action).prepare(operation_id=operation_id, action=action, arguments=arguments)

    def send(self, request: Request, last_check: LastCheck) -> SendResult:
        return self.of(request.action).send(request, last_check)

    def look_up(self, request: Request, answer: bytes | None) -> LookupResult:
        return self.of(request.action).look_up(request, answer)

    def describe(self, *, operation_id: str, action: str, arguments: Arguments) -> Description:
        return self.of(action).describe(operation_id=operation_id, action=action, arguments=arguments)

    def tool(self, action: str) -> Tool:
        return self.of(action).tool(action)

    def plain_tool(self, action: str) -> Tool:
        return self.of(action).plain_tool(action)

    def fill_in(self, action: str, arguments: Arguments, read: ReadArtifact) -> Arguments:
        return self.of(action).fill_in(action, arguments, read)

    def identify(self, action: str, arguments: Arguments) -> Identity:
        return self.of(action).identify(action, arguments)

    def compare(self, action: str, ours: Arguments, theirs: Arguments, their_record: Callable[[], bytes]) -> Likeness:
        return self.of(action).compare(action, ours, theirs, their_record)

    def judge_webhook(self, webhook: Webhook, request: Request) -> Found | None:
        part = self.of(request.action)
        return part.judge_webhook(webhook, request) if part.traits.has_webhooks else None

    def report_tools_to(self, note: NoteTools) -> None:
        for each in self._whole, *self._parts.values():
            each.report_tools_to(note)

    def probe(self, deadline: float) -> Probe:
        found = self._whole.probe(deadline)
        for name, part in self._parts.items() if found.works else ():
            if part.traits.lookup_flaw:
                return Probe(False, f"The server can be reached. For “{spoken(name)}”: {part.traits.lookup_flaw}")
        return found

    def list_effects(self, since: datetime, until: datetime, deadline: float) -> Iterator[Effect]:
        return self._whole.list_effects(since, until, deadline)

    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook | None:
        return self._whole.read_webhook(headers, body)

    def check_source(self, path: str) -> None:
        self._whole.check_source(path)

    def fetch(self, path: str, deadline: float) -> bytes | Unreadable:
        return self._whole.fetch(path, deadline)


class RemovedAction(Connector):
    """For an operation or a grant that outlives its action. It sends nothing and proves nothing."""

    actions = ()

    def __init__(self, whole: Connector) -> None:
        self.sent_by_agent, self.secrets = whole.sent_by_agent, whole.secrets
        self.identity_settings = whole.identity_settings
        self.traits = Traits(timeout=whole.traits.timeout, account=whole.traits.account)

    def prepare(self, *, operation_id: str, action: str, arguments: Arguments) -> Prepared:
        raise Invalid(_REMOVED)

    def send(self, request: Request, last_check: LastCheck) -> SendResult:
        return NotSent(_REMOVED, needs_person=True)

    def look_up(self, request: Request, answer: bytes | None) -> LookupResult:
        return CannotTell(_REMOVED)

    def describe(self, *, operation_id: str, action: str, arguments: Arguments) -> Description:
        how = "Look for it at the destination. Capyweb's own id for it is"
        return Description(how_to_find_out=how, reference=operation_id, sent=labelled(arguments))

    def probe(self, deadline: float) -> Probe:
        return Probe(False, _REMOVED)

    def tool(self, action: str) -> Tool:
        return Tool(_REMOVED, {}, ())

    def fill_in(self, action: str, arguments: Arguments, read: ReadArtifact) -> Arguments:
        raise Invalid(_REMOVED)

    def identify(self, action: str, arguments: Arguments) -> Identity:
        raise Invalid(_REMOVED)


def _check(kind: type[FreeFormConnector], name: str, own: object) -> None:
    if not ACTION_NAME.fullmatch(name):
        raise Invalid("must be a name of up to 48 letters, digits, - and single _, starting with a letter or a digit")
    if not isinstance(own, Mapping):
        raise Invalid("must be an object")
    for setting in own:
        if setting in kind.destination_only:
            raise Invalid("can be set only for the whole destination", field=setting)
        if own.get("reads") is True and setting in kind.writes_only and own[setting] is not None:
            raise Invalid("has no meaning for an action that only reads", field=setting)


def inherited(kind: type[FreeFormConnector], shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """What the action takes from its destination. A currency comes along only with an amount, and is replaced whole."""
    if own.get("reads"):
        return {name: value for name, value in shared.items() if name in kind.inherited_by_reads}
    has_amount = own.get("amount_field", shared.get("amount_field"))
    left_out = () if has_amount and not any(own.get(each) for each in _CURRENCY) else _CURRENCY
    return {name: value for name, value in shared.items() if name not in left_out}
