"""The demo: three real tasks, each of whose workers is really killed in the middle of its first send."""

import base64
import os
import socket
from contextlib import suppress
from datetime import timedelta
from typing import Any

import psutil
from django.db import connection

from ledger import accounts, clock, inputs
from ledger import destinations as stored
from ledger.models import Attempt, Destination, Role, Task
from recovery.agent import submitting
from recovery.drills.practice import Fate, Moment, Practice, Request
from recovery.engine import destinations, grants
from recovery.runtime.models import Worker

_OWNER = "The demo"
_REPORT = "month,invoices,total_usd\n2026-11,14,18250.00\n"
_REFUND = "demo/refund"
# By name: the display name, and the title among its settings.
_WORDS = {
    "crm": ("CRM", {"title": "Report for {recipient} in the CRM"}),
    "mail": ("Mail", {}),
    "payments": ("Payments", {"title": "Refund of {amount} to {recipient}"}),
}

# By key: the goal, the destination, the arguments and the grant's limits.
TASKS: dict[str, tuple[str, str, dict[str, Any], dict[str, Any]]] = {
    "demo/crm": (
        "File November's report in the CRM",
        "crm",
        {"to": "ana@acme.example", "report": "November", "invoices": 14},
        {},
    ),
    "demo/mail": (
        "Send November's report to Ana at Acme",
        "mail",
        {
            "to": ["ana@acme.example"],
            "subject": "November's report",
            "body": "Dear Ana,\nNovember's report is attached.",
            "attachments": [{"filename": "report-nov.csv", "base64": base64.b64encode(_REPORT.encode()).decode()}],
        },
        {},
    ),
    _REFUND: (
        "Refund Acme's double charge",
        "payments",
        {"to": "billing@acme.example", "amount": "120.00", "currency": "USD"},
        {"max_amount": {"USD": "250.00"}},
    ),
}


def set_up(practice: Practice) -> None:
    """Adds the destinations, or follows them to their new ports."""
    owner = accounts.ensure(_OWNER, Role.OWNER)
    for name, (kind, config) in practice.destinations().items():
        existing = Destination.objects.filter(name=name).first()
        if existing is None:
            display_name, title = _WORDS[name]
            destinations.create(name=name, display_name=display_name, kind=kind, config=config | title, by=owner)
        elif stored.decrypt_config(stored.current_version(existing).encrypted_config) != config:
            destinations.configure(existing, config=config | {"title": destinations.title_of(existing)}, by=owner)


def submit(key: str) -> Task:
    if task := Task.objects.filter(key=key).first():
        return task
    goal, destination, arguments, limits = TASKS[key]
    allow = [{"destination": destination, "action": "send", "resources": ["*@acme.example"]}]
    expires_at = (clock.now() + timedelta(days=7)).isoformat()
    request = {
        "key": key,
        "goal": goal,
        "grant": {"allow": allow, "max_operations": 1, "expires_at": expires_at, **limits},
        "steps": [{"key": key, "destination": destination, "action": "send", "arguments": arguments}],
    }
    return submitting.submit(inputs.parse(submitting.NewTask, request), by=accounts.ensure(_OWNER, Role.OWNER))[0]


def interfere(request: Request, moment: Moment) -> Fate:
    """The payment is lost with its sender. The other two have had their effect by then."""
    is_time = moment == (Moment.BEFORE_EFFECT if request.destination == "payments" else Moment.AFTER_EFFECT)
    return Fate.CUT if is_time and _kill_sender(request.operation) else Fate.GO_ON


def _kill_sender(operation_id: str) -> bool:
    """Sends SIGKILL to the worker that is inside this operation's first attempt, if it is one of the demo's three."""
    try:
        first = Attempt.objects.filter(operation__key__in=TASKS, number=1, ending="").select_related("operation__task")
        attempt = next((each for each in first if str(each.operation_id) == operation_id), None)
        worker = attempt and Worker.objects.filter(id=attempt.worker, host=socket.gethostname()).first()
        if not attempt or not worker:
            return False
        if attempt.operation.key == _REFUND:  # so that the replay, safe as it is, has to wait for authority
            grants.revoke(grant_id=attempt.operation.task.grant_id, by=accounts.ensure(_OWNER, Role.OWNER))
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(worker.pid)
            if os.getppid() in (parent.pid for parent in process.parents()):  # only what our own `up` started
                process.kill()
                print(f"Demo: killed worker {worker.pid} in the middle of “{attempt.operation.task.goal}”.", flush=True)
                return True
        return False
    finally:
        connection.close()  # this runs in a thread of a practice server
