"""Puts each of an action's arguments in its place: the path, the query or the body."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors.base import Arguments
from recovery.connectors.http.config import Config
from recovery.connectors.wording import brief

MAX_QUERY_LENGTH = 16_000
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
# Laravel and WordPress obey the first, Salesforce the second and Google the third. Facebook obeys a plain `method`.
_METHOD_OVERRIDES = ("_method", "_httpmethod", "$httpmethod")
_WRITING = re.compile(r"\s*(POST|PUT|PATCH|DELETE)\s*", re.IGNORECASE)


def check_method(config: Config, arguments: Arguments) -> None:
    """Refuses an argument that has a server use another method, and so do another action, unless the schema has it."""
    declared = (config.arguments_schema or {}).get("properties", ())
    for name, value in arguments.items():
        plain = name.partition("[")[0].strip().lower()
        makes_a_read_write = config.reads and plain == "method" and _WRITING.fullmatch(str(value))
        if name not in declared and (plain in _METHOD_OVERRIDES or makes_a_read_write):
            raise Invalid("could change the request's method, so leave it out", field=brief(name))


def lay_out(config: Config, operation_id: str, arguments: Arguments) -> tuple[str, dict[str, str], bytes]:
    """The target, the headers that describe the body, and the body. Raises `Invalid`, naming the argument."""
    target = config.url.render({"operation_id": operation_id, "arguments": arguments})
    rest = {name: value for name, value in arguments.items() if name not in config.path_fields}
    query = {name: rest.pop(name) for name in _query_fields(config, rest) if name in rest}
    if query := {name: value for name, value in query.items() if value is not None}:
        target = _with_query(target, query, has_brackets=config.encoding == "form")
    body = rest.pop(config.body_field, None) if config.body_field else rest
    for name in rest if config.body_field or not config.has_body else ():
        raise Invalid("is not a field of this action", field=brief(name))
    if body is None or (not body and config.method in ("GET", "DELETE")):
        return target, {}, b""
    if config.encoding == "json":
        return target, {}, exact_json.dumps(body).encode()
    if not isinstance(body, Mapping):
        raise Invalid("is sent as a form, so it must be an object", field=config.body_field or "")
    pairs = [pair for name, value in body.items() for pair in _bracketed(_plain_name(name), value)]
    return target, _FORM, urlencode(pairs).encode()


def _query_fields(config: Config, rest: Arguments) -> list[str]:
    """A GET has no body, so unless the settings list them, they are all that its schema has, or all that is given."""
    if config.query is not None or config.has_body:
        return config.query or []
    return list(rest if config.arguments_schema is None else config.arguments_schema.get("properties", ()))


def _with_query(target: str, query: Arguments, *, has_brackets: bool) -> str:
    fixed = {name for name, _ in parse_qsl(target.partition("?")[2], keep_blank_values=True)}
    pairs: list[tuple[str, str]] = []
    for name, value in query.items():
        if name.partition("[")[0] in fixed or name in fixed:
            raise Invalid("is fixed by the destination's settings, so leave it out", field=brief(name))
        for each in value if isinstance(value, list) and not has_brackets else [value]:
            pairs += _bracketed(name, each)
    if len(text := urlencode(pairs, quote_via=quote)) > MAX_QUERY_LENGTH:
        raise Invalid(f"would make a query of more than {MAX_QUERY_LENGTH:,} characters")
    return f"{target}{'&' if '?' in target else '?'}{text}" if text else target


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """As Stripe, Rails and PHP read them: items[0][price]. An empty text clears a field."""
    if value and isinstance(value, Mapping | list):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _bracketed(f"{name}[{_plain_name(str(key))}]", each)
    elif isinstance(value, str):
        yield name, value
    else:
        yield name, "" if value is None or isinstance(value, Mapping | list) else exact_json.dumps(value)


def _plain_name(name: str) -> str:
    """A server would take "[amount]" for "amount", and so use another value than the one that the grant judged."""
    if not name or name != name.strip() or "[" in name or "]" in name or not name.isprintable():
        raise Invalid(
            "must be a name with no brackets, and no space at its ends. Nest objects instead", field=brief(name)
        )
    return name
