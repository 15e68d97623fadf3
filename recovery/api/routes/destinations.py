"""Setting destinations up."""

from typing import Any

from django.db import transaction
from ninja import Router, Status
from pydantic import Field

from ledger import services
from ledger.inputs import Input, Line, Name
from ledger.models import Destination
from ledger.models.services import Availability
from recovery.agent import reading
from recovery.api import shapes
from recovery.api.access import OWNER, Request
from recovery.engine import destinations
from recovery.engine.tool_lists import first_sight

router = Router()


class NewConfig(Input):
    config: dict[str, Any]


class NewDestination(NewConfig):
    name: Name
    kind: Name
    display_name: Line | None = None


class Amendment(Input):
    """What is left out stays as it is."""

    display_name: Line | None = None
    status: Availability | None = Field(default=None, strict=False)


@router.get("/destinations", auth=OWNER, response=shapes.DestinationList)
def list_destinations(request: Request) -> shapes.DestinationList:
    """All of them by name, the archived ones too."""
    with reading.snapshot():
        found = Destination.objects.order_by("name")
        return shapes.DestinationList(destinations=[shapes.destination(each) for each in found])


@router.post("/destinations", auth=OWNER, response={201: shapes.DestinationOut})
def create_destination(request: Request, body: NewDestination) -> Status[shapes.DestinationOut]:
    """Sets up an outside system under a name. Its settings are stored encrypted, and never returned.

    An `mcp` server is asked for its tools at once. If that fails, `last_test` says why.
    """
    version = destinations.create(
        name=body.name, display_name=body.display_name, kind=body.kind, config=body.config, by=request.auth
    )
    first_sight.take(version.destination, by=request.auth)
    return Status(201, shapes.destination(version.destination))


@router.put("/destinations/{slug:name}", auth=OWNER, response=shapes.DestinationOut)
def configure_destination(request: Request, name: str, body: NewConfig) -> shapes.DestinationOut:
    """Replaces all of a destination's settings. Operations that were never sent are prepared again.

    One that may have been sent is sent again only if the new settings read the same resources and amount.
    If only its `title` differs, no new version is made, and nothing that waits is touched.
    """
    destination = Destination.objects.get(name=name)
    destinations.configure(destination, config=body.config, by=request.auth)
    first_sight.take(destination, by=request.auth)
    return shapes.destination(destination)


@router.patch("/destinations/{slug:name}", auth=OWNER, response=shapes.DestinationOut)
def amend_destination(request: Request, name: str, body: Amendment) -> shapes.DestinationOut:
    """Changes its display name or its status. Neither withdraws a question or a decision.

    While it is `off`, operations are accepted and wait, and lookups and webhooks go on. `archived` also refuses new
    operations, grants and sources. Setting it to `on` sends what has waited and is allowed.
    """
    destination = Destination.objects.get(name=name)
    with transaction.atomic():
        if body.display_name:
            services.rename(destination, body.display_name, by=request.auth)
        if body.status:
            destinations.set_status(destination, body.status, by=request.auth)
        return shapes.destination(destination)
