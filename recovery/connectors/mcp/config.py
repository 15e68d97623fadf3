"""The settings of an MCP server with an address."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from ledger import exact_json
from ledger.inputs import Line
from recovery.connectors.fields import Certificate, Timeout
from recovery.connectors.http.config import Headers, Url
from recovery.connectors.http.urls import UrlTemplate
from recovery.connectors.mcp_tools.settings import ToolSettings
from recovery.connectors.reach import Reach


def _fixed(url: UrlTemplate) -> UrlTemplate:
    if url.placeholders:
        raise ValueError("must have no placeholder")
    return url


def _the_owners(headers: dict[str, str]) -> dict[str, str]:
    names = [name.lower() for name in headers]
    for given, name in zip(headers, names, strict=True):
        if name.startswith("mcp-") or name in ("accept", "content-type", "last-event-id"):
            raise ValueError(f"must not have {given}, which Capyweb sets itself")
        if names.count(name) > 1:
            raise ValueError(f"must not have {given} twice")
    return headers


class Config(Reach):
    url: Annotated[Url, AfterValidator(_fixed)]
    secret_headers: Annotated[Headers, AfterValidator(_the_owners)] = Field(default={}, repr=False)
    timeout_seconds: Timeout = timedelta(seconds=60)
    ca_certificate: Certificate | None = None
    account: Line | None = None

    @property
    def secrets(self) -> tuple[str, ...]:
        values = self.secret_headers.values()
        bare = [value.split()[-1] for value in values]  # an error message quotes the token without its "Bearer"
        return tuple(dict.fromkeys([*values, *bare, *self.url.tokens]))

    @property
    def identity(self) -> str:
        """All that may select whose records a call reaches."""
        credentials = self.account or {name.lower(): value for name, value in self.secret_headers.items()}
        return exact_json.digest([str(self.url), credentials])


class ActionConfig(Config, ToolSettings):
    reads: bool = False  # type: ignore[assignment]
