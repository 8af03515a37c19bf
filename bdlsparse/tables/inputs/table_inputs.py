"""Turning a table's rows into a network's inputs, by the columns that training settled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...method.data.ranges import tame
from ...method.data.warnings_and_limits import all_problems, check_size, notify, some
from ..reading.numerals import TRUTHS
from ..reading.stray_rows import check_edge_row, without_totals
from ..reading.table_sources import as_pandas, is_parquet, read_table
from ..reading.tables import Table
from .categories import matches
from .columns import Column
from .effects import held_out_effects
from .pieces import Piece


@dataclass(frozen=True)
class TableInputs:
    """How the rows of a table become inputs. `unused` names the label and the columns that were left out."""

    KIND: ClassVar = "table"

    columns: Sequence[Column]
    unused: Sequence[str]
    header: bool = True  # without one, a column's name is its place, counted from 0

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "TableInputs":
        """From what a saved ensemble holds."""
        columns = [Column(**column) for column in fields["columns"]]
        return cls(columns, list(map(str, fields["unused"])), bool(fields.get("header", True)))

    @property
    def moments(self) -> list[tuple[float, float]]:
        return [(column.mean, column.deviation) for column in self.columns for _ in range(column.width)]

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(column.width for column in self.columns),)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column.name for column in self.columns))

    @property
    def input_groups(self) -> np.ndarray:
        """A number for each input. A column's inputs share one, except that its effects have another."""
        groups = []
        for index, column in enumerate(self.columns):
            effects = column.effect_table.shape[1]
            groups += [2 * index] * (column.width - effects) + [2 * index + 1] * effects
        return np.array(groups)

    @cached_property
    def without_stand_ins(self) -> "TableInputs":
        return replace(self, columns=[replace(column, stand_ins=None) for column in self.columns])

    def encode(self, table: Table, training: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """The inputs of the table from which the columns were settled, with the same arguments."""
        widest = max(self.columns, key=lambda column: column.width)
        remedy = f"Ignore the columns with many categories, such as {widest.name!r}, or use fewer rows."
        check_size(table.path, len(table.rows) * self.shape[0], remedy)
        reads = self.without_stand_ins._reads(table, self._names_in(table))
        by_input = np.empty((*self.shape, len(table.rows)), np.float32)  # in which each is written at once
        ends = np.cumsum([column.width for column in self.columns])
        for column, read, end in zip(self.columns, reads, ends, strict=True):
            inputs = by_input[end - column.width : end].T
            inputs[:] = column.inputs(read)
            _prepare_for_training(column, read, inputs, training, outcomes)
        return by_input.T

    def read(
        self, path: Path, decimal: str | None, encoding: str | None, rows: int
    ) -> tuple[pd.Index, Iterator[Piece]]:
        """The row numbers of a new file, and its inputs in pieces of so many `rows`."""
        if path.is_dir() and not is_parquet(path):
            raise ValueError(
                f"{path} is a folder, but the model was trained on a table. Pass a table's file."
            )
        table = without_totals(self._table_of(path, decimal, encoding))
        table = table if self.header else self._by_place(table)
        self._refuse_notes(table)
        return table.rows.rename("row"), self._new(table, rows)

    def take(self, raw: Any, rows: int) -> tuple[pd.Index, Iterator[Piece]]:
        """The same for a DataFrame, whose columns go by name, or an array, whose columns go by place."""
        if isinstance(raw := as_pandas(raw), pd.DataFrame):
            return raw.index, self._new(self._table_of(raw), rows)
        cells = np.asarray(raw, dtype=object if isinstance(raw, list | tuple) else None)
        if cells.ndim != 2:
            raise ValueError(
                f"Expected a DataFrame, or an array shaped (examples, columns), not the shape {cells.shape}. "
                "For one example, pass a table of one row, such as frame.iloc[[0]]."
            )
        table = self._by_place(read_table(pd.DataFrame(cells)))
        return table.rows.rename("row"), self._new(table, rows)

    def _refuse_notes(self, table: Table) -> None:
        columns = {name: column for column in self.columns if (name := table.find(column.name))}

        def is_known(row: int, name: str) -> bool:
            cell = table.readings[name].cells.iloc[row]
            if categories := columns[name].categories:
                return bool(matches([cell], categories)[0])
            return cell.lower() in TRUTHS or (bool(columns[name].part) and any(map(str.isdigit, cell)))

        for row in (0, -1) if len(table.readings) > 1 else ():
            check_edge_row(table, row, list(columns), partial(is_known, row))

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

    def _new(self, table: Table, rows: int) -> Iterator[Piece]:
        names = self._names_in(table)
        numeric = [name for name, c in zip(names, self.columns, strict=True) if c.categories is None]
        table = replace(table, categorical=tuple(table.readings.keys() - numeric))
        return self._in_pieces(self._reads(table, names), rows)

    def _reads(self, table: Table, names: list[str]) -> list[np.ndarray]:
        reads = []
        with all_problems() as gather:
            for column, name in zip(self.columns, names, strict=True):
                with gather():
                    reads.append(column.read(table, name))
        return reads

    def _in_pieces(self, reads: list[np.ndarray], rows: int) -> Iterator[Piece]:
        for first in range(0, len(reads[0]), rows):
            yield self._piece([read[first : first + rows] for read in reads])

    def _piece(self, reads: list[np.ndarray]) -> Piece:
        unknown_rows = np.flatnonzero(np.any(list(map(Column.needs_stand_in, self.columns, reads)), axis=0))
        if not len(unknown_rows):
            return Piece(self._joined(reads))

        def with_stand_in(number: int) -> Tensor:
            pairs = zip(self.columns, reads, strict=True)
            return self._joined([column.with_stand_in(read[unknown_rows], number) for column, read in pairs])

        return Piece(self._joined(reads), unknown_rows, with_stand_in)

    def _joined(self, reads: list[np.ndarray]) -> Tensor:
        inputs = list(map(Column.inputs, self.columns, reads))
        return torch.from_numpy(np.concatenate(inputs, axis=1, dtype=np.float32))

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


def _prepare_for_training(
    column: Column, read: np.ndarray, inputs: np.ndarray, training: np.ndarray, outcomes: np.ndarray
) -> None:
    """In the training rows of `inputs`, tame wild values, and take each row's label out of its effects."""
    if column.range:
        low, high = column.standardised(np.array(column.range))
        beyond = np.flatnonzero((read < low - 1) | (read > high + 1))
        beyond = beyond[np.isin(beyond, training)] if len(beyond) else beyond
        inputs[beyond, 0] = tame(read[beyond], low, high)
    if column.categories and column.effects:
        places = read[training]
        effects = held_out_effects(places, len(column.categories), outcomes)
        # A category with an input of its own must keep one effect, or the pair would give the label away.
        is_rare = ~np.isin(places, column.indicated)
        inputs[training[is_rare], len(column.indicated) :] = effects[is_rare]
