"""What a real worker writes is tested in tests/recovery/jobs/test_crashes.py."""

import asyncio
import io
import json
import logging
import subprocess
import sys
from unittest import mock

import httpx
import pytest
from django.db import IntegrityError, connection, transaction

from capyweb import log_lines
from ledger import accounts, events, logs
from recovery.connectors.http.connector import HttpConnector
from recovery.jobs import celery_tasks
from recovery.runtime import runner, stopping
from recovery.runtime.models import Job
from tests.servers.shop import lost_answer
from tests.world import fresh, operation, question

FORGERY = 'x\n2026-01-01 00:00:00,000 INFO ledger.activity: task.completed\r\x1b[2J\u2028\x85"} {"level":"info'
library = logging.getLogger("some.library")


class Log(logging.StreamHandler):
    def __init__(self):
        super().__init__(io.StringIO())
        self.setFormatter(log_lines.Json())

    @property
    def text(self):
        return self.stream.getvalue()

    @property
    def lines(self):
        return [json.loads(line) for line in self.text.splitlines()]

    def line(self, message):
        (found,) = [each for each in self.lines if each["message"] == message]
        return found


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "ledger")
    logs.concern()
    logging.root.addHandler(handler := Log())
    yield handler
    logging.root.removeHandler(handler)


def test_a_send_a_question_and_a_decision_each_have_a_line_with_their_ids(world, shop, log):
    world.destination(shop.config())
    shop.plan(lost_answer())
    task = world.run()
    asked = question(task)
    world.decide(task, "approve", note="Ana said so in private")
    world.wait(minutes=1)

    ours = [each for each in log.lines if each.get("operation_id") == str(operation(task).id)]
    assert [(each["message"], each.get("ending") or each.get("decision")) for each in ours] == [
        ("send.began", None),
        ("send.ended", "unknown"),
        ("question.asked", None),
        ("question.decided", "approve"),
        ("send.began", None),
        ("send.ended", "applied"),
    ]
    assert {each["task_id"] for each in ours} == {str(task.id)}
    assert log.line("question.decided").items() >= {"actor": "olga", "question": str(asked.id)}.items()
    assert "in private" not in log.text
    assert "ana@acme.example" not in log.text


def test_an_event_that_is_rolled_back_is_not_logged(world, log):
    with transaction.atomic():
        events.record("sending.paused")
        transaction.set_rollback(True)
    events.record("sending.resumed")

    assert [each["message"] for each in log.lines if "sending" in each["message"]] == ["sending.resumed"]


@pytest.mark.filterwarnings(r"ignore:\s*The .queue. task attribute")
def test_a_librarys_record_and_a_jobs_exception_carry_the_ids_and_the_next_record_does_not(world, shop, log):
    def send(*_):
        library.warning("Slow.")
        raise ValueError("hunter2")

    world.destination(shop.config())
    task = world.submit()
    with (
        mock.patch.object(HttpConnector, "send", send),
        mock.patch("recovery.engine.operations.sending.record", side_effect=KeyError("hunter2")),
        mock.patch.object(runner, "current", runner.Runner(Job.AGENT, "")) as here,
        mock.patch.object(stopping, "ask_this_process"),
    ):
        celery_tasks.run(str(task.id))
        here.stop()
    library.warning("Later.")

    ids = {"task_id": str(task.id), "operation_id": str(operation(task).id)}
    assert log.line("Slow.").items() >= ids.items()
    assert log.line("A job failed.").items() >= (ids | {"error": "KeyError", "level": "error"}).items()
    assert "at recovery.agent.loop._run:" in log.line("A job failed.")["traceback"]
    assert not ids.keys() & log.line("Later.").keys()
    assert "hunter2" not in log.text


def fail_to_get(path, *, at, **headers):
    from capyweb.asgi import application

    async def get():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(application)) as client:
            return await client.get(f"http://localhost{path}", headers=headers)

    # Loading the application sets Django up again, which replaces the handlers.
    logging.root.addHandler(handler := Log())
    try:
        with mock.patch(at, side_effect=ValueError(path)):
            assert asyncio.run(get()).status_code == 500
    finally:
        logging.root.removeHandler(handler)
    return handler


def test_a_failed_request_carries_the_id_in_its_path(world, shop):
    world.destination(shop.config())
    task, token = fresh(world.submit()), accounts.issue_token(name="olga", role="owner")

    log = fail_to_get(
        f"/api/v1/tasks/{task.id}", at="recovery.agent.reading.tasks_for", authorization=f"Bearer {token}"
    )

    assert {each["task_id"] for each in log.lines} == {str(task.id)}
    assert log.lines[0]["error"] == "ValueError"


def test_a_failed_request_does_not_give_away_a_one_time_link(world):
    token = accounts.new_setup_token()

    log = fail_to_get(f"/setup/{token}", at="ledger.accounts.is_setup_token")

    assert log.lines
    assert token not in log.text


@pytest.mark.parametrize(
    ("said", "logged"),
    [
        ("Internal Server Error: /setup/Zx-9_a", "Internal Server Error: /setup/[secret]"),
        ("Service Unavailable: /password/7/cq1-9f3", "Service Unavailable: /password/[secret]"),
        ("Service Unavailable: /password/forgot", "Service Unavailable: /password/forgot"),
        (f"Bearer capy_{'a' * 43}.", "Bearer [secret]."),
        ("Cannot connect to rediss://me:hunter2@cache:6379/0", "Cannot connect to rediss://[secret]@cache:6379/0"),
    ],
)
def test_links_tokens_and_passwords_are_blotted_out_of_a_message(log, said, logged):
    library.warning("%s", said)

    assert [each["message"] for each in log.lines] == [logged]


def test_a_database_error_is_logged_by_its_code_and_not_by_the_row_that_it_quotes(world, log):
    with pytest.raises(IntegrityError, match="hunter2") as raised, connection.cursor() as cursor:
        cursor.execute("INSERT INTO ledger_signingkey VALUES (2, 'hunter2')")
    library.error("It raised %r", raised.value, exc_info=raised.value)

    assert (
        "caused by psycopg.errors.CheckViolation: SQLSTATE 23514" in log.line("It raised IntegrityError")["traceback"]
    )
    assert "hunter2" not in log.text


@pytest.mark.parametrize("formatter", [log_lines.Json, log_lines.Text])
def test_nobodys_text_can_forge_a_line(log, formatter):
    log.setFormatter(formatter())

    logs.note("account.created", account=FORGERY)
    library.warning("Not found: %s", FORGERY)

    assert [line.isprintable() for line in log.text.splitlines()] == [True, True]
    if formatter is log_lines.Json:
        assert log.line("account.created")["account"] == FORGERY


def test_warnings_and_uncaught_exceptions_are_lines_too():
    program = """
import logging, threading, warnings
from capyweb import log_lines
logging.basicConfig()
logging.root.handlers[0].setFormatter(log_lines.Json())
log_lines.capture_the_rest()
warnings.warn("Old.")
thread = threading.Thread(target=int, args=["hunter2"])
thread.start(), thread.join()
{}["hunter2"]
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert [json.loads(line).get("error") for line in done.stderr.splitlines()] == [None, "ValueError", "KeyError"]
    assert (done.returncode, "hunter2" in done.stderr) == (1, False)
