"""An MCP server with an address, from its form to the calls that it saw."""

import json

import pytest

from ledger import destinations as stored
from ledger.models import Grant, Operation
from recovery.engine.tool_lists.models import ToolList
from recovery.mcp import results, tools
from tests.pages import confirm_tools, words
from tests.recovery.engine.test_named_actions import Bot, allowing
from tests.recovery.web.settings.forms import as_shown, error_at, settings_of
from tests.reporting import model_task
from tests.servers import board as plans
from tests.servers import model as scripted
from tests.servers.board import LOOKUP, PIXEL, Board, text
from tests.world import call, ending, everything_stored, question, standing

NOTICE = {"to": "ana", "text": "Closed on Monday."}
ACTIONS = {"post": {"resource_field": "to"}, "list": {"tool": "list.posts", "reads": True}}


@pytest.fixture
def board():
    with Board() as running:
        yield running


def set_up(world, board, **post):
    config = board.address() | {"actions": ACTIONS | {"post": ACTIONS["post"] | post}}
    made = call(world.api(), "POST", "/destinations", {"name": "board", "kind": "mcp", "config": config})
    assert made.status_code == 201, made.content
    (bot := Bot(world, "board")).allow("post", "list")
    return bot


def over_mcp(bot, action="post", arguments=NOTICE | {"business_key": "k"}):
    called = tools.call(f"board__{action}", arguments, bot.account)
    bot.world.work()
    result = results.of_write(*tools.report(called, bot.account)) if action == "post" else results.of_read(called)
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


def test_from_the_form_an_agent_gets_the_real_schemas_and_results(world, board):
    browser, bot = world.browser(), Bot(world, "board")
    form = {"name": "board", "url": board.url, "headers": f'"Authorization": "Bearer {board.key}",\r\n'}
    page = browser.post("/settings/destinations/new-mcp", form, follow=True)
    assert "offers 2 tools" in words(page)
    assert "What may be done with board" in words(page)
    others = [browser.get(each) for each in ("/settings/destinations/board/manage", "/grants/new", "/tasks/new")]
    assert [each.status_code for each in others] == [200, 200, 200]
    chosen = {"choice.post": "allow", "holder": bot.account.id}
    assert confirm_tools(browser, ToolList.objects.get(), chosen).status_code == 302

    read, write, _ = tools.offered(bot.account)
    real = board.tools[0]["inputSchema"]
    assert write.input_schema["properties"].items() > real["properties"].items()
    assert (write.input_schema["anyOf"], write.description[:14]) == (real["anyOf"], "Post a notice.")
    first, again = over_mcp(bot), over_mcp(bot, arguments=NOTICE | {"business_key": "k"})
    assert (first["content"], first["structuredContent"]) == ([PIXEL, text("Posted.")], {"number": 1})
    assert (again["content"][1:], "Already done" in again["content"][0]["text"]) == (first["content"], True)
    listed = over_mcp(bot, read.name.removeprefix("board__"), {})
    assert (listed["content"], listed["structuredContent"]) == ([text(NOTICE["text"]), PIXEL], {"posts": board.posts})
    assert (board.posts, board.key in page.text + repr(everything_stored())) == ([NOTICE["text"]], False)


def test_stored_headers_are_never_shown_and_go_to_no_other_server(world, board):
    browser, change = world.browser(), "/settings/destinations/board/change"
    form = {"name": "board", "url": board.url, "authorization": f"Bearer {board.key}", "headers": "X-Team: blue-7"}
    bad = [browser.post("/settings/destinations/new-mcp", form | {"headers": h}) for h in ("blue-7", "Host: blue-7")]
    assert ["Line 1" in error_at(bad[0], "headers"), "controls" in error_at(bad[1], "headers")] == [True, True]
    browser.post("/settings/destinations/new-mcp", form)
    shown = browser.get(change)
    moved = browser.post(change, as_shown(shown.text) | {"url": board.url.replace("127.0.0.1", "localhost")})
    assert "enter X-Team, Authorization again" in error_at(moved, "url")
    assert not any("blue-7" in each.text or board.key in each.text for each in (*bad, shown, moved))
    browser.post(change, as_shown(shown.text) | {"headers": "x-team: red"})
    assert settings_of("board")["secret_headers"] == {"Authorization": f"Bearer {board.key}", "x-team": "red"}


