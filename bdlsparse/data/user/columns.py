"""Turning a table's columns into a network's inputs, in training and in prediction alike."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .numerals import Readings
from .table_sources import read_table
from .tables import Table
from .warnings_and_limits import check_size, notify, some

_INDEX_NAMES = ("index", "id", "row", "#", "level_0")
_ID_ENDING = re.compile(r"(?i:[ _.-](id|no|nr|index)\.?)$|[a-z]I[Dd]$")
_MOST_INPUT_VALUES = 250_000_000  # from one column that was not listed as categorical: 1 GB
_ROWS_IN_CACHE = 2_048
FEW = 20  # up to this many distinct values may be categories, however short the table
_WITH_UNIT = r"\(?[-+]?[$€£¥]\s?[-+]?[\d.,\s]+\)?|[-+]?[\d.,\s]+\s?[%$€£¥]|\([\d.,]+\)|'[-+]?[\d.,]+"


@dataclass(frozen=True)
class Column:
    """One standardised input or, if it has `categories`, one input of 0 or 1 for each."""

    name: str
    mean: float = 0.0
    deviation: float = 1.0
    categories: Sequence[str] | None = None

    def __post_init__(self) -> None:
        texts = [self.name, *(self.categories or ())]
        if not (
            math.isfinite(self.mean)
            and 0 < self.deviation < math.inf
            and all(isinstance(t, str) for t in texts)
        ):
            raise ValueError(f"the column {self.name!r} is malformed")

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    def encode(self, table: Table, name: str) -> np.ndarray:
        rows = table.rows
        if self.categories is None:
            values = table.numbers(name)
            if (missing := np.isnan(values)).any():
                notify(
                    table.path,
                    f"{name!r} is missing in row {some(rows[missing])}; the training mean stands in.",
                )
            inputs = ((values - self.mean) / self.deviation).astype(np.float32)
            inputs[missing] = 0
            return inputs[:, None]
        column = table.readings[name]
        kinds = categories_of(column.distinct)
        codes = column.spread(pd.Index(self.categories, dtype=object).get_indexer(kinds))
        if (unknown := codes < 0).any():
            notify(
                table.path,
                f"{name!r} is empty or was not seen in training in row {some(rows[unknown])} "
                f"({some(pd.unique(column.spread(kinds)[unknown]))}); those rows get none of its categories.",
            )
        return codes[:, None] == np.arange(self.width)


@dataclass(frozen=True)
class TableInputs:
    """How the rows of a table become inputs. `unused` names the label and the columns that were left out."""

    columns: Sequence[Column]
    unused: Sequence[str]
    header: bool = True  # without one, a column's name is its place, counted from 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(column.width for column in self.columns),)

    def encode(self, table: Table) -> Tensor:
        names = [table.find(column.name) for column in self.columns]
        names = [
            n if n == c.name or names.count(n) == 1 else None
            for n, c in zip(names, self.columns, strict=True)
        ]
        unused = {*names, *map(table.find, self.unused)}
        others = [name for name in table.readings if name not in unused]
        if absent := [column.name for column, name in zip(self.columns, names, strict=True) if name is None]:
            raise ValueError(
                f"{table.path} lacks the column {some(absent)}, which the model was trained on. "
                + (f"Add it, or rename {some(others)}." if others else "Add it.")
            )
        if others:
            notify(table.path, f"the model was not trained on the column {some(others)}, which is left out.")
        widest = max(self.columns, key=lambda column: column.width)
        remedy = f"Ignore the columns with many categories, such as {widest.name!r}, or use fewer rows."
        check_size(table.path, len(table.rows) * self.shape[0], remedy)
        parts = [column.encode(table, str(name)) for column, name in zip(self.columns, names, strict=True)]
        x = np.empty((len(table.rows), *self.shape), np.float32)
        for first in range(0, len(x), _ROWS_IN_CACHE):
            rows = slice(first, first + _ROWS_IN_CACHE)
            np.concatenate([part[rows] for part in parts], axis=1, out=x[rows])
        return torch.from_numpy(x)

    def read(self, path: Path, decimal: str | None, encoding: str | None) -> tuple[pd.Index, Tensor]:
        """The row numbers and the inputs of a new file."""
        if path.is_dir():
            raise ValueError(
                f"{path} is a folder, but the model was trained on a table. Pass a table's file."
            )
        known = tuple(column.name for column in self.columns)
        table = read_table(path, decimal=decimal, encoding=encoding, known=known, header=self.header)
        return table.rows.rename("row"), self.encode(table if self.header else self._by_place(table))

    def take(self, raw: Any) -> tuple[pd.Index, Tensor]:
        """The same for a DataFrame, whose columns go by name, or an array, whose columns go by place."""
        if isinstance(raw, pd.DataFrame):
            return raw.index, self.encode(read_table(raw))
        cells = np.asarray(raw, dtype=object if isinstance(raw, list | tuple) else None)
        if cells.ndim != 2:
            raise ValueError(
                f"Expected a DataFrame, or an array shaped (cases, columns), not the shape {cells.shape}. "
                "For one case, pass a table of one row, such as frame.iloc[[0]]."
            )
        table = self._by_place(read_table(pd.DataFrame(cells)))
        return table.rows.rename("row"), self.encode(table)

    def _by_place(self, table: Table) -> Table:
        used = [column.name for column in self.columns]
        layouts = [used]
        if not self.header:  # the whole row as in training, with its label or without
            layouts += [sorted([*used, *unused], key=int) for unused in (self.unused, self.unused[1:])]
        for names in layouts:
            if len(names) == len(table.readings):
                return replace(table, readings=dict(zip(names, table.readings.values(), strict=True)))
        raise ValueError(
            f"Without names, the columns go by their place, and there are {len(table.readings)}. Pass the "
            f"{len(used)} that the model was trained on, in this order: {some(used, 20)}."
        )


def fit_columns(
    table: Table, label: str, training: np.ndarray, categorical: Sequence[str], ignore: Sequence[str]
) -> TableInputs:
    """A column's kind is judged from all rows; its mean, deviation and categories only from `training`."""
    categorical, unused = (
        [*map(table.require, categorical), *table.categorical],
        [label, *map(table.require, ignore)],
    )
    columns = []
    for name, column in table.readings.items():
        if name in unused:
            continue
        if (column.missing | ~training).all() and name not in categorical:
            notify(table.path, f"the column {name!r} has no value in the training part, and is left out.")
            unused.append(name)
        elif _is_an_index(name, column) and name not in categorical:
            notify(table.path, f"the column {name!r} is taken to number the rows, and left out.")
            unused.append(name)
        elif column.mostly_numeric and name not in categorical:
            values = table.numbers(name, "Mend it, or list the column in categorical or ignore.")[training]
            if _counts_up(column):
                notify(
                    table.path,
                    f"the column {name!r} counts up, but is used. If it numbers the rows, ignore it.",
                )
            mean, deviation = (np.nanmean, np.nanstd) if column.missing.any() else (np.mean, np.std)
            constant = np.nanmin(values) == np.nanmax(values)
            columns.append(Column(name, float(mean(values)), 1.0 if constant else float(deviation(values))))
        else:
            if name not in categorical:
                _check_categorical(table, name, column)
            seen = pd.unique(column.spread(range(len(column.distinct)))[training])
            categories = sorted({*categories_of(column.distinct).iloc[seen]} - {""})
            report_look_alikes(table, name, categories)
            columns.append(Column(name, categories=categories))
    if not columns:
        raise ValueError(
            f"{table.path} has no column to learn from besides {some(unused)}. Separate the columns with "
            "commas, semicolons or tabs."
        )
    return TableInputs(columns, unused)


def _is_an_index(name: str, column: Readings) -> bool:
    is_numbered = _ID_ENDING.search(name) and column.numeric.all() and not (column.values(".") % 1).any()
    return bool(name.casefold() in _INDEX_NAMES or is_numbered) and column.is_unique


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


def report_look_alikes(table: Table, name: str, distinct: list[str]) -> None:
    values = pd.Series(distinct, dtype=object)
    plain = values.str.normalize("NFKC").str.casefold().str.rstrip(".").str.replace(" ", "")
    if alike := list(values[plain.duplicated(keep=False)]):
        notify(table.path, f"{some(alike)} in {name!r} are taken as different. Mend them if they are not.")


def categories_of(cells: pd.Series) -> pd.Series:
    """Opening and saving a file may turn True into TRUE, and 1 into 1.0."""
    lowered = cells.str.lower()
    plain = cells.str.replace(r"^(-?[0-9]+)[.,]0$", r"\1", regex=True)
    return lowered.where(lowered.isin(["true", "false"]), plain)
