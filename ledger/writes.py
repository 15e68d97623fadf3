"""Inserting and updating the ledger's rows: at once, or collected into one statement that holds a condition.

Code that writes through this module works either way. So a change is written once, whether it runs under row locks
or on a snapshot that was read without them.
"""

from collections import defaultdict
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


class Condition(NamedTuple):
    """A call of an SQL function that says whether a batch may be written."""

    function: str
    values: tuple[object, ...]


class _Insert(NamedTuple):
    model: Any
    names: tuple[str, ...]
    rows: int
    refers: tuple[tuple[str, int], ...]
    """Foreign keys to rows that the same statement inserts, each with the position of that part."""


class _Update(NamedTuple):
    model: Any
    names: tuple[str, ...]
    added_to: tuple[str, ...]


class _Changed(NamedTuple):
    row: Model
    names: set[str]
    added: dict[str, int]


class Batch:
    """Writes that have been made to instances in memory, and not yet to the database."""

    def __init__(self) -> None:
        # By `id(row)`: a new row may have no key yet, and hashing a model is slow.
        self.new: dict[int, Model] = {}
        self.changed: dict[int, _Changed] = {}
        self.callbacks: list[Callable[[], object]] = []
        self.xmin = ""
        """That of the rows, once they are written."""

    def writes_to(self, row: Model) -> bool:
        return id(row) in self.new or id(row) in self.changed

    def changes_to(self, row: Model) -> _Changed:
        if id(row) not in self.changed:
            self.changed[id(row)] = _Changed(row, set(), {})
        return self.changed[id(row)]

    def write(self, condition: str = "true", *values: object) -> bool:
        """One statement writes all of it, or nothing unless the SQL condition holds.

        A new row gets its automatic id, unless the batch has several like it.
        """
        parts: list[_Insert | _Update] = []
        groups: defaultdict[tuple[type[Model], tuple[str, ...]], list[Model]] = defaultdict(list)
        for row in self.new.values():
            groups[type(row), _given(row)].append(row)
        given = list(values)
        numbered: dict[int, Model] = {}  # by the position of their parts
        for (model, names), rows in groups.items():
            parts.append(part := _Insert(model, names, len(rows), _references(rows, numbered)))
            for row in rows:
                given += _values(row, names)
            if _returns_id(part):
                numbered[len(parts) - 1] = rows[0]
        for row, changed, amounts in self.changed.values():
            parts.append(_Update(type(row), names := tuple(sorted(changed)), tuple(amounts)))
            given += [*_values(row, names), *amounts.values(), row.pk]
        if parts:
            if not (written := sql.run(_statement(condition, len(values), *parts), *given)):
                return False
            self.xmin, *ids = written[0]
            for row, number in zip(numbered.values(), ids, strict=True):
                row.pk = number
        if self.callbacks:
            transaction.on_commit(self._call_back)
        return True

    def _call_back(self) -> None:
        for callback in self.callbacks:
            callback()


_UNREAD = object()
_open: ContextVar[Batch | None] = ContextVar("batch", default=None)


@contextmanager
def batched(earlier: Batch | None = None) -> Iterator[Batch]:
    """Collects the block's writes, after any earlier ones. Any query inside it raises `NeedsTransaction`."""
    token = _open.set(batch := earlier or Batch())
    try:
        with connection.execute_wrapper(_refuse):
            yield batch
    finally:
        _open.reset(token)


def insert(row: Model) -> None:
    if batch := _open.get():
        batch.new[id(row)] = row
    else:
        names = _given(row)
        statement, filled_in = _insert_statement(type(row), names)
        (returned,) = sql.run(statement, *_values(row, names))
        vars(row).update(zip(filled_in, returned, strict=True))
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Model, /, **values: object) -> None:
    """Sets these fields of a stored row to these plain values."""
    batch, stored, columns, changed = _open.get(), vars(row), sql.columns_of(type(row)), []
    for name, value in values.items():
        before = stored.get(column := columns[name], _UNREAD)
        setattr(row, name, value)
        if batch is None or stored[column] != before:
            changed.append(column)
    if batch is None:
        (batch := Batch()).changes_to(row).names.update(changed)
        batch.write()
    elif changed and id(row) not in batch.new:  # a new row is inserted as it then stands
        batch.changes_to(row).names.update(changed)


