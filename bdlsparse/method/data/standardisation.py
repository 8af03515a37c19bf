"""Turning images and arrays into a network's inputs, in training and in prediction alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from .ranges import tame, usual_range


@dataclass(frozen=True)
class ArrayInputs:
    """Cases of one `shape`, standardised along its first axis: the features, or an image's channels."""

    KIND: ClassVar = "array"

    shape: Sequence[int]
    mean: Sequence[float]
    deviation: Sequence[float]
    largest: float  # of the raw training values
    ranges: Sequence[Sequence[float]] | None = None  # of each feature, without wild values; not for images

    def __post_init__(self) -> None:
        sizes_fit = len(self.shape) in (1, 3) and len(self.mean) == len(self.deviation) == self.shape[0]
        finite = np.isfinite([*self.mean, *self.deviation, self.largest]).all() and min(self.deviation) > 0
        sizes_fit = sizes_fit and (self.ranges is None or np.shape(self.ranges) == (*self.shape, 2))
        if not (sizes_fit and finite and all(isinstance(size, int) and size > 0 for size in self.shape)):
            raise ValueError("the standardisation is malformed")

    @classmethod
    def fit(cls, x: np.ndarray) -> "ArrayInputs":
        ranges = [list(usual_range(feature)) for feature in x.T] if x.ndim == 2 else None
        parts = list(x.swapaxes(0, 1))
        if ranges:
            parts = [
                part[(low <= part) & (part <= high)] for part, (low, high) in zip(parts, ranges, strict=True)
            ]
        mean, deviation = zip(*map(_moments, parts), strict=True)
        return cls(list(x.shape[1:]), list(mean), list(deviation), float(x.max()), ranges)

    @property
    def constant(self) -> list[int]:
        """The features that never varied in training. Nothing was learnt of them, so they are 0."""
        return [feature for feature, (low, high) in enumerate(self.ranges or ()) if low == high]

    def encode(self, x: np.ndarray) -> Tensor:
        # Large whole numbers, such as time stamps, would lose their differences in float32.
        exact = x.dtype.itemsize <= 2 or x.dtype == np.float32 or x.ndim == 4
        values = torch.from_numpy(x.astype(np.float32 if exact else np.float64, order="C"))
        mean, deviation = (
            values.new_tensor(each).view(-1, *[1] * (x.ndim - 2)) for each in (self.mean, self.deviation)
        )
        values.sub_(mean).div_(deviation)
        values[:, self.constant] = 0
        return values.float()

    def encode_for_training(self, x: np.ndarray) -> Tensor:
        """With wild values tamed."""
        encoded = self.encode(x)
        ends = self.encode(np.array(self.ranges).T).T.tolist() if self.ranges else []
        for feature, (low, high) in zip(encoded.numpy().T, ends, strict=False):
            feature[:] = tame(feature, low, high)
        return encoded

    @property
    def moments(self) -> list[tuple[float, float]]:
        return list(zip(self.mean, self.deviation, strict=True))


def _moments(values: np.ndarray) -> tuple[float, float]:
    if values.dtype != np.uint8:
        constant = values.min() == values.max()
        return float(values.mean(dtype=np.float64)), 1.0 if constant else float(values.std(dtype=np.float64))
    # Sums of whole numbers are exact, so every machine gets the same data and the same fingerprint.
    total = int(values.sum(dtype=np.int64))
    squares = int(np.square(values, dtype=np.uint16).sum(dtype=np.int64))
    return total / values.size, math.sqrt((squares * values.size - total * total) / values.size**2) or 1.0
