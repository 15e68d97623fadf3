"""Reads a statement. Every row that is not empty comes back, either as a payment or with the reason why it is none.

Whatever the file leaves open is a doubt, which a person settles with a choice. Nothing is compared while one remains.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum

from recovery.books.reader import amounts, dates, layout, rows, sheets
from recovery.books.reader.cells import Cell, Unreadable, shown
from recovery.books.reader.columns import Column, is_stripes_payments
from recovery.books.reader.rows import LeftOut, Row, Table
from recovery.books.reader.sheets import Line, Sheet


class Signs(StrEnum):
    PLUS_IN = "plus_in"
    PLUS_OUT = "plus_out"
    ONLY_IN = "only_in"  # as Stripe's list of payments, which holds no refunds
    ONLY_OUT = "only_out"


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What a person has settled. Whatever is left empty is worked out from the file."""

    encoding: str = ""
    sheet: str = ""
    header: int | None = None
    """The number of the row of headings, or 0 if there is none."""
    columns: Mapping[Column, int] | None = None
    date_order: str = ""
    decimal_mark: str = ""
    signs: Signs | None = None
    currency: str = ""
    """For rows that name none."""


@dataclass(kw_only=True)
class Reading:
    sheets: Sequence[str] = ()
    sheet: str = ""
    header: int = 0
    headings: Sequence[str] = ()
    columns: Mapping[Column, int] = field(default_factory=dict)
    signs: Signs = Signs.PLUS_IN
    rows: list[Row] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)
    """By the name of the choice, or the column, that would settle it."""

    @property
    def unreadable(self) -> list[LeftOut]:
        return [each for each in self.left_out if each.unreadable]


def read(content: bytes, choices: Choices) -> Reading:
    """Raises `Invalid` for a file that no choice could make readable."""
    try:
        book = sheets.load(content, choices.encoding)
    except sheets.UnclearEncoding as error:
        return Reading(doubts={"encoding": f"The file {error}."})
    reading = Reading(sheets=[each.name for each in book])
    sheet = _sheet(book, choices, reading)
    header = layout.header(sheet) if choices.header is None else _line(sheet, choices.header)
    reading.sheet, reading.header = sheet.name, header.number if header else choices.header or 0
    headings = header.cells if header else ()
    body = [line for line in sheet.lines if line.number > reading.header]
    reading.headings = _labels(headings, body)
    reading.columns = columns = layout.guess(headings, body) if choices.columns is None else choices.columns
    if Column.DATE not in columns:
        reading.doubts[Column.DATE] = "Choose the column with the date."
    if not columns.keys() & {Column.AMOUNT, Column.DEBIT, Column.CREDIT}:
        reading.doubts[Column.AMOUNT] = "Choose the column with the amount, or those with money out and money in."
    if reading.doubts.keys() & set(Column):
        return reading

    reading.left_out = [_above(line, columns) for line in sheet.lines if line.number < reading.header]
    payments = []
    for line in body:
        if why := rows.why_no_payment(line, headings, columns):
            reading.left_out.append(LeftOut.of(line, why))
        else:
            payments.append(line)
    _read_rows(payments, _table(sheet, headings, payments, choices, reading), reading)
    reading.left_out.sort(key=lambda each: each.number)
    if nameless := next((row for row in reading.rows if not row.money.currency), None):
        reading.doubts["currency"] = f"Row {nameless.number} does not say which currency it is in. Enter its code."
    if not reading.rows:
        reading.doubts["header"] = "No row could be read as a payment. Check the row of headings, and the columns."
    return reading


def _sheet(book: Sequence[Sheet], choices: Choices, reading: Reading) -> Sheet:
    if chosen := [sheet for sheet in book if sheet.name == choices.sheet]:
        return chosen[0]
    tables = [sheet for sheet in book if layout.has_payments(sheet)] or book
    if len(tables) > 1:
        names = ", ".join(f'"{sheet.name}"' for sheet in tables)
        reading.doubts["sheet"] = f"Several sheets could be the statement: {names}. Choose one."
    return next(filter(layout.named_header, tables), tables[0])


def _line(sheet: Sheet, number: int) -> Line | None:
    return next((line for line in sheet.lines if line.number == number), None)


