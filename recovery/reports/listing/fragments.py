"""An index for any part of a word: each four bytes in a row, as an integer.

pg_trgm does much the same. But it may not be installed, and in the C locale it indexes only ASCII letters and digits.
"""

import math
import struct
from collections.abc import Iterable

_FOUR_BYTES = struct.Struct("<i")
_MOST_OF_A_WORD = 12  # enough to cover a UUID or an address. Each one more narrows less than the last


def of(word: str) -> list[int]:
    data = word.encode()
    return [_FOUR_BYTES.unpack_from(data, start)[0] for start in range(len(data) - _FOUR_BYTES.size + 1)]


def covering(words: Iterable[str]) -> list[int]:
    """The fragments to look up: those that lie end to end, and each word's last. Overlapping ones would add little."""
    chosen: list[int] = []
    for fragments in map(of, words):
        step = max(_FOUR_BYTES.size, math.ceil(len(fragments) / _MOST_OF_A_WORD))
        chosen += fragments[::step] + fragments[-1:]
    return list(dict.fromkeys(chosen))
