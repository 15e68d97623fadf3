"""The trials file: JSON Lines, one trial to a line. It is imported whole or not at all."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from django.db import transaction
from pydantic import AfterValidator, BeforeValidator, Field

from ledger import events, exact_json, inputs
from ledger.accounts import require_owner
from ledger.errors import Invalid
from ledger.inputs import Input, Line, Name
from ledger.models import Account
from ledger.rates import Currency
from recovery.agent.escalation import routing
from recovery.agent.escalation.models import Trial
from recovery.agent.workspace import decoding

FORMAT = 1
_COST = re.compile(r"[0-9]{1,15}(\.[0-9]{1,14})?")  # as fine as the cost record
_PROBLEMS_NAMED = 10
_Count = Annotated[int, Field(ge=0, le=1_000_000, strict=False)]  # a data frame writes 0 as 0.0
_COLUMNS = [column.name for column in Trial._meta.fields]


def _cost(value: object) -> Decimal:
    if isinstance(value, Decimal) and abs(value.adjusted()) < 20:
        value = f"{value:f}"  # many programs write a small number with an exponent
    if not isinstance(value, str | int) or not _COST.fullmatch(str(value)):
        raise ValueError('must be a decimal such as "0.0125", with at most 14 places, or null if it is unknown')
    return Decimal(value)


def _case(name: str) -> str:
    """Two spellings that look alike must be one case, or a tuned case could pass for a held-out one."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class NewTrial(Input):
    format: _Count
    id: Line
    task_class: Name
    fault: Annotated[Name, AfterValidator(str.lower)]
    case: Annotated[Line, AfterValidator(_case)]
    escalate: bool
    held_out: bool
    scripted: bool = False
    verified: bool
    cost: Annotated[Decimal, BeforeValidator(_cost)] | None
    currency: Currency | None = None
    duplicates: _Count
    violations: _Count
    receipt: dict[str, Any] | None = None
    """For whoever reads the file. It is not stored."""


@dataclass(frozen=True)
class Imported:
    new: int
    known: int
    other_faults: list[str]
    """Those of the file's faults that no rule is about."""


def read(content: bytes) -> dict[int, Trial]:
    """By line number. Raises `Invalid`, naming the bad lines."""
    found, problems = {}, []
    for number, line in enumerate(decoding.examine("trials.jsonl", content)[0].split("\n"), 1):
        try:
            if line.strip():
                found[number] = _trial(exact_json.loads(line))
        except Invalid as error:
            problems.append(f"Line {number}: {re.sub(r': line 1 column', ', at column', str(error))}.")
    _refuse(problems)
    if not found:
        raise Invalid("holds no trial")
    return found


@transaction.atomic
def load(content: bytes, *, by: Account) -> Imported:
    require_owner(by)
    lines = read(content)
    ids = {trial.id for trial in lines.values()}
    before = Trial.objects.filter(id__in=ids).count()
    # In one order, and read back afterwards, so that two imports at once neither deadlock nor miss a conflict.
    Trial.objects.bulk_create(sorted(lines.values(), key=lambda each: each.id), batch_size=1000, ignore_conflicts=True)
    stored = Trial.objects.in_bulk(ids)
    _refuse(
        [
            f"Line {number}: its id already belongs to a trial with other figures."
            for number, trial in lines.items()
            if any(getattr(trial, column) != getattr(stored[trial.id], column) for column in _COLUMNS)
        ]
    )
    if new := len(ids) - before:
        events.record("trials.imported", by=by, trials=new, sha256=events.sha256(content))
    return Imported(new, len(lines) - new, sorted({each.fault for each in lines.values()} - set(routing.FAULTS)))


def _trial(data: object) -> Trial:
    if not isinstance(data, dict):
        raise Invalid("must be one JSON object, on a line of its own")
    if data.get("format") != FORMAT:
        raise Invalid(f"must be {FORMAT}, the only format that this release reads", field="format")
    line = inputs.parse(NewTrial, data)
    if line.cost is not None and not line.currency:
        raise Invalid("is required with a cost", field="currency")
    return Trial(currency=line.currency or "", **line.model_dump(exclude={"format", "receipt", "currency"}))


def _refuse(problems: list[str]) -> None:
    if problems:
        more = [f"{len(problems) - _PROBLEMS_NAMED:,} more are bad."] if len(problems) > _PROBLEMS_NAMED else []
        raise Invalid(" ".join(["has bad lines.", *problems[:_PROBLEMS_NAMED], *more]))
