"""Puts the operation's id into the content that is sent, so that a lookup can find exactly that record."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ledger.errors import Invalid
from ledger.inputs import Input
from recovery.connectors.http.conditions import Path
from recovery.connectors.http.placeholders import MISSING, pick
from recovery.connectors.identity import folded

_ID = "{operation_id}"
_ANY_ID = r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"


def _holds_id(text: str) -> str:
    if _ID not in text:
        raise ValueError(f"must hold {_ID}")
    return text


class Marker(Input):
    field: Path
    text: Annotated[str, Field(max_length=200), AfterValidator(_holds_id)] = _ID

    def put(self, arguments: Mapping[str, Any], operation_id: str) -> dict[str, Any]:
        """A copy in which the marker follows whatever the field held. Raises `Invalid` if it has no place there."""
        marked: dict[str, Any] = self._put(arguments, self.field.split("."), self.text.replace(_ID, operation_id))
        return marked

    def is_anothers(self, record: Mapping[str, Any], sent: Mapping[str, Any]) -> bool:
        """Whether the record carries another operation's marker. An id that our own text mentions is not one."""
        template = _ANY_ID.join(map(re.escape, folded(self.text).split(_ID)))
        return any(found[1] not in self._text(sent) for found in re.finditer(template, self._text(record)))

    def may_be_lost_from(self, record: Mapping[str, Any], sent: Mapping[str, Any]) -> bool:
        """Whether the record has the text that was sent, or its start, as if the marker had been removed or cut off."""
        return self._text(sent).startswith(self._text(record).rstrip(". "))

    def _text(self, document: Mapping[str, Any]) -> str:
        value = pick(document, self.field)
        parts = value if isinstance(value, list) else [value]
        return str(folded(" ".join(str(each) for each in parts if each not in (MISSING, None))))

    def _put(self, value: Any, path: list[str], mark: str) -> Any:
        match value, path:
            case None | "", []:
                return mark
            case str(), []:  # a field of one line stays one line
                return value + ("\n\n" if "\n" in value else " ") + mark
            case list(), [] if all(isinstance(each, str) for each in value):
                return [*value, mark]
            case None, [name, *rest]:
                return {name: self._put(None, rest, mark)}
            case Mapping(), [name, *rest]:
                return {**value, name: self._put(value.get(name), rest, mark)}
            case list(), [index, *rest] if index in map(str, range(len(value))):
                return [self._put(each, rest, mark) if str(n) == index else each for n, each in enumerate(value)]
        raise Invalid("takes the marker, so it must be text, a list of texts or absent", field=self.field)
