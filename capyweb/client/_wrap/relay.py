"""Passes each line between the client and the server as it is. Only a call of a tool goes through the guard."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent import futures
from functools import partial

from .._steps import Server
from .._types import CapywebError
from . import messages, results
from .calls import Call, Guard
from .catalog import Catalog
from .messages import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, VERSION_KEY, Message, part
from .upstream import CANCELLED, Ending, NoReply, Reply, Upstream, cancelled_by

log = logging.getLogger("capyweb.client")

LARGEST_MESSAGE = 32 * 1024 * 1024  # clients break on less
_MOST_CALLS = 100  # at once. More wait their turn
_TICK_SECONDS = 0.1
_FINISHING_SECONDS = 5
_BETWEEN_REPORTS_SECONDS = 1  # a server may announce a change for each of hundreds of tools
_BEFORE_THE_HANDSHAKE = ("initialize", "server/discover", "ping")


class Relay:
    def __init__(self, name: str, process: "subprocess.Popen[bytes]", capyweb: Server, *, patience: float) -> None:
        self._client, self._upstream = messages.Writer(sys.stdout.buffer), Upstream(process, patience=patience)
        self._catalog = Catalog(name, self._upstream, capyweb)
        self._guard = Guard(name, self._upstream, self._catalog, capyweb)
        self._threads = futures.ThreadPoolExecutor(_MOST_CALLS)
        self._calls: dict[object, Call] = {}  # by id, which the client may use again as soon as it has the reply
        self._unfinished: set[Call] = set()
        self._has_started, self._has_news = threading.Event(), threading.Event()
        self._is_interrupted = False

    def run(self) -> int:
        """Returns the exit code, once either side has gone and Capyweb has been told what there is to tell."""
        _started(self._keep_reporting)
        client, server = _started(self._read_client), _started(partial(self._upstream.read, self._pass_to_client))
        while client.is_alive() and server.is_alive() and self._upstream.exit_code is None and not self._is_interrupted:
            client.join(_TICK_SECONDS)
            self._upstream.end_overdue()
            self._guard.end_paused()
        has_died = client.is_alive() and not self._is_interrupted
        self._guard.is_closing = True
        self._finish_calls(lambda: server.is_alive() and not (has_died or self._is_interrupted))
        self._upstream.stop()
        server.join(1)  # for its last replies. A process that it started may keep its output open
        why = f"The server stopped, with exit code {self._upstream.exit_code}."
        self._upstream.give_up(why if has_died else "The client closed the connection.")
        if has_died:
            log.error("%s", self._upstream.gone)
        futures.wait(self._guard.end_paused(seconds=0), _FINISHING_SECONDS)
        self._finish_calls(lambda: True)
        return int(has_died)

    def interrupt(self) -> None:
        self._is_interrupted = True

    def _finish_calls(self, is_worth_waiting: Callable[[], bool]) -> None:
        ends = time.monotonic() + _FINISHING_SECONDS
        while any(not each.is_waiting for each in list(self._unfinished)) and is_worth_waiting():
            if time.monotonic() > ends:
                return
            time.sleep(0.01)

    def _read_client(self) -> None:
        try:
            for line in messages.lines(sys.stdin.buffer):
                self._receive(line)
        except messages.TooLong:
            log.error("The client sent a message of over %d MiB.", messages.LONGEST_LINE >> 20)

    def _receive(self, line: bytes) -> None:
        try:
            message = messages.from_client(line)
        except ValueError as error:
            self._client.write(messages.error(None, PARSE_ERROR, f"This is not usable JSON: {error}"))
            return
        if not isinstance(message, dict):
            self._client.write(messages.error(None, INVALID_REQUEST, "Send one JSON object a line."))
            return
        method, is_request = message.get("method"), "method" in message and messages.is_id(message.get("id"))
        if is_request:
            self._catalog.note_request(message)
        if method == "tools/call" and is_request and message["id"] not in self._calls:
            self._calls[message["id"]] = call = Call(request=message, line=line)
            self._unfinished.add(call)
            self._threads.submit(self._answer, call)
        elif method == "tools/call":
            self._client.write(messages.error(None, INVALID_REQUEST, "A call of a tool needs an id of its own."))
        elif is_request:
            self._upstream.send(message, line, partial(self._pass_reply, message))
        elif cancelled := self._calls.get(cancelled_by(message)):
            with cancelled.lock:
                cancelled.is_cancelled = True
                self._upstream.tell(message, line)
        else:
            self._upstream.tell(message, line)
        if method == "notifications/initialized" or (is_request and method not in _BEFORE_THE_HANDSHAKE):
            self._has_started.set()

    def _keep_reporting(self) -> None:
        self._has_started.wait()
        for each in self._report():
            self._threads.submit(self._guard.look_up, each["id"], each["look"])
        while self._has_news.wait():
            self._report()
            time.sleep(_BETWEEN_REPORTS_SECONDS)

    def _report(self) -> list[Message]:
        self._has_news.clear()
        try:
            return self._catalog.report()
        except CapywebError as error:
            log.warning("The tools could not be reported, and none runs until they are. %s", error)
            return []

    def _answer(self, call: Call) -> None:
        request = call.request
        try:
            answer = self._guard.answer(call)
        except Exception:
            log.exception("A call failed unexpectedly.")
            answer = NoReply("Something unforeseen went wrong in the wrapper. Its log has the cause.")
        if isinstance(answer, Reply) and len(answer.line) > LARGEST_MESSAGE:
            worked = results.outcome_of(answer, errors_have_no_effect=False) == "applied"
            answer = NoReply(f"The tool ran{', and reported success' * worked}. {_too_large(answer.line)}")
        if isinstance(answer, Reply):
            line = answer.line
        else:
            result = results.failure(answer.why) if isinstance(answer, NoReply) else answer
            era = {"resultType": "complete"} if VERSION_KEY in part(request, "params", "_meta") else {}
            line = messages.encode({"jsonrpc": "2.0", "id": request["id"], "result": result | era})
        del self._calls[request["id"]]
        if not call.is_cancelled:
            self._client.write(line)
        self._unfinished.remove(call)

    def _pass_reply(self, request: Message, ending: Ending) -> None:
        if isinstance(ending, NoReply) or len(ending.line) > LARGEST_MESSAGE:
            why = ending.why if isinstance(ending, NoReply) else _too_large(ending.line)
            if ending is not CANCELLED:
                self._client.write(messages.error(request["id"], INTERNAL_ERROR, why))
            return
        result, versions = part(ending.message, "result"), part(ending.message, "result").get("supportedVersions")
        if request["method"] == "tools/list" and self._catalog.note_shown(result):
            self._has_news.set()
        if isinstance(versions, list) and part(request, "params", "_meta").get(VERSION_KEY) in versions:
            self._has_started.set()  # which is all the handshake that there is from 2026-07-28 on
        self._client.write(ending.line)

    def _pass_to_client(self, message: Message, line: bytes) -> None:
        if message.get("method") == "notifications/tools/list_changed":
            self._catalog.note_changed()
            self._has_news.set()
        if len(line) > LARGEST_MESSAGE:
            log.warning("%s", _too_large(line))
        else:
            self._client.write(line)


def _too_large(line: bytes) -> str:
    return f"The server's message had {len(line):,} bytes, and none of over {LARGEST_MESSAGE >> 20} MiB is passed on."


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
