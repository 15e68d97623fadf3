"""Looks for the copy that the provider files in Sent. Capyweb files none itself: that would prove nothing."""

import imaplib
import socket
from contextlib import suppress

from imapclient import IMAPClient
from imapclient.exceptions import LoginError
from imapclient.imapclient import SENT

from recovery.connectors.email.config import Login, SentFolder
from recovery.connectors.email.message import OPERATION_HEADER, identifiers
from recovery.connectors.results import MAX_BODY_BYTES, CannotTell, Found, LookupResult
from recovery.connectors.wire import Wire

_FAILURES = (OSError, imaplib.IMAP4.error)
_MOST_CANDIDATES = 200


class _Imap(imaplib.IMAP4):
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        super().__init__(wire.host)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return self._wire.sock

    def read(self, size: int) -> bytes:
        if size > MAX_BODY_BYTES:  # the server names the size, and imaplib would set that much aside
            raise self.abort("the reply is too large")
        return super().read(size)


class _Client(IMAPClient):  # type: ignore[misc]
    """Speaks over a `Wire` that is already connected, and so within its deadline."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        super().__init__(wire.host, ssl=False, timeout=wire.time_left())
        self._imap.debug = 0  # its debug log would hold the login

    def _create_IMAP4(self) -> imaplib.IMAP4:
        return _Imap(self._wire)


def look_up(folder: SentFolder, content: bytes, deadline: float) -> LookupResult:
    server = folder.server
    with Wire(server.host, server.port, deadline=deadline, ca_certificate=server.ca_certificate) as wire:
        try:
            wire.connect(tls=server.security == "tls")
            client = _Client(wire)
            try:
                if server.security == "starttls":
                    client.starttls(wire.tls_context)
                _log_in(client, folder.login)
                result = _search(client, folder.name, content)
                with suppress(*_FAILURES):
                    client.socket().settimeout(0.5)
                    client.logout()
                return result
            finally:
                with suppress(OSError):
                    client.shutdown()
        except LoginError:
            return CannotTell("The Sent folder could not be checked: the login failed.", failed=True)
        except _FAILURES as error:
            return CannotTell(f"The Sent folder could not be checked: {wire.explain(error)}.", failed=True)


def _log_in(client: _Client, login: Login) -> None:
    if client.has_capability("AUTH=PLAIN"):
        client.plain_login(login.username, login.password)
    elif (login.username + login.password).isascii():
        client.login(login.username, login.password)
    else:
        raise LoginError


def _search(client: _Client, name: str | None, content: bytes) -> LookupResult:
    name = name or client.find_special_folder(SENT)
    if name is None or not client.folder_exists(name):
        return CannotTell("The mailbox has no such Sent folder. Check its name in the settings.", failed=True)
    client.select_folder(name, readonly=True)
    ours = identifiers(content)
    candidates = client.search(["UNDRAFT", "OR", *(word for header in sorted(ours) for word in ("HEADER", *header))])
    # SEARCH matches any part of a header, in any case, so each candidate's headers are read and compared.
    wanted = f"BODY.PEEK[HEADER.FIELDS (DATE MESSAGE-ID {OPERATION_HEADER})]"
    copies = [
        headers
        for fetched in client.fetch(candidates[-_MOST_CANDIDATES:], [wanted]).values()
        for item, headers in fetched.items()
        if item.startswith(b"BODY[") and headers and identifiers(headers) & ours
    ]
    if not copies:
        return CannotTell("It is not in the Sent folder, which proves nothing.")
    times = "" if len(copies) == 1 else f", {len(copies)} times"
    return Found("applied", f"The message is in the Sent folder{times}.", b"".join(copies), several=len(copies) > 1)
