"""The pool of a web or worker process."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psycopg
import pytest
from django.db import OperationalError, connection

from capyweb.database import pool


@pytest.fixture(autouse=True)
def two_connections(database):
    connection.close()
    with mock.patch.dict(connection.settings_dict["OPTIONS"]):
        pool.start(2)
        yield
        connection.close()
        connection.close_pool()


def request(sql="SELECT pg_backend_pid()"):
    try:
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchone()[0]
    finally:
        connection.close()


def test_callers_beyond_the_pool_queue_for_longer_than_its_timeout():
    with ThreadPoolExecutor(12) as threads:
        served_by = set(threads.map(request, ["SELECT pg_backend_pid(), pg_sleep(0.1)"] * 12))
    assert 1 <= len(served_by) <= 2


def test_one_that_the_server_ended_is_replaced_without_an_error():
    ended = request()
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as other:
        other.execute("SELECT pg_terminate_backend(%s, 60000)", [ended])
    assert ended not in (request(), request())


def test_while_the_database_is_away_callers_are_told_why():
    with mock.patch.dict(connection.settings_dict, NAME="missing"), pytest.raises(OperationalError, match="missing"):
        request()
