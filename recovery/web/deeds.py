"""What a model did in each turn, in a founder's words."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from ledger import exact_json
from ledger.errors import Invalid
from ledger.models import Account, Destination
from ledger.models.operations import BULKY_OF_OPERATION
from ledger.wording import isolated, named
from recovery.agent.dialogue.models import ModelCall, ToolCall
from recovery.engine.models import Step
from recovery.web import sentences

# By tool, what the model did and what it tried to do.
_DEEDS = {
    "read_source": ("Read {file}", "read {file}"),
    "read_artifact": ("Read {file} again", "read {file}"),
    "write_artifact": ("Wrote {file}", "write {file}"),
    "withdraw_action": ("Took an action back", "take an action back"),
    "report_ambiguity": ("Said that something is unclear", "say that something is unclear"),
    "hand_back": ("Gave the task back to the first model", "give the task back"),
}


@dataclass(frozen=True)
class Deed:
    call: ToolCall
    sentence: str


def of(calls: Iterable[ModelCall], viewer: Account) -> list[tuple[ModelCall, list[Deed]]]:
    """For an owner. Takes calls from `reading.model_calls`."""
    made = [(call, list(call.turn.tool_calls.all()) if hasattr(call, "turn") else []) for call in calls]
    steps = Step.objects.filter(id__in=[each.step_id for _, found in made for each in found if each.step_id])
    operations = {
        each.id: each.operation for each in steps.select_related("operation__destination").defer(*BULKY_OF_OPERATION)
    }
    said, labels = sentences.about(operations.values(), viewer), Destination.labels()

    def sentence(call: ToolCall) -> str:
        if not call.step_id:
            return _without_action(call, labels)
        about = said[operations[call.step_id].id]
        return f"Asked a second time for: {about.thing}." if call.repeat else f"{about.thing}. {about.fate}"

    return [(call, [Deed(each, sentence(each)) for each in found]) for call, found in made]


def _without_action(call: ToolCall, labels: dict[str, str]) -> str:
    where = labels.get(call.name.rpartition("__")[0])
    unknown = f"send something through {isolated(where)}" if where else "use a tool that it does not have"
    did, do = (each.replace("{file}", _file(call)) for each in _DEEDS.get(call.name, ("", unknown)))
    if call.failed:
        return f"Tried to {do}, which did not work.{' Nothing was sent.' if where else ''}"
    return f"{did}." if call.result else f"Asked to {do}. That has not been done."


def _file(call: ToolCall) -> str:
    with suppress(Invalid):
        if call.well_formed and isinstance(name := exact_json.loads(call.arguments).get("name"), str) and name:
            return named(name)
    return "a file"
