"""For an agent that runs outside Capyweb. It needs only an address and a token. See docs/reference/agents.md."""

from capyweb.client._clients import AsyncCapyweb, Capyweb
from capyweb.client._types import CapywebError, NotDone, NotSaved, NotSent, Operation, Refused

__all__ = ["AsyncCapyweb", "Capyweb", "CapywebError", "NotDone", "NotSaved", "NotSent", "Operation", "Refused"]
