"""Reading a CSV or TSV file as people save it."""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from . import warnings_and_limits
from .numerals import MISSING, Numbers, Readings, stripped
from .tables import LABEL_NAMES, SAMPLE_ROWS, Table, header_of, named, without_blanks

HEAD_ROWS = 1_000  # read as text, to find the header and the columns that pandas can parse
_SEPARATORS = "\t;,|"  # on a tie the earlier wins, since a comma may be a decimal mark
_NOT_WESTERN = re.compile(r"[¡-ÿ]{4,}|[a-z][³¹¿¾±¶¼][a-z]")
_R_HEADER = re.compile(r'("[^"\n]*" )+"[^"\n]*"\n')  # write.table separates by spaces
_MISSING = {spelling for text in MISSING for spelling in (text, text.upper(), text.title())} | {"NaN"}


class _Stream(io.TextIOBase):
    """Unlike StringIO it makes no copy of what may be a gigabyte."""

    def __init__(self, text: str) -> None:
        self.text, self.place = text, 0

    def read(self, size: int | None = -1) -> str:
        start = self.place
        self.place = len(self.text) if size is None or size < 0 else start + size
        return self.text[start : self.place]


@dataclass(frozen=True)
class _File:
    path: Path
    text: str
    separator: str
    width: int

    def read(self, after: int = 0, **options: Any) -> pd.DataFrame:
        """The rows after that one, numbered as a spreadsheet does."""
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                _Stream(self.text), sep=self.separator, names=range(self.width), index_col=False,
                keep_default_na=False, skip_blank_lines=False, skipinitialspace=True,
                **{"skiprows": after} | options,
            )  # fmt: skip
        return cells.set_axis(cells.index + after + 1)

    def texts(self, after: int = 0, **options: Any) -> pd.DataFrame:
        return self.checked(self.read(after, dtype=object, na_filter=False, **options))

    def checked(self, cells: pd.DataFrame) -> pd.DataFrame:
        """As stripped text. Two stray quotes make one cell of all the rows between them."""
        cells = pd.DataFrame({place: stripped(column) for place, column in cells.items()}, cells.index)
        for _, column in cells.items() if '"' in self.text else ():
            for text in column.unique():
                if "\n" in text and text.count(self.separator) >= max(1, self.width - 1):
                    raise ValueError(
                        f"{self.path}, row {column.index[column == text][0]}: a quoted cell runs over "
                        "the next rows. Remove the stray quote, or the line break in that cell."
                    )
        return cells


def read_delimited(
    path: Path, decimal: str | None, encoding: str | None, known: tuple[str, ...], header: bool
) -> Table:
    text = _read_text(path, encoding)
    separator = _separator(path, text)
    if header and _has_row_names(text, separator):
        text = '""' + separator + text
    names, lines = None, text.count("\n")
    if lines > 2 * HEAD_ROWS:
        file = _File(path, text, separator, _width(path, text, separator, lines, HEAD_ROWS))
        # A row that is wider than the first ones, or a broken one, is for the general way below to explain.
        with suppress(pd.errors.ParserError):
            head = without_blanks(file.texts(nrows=HEAD_ROWS))
            if len(head) > HEAD_ROWS // 4:
                names = header_of(path, head, known, header)
                return _long_table(file, head[head.index > names.name], names, decimal, known)
    try:
        cells = without_blanks(_File(path, text, separator, _width(path, text, separator, lines)).texts())
    except pd.errors.ParserError as error:
        cause = str(error).strip().rpartition("error: ")[2]
        raise ValueError(
            f"{path} is not a regular table ({cause}). Check the quotes and separators there."
        ) from error
    names = header_of(path, cells, known, header) if names is None else names
    body = cells[cells.index > names.name]
    columns = {place: Readings(column) for place, column in body.items()}
    return Table(path, body.index, named(path, names, body.index, columns), separator, decimal)


