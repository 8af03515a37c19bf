"""One entry to all data: the paper's data sets by name, and a user's own by path."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..common.checks import check_choice
from .published import NAMES, load_published
from .split import Data
from .user import datasets

_TABLE_OPTIONS = ("label", "categorical", "ignore", "decimal", "encoding")


def load_data(
    name: str | os.PathLike[str],
    data_dir: str | os.PathLike[str] | None = None,
    *,
    download: bool = True,
    label: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    channels: str | None = None,
    image_size: int | None = None,
    test_fraction: float = 0.2,
    seed: int = 0,
) -> Data:
    """Load one of the paper's data sets by name, or your own by path, standardised by its training part.

    Images come channels first. CIFAR's training batches are flipped and cropped at random; test images
    never are. Whatever is skipped or filled in is reported in a `DataWarning`.

    Args:
        name: "fmnist", "cifar10", "cifar100", the shipped "fmnist-subset" (6,000 + 1,000 images), or the
            path of a CSV or TSV table, an .npz, or a folder of class folders.
        data_dir: where a named data set is, or is downloaded to if `download` allows.
        label: a table's column of classes; by default the one named label, class or target, else the last.
        categorical: columns to take as categories, even if they hold numbers.
        ignore: columns to leave out.
        decimal: "." or ",", for a table that does not show which it uses.
        encoding: for a table that is not in UTF-8, UTF-16 or Windows-1252.
        channels: "first" or "last", for an .npz whose shape does not show which.
        image_size: the side to which the images of class folders are resized.
        test_fraction: the share of each class that is set aside, if your data have no test part.
        seed: fixes that split.
    """
    options = {
        "label": label, "categorical": _names(categorical), "ignore": _names(ignore),
        "decimal": decimal, "encoding": encoding, "channels": channels, "image_size": image_size,
    }  # fmt: skip
    given: dict[str, Any] = {option: value for option, value in options.items() if value not in (None, [])}
    if isinstance(name, str) and name in NAMES:
        _check_options(given, (), f"the data set {name!r}")
        return load_published(name, data_dir, download)
    path = Path(name).expanduser()
    if not path.exists():
        if isinstance(name, str) and path.name == name and not path.suffix:
            check_choice("data set", name, NAMES)
        raise FileNotFoundError(f"There is no file or folder at {path}. Check the path.")
    if data_dir is not None:
        raise ValueError("data_dir is for the named data sets. Give the whole path as the first argument.")
    load: Callable[..., Data]
    allowed: tuple[str, ...]
    if path.is_dir():
        load, allowed = datasets.load_folders, ("image_size",)
    elif path.suffix.lower() in (".npz", ".npy"):
        load, allowed = datasets.load_archive, ("channels",)
    else:
        load, allowed = datasets.load_table, _TABLE_OPTIONS
    _check_options(given, allowed, str(path))
    return load(path, test_fraction, seed, **given)


def _names(given: Sequence[str] | None) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def _check_options(given: dict[str, Any], allowed: Sequence[str], source: str) -> None:
    if idle := [option for option in given if option not in allowed]:
        raise ValueError(f"{', '.join(idle)} does not apply to {source}. Leave it out.")
