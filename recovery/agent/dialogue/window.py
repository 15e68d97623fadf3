"""The chat history, rebuilt from the database, and compacted to the latest turns that fit.

Nothing is summarised. What must not be forgotten is in the brief, which is built from the checkpoint for every turn.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from recovery.agent.dialogue import endpoints, tokens
from recovery.agent.dialogue.models import EndpointVersion, Plan, ToolCall, Turn

Message = dict[str, Any]

# However much room there is. It bounds the work of a turn, and the bill for it.
MOST_TURNS = 60
_PER_MESSAGE = 12  # tokens that a chat template wraps around each message or call
_CUT = "\n[The rest is cut, to fit the context window. Make fewer or smaller calls at a time.]"
_LEFT_OUT = '{"note": "The arguments are left out here, to fit the context window."}'


@dataclass(frozen=True)
class Window:
    start: int
    messages: list[Message]
    tokens: int


def room(plan: Plan, version: EndpointVersion) -> int:
    """The tokens that a prompt may take. A quarter is kept for the reply, and as much goes with each refusal."""
    return int(endpoints.settings_of(version).context_tokens * 0.75 ** (1 + plan.overflows))


def fit(plan: Plan, room: int) -> Window | None:
    """None if not even the latest turn can be made to fit."""
    if room <= 0:
        return None
    turns = _turns(plan)
    sizes = [size(messages) for messages in turns]
    if len(turns) > MOST_TURNS or sum(sizes) > room:
        # Half goes at once. A prompt whose start stays the same for many turns is read from the server's cache.
        while len(turns) > 1 and (len(turns) > MOST_TURNS // 2 or sum(sizes) > room // 2):
            del turns[0], sizes[0]
    messages = [message for turn in turns for message in turn]
    if sum(sizes) > room:
        messages = _squeezed(messages, room)
        sizes = [size(messages)]
    return Window(plan.turns - len(turns) + 1, messages, sum(sizes)) if sum(sizes) <= room else None


def size(messages: list[Message]) -> int:
    texts = [message["content"] + message.get("reasoning_content", "") for message in messages]
    for message in messages:
        texts += [call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls", ())]
    acknowledgements = 2 * sum(message["role"] == "user" for message in messages)  # one may have to go before each
    return tokens.estimate("".join(texts)) + _PER_MESSAGE * (len(texts) + acknowledgements)


def _turns(plan: Plan) -> list[list[Message]]:
    if not (turns := _turns_from(plan.task_id, plan.window_start)):
        return []
    calls, results = defaultdict[int, list[Message]](list), defaultdict[int, list[Message]](list)
    for turn_id, call_id, name, arguments, well_formed, extra, result in _calls_of([turn[0] for turn in turns]):
        # Servers parse the history too, and would refuse it for good over one malformed call.
        name = name if re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) else "unknown"
        function = {"name": name, "arguments": arguments if well_formed else "{}"}
        call = {"id": call_id, "type": "function", "function": function}
        calls[turn_id].append(call | {"extra_content": json.loads(extra)} if extra else call)
        results[turn_id].append({"role": "tool", "tool_call_id": call_id, "content": result})

    found = []
    for turn_id, note, text, reasoning in turns:
        reply: Message = {"role": "assistant", "content": text or ("" if calls[turn_id] else "(nothing)")}
        if calls[turn_id]:
            reply["tool_calls"] = calls[turn_id]
        if calls[turn_id] and reasoning:  # a server that sends it with a call expects it back
            reply["reasoning_content"] = reasoning
        found.append([*([{"role": "user", "content": note}] if note else []), reply, *results[turn_id]])
    return found


def _squeezed(messages: list[Message], room: int) -> list[Message]:
    """Cuts the longest parts of one turn, and keeps every call with its result."""
    share = room
    while size(squeezed := [_cut(message, share) for message in messages]) > room and share > 0:
        share = share * 3 // 4
    return squeezed


def _cut(message: Message, share: int) -> Message:
    cut = dict(message)
    for part in ("content", "reasoning_content"):
        if tokens.estimate(cut.get(part, "")) > share + tokens.estimate(_CUT):
            cut[part] = tokens.start_of(cut[part], share) + _CUT
    if "tool_calls" in cut:
        cut["tool_calls"] = [
            call | {"function": call["function"] | {"arguments": _LEFT_OUT}}
            if tokens.estimate(call["function"]["arguments"]) > share + tokens.estimate(_LEFT_OUT)
            else call
            for call in cut["tool_calls"]
        ]
    return cut


def _turns_from(task_id: UUID, number: int) -> list[tuple[int, str, str, str]]:
    return list(Turn.objects.filter(task=task_id, number__gte=number).values_list("id", "note", "text", "reasoning"))


def _calls_of(turn_ids: list[int]) -> list[tuple[Any, ...]]:
    columns = "turn_id", "call_id", "name", "arguments", "well_formed", "extra_content", "result"
    return list(ToolCall.objects.filter(turn__in=turn_ids).values_list(*columns))
