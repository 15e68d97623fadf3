"""Words for people: summaries of one short line, whatever the names in them hold, and content that hides nothing."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from ledger import exact_json

_LONGEST_PATH = 200  # every value inside a field repeats its path, so beyond this the field is shown as JSON
# Controls, line separators, and what Unicode calls default-ignorable, which has those that reorder text.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028-\u202e"
    r"\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0000-\U000e0fff]"
)
# Emoji, and scripts such as Persian, are spelled with a joiner or a selector after a visible character of their own.
_ORDINARY = re.compile(r"\r\n|(?<=[^\x00-\x7f\u200c\u200d])[\u200c\u200d][^\x00-\x7f]|(?<=[^\x00-\x7f\ufe0f])\ufe0f")
_BREAKS_AND_CONTROLS = {"Cc", "Cs", "Zl", "Zp"}


def is_one_line(text: str) -> bool:
    """False for control characters, and for everything that some program takes as the end of a line."""
    return text.isprintable() or not any(unicodedata.category(character) in _BREAKS_AND_CONTROLS for character in text)


def reveal(text: str) -> str:
    """Spells out each character that cannot be seen, or that makes others appear in another order."""

    def spelled(found: re.Match[str]) -> str:
        return found[0] if _ORDINARY.match(text, found.start()) else f"⟨U+{ord(found[0]):04X}⟩"

    return _INVISIBLE.sub(spelled, text)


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
    """Free-form arguments as labels and whole values, with one for each value inside a list or an object."""
    return tuple(leaf for name, value in arguments.items() for leaf in _leaves(name, value))


def _leaves(path: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list) and value and len(path) <= _LONGEST_PATH:
        for name, each in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _leaves(f"{path} / {name}", each)
    else:
        yield path, value if isinstance(value, str) and value else exact_json.dumps(value)
