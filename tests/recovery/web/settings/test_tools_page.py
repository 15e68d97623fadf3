import pytest

from ledger import accounts
from ledger.errors import Conflict
from ledger.grants import coverage
from ledger.models import Destination, Grant
from recovery.connectors.mcp_tools.settings import ReadLookup
from recovery.engine.questions.models import Question
from recovery.engine.tool_lists import offering
from recovery.engine.tool_lists.models import ToolList
from tests.pages import confirm_tools, filled_in, words
from tests.recovery.notify.scenes import let_pass, webhook
from tests.servers.receiver import Receiver
from tests.world import call


def tool(name, *arguments, description="Does it.", **hints):
    schema = {
        "type": "object",
        "properties": {each: {"type": "string"} for each in arguments},
        "required": [*arguments],
    }
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


READ, WRITE = tool("read_file", "path", readOnlyHint=True), tool("write_file", "path", "content", idempotentHint=True)
MOVE = tool("move_file", "source", "destination")


def offer(*tools, name="notes"):
    return offering.offer(name=name, kind="agent", listed=tools, agent=accounts.ensure("claude", "agent"))


def actions():
    return offering.settings_of("notes", "agent")["actions"]


def granted():
    terms = coverage.terms_of(coverage.base_version(ToolList.objects.get().grant))
    return {each.action: each.ask_first for each in terms.allow}


def test_a_new_server_is_one_item_in_the_inbox_and_confirming_makes_the_destination_and_the_grant(world):
    browser, listed = world.browser(), offer(READ, WRITE, MOVE)
    offer(READ, WRITE, MOVE)
    assert words(browser.get("/")).count("It has 3 tools") == 1
    assert not Destination.objects.exists()

    assert confirm_tools(browser, listed, {"choice.move_file": "block"}).status_code == 302
    assert granted() == {"read_file": False, "write_file": True}
    assert actions()["read_file"]["reads"]
    assert (actions()["write_file"]["resource_field"], actions()["write_file"]["repeats"]) == ("path", "safe")
    assert "move_file" not in actions()
    assert "It has 3 tools" not in words(browser.get("/"))
    assert "Choose its tools for claude" in words(browser.get("/settings/destinations/notes/manage"))


def test_a_channel_is_told_once_that_tools_wait_and_not_if_they_are_confirmed_first(world):
    with Receiver() as receiver:
        webhook(world, receiver)
        confirm_tools(world.browser(), offer(READ), {})
        let_pass(world, minutes=2)
        assert receiver.types == []
        for tools in [READ, WRITE], [READ, WRITE, MOVE]:
            offer(*tools)
            let_pass(world, minutes=2)
        assert receiver.types == ["tools.listed"]
        assert receiver.requests[0].json["data"]["title"] == "Needs you: the tools of notes"


def test_a_changed_tool_waits_again_and_a_page_opened_before_the_change_saves_nothing(world):
    browser = world.browser()
    confirm_tools(browser, offer(READ, WRITE), {"choice.write_file": "allow"})
    shown = filled_in(browser.get(f"/settings/tools/{ToolList.objects.get().id}").text)["shown"]
    listed = offer(READ, WRITE | {"description": "Also mails it."})
    assert [listed.is_confirmed(each) for each in listed.tools] == [True, False]

    confirm_tools(browser, listed, {"shown": shown})
    assert "1 new or changed tool," in words(browser.get("/"))
    confirm_tools(browser, listed)
    assert granted() == {"read_file": False, "write_file": True}
    assert Grant.objects.count() == 1


def test_what_was_set_up_through_the_api_is_confirmed_as_first_seen_and_never_widened(world):
    world.destination({"actions": {"write_file": {"resource_field": "path"}}}, name="notes", kind="agent")
    accounts.ensure("claude", "agent")
    world.standing_grant("claude", allow=[{"destination": "notes", "action": "write_file", "resources": ["a/*"]}])
    listed = offer(READ, WRITE)
    assert [listed.is_confirmed(each) for each in listed.tools] == [False, True]
    assert confirm_tools(world.browser(), listed, {"choice.write_file": "allow"}).status_code == 422
    confirm_tools(world.browser(), listed)
    assert granted() == {"read_file": False}
    assert "repeats" not in actions()["write_file"]


def test_a_question_names_its_own_tool_and_only_counts_the_rest_of_the_grant(world):
    browser = world.browser()
    confirm_tools(browser, offer(READ, WRITE, MOVE, tool("erase")))
    asked = {"destination": "notes", "action": "write_file", "arguments": {"path": "a", "content": "on"}}
    call(world.api("agent", "claude"), "POST", "/calls", asked)
    page = words(browser.get(f"/questions/{Question.objects.get().id}"))
    assert "to use “write file” through notes (asking first); to do 3 other things, until" in page


def test_a_lookup_is_chosen_without_json(world):
    browser, listed = world.browser(), offer(READ, WRITE, MOVE)
    lookups = {"lookup.write_file": "read_file", "lookup_test.write_file": "equals {arguments.content}"}
    lookups["lookup.move_file"] = "read_file"
    assert "That tool needs “path”" in words(confirm_tools(browser, listed, lookups))
    confirm_tools(browser, listed, lookups | {"lookup_about.move_file": "{arguments.destination}"})
    confirm_tools(browser, listed)
    assert actions()["move_file"]["lookup"] == {"tool": "read_file", "arguments": {"path": "{arguments.destination}"}}
    assert actions()["write_file"]["lookup"]["equals"] == "{arguments.content}"


def test_odd_tools_stay_text_and_can_be_confirmed(world):
    odd = tool("<b>files.write</b>", "<i>", description="<script>alert(1)</script>\0")
    broken = tool("broken") | {"inputSchema": {"properties": {"a": {"type": 7}}}}
    browser, listed = world.browser(), offer(odd, broken, "rubbish", {"name": 7})
    page = browser.get(f"/settings/tools/{listed.id}").text
    assert not any(each in page for each in ("<script>alert", "<b>files", "<i>"))
    assert confirm_tools(browser, listed).status_code == 302
    assert {each["tool"]: "schema" in each for each in actions().values()} == {odd["name"]: True, "broken": False}


def test_blocking_everything_makes_nothing_and_another_destinations_name_is_refused(world):
    confirm_tools(world.browser(), offer(MOVE), {"choice.move_file": "block"})
    assert (Destination.objects.count(), Grant.objects.count(), ToolList.objects.get().unanswered) == (0, 0, 0)
    world.destination({}, name="refunds", kind="agent")
    with pytest.raises(Conflict, match="already named refunds"):
        offer(MOVE, name="refunds")


@pytest.mark.parametrize(
    ("test", "text", "is_error", "matches"),
    [
        ("equals", "on", False, True),
        ("equals", "on\n", False, False),
        ("equals", "on", True, None),
        ("equals", "ENOENT: on.txt", True, False),
        (None, "The disk is busy.", True, None),
        ("contains", "it is on now", False, True),
        ("contains", "no file named on", True, None),
        (None, "anything", False, True),
        (None, "no such file", True, False),
    ],
)
def test_the_rule_for_a_read_as_a_lookup(test, text, is_error, matches):
    lookup = ReadLookup(tool="read_file", **({test: "{arguments.content}"} if test else {}))
    result = {"content": [{"type": "text", "text": text}], "isError": is_error}
    assert lookup.matches({"content": "on"}, result) is matches
