"""Our side of the journal's benchmark: the product's own functions, on a connector that only counts."""

import itertools
import logging
import threading
import uuid
from contextlib import ExitStack, contextmanager
from unittest import mock

from django.db.models import Sum
from recovery.engine.operations.shortcut import Shortcut

from ledger import accounts, inputs
from ledger.models import Event, Grant, Operation
from recovery.agent import history, loop, submitting
from recovery.connectors.http.connector import HttpConnector
from recovery.connectors.results import Answered
from recovery.engine import destinations
from recovery.engine.operations import sending
from recovery.runtime.models import Job
from recovery.runtime.presence import Heartbeat
from tests.servers.shop import payment, task_request, terms


def arguments(n):
    return payment("1.50", n=n)


class Workers:
    def __init__(self, cleanup):
        self._cleanup, self._local, self._sent = cleanup, threading.local(), itertools.count()
        self._owner = accounts.ensure("olga", "owner")
        config = {"url": "http://127.0.0.1/never-called", "resource_field": "to"}
        config |= {"amount_field": "amount", "currency_field": "currency"}
        destinations.create(name="shop", kind="http", config=config, by=self._owner)

    def send(self, request, last_check):
        last_check()
        return Answered("applied", "The destination accepted it.", b'{"id": %d}' % next(self._sent))

    def journal(self, steps):
        claim = loop.take_up(self._submit(steps).id, self._identity())
        operations = [step.operation for step in history.all_steps(claim.task_id)]
        sending.advance_in_turn(iter(operations), claim, Shortcut(claim))
        for operation in operations:
            if operation.open:
                sending.advance(operation, claim)

    def whole_task(self, steps):
        task = self._submit(steps)
        while not task.finished:
            loop.run(task.id, worker=self._identity())
            task.refresh_from_db()

    def check(self):
        """Every operation was sent once, and left all that it should."""
        sent = next(self._sent)
        assert sent == Operation.objects.count() == Operation.objects.filter(state="recorded", open=False).count()
        assert sent == Grant.objects.aggregate(used=Sum("operations_used"))["used"]
        assert 3 * sent == Event.objects.exclude(operation=None).count()

    def _submit(self, steps):
        grant = terms(max_operations=steps, max_amount={"USD": "1000"})
        request = task_request(*map(arguments, range(steps)), grant=grant, key=uuid.uuid4().hex)
        return submitting.submit(inputs.parse(submitting.NewTask, request), by=self._owner)[0]

    def _identity(self):
        if not hasattr(self._local, "heartbeat"):
            self._local.heartbeat = Heartbeat(Job.AGENT)
            self._cleanup.callback(self._local.heartbeat.stop)
        return self._local.heartbeat.identity()


@contextmanager
def workers():
    logging.disable(logging.INFO)  # as for DBOS
    with ExitStack() as cleanup:
        ours = Workers(cleanup)
        with mock.patch.object(HttpConnector, "send", ours.send):
            yield ours
