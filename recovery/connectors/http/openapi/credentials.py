"""What an API wants with every request: its keys, as the security schemes name them, and any header of its own."""

from collections import Counter
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from recovery.connectors.http.openapi.actions import IDEMPOTENCY_KEY, fixed_value, required_headers
from recovery.connectors.http.openapi.document import Document, Node, Unusable, mapping, prose, sequence, text

_MOST = 20


class Credential(BaseModel, frozen=True):
    kind: Literal["bearer", "header", "basic", "cookie", "query", "plain"]
    """`plain` is a header that is no secret, such as one that names a tenant."""
    name: str = "Authorization"
    description: str = ""
    default: str = ""
    is_usual: bool = False


def credentials(document: Document) -> list[Credential]:
    root = document.root
    given = mapping(root.get("securityDefinitions") or mapping(root.get("components")).get("securitySchemes"))
    schemes = {name: found for name, each in given.items() if (found := _scheme(document.follow_or_skip(each)))}
    # Each of these is one way to sign in, and may take several keys at once.
    ways = [
        [schemes[name] for name in mapping(way) if name in schemes]
        for node in (root, *(each.node for each in document.operations.values()))
        for way in sequence(node.get("security"))
    ]
    any_header = Credential(kind="header", description="As the service's manual gives it, such as: Bearer YOUR-KEY")
    every = list(schemes.values()) or [any_header]
    usual = min(filter(None, ways), key=_rank, default=None) or min(([each] for each in every), key=_rank)
    by_place = {(each.kind, each.name): each for each in reversed([*usual, *every])}
    keys = [each.model_copy(update={"is_usual": each in usual}) for each in by_place.values()]
    keys.sort(key=lambda each: (not each.is_usual, _rank([each])))
    taken = {each.name.lower() for each in keys}
    return [*keys[:_MOST], *[each for each in _common_headers(document) if each.name.lower() not in taken][:_MOST]]


def _scheme(node: Node) -> Credential | None:
    kind, said = text(node.get("type")), prose(node.get("description"), 300)
    how = text(node.get("scheme")).lower() if kind == "http" else kind
    if how in ("oauth2", "openIdConnect"):
        return Credential(kind="bearer", description="Capyweb does not renew it, so use one that lasts.")
    if how in ("bearer", "basic"):
        return Credential(kind=how, description=said)
    if how == "apiKey" and node.get("in") in ("header", "query", "cookie") and text(node.get("name")):
        return Credential(kind=node["in"], name=prose(node["name"], 100), description=said)
    return Credential(kind="header", description=said) if kind == "http" else None


def _rank(way: list[Credential]) -> tuple[int, bool, int]:
    """A token is better than a password, and a key in the address ends up in logs."""
    order = {"bearer": 0, "header": 0, "basic": 1, "cookie": 2, "query": 3}
    return max(order[each.kind] for each in way), way[0].name != "Authorization", -len(way)


def _common_headers(document: Document) -> list[Credential]:
    """Those that most operations require."""
    counts, found = Counter[str](), {}
    for operation in document.operations.values():
        with suppress(Unusable):
            for name, each in required_headers(document, operation).items():
                counts[name.lower()] += 1
                said, value = prose(each.get("description"), 300), fixed_value(document, each)
                found[name.lower()] = Credential(
                    kind="plain", name=name, description=said, default=value, is_usual=True
                )
    most = [name for name, count in counts.items() if 2 * count > len(document.operations)]
    return [found[name] for name in most if not IDEMPOTENCY_KEY.search(name)]
