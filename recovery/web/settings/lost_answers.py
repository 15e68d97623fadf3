"""Says what a destination's settings let Capyweb do when an answer is lost."""

from ledger.wording import spoken
from recovery.connectors.actions import NamedActions
from recovery.connectors.agent.connector import AgentConnector
from recovery.connectors.base import Connector
from recovery.connectors.http.config import Config
from recovery.connectors.http.connector import HttpConnector
from recovery.web.words import span

_NEEDS_ANSWER = (
    "Its lookup needs an id from the answer, so it cannot help when the answer is lost. "
    "Add a second lookup that does without, such as a list in which to find a marker."
)


def what_follows(connector: Connector) -> str:
    """Completes the sentence "If its answer is ever lost, "."""
    if isinstance(connector, NamedActions):
        return "what follows depends on the action. Its own page lists them."
    if isinstance(connector, AgentConnector) and (lookup := connector.tool_settings.lookup):
        return f"the agent checks with “{spoken(lookup.tool)}”, and you are asked unless that finds it."
    http, traits = _http(connector), connector.traits
    if traits.key_window and traits.key_window > traits.timeout:
        return f"Capyweb can safely send again, since the service ignores a repeat for {span(traits.key_window)}."
    if http and http.repeats:
        return "Capyweb may send again without asking, because you have said that doing it twice does no harm."
    if not traits.can_look_up or _needs_answer(http) or (traits.lookup_flaw and traits.settle is None):
        if traits.has_webhooks:
            return "you are asked, unless its receipt comes first."
        return (
            "you are asked: its lookup cannot tell."
            if traits.can_look_up
            else "you are asked: there is no way to check."
        )
    if traits.lookup_flaw:
        return "Capyweb sends again if its search shows that there is nothing, and otherwise asks you."
    sought = "it"
    if traits.matches_by_content:
        sought = "a matching record that was not there before"
    elif http and http.marker:
        sought = "its marker"
    if traits.settle is None:
        return f"Capyweb looks for {sought}, and asks you unless it is sure that it has found it."
    return f"Capyweb looks for {sought}, sends again if it is proven missing, and asks you if it cannot tell."


def weakness(connector: Connector) -> str:
    """Why its lookup can confirm nothing after a lost answer, and how to mend that. Empty for a sound one, or none."""
    return connector.traits.lookup_flaw or (_NEEDS_ANSWER if _needs_answer(_http(connector)) else "")


def _http(connector: Connector) -> Config | None:
    return connector.config if isinstance(connector, HttpConnector) else None


def _needs_answer(http: Config | None) -> bool:
    return bool(http and http.lookup and http.lookup.queries[-1].needs_answer)
