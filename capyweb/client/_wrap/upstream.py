"""The wrapped server, and the requests that it has yet to answer. Each gets a reply or a reason, exactly once."""

import logging
import secrets
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from queue import SimpleQueue

from . import messages
from .messages import Message, part

log = logging.getLogger("capyweb.client")

_STARTING = ("initialize", "server/discover", "tools/list")
_STARTING_SECONDS = 50  # many clients give up at 60, and say less
_ENDLESS = ("subscriptions/listen", "tasks/result")
_AFTER_CANCELLING_SECONDS = 3  # a server need not answer then, but one that had just finished does
_EXIT_SECONDS = 1


@dataclass(frozen=True)
class Reply:
    message: Message
    line: bytes


@dataclass(frozen=True)
class NoReply:
    why: str
    """A sentence."""
    was_sent: bool = True


Ending = Reply | NoReply
CANCELLED = NoReply("The call was cancelled.")


@dataclass
class _Pending:
    method: str
    on_end: Callable[[Ending], None]
    progress_token: object
    seconds: float
    heard_at: float
    is_cancelled: bool = False


class Upstream:
    def __init__(self, process: "subprocess.Popen[bytes]", *, patience: float) -> None:
        self._process, self._patience = process, patience
        self._input: SimpleQueue[bytes | None] = SimpleQueue()
        self._pending: dict[object, _Pending] = {}
        self._overdue: set[object] = set()  # a late reply must not pass for that of a new request with the same id
        self._asking: set[object] = set()  # its own requests to the client, which may wait for a person
        self._lock, self._rubbish = threading.Lock(), ""
        self._prefix, self._numbers = f"capyweb-{secrets.token_hex(4)}-", count(1)
        self.gone = ""
        """Why it will answer nothing more."""
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, request: Message, line: bytes, on_end: Callable[[Ending], None]) -> None:
        """`on_end` is called on the thread that reads the server, so it must not wait for the server."""
        method, token = request["method"], part(request, "params", "_meta").get("progressToken")
        seconds = min(self._patience, _STARTING_SECONDS) if method in _STARTING else self._patience
        with self._lock:
            is_taken = request["id"] in self._pending or request["id"] in self._overdue
            if not (refusal := self.gone or ("Not sent: an unanswered request has the same id." * is_taken)):
                self._pending[request["id"]] = _Pending(method, on_end, token, seconds, time.monotonic())
        if refusal:
            on_end(NoReply(refusal, was_sent=False))
        else:
            self._input.put(line)

    def ask(self, method: str, params: Message) -> Ending:
        """A request of the wrapper's own, of which the client sees nothing."""
        request = {"jsonrpc": "2.0", "id": f"{self._prefix}{next(self._numbers)}", "method": method, "params": params}
        ended: SimpleQueue[Ending] = SimpleQueue()
        self.send(request, messages.encode(request), ended.put)
        return ended.get()

    def tell(self, message: Message, line: bytes) -> None:
        """A notification, or the client's answer to a request of the server's."""
        with self._lock:
            if "method" not in message and messages.is_id(message.get("id")):
                self._asking.discard(message["id"])
            elif (cancelled := cancelled_by(message)) in self._pending:
                pending = self._pending[cancelled]
                pending.is_cancelled, pending.heard_at = True, time.monotonic()
                pending.seconds = _AFTER_CANCELLING_SECONDS
        self._input.put(line)

    def read(self, on_other: Callable[[Message, bytes], None]) -> None:
        """Until its output ends. `on_other` gets all but the replies to pending requests."""
        assert self._process.stdout
        try:
            for line in messages.lines(self._process.stdout):
                self._receive(line, on_other)
        except messages.TooLong:
            self.give_up(f"The server sent a message of over {messages.LONGEST_LINE >> 20} MiB, and was stopped.")
            self._process.kill()

    def end_overdue(self) -> None:
        now, overdue = time.monotonic(), {}
        with self._lock:
            for key, each in list(self._pending.items()):
                if not each.is_cancelled and (self._asking or each.method in _ENDLESS):
                    each.heard_at = now
                elif now - each.heard_at > each.seconds:
                    overdue[key] = self._pending.pop(key)
            self._overdue.update(overdue)
        for each in overdue.values():
            silent = f"The server did not answer within {each.seconds:g} s.{self._rubbish}"
            each.on_end(CANCELLED if each.is_cancelled else NoReply(silent))

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def stop(self) -> None:
        """As the protocol asks: its input is closed, then it is terminated, and then killed."""
        for step in partial(self._input.put, None), self._process.terminate, self._process.kill:
            step()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
                return

    def give_up(self, why: str) -> None:
        with self._lock:
            self.gone = self.gone or f"{why}{self._rubbish}"
            pending, self._pending = self._pending, {}
        for each in pending.values():
            each.on_end(NoReply(self.gone))

    def _write(self) -> None:
        """On a thread of its own, since a server that hangs stops reading."""
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as stream:
            writer = messages.Writer(stream)
            while line := self._input.get():
                writer.write(line)

    def _receive(self, line: bytes, on_other: Callable[[Message, bytes], None]) -> None:
        try:
            message = messages.from_server(line)
        except ValueError:
            message = None
        if not (isinstance(message, dict) and message.get("jsonrpc") == "2.0"):
            shown = ascii(line[:200].decode(errors="replace").strip())
            self._rubbish = f" It has printed something that is not MCP: {shown}"
            log.warning("The server printed something that is not MCP: %s", shown)
            return
        key, pending = message.get("id") if messages.is_id(message.get("id")) else None, None
        with self._lock:
            if "method" not in message:
                pending = self._pending.pop(key, None)
                self._overdue.discard(key)
            elif key is not None:
                self._asking.add(key)
            elif message["method"] == "notifications/progress":
                self._note_progress(part(message, "params").get("progressToken"))
            else:
                self._asking.discard(cancelled_by(message))
        if pending:
            pending.on_end(Reply(message, line))
        elif "method" in message or key is None:  # any other is a reply that has come too late
            on_other(message, line)

    def _note_progress(self, token: object) -> None:
        for each in self._pending.values():
            if each.progress_token == token and not each.is_cancelled:
                each.heard_at = time.monotonic()


def cancelled_by(message: Message) -> object:
    named = part(message, "params").get("requestId")
    return named if message.get("method") == "notifications/cancelled" and messages.is_id(named) else None
