"""The wrapper's own HTTP, against what a proxy on the same machine may answer."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from capyweb.client import CapywebError
from capyweb.client._steps import Request, patiently
from capyweb.client._wrap.connection import KeptServer


def read(response):
    def answer():
        with listener.accept()[0] as link:
            link.recv(65536)
            link.sendall(response)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        threads.submit(answer)
        server = KeptServer(f"http://127.0.0.1:{listener.getsockname()[1]}", "token")
        return server.run(patiently(Request("POST", "/reads", {}), seconds=0))


@pytest.mark.parametrize(
    "rest",
    [
        b'Content-Length: 7\r\n\r\n{"a":1}',
        b'Transfer-Encoding: chunked\r\n\r\n3\r\n{"a\r\n4\r\n":1}\r\n0\r\n\r\n',
        b'\r\n{"a":1}',
    ],
)
def test_a_body_may_be_framed_in_any_way(rest):
    assert read(b"HTTP/1.1 200 OK\r\nConnection: close\r\n" + rest) == {"a": 1}


@pytest.mark.parametrize("response", [b"", b"220 Mail\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}"])
def test_a_broken_response_allows_nothing(response):
    with pytest.raises(CapywebError, match="cannot be reached"):
        read(response)
