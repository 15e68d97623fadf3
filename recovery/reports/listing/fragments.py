"""An index for any part of a word: each four bytes in a row, as an integer.

pg_trgm does much the same. But it may not be installed, and in the C locale it indexes only ASCII letters and digits.
"""

import struct
from collections.abc import Iterable
from functools import lru_cache

from django.db import connection

_FOUR_BYTES = struct.Struct("<i")
_COMMON = 0.01  # of all tasks. From this share on, to read the newest is quicker than to fetch all that the index names
_VERY_COMMON = 0.1  # its list in the index is so long that it is read only for want of a better one
_MOST_OF_A_WORD = 4  # each one narrows less than the last, and costs more

_SHARES = """
    SELECT most_common_elems::text, most_common_elem_freqs::text FROM pg_stats
    WHERE schemaname = current_schema() AND tablename = 'recovery_listing' AND attname = 'fragments'
      AND most_common_elems IS NOT NULL
"""


def of(word: str) -> list[int]:
    data = word.encode()
    return [_FOUR_BYTES.unpack_from(data, start)[0] for start in range(len(data) - _FOUR_BYTES.size + 1)]


def choose(words: Iterable[str]) -> tuple[list[int], bool]:
    """The fragments to look up, and whether all are common. It goes by statistics, which bear only on the speed."""
    with connection.cursor() as cursor:
        cursor.execute(_SHARES)
        shares = _parsed(*cursor.fetchone() or ())

    def share(fragment: int) -> float:
        return shares.get(fragment, 0)

    rarest = [sorted(set(of(word)), key=share)[:_MOST_OF_A_WORD] for word in words]
    chosen = [each for some in rarest for each in some if share(each) < _VERY_COMMON]
    if any(share(each) < _COMMON for each in chosen):
        return chosen, False
    return chosen + [some[0] for some in rarest if some], True


@lru_cache(maxsize=1)
def _parsed(fragments: str = "", shares: str = "") -> dict[int, float]:
    pairs = zip(fragments.strip("{}").split(","), shares.strip("{}").split(","), strict=False)  # a summary follows
    return {int(fragment): float(share) for fragment, share in pairs if fragment}
