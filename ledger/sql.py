"""Hand-written SQL, for the few statements that run for every call.

The ORM takes several times as long to build a query as PostgreSQL takes to run it. Everything else uses the ORM.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from operator import length_hint
from typing import Any, Generic, Self, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model
from django.db.models.base import ModelState

M = TypeVar("M", bound=Model)
_LARGE = 100_000  # bytes
_SMALL = 2000  # bytes as stored


def run(statement: str, *values: Any) -> list[Any]:
    """Returns the rows, as tuples. The statement names its values $1, $2 and so on."""
    connection = connections[DEFAULT_DB_ALIAS]
    connection.ensure_connection()
    with connection.wrap_database_errors:
        cursor = _cursor(connection.connection, statement)
    wrap = connection.make_debug_cursor if connection.queries_logged else connection.make_cursor
    wrap(cursor).execute(statement, values)  # type: ignore[arg-type]
    rows = [] if cursor.rownumber is None else cursor.fetchall()
    # A cursor holds on to its last result and values, either of which may be a message of megabytes.
    if cursor.pgresult:
        cursor.pgresult.clear()
    if sum(map(length_hint, values)) > _LARGE:
        del connection.connection.cursors[statement]
    return rows


def new(model: type[M], /, **values: Any) -> M:
    """As `model(**values)`, in a tenth of the time. A field whose default is a function must be given."""
    row, state = model.__new__(model), ModelState()
    state.fields_cache = {}
    for name in _foreign_keys(model).intersection(values):
        related = state.fields_cache[name] = values.pop(name)
        values[f"{name}_id"] = related and related.pk
    vars(row).update(_defaults(model), **values, _state=state)
    return row


@cache
def _foreign_keys(model: Any) -> set[str]:
    return {field.name for field in model._meta.concrete_fields if field.is_relation}


@cache
def columns_of(model: Any) -> dict[str, str]:
    """The attribute that holds each field's stored value, such as `task_id`, under both of the field's names."""
    return {name: field.attname for field in model._meta.concrete_fields for name in (field.name, field.attname)}


@cache
def _defaults(model: Any) -> dict[str, Any]:
    constant = [field for field in model._meta.concrete_fields if not (field.has_default() and callable(field.default))]
    return {field.attname: field.get_default() for field in constant}


class _Prepared(psycopg.RawCursor[Any]):
    """Django's cursors write the values into the text, so PostgreSQL could never keep a plan."""

    def execute(self, query: Any, params: Any = None, **_: Any) -> Self:
        return super().execute(query, params, prepare=True, binary=True)


def _cursor(connection: psycopg.Connection, statement: str) -> _Prepared:
    """One is kept for each statement, because it remembers how to convert that statement's columns."""
    kept = vars(connection).setdefault("cursors", {})
    if statement not in kept:
        kept[statement] = _Prepared(connection)
    return kept[statement]  # type: ignore[no-any-return]


class Columns(Generic[M]):
    """A model's columns. Format it into a SELECT, and `take` the instance from each row."""

    def __init__(
        self,
        model: type[M],
        alias: str,
        *,
        without: Collection[str] = (),
        only_if_small: str = "",
        instead: Mapping[str, str] = {},
    ) -> None:
        """`instead` has an SQL expression to take the place of a field's column.

        The field `only_if_small`, which is never null, is deferred if it is large. It is for what a process caches.
        """
        fields = [field for field in model._meta.concrete_fields if field.name not in without]
        self._model, self._names, self._deferrable = model, [field.attname for field in fields], only_if_small
        columns = {field.name: instead.get(field.name, f'"{alias}"."{field.column}"') for field in fields}
        if column := columns.get(only_if_small):
            columns[only_if_small] = f"CASE WHEN pg_column_size({column}) < {_SMALL} THEN {column} END"
        self._text = ", ".join(columns.values())

    def __str__(self) -> str:
        return self._text

    def take(self, row: Iterator[Any]) -> M:
        """Consumes its own columns, and leaves the rest of the row."""
        found = self.take_if_joined(row)
        assert found
        return found

    def take_if_joined(self, row: Iterator[Any]) -> M | None:
        """None where an outer join found nothing."""
        values = dict(zip(self._names, row, strict=False))
        if values[self._names[0]] is None:
            return None
        if self._deferrable and values[self._deferrable] is None:
            del values[self._deferrable]
        # As unpickling does it. Nothing listens to the constructor's signals.
        instance, state = self._model.__new__(self._model), ModelState()
        state.adding, state.db = False, DEFAULT_DB_ALIAS
        vars(instance).update(values, _state=state)
        return instance

    def all(self, statement: str, *values: object) -> list[M]:
        return [self.take(iter(row)) for row in run(statement, *values)]

    def one(self, statement: str, *values: object) -> M:
        for found in self.all(statement, *values):
            return found
        raise self._model.DoesNotExist  # type: ignore[attr-defined]
