"""However many questions are open, the pressing ones come first and none is out of reach."""

import html
import re

from ledger import accounts
from ledger.models import Operation, Task
from recovery.engine.questions import follow_up
from recovery.web import groups, inbox
from tests.pages import words
from tests.recovery.agent.outside.agents import Agent
from tests.servers.shop import lost_answer, order, payment, terms
from tests.world import question

PAYING = {"max_amount": {"USD": "9000"}}


def pages(browser, url, label):
    """The text of each, following the links."""
    query = ""
    while True:
        yield (text := browser.get(url + query).text)
        if not (link := re.search(rf'href="(\?[^"]*)">{label}<', text)):
            return
        query = html.unescape(link[1])


def linked(text):
    return re.findall(r'href="/questions/([0-9a-f-]{36})', text)


def flood(world, calls, name="bot"):
    agent, tasks = Agent(world, name), []
    for number in range(calls):
        agent.propose(order(to=f"{name}{number}@other.example"), key=f"{name}/{number}")
        tasks.append(agent.task)
    return tasks


def test_doubt_comes_first_then_money_then_age_and_the_rest_is_paged(world, shop, owner, monkeypatch):
    monkeypatch.setattr(inbox, "_ROWS", 2)
    world.destination(shop.config())
    world.destination(shop.config(money=True), name="bank")
    plain = [world.run(grant=terms(ask_first=True)) for _ in range(2)]
    money = world.run(payment(), destination="bank", grant=terms("bank", ask_first=True, **PAYING))
    shop.plan(lost_answer(), lost_answer())
    doubt, both = world.run(), world.run(payment("9000"), destination="bank", grant=terms("bank", **PAYING))
    ids = [str(question(task).id) for task in (both, doubt, money, *plain)]
    assert list(map(linked, pages(owner, "/", "Next"))) == [ids[:2], ids[2:4], ids[4:]]
    assert "1 to 2 of 5 rows" in words(owner.get("/?page=x"))
    assert "5 to 5 of 5 rows" in words(owner.get("/?page=99"))


def test_one_agents_flood_is_one_row_and_is_denied_but_never_authorized_together(world, shop, owner):
    world.destination(shop.config())
    tasks, few = flood(world, 4), flood(world, 2, "other")
    tasks.append(world.run(by=accounts.ensure("bot", "agent"), grant=terms()))
    home = owner.get("/").text
    assert "bot asks for 5 actions that no grant covers" in home
    assert linked(home) == [str(question(task).id) for task in (tasks[0], *few)]

    url = f"/questions/{question(tasks[-1]).id}/group"
    ticked = {"question": re.findall(r'name="question" value="([^"]+)"', owner.get(url).text)}
    assert "Nothing was done" in words(owner.post(f"{url}/answer", ticked | {"decision": "authorize"}, follow=True))
    world.decide(tasks[0], "authorize")
    answered = owner.post(f"{url}/answer", ticked | {"decision": "deny"}, follow=True)
    assert "recorded for 4 actions. 1 other had been settled" in words(answered)
    world.work()
    assert (len(linked(owner.get("/").text)), shop.counts) == (2, (1, 1))


def test_a_large_group_has_pages(world, shop, owner, monkeypatch):
    monkeypatch.setattr(groups, "_PAGE_SIZE", 3)
    world.destination(shop.config())
    ids = [str(question(task).id) for task in flood(world, 5)]
    assert list(map(linked, pages(owner, f"/questions/{ids[-1]}/group", "Later"))) == [ids[:3], ids[3:]]


def test_alarms_parked_tasks_and_what_was_put_off_say_how_many_there_are(world, shop, owner, monkeypatch):
    monkeypatch.setattr(inbox, "_ROWS", 1)
    monkeypatch.setattr(inbox, "_NOTICES", 1)
    world.destination(shop.config())
    for task in flood(world, 2):
        follow_up.remind_tomorrow(question_id=question(task).id, by=world.owner)
    Operation.objects.update(alarm="stuck")
    Task.objects.update(parked=True)
    page = owner.get("/?alarms=2")
    assert re.search("2 to 2 of 2 warnings .* 1 to 1 of 2 tasks on hold .* 1 to 1 of 2 put off", words(page))
    assert 'href="?alarms=2&amp;later=2"' in page.text
