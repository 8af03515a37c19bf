"""Reading a CSV or TSV file as people save it."""

import codecs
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
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd

from ...method.data import warnings_and_limits
from .numerals import MISSING, Readings, Typed, text_of
from .tables import SAMPLE_ROWS, Table, header_of, named, without_blanks

HEAD_ROWS = 200  # read as text, to find the header and the columns that pandas can parse
_ROWS_FOR_MARKS = 40
_SEPARATORS = "\t;,|"  # on a tie the earlier wins, since a comma may be a decimal mark
# A table's few words cannot tell code pages apart, so only the commonest one is a candidate.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_R_HEADER = re.compile(rb'("[^"\n]*" )+"[^"\n]*"\n')  # write.table separates by spaces
_MISSING = {spelling for text in MISSING for spelling in (text, text.upper(), text.title())} | {"NaN"}


@dataclass(frozen=True)
class _File:
    path: Path
    content: bytes  # in UTF-8
    separator: str
    width: int

    def read(self, after: int = 0, **options: Any) -> pd.DataFrame:
        """The rows after that one, numbered as a spreadsheet does."""
        stream = io.BytesIO(self.content)
        list(islice(_rows(stream, self.separator), after))  # pandas' skiprows slows every later row
        has_spaces = self.content.find(b" ", stream.tell()) >= 0  # skipping them takes a fifth longer
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                stream, sep=self.separator, names=range(self.width), index_col=False,
                keep_default_na=False, skip_blank_lines=False, skipinitialspace=has_spaces, **options,
            )  # fmt: skip
        cells.index += after + 1
        if b'"' in self.content:
            self._refuse_stray_quotes(cells)
        return cells

    def texts(self, after: int = 0, **options: Any) -> pd.DataFrame:
        return self.read(after, dtype=object, na_filter=False, **options)

    def _refuse_stray_quotes(self, cells: pd.DataFrame) -> None:
        """Two of them make one cell of all the rows between them."""
        for _, column in cells.select_dtypes(exclude="number").items():
            for text in map(str, column.unique()):
                if "\n" in text.strip() and text.count(self.separator) >= max(1, self.width - 1):
                    raise ValueError(
                        f"{self.path}, row {column.index[column == text][0]}: a quoted cell runs over "
                        "the next rows. Remove the stray quote, or the line break in that cell."
                    )


def read_delimited(
    path: Path, decimal: str | None, encoding: str | None, known: tuple[str, ...], header: bool
) -> Table:
    content = _read_as_utf8(path, encoding)
    separator = _separator(path, content)
    if header and _has_row_names(content, separator):
        content = b'""' + separator.encode() + content
    for rows in (HEAD_ROWS, None):  # the first rows show the width, unless a later one is wider
        file = _File(path, content, separator, _width(path, content, separator, rows))
        try:
            return _table(file, decimal, known, header)
        except pd.errors.ParserError as error:
            cause = str(error).strip().rpartition("error: ")[2]
    raise ValueError(f"{path} is not a regular table ({cause}). Check the quotes near there.")


def _table(file: _File, decimal: str | None, known: tuple[str, ...], header: bool) -> Table:
    """The first rows show the header, and which columns hold numbers. Then pandas parses all rows at once.

    A column in which it meets anything else is read again as text, for `Readings` to judge.
    """
    head = without_blanks(_as_text(file.texts(nrows=HEAD_ROWS)))
    names = header_of(file.path, head, known, header)
    first_rows = head[head.index > names.name][:_ROWS_FOR_MARKS]
    samples = {place: Readings(cells) for place, cells in first_rows.items()}
    numeric = [place for place, sample in samples.items() if sample.mostly_numeric]
    shown = {mark for place in numeric for mark in samples[place].marks}
    mark = decimal or min(shown, default=".")
    body = file.read(
        names.name,
        decimal=mark,
        dtype={place: object for place in range(file.width) if place not in numeric},
        na_values=dict.fromkeys(numeric, _MISSING),
    )

    values = {place: body[place].to_numpy() for place in numeric}

    def is_parsed(place: int) -> bool:
        """Whether pandas read each cell as we would, with no doubt about the decimal mark."""
        is_sure = decimal or {mark} in (shown, samples[place].marks)
        kind = values[place].dtype.kind
        return kind in "iu" or bool(kind == "f" and is_sure and not np.isinf(values[place]).any())

    def cells_of(place: int) -> pd.Series:
        return file.texts(names.name, usecols=[place])[place]

    columns: dict[int, Readings] = {
        place: Typed(values[place].astype(float, copy=False), partial(cells_of, place), samples[place].marks)
        for place in filter(is_parsed, numeric)
    }
    texts = {place: body[place] for place in body if place not in numeric}
    if odd := [place for place in numeric if place not in columns]:
        texts |= file.texts(names.name, usecols=odd).items()
    columns = dict(sorted((columns | {place: Readings(cells) for place, cells in texts.items()}).items()))
    is_case = ~reduce(np.logical_and, (column.missing for column in columns.values()))
    if doubtful := set(body.index[~is_case] - 1):  # a row of NA is an example, and an empty row is none
        spelt = _as_text(file.texts(skiprows=lambda row: row not in doubtful))
        is_case[~is_case] = (spelt != "").any(axis=1)
        columns = {place: column.select(is_case) for place, column in columns.items()}
    rows = body.index[is_case]
    return Table(file.path, rows, named(file.path, names, rows, columns), file.separator, decimal)


