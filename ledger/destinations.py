"""Storing destinations. What a configuration means is its connector's business."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from ledger import events, exact_json, services, sql, vault
from ledger.errors import Invalid
from ledger.models import Account, Destination, DestinationVersion


def version_columns(alias: str) -> sql.Columns[DestinationVersion]:
    """The settings may be megabytes, so each process reads large ones only once."""
    return sql.Columns(DestinationVersion, alias, only_if_small="encrypted_config")


def columns_for(action: str) -> sql.Columns[Destination]:
    """With only the title of the action that this SQL expression gives, since there may be thousands."""
    title = f"jsonb_strip_nulls(jsonb_build_object({action}, destination.titles -> {action}))"
    return sql.Columns(Destination, "destination", instead={"titles": title})


_VERSION = version_columns("version")


@transaction.atomic
def configure(destination: Destination, *, config: Mapping[str, Any], account: str, by: Account) -> DestinationVersion:
    """`account` is a `vault.fingerprint`."""
    services.lock(destination, by=by)
    services.forget_test(destination)
    version = destination.versions.create(
        number=destination.versions.count() + 1,
        encrypted_config=vault.encrypt(exact_json.dumps(config)),
        account=account,
    )
    events.record(
        "destination.configured", by=by, destination=destination.name, kind=destination.kind, version=version.number
    )
    return version


@transaction.atomic
def retitle(destination: Destination, titles: Mapping[str, str], *, by: Account) -> bool:
    """Replaces the templates, which are by action. Says whether that changed anything."""
    services.lock(destination, by=by)
    if (before := destination.titles) == titles:
        return False
    destination.titles = dict(titles)
    destination.save(update_fields=["titles"])
    services.record(destination, "retitled", by=by, before=before, titles=destination.titles)
    return True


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
