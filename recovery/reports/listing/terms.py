"""How words are stored in a listing, and what is looked for there when a person types them.

A word is found inside a longer one. What must match whole, such as a number, is stored as a tag: a short hash in
capitals. All words are folded to lower case, so none is found inside a tag, and no tag inside a word.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from ledger.money import Money

Term = tuple[str, ...]
"""One word of a search, as the strings of which a listing must hold at least one."""

_MOST_TERMS = 20
_TO_CAPITALS = bytes(ord("A") + byte % 26 for byte in range(256))
_ACCENTS = re.compile("[\u0300-\u036f]")
_AROUND_A_WORD = "<>()[]\"'“”‘’«»,;:."  # noqa: RUF001
_PASTED_ADDRESS = re.compile(r"[^<>]*<(?:mailto:)?([^<>\s]+@[^<>\s]+)>[,;.]?")

_DOLLARS = "usd", "cad", "aud", "nzd", "sgd", "hkd"
_CURRENCY_NAMES = dict.fromkeys(_DOLLARS, ("$", "dollars")) | {
    "eur": ("€", "euros"),
    "gbp": ("£", "pounds"),
    "jpy": ("¥", "yen"),
    "cny": ("¥", "yuan"),
    "inr": ("₹", "rupees"),
    "brl": ("$", "reais"),
    "mxn": ("$", "pesos"),
}
_SIGN = r"[$€£¥₹]"
_DIGITS = r"[0-9]+(?:[.,'’][0-9]+)*"  # noqa: RUF001
_AMOUNT = re.compile(rf"[-+]?(?:[a-z]{{0,2}}({_SIGN})|([a-z]{{3}}))?({_DIGITS})({_SIGN}|[a-z]{{3}})?")
_WITH_POINT = re.compile(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:[,'’][0-9]{2,3})*[,'’][0-9]{3})(?:\.[0-9]+)?")  # noqa: RUF001
_WITH_COMMA = re.compile(r"[0-9]+,[0-9]{1,2}|[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]+)?")
# Two numbers may stand side by side, so spaces count as separators of thousands only in a search for nothing else.
_SPACED = re.compile(r"([^0-9]{0,4})([0-9]{1,3}(?: [0-9]{3})+(?:[.,][0-9]+)?)([^0-9]{0,8})")
# The digits of a generated id mean nothing, and nearly every short number is in some id.
_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4,})+|(?![0-9]+\b)[0-9a-f]{8,}"
_ID_OR_NUMBER = re.compile(rf"{_ID}|({_SIGN}?)({_DIGITS})(?: ?({_SIGN})(?![0-9]))?")
_LONGEST_NUMBER = 28


def stored(text: str, *, amounts: Iterable[Money] = (), destinations: Iterable[str] = ()) -> str:
    words = _folded(text).split()
    for before, number, after in dict.fromkeys(_ID_OR_NUMBER.findall(" ".join(words))):
        words += [_tag(value + sign) for value in _values(number) or _parts(number) for sign in ("", before or after)]
    for money in amounts:
        value, code = _plain(money.amount), money.currency.lower()
        sign, name = _CURRENCY_NAMES.get(code, (code, code))
        words += [code, sign, name, _tag(value), _tag(value + code), _tag(value + sign)]
    return " ".join(dict.fromkeys([*words, *map(_destination_tag, destinations)]))


def typed(search: str, destinations: Mapping[str, str]) -> list[Term]:
    """`destinations` has the words for each destination, by its name, and for each action, by "name action"."""
    # The address says who is meant, and the message may have given them another name, or none.
    text = " ".join(_PASTED_ADDRESS.sub(r" \1 ", _folded(search)).split())
    if spaced := _SPACED.fullmatch(text):
        text = spaced[1] + spaced[2].replace(" ", "") + spaced[3]
    called = {name: _words(_folded(shown)) for name, shown in destinations.items()}
    return [
        (*_spellings(word), *(_destination_tag(name) for name in called if word in called[name]))
        for word in _words(text)[:_MOST_TERMS]
    ]


def _spellings(word: str) -> Iterator[str]:
    amount = _AMOUNT.fullmatch(word)
    values = _values(amount[3]) if amount else []
    currency = (amount[1] or amount[2] or amount[4] or "") if amount else ""
    # 120 is not to be found in 3120, nor 120.00 in 3,120.00. A longer row of digits may be a part of a reference.
    if not values or currency.isalpha() or (word.isdigit() and len(word) > 3):
        yield word
    yield from (_tag(value + currency) for value in values)


def _values(number: str) -> list[str]:
    """What it may mean: 1.200 is twelve hundred in some countries. Empty for the likes of 127.0.0.1."""
    readings = []
    if len(number) <= _LONGEST_NUMBER and _WITH_POINT.fullmatch(number):
        readings.append(re.sub(r"[^0-9.]", "", number))
    if len(number) <= _LONGEST_NUMBER and _WITH_COMMA.fullmatch(number):
        readings.append(number.replace(".", "").replace(",", "."))
    return [_plain(Decimal(each)) for each in readings]


def _parts(number: str) -> list[str]:
    return [value for part in re.findall("[0-9]+", number) for value in _values(part)]


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}"


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(word.strip(_AROUND_A_WORD) or word for word in text.split()))


def _folded(text: str) -> str:
    """In one case and without accents. A database in the C locale could fold only ASCII."""
    return text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())


def _tag(value: str) -> str:
    return hashlib.blake2b(value.encode(), digest_size=8).digest().translate(_TO_CAPITALS).decode()


def _destination_tag(name: str) -> str:
    return _tag(f"destination {name}")
