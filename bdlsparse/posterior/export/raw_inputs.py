"""An ensemble's preprocessing as arithmetic on plain numbers, which any exported form can carry."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from ...data.user.columns import TableInputs
from ...data.user.preprocessing import Preprocessing
from ...data.user.warnings_and_limits import DataWarning, some

MISSING, NUMERIC = -2, -1
_COARSE = 1e4  # at this many deviations from zero, float32's steps are a thousandth of one


class RawInputs(NamedTuple):
    """A table's row is one number a column, and a category is given as its place in the column's list.

    Input `i` of the network is `(raw[sources[i]] - means[i]) / deviations[i]`, or 0 where a table's value is
    NaN. If it has a category, it is instead whether the raw value equals that; for MISSING, whether it
    is NaN.
    """

    shape: tuple[int, ...]  # of a raw case
    means: np.ndarray  # for an array, one for each index of its first axis
    deviations: np.ndarray
    sources: np.ndarray  # like `categories`, empty for an array
    categories: np.ndarray
    columns: dict[str, list[str] | None]  # each column's categories, if it has any

    @classmethod
    def of(cls, preprocessing: Preprocessing) -> "RawInputs":
        columns: dict[str, list[str] | None] = {}
        shape: tuple[int, ...]
        if isinstance(preprocessing, TableInputs):
            table = preprocessing.columns
            columns = {c.title: None if c.categories is None else list(c.categories) for c in table}
            sources = np.repeat(range(len(table)), [column.width for column in table])
            kinds = [[NUMERIC, MISSING][: c.width] if c.categories is None else range(c.width) for c in table]
            categories = np.array([category for of_column in kinds for category in of_column])
            means, deviations = np.array([(c.mean, c.deviation) for c in table])[sources].T
            shape, names = (len(table),), [table[source].title for source in sources]
        else:
            means, deviations = np.array([preprocessing.mean, preprocessing.deviation])
            sources = categories = np.zeros(0, int)
            shape = tuple(preprocessing.shape)
            names = [f"input {index}" for index in range(len(means))]
        constant = [] if isinstance(preprocessing, TableInputs) else preprocessing.constant
        means[constant] = 0
        check_precision(np.array(names), means, deviations)
        deviations[constant] = np.finfo(np.float32).max  # which makes any value 0
        return cls(
            shape, means.astype(np.float32), deviations.astype(np.float32), sources, categories, columns
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def check_precision(names: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> None:
    limits = np.finfo(np.float32)
    beyond = (abs(means) + deviations > float(limits.max)) | (deviations < float(limits.tiny))
    if beyond.any():
        raise ValueError(
            f"An export takes float32, which cannot hold {some(names[beyond].tolist())}. Give that another "
            "unit, and train again."
        )
    if (coarse := abs(means) > _COARSE * deviations).any():
        warnings.warn(
            f"An export takes float32, which rounds {some(names[coarse].tolist())} coarsely, so its "
            "predictions will differ. Subtract a constant from that, and train again.",
            DataWarning,
            stacklevel=5,
        )