def _labels(headings: Sequence[Cell], body: Sequence[Line]) -> list[str]:
    """A column without a heading is known by its first value."""
    named, first = Line(0, headings), body[0] if body else Line(0, ())
    width = max([len(headings), *(len(line.cells) for line in body)])
    return [shown(named.at(at), 60) or shown(first.at(at), 30) for at in range(width)]


def _above(line: Line, columns: Mapping[Column, int]) -> LeftOut:
    is_dated = dates.readings(line.at(columns[Column.DATE])) and not rows.why_no_payment(line, (), columns)
    if is_dated and any(map(amounts.readings, rows.money_cells(line, columns).values())):
        return LeftOut.of(line, "It looks like a payment, and is above the headings.", unreadable=True)
    return LeftOut.of(line, "It is above the headings.")


def _table(sheet: Sheet, headings: Sequence[Cell], lines: Sequence[Line], choices: Choices, reading: Reading) -> Table:
    columns = reading.columns
    order, mark = choices.date_order, choices.decimal_mark
    if not order:
        order, cell = dates.order_of(line.at(columns[Column.DATE]) for line in lines)
        if cell is not None:
            days = " or ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in dates.readings(cell).values()))
            reading.doubts["date_order"] = f"{_place(cell, lines)} could be {days}. Choose how dates are written."
    money = [each for line in lines for each in rows.money_cells(line, columns).items()]
    cells = list(dict.fromkeys(cell for _, cell in money))
    if not mark:
        mark, cell = amounts.decimal_mark(cells)
        if cell is not None:
            values = " or ".join(f"{each.value:f}" for each in amounts.readings(cell).values())
            reading.doubts["decimal_mark"] = f"{_place(cell, lines)} could be {values}. Choose the decimal mark."
    found = {cell: amount for cell in cells for amount in amounts.readings(cell).values()}
    reading.signs = choices.signs or _signs(list(found.values()), headings, reading)
    # A debit whose sign is not that of the other debits is money that came back.
    debits = Counter(found[cell].value.compare(0) for each, cell in money if each == Column.DEBIT and cell in found)
    widths = Counter(len(line.cells) for line in lines)
    usual = max(widths, key=lambda width: (widths[width], -width), default=0)
    # Some banks end each row with a delimiter that the headings lack. Only empty cells may stand there.
    spills = any(cell != "" for line in lines if len(line.cells) == usual for cell in line.cells[len(headings) :])
    return Table(
        headings=headings,
        columns=columns,
        delimiter=sheet.delimiter,
        width=len(headings) if headings and spills else max(len(headings), usual),
        date_order=order,
        decimal_mark=mark,
        currency=choices.currency,
        positive_is_incoming=reading.signs in (Signs.PLUS_IN, Signs.ONLY_IN),
        debits_are_negative=debits[Decimal(-1)] > debits[Decimal(1)],
    )


def _signs(found: Sequence[amounts.Amount], headings: Sequence[Cell], reading: Reading) -> Signs:
    if Column.AMOUNT not in reading.columns or Column.DIRECTION in reading.columns or not found:
        return Signs.PLUS_IN
    marks = {amount.incoming for amount in found}
    if any(amount.value < 0 for amount in found):
        return Signs.PLUS_IN
    if marks != {None}:  # where only credits are marked, the rest are debits
        return Signs.PLUS_OUT if marks == {True, None} else Signs.PLUS_IN
    if is_stripes_payments(headings):
        return Signs.ONLY_IN
    reading.doubts["signs"] = "No amount is negative, so the file does not show which way the money went. Choose it."
    return Signs.PLUS_IN


def _read_rows(lines: Sequence[Line], table: Table, reading: Reading) -> None:
    for line in lines:
        found = rows.read(line, table)
        if isinstance(found, Row):
            reading.rows.append(found)
        elif line is lines[-1] and _is_sum(line, table, reading.rows):
            reading.left_out.append(LeftOut.of(line, "It is the total of the rows above it."))
        else:
            reading.left_out.append(found)


def _is_sum(line: Line, table: Table, above: Sequence[Row]) -> bool:
    with suppress(Unreadable):
        total = sum(row.money.amount if row.incoming else -row.money.amount for row in above)
        return table.cell(line, Column.DATE) == "" and len(above) > 1 and rows.signed(line, table)[0] == total
    return False


def _place(cell: Cell, lines: Sequence[Line]) -> str:
    return f'"{shown(cell, 40)}" in row {next(line.number for line in lines if cell in line.cells)}'
