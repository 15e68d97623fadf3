"""Three real servers on loopback, one of each sort that the recovery rule tells apart.

`crm` can be asked what it holds, `payments` ignores a repeated key, and `mail` offers no help at all. The server of
the first two also takes `tickets`, which it lists without saying whose each one is.
"""

import asyncio
import email.policy
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session

from recovery.drills.practice_log import Entry, Kind, PracticeLog

HOST = "127.0.0.1"
_NOTES = {"crm": "Filed the record.", "payments": "Made the payment.", "tickets": "Opened the ticket."}


class Moment(Enum):
    """Of a request whose sender is waiting for an answer."""

    BEFORE_EFFECT = auto()
    AFTER_EFFECT = auto()


class Fate(Enum):
    GO_ON = auto()
    CUT = auto()  # it goes no further, and gets no answer
    PRETEND = auto()  # it goes no further, and is answered with a success
    TIME_OUT = auto()  # after the effect, and over HTTP: it is answered with 408


@dataclass(frozen=True, kw_only=True)
class Request:
    destination: str
    operation: str
    recipients: list[str]
    content: str
    key: str | None = None
    """Its idempotency key, where the destination honours one."""


Interference = Callable[[Request, Moment], Fate]
"""It may take its time, and the sender waits meanwhile."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class Practice:
    def __init__(self, log: PracticeLog, interfere: Interference, *, http_port: int, smtp_port: int) -> None:
        self.documents: dict[str, str] = {}
        """By name, to be fetched as sources. One that is missing is a 503."""
        self.earlier_tickets: list[dict[str, Any]] = []
        """Those that someone else opened. They are listed, and are no effect."""
        self._log, self._interfere = log, interfere
        self._applied = {entry.operation for entry in log.entries() if entry.kind == "effect"}
        self._lock = threading.Lock()
        self._http = _Server((HOST, http_port), self._handler())
        self._smtp = Controller(
            self, hostname=HOST, port=smtp_port, server_hostname="practice.example", ready_timeout=60
        )
        self._takes_mail = False

    def start(self, *, mail: bool = True) -> None:
        threading.Thread(target=self._http.serve_forever, daemon=True).start()
        if mail:
            self.start_mail()

    def start_mail(self) -> None:
        self._smtp.start()
        self._takes_mail = True

    def stop(self) -> None:
        self._http.shutdown()
        self._http.server_close()
        if self._takes_mail:
            self._smtp.stop()

    def destinations(self, *, timeout: int = 10, settle: int = 2) -> dict[str, tuple[str, dict[str, Any]]]:
        """The kind and the configuration of each, by name. The times are in seconds."""
        http = {"timeout_seconds": timeout, "resource_field": "to"}
        lookup = {"url": f"{self.url}/crm/{{operation_id}}", "settle_seconds": settle}
        money = {"amount_field": "amount", "currency_field": "currency"}
        key = {"header": "Idempotency-Key", "window_seconds": 30 * 86400}
        smtp = {"host": HOST, "port": self._smtp.port, "security": "none", "sender": "agent@firm.example"}
        return {
            "crm": ("http", {"url": f"{self.url}/crm", **http, "lookup": lookup}),
            "mail": ("email", smtp | {"timeout_seconds": timeout}),
            "payments": ("http", {"url": f"{self.url}/payments", **http, **money, "idempotency": key}),
        }

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self._http.server_port}"

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        assert isinstance(envelope.content, bytes)
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        request = Request(
            destination="mail",
            operation=str(message["Capyweb-Operation"]),
            recipients=envelope.rcpt_tos,
            content=envelope.content.decode(errors="replace"),
        )
        note = f"Delivered “{message['Subject']}” to {', '.join(envelope.rcpt_tos)}."
        if await asyncio.to_thread(self._take, request, note) == Fate.CUT and server.transport:
            server.transport.close()
        return "250 Accepted"

    def _post(self, path: str, operation: str, key: str | None, content: str) -> int | None:
        """The status to answer with, if any."""
        destination = path.removeprefix("/")
        if not (note := _NOTES.get(destination)):
            return 404
        to = json.loads(content).get("to")
        request = Request(
            destination=destination,
            operation=operation,
            recipients=[str(each) for each in (to if isinstance(to, list) else [to])],
            content=content,
            key=key if destination == "payments" else None,
        )
        return {Fate.CUT: None, Fate.TIME_OUT: 408}.get(self._take(request, note), 201)

    def _take(self, request: Request, note: str) -> Fate:
        """Says how to answer, if at all."""
        match self._interfere(request, Moment.BEFORE_EFFECT):
            case Fate.PRETEND:
                self._note(request, "no_effect", "Said that it had worked, and did nothing.")
                return Fate.PRETEND
            case Fate.CUT:
                self._note(request, "no_effect", "Dropped the request, which had no effect.")
            case Fate.GO_ON | Fate.TIME_OUT:
                self._apply(request, note)
                if (fate := self._interfere(request, Moment.AFTER_EFFECT)) != Fate.CUT:
                    return fate
        self._remark(request.destination, request.operation, "The sender was cut off before it got an answer.")
        return Fate.CUT

    def _apply(self, request: Request, note: str) -> None:
        with self._lock:
            if request.key in self._applied:
                self._note(request, "no_effect", "Recognised the key, and did not pay again.")
            else:
                self._applied.add(request.key or request.operation)
                self._note(request, "effect", note)

    def _get(self, path: str) -> tuple[int, str | None]:
        folder, _, name = path.removeprefix("/").partition("/")
        if folder == "documents":
            document = self.documents.get(name)
            self._remark("documents", "", f"Was asked for {name}, and {'served it' if document else 'failed'}.")
            return (200 if document else 503), document
        if folder == "tickets":
            tickets = self._tickets()
            self._remark("tickets", "", f"Was asked for its tickets, and listed {len(tickets)}.")
            return 200, json.dumps({"tickets": tickets, "has_more": False})
        if folder != "crm":
            return 404, None
        found = name in self._applied
        self._remark("crm", name, f"Was asked whether it has the record, and said {'yes' if found else 'no'}.")
        return (200 if found else 404), None

    def _tickets(self) -> list[dict[str, Any]]:
        opened = [each for each in self._log.entries() if (each.destination, each.kind) == ("tickets", "effect")]
        tickets = [*self.earlier_tickets, *(json.loads(each.content) for each in opened)]
        return [ticket | {"id": number} for number, ticket in enumerate(tickets, 1)]

    def _note(self, request: Request, kind: Kind, note: str) -> None:
        self._log.add(
            Entry(
                destination=request.destination,
                operation=request.operation,
                kind=kind,
                note=note,
                content=request.content,
                recipients=request.recipients,
            )
        )

    def _remark(self, destination: str, operation: str, note: str) -> None:
        self._log.add(Entry(destination=destination, operation=operation, kind="remark", note=note))

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        practice = self

        class Handler(BaseHTTPRequestHandler):
            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

            def do_POST(self) -> None:
                length = int(self.headers.get("Content-Length", 0))
                if not length or len(body := self.rfile.read(length)) < length:
                    return  # its sender died while writing it
                operation, key = self.headers.get("Capyweb-Operation", ""), self.headers.get("Idempotency-Key")
                if status := practice._post(self.path, operation, key, body.decode(errors="replace")):
                    self.answer(status)

            def do_GET(self) -> None:
                self.answer(*practice._get(self.path))

            def answer(self, status: int, document: str | None = None) -> None:
                body = (document or json.dumps({"ok": status < 400})).encode()
                self.send_response(status)
                self.send_header("Content-Type", "text/plain" if document else "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args: Any) -> None:
                pass

        return Handler
