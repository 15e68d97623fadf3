"""Storing destinations. What a configuration means is its connector's business."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from ledger import events, exact_json, vault
from ledger.accounts import require_owner
from ledger.errors import Conflict, Invalid
from ledger.models import Account, Destination, DestinationVersion
from ledger.queries import compiled


@transaction.atomic
def create(*, name: str, kind: str, config: Mapping[str, Any], account: str, by: Account) -> DestinationVersion:
    destination, created = Destination.objects.get_or_create(name=name, defaults={"kind": kind})
    if not created:
        raise Conflict(f"a destination named {name} already exists", field="name")
    return configure(destination, config=config, account=account, by=by)


@transaction.atomic
def configure(destination: Destination, *, config: Mapping[str, Any], account: str, by: Account) -> DestinationVersion:
    require_owner(by)
    Destination.objects.select_for_update(no_key=True).get(id=destination.id)
    version = destination.versions.create(
        number=destination.versions.count() + 1,
        encrypted_config=vault.encrypt(exact_json.dumps(config)),
        account=vault.fingerprint(account),
    )
    events.record(
        "destination.configured", by=by, destination=destination.name, kind=destination.kind, version=version.number
    )
    return version


def named(name: str) -> Destination:
    if destination := _named.first(name):
        return destination
    raise Invalid(f"there is no destination named {name}", field="destination")


def current_version(destination: Destination) -> DestinationVersion:
    version = _newest_version.get(destination.id)
    version.destination = destination
    return version


def decrypt_config(encrypted_config: str) -> dict[str, Any]:
    config: dict[str, Any] = exact_json.loads(vault.decrypt(encrypted_config))
    return config


@compiled
def _named(name: str) -> QuerySet[Destination]:
    return Destination.objects.filter(name=name)


@compiled
def _newest_version(destination_id: int) -> QuerySet[DestinationVersion]:
    return DestinationVersion.objects.filter(destination=destination_id).order_by("-number")[:1]
