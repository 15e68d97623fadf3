"""An index for any part of a word: each four bytes in a row, as an integer.

pg_trgm does much the same. But it may not be installed, and in the C locale it indexes only ASCII letters and digits.
"""

import math
import struct
from collections.abc import Iterable

_FOUR_BYTES = struct.Struct("<i")
_MOST_OF_A_WORD = 12  # enough to cover a UUID or an address. Each one more narrows less than the last
# A word of three bytes is the start of a fragment, which goes on with an ASCII character or the first byte of another.
_NEXT_BYTES = [byte for byte in (*range(1, 0x80), *range(0xC2, 0xF5)) if not ord("A") <= byte <= ord("Z")]


def of(text: str) -> set[int]:
    """Each word has a space after it, so that its last three bytes begin a fragment too."""
    return {each for word in text.split() for each in _in(f"{word} ")}


def can_find(word: str) -> bool:
    return len(word.encode()) >= _FOUR_BYTES.size - 1


def covering(words: Iterable[str]) -> list[int]:
    """The fragments to look up: those that lie end to end, and each word's last. Overlapping ones would add little."""
    chosen: list[int] = []
    for fragments in map(_in, words):
        step = max(_FOUR_BYTES.size, math.ceil(len(fragments) / _MOST_OF_A_WORD))
        chosen += fragments[::step] + fragments[-1:]
    return list(dict.fromkeys(chosen))


def continuing(words: Iterable[str]) -> list[int]:
    """For the first word that is one byte short of a fragment, such as Mia, all the fragments that begin with it."""
    short = next((data for data in map(str.encode, words) if len(data) == _FOUR_BYTES.size - 1), None)
    return [_FOUR_BYTES.unpack(short + bytes([byte]))[0] for byte in _NEXT_BYTES] if short else []


def _in(word: str) -> list[int]:
    data = word.encode()
    return [_FOUR_BYTES.unpack_from(data, start)[0] for start in range(len(data) - _FOUR_BYTES.size + 1)]
