"""Parts of a grant that can cover no operation, given how its destinations are set up."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from dataclasses import field as attribute
from enum import Enum, auto

from ledger.errors import Invalid
from ledger.grants.resources import ANYTHING
from ledger.grants.terms import Terms
from ledger.models import DestinationVersion
from ledger.wording import spoken
from recovery.connectors.actions import NamedActions
from recovery.connectors.base import Amounts
from recovery.engine import destinations

_ADDRESS = re.compile(r"[^\s@,;<>]+@[^\s@,;<>]+")


class Kind(Enum):
    PATTERN = auto()  # no resource there can match it
    LIMIT = auto()  # the limit on money cannot be applied there
    NO_MONEY = auto()  # each operation there moves money, and the grant names none


@dataclass(frozen=True)
class Flaw:
    kind: Kind
    why: str
    """A clause that names the destination, with the cure as a second sentence if there is one."""
    field: str = attribute(compare=False)


def find(terms: Terms, versions: Mapping[str, DestinationVersion]) -> Iterator[Flaw]:
    """`versions` has the current one of each destination in the terms, by name."""
    for position, allowance in enumerate(terms.allow):
        for pattern in [] if ANYTHING in allowance.resources else allowance.resources:
            if why := why_unmatched(versions[allowance.destination], pattern, allowance.action):
                yield Flaw(Kind.PATTERN, why, f"allow.{position}.resources")
    traits = [destinations.action(versions[each.destination], each.action).traits for each in terms.allow]
    limits_nothing = terms.max_amount is not None and all(each.amounts is not Amounts.DECLARED for each in traits)
    usable = [(each, found) for each, found in zip(terms.allow, traits, strict=True) if each.resources]
    named = ((_label(versions[each.destination], each.action), found.amounts, found.currency) for each, found in usable)
    for label, amounts, currency in dict.fromkeys(named):
        if amounts is Amounts.DECLARED:
            if not terms.max_amount:
                why = f"each action through {label} moves money, and none is allowed. Renewing it can allow some"
                yield Flaw(Kind.NO_MONEY, why, "max_amount")
            elif currency and currency not in terms.max_amount:
                yield Flaw(Kind.LIMIT, f"{label} moves only {currency}, and none of that is allowed", "max_amount")
        elif amounts is Amounts.UNDECLARED and limits_nothing:
            cure = "Name the field with the amount in its settings, or use a grant with no limit on money"
            yield Flaw(Kind.LIMIT, f"{label} does not say how much money an action moves. {cure}", "max_amount")


def refuse(flaws: Iterable[Flaw]) -> None:
    """Raises `Invalid` for the first, if there is one."""
    for flaw in flaws:
        raise Invalid(f"can never apply: {flaw.why}", field=flaw.field)


def why_unmatched(version: DestinationVersion, pattern: str, action: str = "") -> str:
    """Blank unless no operation there, or none of that action, can have a resource that matches."""
    if pattern == ANYTHING:
        return ""
    label, start, quoted = version.destination.label, pattern.partition("*")[0], f"“{pattern[:100]}”"
    connector = destinations.action(version, action) if action else destinations.connector(version)
    match version.destination.kind:
        case "email" if not _ADDRESS.fullmatch(pattern):
            return f"{quoted} is not one address for {label}, nor a pattern such as *@acme.example"
        case "files" if "\\" in pattern or {"", ".", ".."} & set(pattern.split("/")):
            return f"{quoted} is not a path inside {label}, such as 2026/report.md or 2026/*"
        case "stripe" if not any(each.startswith(start[: len(each)]) for each in ("cus_", "guest")):
            return f"{quoted} is not the id of a customer at {label}, which starts with cus_"
        case _ if not connector.traits.names_resources:
            cure = "Name the field that says so in its settings, or allow * for anything"
            return f"{_label(version, action)} does not say whom an action is for. {cure}"
        case _ if "**" not in pattern and pattern.count("/") < len(parts := connector.resource_fields) - 1:
            cure = "A part that may be anything is written *"
            return f"{quoted} is not a whole {'/'.join(parts)} for {_label(version, action)}. {cure}"
        case _:
            return ""


def _label(version: DestinationVersion, action: str) -> str:
    is_named = action and isinstance(destinations.connector(version), NamedActions)
    return f"“{spoken(action)}” in {version.destination.label}" if is_named else version.destination.label
