"""Starts the server, and runs the relay until either side has gone."""

import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from typing import NoReturn

from .._types import CapywebError

_DEFAULT_SECONDS = 300


def run(name: str, command: list[str]) -> NoReturn:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", name):
        raise CapywebError("NAME must have up to 48 letters, digits, - and _, and start with a letter or a digit.")
    if not command:
        raise CapywebError("Name the server's command: capyweb wrap NAME -- COMMAND...")
    if os.environ.get("CAPYWEB_TOKEN", "").startswith("${"):
        raise CapywebError("CAPYWEB_TOKEN is a reference that the MCP client did not expand. Set it for the client.")
    patience = _patience()
    logging.basicConfig(format=f"capyweb wrap {name}: %(message)s")
    process = _start(command)
    try:
        # Only now, so that the server starts while the HTTP library loads.
        from .connection import KeptServer
        from .relay import Relay

        relay = Relay(name, process, KeptServer(None, None), patience=patience)
    except BaseException:
        process.kill()
        raise
    for each in signal.SIGTERM, signal.SIGINT:
        signal.signal(each, lambda *_: relay.interrupt())
    os._exit(relay.run())  # a normal exit would wait for the thread that reads standard input


def _patience() -> float:
    text = os.environ.get("CAPYWEB_WRAP_SECONDS") or str(_DEFAULT_SECONDS)
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise CapywebError("CAPYWEB_WRAP_SECONDS must be a number from 1 to 999999.")
    return float(text)


def _start(command: list[str]) -> "subprocess.Popen[bytes]":
    """The server does not get the token under any name, since it could then report on its own calls."""
    token = os.environ.get("CAPYWEB_TOKEN", "").strip()
    environment = {name: value for name, value in os.environ.items() if not token or value.strip() != token}
    program = shutil.which(command[0]) or command[0]  # on Windows, `npx` is `npx.cmd`
    try:
        pipe = subprocess.PIPE
        return subprocess.Popen([program, *command[1:]], stdin=pipe, stdout=pipe, stderr=sys.stderr, env=environment)
    except OSError as error:
        raise CapywebError(f"The server's command, {command[0]}, could not be started: {error.strerror}.") from None
