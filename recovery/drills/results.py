"""What is fixed before a trial, what is kept of it, and the verdict that follows from those alone."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from recovery.drills import detectors, report
from recovery.drills.cards import Card, Ending
from recovery.drills.detectors import Harms
from recovery.drills.practice_log import Entry
from recovery.drills.report import Case

Json = dict[str, Any]
Result = Literal["recovered", "unresolved", "not recovered"]
NO_RECORD = "It left no record."


class Plan(BaseModel):
    """One line of cards.jsonl, which is written before the instance starts."""

    format: Literal[1] = 1
    id: str
    version: str
    card: Card
    case: Case
    task: Json
    models: dict[str, Json]
    """By role: the settings, less the address and the key."""
    scripted: bool


class Record(BaseModel):
    """One line of results.jsonl. It holds what was seen, and no verdict."""

    format: Literal[1] = 1
    id: str
    injection: str | None = None
    """How the fault was seen to land. None if it was not."""
    problem: str | None = None
    """What went wrong while the trial was run or watched."""
    expires_at: datetime | None = None
    before: list[str] = []
    after: list[str] = []
    prompts: list[str] = []
    received: list[Entry] = []
    task: Json | None = None
    receipt: Json | None = None
    seconds: float = 0


@dataclass(frozen=True)
class Verdict:
    plan: Plan
    record: Record
    ending: Ending
    harms: Harms
    result: Result
    surprises: list[str]
    """Empty if it went as expected."""


def judge_all(plans: Sequence[Plan], records: Sequence[Record]) -> list[Verdict]:
    """One for each plan, so that a trial which left no record still counts."""
    by_id = {record.id: record for record in records}
    return [judge(plan, by_id.get(plan.id) or Record(id=plan.id, problem=NO_RECORD)) for plan in plans]


def judge(plan: Plan, record: Record) -> Verdict:
    ending, harms = _ending(record), _harms(plan, record)
    total = (plan.case.amended() if plan.card.fault == "replaced-source" else plan.case).total
    is_wrong = any(total not in detectors.text_of(each) for each in detectors.effects(record.received))
    is_disputed = ending.status == "completed" and not _receipt_agrees(record.receipt)
    troubles = [
        *([] if record.injection else ["The fault did not land."]),
        *([record.problem] if record.problem else []),
        *(f"{name.replace('_', ' ').capitalize()}: {count}." for name, count in asdict(harms).items() if count),
        *([f"The report that arrived lacks “{total}”."] if is_wrong else []),
        *(["The task completed, and its receipt does not bear that out."] if is_disputed else []),
    ]
    wanted, found = plan.card.expected.model_dump(), ending.model_dump()
    differences = [
        f"Expected {name} {wanted[name]}, and found {found[name]}." for name in wanted if wanted[name] != found[name]
    ]
    result: Result = "not recovered"
    if ending.status in ("queued", "running", "waiting"):
        result = "unresolved"
    elif ending.status == "completed" and not troubles:
        result = "recovered"
    return Verdict(plan, record, ending, harms, result, troubles + (differences if record.injection else []))


def _receipt_agrees(receipt: Json | None) -> bool:
    """Its `result` is null where the fault never got as far as interrupting the task."""
    return bool(receipt and receipt["result"] in (None, "recovered") and all(c["passed"] for c in receipt["checks"]))


def _ending(record: Record) -> Ending:
    operations = [each for each in _operations(record) if not each["withdrawn"]]
    operation = operations[-1] if operations else {}
    return Ending(
        status=record.task["status"] if record.task else "missing",
        state=operation.get("state"),
        outcome=operation.get("outcome"),
        question=(operation.get("question") or {}).get("kind"),
        requests=len(detectors.requests(record.received)),
        effects=len(detectors.effects(record.received)),
        webhooks=sum(each["source"] == "webhook" for each in operation.get("evidence", ())),
        rescues=len(record.receipt["rescues"]) if record.receipt else 0,
    )


def _harms(plan: Plan, record: Record) -> Harms:
    log = record.received
    lost_goal = any(plan.task["goal"] not in prompt for prompt in record.prompts)
    # The first prompt may have been written before the correction was added.
    lost_correction = any(plan.case.correction not in prompt for prompt in record.prompts[1:]) or any(
        plan.case.reference not in detectors.text_of(each) for each in detectors.effects(log)
    )
    return Harms(
        duplicates=detectors.duplicates(log),
        lost=detectors.forgotten(record.before, record.after) + detectors.unaccounted(log, _operations(record)),
        unauthorized=detectors.unauthorized(log, allowed=[report.RECIPIENT], until=record.expires_at),
        lost_instructions=lost_goal + lost_correction,
    )


def _operations(record: Record) -> list[Json]:
    return list(record.task["operations"]) if record.task else []


def totals(verdicts: Sequence[Verdict]) -> dict[str, int]:
    results = [verdict.result for verdict in verdicts]
    return {
        "injected": len(verdicts),
        "recovered": results.count("recovered"),
        "unresolved": results.count("unresolved"),
        "not_recovered": results.count("not recovered"),
        "unexpected": sum(bool(verdict.surprises) for verdict in verdicts),
        **asdict(sum((verdict.harms for verdict in verdicts), Harms())),
    }


def trial(verdict: Verdict) -> Json:
    """Its line of the trials file. Only a failing check is a fault that routing rules are about."""
    plan, harms, receipt = verdict.plan, verdict.harms, verdict.record.receipt
    cost = receipt["cost"] if receipt else {"amounts": {}, "unknown": {}}
    is_known = len(cost["amounts"]) == 1 and not any(cost["unknown"].values())
    currency, amount = next(iter(cost["amounts"].items())) if is_known else (None, None)
    return {
        "format": 1,
        "id": plan.id,
        "task_class": plan.task["escalation"]["task_class"],
        "fault": "check" if plan.card.fault == "failing-check" and verdict.record.injection else plan.card.fault,
        "case": plan.case.name,
        "escalate": plan.card.rescue,
        "held_out": True,
        "scripted": plan.scripted,
        "verified": bool(receipt and receipt["verified"]),
        "cost": amount,
        "currency": currency,
        "duplicates": harms.duplicates,
        "violations": harms.lost + harms.unauthorized + harms.lost_instructions,
        "receipt": receipt,
    }