def _as_text(cells: pd.DataFrame) -> pd.DataFrame:
    texts = np.frompyfunc(text_of, 1, 1)(cells.to_numpy())
    return pd.DataFrame(texts, cells.index, cells.columns, dtype=object)


def _read_as_utf8(path: Path, encoding: str | None) -> bytes:
    limit, is_packed = warnings_and_limits.MAX_TABLE_BYTES, path.suffix.lower() == ".gz"
    warnings_and_limits.check_table_bytes(path, path.stat().st_size)
    try:
        with gzip.open(path) if is_packed else path.open("rb") as file:
            content = file.read(limit + 1 if is_packed else -1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be unpacked ({error}). Copy or compress it again.") from error
    warnings_and_limits.check_table_bytes(path, len(content))
    taken = encoding or chardet.detect(content, max_bytes=limit, include_encodings=_ENCODINGS)["encoding"]
    if taken and (encoding or taken not in ("ascii", "utf-8")):
        try:
            text = content.decode(taken)
        except (UnicodeDecodeError, LookupError) as error:
            raise ValueError(f"{path} cannot be read as {taken} ({error}). Set another encoding.") from error
        if not (encoding or taken.lower() == "utf-8-sig"):
            word = re.search(r"\w{0,20}[^\x00-\x7f\ufeff]\w{0,20}", text)
            check = f" If {word[0]!r} is misspelt, set encoding, as to 'cp1251' for Cyrillic." if word else ""
            warnings_and_limits.notify(path, f"it is not in UTF-8, and is read as {taken}.{check}")
        content = text.encode()
    if not taken or b"\0" in content:
        raise ValueError(f"{path} is not a text table. Save it as CSV.")
    if b"\r" in content:
        content = re.sub(rb"\r\r+\n", b"\n", content).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\xef" in content:  # a byte-order mark may also stand where two files were joined
        content = content.replace(codecs.BOM_UTF8, b"")
    return content.removesuffix(b"\x1a")


def _rows(stream: io.BytesIO, separator: str) -> Iterator[list[str]]:
    """It reads no further in the stream than it must."""
    return csv.reader(map(bytes.decode, stream), delimiter=separator, skipinitialspace=True)


def _separator(path: Path, content: bytes) -> str:
    """The one that splits the most rows into equally many cells."""
    if not content or content.isspace():
        raise ValueError(f"{path} is empty. It needs a row of column names, and a row for each example.")
    if _R_HEADER.match(content):
        return " "

    def agreeing(separator: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # under the wrong separator, a long row is one overlong cell
            rows = islice(filter(any, _rows(io.BytesIO(content), separator)), SAMPLE_ROWS)
            widths.update(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    return max(_SEPARATORS, key=agreeing)


def _has_row_names(content: bytes, separator: str) -> bool:
    """R's write.table starts each row with its name, and gives that column no cell in the header."""
    try:
        names, *rows = islice(_rows(io.BytesIO(content), separator), SAMPLE_ROWS)
    except csv.Error:  # which `_width` explains
        return False
    rows = list(filter(any, rows))
    if len(names) < 2 or not all(names) or {len(row) for row in rows} != {len(names) + 1}:
        return False
    firsts = Readings(pd.Series([row[0] for row in rows], dtype=object))
    return firsts.is_unique and not (firsts.values() % 1 > 0).any() and any(row[-1] for row in rows)


def _width(path: Path, content: bytes, separator: str, rows: int | None) -> int:
    try:
        width = max(1, *map(len, islice(_rows(io.BytesIO(content), separator), rows)))
    except csv.Error as error:
        raise ValueError(f"{path} is not a regular table ({error}). Look for an unclosed quote.") from error
    if width * len(content) > warnings_and_limits.MAX_VALUES:  # only then are the lines worth counting
        remedy = "Look for a row with far too many separators."
        warnings_and_limits.check_size(path, width * content.count(b"\n"), remedy)
    return width
