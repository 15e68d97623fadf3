"""Finding tool calls that a model wrote as text, or that its server failed to parse. None is ever carried out."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

Schemas = Mapping[str, Mapping[str, Any]]
"""The JSON schema of each tool's arguments, by the tool's name."""

_MOST_CALLS = 50
_THINKING = re.compile(r"<(think|thinking|thought|reasoning)>.*?(</\1>|\Z)|\[THINK\].*?(\[/THINK\]|\Z)", re.DOTALL)
# The tokens that chat templates put around a call. They count whatever tool they name.
_MARKUP = re.compile(
    r"""(?<!`)(?:
      <(?:[\w-]{1,20}:)?(?:tool[_-]?(?:calls?|use|code)|function(?:_?calls?)?|invoke|use_mcp_tool)[\s>=]
    | <[|\uff5c][\w\u2581]{0,20}(?:tool[_\u2581]?call|python_(?:tag|start)|action_start|start_action)
    | <start_function_call> | \[TOOL_(?:CALLS?|REQUEST)\] | \bto=functions\. | \bfunctools\[
    ) | ```tool_(?:code|call|use) | ^[ \t*]*Action[ _]Input\**:""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_NAME_KEY = r"""["']?\b(?:name|tool|tool_name|function|function_name|action|recipient_name)["']?\s*:\s*"""
_ARGUMENTS_KEY = re.compile(r"""["'](?:arguments|parameters|args|params|action_input|tool_input)["']\s*:\s*["']?\{""")
_ANY_NAME = re.compile(_NAME_KEY + r"""["'][\w.-]{1,100}["']""")
# A string need not close, or each quote in a reply that was left open would be searched to the end.
_BRACKET_OR_STRING = re.compile(r"""[(){}\[\]]|"(?:[^"\\]|\\.)*+"?|(?<!\w)'(?:[^'\\\n]|\\.)*+'?""", re.DOTALL)
_ESCAPE = re.compile(r"\\{1,4}(u[0-9a-fA-F]{4}|[nrt])")
_NAME_AND_VALUE = re.compile(r"""\b(\w++)[\\"']*+\s*+[:=][\s\\"'\[]*+(\w++)""")
_SYNTAX = """
    name tool tool_name function functions function_name action recipient_name arguments parameters args params
    action_input tool_input input type tool_call tool_calls tool_use invoke parameter json true false null none
"""


@dataclass(frozen=True)
class Written:
    tool: str
    """Blank if it names none of the task's tools."""
    words: frozenset[str]
    """The names and values in it, and which name goes with which value, however it is laid out."""
    follows_prose: bool = False
    is_in_sentence: bool = False
    """It is a name and brackets in the middle of a line, which is also how a summary may describe a call."""
    is_markup: bool = False
    """It is in a chat template's tokens, with which a model means to make a call."""


def spoken(text: str) -> str:
    """Without the reasoning that some servers leave in a reply's text."""
    return _THINKING.sub("", text).rpartition("</think>")[2].strip()


def words_in(text: str) -> frozenset[str]:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1][1:], 16)) if found[1][0] == "u" else " ", text)
    plain, syntax = plain.casefold(), frozenset(_SYNTAX.split())
    pairs = ["=".join(pair) for pair in _NAME_AND_VALUE.findall(plain) if syntax.isdisjoint(pair)]
    return frozenset([*re.findall(r"\w+", plain), *pairs]) - syntax


def find(text: str, tools: Schemas) -> list[Written]:
    """A tool's name alone, in a sentence, is no call."""
    named = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, tools))})(?![\w-])")
    found: list[Written] = []
    starts, end = sorted(_starts(text, named.pattern))[:_MOST_CALLS], 0
    follows_prose = bool(starts and re.search(r"\w", re.sub(r"```\w*", "", text[: starts[0]])))
    for start in starts:
        if start >= end:
            call = text[start : (end := _end(text, start))]
            tool = named.search(call)
            is_in_sentence = bool(re.match(r"[\w-]+ ?\(", call) and re.search(r"\w [`*]*\Z", text[:start][-9:]))
            is_markup = bool(_MARKUP.match(text, start))
            found.append(Written(tool[0] if tool else "", words_in(call), follows_prose, is_in_sentence, is_markup))
    if not found and (meant := _takes(text, tools)):
        return [Written(meant, words_in(text))]
    return found


def _starts(text: str, name: str) -> Iterator[int]:
    yield from (found.start() for found in _MARKUP.finditer(text))
    forms = [
        rf"{name}\((?=\s*(?:\w+\s*[=:]|[\"'{{\[)*]))",  # shop__send(to=…
        rf"{name}[\"'`*\]]*[\s:]*(?:```\w*\s*)?\{{",  # shop__send {…
        rf"{name} \(?\w+=",
        rf"<{name}[\s>/]",
        rf"\A\W*{name}\W*\Z",
        rf"^[ \t*]*(?i:action|tool|tool call)\**:[ \t*`]*{name}(?:\[|[ \t*`]*$)",
        rf"^[ \t-]*(?:name|tool|function): *{name}\s+(?:arguments|parameters|args|input):",
    ]
    yield from (found.start() for found in re.finditer("|".join(forms), text, re.MULTILINE))
    # A model may misname a tool, so a name beside arguments is a call whatever it says.
    in_object = _ANY_NAME if _ARGUMENTS_KEY.search(text) else rf"{_NAME_KEY}[\"'](?:\w+\.)?{name}[\"']"
    for found in islice(re.finditer(in_object, text), _MOST_CALLS):
        if (opening := text.rfind("{", max(found.start() - 200, 0), found.start())) >= 0:
            yield opening
        elif text.lstrip("`json \n[").startswith("{"):
            yield text.index("{")


def _end(text: str, start: int) -> int:
    """Where the first bracket of a call closes. A call without brackets runs to the end of the text."""
    depth = 0
    for found in _BRACKET_OR_STRING.finditer(text, start + (text[start] == "[")):
        if found[0] in "({[":
            depth += 1
        elif found[0] in ")}]" and depth and not (depth := depth - 1):
            return found.end()
    return len(text)


def _takes(text: str, tools: Schemas) -> str:
    """The tool whose arguments are the whole text. One field alone is too common an answer to tell."""
    with suppress(ValueError, RecursionError):
        given = json.loads(text.strip("` \n").removeprefix("json"))
        for name, schema in tools.items() if isinstance(given, dict) and len(given) > 1 else ():
            if schema["required"] and set(schema["required"]) <= set(given) <= set(schema["properties"]):
                return name
    return ""
