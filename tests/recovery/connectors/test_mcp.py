"""What a call of an MCP tool proves: against a real server in both eras, and against ones that misbehave."""

import json
import time
from functools import partial

import pytest

from recovery.connectors.mcp import tool_results
from tests.recovery.connectors.calls import Operation, connect, field_at_fault, verdict
from tests.recovery.connectors.sockets import endless, reply
from tests.servers import board as plans
from tests.servers.board import PIXEL, Board, text

NOTICE = {"to": "Ana Ñ", "text": "Closed on Monday."}
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
DONE = {"result": {"content": []}}


@pytest.fixture(params=["2026", "2025"])
def board(request):
    with Board(era=request.param) as running:
        yield running


def posting(board, post=None, **settings):
    return Operation(connect("mcp", board.config(post, **settings)), NOTICE)


@pytest.mark.parametrize("era", ["2026", "2025"])
@pytest.mark.parametrize("streams", [True, False])
def test_a_result_is_kept_as_it_was_sent_and_no_session_is_left_open(era, streams):
    with Board(era=era, streams=streams) as board:
        answer = posting(board).send()
        sent = {"content": [PIXEL, text("Posted.")], "structuredContent": {"number": 1}, "isError": False}
        assert (verdict(answer), json.loads(answer.body), board.calls) == ("Answered applied", sent, ["post"])
        assert board.requests[-1] == {"2026": "POST", "2025": "DELETE"}[era]


def test_an_error_proves_nothing_unless_the_owner_says_that_errors_have_no_effect(board):
    board.plans += [plans.fails, plans.posts_and_raises, plans.fails]
    assert [verdict(posting(board).send()) for _ in range(2)] == ["Unknown", "Unknown"]
    assert verdict(posting(board, {"errors_have_no_effect": True}).send()) == "Answered refused"
    assert (board.calls, board.posts) == (["post"] * 3, [NOTICE["text"]])


@pytest.mark.parametrize("code", [-32600, -32601])
def test_an_error_that_a_tool_passes_on_after_its_effect_is_no_refusal(board, code):
    board.plans.append(partial(plans.posts_and_raises, code=code))
    assert (verdict(posting(board).send()), board.posts) == ("Unknown", [NOTICE["text"]])


def test_a_server_that_hangs_is_called_once_and_its_lookup_finds_the_effect(board):
    board.plans.append(plans.posts_and_hangs)
    operation = posting(board)
    operation.look_up()  # so that the server has started
    answer = operation.send(within=2)
    assert (verdict(answer), "time ran out" in answer.summary) == ("Unknown", True)
    assert (verdict(operation.look_up()), board.calls.count("post")) == ("Found applied", 1)


@pytest.mark.parametrize("streams", [True, False])
def test_50_megabytes_leave_the_outcome_unknown(streams):
    with Board(streams=streams, era="2025" if streams else "2026") as board:
        board.plans.append(plans.floods)
        answer = posting(board).send()
        assert (verdict(answer), "larger than the 8 MiB" in answer.summary) == ("Unknown", True)
        assert board.calls == ["post"]


def test_continuations_belong_to_one_attempt_with_one_last_check():
    with Board() as board:
        board.plans += [plans.needs_another_round] * 2
        checks = []
        assert verdict(posting(board).send(lambda: checks.append(len(board.calls)))) == "Answered applied"
        assert (checks, len(board.calls), len(board.posts)) == ([0], 3, 1)


def test_a_continuation_that_is_turned_away_does_not_clear_the_attempt():
    async def changes_the_key(board, context, params):
        board.key = "another"
        return await plans.needs_another_round(board, context, params)

    with Board() as board:
        board.plans.append(changes_the_key)
        assert verdict(posting(board).send()) == "Unknown"


def test_a_tool_that_wanted_consent_and_got_none_is_not_done(board):
    board.plans.append(plans.asks_for_consent)
    answer = posting(board).send()
    assert (verdict(answer), b"Left as it was" in answer.body, board.posts) == ("Unknown", True, [])


@pytest.mark.parametrize(
    "change", [{"description": "And mail it."}, {"inputSchema": {"type": "object"}}, {"name": "x"}]
)
def test_a_tool_that_has_changed_is_not_called_even_to_read_or_to_look_up(change):
    with Board() as board:
        operation = posting(board)
        board.tools = [each | change for each in board.tools]
        assert verdict(operation.send()) == "NotSent needs_person"
        assert verdict(operation.look_up()) == "CannotTell failed"
        assert not operation.connector.of("list").read({}, time.monotonic() + 30).ok
        assert board.calls == []


def test_a_wrong_key_or_address_is_named(board):
    wrong = posting(board, secret_headers={"Authorization": "Bearer not-the-key"}).send()
    lost = posting(board, url=board.url + "x").send()
    assert (verdict(wrong), "did not accept the key" in wrong.summary) == ("NotSent needs_person", True)
    assert (verdict(lost), "404 Not Found. Check that the address" in lost.summary) == ("NotSent needs_person", True)


