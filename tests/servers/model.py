"""The drill's model server, with replies that a test plans. It refuses a history that a real one would refuse."""

import json
from collections import deque

from django.db import connections

from recovery.drills.scripted import ModelServer, Reply, call, calls, delta, done, error

__all__ = ["Reply", "ScriptedModel", "call", "calls", "delta", "done", "error"]


class ScriptedModel(ModelServer):
    """Replies with what was planned, in order, and after that with whatever `policy` makes of the request."""

    def __init__(self):
        super().__init__(lambda request: done())
        self.faults, self._planned = [], deque()

    def __exit__(self, *_):
        super().__exit__()
        assert self.faults == []

    def plan(self, *replies):
        """A reply may be a function of the request, which then runs while the model is being waited for."""
        self._planned.extend(replies)
        return replies[0]

    def config(self, **more):
        return {"base_url": self.url, "model": "scripted", **more}

    def messages(self, role, request=-1):
        return [message["content"] for message in self.requests[request]["messages"] if message["role"] == role]

    def results(self, request=-1):
        return self.messages("tool", request)

    def brief(self, request=-1):
        return self.messages("system", request)[0]

    def told(self, request=-1):
        """The last thing that the model was shown."""
        return self.requests[request]["messages"][-1]["content"]

    def reply_to(self, request):
        if fault := _fault_in(request["messages"]):
            self.faults.append(fault)
            return error(400, fault)
        reply = self._planned.popleft() if self._planned else self.policy
        try:
            return reply(request) if callable(reply) else reply
        finally:
            connections.close_all()  # any that the script opened in this thread


def _fault_in(messages):
    """Each call needs an id of its own, arguments that parse, and exactly one result, straight after it."""
    awaited, used, previous = [], set(), None
    for message in messages:
        if message["role"] == "tool":
            if not awaited or message["tool_call_id"] != awaited.pop(0) or not message["content"]:
                return f"a result that is empty or has no call: {message}"
        elif awaited:
            return f"calls with no result: {awaited}"
        elif message["role"] == previous or (previous, message["role"]) == ("tool", "user"):
            return f"a message from the {message['role']} straight after one from the {previous}"
        for each in message.get("tool_calls", []):
            if not each["id"] or each["id"] in used or not each["function"]["arguments"].lstrip().startswith("{"):
                return f"a malformed call: {each}"
            json.loads(each["function"]["arguments"])
            used.add(each["id"])
            awaited.append(each["id"])
        previous = message["role"]
    return f"calls with no result: {awaited}" if awaited else ""
