"""Loading a user's own table, arrays or class folders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...method.common.checks import check_count
from ...method.data.formats import Labelled, class_order
from ...method.data.split import Data, Split, stratified_choice
from ...method.data.standardisation import ArrayInputs
from ...method.data.target import Target
from ...method.data.tensors import as_tensor
from ...method.data.warnings_and_limits import all_problems, notify, some
from ..inputs.arrays import ArrayReader
from ..inputs.effects import outcomes_of
from ..inputs.settling import settle_columns
from . import archives, pictures
from .labels import class_names, label_column, read_target, without_unlabelled
from .stray_rows import check_rows, without_totals
from .table_sources import read_table
from .tables import Table

# As the test fraction, it lets all the data train. The test part is then the training part: never score it.
NO_TEST_PART: Any = object()


def load_table(
    source: Path | pd.DataFrame,
    test_fraction: float,
    seed: int,
    task: str | None = None,
    label: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool = True,
) -> Data:
    known = () if label is None else (str(label),)
    unwanted = {str(name).strip() for name in ignore} - {*known}
    table = read_table(
        source, decimal=decimal, encoding=encoding, known=known, header=header,
        is_wanted=lambda name: name.strip() not in unwanted,
    )  # fmt: skip
    ignored = list(map(table.require, ignore))
    table = replace(table, categorical=(*table.categorical, *map(table.require, categorical), *ignored))
    path, name = table.path, label_column(table, label, ignored)
    table = without_totals(table)
    check_rows(table, name)
    table = without_unlabelled(table, name, is_number=task == "regression")
    # If the label is faulty, the faults of the columns are still found.
    training, outcomes = np.arange(len(table.rows)), np.zeros((len(table.rows), 1))
    with all_problems() as gather:
        with gather():
            y, classes = _labels_of(table, name, task)
            held = _held_out(path, y if classes else len(y), test_fraction, seed)
            target = None if classes else _target_of(y[~held], y[held], name)
            training, outcomes = np.flatnonzero(~held), outcomes_of(y[~held], target)
        with gather():
            inputs = replace(settle_columns(table, name, training, outcomes, ignored), header=header)
    x = inputs.encode(table, training, outcomes)
    train = Split(as_tensor(x[training]), y[training], target=target)
    test = Split(as_tensor(x[np.flatnonzero(held)]), y[held], target=target) if held.any() else train
    return Data(train, test, classes, Path(path.name.removesuffix(".gz")).stem, inputs, "table")


def _labels_of(table: Table, name: str, task: str | None) -> tuple[Tensor, tuple[str, ...]]:
    if task == "regression":
        return torch.tensor(read_target(table, name)), ()
    labels = class_names(table, name, is_stated=bool(task))
    classes = _classes(table.path, labels, f" (the column {name!r})")
    y = _indices(labels, classes)[table.readings[name].codes]
    if lone := [kind for kind, count in zip(classes, y.bincount(), strict=True) if count == 1]:
        advice = "Look for a subtotal, a typo or a file cut short."
        notify(table.path, f"the class {some(lone)} has only one row. {advice}")
    return y, classes


def load_arrays(
    source: Path | Labelled,
    test_fraction: float,
    seed: int,
    task: str | None = None,
    channels: str | None = None,
) -> Data:
    path, given = (source, None) if isinstance(source, Path) else (archives.IN_MEMORY, source)
    train, test, names = archives.labelled_arrays(path, channels, task, given)
    classes = () if task == "regression" else _classes(path, train[1], order=names)
    train, test = _parts(path, train, test, classes, test_fraction, seed)
    return _standardised(path, train, test, classes, path.stem, "arrays" if given else "npz")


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
    distinct = set(pd.unique(labels))
    if len(distinct) < 2:
        raise ValueError(
            f"{path} has only the class {some(distinct)}{where}. Classifying needs at least two."
        )
    return tuple(name for name in order if name in distinct) if order else class_order(distinct)


def _indices(labels: np.ndarray, classes: tuple[str, ...]) -> Tensor:
    codes, distinct = pd.factorize(labels)
    return torch.tensor(pd.Index(classes).get_indexer(distinct)[codes])


def _held_out(path: Path, strata: Tensor | int, fraction: float, seed: int) -> Tensor:
    """`strata` are the examples' classes or, for regression, their number."""
    if isinstance(strata, int):
        if strata < 3:
            raise ValueError(
                f"{path} has {strata} examples, too few to train on some and test on others. Add more."
            )
        strata = torch.zeros(strata, dtype=torch.long)
    if fraction is NO_TEST_PART:
        return torch.zeros(len(strata), dtype=torch.bool)
    return stratified_choice(strata, fraction, seed)


def _target_of(train: Tensor, test: Tensor, name: str = "y") -> Target:
    """What is possible is judged from all rows, so that no test value is ruled out."""
    target = Target.of(train, name)
    is_possible = target.standardised(test).isfinite() & (test == test.clamp(*target.bounds))
    return target if is_possible.all() else Target.of(torch.cat([train, test]), name)


def _parts(
    path: Path, train: Labelled, test: Labelled | None, classes: tuple[str, ...], fraction: float, seed: int
) -> tuple[Labelled, Labelled]:
    if test is None:
        held = _held_out(
            path, _indices(train[1], classes) if classes else len(train[1]), fraction, seed
        ).numpy()
        if not held.any():
            return train, train
        return (train[0][~held], train[1][~held]), (train[0][held], train[1][held])
    if not classes:
        return train, test
    if unseen := sorted({*test[1]} - {*classes}):
        raise ValueError(
            f"{path}: the class {some(unseen)} is only in the test part, so it cannot be learnt. Add "
            "training examples of it, or remove it."
        )
    if untested := sorted({*classes} - {*test[1]}):
        notify(path, f"the test part has no example of the class {some(untested)}.")
    return train, test


def _standardised(
    path: Path, train: Labelled, test: Labelled, classes: tuple[str, ...], name: str, source: str
) -> Data:
    inputs = ArrayInputs.fit(train[0])
    ArrayReader(inputs).check_range(path, train[0])
    ArrayReader(inputs).check_scale(path, test[0])
    target = None if classes else _target_of(torch.tensor(train[1]), torch.tensor(test[1]))
    first, second = (
        Split(x, _indices(y, classes) if classes else torch.tensor(y), target=target)
        for x, y in ((inputs.encode_for_training(train[0]), train[1]), (inputs.encode(test[0]), test[1]))
    )
    return Data(first, second, classes, name, inputs, source)
