"""Choosing the features of a table's inputs, so that the network need not learn each number's shape.

A number gets one straight feature, and ramps between its quantiles (Gorishniy et al., 2022). A ramp ignores
how far a value lies beyond it, so neither a heavy tail nor a wild value can crowd out the other rows.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...method.posterior.features import Features

MOST_ROWS = 20_000  # from which the quantiles are taken
HEAVY_TAIL = 5.0  # in deviations: the straight feature stops here, on a side where training values go further
ROUNDING = 1e-6  # a few steps of float32
FAR = 100.0  # on any other side it goes on, so that trends continue


class Ramp(NamedTuple):
    source: int
    low: float
    high: float
    centre: float
    gain: float
    is_straight: bool


class Inputs:
    """What the training rows show of each input."""

    def __init__(self, x: Tensor) -> None:
        self.are_pixels = x.ndim > 2
        self.count = math.prod(x.shape[1:])
        rows = x.flatten(1).float().numpy()
        if len(rows) > MOST_ROWS:
            some = np.random.default_rng(0).choice(len(rows), MOST_ROWS, replace=False)
            # A value that is too rare for the sample must still count.
            rows = np.vstack([rows[some], rows.min(axis=0), rows.max(axis=0)])
        self._sorted = [] if self.are_pixels else [np.sort(column).astype(float) for column in rows.T]
        self._distinct = list(map(_distinct, self._sorted))
        self.numbers = sum(len(distinct) > 2 for distinct in self._distinct)

    def ramps(self, each: int) -> list[Ramp]:
        """With up to `each` ramps for a number, besides its straight feature."""
        if self.are_pixels:  # they share one unit, in which a pixel that hardly varies should hardly count
            return [Ramp(source, -FAR, FAR, 0.0, 1.0, True) for source in range(self.count)]
        ramps: list[Ramp] = []
        for source, (values, distinct) in enumerate(zip(self._sorted, self._distinct, strict=True)):
            if len(distinct) == 2:
                ramps.append(_between(source, values, distinct[0], distinct[1], height=1.0, is_straight=True))
            elif len(distinct) > 2:
                ramps.append(_straight(source, values))
                ramps += _along_quantiles(source, values, distinct, each)
        if not ramps:
            raise ValueError("No input varies among the training rows. Add one that does.")
        return ramps


def _distinct(ordered: np.ndarray) -> np.ndarray:
    """Values that differ only by rounding are one. A ramp between them would turn that into a signal."""
    tolerance = ROUNDING * np.maximum(abs(ordered[1:]), _deviation(ordered))
    return ordered[np.append(True, np.diff(ordered) > tolerance)]


def _middle(ordered: np.ndarray) -> np.ndarray:
    return ordered.clip(*_quantiles(ordered, np.array([0.025, 0.975])))


def _deviation(ordered: np.ndarray) -> float:
    middle = _middle(ordered)
    return float(middle.std() if middle[0] < middle[-1] else ordered.std())


def _straight(source: int, values: np.ndarray) -> Ramp:
    centre, deviation = _middle(values).mean(), _deviation(values)
    below = HEAVY_TAIL if values[0] < centre - HEAVY_TAIL * deviation else FAR
    above = HEAVY_TAIL if values[-1] > centre + HEAVY_TAIL * deviation else FAR
    return Ramp(source, centre - below * deviation, centre + above * deviation, centre, 1 / deviation, True)


def _along_quantiles(source: int, values: np.ndarray, distinct: np.ndarray, count: int) -> Iterator[Ramp]:
    if count < 2:
        return
    knots = distinct
    if len(distinct) > count + 1:
        # If most rows share one value, the rows' quantiles alone would leave no knots for the others.
        shares = np.linspace(0, 1, count // 2 + 1)
        of_rows = distinct[np.searchsorted(distinct, _quantiles(values, shares), side="right") - 1]
        knots = np.union1d(of_rows, _quantiles(distinct, shares))
    height = math.sqrt(8 / len(knots))  # so that the prior on a number's effect is alike for any count
    for low, high in pairwise(knots):
        yield _between(source, values, low, high, height, is_straight=False)


def _between(
    source: int, values: np.ndarray, low: float, high: float, height: float, is_straight: bool
) -> Ramp:
    gain = height / max(high - low, 1e-30)
    return Ramp(source, low, high, values.clip(low, high).mean(), gain, is_straight)


def _quantiles(ordered: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return ordered[np.round(shares * (len(ordered) - 1)).astype(int)]


def as_features(inputs: int, ramps: list[Ramp]) -> Features:
    sources, *numbers, _ = zip(*ramps, strict=True)
    return Features(
        inputs, torch.tensor(sources), *(torch.tensor(each, dtype=torch.float32) for each in numbers)
    )