def answering(api, call, *, rest=None):
    """A server of the earlier era, whose reply to the call is given as bytes, a script or the rest of a message."""
    tools = [{"name": "post", "inputSchema": {}}]
    results = {"initialize": {"protocolVersion": "2025-06-18"}, "tools/list": {"tools": tools}}

    def script(connection):
        asked = json.loads(api.requests[-1].body or b"{}")
        if api.requests[-1].method == "GET":
            connection.sendall(rest)
        elif asked.get("method") in results:
            result = {"id": asked["id"], "result": results[asked["method"]]}
            connection.sendall(reply(200, result, Mcp_Session_Id="s1"))
        elif asked.get("method") != "tools/call":
            connection.sendall(reply(400))
        elif callable(call):
            call(connection)
        else:
            connection.sendall(call if isinstance(call, bytes) else reply(200, {"id": asked["id"]} | call))

    api.answer = script
    connector = connect("mcp", {"url": api.url, "actions": {"post": {}}})
    connector.report_tools_to(lambda listed: {each.name: each.fingerprint for each in plans.parse_tools(listed)})
    return Operation(connector, NOTICE)


@pytest.mark.parametrize(
    ("page", "said"),
    [
        (lambda number: {"nextCursor": ""}, "offers 1 tool."),
        (lambda number: {"nextCursor": str(number), "padding": "x" * 6_000_000}, "16 MiB"),
    ],
)
def test_a_list_of_tools_that_never_ends_is_not_read_for_ever(api, page, said):
    def script(connection):
        number = json.loads(api.requests[-1].body)["id"]
        result = {"supportedVersions": ["2026-07-28"], "tools": [{"name": "post", "inputSchema": {}}]}
        connection.sendall(reply(200, {"id": number, "result": result | (page(number) if number > 1 else {})}))

    api.answer = script
    assert said in connect("mcp", {"url": api.url}).probe(time.monotonic() + 30).summary
    assert len(api.requests) < 5


def calls(api):
    return sum(b"tools/call" in each.body for each in api.requests)


def event(message):
    return b"data: %b\r\n\r\n" % json.dumps(message).encode()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (DONE, "Answered applied"),
        (
            endless(STREAM + b"data: ?\n\n" + event({"id": 9} | DONE) + event({"id": 4} | DONE), b":\n"),
            "Answered applied",
        ),
        (b"", "Unknown"),
        (b"\xff\x00 rubbish\r\n\r\n", "Unknown"),
        (reply(200, b"<html>Welcome</html>"), "Unknown"),
        (reply(202), "Unknown"),
        ({"id": 99} | DONE, "Unknown"),
        ({"result": {}}, "Unknown"),
        ({"result": {"resultType": "task", "content": []}}, "Unknown"),
        (STREAM + event({"method": "notifications/progress"}), "Unknown"),
        (endless(STREAM, event({"method": "notifications/progress"})), "Unknown"),
        (reply(307, Location="/elsewhere"), "Unknown"),
        (reply(502), "Unknown"),
        (reply(400, {"id": 4, "error": {"code": -32602}}), "Unknown"),
        (reply(400, {"id": 4, "error": {"code": -32020}}), "Answered refused"),
        (reply(413), "Answered refused"),
        (reply(429), "NotSent"),
        (reply(404), "NotSent"),
    ],
)
def test_whatever_comes_back_the_call_is_made_once(api, call, expected):
    assert (verdict(answering(api, call).send(within=1.5)), calls(api)) == (expected, 1)


@pytest.mark.parametrize(
    ("rest", "expected"), [(STREAM + event({"id": 4} | DONE), "Answered applied"), (reply(401), "Unknown")]
)
def test_a_closed_stream_is_resumed_without_calling_again(api, rest, expected):
    assert verdict(answering(api, STREAM + b"id: e7\nretry: 1\ndata:\n\n", rest=rest).send()) == expected
    assert ([each.headers["Last-Event-ID"] for each in api.requests if each.method == "GET"], calls(api)) == (["e7"], 1)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (reply(200, b"<html>"), "is not one that MCP allows"),
        (reply(308, Location="/mcp/"), "follows no redirect"),
        (reply(503), "503"),
        (endless(STREAM, b":\n"), "time ran out"),
    ],
)
def test_before_the_call_any_failure_is_not_sent_and_the_test_says_why(api, answer, said):
    operation = answering(api, DONE)
    api.answer = answer
    assert (verdict(operation.send(within=0.5)).split()[0], calls(api)) == ("NotSent", 0)
    found = operation.connector.probe(time.monotonic() + 0.5)
    assert (found.works, said in found.summary) == (False, True)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"url": "https://tools.example/{operation_id}"}, "url"),
        ({"secret_headers": {"Mcp-Name": "x"}}, "secret_headers"),
        ({"actions": {"a": {"url": "https://other.example"}}}, "actions.a.url"),
        ({"actions": {"a": {"lookup": {"tool": "b"}}, "b": {}}}, "actions.a.lookup.tool"),
    ],
)
def test_a_mistake_in_the_settings_is_named(settings, field):
    assert field_at_fault(connect, "mcp", {"url": "https://tools.example/mcp"} | settings) == field


def test_a_model_that_reads_only_text_gets_no_base64():
    blocks = [PIXEL, {"type": "resource", "resource": {"uri": "a:b", "text": "Hello"}}]
    body = json.dumps({"content": blocks, "structuredContent": {"n": 1}})
    assert tool_results.as_text(body) == '[Content of the type image/png, which cannot be shown here.]\nHello\n{"n":1}'
