"""Runs Apprise in a process of its own, for one message.

Apprise cannot be interrupted, its log quotes tokens, and once imported it would stay in every worker's memory.
"""

import json
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, urlencode

from recovery.notify.media import base
from recovery.notify.media.base import Failure
from recovery.runtime import runner

COMMAND = [sys.executable, "-P", str(Path(__file__).with_name("apprise_process.py"))]


def send(url: str, options: Mapping[str, str], *, title: str, body: str, mail_to: str = "") -> Failure | None:
    seconds = base.DEADLINE_SECONDS
    query = urlencode({**options, "redirect": "no", "cto": seconds, "rto": seconds}, quote_via=quote)
    order = {"url": f"{url}?{query}", "title": title, "body": body, "mail_to": mail_to, "seconds": seconds}
    try:
        with runner.waiting():
            # On standard input, because any user of the machine can read a command line.
            done = subprocess.run(COMMAND, input=json.dumps(order), capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        done = subprocess.CompletedProcess(COMMAND, -signal.SIGALRM)
    if done.returncode == -signal.SIGALRM:
        return Failure("It did not answer in time.")
    return Failure(done.stdout.strip() or "The program that sends it broke down.") if done.returncode else None
