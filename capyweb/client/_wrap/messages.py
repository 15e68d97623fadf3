"""JSON-RPC messages, one a line."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import IO, Any

import simplejson

Message = dict[str, Any]

LONGEST_LINE = 256 * 1024 * 1024
PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR = -32700, -32600, -32603
UNSUPPORTED_VERSION = -32022
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
"""From the revision 2026-07-28 on, each request has it in its `_meta`."""


class TooLong(Exception):
    pass


class Writer:
    """For any number of threads. What a reader that has gone cannot take is dropped."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._lock = stream, threading.Lock()

    def write(self, line: bytes) -> None:
        with self._lock, suppress(OSError, ValueError):
            self._stream.write(line if line.endswith(b"\n") else line + b"\n")
            self._stream.flush()


def lines(stream: IO[bytes]) -> Iterator[bytes]:
    while line := stream.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise TooLong
        if not line.isspace():
            yield line


def from_client(line: bytes) -> Any:
    """Raises `ValueError` for whatever the server might read differently, since that could be a write."""
    if b"\r" in line.strip():  # where a server in Python would begin another message
        raise ValueError("it has a carriage return inside a line")
    message = _parse(_STRICT, line.decode("utf-8-sig"))
    if isinstance(message, dict):
        if not isinstance(method := message.get("method", ""), str):
            raise ValueError("its method is not a string")
        _refuse_other_spellings(message, "id", "method", "params")
        _refuse_other_spellings([method], "tools/call")
        if method == "tools/call":
            _refuse_other_spellings(part(message, "params"), "name", "arguments")
    return message


def from_server(line: bytes) -> Any:
    """Raises `ValueError`."""
    return _parse(_LENIENT, line.decode("utf-8-sig", errors="replace"))


def encode(value: object) -> bytes:
    return _ENCODER.encode(value).encode()


def part(message: Message, *path: str) -> Message:
    """The object at that path, or an empty one."""
    for name in path:
        message = found if isinstance(found := message.get(name), dict) else {}
    return message


def is_id(value: object) -> bool:
    return not isinstance(value, list | dict | bool | None)


def error(request_id: object, code: int, text: str) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}})


def _parse(decoder: simplejson.JSONDecoder, text: str) -> Any:
    try:
        return decoder.decode(text)
    except (RecursionError, ArithmeticError):
        raise ValueError("it is nested too deeply, or holds a number that is out of range") from None


def _refuse_other_spellings(words: Iterable[str], *names: str) -> None:
    """A server in Go takes a key in any case, and one in C ends it at a NUL."""
    for word in words:
        if word not in names and (name := re.sub(r"\0.*", "", word, flags=re.DOTALL).strip().casefold()) in names:
            raise ValueError(f"it has another spelling of {name}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Message:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


_STRICT = simplejson.JSONDecoder(parse_float=Decimal, object_pairs_hook=_without_repeats, allow_nan=False)
_LENIENT = simplejson.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, allow_nan=True, strict=False)
_ENCODER = simplejson.JSONEncoder(use_decimal=True, separators=(",", ":"))
