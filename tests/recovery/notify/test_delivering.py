"""Claims, retries and deadlines, and the heartbeat."""

import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from standardwebhooks import Webhook, WebhookVerificationError

from ledger import vault
from recovery.notify import channels, delivering, heartbeat, status
from recovery.notify.media import base
from recovery.notify.models import Delivery, Monitor
from recovery.runtime import presence
from recovery.runtime.models import Job
from tests.recovery.notify.scenes import asking, deliver, let_pass, webhook
from tests.servers.instance import wait_for
from tests.world import fresh, kill


@pytest.fixture
def channel(world, shop, receiver):
    """A webhook, with a question that is due to be told."""
    channel = webhook(world, receiver)
    asking(world, shop, goal="Ein Bericht für 東京")
    world.skip(seconds=10)
    return channel


def in_a_thread(job, *arguments):
    try:
        job(*arguments)
    finally:
        connection.close()


def ids(receiver):
    return [request.headers["webhook-id"] for request in receiver.requests]


def test_the_reference_verifier_accepts_a_webhook_and_refuses_an_altered_one(world, receiver, channel):
    deliver(world)
    (request,) = receiver.requests
    verifier = Webhook(json.loads(vault.decrypt(channel.encrypted))["secret"])
    assert verifier.verify(request.body, request.headers)["type"] == "question.asked"
    with pytest.raises(WebhookVerificationError):
        verifier.verify(request.body + b" ", request.headers)


def test_repeated_and_concurrent_jobs_send_nothing_more(world, receiver, channel):
    receiver.answering.clear()
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(in_a_thread, delivering.deliver, channel.id) for _ in range(4)]
        wait_for(lambda: receiver.requests and sum(job.done() for job in jobs) == 3)
        assert Delivery.objects.get().progress == "waiting"
        receiver.answering.set()
    assert [job.result() for job in jobs] == [None] * 4
    world.skip(hours=1)
    delivering.deliver(channel.id)
    assert (len(receiver.requests), Delivery.objects.get().progress) == (1, "sent")


@pytest.mark.parametrize("answer", [302, 404, 500])
def test_anything_but_2xx_is_retried_with_backoff_under_the_same_id(world, receiver, channel, answer):
    receiver.status = answer
    let_pass(world, minutes=6)
    assert len(receiver.requests) == 4
    summary = status.summary()
    assert (summary.channels, summary.waiting, summary.failing, str(answer) in summary.last_error) == (1, 1, 1, True)
    receiver.status = 204
    let_pass(world, days=1)
    assert (len(ids(receiver)), len(set(ids(receiver))), status.summary().failing) == (5, 1, 0)


@mock.patch.object(delivering, "MOST_TRIES", 2)
def test_an_open_question_outlives_a_message_that_was_given_up(world, receiver, channel):
    receiver.status = 500
    let_pass(world, seconds=45)
    given_up, receiver.status = Delivery.objects.get(progress="given_up"), 200
    let_pass(world, days=6)
    assert (len(receiver.requests), status.summary().failing) == (3, 1)
    let_pass(world, days=2)
    assert status.summary().failing == 0
    channels.retry(delivery_id=given_up.id, by=world.owner)
    deliver(world)
    assert (len(receiver.requests), fresh(given_up).progress) == (3, "dropped")


def test_410_switches_a_webhook_off(world, shop, receiver, channel):
    receiver.status = 410
    deliver(world)
    asking(world, shop)
    let_pass(world, days=1)
    assert (len(receiver.requests), fresh(channel).enabled, status.summary().failing) == (1, False, 1)
    assert "410" in fresh(channel).off_because


def test_a_killed_deliverer_has_its_message_sent_again_under_the_same_id(world, receiver, channel):
    receiver.answering.clear()
    connection.close()  # or the fork would share it
    deliverer = multiprocessing.get_context("fork").Process(target=delivering.deliver, args=[channel.id])
    deliverer.start()
    try:
        wait_for(lambda: receiver.requests)
    finally:
        deliverer.kill()
        deliverer.join()
    receiver.answering.set()
    deliver(world)
    assert (len(receiver.requests), Delivery.objects.get().progress) == (1, "waiting")
    let_pass(world, minutes=10)
    assert (len(ids(receiver)), len(set(ids(receiver))), Delivery.objects.get().progress) == (2, 1, "sent")


def test_a_failure_that_is_reported_after_its_claim_ran_out_changes_nothing(world, receiver, channel):
    frozen = delivering.claim(channel.id)
    let_pass(world, minutes=10)
    delivering.record(frozen, base.Failure("Late.", gone=True))
    assert (Delivery.objects.get().progress, fresh(channel).enabled) == ("sent", True)


@mock.patch.object(base, "DEADLINE_SECONDS", 0.3)
def test_a_channel_that_hangs_is_cut_off_and_its_other_messages_wait(world, receiver, channel):
    receiver.answering.clear()
    channels.send_test(channel_id=channel.id, by=world.owner)
    deliver(world)
    assert sorted(Delivery.objects.values_list("tries", "error")) == [(0, ""), (1, "Time ran out.")]


def test_the_summary_only_reads(world, channel):
    with CaptureQueriesContext(connection) as queries:
        assert status.summary() == status.Summary(channels=1, waiting=1, failing=0, last_error="")
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


def test_the_heartbeat_is_pinged_once_a_minute_and_only_while_all_is_well(world, receiver):
    def a_minute_of_jobs():
        world.skip(seconds=61)
        heartbeat.ping()
        heartbeat.ping()
        return len(receiver.requests)

    heartbeat.start(url=f"{receiver.url}/ping/abc?x=1", by=world.owner)
    others = [presence.Presence(job) for job in (Job.RECOVERY, Job.SWEEPER)]
    try:
        assert [a_minute_of_jobs(), a_minute_of_jobs()] == [1, 2]
        receiver.status = 404
        assert (a_minute_of_jobs(), Monitor.objects.get().error) == (3, "It answered 404 Not Found.")
    finally:
        for worker in others:
            kill(worker)
    assert (a_minute_of_jobs(), receiver.requests[0].path) == (3, "/ping/abc?x=1")
