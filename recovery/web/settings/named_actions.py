"""A destination's named actions, in plain words."""

from dataclasses import dataclass

from ledger.models import Destination
from ledger.wording import brief, spoken
from recovery.connectors.actions import NamedActions
from recovery.connectors.base import Amounts, Connector
from recovery.engine import destinations
from recovery.web.settings import lost_answers


@dataclass(frozen=True, kw_only=True)
class ListedAction:
    name: str
    words: str
    description: str
    reads: bool
    moves_money: bool
    after_a_lost_answer: str
    weakness: str


def listed(destination: Destination) -> list[ListedAction]:
    """Those that write come first. Empty unless it names its actions."""
    whole = destinations.current(destination)[1]
    names = whole.actions if isinstance(whole, NamedActions) else ()
    return sorted((_listed(name, whole.of(name)) for name in names), key=lambda each: (each.reads, each.words))


def _listed(name: str, action: Connector) -> ListedAction:
    return ListedAction(
        name=name,
        words=spoken(name),
        description=brief(" ".join(action.description.split()), 200),
        reads=action.reads,
        moves_money=action.traits.amounts is Amounts.DECLARED,
        after_a_lost_answer=lost_answers.what_follows(action),
        weakness=lost_answers.weakness(action),
    )
