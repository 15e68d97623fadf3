"""Every kind of destination, by the name that the API uses for it."""

from collections.abc import Mapping
from typing import Any

from recovery.connectors.actions import NamedActions
from recovery.connectors.agent.connector import AgentConnector
from recovery.connectors.base import Connector
from recovery.connectors.email.connector import EmailConnector
from recovery.connectors.files.connector import FilesConnector
from recovery.connectors.free_form import FreeFormConnector
from recovery.connectors.http.connector import HttpConnector
from recovery.connectors.mcp.connector import McpConnector
from recovery.connectors.stripe.connector import StripeConnector

KINDS: dict[str, type[Connector]] = {
    "http": HttpConnector,
    "email": EmailConnector,
    "files": FilesConnector,
    "stripe": StripeConnector,
    "mcp": McpConnector,
    "agent": AgentConnector,
}


def connect(kind: str, config: Mapping[str, Any]) -> Connector:
    """Raises `Invalid`, naming the field."""
    connector = KINDS[kind]
    if "actions" in config and issubclass(connector, FreeFormConnector):
        return NamedActions(connector, config)
    return connector(config)
