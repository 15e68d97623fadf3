"""Setting destinations up, and reaching the connector for one."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from django.db import transaction

from ledger import destinations
from ledger.errors import Invalid, inside
from ledger.models import Account, Destination, DestinationVersion, Operation
from ledger.models.tasks import UNFINISHED
from recovery.connectors.base import Connector
from recovery.connectors.registry import KINDS
from recovery.connectors.results import Probe
from recovery.engine import ports
from recovery.runtime import runner
from recovery.runtime.wakeups import wake

_PROBE_SECONDS = 15  # a person is waiting


@transaction.atomic
def create(*, name: str, kind: str, config: Mapping[str, Any], by: Account) -> DestinationVersion:
    if kind not in KINDS:
        raise Invalid(f"must be one of {', '.join(KINDS)}", field="kind")
    version = destinations.create(name=name, kind=kind, config=config, account=_account(kind, config), by=by)
    _schedule(version)
    return version


@transaction.atomic
def configure(destination: Destination, *, config: Mapping[str, Any], by: Account) -> DestinationVersion:
    """Replaces the configuration. Each waiting operation is checked against it before its next attempt."""
    version = destinations.configure(destination, config=config, account=_account(destination.kind, config), by=by)
    _schedule(version)
    waiting = Operation.objects.filter(destination=destination, open=True, task__status__in=UNFINISHED)
    wake(waiting.values_list("task_id", flat=True))
    return version


def current(destination: Destination) -> tuple[DestinationVersion, Connector]:
    version = destinations.current_version(destination)
    return version, connector(version)


def connector(version: DestinationVersion) -> Connector:
    return _connector(version.destination.kind, version.encrypted_config)


def probe(destination: Destination) -> Probe:
    """Call it outside any transaction."""
    _, connector = current(destination)
    with runner.waiting():
        return connector.probe(time.monotonic() + _PROBE_SECONDS)


def check_action(destination: Destination, action: str) -> None:
    actions = KINDS[destination.kind].actions
    if action not in actions:
        raise Invalid(f"{destination.name} has no such action. It has: {', '.join(actions)}", field="action")


def is_sent_by_agent(destination: Destination) -> bool:
    return KINDS[destination.kind].sent_by_agent


@lru_cache(maxsize=256)
def _connector(kind: str, encrypted_config: str) -> Connector:
    return KINDS[kind](destinations.decrypt_config(encrypted_config))


def _schedule(version: DestinationVersion) -> None:
    can_list = connector(version).traits.can_list
    ports.comparisons.follow(version.destination, can_list=can_list)


def _account(kind: str, config: Mapping[str, Any]) -> str:
    with inside("config"):
        return KINDS[kind](config).traits.account
