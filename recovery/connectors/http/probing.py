"""Connects to the API, and looks up an operation that never was. It sends nothing that could have an effect."""

import uuid

from recovery.connectors.base import Request
from recovery.connectors.http import lookup
from recovery.connectors.http.config import Config
from recovery.connectors.results import CannotTell, Found, Probe
from recovery.connectors.wire import Wire


def probe(config: Config, deadline: float) -> Probe:
    origin = config.url.origin
    with Wire(origin.host, origin.port, deadline=deadline, ca_certificate=config.ca_certificate) as wire:
        try:
            wire.connect(tls=origin.scheme == "https")
        except OSError as error:
            return Probe(False, f"The server could not be reached: {wire.explain(error)}.")
    if config.query_without_id and not config.query_by_content:
        return Probe(False, f"The server can be reached. {lookup.FLAW}")
    untested = (
        "The server can be reached. The rest of its address, and its key, cannot be tested without sending something."
    )
    if config.lookup is None or not set(config.lookup.placeholders) <= {"operation_id"}:
        return Probe(True, untested)
    never = Request(operation_id=str(uuid.uuid4()), action="send", arguments={}, content=b"", deadline=deadline)
    match lookup.look_up(config, config.lookup, never, None):
        case Found():
            return Probe(False, "The lookup found an action that was never sent, so it would confirm anything.")
        case lookup.SAME_FOR_ANY_ID:
            return Probe(False, "The lookup answers 200 for an action that was never sent. Check its address.")
        case CannotTell(summary, failed=True):
            return Probe(False, f"The server can be reached. {summary}")
        case _:
            return Probe(True, "The server can be reached, and its lookup does not find what was never sent.")
