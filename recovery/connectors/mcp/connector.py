from collections.abc import Mapping
from typing import Any, Self

from ledger import exact_json
from ledger.errors import Invalid
from ledger.inputs import parse
from ledger.wording import spoken
from recovery.connectors import schemas
from recovery.connectors.base import (
    Arguments,
    Description,
    Halted,
    LastCheck,
    NoteTools,
    Prepared,
    Request,
    Traits,
)
from recovery.connectors.free_form import FreeFormConnector, merged
from recovery.connectors.identity import canonical
from recovery.connectors.mcp import tool_results
from recovery.connectors.mcp.config import ActionConfig, Config
from recovery.connectors.mcp.responses import Failed, Unusable
from recovery.connectors.mcp.session import Called, Session
from recovery.connectors.mcp_tools.listing import parse_tools
from recovery.connectors.mcp_tools.settings import WRITES_ONLY, ToolSettings
from recovery.connectors.results import (
    Answered,
    CannotTell,
    Found,
    Lookalikes,
    LookupResult,
    NotSent,
    Probe,
    Reading,
    SendResult,
    Unknown,
)
from recovery.connectors.wording import brief, labelled, listed

_GONE = "The server does not offer this tool."
_CHANGED = "The tool is not as an owner confirmed it, so it was not used. It can be confirmed again from the inbox."
_NO_SIGN = CannotTell("The check shows no sign of it, which does not prove that it never happened.")


