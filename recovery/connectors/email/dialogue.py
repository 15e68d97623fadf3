"""SMTP's commands and replies, up to the point where a server is ready for mail.

`smtplib` takes a reply that broke off for a whole one, reads replies of any length, and cannot log in with a password
outside ASCII.
"""

import re
from contextlib import suppress
from dataclasses import dataclass

from recovery.connectors.email.config import Login, Server, in_base64
from recovery.connectors.wire import Wire

_LONGEST_REPLY = 64 * 1024
_REPLY_LINE = re.compile(rb"(?P<code>[2-5][0-9]{2})(?:(?P<more>-).*| .*|\r?)\n")


class Garbled(Exception):
    """What came back is not SMTP."""


class Unfit(Exception):
    """The server lacks something that only a person can arrange. The message is a clause that says what."""


@dataclass(frozen=True)
class Reply:
    code: int
    text: bytes


class Declined(Exception):
    """The server said no to `step`, a phrase such as "the sender"."""

    def __init__(self, step: str, reply: Reply) -> None:
        super().__init__(step)
        self.step = step
        self.reply = reply


class Dialogue:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.extensions: dict[str, list[str]] = {}
        self._unread = b""

    def open(self, server: Server, *, our_name: str) -> None:
        self.wire.connect(tls=server.security == "tls")
        _insist("the connection", self._reply(), 2)
        self._hello(our_name)
        if server.security == "starttls":
            if "STARTTLS" not in self.extensions:
                raise Unfit("cannot encrypt the connection, since it does not offer STARTTLS")
            self.require("encryption", "STARTTLS")
            self.wire.start_tls()
            self._hello(our_name)
        if server.login:
            self._log_in(server.login)

    def say(self, command: str) -> Reply:
        if self._unread:  # it would pass for the answer to this command, even across a TLS handshake
            raise Garbled
        self.wire.sock.sendall(f"{command}\r\n".encode())
        return self._reply()

    def require(self, step: str, command: str, *, expecting: int = 2) -> None:
        """Raises `Declined` unless the reply's first digit is the expected one."""
        _insist(step, self.say(command), expecting)

    def quit(self) -> None:
        """A courtesy, which must neither change the result nor hold it up."""
        with suppress(OSError):
            self.wire.sock.settimeout(0.5)
            self.wire.sock.sendall(b"QUIT\r\n")
            self.wire.receive()

    def _hello(self, our_name: str) -> None:
        reply = self.say(f"EHLO {our_name}")
        if reply.code in (500, 502):
            reply = self.say(f"HELO {our_name}")
        _insist("the connection", reply, 2)
        offers = [line[4:].upper().decode("latin-1").replace("=", " ").split() for line in reply.text.splitlines()[1:]]
        self.extensions = {}
        for keyword, *parameters in filter(None, offers):
            self.extensions.setdefault(keyword, []).extend(parameters)

    def _log_in(self, login: Login) -> None:
        mechanisms = self.extensions.get("AUTH", [])
        if "PLAIN" in mechanisms:
            self.require("the login", f"AUTH PLAIN {login.sasl_plain}")
        elif "LOGIN" in mechanisms:
            self.require("the login", "AUTH LOGIN", expecting=3)
            self.require("the login", in_base64(login.username), expecting=3)
            self.require("the login", in_base64(login.password))
        else:
            raise Unfit("offers no way to log in with a password")

    def _reply(self) -> Reply:
        text = b""
        while len(text) <= _LONGEST_REPLY and (line := _REPLY_LINE.fullmatch(self._line())):
            text += line[0]
            if not line["more"]:
                return Reply(int(line["code"]), text)
        raise Garbled

    def _line(self) -> bytes:
        while b"\n" not in self._unread and len(self._unread) <= _LONGEST_REPLY:
            if not (data := self.wire.receive()):
                raise ConnectionResetError
            self._unread += data
        line, end, self._unread = self._unread.partition(b"\n")
        return line + end


def _insist(step: str, reply: Reply, expecting: int) -> None:
    if reply.code >= 400:
        raise Declined(step, reply)
    if reply.code // 100 != expecting:
        raise Garbled
