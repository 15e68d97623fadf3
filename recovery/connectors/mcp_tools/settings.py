"""What an action's settings add for an MCP tool, and the rule for a read tool as a write's lookup."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from ledger.inputs import Input, Line
from recovery.connectors.base import Arguments
from recovery.connectors.http.placeholders import MISSING, PLACEHOLDER, pick

WRITES_ONLY = frozenset({"lookup", "errors_have_no_effect"})

# MCP has no code for this, so only an error's words tell a thing that is not there from a read that failed.
_NO_SUCH_THING = re.compile(r"ENOENT|no such|not.?found|(not|n't) exist|(not|n't) find|\b404\b", re.IGNORECASE)


def _argument(text: str) -> str:
    if not (PLACEHOLDER.fullmatch(text) and text.startswith("{arguments.")):
        raise ValueError("must be exactly {arguments.NAME}")
    return text


Argument = Annotated[str, AfterValidator(_argument)]


class ReadLookup(Input):
    """With neither `equals` nor `contains`, it matches when the read works at all, as one of a file's details does."""

    tool: Line
    """By the server's own name for it."""
    arguments: dict[str, Any] = {}
    """Each is a constant, or `{arguments.NAME}` for one of the write's."""
    equals: Argument | None = None
    contains: Argument | None = None

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if self.equals and self.contains:
            raise ValueError("may have equals or contains, but not both")
        return self

    def arguments_for(self, written: Arguments) -> dict[str, Any]:
        """Leaves out those that the write did not have."""
        filled = {name: _filled(value, written) for name, value in self.arguments.items()}
        return {name: value for name, value in filled.items() if value is not MISSING}

    def sought(self, written: Arguments) -> str | None:
        """The text that `equals` or `contains` stands for."""
        return wanted if isinstance(wanted := _filled(self.equals or self.contains, written), str) else None

    def matches(self, written: Arguments, result: Mapping[str, Any]) -> bool | None:
        """Whether the result of the read's `tools/call` shows what was written. None if it cannot tell."""
        if result.get("resultType", "complete") != "complete" or not isinstance(result.get("content"), list):
            return None
        if result.get("isError"):
            return False if not self.contains and _NO_SUCH_THING.search(text_of(result)[:2000]) else None
        if not (self.equals or self.contains):
            return True
        if (wanted := self.sought(written)) is None:
            return None
        if self.equals:
            return text_of(result) == wanted
        return wanted in text_of(result) if wanted.strip() else None

    def needs_baseline(self, *, is_safe_to_repeat: bool) -> bool:
        """Whether a match is proof only if there was none before the first attempt.

        For a write that only puts its content in place, to find that content there is all that can be asked.
        """
        return not (self.equals and is_safe_to_repeat)


class ToolSettings(Input):
    """A base for an action's settings, beside `Reach`."""

    tool: Line | None = None
    """The server's name for it, if not the action's."""
    fingerprint: Annotated[str, Field(max_length=64)] | None = None
    """That of the tool which an owner confirmed on the page."""
    errors_have_no_effect: bool = False
    """Without it, a result with `isError` leaves the outcome unknown."""
    lookup: ReadLookup | None = None


def text_of(result: Mapping[str, Any]) -> str:
    content = result.get("content")
    blocks = [each for each in content if isinstance(each, Mapping)] if isinstance(content, list) else []
    return "\n".join(each["text"] for each in blocks if isinstance(each.get("text"), str))


def _filled(value: Any, written: Arguments) -> Any:
    found = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
    return pick({"arguments": written}, found[1]) if found else value
