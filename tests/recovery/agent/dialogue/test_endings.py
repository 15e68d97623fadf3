"""Replies with no tool call that do not end a model's work."""

import json

import pytest

from tests.reporting import ANA, BOB, model_task, received, send, write
from tests.servers.model import Reply, calls, done
from tests.servers.shop import terms
from tests.world import ending

EXISTS = [{"kind": "exists", "artifact": "report.md"}]


def as_text(to=ANA):
    return json.dumps({"name": "shop__send", "arguments": {"to": to}})


def reasoned(field, text):
    return Reply(chunks=[{"choices": [{"delta": {field: text}, "finish_reason": "stop"}]}])


@pytest.mark.parametrize(
    "reply",
    [
        done(as_text()),
        done(f"<think>{as_text()}</think>"),
        reasoned("reasoning_content", as_text()),
        reasoned("reasoning", as_text()),
        calls(write("More"), text=f"<tool_call>{as_text()}</tool_call>"),
    ],
    ids=["text", "thinking", "reasoning_content", "reasoning", "beside a real call"],
)
def test_a_model_that_writes_a_call_as_text_is_told_and_can_make_it(desk, shop, model, reply):
    model.plan(calls(write()), reply, *[done()] * len(reply.calls), calls(send()))
    task = desk.start(model_task(checks=EXISTS))
    assert "You wrote a call of shop__send as text" in model.told(-2)
    assert (ending(task), received(shop)) == ("completed", [{"to": ANA}])


@pytest.mark.parametrize("checks", [[], EXISTS])
@pytest.mark.parametrize("then", [as_text(BOB), "It is sent."])
def test_a_task_whose_written_call_is_never_made_fails(desk, shop, model, checks, then):
    model.plan(calls(write(), send()), done(as_text(BOB)), calls(write("Other")))
    model.policy = lambda request: done(then)
    task = desk.start(model_task(checks=checks))
    assert (ending(task), received(shop)) == ("failed model", [{"to": ANA}])
    assert "only wrote about what it would do, and never did it" in task.reason


def test_a_written_call_in_the_last_turn_that_the_limit_allows_completes_nothing(desk, model):
    model.plan(calls(write()), done(as_text()))
    task = desk.start(model_task(checks=EXISTS, limits={"turns": 2}))
    assert (ending(task), "never did it" in task.reason) == ("failed model", True)


def test_a_model_is_told_of_a_written_call_while_another_action_waits(desk, shop, model):
    model.plan(calls(send()), done(as_text(BOB)), calls(send(BOB)))
    task = desk.start(model_task(grant=terms(ask_first=True)))
    assert (ending(task), task.steps.count(), shop.counts) == ("waiting", 2, (0, 0))


@pytest.mark.parametrize(
    "summary",
    [
        "I sent it with shop__send.",
        f'I called `shop__send(to="{ANA}")`, and it was accepted.',
        f"This is what I sent:\n```json\n{as_text()}\n```\nAll went well.",
        f"<think>Perhaps {as_text(BOB)}? No.</think>It is sent.",
    ],
)
def test_a_summary_that_names_or_quotes_a_real_call_ends_the_work(desk, shop, model, summary):
    model.plan(calls(send()), calls(write()), done(summary))
    assert (ending(desk.start(model_task())), len(model.requests), shop.counts) == ("completed", 3, (1, 1))


def test_a_summary_that_loosely_describes_a_real_call_costs_one_turn(desk, shop, model):
    model.plan(calls(send()), done("I sent it with shop__send(to=the client)."), done("It is sent."))
    assert (ending(desk.start(model_task())), len(model.requests), shop.counts) == ("completed", 3, (1, 1))


@pytest.mark.parametrize(
    ("work", "checks", "ended", "requests"),
    [([], [], "failed model", 4), ([calls(send())], [], "completed", 3), ([calls(write())], EXISTS, "completed", 2)],
)
def test_an_empty_reply_ends_the_work_only_beside_checks_or_an_effect(desk, model, work, checks, ended, requests):
    model.plan(*work, done(""))
    model.policy = lambda request: done(" \n")
    task = desk.start(model_task(checks=checks))
    assert (ending(task), len(model.requests), "empty" in task.reason) == (ended, requests, not work)


def tagged(**arguments):
    return f"<tool_call>{json.dumps({'name': 'shop__send', 'arguments': {'to': ANA, **arguments}})}</tool_call>"


@pytest.mark.parametrize(
    ("replies", "ended", "effects"),
    [
        ([calls(send(v="on")), calls(send(v="off")), done(f"Now: {tagged(v='on')}")], "failed model", 2),
        ([done(tagged(n=1) + tagged(n=2)), calls(send(n=1))], "failed model", 1),
        ([done(tagged(n=1)), done(tagged(n=2)), calls(send(n=2))], "failed model", 1),
        ([calls(send(sum=7, n=20)), done(f'Next:\nshop__send(to="{ANA}", sum=20, n=7)')], "failed model", 1),
        ([done(tagged(n=1) + tagged(n=2)), calls(send(n=1)), done(), calls(send(n=2, memo="x"))], "completed", 2),
        ([done(tagged(n=1)), done(tagged(n=1)), calls(send(n=1))], "completed", 1),
        ([calls(send(n=1), send(n=2), text=tagged(n=1) + tagged(n=2))], "completed", 2),
        ([calls(send(n=1)), done(tagged(n=1))], "completed", 1),
    ],
    ids=["put back", "one of two", "one of two turns", "swapped", "both", "written twice", "left in", "echoed"],
)
def test_each_written_call_needs_a_real_one_of_its_own(desk, shop, model, replies, ended, effects):
    model.plan(*replies)
    model.policy = lambda request: done("All is done.")
    assert (ending(desk.start(model_task())), len(shop.effects)) == (ended, effects)


def test_a_last_reply_that_ends_on_an_older_call_is_asked_about(desk, model):
    model.plan(calls(send()), calls(send(BOB)), done(f"Now once more:\n{as_text()}"), done())
    desk.start(model_task())
    assert "You wrote a call of shop__send as text" in model.told(-1)
