"""The base and the field types of everything that people and agents submit."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ledger.errors import Invalid

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Input(BaseModel):
    """Refuses unknown fields and converts no types: a misspelt limit must not pass as no limit."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, hide_input_in_errors=True)


InputT = TypeVar("InputT", bound=Input)


def parse(model: type[InputT], data: object) -> InputT:
    """Raises `Invalid`, naming the first field at fault. The message never repeats the value, which may be secret."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise rejection(error.errors()[0]) from None


def rejection(error: Mapping[str, Any]) -> Invalid:
    """Words one of pydantic's errors."""
    plainer = {
        "extra_forbidden": "is not a known field",
        "missing": "is required",
        "model_type": "must be an object",
        "dict_type": "must be an object",
    }
    message = plainer.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return Invalid(message, field=".".join(map(str, error["loc"])))


@contextmanager
def as_value_error(opening: str = "") -> Iterator[None]:
    """For a validator that calls a parser of ours: pydantic names the field only for a `ValueError`."""
    try:
        yield
    except Invalid as error:
        raise ValueError(opening + error.message) from None


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _one_line(text: str) -> str:
    _not_blank(text)
    if _CONTROL.search(text):
        raise ValueError("must be one line, with no control characters")
    return text


MAX_PROSE = 100_000
NOT_BLANK = AfterValidator(_not_blank)
STORABLE = AfterValidator(_storable)

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=48)]
Line = Annotated[str, Field(max_length=500), AfterValidator(_one_line)]
Prose = Annotated[str, Field(max_length=MAX_PROSE), STORABLE]
