"""Inserting and updating the ledger's rows: at once, or collected into one statement that holds a condition.

Code that writes through this module works either way. So a change is written once, whether it runs under row locks
or on a snapshot that was read without them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count
from typing import Any, NamedTuple, NoReturn

from django.db import DEFAULT_DB_ALIAS, connection, transaction
from django.db.models import Expression, JSONField, Model
from psycopg.types.json import Jsonb

from ledger import sql


class NeedsTransaction(Exception):
    """A query was made while a batch was open. It would have missed the batch's writes, and held no lock."""


class _Insert(NamedTuple):
    model: Any
    names: tuple[str, ...]
    rows: int


class _Update(NamedTuple):
    model: Any
    names: tuple[str, ...]
    added_to: tuple[str, ...]


class Batch:
    """Writes that have been made to instances in memory, and not yet to the database."""

    def __init__(self) -> None:
        self.new: list[Model] = []
        self.changed: defaultdict[Model, set[str]] = defaultdict(set)
        self.added: defaultdict[Model, Counter[str]] = defaultdict(Counter)
        self.callbacks: list[Callable[[], object]] = []

    def write(self, condition: str = "true", *values: object) -> bool:
        """One statement writes all of it, or nothing unless the SQL condition holds. New rows get no ids in memory."""
        parts: list[_Insert | _Update] = []
        groups: defaultdict[tuple[type[Model], tuple[str, ...]], list[Model]] = defaultdict(list)
        for row in self.new:
            groups[type(row), _given(row)].append(row)
        given = list(values)
        for (model, names), rows in groups.items():
            parts.append(_Insert(model, names, len(rows)))
            given += [value for row in rows for value in _values(row, names)]
        for row in {**self.changed, **self.added}:
            names, amounts = tuple(sorted(self.changed[row])), self.added[row]
            parts.append(_Update(type(row), names, tuple(amounts)))
            given += [*_values(row, names), *amounts.values(), row.pk]
        if parts and not sql.run(_statement(condition, len(values), *parts), *given):
            return False
        if self.callbacks:
            transaction.on_commit(self._call_back)
        return True

    def _call_back(self) -> None:
        for callback in self.callbacks:
            callback()


_open: ContextVar[Batch | None] = ContextVar("batch", default=None)


@contextmanager
def batched() -> Iterator[Batch]:
    """Collects the block's writes. Any query inside it raises `NeedsTransaction`."""
    token = _open.set(batch := Batch())
    try:
        with connection.execute_wrapper(_refuse):
            yield batch
    finally:
        _open.reset(token)


def insert(row: Model) -> None:
    if batch := _open.get():
        batch.new.append(row)
    else:
        names = _given(row)
        statement, filled_in = _insert_statement(type(row), names)
        (returned,) = sql.run(statement, *_values(row, names))
        vars(row).update(zip(filled_in, returned, strict=True))
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Model, /, **values: object) -> None:
    """Sets these fields of a stored row to these plain values."""
    before = dict(vars(row))
    for name, value in values.items():
        setattr(row, name, value)
    names = {_field(row, name).attname for name in values}
    if (batch := _open.get()) and any(row is each for each in batch.new):
        return  # it is inserted as it then stands
    if batch is None:
        (batch := Batch()).changed[row] = names
        batch.write()
    elif changed := {name for name in names if name not in before or before[name] != getattr(row, name)}:
        batch.changed[row] |= changed


def add(row: Model, name: str, amount: int) -> None:
    """Adds to a counter, whatever others have added since the row was read."""
    setattr(row, name, getattr(row, name) + amount)
    batch = _open.get() or Batch()
    batch.added[row][name] += amount
    if batch is not _open.get():
        batch.write()


def on_commit(callback: Callable[[], object]) -> None:
    if batch := _open.get():
        batch.callbacks.append(callback)
    else:
        transaction.on_commit(callback)


def _refuse(*_: object) -> NoReturn:
    raise NeedsTransaction


def _field(model: Any, name: str) -> Any:
    return model._meta.get_field(name)


def _given(row: Model) -> tuple[str, ...]:
    """The database fills in the rest: an automatic id, and its own defaults."""
    values, (names, with_default) = vars(row), _insertable(row._meta.model)
    left_out = [name for name in with_default if isinstance(values[name], Expression)]
    return tuple(name for name in names if name not in left_out) if left_out else names


@cache
def _insertable(model: Any) -> tuple[tuple[str, ...], list[str]]:
    fields = [field for field in model._meta.concrete_fields if not field.auto_created]
    return tuple(field.attname for field in fields), [field.attname for field in fields if field.has_db_default()]


def _values(row: Model, names: tuple[str, ...]) -> list[object]:
    values, as_json = vars(row), _json_fields(row._meta.model)
    return [Jsonb(values[name]) if name in as_json else values[name] for name in names]


@cache
def _json_fields(model: Any) -> set[str]:
    return {field.attname for field in model._meta.concrete_fields if isinstance(field, JSONField)}


@cache
def _insert_statement(model: Any, names: tuple[str, ...]) -> tuple[str, list[str]]:
    rest = [field.attname for field in model._meta.concrete_fields if field.attname not in names]
    into = f"{model._meta.db_table} ({_columns(model, names)})"
    return f"INSERT INTO {into} VALUES {_row(model, names, count(1))} RETURNING {_columns(model, rest)}", rest


@cache
def _statement(condition: str, values_in_condition: int, *parts: _Insert | _Update) -> str:
    numbers, clauses = count(values_in_condition + 1), [f"holds AS MATERIALIZED (SELECT WHERE {condition})"]
    for position, part in enumerate(parts):
        model, table = part.model, part.model._meta.db_table
        if isinstance(part, _Insert):
            rows = ", ".join(_row(model, part.names, numbers) for _ in range(part.rows))
            write = f"INSERT INTO {table} ({_columns(model, part.names)}) SELECT * FROM (VALUES {rows}) given WHERE"
        else:
            settings = [f"{_columns(model, [name])} = {_slot(model, name, numbers)}" for name in part.names]
            settings += [f"{name} = {name} + {_slot(model, name, numbers)}" for name in part.added_to]
            write = f"UPDATE {table} SET {', '.join(settings)} WHERE id = {_slot(model, 'id', numbers)} AND"
        clauses.append(f"write{position} AS ({write} EXISTS (TABLE holds))")
    return f"WITH {', '.join(clauses)} SELECT true FROM holds"


def _columns(model: Any, names: list[str] | tuple[str, ...]) -> str:
    return ", ".join(f'"{_field(model, name).column}"' for name in names)


def _row(model: Any, names: tuple[str, ...], numbers: Iterator[int]) -> str:
    return f"({', '.join(_slot(model, name, numbers) for name in names)})"


def _slot(model: Any, name: str, numbers: Iterator[int]) -> str:
    return f"${next(numbers)}::{_field(model, name).cast_db_type(connection)}"
