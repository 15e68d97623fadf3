from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self

from ledger import exact_json
from ledger.inputs import Line, parse
from ledger.wording import spoken
from recovery.connectors import schemas
from recovery.connectors.base import (
    Arguments,
    Description,
    LastCheck,
    Prepared,
    Request,
    Traits,
)
from recovery.connectors.fields import Lease
from recovery.connectors.free_form import FreeFormConnector, merged
from recovery.connectors.mcp_tools.settings import WRITES_ONLY, ToolSettings
from recovery.connectors.reach import Reach
from recovery.connectors.results import CannotTell, LookupResult, NotSent, Probe, SendResult
from recovery.connectors.wording import brief, labelled, listed


class Settings(Reach):
    lease_seconds: Lease = timedelta(seconds=30)


class Config(Settings):
    description: Line = "Run the agent's own tool"


class ActionConfig(Settings, ToolSettings):
    reads: bool = False  # type: ignore[assignment]


class AgentConnector(FreeFormConnector):
    """Only reads the arguments. It declares no key window and no settle time, so only a person allows a retry."""

    sent_by_agent = True
    writes_only = FreeFormConnector.writes_only | WRITES_ONLY

    def __init__(self, config: Mapping[str, Any], action: str = "") -> None:
        settings: Settings = parse(ActionConfig, config) if action else parse(Config, config)
        settings.check_money()
        self.adopt(settings)
        self._config = settings
        self.is_safe_to_repeat = settings.repeats == "safe"
        self.tool_settings = settings if isinstance(settings, ToolSettings) else ToolSettings()
        self._what = spoken(action).capitalize() or brief(settings.description.strip().rstrip("."))
        self.traits = Traits(
            timeout=settings.lease_seconds,
            account="agent",
            amounts=settings.amounts,
            currency=(settings.currency or "").upper(),
            names_resources=settings.resource_field is not None,
        )

    @classmethod
    def for_action(cls, name: str, inherited: Mapping[str, Any], own: Mapping[str, Any]) -> Self:
        return cls(merged(inherited, own), name)

    def prepare(self, *, operation_id: str, action: str, arguments: Arguments) -> Prepared:
        schemas.check_arguments(self.schema or {}, arguments)
        resources = self._config.resources(arguments)
        return Prepared(
            content=exact_json.dumps(dict(arguments)).encode(),
            resources=resources,
            summary=f"{self._what} for {listed(resources)}" if resources else self._what,
            money=self._config.money(arguments),
        )

    def send(self, request: Request, last_check: LastCheck) -> SendResult:
        return NotSent("Nothing was sent: only the agent can run this.", needs_person=True)

    def look_up(self, request: Request, answer: bytes | None) -> LookupResult:
        return CannotTell("Only the agent can look for this.")

    def describe(self, *, operation_id: str, action: str, arguments: Arguments) -> Description:
        return Description(
            how_to_find_out=(
                "Make sure that the agent is no longer at it, which Capyweb cannot see. Then look in the system that "
                "its tool acts on. Capyweb's own id for it is"
            ),
            reference=operation_id,
            sent=labelled(arguments),
        )

    def probe(self, deadline: float) -> Probe:
        return Probe(True, "There is nothing to test, since the agent runs it. It needs a standing grant for that.")
