"""Reading a CSV or TSV file as people save it, into named columns of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from ...common.checks import check_choice
from . import warnings_and_limits
from .numerals import MARKS, Readings
from .warnings_and_limits import notify, some

LABEL_NAMES = ("label", "class", "target")
_SEPARATORS = "\t;,|"  # on a tie the earlier wins, since a comma may be a decimal mark
_SAMPLE_ROWS = 200
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")  # what pandas calls an index that it saved and read back


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` are stripped text, indexed by their row in the file as a spreadsheet numbers it."""

    path: Path
    cells: pd.DataFrame
    separator: str
    decimal: str | None

    @cached_property
    def readings(self) -> dict[str, Readings]:
        return {name: Readings(cells) for name, cells in self.cells.items()}

    @cached_property
    def _marks(self) -> set[str]:
        return {mark for column in self.readings.values() if column.mostly_numeric for mark in column.marks}

    def error(self, name: str, where: np.ndarray, problem: str) -> ValueError:
        """An error about the first of the cells of a column at which `where` is true."""
        row = self.cells.index[where][0]
        cell = self.cells.at[row, name][:60]
        return ValueError(f"{self.path}, row {row}, column {name!r}: {cell!r} {problem}")

    def numbers(self, name: str, remedy: str = "Mend it.") -> np.ndarray:
        """A column's values, with NaN for the missing ones."""
        column = self.readings[name]
        if (text := ~column.numeric & ~column.missing).any():
            raise self.error(name, text, f"is not a plain number. {remedy}")
        # Between commas, a comma inside a cell is rare enough to speak only for its own column.
        plain_csv = self.separator == "," and not (
            column.ambiguous.any() and column.cells.str.contains(",").any()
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
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            raise self.error(name, huge, "is too large for float32. Mend it, or rescale the column.")
        return values

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs from it in case alone."""
        name = str(name).strip()
        if name in self.cells:
            return name
        alike = [own for own in self.cells if own.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        found = self.find(name) or name
        check_choice(f"column of {self.path.name}", found, self.cells)
        return found


def read_table(
    path: Path, *, decimal: str | None = None, encoding: str | None = None, known: tuple[str, ...] = ()
) -> Table:
    """`known` are names that mark a row as the header, even if its other cells are numbers."""
    if decimal is not None:
        check_choice("decimal mark", decimal, MARKS)
    text = _read_text(path, encoding)
    separator, width = _layout(path, text)
    try:
        cells = pd.read_csv(
            io.StringIO(text), sep=separator, names=range(width), index_col=False, dtype=str, na_filter=False,
            skip_blank_lines=False, skipinitialspace=True,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        cause = str(error).strip().rpartition("error: ")[2]
        raise ValueError(
            f"{path} is not a regular table ({cause}). Check the quotes and separators there."
        ) from error
    cells = cells.apply(_stripped).set_axis(cells.index + 1)
    if '"' in text:
        _check_quotes(path, cells, separator)
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any()]
    return Table(path, _with_header(path, cells, known), separator, decimal)


def _read_text(path: Path, encoding: str | None) -> str:
    from bs4 import UnicodeDammit

    if (size := path.stat().st_size) > warnings_and_limits.MAX_TABLE_BYTES:
        raise ValueError(
            f"{path} has {size:,} bytes; the limit for a table is {warnings_and_limits.MAX_TABLE_BYTES:,}. "
            "Take a sample of its rows, or save it as an .npz."
        )
    content = path.read_bytes()
    if encoding is None:
        text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    else:
        try:
            text = content.decode(encoding)
        except (UnicodeDecodeError, LookupError) as error:
            raise ValueError(
                f"{path} cannot be read as {encoding} ({error}). Set another encoding."
            ) from error
    if "\0" in text:
        raise ValueError(
            f"{path} is not a text table. Save it as CSV or, if it is UTF-16 without a byte-order mark, "
            "set encoding to 'utf-16-le'."
        )
    return re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "").removesuffix("\x1a")


def _layout(path: Path, text: str) -> tuple[str, int]:
    """The separator that splits the most rows into equally many cells, and the width of the widest row."""
    if not text.strip():
        raise ValueError(f"{path} is empty. It needs a row of column names, and a row for each case.")

    def rows(separator: str) -> Iterator[list[str]]:
        lines = (line[0] for line in re.finditer(r".*\n?", text))
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def agreeing(separator: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # under the wrong separator, a long row is one overlong cell
            widths.update(
                len(row) for row in islice(filter(any, rows(separator)), _SAMPLE_ROWS) if len(row) > 1
            )
        return max(widths.values(), default=0)

    separator = max(_SEPARATORS, key=agreeing)
    try:
        width = max(map(len, rows(separator)))
    except csv.Error as error:
        raise ValueError(f"{path} is not a regular table ({error}). Look for an unclosed quote.") from error
    warnings_and_limits.check_size(
        path, width * text.count("\n"), "Look for a row with far too many separators."
    )
    return separator, width


def _stripped(cells: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(cells.fillna(""))
    texts = np.array([normalize("NFC", text).strip() for text in distinct.tolist()], dtype=object)
    return pd.Series(texts[codes], cells.index, dtype=object)


def _check_quotes(path: Path, cells: pd.DataFrame, separator: str) -> None:
    """Two stray quotes make one cell of all the rows between them."""
    for _, column in cells.items():
        for text in column.unique():
            if "\n" in text and text.count(separator) >= max(1, cells.shape[1] - 1):
                raise ValueError(
                    f"{path}, row {column.index[column == text][0]}: a quoted cell runs over the next rows. "
                    "Remove the stray quote, or the line break in that cell."
                )


def _with_header(path: Path, cells: pd.DataFrame, known: tuple[str, ...]) -> pd.DataFrame:
    filled = (cells.head(_SAMPLE_ROWS) != "").sum(axis=1)
    wide = filled.index[2 * filled > filled.max()]  # a title fills at most half of the columns
    if len(wide) == 0 or wide[0] == cells.index[-1]:
        raise ValueError(
            f"{path} has no rows of data. It needs a row of column names, and a row for each case."
        )
    row = wide[0]
    if titles := list(cells.index[cells.index < row]):
        notify(
            path, f"row {row} is taken as the header, and what is above it (row {some(titles)}) as a title."
        )
    cells = cells.loc[row:]
    cells = cells.loc[:, (cells != "").any()]
    names, body = cells.iloc[0], cells.iloc[1:]
    if _looks_like_data(names, body, known):
        raise ValueError(
            f"{path}, row {row}: {some(names)} look like data, not like column names. Add a row of names "
            "above it; if these are the names, say which is the label."
        )
    while len(names) > 1 and _UNNAMED.fullmatch(names.iloc[0]) and body.iloc[:, 0].is_unique:
        notify(path, "the unnamed first column is taken as a saved index, and left out.")
        names, body = names.iloc[1:], body.iloc[:, 1:]
    for column in names.index[names == ""]:
        first = body.index[body[column] != ""][0]
        raise ValueError(
            f"{path}, row {first}: column {column + 1} has a value, but no name in row {row}. Name it, or "
            "look for a stray separator."
        )
    if names.duplicated().any():
        raise ValueError(
            f"{path}, row {row}: two columns are named {some(names[names.duplicated()])}. Rename one."
        )
    return body.set_axis(list(names), axis=1)


def _looks_like_data(names: pd.Series, body: pd.DataFrame, known: tuple[str, ...]) -> bool:
    if {name.casefold() for name in names} & {name.casefold() for name in (*LABEL_NAMES, *known)}:
        return False
    if [name for name in names if name] == [str(number) for number in range((names != "").sum())]:
        return False  # pandas' default names
    sample = body.head(_SAMPLE_ROWS)
    if numeric := [column for column in body if names[column] and Readings(sample[column]).mostly_numeric]:
        own = Readings(names[numeric])
        return bool((own.numeric | own.missing).all())
    is_repeated = (sample == names).all(axis=1)
    return 2 * (sample[~is_repeated] == names).any().sum() > len(names)
