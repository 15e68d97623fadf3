"""Questions with one cause, and the list of all tasks."""

import html
import re
from datetime import timedelta
from unittest import mock

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger import accounts
from recovery.web import task_list
from tests.pages import words
from tests.servers.shop import lost_answer, lost_request, order, payment, refusal, task_request, terms
from tests.world import operation, question, standing


def group_of(task):
    return f"/questions/{question(task).id}/group"


def answer(owner, tasks, decision):
    form = {"decision": decision, "question": [question(task).id for task in tasks]}
    return words(owner.post(f"{group_of(tasks[0])}/answer", form, follow=True))


def test_questions_under_one_expired_grant_are_one_row_and_are_authorized_together(world, shop, owner):
    world.destination(shop.config(money=True))
    grant = world.standing_grant(lasts=timedelta(days=-1), max_amount={"USD": "1000"})
    tasks = [world.run(payment(n=n), standing_grant=grant) for n in range(3)]
    world.run(payment(to="eve@evil.example"), standing_grant=grant)
    inbox = owner.get("/").text
    assert inbox.count('href="/questions/') == 2
    assert "3 actions wait for a grant that has expired" in inbox
    assert "300.00 USD in all" in owner.get(group_of(tasks[2])).text

    assert "recorded for 2 actions" in answer(owner, tasks[:2], "authorize")
    world.work()
    assert [task.steps.get().operation.state for task in tasks] == ["recorded", "recorded", "not_started"]
    assert shop.counts == (2, 2)
    assert owner.get(group_of(tasks[2])).url == f"/questions/{question(tasks[2]).id}"


def test_what_one_outage_left_unsent_is_tried_again_together(world, shop, owner):
    world.destination(shop.config())
    shop.plan(refusal(401), refusal(401))
    tasks = [world.run(), world.run()]
    assert "2 actions could not be sent through shop" in owner.get("/").text
    answer(owner, tasks, "approve")
    world.work()
    assert shop.counts == (4, 2)


def test_outcomes_in_doubt_are_checked_or_denied_together_but_never_sent_or_confirmed(world, shop, owner):
    world.destination(shop.config(lookup=True, settle=None))
    shop.plan(lost_answer(), lost_request(), lost_request(), lost_request())
    shop.lookup_reply = 404, {}
    tasks = [world.run() for _ in range(3)]
    world.skip(hours=2)
    world.run()
    assert "3 actions through shop are in doubt" in owner.get("/").text
    for decision in "approve", "refute", "confirm":
        assert "Nothing was done" in answer(owner, tasks, decision)

    shop.lookup_reply, stale_form = None, {"decision": "deny", "question": [question(task).id for task in tasks]}
    url = f"{group_of(tasks[1])}/answer"
    answer(owner, tasks, "check")
    world.work()
    assert "recorded for 2 actions. 1 other had been settled" in words(owner.post(url, stale_form, follow=True))
    assert [standing(task) for task in tasks] == ["completed confirmed applied", "stopped unknown", "stopped unknown"]
    assert shop.counts == (4, 1)


@pytest.mark.parametrize("why", ["it could duplicate", "the grant says to ask"])
def test_what_needs_reading_is_never_authorized_in_bulk(world, shop, owner, why):
    world.destination(shop.config())
    grant = world.standing_grant(lasts=timedelta(hours=1), ask_first="ask" in why)
    shop.plan(lost_answer(), lost_answer())
    tasks = [world.run(order(to=f"n{n}@acme.example"), standing_grant=grant) for n in range(2)]
    world.wait(hours=2)
    owner.post(f"/grants/{grant}/revoke")
    for task in tasks if "duplicate" in why else []:
        world.decide(task, "approve")
    world.work()
    assert [question(task).kind for task in tasks] == ["authority"] * 2
    assert "/group" not in owner.get("/").text
    assert "Nothing was done" in answer(owner, tasks, "authorize")


def test_a_requested_grant_shows_the_whole_tasks_money_and_is_never_issued_in_bulk(world, shop, owner):
    world.destination(shop.config(money=True))
    request = task_request(
        payment("5", n=1), payment("5", n=2), payment("9000"), grant=terms(max_amount={"USD": "10000"})
    )
    request["steps"][1]["after"] = []
    task = world.start(request, by=accounts.ensure("bot", "agent"))
    inbox = owner.get("/").text
    assert (inbox.count('href="/questions/'), "9,010 USD not sent" in inbox) == (1, True)
    assert "3 actions, moving 9,010 USD in all" in words(owner.get(group_of(task), follow=True))
    assert "Nothing was done" in answer(owner, [task], "authorize")


def test_an_empty_inbox_says_what_to_do_next(world, shop, owner):
    assert words(owner.get("/")).count("✓ Done") == 0
    world.destination(shop.config())
    assert re.search("Connect a destination [^✓]*✓ Done Choose how you are told", words(owner.get("/")))


@pytest.fixture
def mixed(world, shop):
    world.destination(shop.config())
    shop.plan(lost_answer())
    return [
        world.run(order(text="private"), goal="Refund Ångström 100%"),
        world.run(order(to="bob@acme.example"), goal="Счёт за ноябрь"),
        world.run(goal="Thank Ana", grant=terms(ask_first=True)),
    ]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("q=refund", [0]),
        ("q=%25", [0]),
        ("q=.*]^%5C", []),
        ("q=Счёт", [1]),
        ("q=счёт", [1]),
        ("q=BOB@", [1]),
        ("q=ana+thank", [2]),
        ("q=private", []),
        ("q=shop", [2, 1, 0]),
        ("state=unknown", [0]),
        ("status=waiting", [2, 0]),
        ("status=waiting&state=not_started", [2]),
    ],
)
def test_tasks_are_found_by_what_is_in_the_url(owner, mixed, query, found):
    shown = re.findall(r'href="/tasks/([0-9a-f-]{36})"', owner.get(f"/tasks?{query}").text)
    assert shown == [str(mixed[position].id) for position in found]


def test_the_counts_follow_the_search_and_paging_keeps_it(owner, mixed):
    with mock.patch.object(task_list, "PAGE_SIZE", 1):
        first = owner.get("/tasks?status=waiting")
        older = html.unescape(re.search(r'href="(\?[^"]*before=[^"]*)"', first.text)[1])
        assert mixed[0].goal in owner.get(f"/tasks{older}").text
    assert "All 2 Outcome unknown 1 Response saved 0 Not started 1 Result confirmed 0" in words(first)
    assert "/tasks?status=waiting&amp;state=unknown" in first.text
    assert [owner.get(f"/tasks?{query}").status_code for query in ("before=x", "state=fine", "q=%00")] == [404] * 3


@pytest.mark.parametrize("url", ["/", "/tasks", "/grants"])
def test_a_list_takes_no_more_queries_for_more_rows(world, shop, owner, url):
    world.destination(shop.config())
    counts = []
    for _ in range(2):
        for _ in range(3):
            assert operation(world.run(standing_grant=world.standing_grant(resources=[]))).waiting_for
        with CaptureQueriesContext(connection) as queries:
            owner.get(url)
            counts.append(len(queries))
    assert counts[0] == counts[1]
