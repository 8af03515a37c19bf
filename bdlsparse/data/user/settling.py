"""Deciding, from the training rows, what each column of a table is."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from . import dates
from .categories import in_order, spellings
from .columns import Column, TableInputs
from .numerals import Readings
from .ranges import usual_range
from .table_sources import IN_MEMORY
from .tables import Table
from .warnings_and_limits import all_problems, notify, some

FEW = 20  # up to this many distinct values may be categories, however short the table
# Among more than a few categories, one is rare if it has fewer rows than this, or than one in so many.
LEAST_ROWS, MOST_CATEGORIES = 5, 1_000
_INDEX_NAMES = ("index", "id", "row", "#", "level_0")
_ID_ENDING = re.compile(r"(?i:[ _.-](id|no|nr|index)\.?)$|[a-z]I[Dd]$")
_WITH_UNIT = r"\(?[-+]?[$€£¥]\s?[-+]?[\d.,\s]+\)?|[-+]?[\d.,\s]+\s?[%$€£¥]|\([\d.,]+\)|'[-+]?[\d.,]+"


def settle_columns(
    table: Table, label: str | None, training: np.ndarray, ignored: Sequence[str]
) -> TableInputs:
    """A column's kind and number format are judged from all rows; all else only from `training`."""
    columns: list[Column] = []
    unused = [*ignored] if label is None else [label, *ignored]
    with all_problems() as gather:
        for name in [name for name in table.readings if name not in unused]:
            with gather():
                settled = _settled(table, name, training)
                if isinstance(settled, str):
                    notify(table.path, f"the column {name!r} {settled}, and is left out.")
                    unused.append(name)
                else:
                    columns += settled
    if not columns:
        advice = "Separate the columns with commas, semicolons or tabs."
        raise ValueError(
            f"{table.path} has no column to learn from besides {some(unused)}. "
            + ("Add one that varies." if table.path == IN_MEMORY else advice)
        )
    return TableInputs(columns, unused)


def _settled(table: Table, name: str, training: np.ndarray) -> list[Column] | str:
    """What the column becomes, or why it is no input."""
    cells = table.readings[name]
    if name not in table.categorical:
        if cells.missing[training].all():
            return "has no value in the training part"
        if _is_an_index(table, name):
            return "is taken to number the rows"
        if cells.mostly_numeric:
            return _numeric(table, name, training)
        if len(cells.distinct) > FEW and dates.are_dates(cells):
            return _dated(table, name, training)
        _check_categorical(table, name, cells)
    counts = spellings(table, name).iloc[cells.codes[training]].value_counts()
    if len(counts) == 1:
        return f"is always {counts.index[0]!r} in the training part"
    counts = counts.drop("", errors="ignore")
    is_rare = (counts < max(LEAST_ROWS, training.sum() / MOST_CATEGORIES)) & (len(counts) > FEW)
    if is_rare.all():
        return "has only rare categories"
    if is_rare.any():
        notify(table.path, f"{is_rare.sum():,} rare categories of {name!r} are pooled, as new ones will be.")
    return [Column(name, categories=in_order(set(counts.index[~is_rare])), pooled=bool(is_rare.any()))]


def _numeric(table: Table, name: str, training: np.ndarray) -> list[Column] | str:
    values = table.numbers(name, f"Mend it, {_other_remedies(table)}")[training]
    low, high = usual_range(values)
    if low == high:
        return f"is always {low:g} in the training part"
    if _counts_up(table.readings[name]):
        notify(table.path, f"the column {name!r} counts up, but is used. If it numbers the rows, ignore it.")
    return [replace(_standardising(name, values), decimal=table.mark_shown(name))]


def _dated(table: Table, name: str, training: np.ndarray) -> list[Column] | str:
    day_first = dates.is_day_first(table, name)
    parts = {part: dates.part_of(table, name, part, day_first)[training] for part in dates.PARTS}
    span = np.nanmax(parts[dates.TREND]) - np.nanmin(parts[dates.TREND])
    if span <= 365:  # a season that was seen once cannot be told from the trend
        del parts[dates.SEASON]
    columns = [
        replace(_standardising(name, values), part=part, day_first=day_first)
        for part, values in parts.items()
        if np.nanmin(values) < np.nanmax(values)
    ]
    return columns or "is always one date in the training part"


def _standardising(name: str, values: np.ndarray) -> Column:
    known = values[~np.isnan(values)]
    mean, deviation = float(known.mean()), float(known.std())
    return Column(name, mean, deviation, range=list(usual_range(known)), flagged=len(known) < len(values))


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


def _other_remedies(table: Table) -> str:
    if table.path == IN_MEMORY:  # an estimator has no options for reading
        return "or drop the column, or give it the type category."
    return "or list the column in categorical or ignore."


def _check_categorical(table: Table, name: str, column: Readings) -> None:
    remedy = _other_remedies(table)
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
    if distinct.str.match("[0-9]").sum() > FEW:
        problem = f"looks like a date or a measurement. Make it a plain number, or 2024-12-31, {remedy}"
        raise table.error(name, column.spread(distinct.str.match("[0-9]")) & ~column.numeric, problem)
