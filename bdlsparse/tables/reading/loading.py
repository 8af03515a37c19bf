"""One entry to all data: the paper's data sets by name, and a user's own from files or memory."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...method.common.checks import check_choice
from ...method.data.published import NAMES, load_published
from ...method.data.split import Data
from . import datasets
from .spreadsheets import SPREADSHEETS
from .table_sources import as_pandas, is_parquet

TASKS = ("classification", "regression")
_FRAME_OPTIONS = ("task", "label", "categorical", "ignore", "decimal")
_ARRAY_OPTIONS = ("task", "channels")


def load_data(
    name: Any,
    data_dir: str | os.PathLike[str] | None = None,
    *,
    download: bool = True,
    label: str | None = None,
    task: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    channels: str | None = None,
    image_size: int | None = None,
    test_fraction: float = 0.2,
    seed: int = 0,
) -> Data:
    """Load one of the paper's data sets by name, or your own, standardised by its training part.

    Images come channels first. CIFAR's training batches are flipped and cropped at random; test images
    never are. Whatever is skipped or filled in is reported in a `DataWarning`.

    >>> data = bs.load_data("fmnist-subset")
    >>> tuple(data.train.x.shape), data.classes[1]
    ((6000, 1, 28, 28), 'Trouser')

    Args:
        name: "fmnist", "cifar10", "cifar100", the shipped "fmnist-subset" (6,000 + 1,000 images); a data
            frame of pandas, Polars or Arrow; a pair (x, y); or the path of a table (CSV or TSV, perhaps
            gzipped; Excel; Parquet), an .npz, or a folder of class folders.
        data_dir: where a named data set is, or is downloaded to if `download` allows.
        label: the column to predict; by default the one named label, class or target, else the last.
        task: "regression" to predict it as a number, which then keeps its own units, or "classification".
        categorical: columns to take as categories, even if they hold numbers.
        ignore: columns to leave out.
        decimal: "." or ",", for a table that does not show which it uses.
        encoding: for a table whose encoding is not recognised, such as "cp1251".
        header: False if the first row is already data. The columns are then named 0, 1, 2 and so on.
        channels: "first" or "last", for an .npz whose shape does not show which.
        image_size: the side to which the images of class folders are resized.
        test_fraction: the share of each class that is set aside, if your data have no test part.
        seed: fixes that split.
    """
    if task is not None:
        check_choice("task", task, TASKS)
    if header not in (True, False):
        raise ValueError(f"header must be True or False, not {header!r}.")
    options = {
        "task": task, "label": label, "categorical": _names(categorical), "ignore": _names(ignore),
        "decimal": decimal, "encoding": encoding, "header": None if header else False, "channels": channels,
        "image_size": image_size,
    }  # fmt: skip
    given: dict[str, Any] = {option: value for option, value in options.items() if value not in (None, [])}
    if isinstance(name, str) and name in NAMES:
        _check_options(given, (), f"the data set {name!r}")
        return load_published(name, data_dir, download)
    source, load, allowed = _reader_of(name)
    if data_dir is not None:
        raise ValueError("data_dir is for the named data sets. Give your own as the first argument alone.")
    _check_options(given, allowed, str(source) if isinstance(source, Path) else "data in this form")
    if load is datasets.load_table and "label" not in allowed:
        given["label"] = source.columns[-1]
    return load(source, test_fraction, seed, **given)


def _reader_of(name: Any) -> tuple[Any, Callable[..., Data], Sequence[str]]:
    """The source as its reader takes it, that reader, and its options."""
    if isinstance(name := as_pandas(name), pd.DataFrame):
        return name, datasets.load_table, _FRAME_OPTIONS
    if isinstance(name, tuple | list) and len(name) == 2:
        x, y = map(as_pandas, name)
        if isinstance(x, pd.DataFrame):
            return _joined(x, y), datasets.load_table, [each for each in _FRAME_OPTIONS if each != "label"]
        return (np.asarray(x), np.asarray(y)), datasets.load_arrays, _ARRAY_OPTIONS
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"Expected a name, a path, a DataFrame or a pair (x, y), not {type(name).__name__}.")
    path = Path(name).expanduser()
    if not path.exists():
        if isinstance(name, str) and path.name == name and not path.suffix:
            check_choice("data set", name, NAMES)
        raise FileNotFoundError(f"There is no file or folder at {path}. Check the path.")
    suffix = path.suffix.lower()
    if is_parquet(path):
        return path, datasets.load_table, _FRAME_OPTIONS
    if path.is_dir():
        return path, datasets.load_folders, ("image_size",)
    if suffix in (".npz", ".npy"):
        return path, datasets.load_arrays, _ARRAY_OPTIONS
    more = ("header",) if suffix in SPREADSHEETS else ("header", "encoding")
    return path, datasets.load_table, (*_FRAME_OPTIONS, *more)


def _joined(x: pd.DataFrame, y: Any) -> pd.DataFrame:
    if np.shape(y) not in ((len(x),), (len(x), 1)):
        raise ValueError(
            f"y has shape {np.shape(y)}, but must hold one label for each of {len(x):,} rows of x."
        )
    if not isinstance(y, pd.Series | pd.DataFrame):
        y = pd.Series(np.ravel(y), x.index)
    if not y.index.equals(x.index):
        raise ValueError("x and y have different indices. Align them, or pass y.to_numpy() to go by place.")
    labels = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y
    name = labels.name if isinstance(labels.name, str) else "y"
    if name in x:
        raise ValueError(f"x has a column {name!r}, as the label is named. Drop it from x, or rename it.")
    return x.assign(**{name: labels.array})


def _names(given: Sequence[str] | None) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def _check_options(given: dict[str, Any], allowed: Sequence[str], source: str) -> None:
    if given.get("task") == "classification" and "task" not in allowed:
        del given["task"]  # it is the only one there
    if idle := [option for option in given if option not in allowed]:
        raise ValueError(f"{', '.join(idle)} does not apply to {source}. Leave it out.")
