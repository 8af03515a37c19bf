"""Rows of a table that are no cases: totals below them, and a second header above."""

import re

import numpy as np

from .numerals import Numbers
from .tables import Table

_SUMMARY = re.compile(r"(grand |sub-?)?totals?:?|sum(me)?:?|gesamt:?|average:?|mean:?", re.IGNORECASE)
_FEWEST_ROWS = 10  # in fewer, any row may be the only one of its kind
_LAST_ROWS = 3


def check_rows(table: Table, label: str) -> None:
    if len(table.rows) < _FEWEST_ROWS:
        return
    rows = np.arange(len(table.rows))
    texts = {name: column.cells for name, column in table.readings.items() if not isinstance(column, Numbers)}
    for row in rows[-_LAST_ROWS:]:
        named = [name for name, cells in texts.items() if _SUMMARY.fullmatch(cells.iloc[row])]
        if any(_is_alone(table, name, row) for name in named) or _sums_the_rest(table, label, row):
            problem = "is in a row of totals. Delete the row or, if it is a case, move it up."
            raise table.error(next(iter(named), label), rows == row, problem)
    has_number = any(column.numeric[0] for column in table.readings.values())
    if not has_number and all(_is_alone(table, name, 0) for name in table.readings):
        problem = "is in a row like a second header. Delete the row or, if it is a case, move it down."
        raise table.error(label, rows == 0, problem)


def _is_alone(table: Table, name: str, row: int) -> bool:
    cells = table.readings[name].cells
    return (cells == cells.iloc[row]).sum() == 1


def _sums_the_rest(table: Table, label: str, row: int) -> bool:
    """Whether each of its numbers is the sum of those above it, and one is far larger than any of them."""
    columns = [
        own
        for name, own in table.readings.items()
        if own.mostly_numeric and own.numeric[row] and name != label
    ]
    values = [own.values() for own in columns]
    are_sums = all(np.isclose(np.nansum(own[:row]), own[row], rtol=1e-3) for own in values)
    return are_sums and any(abs(own[row]) > 5 * np.abs(np.nan_to_num(own[:row])).max() for own in values)
