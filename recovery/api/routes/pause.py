"""The switch that pauses all sending."""

from ninja import Router

from ledger import instance
from ledger.inputs import Input
from recovery.agent import control
from recovery.api.access import OWNER, Request

router = Router()


class Sending(Input):
    paused: bool


@router.get("/sending", response=Sending)
def read_sending(request: Request) -> Sending:
    """Whether all sending is paused."""
    return Sending(paused=instance.is_paused())


@router.put("/sending", auth=OWNER, response=Sending)
def set_sending(request: Request, body: Sending) -> Sending:
    """Pauses or resumes all sending. Lookups and questions go on during a pause.

    After a restore, to resume is to say that the instance which was backed up is off.
    """
    control.set_paused(paused=body.paused, by=request.auth)
    return body
