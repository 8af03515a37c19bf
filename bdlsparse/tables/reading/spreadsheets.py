"""Reading a workbook as its reader sees it: a visible sheet, whose merged cells cover their rows."""

from pathlib import Path
from typing import Any

import pandas as pd

from ...method.data.warnings_and_limits import check_table_bytes, notify, some
from .numerals import readings_of, text_of
from .tables import Table, header_of, named, without_blanks

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_spreadsheet(path: Path, decimal: str | None, known: tuple[str, ...], header: bool) -> Table:
    sheet = _largest_sheet(path)
    cells = pd.DataFrame(
        [map(_as_shown, row) for row in sheet.to_python(skip_empty_area=False)], dtype=object
    )
    cells.index += 1
    texts = without_blanks(cells.map(text_of))
    names = header_of(path, texts, known, header)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if top >= names.name and top < len(cells) and left < cells.shape[1]:  # a title stays in one cell
            cells.iloc[top : bottom + 1, left : right + 1] = cells.iat[top, left]
    body = cells.loc[texts.index[texts.index > names.name], texts.columns]
    columns = {place: readings_of(column) for place, column in body.items()}
    return Table(path, body.index, named(path, names, body.index, columns), decimal=decimal)


def _as_shown(cell: Any) -> Any:
    """A workbook keeps all numbers as floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _largest_sheet(path: Path) -> Any:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    check_table_bytes(path, path.stat().st_size)
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [
            book.get_sheet_by_name(sheet.name)
            for sheet in book.sheets_metadata
            if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        ]
    except CalamineError as error:
        raise ValueError(
            f"{path} cannot be read as a spreadsheet ({error}). Save it again without a password, or as CSV."
        ) from error
    filled = sorted(
        (sheet for sheet in sheets if sheet.height), key=lambda sheet: -sheet.height * sheet.width
    )
    if not filled:
        raise ValueError(
            f"{path} is empty, but for any hidden sheets. It needs a row of column names, and a row for each "
            "case."
        )
    if others := [sheet.name for sheet in filled[1:]]:
        notify(
            path,
            f"the largest sheet, {filled[0].name!r}, is read, and {some(others)} left out. For another, "
            "save it alone, or pass pandas.read_excel(path, sheet_name=...).",
        )
    return filled[0]
