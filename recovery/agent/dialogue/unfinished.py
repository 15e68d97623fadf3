"""Actions that a model called for and did not get. Its task may complete without them, but is not verified."""

from django.db.models import Q

from ledger import exact_json
from ledger.models import Outcome, Task
from recovery.agent.dialogue.models import ToolCall
from recovery.connectors.identity import same
from recovery.engine.twins.wording import REPEAT_OF

_MOST_TOLD = 5


def reservation(task: Task) -> str:
    """Why the task cannot be called verified, or blank."""
    calls = task.tool_calls.select_related("step__operation").only(
        "task", "name", "arguments", "other_content", "step__position", "step__operation__identity"
    )
    missed = list(calls.filter(Q(other_content=True) | Q(step__operation__outcome=Outcome.REFUSED), step__isnull=False))
    if not missed:
        return ""
    applied = list(calls.filter(id__gt=missed[0].id, repeat=False, step__operation__outcome=Outcome.APPLIED))
    left = [call for call in missed if not any(_makes_up_for(call, later) for later in applied)]
    told = list(dict.fromkeys(map(_sentence, left)))
    more = [f"There are {len(told) - _MOST_TOLD:,} more."] if len(told) > _MOST_TOLD else []
    return " ".join([*told[:_MOST_TOLD], *more])


def _makes_up_for(call: ToolCall, later: ToolCall) -> bool:
    """It has the same identity, or only adds arguments. Any other call may be another action, however alike."""
    assert call.step
    assert later.step
    if later.id < call.id or later.name != call.name:
        return False
    if later.step.operation.identity == call.step.operation.identity:
        return True
    ours, theirs = exact_json.loads(call.arguments), exact_json.loads(later.arguments)
    given = [name for name, value in ours.items() if name != REPEAT_OF and value is not False and value is not None]
    return all(same(ours[name], theirs.get(name)) for name in given)


def _sentence(call: ToolCall) -> str:
    assert call.step
    if call.other_content:
        return f"A later action was taken for a repeat of action {call.step.position + 1}, and was not sent."
    return f"Action {call.step.position + 1} was refused, and no later one is known to have made up for it."