def add(row: Model, name: str, amount: int) -> None:
    """Adds to a counter, whatever others have added since the row was read."""
    setattr(row, name, getattr(row, name) + amount)
    batch = _open.get() or Batch()
    added = batch.changes_to(row).added
    added[name] = added.get(name, 0) + amount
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


def _references(rows: list[Model], numbered: dict[int, Model]) -> tuple[tuple[str, int], ...]:
    """Raises `NeedsTransaction` for a reference to a row whose id the statement would not have."""
    found = []
    for row in rows:
        for name, other in row._state.fields_cache.items():
            if other is not None and vars(other).get("id", 0) is None:
                position = next((position for position, each in numbered.items() if each is other), None)
                if position is None or len(rows) > 1:
                    raise NeedsTransaction
                found.append((_field(row, name).attname, position))
    return tuple(found)


def _returns_id(part: _Insert | _Update) -> bool:
    return isinstance(part, _Insert) and part.rows == 1 and part.model._meta.auto_field is not None


def _given(row: Model) -> tuple[str, ...]:
    """The database fills in the rest: an automatic id, and its own defaults."""
    values, (_, with_default) = vars(row), _insertable(type(row))
    return _all_but(type(row), *[name for name in with_default if isinstance(values[name], Expression)])


@cache
def _all_but(model: Any, *left_out: str) -> tuple[str, ...]:
    return tuple(name for name in _insertable(model)[0] if name not in left_out)


@cache
def _insertable(model: Any) -> tuple[tuple[str, ...], list[str]]:
    fields = [field for field in model._meta.concrete_fields if not field.auto_created]
    return tuple(field.attname for field in fields), [field.attname for field in fields if field.has_db_default()]


def _values(row: Model, names: tuple[str, ...]) -> list[object]:
    values = list(map(vars(row).__getitem__, names))
    for position in _json_among(type(row), names):
        values[position] = Jsonb(values[position])
    return values


@cache
def _json_among(model: Any, names: tuple[str, ...]) -> list[int]:
    return [position for position, name in enumerate(names) if isinstance(_field(model, name), JSONField)]


@cache
def _insert_statement(model: Any, names: tuple[str, ...]) -> tuple[str, list[str]]:
    rest = [field.attname for field in model._meta.concrete_fields if field.attname not in names]
    into = f"{model._meta.db_table} ({_columns(model, names)})"
    return f"INSERT INTO {into} VALUES {_row(model, names, count(1))} RETURNING {_columns(model, rest)}", rest


@cache
def _statement(condition: str, values_in_condition: int, *parts: _Insert | _Update) -> str:
    numbers, clauses = count(values_in_condition + 1), [f"holds AS MATERIALIZED (SELECT WHERE {condition})"]
    returned = ["pg_current_xact_id()::xid::text"]
    for position, part in enumerate(parts):
        model, table = part.model, part.model._meta.db_table
        if isinstance(part, _Insert):
            rows = ", ".join(_row(model, part.names, numbers) for _ in range(part.rows))
            ids = {name: f"(TABLE write{other})" for name, other in part.refers}
            chosen = ", ".join(ids.get(name, f"column{number}") for number, name in enumerate(part.names, 1))
            write = (
                f"INSERT INTO {table} ({_columns(model, part.names)}) SELECT {chosen} FROM (VALUES {rows}) given WHERE"
            )
        else:
            settings = [f"{_columns(model, [name])} = {_slot(model, name, numbers)}" for name in part.names]
            settings += [f"{name} = {name} + {_slot(model, name, numbers)}" for name in part.added_to]
            write = f"UPDATE {table} SET {', '.join(settings)} WHERE id = {_slot(model, 'id', numbers)} AND"
        clauses.append(f"write{position} AS ({write} EXISTS (TABLE holds){' RETURNING id' * _returns_id(part)})")
        returned += [f"(TABLE write{position})"] * _returns_id(part)
    return f"WITH {', '.join(clauses)} SELECT {', '.join(returned)} FROM holds"


def _columns(model: Any, names: list[str] | tuple[str, ...]) -> str:
    return ", ".join(f'"{_field(model, name).column}"' for name in names)


def _row(model: Any, names: tuple[str, ...], numbers: Iterator[int]) -> str:
    return f"({', '.join(_slot(model, name, numbers) for name in names)})"


def _slot(model: Any, name: str, numbers: Iterator[int]) -> str:
    return f"${next(numbers)}::{_field(model, name).cast_db_type(connection)}"
