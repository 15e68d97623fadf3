"""Setting destinations up."""

from typing import Any

from ninja import Router, Status

from ledger.inputs import Input, Name
from ledger.models import Destination
from recovery.api import shapes
from recovery.api.access import OWNER, Request
from recovery.engine import destinations

router = Router()


class NewConfig(Input):
    config: dict[str, Any]


class NewDestination(NewConfig):
    name: Name
    kind: Name


@router.post("/destinations", auth=OWNER, response={201: shapes.DestinationOut})
def create_destination(request: Request, body: NewDestination) -> Status[shapes.DestinationOut]:
    """Sets up an outside system under a name. Its settings are stored encrypted, and never returned."""
    version = destinations.create(name=body.name, kind=body.kind, config=body.config, by=request.auth)
    return Status(201, shapes.destination(version))


@router.put("/destinations/{slug:name}", auth=OWNER, response=shapes.DestinationOut)
def configure_destination(request: Request, name: str, body: NewConfig) -> shapes.DestinationOut:
    """Replaces all of a destination's settings. Operations that were never sent are prepared again."""
    destination = Destination.objects.get(name=name)
    return shapes.destination(destinations.configure(destination, config=body.config, by=request.auth))
