"""Text that somebody else wrote, made fit to stand in a line of ours."""

import re
import unicodedata
from collections.abc import Sequence

from ledger.errors import Invalid

# Controls, line separators, and what Unicode calls default-ignorable, which has those that reorder text.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028-\u202e"
    r"\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0000-\U000e0fff]"
)
# Emoji, and scripts such as Persian, are spelled with a joiner or a selector after a visible character of their own.
_ORDINARY = re.compile(r"\r\n|(?<=[^\x00-\x7f\u200c\u200d])[\u200c\u200d][^\x00-\x7f]|(?<=[^\x00-\x7f\ufe0f])\ufe0f")
_BREAKS_AND_CONTROLS = {"Cc", "Cs", "Zl", "Zp"}
_ONE_WORD = re.compile(r"[\w@.+/#=&'…-]+")
_QUOTATION_MARKS = re.compile(
    r"[\"\u02ba\u02dd\u02ee\u05f4\u201c-\u201f\u2033\u2036\u275d\u275e\u301d-\u301f\uff02]|['\u2018\u2019]{2,}"
)
_RIGHT_TO_LEFT = {"R", "AL", "AN"}
_LONGEST_NAME = 80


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


def isolated(text: str) -> str:
    """Text that runs from right to left would otherwise draw a number next to it into its own order."""
    if text.isascii() or not any(unicodedata.bidirectional(character) in _RIGHT_TO_LEFT for character in text):
        return text
    return f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"


def quoted(text: str) -> str:
    """One line in quotation marks, which nothing inside it can seem to close."""
    inside = _QUOTATION_MARKS.sub("'", " ".join(reveal(text).split()))
    return f"“{isolated(inside)}”"


def named(name: str) -> str:
    """A recipient or a path, which an agent chose. All but a single word is quoted, so that it cannot pass for ours.

    A long one loses its middle, since the end of an address says where it leads.
    """
    half = _LONGEST_NAME // 2
    shown = name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
    is_plain = _ONE_WORD.fullmatch(shown) and reveal(shown) == shown
    return isolated(shown) if is_plain else quoted(shown)


def listed(names: Sequence[str]) -> str:
    """Gives "a", "a and b", "a, b and c", or "a, b and 7 others"."""
    shown = [named(name) for name in names[:3]]
    if len(names) > 3:
        shown[2] = f"{len(names) - 2} others"
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def check_label(text: object, longest: int) -> str:
    """A name or a title that an owner has typed, in any script, with its spacing made regular. Raises `Invalid`."""
    if not isinstance(text, str) or not 0 < len(label := " ".join(text.split())) <= longest:
        raise Invalid(f"must have 1 to {longest} characters")
    if not is_one_line(text) or reveal(label) != label:
        raise Invalid("must be one line, with no invisible characters")
    return unicodedata.normalize("NFC", label)


def spoken(name: str) -> str:
    """An action's name as words: create_issue and createIssue are both "create issue"."""
    return " ".join(re.sub(r"[_-]|(?<=[a-z0-9])(?=[A-Z])", " ", name).lower().split())
