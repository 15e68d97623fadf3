"""Finds the table in a sheet: its headings, and what its columns are for."""

from collections.abc import Callable, Sequence

from recovery.books.reader import amounts, columns, dates
from recovery.books.reader.cells import Cell, words
from recovery.books.reader.columns import Column
from recovery.books.reader.sheets import Line, Sheet

_SEARCHED = 200
_MONEY = {Column.AMOUNT, Column.DEBIT, Column.CREDIT}
INCOMING = dict.fromkeys(("credit", "cr", "c", "crdt", "in", "bij", "haben", "h", "deposit"), True)
INCOMING |= dict.fromkeys(("debit", "dr", "d", "db", "dbit", "out", "af", "soll", "s", "withdrawal"), False)


def named_header(sheet: Sheet) -> Line | None:
    """The row with the most known headings, if a date and an amount are among them. A summary above it has fewer."""
    named = [(columns.by_name(line.cells), line) for line in sheet.lines[:_SEARCHED]]
    headers = [(len(found), line) for found, line in named if Column.DATE in found and _MONEY & found.keys()]
    return max(headers, key=lambda each: each[0])[1] if headers else None


def header(sheet: Sheet) -> Line | None:
    """Where the names are unknown, it is the row above the first payment, if that is about as wide."""
    if named := named_header(sheet):
        return named
    above = None
    for line in sheet.lines[:_SEARCHED]:
        if is_like_a_payment(line):
            return above if above and _filled(above) >= max(2, _filled(line) - 1) else None
        above = line
    return sheet.lines[0]


def has_payments(sheet: Sheet) -> bool:
    return any(map(is_like_a_payment, sheet.lines[:_SEARCHED]))


def is_like_a_payment(line: Line) -> bool:
    days = [cell for cell in line.cells if dates.readings(cell)]
    return bool(days) and any(amounts.readings(cell) for cell in line.cells if cell is not days[0])


def guess(headings: Sequence[Cell], body: Sequence[Line]) -> dict[Column, int]:
    """Leaves out a purpose that two columns with different values could have, so that a person is asked."""
    sample = [line for line in body[:_SEARCHED] if is_like_a_payment(line)] or body[:_SEARCHED]
    named = columns.by_name(headings)
    found = {
        column: positions[0]
        for column, positions in named.items()
        if all(line.at(each) == line.at(positions[0]) for each in positions for line in sample)
    }
    if Column.DEBIT in found and Column.CREDIT in found and Column.AMOUNT in found:
        del found[Column.AMOUNT]  # which may have no sign
    elif Column.AMOUNT in named:
        found = {column: at for column, at in found.items() if column not in (Column.DEBIT, Column.CREDIT)}

    def holding(test: Callable[[Cell], object]) -> list[int]:
        free = (at for at in range(max((len(line.cells) for line in sample), default=0)) if at not in found.values())
        return [at for at in free if all(test(line.at(at)) for line in sample)]

    found.pop(Column.DIRECTION, None)  # "Type" is one only if its values are
    if Column.AMOUNT in found and (directions := holding(lambda cell: words(cell) in INCOMING)):
        found[Column.DIRECTION] = directions[0]
    elif Column.AMOUNT in found and (stated := named.get(Column.DIRECTION)):
        unsigned = not any("-" in str(line.at(found[Column.AMOUNT])) for line in sample)
        if unsigned and any(words(line.at(stated[0])) in INCOMING for line in sample):
            found[Column.DIRECTION] = stated[0]
    if Column.DATE not in named and (days := holding(dates.readings)):
        found[Column.DATE] = days[0]
    if not _MONEY & named.keys() and len(numbers := holding(amounts.readings)) == 1:
        found[Column.AMOUNT] = numbers[0]
    if (
        Column.CURRENCY not in named
        and len(codes := holding(lambda cell: words(cell).upper() in amounts.CURRENCIES)) == 1
    ):
        found[Column.CURRENCY] = codes[0]
    if Column.DESCRIPTION not in named and (texts := holding(lambda cell: words(cell) and not _is_figure(cell))):
        found[Column.DESCRIPTION] = max(texts, key=lambda at: sum(len(str(line.at(at))) for line in sample))
    return found


def _is_figure(cell: Cell) -> bool:
    return bool(dates.readings(cell) or amounts.readings(cell))


def _filled(line: Line) -> int:
    return sum(cell != "" for cell in line.cells)
