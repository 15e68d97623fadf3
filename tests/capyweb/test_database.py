"""The connection that is kept from one request or job to the next."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import psutil
import psycopg
import pytest
from django.db import OperationalError, close_old_connections, connection, transaction

from capyweb.database import spares
from tests.servers.instance import wait_for


@pytest.fixture(autouse=True)
def no_spares(database, monkeypatch):
    monkeypatch.setattr(spares, "_of", cache(spares._of.__wrapped__))
    connection.close()
    yield
    connection.close()


@pytest.fixture
def other(database):
    with connect() as other:
        yield other


def connect():
    return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def ask(sql="SELECT pg_backend_pid()"):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]


def request(*sql):
    try:
        return ask(*sql)
    finally:
        close_old_connections()


def test_the_next_request_gets_it_even_in_another_thread():
    with ThreadPoolExecutor() as thread:
        assert thread.submit(request).result() == request()


def test_it_holds_no_lock_and_no_cursor_meanwhile(other):
    request("SELECT pg_advisory_lock(1, 2); DECLARE forgotten CURSOR WITH HOLD FOR SELECT 1")
    assert other.execute("SELECT pg_try_advisory_lock(1, 2)").fetchone() == (True,)
    assert request("SELECT count(*) FROM pg_cursors") == 0


def test_one_that_the_server_ended_is_replaced_without_an_error(other):
    ended = request()
    other.execute("SELECT pg_terminate_backend(%s, 60000)", [ended])
    assert request() != ended


def test_one_that_does_not_answer_is_replaced(monkeypatch):
    frozen = psutil.Process(request())
    frozen.suspend()
    try:
        monkeypatch.setattr(spares, "_SECONDS_TO_ANSWER", 0.05)
        assert request() != frozen.pid
    finally:
        frozen.resume()


def test_one_that_failed_or_is_in_a_transaction_is_not_kept():
    failed = ask()
    with pytest.raises(OperationalError):
        request("SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)")
    assert (unfinished := request("SELECT pg_backend_pid(); BEGIN")) != failed
    with transaction.atomic():
        assert (atomic := request()) != unfinished
    assert request() != atomic


def test_it_does_not_cross_a_fork():
    ours = request()
    if not (child := os.fork()):
        os._exit(spares.of_this_process().take() is not None)
    assert (os.waitpid(child, 0)[1], request()) == (0, ours)


def test_few_are_kept_and_not_for_long():
    lasting, fleeting = spares.Spares(), spares.Spares(seconds_unused=0.01)
    many = [connect() for _ in range(spares.MOST + 1)]
    for each in many:
        lasting.keep(each)
    assert [each.closed for each in many] == [False] * spares.MOST + [True]
    while each := lasting.take():
        fleeting.keep(each)
        wait_for(lambda: each.closed)
