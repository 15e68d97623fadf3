"""Whether a reply with no tool call means that the model has ended its work."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from ledger.models import Outcome, Task
from recovery.agent import checkpoint
from recovery.agent.dialogue import tools, window, written_calls
from recovery.agent.dialogue.models import Plan, Turn
from recovery.agent.dialogue.written_calls import Written

_MAY_HOLD_A_CALL = re.compile(r"[{<\[_]|Action")  # which spares most replies the work of listing the tools


@dataclass(frozen=True)
class Slip:
    advice: str
    """For the model."""
    reason: str
    """For the owner, if the model keeps on."""


_EMPTY = Slip(
    "Your reply was empty. If work is left, call the tools. If not, say in a sentence what you did.",
    "The model keeps giving empty replies, so nothing shows that the work is done. Try another model.",
)


def unmade_call(task: Task, plan: Plan, last: Turn, now: datetime) -> Slip | None:
    """A call that was written as text stands until a real one follows, whatever the model says in between."""
    turns = _turns_after(task.id, max(plan.resumed_after, plan.turns - window.MOST_TURNS))
    said = [(turn, _said(turn)) for turn in turns if turn.known.corrections == last.known.corrections]
    if not (said := [(turn, text) for turn, text in said if _MAY_HOLD_A_CALL.search(text)]):
        return None
    offered = [each["function"] for each in tools.offered(checkpoint.build(task, now, latest=1, judge=False), plan)]
    schemas = {each["name"]: each["parameters"] for each in offered}
    for turn, text in said:
        for written in _unmade(task, turn, written_calls.find(text, schemas), is_last=turn.id == last.id):
            what = f"a call of {written.tool}" if written.tool else "a tool call"
            return Slip(
                f"You wrote {what} as text, which does nothing: it was not carried out. Make it as a real tool call. "
                "If you only described a call that you have made, do not repeat it: say so in plain words.",
                f"The model wrote {what} as text and never made it, so it was not carried out. "
                "Try another model, or check that its server is set up for tool calls.",
            )
    return None


def silence(task: Task, last: Turn) -> Slip | None:
    """Some models say nothing when they are done. That is taken for the end only beside checks or an effect."""
    if written_calls.spoken(last.text) or task.has_checks:
        return None
    has_acted = task.operations.filter(outcome=Outcome.APPLIED).exists()
    return None if has_acted and last.after_failed_checks else _EMPTY


def _said(turn: Turn) -> str:
    """A model drafts calls as it reasons, so its reasoning counts only where it is all that there is."""
    return written_calls.spoken(turn.text) or ("" if turn.calls else f"{turn.reasoning}\n{turn.text}".strip())


def _unmade(task: Task, turn: Turn, found: list[Written], *, is_last: bool) -> Iterator[Written]:
    if not found:
        return
    calls = task.tool_calls.filter(failed=False).values_list("turn_id", "name", "arguments")
    made = [written_calls.words_in(f"{name} {arguments}") for _, name, arguments in calls]
    later = {name for turn_id, name, _ in calls if turn_id > turn.id}
    for written in found:
        # A summary may quote any real call. With no word around it, an older one may be wanted again.
        quotable = made[-1:] if is_last and not written.follows_prose else made
        is_quoted = bool(written.words) and any(written.words <= words for words in quotable)
        is_made_up_for = any(_is_action(name) or not _is_action(written.tool) for name in later)
        was_described = not is_last and written.is_in_sentence and any(name == written.tool for _, name, _ in calls)
        if not (is_quoted or is_made_up_for or was_described):
            yield written


def _is_action(tool: str) -> bool:
    return "__" in tool


def _turns_after(task_id: UUID, number: int) -> list[Turn]:
    return list(Turn.objects.filter(task=task_id, number__gt=number, cut_off=False, call__rescue=None).reverse())
