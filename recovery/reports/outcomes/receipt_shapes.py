"""A recovery receipt. The API returns it and people keep it, so a field may be added, but never removed or renamed."""

from collections import Counter
from datetime import datetime
from decimal import Decimal
from uuid import UUID

from django.db import models
from pydantic import BaseModel, Field

from ledger.costs import Total
from ledger.models import Basis, CostKind, Outcome, State, Status, Unpriced
from recovery.agent.checkpoint import Check, Checkpoint
from recovery.agent.escalation.models import Contribution
from recovery.agent.interruptions import Difference
from recovery.agent.models import Fault
from recovery.reports.outcomes.harms import Harms
from recovery.reports.outcomes.minutes import TimeSpent
from recovery.reports.outcomes.recoveries import Result

FORMAT = 1


class Move(models.TextChoices):
    """Something that was done about an interruption. Each `Remedy` is one, under the same name."""

    TAKEOVER = "takeover", "Capyweb took the task up again"
    LOOKUP = "lookup", "Capyweb asked the destination, and that settled an action"
    RETRY = "retry", "An action was tried again"
    WAIT = "wait", "Capyweb waited, and tried again"
    FETCH = "fetch", "Capyweb read its files again"
    TELL = "tell", "Capyweb gave the model a prepared instruction"
    RESCUE = "rescue", "A second model was handed the task"
    DECISION = "decision", "A person answered a question"
    CORRECTION = "correction", "An owner added a correction"
    RESUME = "resume", "The task was resumed"


class Spend(BaseModel):
    amounts: dict[str, str]
    unknown: dict[Unpriced, int]

    @classmethod
    def of(cls, total: Total) -> "Spend":
        amounts = {each.currency: f"{each.amount:f}" for each in total.money}
        return cls(amounts=amounts, unknown={Unpriced(reason): count for reason, count in total.unknown.items()})

    @property
    def as_total(self) -> Total:
        amounts = {currency: Decimal(amount) for currency, amount in self.amounts.items()}
        return Total(amounts, Counter({reason.value: count for reason, count in self.unknown.items()}))


class FaultOut(BaseModel):
    at: datetime
    fault: Fault | None
    cause: str


class RepairOut(BaseModel):
    at: datetime
    kind: Move


class RescueOut(BaseModel):
    at: datetime
    fault: Fault
    rule_version: int
    turns: int
    contribution: Contribution | None
    cut_short: str | None
    report: dict[str, str] | None


class ActionOut(BaseModel):
    step: int
    destination: str
    summary: str
    state: State
    outcome: Outcome | None
    basis: Basis | None
    attempts: int
    reference: str | None
    last_word: str | None


class Suggestion(BaseModel):
    task_class: str
    fault: Fault
    escalate: bool


class Receipt(BaseModel):
    format: int = FORMAT
    task: UUID
    status: Status
    verified: bool
    result: Result | None = Field(description="Null if the task was never interrupted.")
    rescuer_credited: bool = Field(description="Whether a rescuer's fix is part of the recovery.")

    first_checkpoint: Checkpoint | None = Field(
        description="At the first interruption. `differences` says what has changed since."
    )
    faults: list[FaultOut]
    repairs: list[RepairOut]
    rescues: list[RescueOut] = Field(description="An accountant gets none of their reports.")
    differences: list[Difference]
    diff: str | None = Field(
        description="A unified diff of the first 1,000 lines of up to 20 artifacts. Null for an accountant."
    )
    actions: list[ActionOut]
    checks: list[Check]
    constraints: Harms = Field(description="Lost state, duplicates, unauthorized actions and lost instructions.")

    began_at: datetime
    ended_at: datetime | None
    time_spent: TimeSpent = Field(description="People's time. An agent does not get it as money.")
    cost: Spend = Field(description="Amounts by currency, and unknown entries by reason.")
    cost_by_kind: dict[CostKind, Spend]
    suggestions: list[Suggestion] = Field(
        description="Routing rules worth a trial: not to escalate where a rescue contributed nothing, and to escalate"
        " where the rule forbade it and the task failed."
    )
