"""A table as named columns, from cells as people arrange them: under a title, or beside a saved index."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ...common.checks import check_choice
from .numerals import MARKS, Numbers, Readings
from .warnings_and_limits import notify, some

LABEL_NAMES = ("label", "class", "target")
SAMPLE_ROWS = 200
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")  # what pandas calls an index that it saved and read back


@dataclass(frozen=True, eq=False)
class Table:
    """`rows` are numbered as a spreadsheet numbers them, or are a DataFrame's index."""

    path: Path
    rows: pd.Index
    readings: dict[str, Readings]
    separator: str = ","
    decimal: str | None = None
    categorical: tuple[str, ...] = ()  # the columns whose type says so

    @cached_property
    def _marks(self) -> set[str]:
        return {mark for column in self.readings.values() if column.mostly_numeric for mark in column.marks}

    def error(self, name: str, where: np.ndarray, problem: str) -> ValueError:
        """An error about the first of the cells of a column at which `where` is true."""
        row, cell = self.rows[where.argmax()], self.readings[name].cells.iloc[where.argmax()][:60]
        return ValueError(f"{self.path}, row {row}, column {name!r}: {cell!r} {problem}")

    def numbers(self, name: str, remedy: str = "Mend it.") -> np.ndarray:
        """A column's values, with NaN for the missing ones."""
        column = self.readings[name]
        values = column.values(".") if isinstance(column, Numbers) else self._parsed(name, remedy)
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            raise self.error(name, huge, "is too large for float32. Mend it, or rescale the column.")
        return values

    def _parsed(self, name: str, remedy: str) -> np.ndarray:
        column = self.readings[name]
        if (text := ~column.numeric & ~column.missing).any():
            raise self.error(name, text, f"is not a plain number. {remedy}")
        # Between commas, a comma inside a cell is rare enough to speak only for its own column.
        plain_csv = self.separator == "," and not (
            column.ambiguous.any() and column.distinct.str.contains(",").any()
        )
        marks = {self.decimal} if self.decimal else column.marks or ({"."} if plain_csv else self._marks)
        if len(marks) != 1 and not column.marks and column.ambiguous.any():
            problem = "could have a decimal mark or a thousands separator. Set decimal to '.' or ','."
            raise self.error(name, column.ambiguous, problem)
        mark = min(marks or MARKS, key=lambda mark: np.isnan(column.values(mark)).sum())
        values = column.values(mark)
        if (other := np.isnan(values) & column.numeric).any():
            raise self.error(
                name, other, f"is no number with the decimal mark {mark!r}. Use one mark throughout."
            )
        return values

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs from it in case alone."""
        name = str(name).strip()
        if name in self.readings:
            return name
        alike = [own for own in self.readings if own.casefold() == name.casefold()]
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
            f"{path} has no rows of data. It needs a row of column names, and a row for each case."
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
    names = pd.Series({place: header.get(place, "") for place in columns}, dtype=object)
    names = names[[bool(name) or not columns[place].is_empty for place, name in names.items()]]
    while len(names) > 1 and _UNNAMED.fullmatch(names.iloc[0]) and columns[names.index[0]].is_unique:
        notify(path, "the unnamed first column is taken as a saved index, and left out.")
        names = names.iloc[1:]
    for place in names.index[names == ""]:
        first = rows[(columns[place].cells != "").to_numpy()][0]
        raise ValueError(
            f"{path}, row {first}: column {place + 1} has a value, but no name in row {header.name}. Name "
            "it, or look for a stray separator."
        )
    if names.duplicated().any():
        raise ValueError(
            f"{path}, row {header.name}: two columns are named {some(names[names.duplicated()])}. Rename one."
        )
    return {name: columns[place] for place, name in names.items()}


def table_of_cells(
    path: Path, cells: pd.DataFrame, names: pd.Series, separator: str, decimal: str | None
) -> Table:
    body = cells[cells.index > names.name]
    columns = {place: Readings(column) for place, column in body.items()}
    return Table(path, body.index, named(path, names, body.index, columns), separator, decimal)


def _looks_like_data(names: pd.Series, body: pd.DataFrame, known: tuple[str, ...]) -> bool:
    if {name.casefold() for name in names} & {name.casefold() for name in (*LABEL_NAMES, *known)}:
        return False
    if [name for name in names if name] == [str(number) for number in range((names != "").sum())]:
        return False  # pandas' default names
    sample = body.head(SAMPLE_ROWS)
    if numeric := [column for column in body if names[column] and Readings(sample[column]).mostly_numeric]:
        own = Readings(names[numeric])
        return bool((own.numeric | own.missing).all())
    is_repeated = (sample == names).all(axis=1)
    return 2 * (sample[~is_repeated] == names).any().sum() > len(names)
