"""What a task says beforehand about its own recovery. It is stored with the plan, so a new field needs a default."""

from typing import Annotated

from pydantic import Field

from ledger.errors import Invalid, inside
from ledger.inputs import STORABLE, Input, Name
from recovery.agent.dialogue.models import Plan
from recovery.agent.dialogue.plans import Limits
from recovery.agent.escalation.models import Remedy
from recovery.agent.models import Fault

REPAIRS = {
    Remedy.WAIT: (Fault.MODEL, Fault.DEPENDENCY),
    Remedy.FETCH: (Fault.DEPENDENCY, Fault.CHECK, Fault.DESTINATION, Fault.AMBIGUITY),
    Remedy.TELL: (Fault.CHECK, Fault.TOOL, Fault.DESTINATION, Fault.AMBIGUITY),
}
"""The faults that each remedy can do something about."""


class RecoveryStep(Input):
    do: Remedy = Field(strict=False)
    faults: list[Annotated[Fault, Field(strict=False)]] = Field(min_length=1, max_length=20)
    times: int = Field(default=1, ge=1, le=10)
    seconds: int = Field(default=0, ge=0, le=24 * 3600)
    text: Annotated[str, Field(max_length=10_000), STORABLE] = ""


class Rescuer(Limits):
    """Its limits hold for all of the task's rescues together."""

    model: Name = Field(description="A model's name.")
    times: int = Field(default=1, ge=1, le=10, description="Rescues, 10 at most.")
    turns: int = Field(default=10, ge=1, le=1000)
    tokens: int = Field(default=200_000, ge=1, le=10_000_000_000)
    seconds: int = Field(default=900, ge=1, le=30 * 24 * 3600)


class Escalation(Input):
    task_class: Name = "general"
    steps: list[RecoveryStep] = Field(default=[], max_length=20)
    rescuer: Rescuer | None = None


def of(plan: Plan) -> Escalation | None:
    return None if plan.escalation is None else Escalation.model_validate(plan.escalation)


def validate(escalation: Escalation, *, has_fetched_source: bool) -> None:
    for position, step in enumerate(escalation.steps):
        with inside(f"steps.{position}"):
            if not set(step.faults) <= set(REPAIRS[step.do]):
                raise Invalid(f"must be among {', '.join(REPAIRS[step.do])}, for {step.do} to help", field="faults")
            if bool(step.seconds) != (step.do == Remedy.WAIT):
                raise Invalid("is required to wait, and applies to nothing else", field="seconds")
            if bool(step.text.strip()) != (step.do == Remedy.TELL):
                raise Invalid("is required to tell, and applies to nothing else", field="text")
            if step.do == Remedy.FETCH and not has_fetched_source:
                raise Invalid("needs a source that is read from a destination", field="do")
