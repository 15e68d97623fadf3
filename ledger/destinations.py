"""Storing destinations. What a configuration means is its connector's business."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from ledger import events, exact_json, sql, vault
from ledger.accounts import require_owner
from ledger.errors import Conflict, Invalid
from ledger.models import Account, Destination, DestinationVersion

_VERSION = sql.Columns(DestinationVersion, "version")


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
    if destination := Destination.objects.filter(name=name).first():
        return destination
    raise no_such(name)


def no_such(name: str) -> Invalid:
    return Invalid(f"there is no destination named {name}", field="destination")


def current_version(destination: Destination) -> DestinationVersion:
    newest = f"SELECT {_VERSION} FROM ledger_destinationversion version WHERE destination_id = $1 ORDER BY number DESC"
    version = _VERSION.one(f"{newest} LIMIT 1", destination.id)
    version.destination = destination
    return version


def decrypt_config(encrypted_config: str) -> dict[str, Any]:
    config: dict[str, Any] = exact_json.loads(vault.decrypt(encrypted_config))
    return config