class McpConnector(FreeFormConnector):
    """Before each call it reads the server's list, so that a tool which has changed is never called."""

    actions = ()  # type: ignore[assignment]  # until an owner has confirmed some tools
    speaks_mcp = True
    destination_only = frozenset({"url", "secret_headers", "ca_certificate", "account"})
    inherited_by_reads = destination_only | {"timeout_seconds"}
    writes_only = FreeFormConnector.writes_only | WRITES_ONLY

    def __init__(self, config: Mapping[str, Any], action: str = "") -> None:
        settings: Config = parse(ActionConfig, config) if action else parse(Config, config)
        settings.check_money()
        self.adopt(settings)
        self._config, self.secrets = settings, settings.secrets
        self._own = own = settings if isinstance(settings, ToolSettings) else ToolSettings()
        self._name, self._what = own.tool or action, spoken(action).capitalize()
        self._fingerprint = own.fingerprint
        self._note_tools: NoteTools = lambda tools: {}
        self._checker: McpConnector | None = None
        self.traits = Traits(
            timeout=settings.timeout_seconds,
            account=exact_json.digest([settings.identity, self._name]),
            can_look_up=own.lookup is not None,
            matches_by_content=bool(own.lookup and own.lookup.needs_baseline(is_safe_to_repeat=bool(settings.repeats))),
            amounts=settings.amounts,
            currency=(settings.currency or "").upper(),
            names_resources=settings.resource_field is not None,
        )

    @classmethod
    def for_action(cls, name: str, inherited: Mapping[str, Any], own: Mapping[str, Any]) -> Self:
        return cls(merged(inherited, own), name)

    @classmethod
    def link(cls, parts: Mapping[str, Self]) -> None:
        reads = {part._name: part for part in parts.values() if part.reads}
        for name, part in parts.items():
            if lookup := part._own.lookup:
                if lookup.tool not in reads:
                    why = f"is {brief(lookup.tool)}, which must then be allowed as a tool that only reads"
                    raise Invalid(why, field=f"actions.{name}.lookup.tool")
                part._checker = reads[lookup.tool]

    def report_tools_to(self, note: NoteTools) -> None:
        self._note_tools = note

    def prepare(self, *, operation_id: str, action: str, arguments: Arguments) -> Prepared:
        resources = self.check_read(arguments)
        return Prepared(
            content=exact_json.dumps(dict(arguments)).encode(),
            resources=resources,
            summary=f"{self._what} for {listed(resources)}" if resources else self._what,
            money=self._config.money(arguments),
        )

    def send(self, request: Request, last_check: LastCheck) -> SendResult:
        try:
            called = self._call(exact_json.loads(request.content), request.deadline, last_check)
        except Unusable as error:
            return error.why
        except Failed as failure:
            if failure.rejects_arguments and self._own.errors_have_no_effect:
                return Answered("refused", "The server did not accept its arguments.", failure.proves.body)
            return failure.proves
        body = tool_results.stored(called.result)
        if called.result.get("isError"):
            if self._own.errors_have_no_effect:
                return Answered("refused", "The tool reported an error.", body)
            return Unknown("The tool reported an error, which does not say whether it acted first.", body)
        if called.lacked_input:  # "cancelled by the user" is an ordinary result
            return Unknown("The tool asked for input that Capyweb cannot give, and may have stopped there.", body)
        return Answered("applied", "The tool reported success.", body)

    def look_up(self, request: Request, answer: bytes | None) -> LookupResult:
        if not (self._checker and (lookup := self._own.lookup)):
            return CannotTell("Capyweb cannot check this by itself.")
        try:
            called = self._checker._call(lookup.arguments_for(request.arguments), request.deadline)
        except (Unusable, Failed) as error:
            return CannotTell(f"It could not be checked. {_why_not(error)}", failed=True)
        if called.lacked_input or (matches := lookup.matches(request.arguments, called.result)) is None:
            return CannotTell("The check gave no clear answer.", failed=True)
        # The read's result is not kept: it may be about much else, and the agent may have no grant to see it.
        records = (Found("applied", f"“{self._checker._what}” shows it."),) if matches else ()
        if self.traits.matches_by_content:
            return Lookalikes(records, otherwise=_NO_SIGN, is_whole=True)
        return records[0] if records else _NO_SIGN

    def match_key(self, request: Request) -> str:
        lookup = self._own.lookup
        assert lookup
        asked = [lookup.arguments_for(request.arguments), lookup.sought(request.arguments)]
        return exact_json.digest([self._config.identity, lookup.tool, canonical(asked)])

    def check_read(self, arguments: Arguments) -> tuple[str, ...]:
        schemas.check_arguments(self.schema or {}, arguments)
        return self._config.resources(arguments)

    def read(self, arguments: Arguments, deadline: float) -> Reading:
        try:
            result = self._call(arguments, deadline).result
        except Unusable as error:
            return Reading(False, _why_not(error))
        except Failed as failure:
            return Reading(False, _why_not(failure), exact_json.dumps(failure.error).encode() if failure.error else b"")
        summary = "The tool reported an error." if result.get("isError") else "The tool answered."
        return Reading(not result.get("isError"), summary, tool_results.stored(result), is_tool_result=True)

    def probe(self, deadline: float) -> Probe:
        try:
            with Session.opened(self._config, deadline) as session:
                tools = session.tools()
            self._confirmed(tools)
        except Unusable as error:
            return Probe(False, str(error))
        if not tools:
            return Probe(False, "The server answers, but offers no tools.")
        return Probe(True, f"The server answers, and offers {len(tools):,} tool{'s' * (len(tools) > 1)}.")

    def describe(self, *, operation_id: str, action: str, arguments: Arguments) -> Description:
        where = brief(self._config.url.origin.host)
        return Description(
            how_to_find_out=f"Look in the system that the server at {where} acts on. Capyweb's own id for it is",
            reference=operation_id,
            sent=labelled(arguments),
        )

    def introduction(self) -> str:
        return self.description or f"{self._what}."

    def _call(self, arguments: Arguments, deadline: float, last_check: LastCheck | None = None) -> Called:
        """Raises `Unusable` or `Failed`."""
        with Session.opened(self._config, deadline) as session:
            return session.call(self._as_confirmed(session.tools()), arguments, last_check)

    def _as_confirmed(self, tools: list[dict[str, Any]]) -> dict[str, Any]:
        named = [each for each in tools if each["name"] == self._name]
        present = [each.fingerprint for each in parse_tools(named[:2])]
        if present != [self._fingerprint]:
            confirmed = self._confirmed(tools)
            self._fingerprint = self._fingerprint or confirmed.get(self._name)
        if present != [self._fingerprint]:
            raise Unusable(NotSent(_CHANGED if named else _GONE, needs_person=True))
        return named[0]

    def _confirmed(self, tools: list[dict[str, Any]]) -> Mapping[str, str]:
        try:
            return self._note_tools(tools)
        except Invalid as error:
            raise Unusable(NotSent(f"The server's list of tools {error.message}.", needs_person=True)) from None
        except Halted:
            raise Unusable(NotSent("The server's list of tools could not be stored.")) from None


def _why_not(error: Unusable | Failed) -> str:
    if isinstance(error, Unusable):
        return str(error)
    return error.proves.summary if isinstance(error.proves, NotSent) else f"The tool gave no result: {error}."
