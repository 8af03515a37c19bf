"""Deciding, from the training rows, what each column of a table is."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...method.common.seeding import derive_seed
from ...method.data.ranges import usual_range
from ...method.data.warnings_and_limits import all_problems, notify, some
from ..reading import dates
from ..reading.numerals import Readings, Typed
from ..reading.table_sources import IN_MEMORY
from ..reading.tables import Table
from .categories import in_order, spellings
from .columns import EMPTY, Column
from .effects import effects_of
from .pieces import stand_ins_for
from .table_inputs import TableInputs

FEW = 20  # up to this many distinct values may be categories, however short the table
# Among more than a few categories, one gets its own input if it has so many rows, and one row in so many.
LEAST_ROWS, MOST_CATEGORIES = 20, 100
ENOUGH_MISSING_ROWS, ENOUGH_MISSING_SHARE = 20, 0.1  # either lets a network learn what a blank means
_INDEX_NAMES = ("index", "id", "row", "#", "level_0")
_ID_ENDING = re.compile(r"(?i:[ _.-](id|no|nr|index)\.?)$|[a-z]I[Dd]$")
_WITH_UNIT = r"\(?[-+]?[$€£¥]\s?[-+]?[\d.,\s]+\)?|[-+]?[\d.,\s]+\s?[%$€£¥]|\([\d.,]+\)|'[-+]?[\d.,]+"


def settle_columns(
    table: Table, label: str | None, training: np.ndarray, outcomes: np.ndarray, ignored: Sequence[str]
) -> TableInputs:
    """A column's kind and number format are judged from all rows; all else only from `training`.

    `training` has the places of the training rows, and `outcomes` their labels.
    """
    columns: list[Column] = []
    unused = [*ignored] if label is None else [label, *ignored]
    with all_problems() as gather:
        for name in [name for name in table.readings if name not in unused]:
            with gather():
                settled = _settled(table, name, training, outcomes)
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


def _settled(table: Table, name: str, training: np.ndarray, outcomes: np.ndarray) -> list[Column] | str:
    """What the column becomes, or why it is no input."""
    cells = table.readings[name]
    if name not in table.categorical:
        if cells.missing.any() and cells.missing[training].all():
            return "has no value in the training part"
        is_text = not isinstance(cells, Typed)
        if not cells.mostly_numeric and (
            parts := dates.parts_in(cells, is_text and len(cells.distinct) <= FEW)
        ):
            return _dated(table, name, training, parts)
        if _is_an_index(table, name):
            return "is taken to number the rows"
        if cells.mostly_numeric:
            return _numeric(table, name, training)
        _check_categorical(table, name, cells)
    return _categorical(table, name, training, outcomes)


def _categorical(table: Table, name: str, training: np.ndarray, outcomes: np.ndarray) -> list[Column] | str:
    spelt = spellings(table, name)
    codes = table.readings[name].codes[training]
    seen = set(spelt.iloc[np.flatnonzero(np.bincount(codes))])
    if len(seen) == 1:
        return f"is always {seen.pop()!r} in the training part"
    categories = in_order(seen - {""})
    places = pd.Index(categories).get_indexer(spelt)[codes]
    counts = np.bincount(places[places != EMPTY])
    # Beside one category alone, a blank is the other value of a flag.
    learnt_missing = len(categories) == 1 or _are_enough(places == EMPTY)
    column = Column(name, categories=categories, learnt_missing=learnt_missing)
    order = np.arange(len(categories))
    if len(categories) > FEW:
        if counts.max() == 1:
            return "has no category that occurs twice"
        effects = effects_of(places, len(categories), outcomes)
        own = np.flatnonzero(counts >= max(LEAST_ROWS, len(places) / MOST_CATEGORIES))
        column = replace(column, own=own.tolist(), effects=effects.round(6).tolist())
        order = np.argsort(effects[:-1, 0], kind="stable")
    order = np.append(order, EMPTY)
    ranks = np.argsort(order % len(order))[places].astype(float)
    ranks[(places == EMPTY) & (not learnt_missing)] = np.nan
    return [replace(column, stand_ins=order[_stand_ins(name, ranks).astype(int)].tolist())]


def _are_enough(is_missing: np.ndarray) -> bool:
    return bool(is_missing.sum() >= min(ENOUGH_MISSING_ROWS, ENOUGH_MISSING_SHARE * len(is_missing)))


def _stand_ins(name: str, values: np.ndarray) -> np.ndarray:
    return stand_ins_for(values, seed=derive_seed(0, name))


def _numeric(table: Table, name: str, training: np.ndarray) -> list[Column] | str:
    values = table.numbers(name, f"Mend it, {_other_remedies(table)}")[training]
    column = _standardising(name, values)
    if column is None:
        return f"is always {values[0]:g} in the training part"
    if _counts_up(table.readings[name]):
        notify(table.path, f"the column {name!r} counts up, but is used. If it numbers the rows, ignore it.")
    return [replace(column, decimal=table.mark_shown(name))]


def _dated(table: Table, name: str, training: np.ndarray, parts: Sequence[str]) -> list[Column] | str:
    day_first, zones = dates.is_day_first(table, name), dates.zones_in(table.readings[name])
    values = {part: dates.part_of(table, name, part, day_first, zones)[training] for part in parts}
    spans = {part: np.nanmax(each) - np.nanmin(each) for part, each in values.items()}
    if spans.get(dates.TREND, np.inf) <= 365:  # a season that was seen once cannot be told from the trend
        del values[dates.SEASON]
    columns = []
    for part, of_part in values.items():
        if (spans[part] or part == parts[0]) and (column := _standardising(name, of_part)):
            period = dates.PERIODS.get(part, np.inf)
            if period / 2 < spans[part] and np.nanmin(of_part) >= 0 and np.nanmax(of_part) < period:
                column = replace(column, mean=0.0, deviation=period / math.tau, range=None, periodic=True)
            columns.append(replace(column, part=part, day_first=day_first, zones=zones))
    return columns or "is always the same time in the training part"


def _standardising(name: str, values: np.ndarray) -> Column | None:
    """None for a constant. One number beside blanks is a flag, and no constant."""
    is_missing = np.isnan(values)
    low, high = usual_range(values)
    if low == high:
        return (
            Column(name, low, range=[low, high], flagged=True, learnt_missing=True)
            if is_missing.any()
            else None
        )
    are_all_usual = low <= values.min() and values.max() <= high  # not so if any is NaN
    usual = values if are_all_usual else values[(low <= values) & (values <= high)]
    return Column(
        name,
        float(usual.mean()),
        float(usual.std()),
        range=[low, high],
        flagged=bool(is_missing.any()),
        stand_ins=_stand_ins(name, values).tolist(),
        learnt_missing=_are_enough(is_missing),
    )


def _is_an_index(table: Table, name: str) -> bool:
    column = table.readings[name]
    if name.casefold() in _INDEX_NAMES:
        return column.is_unique
    if not (name in table.indices or (_ID_ENDING.search(name) and column.numeric.all())):
        return False
    return column.is_unique and not (column.values(".") % 1 > 0).any()


def _counts_up(column: Readings) -> bool:
    values = column.values(".")
    if len(values) <= FEW or (values[:FEW] % 1).any():
        return False
    rises = (np.diff(values) > 0).all() and not (values % 1).any()
    return bool(rises or (np.ptp(values) == len(values) - 1 and (np.diff(np.sort(values)) == 1).all()))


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
