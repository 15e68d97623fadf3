"""Setting destinations up, and reaching the connector for one."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from ledger import destinations, exact_json, services
from ledger.errors import Invalid, inside
from ledger.models import Account, Destination, DestinationVersion, Operation
from ledger.models.services import Availability
from ledger.models.tasks import UNFINISHED
from ledger.titles import check_template
from recovery.connectors.base import Amounts, Connector
from recovery.connectors.registry import KINDS
from recovery.connectors.results import Probe
from recovery.engine import ports
from recovery.engine.operations import exchange
from recovery.runtime import live, runner
from recovery.runtime.wakeups import wake, wake_after_switch

_PROBE_SECONDS = 15  # a person is waiting


@transaction.atomic
def create(
    *, name: str, kind: str, config: Mapping[str, Any], by: Account, display_name: str | None = None
) -> DestinationVersion:
    if kind not in KINDS:
        raise Invalid(f"must be one of {', '.join(KINDS)}", field="kind")
    return configure(services.add(Destination, name=name, display_name=display_name, kind=kind), config=config, by=by)


@transaction.atomic
def configure(destination: Destination, *, config: Mapping[str, Any], by: Account) -> DestinationVersion:
    """Replaces the configuration. Each waiting operation is checked against it before its next attempt.

    If only its `title` differs, the version stays, and so does everything that waits.
    """
    settings, checked, titles = check_config(destination.kind, config)
    if destinations.retitle(destination, titles, by=by) and destination.versions.exists():
        present = destinations.current_version(destination)
        if exact_json.digest(destinations.decrypt_config(present.encrypted_config)) == exact_json.digest(settings):
            live.announce()
            return present
    version = destinations.configure(destination, config=settings, account=checked.traits.account, by=by)
    _schedule(version)
    wake(waiting_at(destination).values_list("task_id", flat=True))
    return version


def check_config(kind: str, config: Mapping[str, Any]) -> tuple[dict[str, Any], Connector, dict[str, str]]:
    """Raises `Invalid`. Gives the connector's own settings, a connector for them, and the titles."""
    settings = {name: value for name, value in config.items() if name != "title"}
    with inside("config"):
        checked = KINDS[kind](settings)
        return settings, checked, _titles(checked, config.get("title"))


@transaction.atomic
def retitle(destination: Destination, title: str | None, *, by: Account) -> None:
    """None brings the default back."""
    destinations.retitle(destination, _titles(current(destination)[1], title), by=by)
    live.announce()


def title_of(destination: Destination) -> str | None:
    """The setting `title`."""
    return next(iter(destination.titles.values()), None)


@transaction.atomic
def set_status(destination: Destination, status: Availability, *, by: Account) -> None:
    """Unless it is on, nothing is sent to it. Lookups, webhooks and questions go on, as they do during a pause."""
    if services.set_status(destination, status, by=by):
        _schedule(destinations.current_version(destination))
        if destination.is_on:
            wake_after_switch(waiting_at(destination).values_list("task_id", flat=True))
        live.announce()


def waiting_at(destination: Destination) -> QuerySet[Operation]:
    return Operation.objects.filter(destination=destination, open=True, task__status__in=UNFINISHED)


def current(destination: Destination) -> tuple[DestinationVersion, Connector]:
    version = destinations.current_version(destination)
    return version, connector(version)


def connector(version: DestinationVersion) -> Connector:
    return _connector(version.destination.kind, version.encrypted_config)


def offered_to_models(name: str) -> Connector | None:
    """None for an agent's own tool, and for an archived one. One that is off stays on offer, and its calls wait."""
    destination = destinations.named(name)
    return None if destination.is_archived or is_sent_by_agent(destination) else current(destination)[1]


def probe(destination: Destination, *, by: Account) -> Probe:
    """Tests its settings, and keeps the result. Call it outside any transaction."""
    version, connector = current(destination)
    with runner.waiting():
        found = connector.probe(time.monotonic() + _PROBE_SECONDS)
    found = Probe(found.works, exchange.clean_summary(found.summary, connector))
    with transaction.atomic():
        services.lock(destination, by=by)
        if destinations.current_version(destination) == version:  # or it was changed during the test
            services.note_test(destination, works=found.works, summary=found.summary, by=by)
    return found


def check_action(destination: Destination, action: str) -> None:
    """For a new operation or a new grant."""
    services.require_in_use(destination)
    actions = KINDS[destination.kind].actions
    if action not in actions:
        raise Invalid(f"{destination.name} has no such action. It has: {', '.join(actions)}", field="action")


def is_sent_by_agent(destination: Destination) -> bool:
    return KINDS[destination.kind].sent_by_agent


@lru_cache(maxsize=256)
def _connector(kind: str, encrypted_config: str) -> Connector:
    return KINDS[kind](destinations.decrypt_config(encrypted_config))


def _schedule(version: DestinationVersion) -> None:
    can_list = connector(version).traits.can_list and not version.destination.is_archived
    ports.comparisons.follow(version.destination, can_list=can_list)


def _titles(connector: Connector, title: object) -> dict[str, str]:
    if title is None:
        return {}
    with inside("title"):
        if len(connector.actions) > 1:
            raise Invalid("is for a destination with one action")
        has_amount, has_recipient = connector.traits.amounts is Amounts.DECLARED, connector.traits.names_resources
        return {connector.actions[0]: check_template(title, has_amount=has_amount, has_recipient=has_recipient)}
