import math
import re
from pathlib import Path
from unittest import mock

import pytest
from django.db import OperationalError, connection
from django.db.models.functions import Now
from django.test import Client, override_settings
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families
from redis import Redis

from ledger import instance
from ledger.models import Event, Operation, Task
from ledger.sealing import sealer
from recovery.runtime.models import Job, Worker
from tests.servers.shop import lost_answer, order, terms
from tests.world import everything_stored, freeze

TOKEN = "0123456789abcdef" * 2
DOCS = Path(__file__).parents[3] / "docs/reference/monitoring.md"


@pytest.fixture(autouse=True)
def _scraper():
    with override_settings(METRICS_TOKEN=TOKEN):
        yield


def get(authorization=f"Bearer {TOKEN}", path="/metrics"):
    return Client(headers={"Host": "localhost", "Authorization": authorization}).get(path)


def scrape():
    """By name, followed by the label's value if there is one."""
    response = get()
    assert response["Content-Type"].startswith("text/plain; version=0.0.4")
    return {
        " ".join([sample.name.removeprefix("capyweb_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def pay(world, amount, currency="EUR"):
    return world.submit(order(amount=amount, currency=currency), grant=terms(max_amount={currency: "5000"}))


def test_it_opens_to_the_scraper_an_owner_and_an_accountant(world):
    by_role = [world.api(role).get("/metrics").status_code for role in ("owner", "accountant", "agent")]
    strangers = [get(each).status_code for each in ("", "Bearer ", f"Bearer {TOKEN}0", f"Basic {TOKEN}", "Bearer é")]

    assert (get().status_code, by_role, strangers) == (200, [200, 200, 403], [401] * 5)
    assert world.browser().get("/metrics").status_code == 401


def test_the_scrapers_token_opens_nothing_else_and_a_blank_one_nothing_at_all(world):
    assert get(path="/api/v1/tasks").status_code == 401
    with override_settings(METRICS_TOKEN=""):
        assert get("Bearer ").status_code == 401


def test_questions_unknown_operations_and_their_money_count_until_they_are_settled(world, shop):
    world.destination(shop.config(money=True))
    shop.plan(*(lost_answer() for _ in range(3)))
    denied, confirmed, _ = pay(world, "0.10"), pay(world, "0.20"), pay(world, "500", "JPY")
    pay(world, "7")
    world.work()
    world.begin(pay(world, "1000"))  # being sent, so not in doubt
    world.skip(seconds=5)

    found = scrape()
    assert (found["questions_open outcome"], found["operations_unknown"]) == (3, 3)
    assert (found["money_at_risk EUR"], found["money_at_risk JPY"]) == (0.3, 500)
    assert found["oldest_question_age_seconds"] >= 5

    world.decide(denied, "deny")
    world.decide(confirmed, "confirm")
    found = scrape()
    assert (found["questions_open outcome"], found["operations_unknown"]) == (1, 1)
    assert "money_at_risk EUR" not in found


def test_money_is_at_risk_while_a_lookup_is_awaited_and_nobody_has_been_asked(world, shop):
    world.destination(shop.config(money=True, lookup=True, settle=600))
    world.kill_in_mid_send(pay(world, "9.99"), after_effect=False)

    found = scrape()

    assert (found["questions_open outcome"], found["operations_unknown"], found["money_at_risk EUR"]) == (0, 1, 9.99)


def test_work_shows_as_waiting_and_then_as_done(world, shop):
    world.destination(shop.config())
    world.run()
    world.submit(order(n=1), order(n=2))
    world.skip(seconds=40)

    before = scrape()
    assert (before["tasks queued"], before["queue_depth agent"], before["queue_depth recovery"]) == (1, 1, 0)
    assert before["queue_lag_seconds agent"] >= 40
    assert before["events_unsealed"] == Event.objects.count()

    world.work()
    sealer.catch_up()
    after = scrape()
    assert after["attempts_total"] - before["attempts_total"] == 2
    assert after["tasks queued"] == after["queue_lag_seconds agent"] == after["events_unsealed"] == 0


def test_workers_the_sweep_the_pause_alarms_and_parked_tasks_show(world, shop):
    world.destination(shop.config())
    world.run()
    assert scrape().items() >= {"workers sweeper": 0, "sweep_age_seconds": math.inf, "paused": 0, "redis_up": 1}.items()

    freeze(world.new_worker())
    Worker.objects.filter(id=world.new_worker().id).update(job=Job.SWEEPER, swept_at=Now())
    instance.set_paused(paused=True, by=world.owner)
    Operation.objects.update(alarm="duplicate")
    Task.objects.update(parked=True)

    found = scrape()
    ones = "workers agent", "workers sweeper", "workers_frozen", "paused", "alarms duplicate", "tasks_parked"
    assert [found[name] for name in ones] == [1] * 6
    assert found["sweep_age_seconds"] < math.inf


def test_it_answers_without_redis_and_fails_without_the_database(world, tmp_path):
    with mock.patch("recovery.runtime.broker.client", return_value=Redis.from_url(f"unix://{tmp_path}/none")):
        assert scrape()["redis_up"] == 0
    with mock.patch("ledger.clock.now", side_effect=OperationalError):
        assert get().status_code == 503


def test_a_scrape_writes_nothing_and_has_an_index_for_each_table_that_grows(world):
    before = everything_stored()
    with CaptureQueriesContext(connection) as captured:
        scrape()
    queries = [each["sql"] for each in captured if each["sql"].startswith("SELECT")]
    assert everything_stored() == before

    with connection.cursor() as cursor:
        cursor.execute("SET enable_seqscan = off")
        try:
            plans = "\n".join(row for sql in queries for (row,) in cursor.execute(f"EXPLAIN {sql}").fetchall())
        finally:
            cursor.execute("RESET enable_seqscan")
    assert "ledger_operation" in plans
    assert not re.findall(r"Seq Scan on (ledger_(?:operation|task|attempt|event)|recovery_question)\b", plans)


def test_the_docs_name_every_metric_and_no_other(world):
    served = set(re.findall(r"# TYPE (\w+)", get().text))

    assert set(re.findall(r"\bcapyweb_\w+", DOCS.read_text())) == served
