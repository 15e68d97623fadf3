"""Statements whose SQL is written once, and planned once for each connection.

To build and to plan a statement takes several times as long as to run it. That matters only for those that run for
every operation, turn or sweep, so everything else uses the ORM as it is. No answer is ever kept.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, Generic, TypeVar, TypeVarTuple

import psycopg
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections
from django.db.backends.utils import CursorWrapper
from django.db.models import BooleanField, Expression, Field, Func, Model, QuerySet
from django.db.models.expressions import DatabaseDefault
from django.db.models.query import get_related_populators
from django.db.transaction import TransactionManagementError

Arguments = TypeVarTuple("Arguments")
Row = TypeVar("Row")


class compiled(Generic[*Arguments, Row]):
    """Decorates a function that returns a QuerySet. Calling the result runs the query, and returns a list.

    The function itself runs only once, on placeholders. So it may do nothing with its arguments but compare columns
    with them, and must read nothing else that changes. Pass plain values, such as ids and times, and never None.
    The QuerySet gives a model's rows or a `values_list`, which must be flat if it has one column.
    """

    def __init__(self, build: Callable[[*Arguments], QuerySet[Any, Row]]) -> None:
        self._build: Callable[..., QuerySet[Any, Row]] = build

    def __call__(self, *arguments: *Arguments) -> list[Row]:
        if None in arguments:
            raise ValueError("In SQL, nothing is equal to None.")
        return self._select.run(arguments)

    def first(self, *arguments: *Arguments) -> Row | None:
        """It adds no LIMIT, so slice a query that can have many rows."""
        return next(iter(self(*arguments)), None)

    def get(self, *arguments: *Arguments) -> Row:
        for row in self(*arguments):
            return row
        raise self._select.model.DoesNotExist(f"{self._select.model.__name__} matching query does not exist.")

    @cached_property
    def _select(self) -> "_Select":
        positions = range(len(inspect.signature(self._build).parameters))
        return _Select(self._build(*map(_Placeholder, positions)))


class Among(Func):
    """The condition `column__in=values`, for a list that is an argument of a compiled query."""

    template, arg_joiner, output_field = "%(expressions)s)", " = ANY(", BooleanField()

    def __init__(self, column: str, values: list[Any]) -> None:
        super().__init__(column, values)


def insert(row: Model) -> None:
    """Adds a row of plain values, with an automatic id, and reads back what the database fills in."""
    left_out = [name for name, value in vars(row).items() if isinstance(value, DatabaseDefault)]
    sql, fields = _insert_statement(type(row), *left_out)
    with executed(sql, _values(row, fields)) as cursor:
        vars(row).update(zip((column.name for column in cursor.description), cursor.fetchone(), strict=True))
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Model, /, **values: object) -> None:
    """Sets these fields to these plain values, and saves them."""
    for name, value in values.items():
        setattr(row, name, value)
    save(row, *values)


def save(row: Model, *names: str) -> None:
    """Saves these fields of a stored row, or else all. They hold plain values."""
    names = names or tuple(field.name for field in row._meta.concrete_fields if not field.primary_key)
    sql, fields = _update_statement(type(row), *names)
    with executed(sql, _values(row, fields)) as cursor:
        if cursor.rowcount != 1:
            raise DatabaseError(f"The {type(row).__name__} to update does not exist.")


@cache
def _insert_statement(model: Any, *left_out: str) -> tuple[str, list[Any]]:
    fields = [each for each in model._meta.concrete_fields if not (each.auto_created or each.attname in left_out)]
    columns, slots = ", ".join(f'"{field.column}"' for field in fields), ", ".join(["%s"] * len(fields))
    filled_in = ", ".join(f'"{field.column}"' for field in model._meta.concrete_fields if field not in fields)
    return f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES ({slots}) RETURNING {filled_in}', fields


@cache
def _update_statement(model: Any, *names: str) -> tuple[str, list[Any]]:
    fields, key = [model._meta.get_field(name) for name in names], model._meta.pk
    assignments = ", ".join(f'"{field.column}" = %s' for field in fields)
    return f'UPDATE "{model._meta.db_table}" SET {assignments} WHERE "{key.column}" = %s', [*fields, key]


def _values(row: Model, fields: Sequence[Any]) -> list[Any]:
    connection = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(getattr(row, field.attname), connection) for field in fields]


class _Placeholder(Expression):
    def __init__(self, position: int) -> None:
        super().__init__(output_field=Field())
        self.position = position

    def as_sql(self, compiler: object, connection: object) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)


class _Select:
    """What Django's compiler makes of a QuerySet: its SQL, and the way from its columns to a row."""

    def __init__(self, rows: Any) -> None:
        self.model, self._locks = rows.model, rows.query.select_for_update
        self._compiler = compiler = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        self._sql, self._parameters = compiler.as_sql()
        columns = [column for column, *_ in compiler.select]
        self._converters = compiler.get_converters(columns)
        if rows.query.selected:
            self._make: Callable[[Sequence[Any]], Any] = tuple if len(columns) > 1 else lambda values: values[0]
        elif rows.query.annotation_select or rows._prefetch_related_lookups:
            raise TypeError("A compiled query can neither annotate nor prefetch a model's rows.")
        else:
            self._make = self._instance
            self._names = [columns[index].target.attname for index in compiler.klass_info["select_fields"]]
            layout = compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS
            self._related = get_related_populators(*layout)  # type: ignore[call-arg]  # the stubs are for Django 6

    def run(self, arguments: Sequence[object]) -> list[Any]:
        if self._locks and connections[DEFAULT_DB_ALIAS].get_autocommit():
            raise TransactionManagementError("A row can be locked only inside a transaction.")
        values = [arguments[each.position] if isinstance(each, _Placeholder) else each for each in self._parameters]
        with executed(self._sql, values) as cursor:
            return list(map(self._make, self._compiler.apply_converters(cursor.fetchall(), self._converters)))

    def _instance(self, values: Sequence[Any]) -> Any:
        instance = self.model.from_db(DEFAULT_DB_ALIAS, self._names, values[: len(self._names)])
        for related in self._related:
            related.populate(values, instance)
        return instance


def first_row(sql: str, values: Sequence[Any]) -> Any:
    """A tuple, or None. Outside a transaction, this is one round trip and one commit."""
    with executed(sql, values) as cursor:
        return cursor.fetchone()


@contextmanager
def executed(sql: str, values: Sequence[Any]) -> Iterator[CursorWrapper]:
    """For SQL that is written by hand, and runs often."""
    connection = connections[DEFAULT_DB_ALIAS]
    with connection.cursor() as cursor:
        # Django's own puts the values into the text, and so PostgreSQL would meet a new statement each time.
        cursor.cursor = psycopg.Cursor(connection.connection)
        cursor.execute(sql, values)
        yield cursor
