"""URL templates. A value fills its own place and can change nothing else about the URL."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors.fields import ascii_host
from recovery.connectors.http.placeholders import PLACEHOLDER, Scope, field_of, resolve
from recovery.connectors.wording import is_one_line

MAX_TEMPLATE_LENGTH = 4000
MAX_VALUE_LENGTH = 2000
_DEFAULT_PORTS = {"http": 80, "https": 443}
_ORIGIN_AND_TARGET = re.compile(r"(https?://[^/?]+)(.*)", re.IGNORECASE)
_NAMED_AS_A_KEY = re.compile(r"[?&][^=&]*(?:key|token|secret|password|appid)=([^&{}]{8,})(?=&|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Origin:
    scheme: str
    host: str
    port: int

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"


@dataclass(frozen=True, repr=False)  # the path of a webhook is its password
class UrlTemplate:
    origin: Origin
    target: str
    """The path and the query, with their placeholders."""

    @classmethod
    def parse(cls, url: object) -> Self:
        """Raises `ValueError`, with a message that does not quote the URL."""
        if not isinstance(url, str) or not (parts := _ORIGIN_AND_TARGET.fullmatch(url)):
            raise ValueError("must be a URL that starts with https:// or http://")
        if len(url) > MAX_TEMPLATE_LENGTH:
            raise ValueError(f"must have at most {MAX_TEMPLATE_LENGTH:,} characters")
        origin, target = parts.groups()
        fixed = origin + PLACEHOLDER.sub("_", target)
        if not is_one_line(url) or re.search(r"[ #\\]|%(?![0-9A-Fa-f]{2})", fixed):
            raise ValueError("must have any space, #, \\, % or control character percent-encoded")
        if re.search(r"[{}]", fixed):
            raise ValueError(
                "may hold only {operation_id}, {arguments.NAME} and {answer.NAME}, and only after the host"
            )
        return cls(_parse_origin(origin), target if target.startswith("/") else f"/{target}")

    @property
    def placeholders(self) -> list[str]:
        return PLACEHOLDER.findall(self.target)

    @property
    def path_placeholders(self) -> list[str]:
        return PLACEHOLDER.findall(self.target.partition("?")[0])

    @property
    def tokens(self) -> list[str]:
        """The parts that look like a credential. Ordinary words must not be blotted out of answers."""
        parts = re.split(r"[/?&=]", PLACEHOLDER.sub("/", self.target))
        found = [part for part in parts if len(part) >= 16 and not re.fullmatch(r"[a-z_.-]+", part)]
        found += _NAMED_AS_A_KEY.findall(self.target)
        return list(dict.fromkeys([*found, *map(unquote, found)]))

    def render(self, scope: Scope) -> str:
        """The target to request. Raises `Invalid` if a value is missing or cannot stand in a URL."""
        pieces = PLACEHOLDER.split(self.target)
        pieces[::2] = [quote(fixed, safe="%/?:@!$&'()*+,;=[]") for fixed in pieces[::2]]
        pieces[1::2] = [encode(name, scope) for name in pieces[1::2]]
        return "".join(pieces)

    def __str__(self) -> str:
        return f"{self.origin.scheme}://{self.origin.authority}{self.target}"


def encode(name: str, scope: Scope) -> str:
    """What a placeholder becomes in a URL."""
    value = resolve(name, scope)
    if not isinstance(value, str | int | Decimal):
        raise Invalid("goes into a URL, so it must be a string or a number", field=field_of(name))
    text = value if isinstance(value, str) else exact_json.dumps(value)
    if not 0 < len(text) <= MAX_VALUE_LENGTH:
        raise Invalid(f"goes into a URL, so it must have 1 to {MAX_VALUE_LENGTH:,} characters", field=field_of(name))
    # Encoding does not disarm dots, and some proxies decode a slash, or drop a ";parameter", before they resolve them.
    if any(segment.partition(";")[0] in (".", "..") for segment in re.split(r"[/\\]", text)):
        raise Invalid('goes into a URL, so it must not be or contain the segment "." or ".."', field=field_of(name))
    return quote(text, safe="")


def _parse_origin(origin: str) -> Origin:
    if "@" in origin:
        raise ValueError("must not hold a user name or password: put those in secret_headers")
    try:
        parts = urlsplit(origin)
        port = _DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
    except ValueError:
        port = 0
    if not port:
        raise ValueError("must have a valid host and port")
    return Origin(parts.scheme, ascii_host(parts.hostname or ""), port)
