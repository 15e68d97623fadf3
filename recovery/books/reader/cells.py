"""What a cell can hold, and its text in the forms that the reader compares."""

import re
import unicodedata
from datetime import date
from decimal import Decimal
from functools import lru_cache

Cell = str | Decimal | date
"""Only a workbook has cells that are not text. An empty one is ""."""

_INVISIBLE = re.compile("[\x00\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")


class Unreadable(Exception):
    """Its message is a sentence that says why a row cannot be read."""


def tidy(text: str) -> str:
    """Without invisible marks, or the ="…" and the leading ' that keep a spreadsheet from converting a value."""
    text = _INVISIBLE.sub("", text).strip()
    return text[2:-1].strip() if text.startswith('="') and text.endswith('"') else text.removeprefix("'")


def shown(cell: Cell, limit: int = 300) -> str:
    text = f"{cell:f}" if isinstance(cell, Decimal) else " ".join(str(cell).split())
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def words(cell: Cell) -> str:
    """Lower-case words without accents or punctuation: "Date_d'opération" gives "date d operation"."""
    return _words(str(cell)[:200])


@lru_cache(maxsize=1024)
def _words(text: str) -> str:
    if not text.isascii():
        text = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