def _long_table(
    file: _File, head: pd.DataFrame, names: pd.Series, decimal: str | None, known: tuple[str, ...]
) -> Table:
    """pandas parses the columns that begin as numbers, unless they may be classes, whose spelling counts."""
    samples = {place: Readings(cells) for place, cells in head.head(SAMPLE_ROWS).items()}
    labels = [p for p, name in names.items() if name.casefold() in LABEL_NAMES or name in known[:1]]
    classes = [p for p in labels or head.columns[-1:] if 2 * len(samples[p].distinct) < len(samples[p].cells)]
    numeric = {
        place: column for place, column in samples.items() if column.mostly_numeric and place not in classes
    }
    mark = decimal or ("," if any(column.marks == {","} for column in numeric.values()) else ".")
    body = file.read(
        names.name,
        decimal=mark,
        dtype={place: "category" for place in range(file.width) if place not in numeric},
        na_values=dict.fromkeys(numeric, _MISSING),
    )

    def is_parsed(place: int) -> bool:
        """Whether pandas read each cell as we would, with no doubt about the decimal mark."""
        is_sure = decimal or numeric[place].marks == {mark} or (file.separator, mark) == (",", ".")
        kind = body[place].dtype.kind
        return kind in "iu" or bool(kind == "f" and is_sure and not np.isinf(body[place]).any())

    parsed = [place for place in numeric if is_parsed(place)]
    texts = file.checked(body.drop(columns=list(numeric)))
    if odd := [place for place in numeric if place not in parsed]:
        texts = texts.join(file.texts(names.name, usecols=odd))
    filled = body[parsed].notna().any(axis=1).to_numpy(bool, copy=True)
    if not filled.all():
        filled[~filled] = (texts[~filled] != "").any(axis=1)
    if doubtful := set(body.index[~filled] - 1):  # they may hold nothing but NA
        filled[~filled] = (file.texts(skiprows=lambda row: row not in doubtful) != "").any(axis=1)
    keep = slice(None) if filled.all() else filled

    def text_of(place: int) -> pd.Series:
        return file.texts(names.name, usecols=[place])[place].iloc[keep]

    columns: dict[int, Readings] = {place: Readings(cells.iloc[keep]) for place, cells in texts.items()}
    for place in parsed:
        values = body[place].to_numpy(float)[keep]
        shows_mark = body[place].dtype.kind == "f" and (numeric[place].marks or (values % 1 > 0).any())
        columns[place] = Numbers(values, partial(text_of, place), {mark} if shows_mark else set())
    readings = named(file.path, names, body.index[keep], dict(sorted(columns.items())))
    return Table(file.path, body.index[keep], readings, file.separator, decimal)


def _read_text(path: Path, encoding: str | None) -> str:
    from bs4 import UnicodeDammit

    limit, is_packed = warnings_and_limits.MAX_TABLE_BYTES, path.suffix.lower() == ".gz"
    warnings_and_limits.check_table_bytes(path, path.stat().st_size)
    try:
        with gzip.open(path) if is_packed else path.open("rb") as file:
            content = file.read(limit + 1 if is_packed else -1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be unpacked ({error}). Copy or compress it again.") from error
    warnings_and_limits.check_table_bytes(path, len(content))
    if encoding is None:
        decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
        text = decoded.unicode_markup or ""
        if not str(decoded.original_encoding).startswith("utf") and (word := _NOT_WESTERN.search(text)):
            raise ValueError(
                f"{path} is not in UTF-8, and as Windows-1252 it has words like {word[0][:20]!r}. Set "
                "encoding, for instance to 'cp1251' for Cyrillic, 'cp1250' for Polish, or 'cp1252' if that "
                "word is right."
            )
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
    if "\r" in text:
        text = re.sub(r"\r\r*\n", "\n", text).replace("\r", "\n")
    return text.replace("\ufeff", "").removesuffix("\x1a")


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    lines = (line[0] for line in re.finditer(r".*\n?", text))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(path: Path, text: str) -> str:
    """The one that splits the most rows into equally many cells."""
    if not text or text.isspace():
        raise ValueError(f"{path} is empty. It needs a row of column names, and a row for each case.")
    if _R_HEADER.match(text):
        return " "

    def agreeing(separator: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # under the wrong separator, a long row is one overlong cell
            rows = islice(filter(any, _rows(text, separator)), SAMPLE_ROWS)
            widths.update(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    return max(_SEPARATORS, key=agreeing)


def _has_row_names(text: str, separator: str) -> bool:
    """R's write.table starts each row with its name, and gives that column no cell in the header."""
    try:
        names, *rows = islice(_rows(text, separator), SAMPLE_ROWS)
    except csv.Error:  # which `_width` explains
        return False
    rows = list(filter(any, rows))
    if len(names) < 2 or not all(names) or {len(row) for row in rows} != {len(names) + 1}:
        return False
    firsts = Readings(pd.Series([row[0] for row in rows], dtype=object))
    return firsts.is_unique and not (firsts.values() % 1 > 0).any() and any(row[-1] for row in rows)


def _width(path: Path, text: str, separator: str, lines: int, rows: int | None = None) -> int:
    try:
        width = max(1, *map(len, islice(_rows(text, separator), rows)))
    except csv.Error as error:
        raise ValueError(f"{path} is not a regular table ({error}). Look for an unclosed quote.") from error
    warnings_and_limits.check_size(path, width * lines, "Look for a row with far too many separators.")
    return width
