"""Rows of a table that are no examples: totals, a second header, and a footnote."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ...method.data.warnings_and_limits import notify, some
from .numerals import Typed
from .tables import Table

_TOTAL = re.compile(r"\b(?:sub-?)?totals?\b|\bsum\b|summe\b|\bgesamt|ergebnis\b", re.IGNORECASE)
_SUBTOTAL = re.compile(r"(?:sub-?total|zwischensumme):?", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt:?|average:?|mean:?", re.IGNORECASE)
_FEWEST_ROWS = 10  # in fewer, any row may be the only one of its kind
_LAST_ROWS = 3
_NO_UNIT = ("-", "–", "—")


def without_totals(table: Table) -> Table:
    """Without the rows that sum up others, and are called a total, or have no text, or one number alone."""
    columns = list(table.readings.values())
    texts = [column for column in columns if not isinstance(column, Typed)]
    are_named = [column.spread(column.distinct.str.contains(_TOTAL)) for column in texts]
    are_blank = [column.missing for column in columns if not (column.mostly_numeric or column.is_empty)]
    totals, is_lone_sum = np.zeros((2, len(table.rows)), bool)
    is_lone_sum[-1] = len(columns) > 1 and sum(not column.missing[-1] for column in columns) == 1
    for suspects in (
        np.any(are_named, axis=0),
        np.all(are_blank, axis=0) if are_blank else totals,
        is_lone_sum,
    ):
        if suspects.any() and not totals.any():
            totals[_sums_among(table, np.flatnonzero(suspects))] = True
    if not totals.any():
        return table
    notify(table.path, f"row {some(table.rows[totals])} is the total of other rows, and is left out.")
    return table.select(~totals)


def _sums_among(table: Table, suspects: np.ndarray) -> np.ndarray:
    """Those that equal the sum of the group above, of the group below, or of all examples."""
    sums_some, sums_several = np.zeros((2, len(suspects)), bool)
    for name, column in table.readings.items():
        if column.mostly_numeric:
            values = np.nan_to_num(column.values(table.mark_shown(name)), posinf=0, neginf=0)
            stated = values[suspects]
            values[suspects] = 0
            for sums, terms in zip(_groups(values, suspects), _groups(values != 0, suspects), strict=True):
                agrees = np.isclose(stated, sums, rtol=1e-3, atol=0)
                sums_some |= agrees & (terms > 0)
                sums_several |= agrees & (terms > 1)
    if sums_several.mean() <= 1 / 3:  # chance: "Total" may be a category like any other
        return suspects[:0]
    follows_one = np.isin(suspects - 1, suspects[sums_some])  # as a region's total follows its last town's
    return suspects[sums_some | follows_one]


def _groups(values: np.ndarray, suspects: np.ndarray) -> list[np.ndarray]:
    running = np.cumsum(values)
    between = np.diff(running[suspects], prepend=0, append=running[-1])
    return [between[:-1], between[1:], running[-1]]


def check_rows(table: Table, label: str) -> None:
    """Refuse what looks like a total, but cannot be shown to be one."""
    if len(table.rows) < _FEWEST_ROWS:
        return
    rows = np.arange(len(table.rows))
    texts = {name: column for name, column in table.readings.items() if not isinstance(column, Typed)}
    for name, column in texts.items():
        if (subtotals := column.spread(column.distinct.str.fullmatch(_SUBTOTAL))).any():
            raise table.error(name, subtotals, "is in a row of totals that do not add up. Delete the row.")
    for row in rows[-_LAST_ROWS:]:
        named = [name for name, column in texts.items() if _SUMMARY.fullmatch(column.cells.iloc[row])]
        if any(_is_alone(table, name, row) for name in named) or _sums_the_rest(table, label, row):
            problem = "is in a row of totals. Delete the row or, if it holds data, move it up."
            raise table.error(next(iter(named), label), rows == row, problem)
    if not any(column.missing[0] for column in table.readings.values()):
        check_edge_row(table, 0, list(table.readings), known=lambda name: not _is_alone(table, name, 0))


def check_edge_row(table: Table, row: int, names: Sequence[str], known: Callable[[str], bool]) -> None:
    """Refuse a first row of units, or a last row (-1) with a note: no number, and nothing that is `known`."""
    columns = {name: table.readings[name] for name in names}
    filled = [name for name, column in columns.items() if not column.missing[row]]
    if len(table.rows) == 1 or any(columns[name].numeric[row] or known(name) for name in filled):
        return
    if row == 0:
        problem = "is in a row like a second header. Delete the row or, if it holds data, move it down."
        suspects = filled or [name for name, column in columns.items() if column.cells.iloc[0] in _NO_UNIT]
    else:
        problem = "is in a row like a footnote. Delete the row or, if it holds data, move it up."
        suspects = filled if len(filled) == 1 and len(names) > 2 else []
    if suspects:
        raise table.error(suspects[0], table.rows == table.rows[row], problem)


def _is_alone(table: Table, name: str, row: int) -> bool:
    cells = table.readings[name].cells
    return (cells == cells.iloc[row]).sum() == 1


def _sums_the_rest(table: Table, label: str, row: int) -> bool:
    """Whether each of its numbers is the sum of those above it, and one is far larger than any of them."""
    columns = [
        column
        for name, column in table.readings.items()
        if column.mostly_numeric and column.numeric[row] and name != label
    ]
    values = [column.values() for column in columns]
    are_sums = all(np.isclose(np.nansum(column[:row]), column[row], rtol=1e-3) for column in values)
    return are_sums and any(
        abs(column[row]) > 5 * np.abs(np.nan_to_num(column[:row])).max() for column in values
    )
