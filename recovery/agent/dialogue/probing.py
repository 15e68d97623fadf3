"""Tests a model's settings with one small request, which asks it to call a tool."""

from django.db import transaction

from ledger import clock, costs, services
from ledger.models import Account, CostKind
from recovery.agent.dialogue import billing, calling, endpoints
from recovery.agent.dialogue.models import Endpoint, EndpointVersion
from recovery.agent.dialogue.replies import Failure, Usage
from recovery.connectors.results import Probe

_SECONDS = 55  # a local model may first have to be loaded, and a proxy commonly gives up after a minute
_MOST_TOKENS = 1000
_PING = {"name": "ping", "description": "Says hello.", "parameters": {"type": "object", "properties": {}}}


def probe(endpoint: Endpoint, *, by: Account) -> Probe:
    """Keeps the result. Call it outside any transaction."""
    found = _ask(version := endpoints.current(endpoint.id))
    with transaction.atomic():
        services.lock(endpoint, by=by)
        if endpoints.current(endpoint.id) == version:  # or it was changed during the test
            services.note_test(endpoint, works=found.works, summary=found.summary, by=by)
    return found


def _ask(version: EndpointVersion) -> Probe:
    settings = endpoints.settings_of(version)
    messages = [{"role": "user", "content": "Call the tool named ping."}]
    reply = calling.exchange(
        version,
        settings.request(messages, [{"type": "function", "function": _PING}]),
        seconds=min(settings.timeout_seconds, _SECONDS),
        most_tokens=_MOST_TOKENS,
        is_wanted=lambda: True,
    )
    usage = Usage() if isinstance(reply, Failure) else reply.usage
    costs.record(CostKind.ENVIRONMENT, billing.tokens(version, usage), at=clock.now())
    if isinstance(reply, Failure):
        return Probe(False, reply.summary)
    if not reply.calls:
        return Probe(False, "The model replies, but it did not call a tool when asked to. A task needs one that does.")
    return Probe(True, "The model replies, and can call tools.")
