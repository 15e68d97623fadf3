"""Calls a connector the way the rest of Capyweb does."""

import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytest

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors import registry
from recovery.connectors.base import Connector, Halted, LastCheck, Request
from recovery.connectors.results import Lookalikes, LookupResult, SendResult
from recovery.connectors.wording import is_one_line
from recovery.engine.reconcile import lookalikes

PATIENT = 30.0
BRIEF = 0.3
"""Seconds, for an exchange that can end only by running out of time."""


def connect(kind: str, config: dict[str, Any]) -> Connector:
    return registry.connect(kind, exact_json.loads(exact_json.dumps(config)))


def go_on(*, left_out: str = "") -> None:
    pass


def halt(*, left_out: str = "") -> None:
    raise Halted


def field_at_fault(call: Callable[..., object], *arguments: Any) -> str:
    with pytest.raises(Invalid) as caught:
        call(*arguments)
    return caught.value.field


class Operation:
    """Checks every summary on the way. Assign to `connector` to replace the destination's settings."""

    def __init__(self, connector: Connector, arguments: dict[str, Any], action: str = "") -> None:
        self.id = str(uuid.uuid4())
        self.connector = connector
        self.arguments = exact_json.loads(exact_json.dumps(arguments))
        self.action = action or next(iter(connector.actions))
        self.prepared = connector.prepare(operation_id=self.id, action=self.action, arguments=self.arguments)
        self.claimant = lookalikes.Claimant(baseline={}, requests=2)  # nothing matched before it was sent
        self._check(self.prepared.summary)

    def send(self, last_check: LastCheck = go_on, *, within: float = PATIENT, is_replay: bool = False) -> SendResult:
        result = self.connector.send(replace(self._request(within), is_replay=is_replay), last_check)
        self._check(result.summary)
        return result

    def look_up(self, answer: bytes | None = None, *, within: float = PATIENT) -> LookupResult:
        result = self.connector.look_up(self._request(within), answer)
        if isinstance(result, Lookalikes):
            result = lookalikes.conclude(result, self.claimant)
        self._check(result.summary)
        return result

    def _request(self, within: float) -> Request:
        return Request(
            operation_id=self.id,
            action=self.action,
            arguments=self.arguments,
            content=self.prepared.content,
            deadline=time.monotonic() + within,
        )

    def _check(self, summary: str) -> None:
        assert is_one_line(summary)
        assert 0 < len(summary) <= 500
        assert not any(secret in summary for secret in self.connector.secrets)


def verdict(result: SendResult | LookupResult) -> str:
    """Such as "Answered applied", "NotSent needs_person" or "CannotTell"."""
    details = [getattr(result, name, "") for name in ("outcome", "status")]
    flags = [name for name in ("needs_person", "failed", "cached") if getattr(result, name, False)]
    return " ".join(filter(None, [type(result).__name__, *details, *flags]))
