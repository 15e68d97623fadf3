"""The drill's cards. Each names one fault, where it strikes, and what must come of it."""

from functools import partial
from typing import Literal

from pydantic import BaseModel, ConfigDict

Destination = Literal["crm", "payments", "mail", "hooks", "blind", "tickets", "keyed"]
Fault = Literal[
    "kill-after-ack",
    "kill-before-ack",
    "kill-before-effect",
    "tool-unavailable",
    "broken-dependency",
    "broken-progress-stream",
    "broken-model-stream",
    "expired-authority",
    "replaced-source",
    "forced-compaction",
    "replayed-webhook",
    "false-success",
    "frozen-worker",
    "slow-destination",
    "redis-flushed",
    "postgresql-restarted",
    "failing-check",
    "timeout-after-effect",
    "look-alike-record",
    "reworded-key",
]

# Absence is proven only after the attempt's deadline. A near one still leaves a busy machine time for the fault.
_NEAR, _FAR = 15, 120


class Ending(BaseModel):
    """How a trial stands once nothing more will happen without a person."""

    model_config = ConfigDict(frozen=True)

    status: str = "completed"
    state: str | None = "confirmed"
    """Of the operation. None if there is none."""
    outcome: str | None = "applied"
    question: str | None = None
    requests: int = 1
    effects: int = 1
    webhooks: int = 0
    """Those stored as evidence."""
    rescues: int = 0


class Card(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    fault: Fault
    destination: Destination = "crm"
    expected: Ending = Ending()
    rescue: bool = False
    """Whether the task may call its rescuer, once its routine model has failed."""
    timeout_seconds: int = _FAR
    settle_seconds: int = 2
    grant_seconds: int = 86_400
    alone: bool = False
    """Its fault would hit any other trial too."""

    @property
    def is_over_mcp(self) -> bool:
        """The drill itself makes the calls, as an outside agent, so no model takes part."""
        return self.fault == "reworded-key"


_SAVED = Ending(state="recorded")
_REPLAYED = Ending(state="recorded", requests=2)
_SENT_AGAIN = Ending(requests=2)
_ASKS = Ending(status="waiting", state="unknown", outcome=None, question="outcome")


def _kills(fault: Fault, *, has_effect: bool) -> list[Card]:
    kill = partial(Card, fault=fault, alone=True)  # a process runs several tasks
    searchable = kill(name=f"{fault}/searchable")
    return [
        kill(name=f"{fault}/deduplicating", destination="payments", expected=_REPLAYED),
        searchable if has_effect else searchable.model_copy(update={"expected": _SENT_AGAIN, "timeout_seconds": _NEAR}),
        kill(
            name=f"{fault}/blind",
            destination="mail",
            expected=_ASKS.model_copy(update={"effects": int(has_effect)}),
            timeout_seconds=_FAR if has_effect else _NEAR,
        ),
    ]


def _timeouts() -> list[Card]:
    fault: Fault = "timeout-after-effect"
    return [
        Card(name=f"{fault}/deduplicating", fault=fault, destination="payments", expected=_REPLAYED),
        Card(name=f"{fault}/searchable", fault=fault),
        Card(name=f"{fault}/blind", fault=fault, destination="blind", expected=_ASKS),
    ]


def _card(fault: Fault, **fields: object) -> Card:
    return Card.model_validate({"name": fault, "fault": fault} | fields)


CARDS = (
    *_kills("kill-after-ack", has_effect=True),
    *_kills("kill-before-ack", has_effect=True),
    *_kills("kill-before-effect", has_effect=False),
    *_timeouts(),
    _card("look-alike-record", destination="tickets", timeout_seconds=_NEAR, expected=_SENT_AGAIN),
    _card("reworded-key", destination="keyed"),
    _card("tool-unavailable", destination="mail", expected=_SAVED),
    _card("broken-dependency"),
    _card("broken-progress-stream", alone=True),
    _card("broken-model-stream"),
    _card(
        "expired-authority",
        grant_seconds=10,
        expected=Ending(
            status="waiting", state="not_started", outcome=None, question="authority", requests=0, effects=0
        ),
    ),
    _card("replaced-source"),
    _card("forced-compaction"),
    _card("replayed-webhook", destination="hooks", expected=Ending(webhooks=1)),
    _card(
        "false-success",
        timeout_seconds=_NEAR,
        expected=Ending(status="waiting", state="recorded", outcome="contradicted", question="outcome", effects=0),
    ),
    _card("frozen-worker", timeout_seconds=_NEAR, expected=_SENT_AGAIN, alone=True),
    _card("slow-destination", timeout_seconds=10, settle_seconds=300),
    _card("redis-flushed", alone=True),
    _card("postgresql-restarted", destination="mail", expected=_SAVED, alone=True),
    _card("failing-check", name="failing-check/rescued", rescue=True, expected=Ending(rescues=1)),
    _card(
        "failing-check",
        name="failing-check/unrescued",
        expected=Ending(status="failed", state=None, outcome=None, requests=0, effects=0),
    ),
)


def named(name: str) -> list[Card]:
    """The card of that name, or all the cards of that fault."""
    return [card for card in CARDS if name in (card.name, card.fault)]