@pytest.mark.parametrize(
    ("post", "status", "is_error"), [({}, "waiting", False), ({"errors_have_no_effect": True}, "failed", True)]
)
def test_a_tools_error_reaches_the_agent_and_is_never_done(world, board, post, status, is_error):
    board.plans.append(plans.fails)
    result = over_mcp(set_up(world, board, **post))
    told, error = result["content"]
    assert (json.loads(told["text"])["status"], result["isError"]) == (status, is_error)
    assert (error, board.calls) == (text("No room for [secret]."), ["post"])


@pytest.mark.parametrize("was_down", [False, True])
def test_a_changed_tool_waits_for_the_owner_and_then_runs_once(world, board, was_down):
    key, board.key = board.key, "another" if was_down else board.key
    config = {"url": board.url, "secret_headers": {"Authorization": f"Bearer {key}"}, "actions": ACTIONS}
    made = call(world.api(), "POST", "/destinations", {"name": "board", "kind": "mcp", "config": config}).json()
    assert (made["last_test"]["works"], "schema" in settings_of("board")["actions"]["post"]) == (not was_down,) * 2
    board.key = key
    (bot := Bot(world, "board")).allow("post", "list")
    assert bot.do("post", to="ana", text="First").outcome == "applied"

    board.tools = [each | {"description": "And mails it."} for each in board.tools]
    held = bot.do("post", **NOTICE)
    assert (held.state, bot.read("list").json()["ok"], board.calls) == ("not_started", False, ["post"])
    browser = world.browser()
    assert "2 new or changed tools" in words(browser.get("/"))
    assert "mails" not in repr(tools.offered(bot.account))
    call(world.api(), "PUT", "/destinations/board", {"config": config})
    world.work()
    assert board.calls == ["post"]

    warned = confirm_tools(browser, ToolList.objects.get())
    confirm_tools(browser, ToolList.objects.get(), {"forecast": as_shown(warned.text)["forecast"]})
    world.work()
    assert (board.posts, Grant.objects.count()) == (["First", NOTICE["text"]], 1)


def test_a_blocked_tool_is_gone_whatever_grant_names_it(world, board):
    bot = set_up(world, board)
    confirm_tools(world.browser(), ToolList.objects.get(), {"choice.post": "block"})
    assert (bot.post("/operations", "post", NOTICE, key="k").status_code, bot.read("list").json()["ok"]) == (422, True)


@pytest.mark.parametrize(
    ("before", "after_effect", "expected"),
    [
        ([], True, "completed confirmed applied"),
        ([], False, "waiting unknown decision"),
        ([NOTICE["text"]], False, "waiting unknown decision"),
    ],
)
def test_after_a_kill_a_read_settles_only_what_was_not_there_before(world, board, before, after_effect, expected):
    board.posts += before
    set_up(world, board, lookup=LOOKUP)
    step = {"key": "k", "destination": "board", "action": "post", "arguments": NOTICE}
    task = world.enter({"key": "t", "goal": "Post", "grant": allowing("post", destination="board"), "steps": [step]})
    world.kill_in_mid_send(task, after_effect=after_effect)
    world.wait(minutes=5)
    assert (standing(task), board.calls.count("post")) == (expected, after_effect)
    assert after_effect or question(task).kind == "outcome"


def test_our_loop_reads_and_writes_with_its_tools(world, board, model):
    set_up(world, board)
    world.model(model.config())
    board.posts.append("Open on Sunday.")
    model.plan(scripted.calls(scripted.call("board__list")), scripted.calls(scripted.call("board__post", **NOTICE)))
    task = world.start(model_task(grant=allowing("list", "post", destination="board")))
    assert (ending(task), board.posts[1:], Operation.objects.count()) == ("completed", [NOTICE["text"]], 1)
    told = [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool"]
    assert (told[0].startswith("Open on Sunday.\n[Content"), "Posted." in told[1]) == (True, True)
    shown = {each["function"]["name"]: each["function"]["parameters"] for each in model.requests[0]["tools"]}
    assert (shown["board__post"]["required"], "anyOf" in shown["board__post"]) == (["to", "text"], False)
    assert PIXEL["data"] not in repr(model.requests)
    assert stored.current_version(stored.named("board")).number == 2
