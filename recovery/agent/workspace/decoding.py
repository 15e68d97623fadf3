"""From a file as someone saved it to its text. Where the bytes could mean two things, it says so and does not guess."""

import codecs
import re

from ledger import exact_json
from ledger.errors import Invalid

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_TEXT = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a zip archive, or an Excel or Word file",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"{\\rtf": "an RTF document",
    b"\x1f\x8b": "a gzip archive",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}
_NOT_ENCODINGS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined", "utf-7")
_CANDIDATES = {"windows-1252": "Western", "windows-1250": "Central European", "windows-1251": "Cyrillic"}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
# Letters that Windows' Western and Central European pages agree on, and signs that stand where signs do.
_PLAINLY_WESTERN = re.compile(
    r"[ÁÂÄÇÉËÍÎÓÔÖÚÜßáâäçéëíîóôöúü\xa0°§©®\u2019]|(?<![^\W\d])[€£\u2018“„•]|[€”…](?![^\W\d])|(?<![^\W\d])[\u2013—](?![^\W\d])"
)
_OTHER_SCRIPT = re.compile(r"[À-ÿ]{3}|\b[À-ÿ]{2}\b")


def known_encoding(name: str) -> str:
    """Raises `ValueError` unless it names a character encoding."""
    try:
        b"text".decode(name, errors="replace")
        if (found := codecs.lookup(name).name) not in _NOT_ENCODINGS:
            return found
    except (LookupError, ValueError):
        pass
    raise ValueError('must name an encoding, such as "windows-1252" or "shift_jis"')


def other_kind(content: bytes) -> str:
    """What it is, such as "a PDF", if its first bytes show that it is not text."""
    return next((what for start, what in _NOT_TEXT.items() if content.startswith(start)), "")


def examine(name: str, content: bytes, declared: str = "") -> tuple[str, str]:
    """The text and its encoding. Raises `Invalid`, with the cause and the cure, for a file that cannot be trusted."""
    if what := other_kind(content):
        raise Invalid(f"is {what}, not text. Save it as text, CSV or JSON")
    marked = next((encoding for mark, encoding in _MARKS.items() if content.startswith(mark)), "")
    encoding = marked or declared or _detect(content)
    try:
        text = decode(content, encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise Invalid(f"is not all {encoding}: line {line} is cut short, or in another encoding") from None
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise Invalid(f"has a control character on line {line}, so it is not text, or needs its encoding given")
    if name.casefold().endswith(".json"):
        if not text.strip() or text.lstrip().startswith("```"):
            raise Invalid("is not valid JSON: " + ("a code fence is around it" if text.strip() else "it is empty"))
        exact_json.loads(text)
    return text, encoding


def decode(content: bytes, encoding: str) -> str:
    """Without a byte order mark or DOS's end-of-file mark, and with one kind of line ending."""
    return content.decode(encoding).lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _detect(content: bytes) -> str:
    # Nearly every text has spaces, digits or line ends, and in UTF-16 the other byte of each is zero.
    even, odd = content[::2].count(0), content[1::2].count(0)
    if max(even, odd) > max(4 * min(even, odd), len(content) / 40):
        return "utf-16-be" if even > odd else "utf-16-le"
    try:
        content.decode()
    except UnicodeDecodeError as error:
        is_damaged_utf8 = error.start > 0 and _UTF8_SEQUENCE.search(content, 0, error.start)
        return "utf-8" if is_damaged_utf8 else _code_page(content)
    return "utf-8"


def _code_page(content: bytes) -> str:
    western = content.decode("cp1252", errors="replace")  # one character for each byte, so positions carry over
    masked = _PLAINLY_WESTERN.sub("x", western)
    doubt = _OTHER_SCRIPT.search(western) or re.search(r"[^\x00-\x7f]", masked)
    if doubt is None:
        return "cp1252"
    at = doubt.start()
    sample = re.split(rb"[\x00-\x1f]", content[max(at - 12, 0) : at])[-1] + content[at : at + 12].splitlines()[0]
    readings = [f'{name} ({who}) "{sample.decode(name, errors="replace")}"' for name, who in _CANDIDATES.items()]
    line = western.count("\n", 0, at) + 1
    raise Invalid(
        f"is not UTF-8, and does not show which encoding it is in. Line {line} reads in {'; in '.join(readings)}. "
        "Give the right one, or any other, as its encoding, or save the file as UTF-8"
    )
