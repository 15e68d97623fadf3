"""Real Celery workers, killed and frozen in the middle of real sends. The destinations do the counting."""

import csv
import json
import os
import re
import signal
from contextlib import suppress
from decimal import Decimal

import psutil
import psycopg
import pytest
import redis
from django.conf import settings

from capyweb.drill import injecting
from capyweb.up import servers
from ledger.exports.verifying import verify
from ledger.sealing.signatures import SignedHead
from recovery.runtime.presence import LEASE
from tests.running import decide, holder, sender, submit, until
from tests.servers.instance import is_alive, wait_for
from tests.servers.shop import Reply, order
from tests.servers.smtp import STALL, SmtpServer
from tests.servers.stripe import money_task, refund

QUICK = {"timeout_seconds": 5, "settle": 1}  # absence waits for the deadline, but the kill must come before it
PATIENT = {"timeout_seconds": 60}


@pytest.fixture(autouse=True)
def healthy(instance):
    instance.wait_until_healthy()


@pytest.mark.parametrize(
    ("destination", "applies", "state", "requests"),
    [
        ({"lookup": True, **PATIENT}, True, "confirmed", 1),
        ({"lookup": True, **QUICK}, False, "confirmed", 2),
        ({"window": 86400, **QUICK}, True, "recorded", 2),
    ],
    ids=["found", "absent", "replayed"],
)
def test_a_killed_worker_leaves_one_effect_without_asking_anyone(instance, shop, destination, applies, state, requests):
    cut = shop.plan(Reply(applies=applies, held=True))
    task = submit(instance, shop.config(**destination))
    sender(instance, cut).kill()
    until(instance, task, "completed", state=state, possible_duplicate=False)
    assert shop.counts == (requests, 1)


def test_after_killed_refunds_the_exported_total_is_stripes_own_to_the_cent(instance, stripe):
    made = instance.call("POST", "/destinations", {"name": "stripe", "kind": "stripe", "config": stripe.config()})
    assert made.status_code == 201
    for amount, applies in ("19.99", True), ("0.07", False):
        cut = stripe.plan(Reply(applies=applies, held=True))
        task = instance.call("POST", "/tasks", money_task(refund(stripe.payment(currency="chf"), amount, "CHF")))
        sender(instance, cut).kill()
        until(instance, task.json()["id"], "completed", state="confirmed", possible_duplicate=False)
    exported = instance.call("POST", "/exports", {"format": "bookkeeping", "currency": "CHF"})
    total = sum(Decimal(row["Amount"]) for row in csv.DictReader(exported.text.splitlines()))
    assert (total, stripe.refunded()) == (Decimal("-20.06"), {"chf": 2006})


@pytest.mark.parametrize(("decision", "status", "deliveries"), [("approve", "completed", 2), ("deny", "stopped", 1)])
def test_a_worker_killed_after_the_final_dot_leaves_it_to_a_person(instance, decision, status, deliveries):
    with SmtpServer() as smtp:
        smtp.faults["."] = STALL
        config = {
            "host": "127.0.0.1",
            "port": smtp.port,
            "security": "none",
            "sender": "me@firm.example",
            "timeout_seconds": 4,
        }
        task = submit(instance, config, {"to": ["ana@acme.example"], "subject": "November", "body": "Hi"}, kind="email")
        wait_for(lambda: smtp.deliveries)
        holder(instance, lambda connection: connection.raddr and connection.raddr.port == smtp.port).kill()
        smtp.faults.clear()
        asked = until(instance, task, "waiting", state="unknown", waiting_for="decision")
        assert (asked["attempts"][0]["ending"], len(smtp.deliveries)) == ("interrupted", 1)
        decide(instance, asked, decision)
        until(instance, task, status)
        assert len(smtp.deliveries) == deliveries


