"""A list is the same whether its tasks are read from their listings, from the ledger, or partly from each."""

import re
from unittest import mock

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger.models import Task
from ledger.sealing import sealer
from recovery.jobs import celery_tasks
from recovery.reports.listing import entries, following, searching
from recovery.reports.listing.searching import Search
from tests.pages import words
from tests.servers.shop import lost_answer, order, refusal, terms
from tests.world import standing

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*task attribute is deprecated")  # Celery, as it loads the jobs

# What is asked, and the tasks that are found, by their place in `tasks`.
SEARCHES = [
    ({}, {}, [4, 3, 2, 1, 0]),
    ({}, {"state": "recorded"}, [2, 1]),
    ({}, {"state": "not_started", "before": 4}, [3]),
    ({"status": "waiting"}, {}, [3, 0]),
    ({"status": "queued"}, {}, [4]),
    ({"status": "failed"}, {"state": "recorded"}, [2]),
    ({"status": "completed"}, {"state": "unknown"}, []),
    ({"words": "åNGSTRÖM 100%"}, {}, [0]),
    ({"words": "СЧЁТ"}, {}, [1]),
    ({"words": "月"}, {}, [1]),
    ({"words": "STRASSE"}, {}, [2]),
    ({"words": "ob@acme."}, {}, [1]),
    ({"words": "26/11"}, {}, [1]),
    ({"words": "SHOP"}, {"before": 3}, [2, 1, 0]),
    ({"words": "hop"}, {}, []),
    ({"words": "private"}, {}, []),
    ({"words": "thank ana@", "status": "waiting"}, {}, [3]),
    ({"words": "refund thank"}, {}, []),
    ({"words": "acme"}, {"state": "unknown"}, [0]),
    ({"words": "%(most)s {index} '\\"}, {}, []),
]


@pytest.fixture
def tasks(world, shop):
    world.destination(shop.config())
    shop.plan(lost_answer())
    made = [
        world.run(order(text="private"), goal="Refund Ångström 100%"),
        world.run(order(to="bob@acme.example"), goal="Счёт за ноябрь, 11月", keys=["2026/11"]),
    ]
    shop.plan(refusal(422))
    return [
        *made,
        world.run(order(), order(), goal="Deliver to Hauptstraße"),
        world.run(goal="Thank Ana", grant=terms(ask_first=True)),
        world.submit(goal="Thank Ana again"),
    ]


def test_the_same_tasks_are_found_with_the_same_queries_however_far_the_listings_have_got(tasks):
    def queries_to_find_them_all():
        with CaptureQueriesContext(connection) as queries:
            for asked, page, expected in SEARCHES:
                found = Search(**asked).newest(
                    9, **page | ({"before": tasks[page["before"]]} if "before" in page else {})
                )
                assert found == [tasks[place].id for place in expected], (asked, page)
            assert [each.number for each in Search().counts().values()] == [5, 1, 2, 2, 0]
            assert [each.number for each in Search(words="thank", status="queued").counts().values()] == [1, 0, 0, 1, 0]
        return len(queries)

    unlisted = queries_to_find_them_all()
    sealer.catch_up()
    with mock.patch.multiple(following, _BATCH=14, _RUN_SECONDS=0):
        following.run()
    assert 0 < len(entries.changed_since(following.position())) < len(tasks)
    assert queries_to_find_them_all() == unlisted

    assert following.has_work()
    following.catch_up()
    assert (following.has_work(), entries.changed_since(following.position())) == (False, [])
    assert queries_to_find_them_all() == unlisted

    for read_before_the_index in 0, 2:
        with mock.patch.object(searching, "_NEWEST_READ", read_before_the_index):
            assert queries_to_find_them_all() == unlisted
            assert Search(words="acme").newest(1, state="recorded") == [tasks[2].id]


def test_a_change_shows_at_once_in_every_task_that_calls_for_the_operation(world, shop):
    def in_state(state):
        return set(Search().newest(9, state=state))

    world.destination(shop.config())
    shop.plan(lost_answer())
    first, linked = world.run(keys=["order"]), world.run(keys=["order"])
    world.decide(first, "deny")
    celery_tasks._seal_and_list()
    assert in_state("unknown") == set(Search(status="stopped").newest(9)) == {first.id, linked.id}

    # Only the task that runs it has the event, and no worker has looked at the other since.
    world.browser().post(f"/operations/{first.steps.get().operation_id}/reopen")
    with mock.patch.object(world, "work"):
        world.decide(first, "confirm")
    assert standing(linked) == "stopped confirmed applied"
    for _ in range(2):
        assert (in_state("unknown"), in_state("confirmed")) == (set(), {first.id, linked.id})
        assert Search(status="stopped").newest(9) == [linked.id]
        celery_tasks._seal_and_list()


def test_a_count_that_was_cut_short_says_so_and_the_list_goes_on(world, shop, monkeypatch):
    world.destination(shop.config())
    for _ in range(3):
        world.submit()
    celery_tasks._seal_and_list()
    monkeypatch.setattr(searching, "MOST_COUNTED", 2)
    monkeypatch.setattr(searching, "MOST_MATCHES", 2)
    owner = world.browser()
    assert "All 2+ Outcome unknown 0 Response saved 0 Not started 2+ Result confirmed 0" in words(owner.get("/"))
    page = owner.get("/tasks?q=order")
    assert "All 2+ Outcome unknown Response saved Not started Result confirmed" in words(page)
    newest_first = [str(each.id) for each in Task.objects.order_by("-created_at")]
    assert re.findall(r'href="/tasks/([0-9a-f-]{36})"', page.text) == newest_first
