"""A table as named columns, from cells as people arrange them: under a title, or beside a saved index."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ...method.common.checks import check_choice
from ...method.data.warnings_and_limits import notify, some
from .numerals import Readings, Typed

LABEL_NAMES = ("label", "class", "target")
SAMPLE_ROWS = 200
_LARGEST = float(np.finfo(np.float32).max)
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")  # what pandas calls an index that it saved and read back


@dataclass(frozen=True, eq=False)
class Table:
    """`rows` are numbered as a spreadsheet numbers them, or are a DataFrame's index."""

    path: Path
    rows: pd.Index
    readings: dict[str, Readings]
    separator: str = ","
    decimal: str | None = None
    categorical: tuple[str, ...] = ()  # the columns that are not to be read as numbers
    indices: tuple[str, ...] = ()  # those that were saved as the index

    def select(self, rows: np.ndarray) -> "Table":
        readings = {name: column.select(rows) for name, column in self.readings.items()}
        return replace(self, rows=self.rows[rows], readings=readings)

    def error(self, name: str, where: np.ndarray, problem: str) -> ValueError:
        """An error about the first of the cells of a column at which `where` is true."""
        row, cell = self.rows[where.argmax()], self.readings[name].cells.iloc[where.argmax()][:60]
        return ValueError(f"{self.path}, row {row}, column {name!r}: {cell!r} {problem}")

    @cached_property
    def _marks(self) -> set[str]:
        columns = (column for name, column in self.readings.items() if name not in self.categorical)
        return {mark for column in columns if column.mostly_numeric for mark in column.marks}

    def mark_shown(self, name: str) -> str | None:
        """A column's decimal mark, as it was given, as its own cells show it, or as all other columns do."""
        column = self.readings[name]
        if self.decimal:
            return self.decimal
        if len(column.marks) > 1:
            return min(sorted(column.marks), key=lambda mark: np.isnan(column.values(mark)).sum())
        marks = column.marks or self._marks
        return min(marks) if len(marks) == 1 else None

    def default_mark(self, name: str) -> str | None:
        """Between commas, a number without one has a decimal point."""
        column = self.readings[name]
        has_comma = column.ambiguous.any() and column.cells[column.ambiguous].str.contains(",").any()
        return "." if self.separator == "," and not has_comma else None

    def refuse_ambiguous(self, name: str, among: np.ndarray) -> None:
        if (ambiguous := self.readings[name].ambiguous & among).any():
            problem = "could have a decimal mark or a thousands separator. Set decimal to '.' or ','."
            raise self.error(name, ambiguous, problem)

    def numbers(self, name: str, remedy: str = "Mend it.", usual_mark: str | None = None) -> np.ndarray:
        """A column's values, with NaN for the missing ones. `usual_mark` serves if the table shows none."""
        column = self.readings[name]
        mark = self.mark_shown(name) or usual_mark or self.default_mark(name)
        values = column.values(mark)
        if column.numeric.all() and isinstance(column, Typed) and max(values.max(), -values.min()) < _LARGEST:
            return values
        unread = np.isnan(values) & ~column.missing
        if (text := unread & ~column.numeric).any():
            raise self.error(name, text, f"is not a plain number. {remedy}")
        if mark is None:
            self.refuse_ambiguous(name, column.numeric)
        if unread.any():
            raise self.error(
                name, unread, f"is no number with the decimal mark {mark!r}. Use one mark throughout."
            )
        if (huge := np.abs(values) > _LARGEST).any():
            raise self.error(name, huge, "is too large for float32. Mend it, or rescale the column.")
        return values

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs from it in case alone."""
        name = str(name).strip()
        if name in self.readings:
            return name
        alike = [other for other in self.readings if other.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        found = self.find(name) or name
        check_choice(f"column of {self.path.name}", found, self.readings)
        return found


def without_blanks(cells: pd.DataFrame) -> pd.DataFrame:
    filled = cells != ""
    return cells.loc[filled.any(axis=1), filled.any()]


def header_of(path: Path, cells: pd.DataFrame, known: tuple[str, ...], header: bool) -> pd.Series:
    """The names above the first rows of a table, as a series whose own name is their row.

    `known` are names that mark a row as the header, even if its other cells are numbers.
    """
    filled = (cells.head(SAMPLE_ROWS) != "").sum(axis=1)
    wide = filled.index[2 * filled > filled.max()]  # a title fills at most half of the columns
    if len(wide) == 0 or (header and wide[0] == cells.index[-1]):
        raise ValueError(
            f"{path} has no rows of data. It needs a row of column names, and a row for each example."
        )
    if not header:
        return pd.Series(dtype=object, name=0)
    row = wide[0]
    if titles := list(cells.index[cells.index < row]):
        notify(
            path, f"row {row} is taken as the header, and what is above it (row {some(titles)}) as a title."
        )
    cells = without_blanks(cells.loc[row:])
    names = cells.iloc[0]
    if _looks_like_data(names, cells.iloc[1:], known):
        raise ValueError(
            f"{path}, row {row}: {some(names)} look like data, not like column names. Add a row of names "
            "above it, or set header to False; if these are the names, say which is the label."
        )
    return names


def named(path: Path, header: pd.Series, rows: pd.Index, columns: dict[int, Readings]) -> dict[str, Readings]:
    """The columns, given by their place, under their names. Without a header they are numbered from 0."""
    if header.empty:
        used = max(place for place, column in columns.items() if not column.is_empty)
        return {str(place): column for place, column in columns.items() if place <= used}
    titles = header.to_dict()
    names = {
        place: titles.get(place, "") for place in columns if titles.get(place) or not columns[place].is_empty
    }
    for place in list(names)[:-1]:
        if not (_UNNAMED.fullmatch(names[place]) and columns[place].is_unique):
            break
        notify(path, "the unnamed first column is taken as a saved index, and left out.")
        del names[place]
    for place in (place for place, name in names.items() if not name):
        first = rows[(columns[place].cells != "").to_numpy()][0]
        raise ValueError(
            f"{path}, row {first}: column {place + 1} has a value, but no name in row {header.name}. Name "
            "it, or look for a stray separator."
        )
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise ValueError(f"{path}, row {header.name}: two columns are named {some(repeated)}. Rename one.")
    return {name: columns[place] for place, name in names.items()}


def _looks_like_data(names: pd.Series, body: pd.DataFrame, known: tuple[str, ...]) -> bool:
    if {name.casefold() for name in names} & {name.casefold() for name in (*LABEL_NAMES, *known)}:
        return False
    if [name for name in names if name] == [str(number) for number in range((names != "").sum())]:
        return False  # pandas' default names
    sample = body.head(SAMPLE_ROWS)
    if numeric := [column for column in body if names[column] and Readings(sample[column]).mostly_numeric]:
        titles = Readings(names[numeric])
        return bool((titles.numeric | titles.missing).all())
    is_repeated = (sample == names).all(axis=1)
    return 2 * (sample[~is_repeated] == names).any().sum() > len(names)
