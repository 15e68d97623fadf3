"""The list of destinations, or of models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from django.urls import reverse

from ledger.models.services import Service


@dataclass(frozen=True)
class Row:
    service: Service
    held: int
    """How much unfinished work it has, if it is not on."""
    details: Mapping[str, object]

    @property
    def urls(self) -> dict[str, str]:
        noun, args = self.service.noun, [self.service.name]
        routes = {"manage": noun, "test": f"test-{noun}", "change": f"change-{noun}"}
        return {purpose: reverse(route, args=args) for purpose, route in routes.items()}

    @property
    def is_folded_away(self) -> bool:
        return self.service.is_archived and not self.held


def of(rows: Iterable[Row]) -> dict[str, object]:
    """An archived one stays in sight for as long as work waits for it."""
    ordered = sorted(rows, key=lambda row: row.service.label.casefold())
    return {
        "listed": [row for row in ordered if not row.is_folded_away],
        "archived": [row for row in ordered if row.is_folded_away],
    }
