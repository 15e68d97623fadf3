"""The ways in which models and servers leave a call in a reply's text."""

import time

import pytest

from recovery.agent.dialogue import written_calls

TOOLS = {
    "mail__send": {"properties": {"to": {}, "subject": {}, "body": {}}, "required": ["to", "subject"]},
    "write_artifact": {"properties": {"name": {}, "text": {}}, "required": ["name", "text"]},
}
TO = '{"to": "ana@acme.example"}'
CALL = f'{{"name": "mail__send", "arguments": {TO}}}'


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        CALL[:-9],
        CALL.replace('"', "'"),
        f"I will send it now.\n```json\n[{CALL}]\n```",
        f'{{"arguments": {{"body": "{"Long. " * 99}"}}, "name": "mail__send"}}',
        '{"type": "function", "function": {"name": "mail__send", "arguments": "{\\"to\\": \\"ana\\"}"}}',
        f'{{"type": "tool_use", "name": "mail__send", "input": {TO}}}',
        '{"tool": "mail__send", "to": "ana@acme.example"}',
        f'{{"mail__send": {TO}}}',
        '{"to": ["ana@acme.example"], "subject": "November"}',
        f"<tool_call>\n{CALL}\n</tool_call>",
        "<tool_call>mail__send\n<arg_key>to</arg_key><arg_value>ana</arg_value></tool_call>",
        f"[TOOL_CALLS] [{CALL}]",
        f"[TOOL_CALLS]mail__send[ARGS]{TO}",
        f"<function=mail__send>{TO}</function>",
        '<|python_tag|>mail__send.call(to="ana")',
        '<function_calls><invoke name="mail__send"><parameter name="to">ana</parameter></invoke></function_calls>',
        "<mail__send>\n<to>ana</to>\n</mail__send>",
        f"<\uff5ctool\u2581calls\u2581begin\uff5c>function<\uff5ctool\u2581sep\uff5c>mail__send\n```json\n{TO}\n```",
        f"<|channel|>commentary to=functions.mail__send <|constrain|>json<|message|>{TO}",
        '```tool_code\nprint(default_api.mail__send(to="ana"))\n```',
        'Now I call `mail__send(to="ana")`.',
        '[mail__send(to="ana")]',
        f"mail__send({TO})",
        f"mail__send\n{TO}",
        "mail__send",
        f"Thought: I should send it.\nAction: mail__send\nAction Input: {TO}",
        "Action: mail__send[ana]",
        "tool: mail__send\narguments:\n  to: ana",
    ],
)
def test_a_written_call_is_found_with_its_tool(text):
    assert [each.tool for each in written_calls.find(text, TOOLS)] == ["mail__send"]


@pytest.mark.parametrize(
    "text", [CALL.replace("mail__send", "send_email"), "<tool_call>", f"Action: email\nAction Input: {TO}"]
)
def test_a_call_of_a_tool_that_does_not_exist_is_found_too(text):
    assert [each.tool for each in written_calls.find(text, TOOLS)] == [""]


@pytest.mark.parametrize(
    "text",
    [
        "I wrote it with write_artifact, and sent it with `mail__send`.",
        "I used mail__send (once) and write_artifact(s).",
        "Tools used:\n- write_artifact\n- mail__send: the report went to Ana <ana@acme.example>",
        "Action: sent the report with mail__send.",
        '{"name": "Acme", "total": 200}',
        "The source mentions a `<tool_call>` tag, and f(x) = {1, 2}.",
    ],
)
def test_a_summary_that_names_a_tool_holds_no_call(text):
    assert written_calls.find(text, TOOLS) == []


@pytest.mark.parametrize(
    "piece", ["<think>", '{"name": "', "mail__send ", '"\\', " ", "\n", "\\", "<tool_call> '", "*"]
)
def test_a_long_reply_that_repeats_itself_is_read_quickly(piece):
    text, began = f"mail__send({piece * (200_000 // len(piece))}", time.process_time()
    written_calls.find(written_calls.spoken(text) + text, TOOLS)
    written_calls.words_in(text)
    assert time.process_time() - began < 2