def test_the_log_tells_of_a_kill_in_lines_of_json_with_ids_and_without_secrets(instance, shop):
    cut = shop.plan(Reply(held=True))
    config = shop.config(headers={"Authorization": "Bearer hunter2"}, **PATIENT)
    task = submit(instance, config, order(text="For your eyes only"))
    killed = sender(instance, cut)
    killed.kill()
    asked = until(instance, task, "waiting", waiting_for="decision")
    decide(instance, asked, "confirm")
    wait_for(lambda: f'"task.completed","task_id":"{task}"' in instance.output, explain=lambda: instance.output)

    lines = [json.loads(line) for line in instance.output.partition(instance.link())[2].strip().splitlines()]
    ours = {each["message"]: each for each in lines if each.get("task_id") == task}
    assert ours["send.began"]["pid"] == killed.pid
    assert ours["task.taken_over"]["level"] == "warning"
    for message in "send.began", "evidence.takeover", "question.asked", "question.decided":
        assert ours[message]["operation_id"] == asked["id"]
    for secret in "hunter2", "For your eyes only", "ana@acme.example", "I asked", instance.owner_token:
        assert secret not in instance.output


def test_a_frozen_worker_is_killed_before_anything_is_sent_again(instance, shop):
    first, second = Reply(applies=False, held=True), Reply(held=True)
    shop.plan(first, second)
    task = submit(instance, shop.config(lookup=True, **QUICK))
    frozen = sender(instance, first)
    frozen.suspend()
    assert second.arrived.wait(60)
    assert not is_alive(frozen)
    second.release.set()
    until(instance, task, "completed", state="confirmed")
    assert shop.counts == (2, 1)


def test_a_frozen_worker_that_wakes_has_its_answer_stored_and_moves_the_task_no_further(instance, shop):
    held = shop.plan(Reply(held=True))
    task = submit(instance, shop.config(**PATIENT), order(n=1), order(n=2))
    frozen = sender(instance, held)
    os.kill(instance.up.pid, signal.SIGSTOP)  # or it would kill the worker before we wake it
    try:
        frozen.suspend()
        until(instance, task, "waiting", waiting_for="decision", running=False)
        held.release.set()
        frozen.resume()
        until(instance, task, "completed", outcome="applied", question=None)
    finally:
        os.kill(instance.up.pid, signal.SIGCONT)
    assert shop.counts == (2, 2)


def test_a_send_that_outlasts_the_lease_is_left_alone(instance, shop):
    held = shop.plan(Reply(held=True))
    task = submit(instance, shop.config(**PATIENT))
    pid = sender(instance, held).pid
    with psycopg.connect(instance.data.database_url, autocommit=True) as database:
        query = "SELECT max(lease_until) FROM recovery_worker WHERE pid = %s"
        (first_lease,) = database.execute(query, [pid]).fetchone()
        wait_for(lambda: database.execute(query, [pid]).fetchone()[0] > first_lease + LEASE)
    until(instance, task, "running", running=True)
    held.release.set()
    assert len(until(instance, task, "completed")["attempts"]) == 1


def test_flushing_and_killing_redis_loses_nothing(instance, shop):
    cut = shop.plan(Reply(held=True))
    interrupted = submit(instance, shop.config(lookup=True, **PATIENT))
    worker = sender(instance, cut)
    with redis.Redis.from_url(instance.data.redis_url) as broker:
        broker.flushall()
    (server,) = instance.processes("redis")
    server.suspend()
    worker.kill()
    during = submit(instance, shop.config())
    server.kill()
    until(instance, interrupted, "completed", state="confirmed")
    until(instance, during, "completed")
    assert shop.counts == (2, 2)


def test_a_worker_whose_jobs_end_while_redis_is_down_takes_more_afterwards(instance, shop):
    held = [shop.plan(Reply(held=True)) for _ in range(3 * settings.WORKER_PROCESSES)]  # more than it has processes
    running = [submit(instance, shop.config(**PATIENT)) for _ in held]
    assert all(each.arrived.wait(60) for each in held)
    with injecting.frozen(psutil.Process(instance.up.pid)):  # or it would start Redis again at once
        instance.processes("redis")[0].kill()
        for each in held:
            each.release.set()
        for task in running:
            until(instance, task, "completed")
    until(instance, submit(instance, shop.config()), "completed")
    assert shop.counts == (len(held) + 1, len(held) + 1)


