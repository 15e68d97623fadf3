"""Actions that only read."""

from ninja import Router
from pydantic import BaseModel

from recovery.agent.outside import reads
from recovery.api.access import OWNER_OR_AGENT, Request

router = Router()


class ReadOut(BaseModel):
    ok: bool
    message: str
    answer: str | None


@router.post("/reads", auth=OWNER_OR_AGENT, response=ReadOut)
def read_through(request: Request, body: reads.NewRead) -> ReadOut:
    """Runs an action that only reads, under a standing grant. It is logged without its content, and never asks.

    `ok` is false if the destination failed or refused. For the agent's own tool, a 200 allows the agent to run it.
    """
    if (found := reads.read(body, by=request.auth)) is None:
        return ReadOut(ok=True, message="It is allowed. Run it yourself.", answer=None)
    return ReadOut(ok=found.ok, message=found.summary, answer=found.text)
