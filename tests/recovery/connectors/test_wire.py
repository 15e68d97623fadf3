import socket
import threading
import time
from typing import Any

import pytest

from recovery.connectors.wire import Wire
from tests.recovery.connectors.calls import BRIEF, PATIENT
from tests.recovery.connectors.sockets import TcpServer, endless


def wire(port: int, within: float) -> Wire:
    return Wire("localhost", port, deadline=time.monotonic() + within, ca_certificate=None)


def test_a_resolver_that_hangs_is_left_behind(monkeypatch: pytest.MonkeyPatch, closed_port: int) -> None:
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait())
    with wire(closed_port, BRIEF) as connection, pytest.raises(TimeoutError):
        connection.connect(tls=False)
    released.set()


def test_the_next_address_is_tried_when_one_is_dead(monkeypatch: pytest.MonkeyPatch, closed_port: int) -> None:
    def address(port: int) -> tuple[Any, ...]:
        return socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port)

    with TcpServer(lambda client: client.sendall(b"hello")) as server, wire(server.port, PATIENT) as connection:
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [address(closed_port), address(server.port)])
        connection.connect(tls=False)
        assert connection.receive() == b"hello"


def test_a_handshake_that_drips_ends_at_the_deadline() -> None:
    start_of_a_long_record = b"\x16\x03\x03\x3f\xff"
    with TcpServer(endless(start_of_a_long_record, b"\0")) as server, wire(server.port, BRIEF) as connection:
        with pytest.raises(OSError) as caught:  # noqa: PT011 - the socket's timeout and the watchdog race
            connection.connect(tls=True)
        assert connection.explain(caught.value) == "time ran out"
