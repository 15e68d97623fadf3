"""A log record as one line: JSON for a program, or text for a person. docs/reference/monitoring.md lists the fields."""

import json
import logging
import re
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from functools import lru_cache

from django.core.exceptions import ImproperlyConfigured

from ledger import logs

log = logging.getLogger("capyweb")

_SECRETS = re.compile(
    r"""(?<=/setup/)[^\s'"]+ | (?<=/password/)\d+/[^\s'"]+  # one-time links, as Django quotes a failed request's path
    | \bcapy_[\w-]{20,}
    | (?<=://)[^\s/@]+(?=@)  # a URL's user and password
    """,
    re.VERBOSE,
)
# Their messages hold names from the program. Any other's may quote a header, a URL, a message or a row.
_SAFE_TO_QUOTE = (AttributeError, ImportError, ImproperlyConfigured, NameError)
_SHORTEST_SECRET = 4
_MOST_FRAMES = 20  # of each exception. Processes share a pipe, which keeps a write whole only up to 4,096 bytes
_PLAIN_WORD = re.compile(r"[\w.:/@-]+")
_encode = json.JSONEncoder(default=str, separators=(",", ":"), check_circular=False).encode


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": f"{_second(int(record.created))}.{int(record.msecs):03}Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _message(record),
            **_fields(record),
        }
        if error := _error(record):
            line |= {"error": _named(error), "traceback": "\n".join(_trace(error))}
        return _encode(line)


class Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = (f" {name}={_quoted(str(value))}" for name, value in _fields(record).items())
        lines = [f"{self.formatTime(record)} {record.levelname} {record.name}: {_message(record)}{''.join(fields)}"]
        if error := _error(record):
            lines += (f"    {line}" for line in _trace(error))
        return "\n".join(map(_printable, lines))


def capture_the_rest() -> None:
    """Sends warnings and uncaught exceptions through the log too, where Python would print them as they are."""

    def uncaught(error: BaseException | None) -> None:
        if not isinstance(error, SystemExit):
            log.critical("An exception was not caught.", exc_info=error)

    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: uncaught(error)
    threading.excepthook = lambda raised: uncaught(raised.exc_value)


@lru_cache(maxsize=1)
def _second(since_epoch: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(since_epoch))


def _fields(record: logging.LogRecord) -> dict[str, object]:
    fields = record.fields if hasattr(record, "fields") else logs.concerned()
    return {name: value for name, value in fields.items() if value is not None and value != ""}


def _message(record: logging.LogRecord) -> str:
    if hasattr(record, "fields"):
        return str(record.msg)
    message = record.getMessage()
    if error := _error(record):  # libraries put it in the message as well
        for quoted in repr(error), str(error):
            if len(quoted) >= _SHORTEST_SECRET:
                message = message.replace(quoted, type(error).__name__)
    return _SECRETS.sub("[secret]", message).strip()


def _error(record: logging.LogRecord) -> BaseException | None:
    return record.exc_info[1] if record.exc_info else None


def _named(error: BaseException) -> str:
    name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    if isinstance(error, _SAFE_TO_QUOTE):
        return f"{name}: {error}"
    if isinstance(error, OSError) and error.strerror:
        return f"{name}: {error.strerror}"
    if code := getattr(error, "sqlstate", None):
        return f"{name}: SQLSTATE {code}"
    return name


def _trace(error: BaseException | None) -> Iterator[str]:
    """The exception and then its causes, each with its innermost frame first."""
    seen: list[int] = []
    while error is not None and id(error) not in seen:
        yield f"caused by {_named(error)}" if seen else _named(error)
        for frame, number in list(traceback.walk_tb(error.__traceback__))[::-1][:_MOST_FRAMES]:
            yield f"  at {frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}:{number}"
        seen.append(id(error))
        error = error.__cause__ or error.__context__


def _quoted(text: str) -> str:
    return text if _PLAIN_WORD.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def _printable(text: str) -> str:
    """So that nobody's text can start a line of its own, or steer the terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
