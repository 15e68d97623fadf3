"""Exports through the real ASGI server, and from the command line."""

import os
import socket
import subprocess
import threading
from unittest import mock

import httpx
import pytest
import uvicorn
from django.db import connection

from capyweb import output
from capyweb.errors import SetupError
from ledger import accounts
from ledger.exports import csv_files, exporting
from ledger.exports.verifying import verify
from ledger.models import Event
from recovery.reports import downloads
from tests.ledger.books import files_in, rows_of
from tests.servers.instance import CAPYWEB, wait_for
from tests.world import call

MEGABYTE = b"x" * 2**20


@pytest.fixture(scope="module")
def server(database):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config("capyweb.asgi:application", lifespan="off", log_config=None))
        thread = threading.Thread(target=web.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        web.should_exit = True
        thread.join()


@pytest.fixture
def accountant(world, server):
    """A client that has both a token and a session."""
    browser = world.browser("accountant")
    browser.get("/books")
    cookies = {name: cookie.value for name, cookie in browser.cookies.items()}
    token = accounts.issue_token(name="accountant", role="accountant")
    headers = {"Authorization": f"Bearer {token}", "X-CSRFToken": cookies["capyweb_csrf"]}
    with httpx.Client(
        base_url=server, headers=headers, cookies=cookies, timeout=60, trust_env=False, verify=False
    ) as client:
        yield client


def download(client):
    return client.stream("POST", "/api/v1/exports", json={"format": "csv"})


def shown(client, words):
    return wait_for(lambda: words in client.get("/books/progress").text)


def test_an_accountant_exports_from_the_page_and_the_api_and_each_export_is_an_event(world, shop, accountant, tmp_path):
    world.destination(shop.config())
    world.run()
    form = {"first": "2020-01-01", "to": "", "time_zone": "Asia/Tokyo", "currency": "left over"}
    page = accountant.post("/books", data=form | {"format": "xlsx"})
    assert page.headers["Content-Disposition"] == 'attachment; filename="capyweb-2020-01-01-to-now.xlsx"'
    assert b"ana@acme.example" in files_in(page.content)["xl/worksheets/sheet4.xml"]
    assert shown(accountant, "capyweb-2020-01-01-to-now.xlsx was sent")
    (tmp_path / "bundle.zip").write_bytes(accountant.post("/api/v1/exports", json={"format": "bundle"}).content)
    key = accountant.get("/api/v1/audit-trail/head").json()["public_key"]
    assert verify(tmp_path / "bundle.zip", public_key=key).problems == []
    assert list(Event.objects.filter(name="export.requested").values_list("actor", "data__format", "data__from")) == [
        ("accountant", "xlsx", "2020-01-01"),
        ("accountant", "bundle", None),
    ]


def test_a_bad_period_is_shown_beside_its_field(world):
    form = {"first": "2026-02-30", "time_zone": "UTC", "format": "csv"}
    page = world.browser("accountant").post("/books", form)
    assert (page.status_code, 'id="id_first_error"' in page.text) == (422, True)
    answer = call(world.api("accountant"), "POST", "/exports", {"format": "csv", "from": "2026-02-30"})
    assert (answer.status_code, answer.json()["field"]) == (422, "from")


def test_the_first_rows_arrive_and_progress_shows_before_the_last_are_read(accountant, monkeypatch):
    go_on = threading.Event()

    def write(export, file, progress):
        file.write(MEGABYTE)
        progress(1000, 4000)
        assert go_on.wait(60)
        file.write(b"end")

    monkeypatch.setattr(downloads, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(exporting, "write", write)
    with download(accountant) as response:
        chunks = response.iter_bytes()
        first = next(chunks)
        assert shown(accountant, "1,000 of 4,000 rows")
        go_on.set()
        assert first + b"".join(chunks) == MEGABYTE + b"end"


def test_a_client_that_does_not_read_holds_no_snapshot_open(accountant, monkeypatch):
    began = threading.Event()
    monkeypatch.setattr(csv_files, "chunks", lambda *_: began.set() or [MEGABYTE] * 40)  # more than a socket holds

    def open_transactions():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction'")
            return cursor.fetchone()[0]

    with download(accountant) as response:
        assert began.wait(60)
        wait_for(lambda: not open_transactions(), seconds=15)  # sooner than the database would end it
        assert sum(map(len, response.iter_bytes())) == 40 * len(MEGABYTE)


def test_an_export_that_fails_never_looks_complete(accountant, monkeypatch):
    def chunks(*_):
        yield b"when,task\r\n"
        connection.cursor().execute("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(csv_files, "chunks", chunks)
    arrived = []
    with pytest.raises(httpx.RemoteProtocolError), download(accountant) as response:
        arrived.extend(response.iter_bytes())
    assert b"".join(arrived).startswith(b"when,task\r\n\r\nINCOMPLETE")
    assert shown(accountant, "broke off")


@pytest.mark.parametrize("megabytes", [0, 40])
def test_an_export_ends_when_its_client_leaves(accountant, monkeypatch, megabytes):
    began, ended = threading.Event(), threading.Event()

    def write(export, file, progress):
        file.writelines([MEGABYTE] * megabytes)
        began.set()
        try:
            wait_for(lambda: progress(1, 2))
        finally:
            ended.set()

    monkeypatch.setattr(exporting, "write", write)
    with download(accountant):
        assert began.wait(60)
    assert ended.wait(30)
    assert shown(accountant, "broke off")


def test_the_command_writes_the_file_or_leaves_the_old_one_alone(world, shop, tmp_path):
    def export(*words):
        words = [*CAPYWEB, "export", "--format", "csv", "--output", "out.csv", *words]
        return subprocess.run(words, cwd=tmp_path, env=os.environ, capture_output=True, text=True)

    world.destination(shop.config())
    world.run(key="the-task")
    assert export("--from", "2020-01-01", "--time-zone", "Asia/Tokyo").returncode == 0
    failed = export("--time-zone", "Mars/Base")
    assert (failed.returncode, failed.stderr) == (1, "--time-zone must name a time zone, such as Europe/Lisbon.\n")
    (file,) = tmp_path.iterdir()
    assert [(row["task"], row["when"][-6:]) for row in rows_of(file.read_bytes())] == [("the-task", "+09:00")]


def test_the_command_replaces_only_an_ordinary_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, message in (tmp_path / "pipe", "ordinary file"), (tmp_path / "no" / "x", "No such file or directory"):
        with pytest.raises(SetupError, match=message), output.writing(path, replace=True):
            pass


def test_the_command_shows_the_progress_of_a_long_export_only(monkeypatch, capsys):
    with monkeypatch.context() as patched:
        patched.setattr(output, "time", mock.Mock(monotonic=mock.Mock(side_effect=[0, 1, 4, 4, 5])))
        with output.Meter() as meter:
            for done in 1000, 2000, 3000:
                meter.show(done, 8000)
    assert capsys.readouterr().err == "2,000 of 8,000 rows (25%)\n"
