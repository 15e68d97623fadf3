"""Lines such as `status = sent, paid`, which stand in for JSON in a form.

A value is a number, true, false, null or text. Text that could be read as anything else goes in quotes.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from django import forms

from ledger import exact_json, inputs
from ledger.errors import Invalid
from ledger.inputs import Input
from recovery.connectors.http.conditions import Conditions
from recovery.connectors.wording import brief

_WORDS = {"true": True, "false": False, "null": None}
# Only the exponent that `Decimal` writes, so that an id such as 12e4 stays text.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(E[+-][0-9]+)?")
# A phone turns straight quotes into curly ones.
_OPENERS = "\"'\u201c\u201e\u2018"
_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'|[\u201c\u201e][^\u201c\u201d]*[\u201c\u201d]|\u2018[^\u2019]*\u2019"""
_QUOTED_NAME = re.compile(rf"({_QUOTED})\s*(?:=+|:)(.*)")
_BARE_NAME = re.compile(r"([^=]*?)(?:=+|:\s)(.*)")
_CHOICE = re.compile(rf"\s*({_QUOTED})\s*(?:,|$)|([^,]+),?")
_PLAIN_NAME = re.compile(r"[\w@$.-]+")
_PLAIN_TEXT = re.compile(r"[\w@$./{}+-]+( [\w@$./+-]+)*")
_LACKS_BRACES = re.compile(r"operation_id|(arguments|answer)\.\S+")
_ALTERNATIVES = re.compile(r"\sor\s|\|", re.IGNORECASE)


class _Checked(Input):
    conditions: Conditions


def read_conditions(text: str) -> dict[str, Any]:
    """Raises `ValidationError`, quoting the line at fault."""
    conditions: dict[str, Any] = {}
    for line in _lines(text):
        with _blaming(line):
            name, typed = _split(line)
            if name in conditions:
                raise Invalid("this field already has a line. Put all its values on one, with commas between them")
            choices = _choices(typed)
            conditions[name] = choices if len(choices) > 1 else choices[0]
            try:
                inputs.parse(_Checked, {"conditions": {name: choices}})
            except Invalid as error:
                raise Invalid(f"it {error.message}") from None
    return conditions


def write_conditions(conditions: Mapping[str, Any]) -> str:
    """As `read_conditions` reads them, except that a list of one value comes back as that value."""
    written = []
    for name, value in conditions.items():
        choices = ", ".join(map(_written, value if isinstance(value, list) else [value]))
        written.append(f"{name if _PLAIN_NAME.fullmatch(name) else _quoted(name)} = {choices}")
    return "\n".join(written)


def read_document(text: str) -> dict[str, Any]:
    """From lines such as `customer.name = Lee, Ana`, or from pasted JSON. Raises `ValidationError`."""
    document: dict[str, Any] = {}
    if text.lstrip().startswith("{"):
        with _blaming(text.strip()):
            return dict(_json(text))
    for line in _lines(text):
        with _blaming(line):
            name, typed = _split(line)
            *parents, last = name.split(".")
            if len(parents) >= exact_json.MAX_DEPTH:
                raise Invalid("the name has too many parts")
            place = document
            for parent in parents:
                place = place.setdefault(parent, {}) if isinstance(place, dict) else place
            if not isinstance(place, dict) or last in place:
                raise Invalid("an earlier line has already given this field a value")
            place[last] = _whole_value(typed)
    return {name: _with_lists(value) for name, value in document.items()}


def _lines(text: str) -> list[str]:
    return [line.strip() for line in re.split(r"[\r\n]", text) if line.strip()]


@contextmanager
def _blaming(line: str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise forms.ValidationError(f"In \u201c{brief(line, 60)}\u201d: {error.message}.") from None


def _split(line: str) -> tuple[str, str]:
    if quoted := _QUOTED_NAME.fullmatch(line):
        name, typed = _unquoted(quoted[1]), quoted[2].strip()
    elif (bare := _BARE_NAME.fullmatch(line)) and (name := bare[1].strip()):
        typed = bare[2].strip()
        if name.endswith(("!", "<", ">", "~")):
            raise Invalid("only = can be used. List the values that count, with commas between them")
    else:
        raise Invalid("write a field, then =, then a value, such as status = sent")
    if not typed:
        raise Invalid('a value must follow the =. For empty text, write ""')
    return name, typed


def _choices(typed: str) -> list[Any]:
    if typed.startswith("[") and typed.endswith("]"):
        typed = typed[1:-1]
    choices = []
    for quoted, bare in _CHOICE.findall(typed):
        # Taken as text, each of these would make a condition that silently never holds.
        if _LACKS_BRACES.fullmatch(bare := bare.strip()):
            raise Invalid(f"write {{{bare}}} with its braces, or in quotes if you mean that very text")
        if _ALTERNATIVES.search(bare):
            raise Invalid("put commas between several values, or quotes around one text")
        if "=" in bare:
            raise Invalid("put each condition on a line of its own, and quotes around text that holds =")
        if bare.startswith(tuple(_OPENERS)):
            raise Invalid("a quote must be closed, and followed by a comma or the end of the line")
        if quoted or bare:
            choices.append(_unquoted(quoted) if quoted else _constant(bare))
    if not choices:
        raise Invalid("a value must follow the =")
    return choices


def _whole_value(typed: str) -> Any:
    if re.fullmatch(_QUOTED, typed):
        return _unquoted(typed)
    with suppress(Invalid):  # a title such as "[urgent] Disk full" only looks like a list
        if typed.startswith(("[", "{")):
            return exact_json.loads(typed)
    return _constant(typed)


def _with_lists(value: Any) -> Any:
    """Fields named 0, 1 and so on are the entries of a list."""
    if not isinstance(value, dict):
        return value
    positions = [str(position) for position in range(len(value))]
    if value and set(value) == set(positions):
        return [_with_lists(value[position]) for position in positions]
    return {name: _with_lists(each) for name, each in value.items()}


def _constant(bare: str) -> Any:
    return _json(bare) if _NUMBER.fullmatch(bare) else _WORDS.get(bare.lower(), bare)


def _json(text: str) -> Any:
    try:
        return exact_json.loads(text)
    except Invalid as error:
        raise Invalid(f"it {error.message}") from None


def _unquoted(quoted: str) -> str:
    with suppress(Invalid):  # a backslash that starts no escape is meant as a backslash
        return str(exact_json.loads(quoted))
    return quoted[1:-1]


def _written(value: Any) -> str:
    if not isinstance(value, str):
        return exact_json.dumps(value)
    with suppress(Invalid):
        if _PLAIN_TEXT.fullmatch(value) and _choices(value) == [value]:
            return value
    return _quoted(value)


def _quoted(text: str) -> str:
    """Characters that cannot be seen are escaped, since a browser may change them."""
    escaped = (each if each.isprintable() else json.dumps(each)[1:-1] for each in exact_json.dumps(text))
    return "".join(escaped)
