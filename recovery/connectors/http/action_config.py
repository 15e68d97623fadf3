"""The settings of one named action of an HTTP destination."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from ledger.errors import Invalid, inside
from recovery.connectors.free_form import merged
from recovery.connectors.http.config import Config, read_config
from recovery.connectors.http.placeholders import PLACEHOLDER
from recovery.connectors.http.urls import UrlTemplate

# None of these goes along to another server.
_OF_THE_ORIGIN = ("secret_headers", "headers", "account")


class ActionConfig(Config):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"  # type: ignore[assignment]
    reads: bool = False  # type: ignore[assignment]
    path: str = ""
    """Already joined to `url`."""

    @property
    def has_body(self) -> bool:
        return self.method != "GET"

    @property
    def sends_all_as_json(self) -> bool:
        return self.method not in ("GET", "DELETE") and super().sends_all_as_json

    @cached_property
    def path_fields(self) -> frozenset[str]:
        return frozenset(name.removeprefix("arguments.") for name in PLACEHOLDER.findall(self.path))


def read_action(inherited: Mapping[str, Any], own: Mapping[str, Any]) -> Config:
    """`inherited` has been checked as the destination's own settings."""
    base, own = inherited["url"], dict(own)
    own |= _addressed(base, own)
    if isinstance(lookup := own.get("lookup"), Mapping):
        with inside("lookup"):
            own["lookup"] = lookup = _query(base, lookup)
            if isinstance(lookup.get("fallback"), Mapping):
                with inside("fallback"):
                    lookup["fallback"] = _query(base, lookup["fallback"])
    left_out = ["source_url", "listing"]
    if own.get("url") and not own.get("path") and _parsed(own["url"], "url").origin != UrlTemplate.parse(base).origin:
        left_out += _OF_THE_ORIGIN
    inherited = {name: value for name, value in inherited.items() if name not in left_out}
    if isinstance(own.get("headers"), Mapping):
        own["headers"] = merged(inherited.get("headers", {}), own["headers"])
    config = read_config(merged(inherited | ({"method": "GET"} if own.get("reads") else {}), own), ActionConfig)
    if config.reads and config.method not in ("GET", "POST"):
        raise Invalid("must be GET or POST for an action that only reads", field="method")
    if config.reads and "operation_id" in config.url.placeholders:
        raise Invalid("cannot use {operation_id}: a read is no operation", field="path" if config.path else "url")
    return config


def _query(base: str, query: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in query.items() if name != "path"} | _addressed(base, query)


def _addressed(base: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """The `url` that their `path` stands for, if they have one. It follows the destination's path."""
    if (path := settings.get("path")) is None:
        return {}
    if settings.get("url") is not None:
        raise Invalid("cannot be combined with url", field="path")
    if not isinstance(path, str) or not path.startswith("/"):
        raise Invalid("must start with /, such as /issues/{arguments.number}", field="path")
    (start, _, fixed), (rest, _, more) = base.partition("?"), path.partition("?")
    query = "&".join(filter(None, [fixed, more]))
    _parsed(url := start.rstrip("/") + rest + (f"?{query}" if query else ""), "path")
    return {"url": url}


def _parsed(url: object, field: str) -> UrlTemplate:
    try:
        return UrlTemplate.parse(url)
    except ValueError as error:
        raise Invalid(str(error), field=field) from None
