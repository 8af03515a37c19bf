"""Deciding, from the training rows, what each column of a table is."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .categories import in_order, spellings
from .columns import Column, TableInputs
from .numerals import Readings
from .ranges import usual_range
from .tables import Table
from .warnings_and_limits import notify, some

FEW = 20  # up to this many distinct values may be categories, however short the table
_INDEX_NAMES = ("index", "id", "row", "#", "level_0")
_ID_ENDING = re.compile(r"(?i:[ _.-](id|no|nr|index)\.?)$|[a-z]I[Dd]$")
_MOST_INPUT_VALUES = 250_000_000  # from one column that was not listed as categorical: 1 GB
_WITH_UNIT = r"\(?[-+]?[$€£¥]\s?[-+]?[\d.,\s]+\)?|[-+]?[\d.,\s]+\s?[%$€£¥]|\([\d.,]+\)|'[-+]?[\d.,]+"


def settle_columns(table: Table, label: str, training: np.ndarray, ignored: Sequence[str]) -> TableInputs:
    """A column's kind and number format are judged from all rows; all else only from `training`."""
    columns, unused = [], [label, *ignored]
    for name in table.readings:
        if name not in unused:
            column = _settled(table, name, training)
            if isinstance(column, Column):
                columns.append(column)
            else:
                notify(table.path, f"the column {name!r} {column}, and is left out.")
                unused.append(name)
    if not columns:
        raise ValueError(
            f"{table.path} has no column to learn from besides {some(unused)}. Separate the columns with "
            "commas, semicolons or tabs."
        )
    return TableInputs(columns, unused)


def _settled(table: Table, name: str, training: np.ndarray) -> Column | str:
    """The column, or why it is no input."""
    cells = table.readings[name]
    if name not in table.categorical:
        if cells.missing[training].all():
            return "has no value in the training part"
        if _is_an_index(table, name):
            return "is taken to number the rows"
        if cells.mostly_numeric:
            return _numeric(table, name, training)
        _check_categorical(table, name, cells)
    seen = set(spellings(table, name).iloc[pd.unique(cells.codes[training])])
    if len(seen) == 1:
        return f"is always {seen.pop()!r} in the training part"
    return Column(name, categories=in_order(seen - {""}))


def _numeric(table: Table, name: str, training: np.ndarray) -> Column | str:
    values = table.numbers(name, "Mend it, or list the column in categorical or ignore.")[training]
    values = values[~np.isnan(values)]
    low, high = usual_range(values)
    if low == high:
        return f"is always {low:g} in the training part"
    if _counts_up(table.readings[name]):
        notify(table.path, f"the column {name!r} counts up, but is used. If it numbers the rows, ignore it.")
    mean, deviation = float(values.mean()), float(values.std())
    return Column(name, mean, deviation, range=[low, high], decimal=table.mark_shown(name))


def _is_an_index(table: Table, name: str) -> bool:
    column = table.readings[name]
    if name.casefold() in _INDEX_NAMES:
        return column.is_unique
    if not (name in table.indices or (_ID_ENDING.search(name) and column.numeric.all())):
        return False
    return column.is_unique and not (column.values(".") % 1 > 0).any()


def _counts_up(column: Readings) -> bool:
    values = column.values(".")
    rises = (np.diff(values) > 0).all() and not (values % 1).any()
    return len(values) > FEW and bool(
        rises or (np.ptp(values) == len(values) - 1 and (np.diff(np.sort(values)) == 1).all())
    )


def _check_categorical(table: Table, name: str, column: Readings) -> None:
    remedy = "or list the column in categorical or ignore."
    distinct = column.distinct
    if (with_unit := column.spread(distinct.str.fullmatch(_WITH_UNIT))).mean() > 0.5:
        raise table.error(name, with_unit, f"is a number with a sign or unit. Save plain numbers, {remedy}")
    if column.cells[column.numeric].nunique() > FEW:
        raise table.error(
            name, ~column.numeric & ~column.missing, f"is not a plain number. Mend it, {remedy}"
        )
    if len(distinct) > max(FEW, len(column.cells) // 2):
        problem = f"is text, and most rows have their own, as names do. Make it a number, {remedy}"
        raise table.error(name, ~column.numeric & ~column.missing, problem)
    if len(distinct) * len(column.cells) > _MOST_INPUT_VALUES:
        problem = (
            f"is one of {len(distinct):,} values, too many for an input each. Merge the rare ones, {remedy}"
        )
        raise table.error(name, ~column.missing, problem)
    if distinct.str.match("[0-9]").sum() > FEW:
        problem = f"looks like a date or a measurement. Make it a plain number, {remedy}"
        raise table.error(name, column.spread(distinct.str.match("[0-9]")) & ~column.numeric, problem)
