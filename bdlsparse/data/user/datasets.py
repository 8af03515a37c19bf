"""Loading a user's own table, .npz or class folders."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...common.checks import check_count
from ..formats import class_order
from ..split import Data, Split, stratified_choice
from . import archives, pictures
from .arrays import ArrayInputs
from .columns import fit_columns, label_column, read_labels
from .pictures import Labelled
from .stray_rows import check_rows
from .tables import read_table
from .warnings_and_limits import notify, some


def load_table(
    path: Path,
    test_fraction: float,
    seed: int,
    label: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
) -> Data:
    table = read_table(path, decimal=decimal, encoding=encoding, known=() if label is None else (str(label),))
    name = label_column(table, label)
    check_rows(table, name)
    labels = read_labels(table, name)
    classes = _classes(path, labels, f" (the column {name!r})")
    y = _indices(labels, classes)
    if lone := [own for own, count in zip(classes, y.bincount(), strict=True) if count == 1]:
        notify(
            path, f"the class {some(lone)} has only one row. Look for a subtotal, a typo or a file cut short."
        )
    held = stratified_choice(y, test_fraction, seed)
    inputs = fit_columns(table, name, ~held.numpy(), categorical, ignore)
    x = inputs.encode(table)
    return Data(Split(x[~held], y[~held]), Split(x[held], y[held]), classes, path.stem, inputs, "table")


def load_archive(path: Path, test_fraction: float, seed: int, channels: str | None = None) -> Data:
    train, test, names = archives.labelled_arrays(path, channels)
    classes = _classes(path, train[1], order=names)
    train, test = _parts(path, train, test, classes, test_fraction, seed)
    return _standardised(path, train, test, classes, path.stem, "npz")


def load_folders(path: Path, test_fraction: float, seed: int, image_size: int | None = None) -> Data:
    if image_size is not None:
        check_count("image_size", image_size)
    train, test = pictures.class_folders(path)
    classes = _classes(path, train[1])
    train, test = _parts(path, train, test, classes, test_fraction, seed)
    shape = pictures.common_shape(list(train[0]), image_size)
    images = pictures.decode(path, [*train[0], *test[0]], shape, resizing="asked" if image_size else "report")
    x_train, x_test = np.split(images, [len(train[0])])
    return _standardised(
        path, (x_train, train[1]), (x_test, test[1]), classes, path.resolve().name, "class folders"
    )


def _classes(
    path: Path, labels: np.ndarray, where: str = "", order: list[str] | None = None
) -> tuple[str, ...]:
    distinct = set(labels)
    if len(distinct) < 2:
        raise ValueError(
            f"{path} has only the class {some(distinct)}{where}. Classifying needs at least two."
        )
    return tuple(name for name in order if name in distinct) if order else class_order(distinct)


def _indices(labels: np.ndarray, classes: tuple[str, ...]) -> Tensor:
    return torch.tensor(pd.Index(classes).get_indexer(labels))


def _parts(
    path: Path, train: Labelled, test: Labelled | None, classes: tuple[str, ...], fraction: float, seed: int
) -> tuple[Labelled, Labelled]:
    if test is None:
        held = stratified_choice(_indices(train[1], classes), fraction, seed).numpy()
        return (train[0][~held], train[1][~held]), (train[0][held], train[1][held])
    if unseen := sorted({*test[1]} - {*classes}):
        raise ValueError(
            f"{path}: the class {some(unseen)} is only in the test part, so it cannot be learnt. Add "
            "training cases of it, or remove it."
        )
    if untested := sorted({*classes} - {*test[1]}):
        notify(path, f"the test part has no case of the class {some(untested)}.")
    return train, test


def _standardised(
    path: Path, train: Labelled, test: Labelled, classes: tuple[str, ...], name: str, source: str
) -> Data:
    inputs = ArrayInputs.fit(train[0])
    inputs.check_scale(path, test[0])
    first, second = (Split(inputs.encode(x), _indices(labels, classes)) for x, labels in (train, test))
    return Data(first, second, classes, name, inputs, source)
