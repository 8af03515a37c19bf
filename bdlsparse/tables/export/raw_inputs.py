"""An ensemble's preprocessing as arithmetic on plain numbers, which any exported form can carry."""

import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...method.data.standardisation import ArrayInputs
from ...method.data.warnings_and_limits import DataWarning, some
from ..inputs.columns import Column
from ..inputs.pieces import STAND_INS
from ..inputs.table_inputs import TableInputs

IS_MISSING, NUMBER, SINE, COSINE, IS_CATEGORY, EFFECT = range(6)  # the kinds of a table's inputs
_COARSE = 1e4  # at this many deviations from zero, float32's steps are a thousandth of one


class RawArray(NamedTuple):
    """An input is `(raw - mean) / deviation`, with one of each for every index of an example's first axis."""

    shape: tuple[int, ...]
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def of(cls, inputs: ArrayInputs) -> "RawArray":
        means, deviations = np.array([inputs.mean, inputs.deviation])
        means[inputs.constant] = 0
        check_precision(np.array([f"input {index}" for index in range(len(means))]), means, deviations)
        deviations[inputs.constant] = np.finfo(np.float32).max  # which makes any value 0
        return cls(tuple(inputs.shape), means.astype(np.float32), deviations.astype(np.float32))


class RawTable(NamedTuple):
    """A row is one number for each column. A category is given as its place in the column's list.

    Input `i` reads the column `sources[i]`, and what it holds depends on `kinds[i]`:

    - NUMBER: the standardised value, or 0 for NaN.
    - SINE and COSINE: those of the standardised value, or 0 for NaN.
    - IS_MISSING: whether the value is NaN.
    - IS_CATEGORY: whether the value is `places[i]`.
    - EFFECT: `effects[places[i] + value]`. A value that is no category counts as one past the last.
    """

    names: dict[str, list[str] | None]  # each column's categories, if it has any
    means: np.ndarray  # this and the next three have an entry for each column
    deviations: np.ndarray
    category_counts: np.ndarray
    learnt_missing: np.ndarray
    stand_ins: np.ndarray | None  # shaped (STAND_INS, columns)
    sources: np.ndarray
    kinds: np.ndarray
    places: np.ndarray
    effects: np.ndarray

    @classmethod
    def of(cls, inputs: TableInputs) -> "RawTable":
        columns = inputs.columns
        means, deviations = np.array([(column.mean, column.deviation) for column in columns]).T
        check_precision(np.array([column.title for column in columns]), means, deviations)
        effects: list[float] = []
        entries = [(index, *entry) for index, c in enumerate(columns) for entry in _inputs_of(c, effects)]
        sources, kinds, places = np.array(entries).T
        stand_ins = np.array([column.stand_ins or [0] * STAND_INS for column in columns], np.float32)
        has_stand_ins = any(column.stand_ins for column in columns)
        return cls(
            {c.title: None if c.categories is None else list(c.categories) for c in columns},
            means.astype(np.float32),
            deviations.astype(np.float32),
            np.array([len(column.categories or ()) for column in columns]),
            np.array([column.learnt_missing for column in columns]),
            stand_ins.T if has_stand_ins else None,
            sources,
            kinds,
            places,
            np.array(effects or [0], np.float32),  # neither C nor ONNX can index an empty array
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.means),)


RawInputs = RawArray | RawTable


def raw_inputs_of(preprocessing: TableInputs | ArrayInputs) -> RawInputs:
    return (
        RawTable.of(preprocessing) if isinstance(preprocessing, TableInputs) else RawArray.of(preprocessing)
    )


def raw_size(raw: RawInputs) -> int:
    return math.prod(raw.shape)


def _inputs_of(column: Column, effects: list[float]) -> Iterator[tuple[int, int]]:
    """The kind and place of each of a column's inputs. Its effects are added to `effects`."""
    if column.categories is None:
        yield from [(SINE, 0), (COSINE, 0)] if column.periodic else [(NUMBER, 0)]
        if column.flagged:
            yield IS_MISSING, 0
    for place in column.indicated:
        yield IS_CATEGORY, place
    for of_each_category in column.effect_table.T:
        yield EFFECT, len(effects)
        effects.extend(of_each_category)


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
            stacklevel=6,
        )
