"""Turning a table's columns into a network's inputs, as training settled them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from . import dates
from .categories import matches
from .numerals import MARKS
from .ranges import is_far, report_far
from .stray_rows import without_totals
from .table_sources import is_parquet, read_table
from .tables import Table
from .warnings_and_limits import all_problems, check_size, notify, some

_ROWS_IN_CACHE = 2_048


@dataclass(frozen=True)
class Column:
    """One standardised input or, if it has `categories`, one input of 0 or 1 for each.

    A column of dates makes one of these for each `part`.
    """

    name: str
    mean: float = 0.0
    deviation: float = 1.0
    categories: Sequence[str] | None = None
    range: Sequence[float] | None = None  # of the training values, without wild ones
    decimal: str | None = field(default=None, compare=False)  # the mark that the training file showed
    flagged: bool = False  # a second input says whether the number is missing
    pooled: bool = False  # rare categories were learnt as one, which sets none of the inputs
    part: str | None = None
    day_first: bool | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        are_texts = all(isinstance(text, str) for text in (self.name, *(self.categories or ())))
        low, high = self.range or (0, 0)
        are_numbers = math.isfinite(self.mean) and 0 < self.deviation < math.inf and low <= high
        if not (
            are_texts and are_numbers and self.decimal in (None, *MARKS) and self.part in (None, *dates.PARTS)
        ):
            raise ValueError(f"the column {self.name!r} is malformed")

    @property
    def width(self) -> int:
        if self.categories is None:
            return 2 if self.flagged else 1
        return len(self.categories)

    @property
    def title(self) -> str:
        return f"{self.name} ({self.part})" if self.part else self.name

    def read(self, table: Table, name: str) -> np.ndarray:
        """One number for each row: its standardised value or NaN, or the place of its category."""
        if self.categories is None:
            return self._standardised(table, name)
        return self._places(table, name, self.categories)

    def inputs(self, read: np.ndarray) -> np.ndarray:
        if self.categories is not None:
            return read[:, None] == np.arange(self.width)
        missing = np.isnan(read)
        filled = np.where(missing, 0, read)
        return np.column_stack([filled, missing]) if self.flagged else filled[:, None]

    def _standardised(self, table: Table, name: str) -> np.ndarray:
        if self.part:
            values = dates.part_of(table, name, self.part, dates.is_day_first(table, name, self.day_first))
        else:
            values = table.numbers(name, usual_mark=self.decimal)
        if self.range and (far := is_far(values, *self.range)).any():
            if not (self.part or table.mark_shown(name)) and self.decimal != table.default_mark(name):
                table.refuse_ambiguous(name, far)  # this file may be of another make than training's
            report_far(table.path, repr(self.title if self.part else name), values, table.rows, self.range)
        if (missing := np.isnan(values)).any():
            rows, flag = some(table.rows[missing]), ", with a flag" if self.flagged else ""
            notify(table.path, f"{name!r} is missing in row {rows}; the training mean stands in{flag}.")
        return ((values - self.mean) / self.deviation).astype(np.float32)

    def _places(self, table: Table, name: str, categories: Sequence[str]) -> np.ndarray:
        column = table.readings[name]
        found = matches(column.distinct.tolist(), categories)
        for index, places in enumerate(found):
            if len(places) > 1:
                meanings = some(categories[place] for place in sorted(places))
                problem = f"could be any of {meanings}. Spell it as in training, with any leading zeros."
                raise table.error(name, column.codes == index, problem)
        codes = column.spread([min(places, default=-1) for places in found])
        if (unknown := codes < 0).any() and not self.pooled:
            notify(
                table.path,
                f"{name!r} is empty or was not seen in training in row {some(table.rows[unknown])} "
                f"({some(column.cells[unknown].unique())}); those rows get none of its categories.",
            )
        return codes


@dataclass(frozen=True)
class TableInputs:
    """How the rows of a table become inputs. `unused` names the label and the columns that were left out."""

    columns: Sequence[Column]
    unused: Sequence[str]
    header: bool = True  # without one, a column's name is its place, counted from 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(column.width for column in self.columns),)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column.name for column in self.columns))

    def encode(self, table: Table) -> Tensor:
        widest = max(self.columns, key=lambda column: column.width)
        remedy = f"Ignore the columns with many categories, such as {widest.name!r}, or use fewer rows."
        check_size(table.path, len(table.rows) * self.shape[0], remedy)
        x = torch.empty(len(table.rows), *self.shape, dtype=torch.float32)
        pieces = self._in_pieces(table, self._names_in(table), _ROWS_IN_CACHE)
        for rows, piece in zip(x.split(_ROWS_IN_CACHE), pieces, strict=True):
            rows.copy_(piece)
        return x

    def read(
        self, path: Path, decimal: str | None, encoding: str | None, rows: int
    ) -> tuple[pd.Index, Iterator[Tensor]]:
        """The row numbers of a new file, and its inputs in pieces of so many `rows`."""
        if path.is_dir() and not is_parquet(path):
            raise ValueError(
                f"{path} is a folder, but the model was trained on a table. Pass a table's file."
            )
        table = without_totals(self._table_of(path, decimal, encoding))
        return table.rows.rename("row"), self._new(table if self.header else self._by_place(table), rows)

    def take(self, raw: Any, rows: int) -> tuple[pd.Index, Iterator[Tensor]]:
        """The same for a DataFrame, whose columns go by name, or an array, whose columns go by place."""
        if isinstance(raw, pd.DataFrame):
            return raw.index, self._new(self._table_of(raw), rows)
        cells = np.asarray(raw, dtype=object if isinstance(raw, list | tuple) else None)
        if cells.ndim != 2:
            raise ValueError(
                f"Expected a DataFrame, or an array shaped (cases, columns), not the shape {cells.shape}. "
                "For one case, pass a table of one row, such as frame.iloc[[0]]."
            )
        table = self._by_place(read_table(pd.DataFrame(cells)))
        return table.rows.rename("row"), self._new(table, rows)

    def _table_of(
        self, source: Path | pd.DataFrame, decimal: str | None = None, encoding: str | None = None
    ) -> Table:
        wanted = {name.casefold() for name in self.names}
        return read_table(
            source,
            decimal=decimal,
            encoding=encoding,
            known=self.names,
            header=self.header,
            is_wanted=lambda name: not self.header or name.strip().casefold() in wanted,
        )

    def _new(self, table: Table, rows: int) -> Iterator[Tensor]:
        names = self._names_in(table)
        numeric = [name for name, c in zip(names, self.columns, strict=True) if c.categories is None]
        return self._in_pieces(
            replace(table, categorical=tuple(table.readings.keys() - numeric)), names, rows
        )

    def _in_pieces(self, table: Table, names: list[str], rows: int) -> Iterator[Tensor]:
        parts = []
        with all_problems() as gather:
            for column, name in zip(self.columns, names, strict=True):
                with gather():
                    parts.append((column, column.read(table, name)))
        for first in range(0, len(table.rows), rows):
            inputs = [column.inputs(read[first : first + rows]) for column, read in parts]
            yield torch.from_numpy(np.concatenate(inputs, axis=1, dtype=np.float32))

    def _names_in(self, table: Table) -> list[str]:
        """What the table calls each column."""
        found = [table.find(name) for name in self.names]
        names = {
            trained: name
            for trained, name in zip(self.names, found, strict=True)
            if name is not None and (name == trained or found.count(name) == 1)
        }
        expected = {*names.values(), *map(table.find, self.unused), *table.indices}
        others = [name for name in table.readings if name not in expected]
        if absent := [name for name in self.names if name not in names]:
            remedy = f"Add it, or rename {some(others)}." if others else "Add it."
            raise ValueError(
                f"{table.path} lacks the column {some(absent)}, which the model was trained on. {remedy}"
            )
        if others:
            notify(table.path, f"the model was not trained on the column {some(others)}, which is left out.")
        return [names[column.name] for column in self.columns]

    def _by_place(self, table: Table) -> Table:
        used = list(self.names)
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