def test_an_answer_that_arrives_while_postgresql_is_down_is_kept(instance, shop):
    held = shop.plan(Reply(held=True))
    task = submit(instance, shop.config(**PATIENT), order(n=1), order(n=2))
    sender(instance, held)
    os.kill(instance.up.pid, signal.SIGSTOP)  # or it would start PostgreSQL again at once
    try:
        for process in instance.processes("postgresql"):
            with suppress(psutil.NoSuchProcess):  # a backend ends by itself with its job, or with its server
                process.kill()
        held.release.set()
        assert instance.call("GET", f"/tasks/{task}").status_code == 503
        assert not instance.is_healthy()
    finally:
        os.kill(instance.up.pid, signal.SIGCONT)
    assert len(until(instance, task, "completed", outcome="applied")["attempts"]) == 1
    assert shop.counts == (2, 2)


def test_a_second_sigterm_ends_a_worker_at_once_and_its_send_is_recovered(instance, shop):
    held = shop.plan(Reply(held=True))
    task = submit(instance, shop.config(lookup=True, **PATIENT))
    process = sender(instance, held)
    parent = process.parent()

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            parent.terminate()
        return not is_alive(process)

    wait_for(has_ended, seconds=30)
    assert until(instance, task, "completed", state="confirmed")["attempts"][0]["ending"] == "interrupted"
    assert shop.counts == (1, 1)


def test_after_all_those_kills_the_workers_seal_every_event_into_a_chain_that_verifies(instance):
    def sealed_and_stored():
        with psycopg.connect(instance.data.database_url) as database:
            return database.execute(
                "SELECT max(position), (SELECT count(*) FROM ledger_event), (SELECT position FROM recovery_bookmark) "
                "FROM ledger_head"
            ).fetchone()

    assert instance.owner_token  # making it is an event
    wait_for(lambda: len(set(sealed_and_stored())) == 1, explain=sealed_and_stored)
    head = SignedHead.read(instance.call("GET", "/audit-trail/head").content)
    (bundle := instance.folder / "bundle.zip").write_bytes(
        instance.call("POST", "/exports", {"format": "bundle"}).content
    )
    assert verify(bundle, head=head).problems == []


def test_sigterm_waits_for_the_send_in_flight_and_begins_no_other(instance, shop):
    """The last test here, since it leaves the instance stopped."""
    held = shop.plan(Reply(held=True))
    task = submit(instance, shop.config(**PATIENT), order(n=1), order(n=2))
    pid = sender(instance, held).pid
    instance.up.terminate()
    awaited = re.compile(f'Waiting up to .*"task_id":"{task}"')
    wait_for(lambda: awaited.search(instance.output), explain=lambda: instance.output)
    with psycopg.connect(instance.data.database_url, autocommit=True) as database:
        query = "SELECT max(lease_until) FROM recovery_worker WHERE pid = %s"
        (lease,) = database.execute(query, [pid]).fetchone()
        wait_for(lambda: database.execute(query, [pid]).fetchone()[0] > lease)
    held.release.set()
    assert (instance.up.wait(60), shop.counts) == (0, (1, 1))

    with servers.running(instance.data.path) as running, psycopg.connect(running.database_url) as database:
        stored = database.execute(
            "SELECT worker, takeovers, EXISTS (SELECT FROM recovery_wakeup WHERE task_id = task.id), "
            "ARRAY(SELECT state FROM ledger_operation WHERE task_id = task.id ORDER BY key) "
            "FROM ledger_task task WHERE id = %s",
            [task],
        )
        assert stored.fetchone() == (None, 0, True, ["recorded", "not_started"])
