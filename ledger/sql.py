"""Hand-written SQL, for the few statements that run for every call.

The ORM takes several times as long to build a query as PostgreSQL takes to run it. Everything else uses the ORM.
"""

import json
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import JSONField, Model

M = TypeVar("M", bound=Model)


def run(statement: str, *values: Any) -> list[Any]:
    """Returns the rows, as tuples. The statement names its values $1, $2 and so on."""
    connection = connections[DEFAULT_DB_ALIAS]
    with connection.cursor() as cursor:
        # Django's own cursor writes the values into the text, so PostgreSQL could never keep a plan.
        cursor.cursor = psycopg.RawCursor(connection.connection)
        cursor.execute(statement, values)
        return [] if cursor.rownumber is None else cursor.fetchall()


class Columns(Generic[M]):
    """A model's columns. Format it into a SELECT, and `take` the instance from each row."""

    def __init__(self, model: type[M], alias: str, *, without: Collection[str] = ()) -> None:
        fields = [field for field in model._meta.concrete_fields if field.name not in without]
        self._model, self._names = model, [field.attname for field in fields]
        self._json = [position for position, field in enumerate(fields) if isinstance(field, JSONField)]
        self._text = ", ".join(f'"{alias}"."{field.column}"' for field in fields)

    def __str__(self) -> str:
        return self._text

    def take(self, row: Iterator[Any]) -> M:
        """Consumes its own columns, and leaves the rest of the row."""
        found = self.take_if_joined(row)
        assert found
        return found

    def take_if_joined(self, row: Iterator[Any]) -> M | None:
        """None where an outer join found nothing."""
        values = list(islice(row, len(self._names)))
        if values[0] is None:
            return None
        for position in self._json:
            values[position] = json.loads(values[position])
        return self._model.from_db(DEFAULT_DB_ALIAS, self._names, values)

    def all(self, statement: str, *values: object) -> list[M]:
        return [self.take(iter(row)) for row in run(statement, *values)]

    def one(self, statement: str, *values: object) -> M:
        for found in self.all(statement, *values):
            return found
        raise self._model.DoesNotExist  # type: ignore[attr-defined]
