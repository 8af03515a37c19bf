"""Values far from all others, such as 99999999 for unknown, or grams among kilograms."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from .warnings_and_limits import notify, some

_FEWEST_VALUES = 20
_WILD = 10  # in training: so many widths of the middle 98% away from it
_FAR = 3  # afterwards: so many widths of the range away from it


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """The lowest and the highest of the values that are not wild."""
    values = values[~np.isnan(values)].astype(float, copy=False)
    if len(values) >= _FEWEST_VALUES:
        ends = [math.ceil(len(values) / 100), -math.ceil(len(values) / 100) - 1]
        low, high = np.partition(values, ends)[ends]
        if low < high:
            values = values[~is_far(values, low, high, _WILD)]
    return float(values.min()), float(values.max())


def is_far(values: np.ndarray, low: float, high: float, widths: float = _FAR) -> np.ndarray:
    margin = widths * (high - low)
    return (values < low - margin) | (values > high + margin)


def report_far(path: Path, what: str, values: np.ndarray, rows: pd.Index, usual: Sequence[float]) -> None:
    low, high = usual
    if (far := is_far(values, low, high)).any():
        notify(
            path,
            f"{what} is {values[far][0]:g} in row {some(rows[far])}, far outside its training range of "
            f"{low:g} to {high:g}. Check its unit, and whether it stands for a missing value.",
        )
