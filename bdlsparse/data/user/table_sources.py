"""Tables from wherever people hold them: text, Excel, Parquet, or a DataFrame."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ...common.checks import check_choice
from .delimited import read_delimited
from .numerals import MARKS, Numbers, Readings, stripped
from .tables import Table, header_of, named, table_of_cells, without_blanks
from .warnings_and_limits import check_size, check_table_bytes, notify, some

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
IN_MEMORY = Path("DataFrame")  # stands for a file's name in messages


def read_table(
    source: Path | pd.DataFrame,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    known: tuple[str, ...] = (),
    header: bool = True,
) -> Table:
    """`known` are names that mark a row as the header, even if its other cells are numbers."""
    if decimal is not None:
        check_choice("decimal mark", decimal, MARKS)
    if isinstance(source, pd.DataFrame):
        return _of_frame(IN_MEMORY, source, decimal)
    suffix = source.suffix.lower()
    if suffix in PARQUET:
        frame = _read_parquet(source)
        return _of_frame(source, frame.set_axis(pd.RangeIndex(len(frame))), decimal)
    if suffix in SPREADSHEETS:
        cells = _read_sheet(source)
        return table_of_cells(source, cells, header_of(source, cells, known, header), ",", decimal)
    return read_delimited(source, decimal, encoding, known, header)


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        sizes = pyarrow.parquet.read_metadata(path)
        check_size(path, sizes.num_rows * sizes.num_columns, "Take a sample of its rows.")
        return pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet ({error}). Copy or save it again.") from error


def _read_sheet(path: Path) -> pd.DataFrame:
    from python_calamine import CalamineError

    check_table_bytes(path, path.stat().st_size)
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise ValueError(
            f"{path} cannot be read as a spreadsheet ({error}). Save it again without a password, or as CSV."
        ) from error
    filled = sorted((name for name in sheets if sheets[name].size), key=lambda name: -sheets[name].size)
    if not filled:
        raise ValueError(f"{path} is empty. It needs a row of column names, and a row for each case.")
    if filled[1:]:
        notify(
            path,
            f"the largest sheet, {filled[0]!r}, is read, and {some(filled[1:])} left out. For another, "
            "save it alone, or pass pandas.read_excel(path, sheet_name=...).",
        )
    cells = sheets[filled[0]].astype(str).apply(stripped)
    return without_blanks(cells.set_axis(cells.index + 1))


def _of_frame(path: Path, frame: pd.DataFrame, decimal: str | None) -> Table:
    if frame.empty:
        raise ValueError(f"{path} has no rows of data. It needs a row for each case.")
    if frame.columns.nlevels > 1:
        raise ValueError(f"{path} has several levels of column names. Give each column one name.")
    names = stripped(pd.Series(frame.columns, dtype=object)).rename("of names")
    columns = {place: _readings(column) for place, (_, column) in enumerate(frame.items())}
    coded = tuple(names[[isinstance(kind, pd.CategoricalDtype) for kind in frame.dtypes]])
    readings = named(path, names, frame.index, columns)
    return Table(path, frame.index, readings, decimal=decimal, categorical=coded)


def _readings(column: pd.Series) -> Readings:
    if column.dtype.kind not in "iuf":
        # As text first, since True equals 1, and a list has no hash.
        return Readings(
            stripped(column.astype(str).where(column.notna()) if column.dtype == object else column)
        )
    return Numbers(column.to_numpy(float, na_value=np.nan), partial(stripped, column), None)
