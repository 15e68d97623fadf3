"""Keeps summaries to one short line, whatever the names in them hold."""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import islice

from ledger import exact_json

_FIELDS_SHOWN = 20
_BREAKS_AND_CONTROLS = {"Cc", "Cs", "Zl", "Zp"}


def is_one_line(text: str) -> bool:
    """False for control characters, and for everything that some program takes as the end of a line."""
    return text.isprintable() or not any(unicodedata.category(character) in _BREAKS_AND_CONTROLS for character in text)


def brief(text: str, limit: int = 120) -> str:
    shown = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return shown if is_one_line(shown) else "".join(character if is_one_line(character) else " " for character in shown)


def listed(names: Sequence[str]) -> str:
    """Gives "a", "a and b", "a, b and c", or "a, b and 7 others"."""
    shown = [brief(name, 80) for name in names[:3]]
    if len(names) > 3:
        shown[2] = f"{len(names) - 2} others"
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def labelled(arguments: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    """Free-form arguments as labels and whole values."""
    shown = [
        (brief(name), value if isinstance(value, str) else exact_json.dumps(value))
        for name, value in islice(arguments.items(), _FIELDS_SHOWN)
    ]
    if len(arguments) > _FIELDS_SHOWN:
        shown.append(("Other fields", str(len(arguments) - _FIELDS_SHOWN)))
    return tuple(shown)
