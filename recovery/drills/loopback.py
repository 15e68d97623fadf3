import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    """Serves from a thread, on a free port. It stops at once, without waking all the time to ask whether it should."""

    def __init__(self, handler: type[BaseHTTPRequestHandler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def stop(self) -> None:
        with suppress(OSError):  # where this does not wake the thread, it wakes by itself within half a second
            self.socket.shutdown(socket.SHUT_RDWR)
        self.shutdown()
        self.server_close()
