"""The version of a receipt that can be shown to anyone.

It is built up from an allow-list, not cut down from the whole: counts, durations, Capyweb's own costs, and words from
our own closed sets. No field takes text, and a test holds that.
"""

from datetime import datetime

from pydantic import BaseModel

from ledger.models import Basis, CostKind, Outcome, State, Status
from recovery.agent.escalation.models import Contribution
from recovery.agent.models import Fault
from recovery.reports.outcomes.harms import Harms
from recovery.reports.outcomes.receipt_shapes import FORMAT, Move, Receipt, Spend
from recovery.reports.outcomes.recoveries import Result


class SharedCheckpoint(BaseModel):
    sources: int
    artifacts: int
    checks_passed: int
    actions_settled: int
    actions_uncertain: int
    actions_pending: int


class SharedFault(BaseModel):
    second: int
    fault: Fault | None


class SharedRepair(BaseModel):
    second: int
    kind: Move


class SharedRescue(BaseModel):
    fault: Fault
    turns: int
    contribution: Contribution | None


class SharedAction(BaseModel):
    state: State
    outcome: Outcome | None
    basis: Basis | None
    attempts: int


class SharedSuggestion(BaseModel):
    fault: Fault
    escalate: bool


class SharedReceipt(BaseModel):
    format: int = FORMAT
    status: Status
    verified: bool
    result: Result | None
    rescuer_credited: bool
    first_checkpoint: SharedCheckpoint | None
    faults: list[SharedFault]
    repairs: list[SharedRepair]
    rescues: list[SharedRescue]
    differences: int
    actions: list[SharedAction]
    checks: list[bool]
    constraints: Harms
    seconds: int | None
    person_seconds: int | None
    decisions_not_measured: int
    cost: Spend
    cost_by_kind: dict[CostKind, Spend]
    suggestions: list[SharedSuggestion]


def shared(whole: Receipt) -> SharedReceipt:
    def second(moment: datetime) -> int:
        return max(round((moment - whole.began_at).total_seconds()), 0)

    point = whole.first_checkpoint
    return SharedReceipt(
        status=whole.status,
        verified=whole.verified,
        result=whole.result,
        rescuer_credited=whole.rescuer_credited,
        first_checkpoint=point
        and SharedCheckpoint(
            sources=len(point.asked.sources),
            artifacts=len(point.verified.artifacts),
            checks_passed=sum(check.passed for check in point.verified.checks),
            actions_settled=len(point.happened),
            actions_uncertain=len(point.uncertain),
            actions_pending=len(point.next.pending),
        ),
        faults=[SharedFault(second=second(each.at), fault=each.fault) for each in whole.faults],
        repairs=[SharedRepair(second=second(each.at), kind=each.kind) for each in whole.repairs],
        rescues=[SharedRescue.model_validate(each, from_attributes=True) for each in whole.rescues],
        differences=len(whole.differences),
        actions=[SharedAction.model_validate(each, from_attributes=True) for each in whole.actions],
        checks=[check.passed for check in whole.checks],
        constraints=whole.constraints,
        seconds=second(whole.ended_at) if whole.ended_at else None,
        person_seconds=whole.time_spent.seconds,
        decisions_not_measured=whole.time_spent.not_measured,
        cost=whole.cost,
        cost_by_kind=whole.cost_by_kind,
        suggestions=[SharedSuggestion(fault=each.fault, escalate=each.escalate) for each in whole.suggestions],
    )
