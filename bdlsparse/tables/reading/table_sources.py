"""Tables from wherever people hold them: text, Excel, Parquet, or a DataFrame."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import narwhals
import numpy as np
import pandas as pd
import pyarrow

from ...method.common.checks import check_choice
from ...method.data.warnings_and_limits import check_size
from .delimited import read_delimited
from .numerals import MARKS, readings_of, text_of
from .spreadsheets import SPREADSHEETS, read_spreadsheet
from .tables import Table, named

PARQUET = (".parquet", ".pq")
IN_MEMORY = Path("DataFrame")  # stands for a file's name in messages


def as_pandas(given: Any) -> Any:
    """A data frame or a series of Polars or Arrow becomes one of pandas. Anything else stays as it is."""
    if isinstance(given, pd.DataFrame | pd.Series | np.ndarray):
        return given
    if isinstance(given, pyarrow.RecordBatch):
        given = pyarrow.table(given)
    found = narwhals.from_native(given, pass_through=True, allow_series=True)
    if isinstance(found, narwhals.LazyFrame):
        found = found.collect()
    return found.to_pandas() if isinstance(found, narwhals.DataFrame | narwhals.Series) else given


def read_table(
    source: Path | pd.DataFrame,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    known: tuple[str, ...] = (),
    header: bool = True,
    is_wanted: Callable[[str], bool] = lambda name: True,
) -> Table:
    """`known` are names that mark a row as the header, even if its other cells are numbers.

    A column of Parquet or a DataFrame that is not wanted may hold anything, so it comes back empty.
    """
    if decimal is not None:
        check_choice("decimal mark", decimal, MARKS)
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if name in known and name not in source]
        frame = source.reset_index(levels).set_axis(source.index) if levels else source
        return _of_frame(IN_MEMORY, frame, decimal, is_wanted)
    if is_parquet(source):
        frame = _read_parquet(source, is_wanted)
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
        return _of_frame(source, frame, decimal, is_wanted, tuple(map(str, levels)))
    if source.suffix.lower() in SPREADSHEETS:
        return read_spreadsheet(source, decimal, known, header)
    return read_delimited(source, decimal, encoding, known, header)


def is_parquet(path: Path) -> bool:
    """A file, or a folder of its parts, as Spark and Arrow write."""
    parts = [*path.glob("*"), *path.glob("*=*/**/*")] if path.is_dir() else []
    if any(part.is_dir() and "=" not in part.name and part.name[0] not in "._" for part in parts):
        return False  # class folders
    return any(each.suffix.lower() in PARQUET for each in (path, *parts))


def _read_parquet(path: Path, is_wanted: Callable[[str], bool]) -> pd.DataFrame:
    from pyarrow.dataset import dataset

    try:
        parts = dataset(path, format="parquet", partitioning="hive" if path.is_dir() else None)
        names = parts.schema.names
        wanted = list(filter(is_wanted, names))
        check_size(path, parts.count_rows() * len(wanted), "Take a sample of its rows.")
        frame = parts.to_table(columns=wanted).to_pandas()
        stored = {name for part in parts.get_fragments() for name in part.physical_schema.names}
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet ({error}). Copy or save it again.") from error
    names = [
        name for name in names if name not in frame.index.names and not name.startswith("__index_level_")
    ]
    # The columns that name the folders go first, since the last one is the default label.
    return frame.rename(columns=str).reindex(columns=sorted(names, key=stored.__contains__))


def _of_frame(
    path: Path,
    frame: pd.DataFrame,
    decimal: str | None,
    is_wanted: Callable[[str], bool],
    indices: tuple[str, ...] = (),
) -> Table:
    if frame.empty:
        raise ValueError(f"{path} has no rows of data. It needs a row for each example.")
    if frame.columns.nlevels > 1:
        raise ValueError(f"{path} has several levels of column names. Give each column one name.")
    names = pd.Series(map(text_of, frame.columns), name="of names", dtype=object)
    columns, coded = {}, []
    for place, (name, (_, cells)) in enumerate(zip(names, frame.items(), strict=True)):
        columns[place] = readings_of(cells if is_wanted(name) else pd.Series("", frame.index, dtype=object))
        if isinstance(cells.dtype, pd.CategoricalDtype):
            coded.append(name)
    readings = named(path, names, frame.index, columns)
    return Table(path, frame.index, readings, decimal=decimal, categorical=tuple(coded), indices=indices)
