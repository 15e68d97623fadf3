"""A destination's named actions, in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page, Paginator
from django.http import Http404

from ledger import destinations as stored
from ledger.models import Destination
from ledger.wording import brief, spoken
from recovery.connectors.actions import NamedActions
from recovery.connectors.base import Amounts, Connector
from recovery.connectors.http.openapi import importing
from recovery.engine import destinations
from recovery.web.models import ApiDocument
from recovery.web.settings import lost_answers

_SHOWN = 30


@dataclass(frozen=True, kw_only=True)
class ListedAction:
    name: str
    words: str
    description: str
    reads: bool
    moves_money: bool
    after_a_lost_answer: str
    weakness: str
    resource_name: str
    has_suggestion: bool
    unread_amount: str
    """A field that may hold money, though no setting says so."""


@dataclass(frozen=True, kw_only=True)
class Listing:
    total: int
    search: str
    paging: "Page[ListedAction]"

    @property
    def can_be_searched(self) -> bool:
        return self.total > _SHOWN or bool(self.search)


def listed(destination: Destination, *, search: str, page: str | None) -> Listing:
    """A page of those that have every word. Writes come first. Empty unless it names its actions."""
    whole = destinations.current(destination)[1]
    names = whole.actions if isinstance(whole, NamedActions) else ()
    suggested = suggestions(*editable(destination.name)) if is_editable(destination) else {}
    found = (_listed(name, whole.of(name), has_suggestion=name in suggested) for name in names)
    wanted = search.casefold().split()
    matching = [each for each in found if all(word in f"{each.name} {each.description}".casefold() for word in wanted)]
    matching.sort(key=lambda each: (each.reads, each.words))
    return Listing(total=len(names), search=search, paging=Paginator(matching, _SHOWN).get_page(page))


def is_editable(destination: Destination) -> bool:
    return destination.kind == "http" and isinstance(destinations.current(destination)[1], NamedActions)


def editable(name: str) -> tuple[Destination, dict[str, Any]]:
    """A web service that names its actions, and its settings with their titles."""
    if not is_editable(destination := Destination.objects.get(name=name)):
        raise Http404
    config = stored.decrypt_config(stored.current_version(destination).encrypted_config)
    return destination, destinations.with_titles(destination, config)


def suggestions(destination: Destination, config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By action, the lookup that the destination's OpenAPI document suggests."""
    outline = ApiDocument.objects.filter(destination=destination).values_list("outline", flat=True).first()
    entries = importing.Outline.model_validate_json(outline).entries if outline else []
    found = {importing.endpoint(each.method, each.path): each.suggestion for each in entries}
    writes = {name: own for name, own in config["actions"].items() if not own.get("reads")}
    return {name: each for name, own in writes.items() if (each := found.get(importing.endpoint_of(own)))}


def _listed(name: str, action: Connector, *, has_suggestion: bool) -> ListedAction:
    fields = (action.schema or {}).get("properties", ()) if action.traits.amounts is Amounts.UNDECLARED else ()
    return ListedAction(
        name=name,
        words=spoken(name),
        description=brief(" ".join(action.description.split()), 200),
        reads=action.reads,
        moves_money=action.traits.amounts is Amounts.DECLARED,
        after_a_lost_answer=lost_answers.what_follows(action),
        weakness=lost_answers.weakness(action),
        resource_name="/".join(action.resource_fields),
        has_suggestion=has_suggestion and not action.traits.can_look_up,
        unread_amount=next((each for each in fields if "amount" in each.lower()), ""),
    )
