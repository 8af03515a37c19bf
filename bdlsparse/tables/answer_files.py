"""Predictions in the format that a file's name asks for."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..method.common.files import check_replaceable, head_of, write_atomically

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
SUFFIXES = (*SEPARATORS, ".xlsx", ".parquet")
ROWS_AT_ONCE = 50_000
ROWS_IN_A_SHEET = 2**20 - 1
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def check_output(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"The format goes by the name, so end {path.name} in .csv, .tsv, .xlsx or .parquet.")
    check_replaceable(path, "a table of predictions", _holds_predictions)


def _holds_predictions(path: Path) -> bool:
    from python_calamine import CalamineError

    try:
        if path.suffix.lower() == ".xlsx":
            (sheet,) = pd.read_excel(path, None, nrows=0, engine="calamine").values()
            return "epistemic" in sheet
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path, columns=["epistemic"]).shape[1] == 1
    except (ValueError, OSError, CalamineError):
        return False
    return b"epistemic" in head_of(path).partition(b"\n")[0]


def write(path: Path, table: pd.DataFrame) -> None:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        content = table.reset_index().to_parquet(index=False)
    elif suffix == ".xlsx":
        content = _as_workbook(table.reset_index())
    else:  # Excel needs the mark to see UTF-8
        content = "".join(as_text(table, SEPARATORS[suffix])).encode("utf-8-sig", "replace")
    write_atomically(path, content)


def as_text(table: pd.DataFrame, separator: str = ",") -> Iterator[str]:
    """In pieces. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def guarded(cell: str) -> str:
        return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell

    digits = 12 if "mean" in table else 6  # a target may be far larger than its spread
    for first in range(0, len(table), ROWS_AT_ONCE):
        rows = table.iloc[first : first + ROWS_AT_ONCE].reset_index()
        rows = rows.assign(**{name: rows[name].map(guarded) for name in ("file", "label") if name in rows})
        rows = rows.map(lambda cell: float(f"{cell:.{digits}g}") if isinstance(cell, float) else cell)
        # Quoted, because a spreadsheet that splits at semicolons would find a new cell inside a name.
        yield rows.to_csv(
            sep=separator, header=first == 0, index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
        )


def _as_workbook(table: pd.DataFrame) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell, WriteOnlyCell

    if len(table) > ROWS_IN_A_SHEET:
        raise ValueError(f"A sheet cannot hold {len(table):,} rows. End --out in .csv or .parquet.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def text_cell(text: str) -> Cell:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", text))
        cell.data_type = "s"  # never a formula
        return cell

    for row in (table.columns, *table.itertuples(index=False)):
        sheet.append([text_cell(value) if isinstance(value, str) else value for value in row])
    book.save(content := io.BytesIO())
    return content.getvalue()
