"""Values far from all others, such as 99999999 for unknown, or grams among kilograms."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from .warnings_and_limits import notify, some

_FEWEST_VALUES, _ENOUGH_VALUES = 20, 2_000
_WILD_SHARE, _MOST_WILD_VALUES = 0.02, 3  # more rows, or more different values, are a group and no accident
_LEAST_GAP = 7  # a wild value is so many times further from the median than the next
_UNLIKELY = 10  # and on the log scale that gap is so many times what the tail leads one to expect
_TAIL_END = 10  # so many widths of the middle 98% away from it
_TAMED = 10  # deviations
_FAR = 3  # so many widths of the usual range away from it, a value is named


def are_wild(values: np.ndarray) -> np.ndarray:
    """Where values lie beyond a gap that no tail like that of the other values would leave.

    A heavy tail has wide gaps of its own, and its extremes are not wild: they belong to the total.
    """
    distances = np.abs(values - np.median(values))
    most_rows = max(1, int(_WILD_SHARE * len(values)))
    neighbours = int(np.clip(len(values) // 10, 5, 20))
    count = min(len(values), most_rows + neighbours + 1)
    furthest = np.sort(np.partition(distances, -count)[-count:])[::-1]
    logs = np.log(furthest[furthest > 0])
    gaps = -np.diff(logs[: most_rows + 1])
    for last in np.flatnonzero(gaps > math.log(_LEAST_GAP))[::-1]:
        tail = logs[last + 1 : last + 2 + neighbours]
        if len(tail) > 5 and len(np.unique(logs[: last + 1])) <= _MOST_WILD_VALUES:
            usual_gap = np.mean(tail[:-1] - tail[-1])  # Hill's estimate of the tail's index
            if gaps[last] > _UNLIKELY * usual_gap:
                return distances >= furthest[last]
    return np.zeros(len(values), bool)


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """The lowest and the highest value, apart from wild ones and the very end of a heavy tail.

    If the values differ only by rounding, the two are equal.
    """
    lowest, highest = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if _differ_by_rounding(values, lowest, highest):
        return lowest, lowest
    some_values = values[:: len(values) // _ENOUGH_VALUES + 1].astype(float)
    ordered = np.sort(some_values[~np.isnan(some_values)])
    margin = len(ordered) // 40 + 1
    ends = np.array([lowest, highest])
    if len(ordered) >= _FEWEST_VALUES and not is_far(ends, ordered[margin], ordered[-margin - 1], 1).any():
        return lowest, highest  # as in most columns, no tail is worth a closer look
    values = values[~np.isnan(values)].astype(float)
    if len(values) < _FEWEST_VALUES:
        return lowest, highest
    is_unusual = are_wild(values)
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    if low < high:
        is_unusual |= is_far(values, low, high, _TAIL_END)
    return float(values[~is_unusual].min()), float(values[~is_unusual].max())


def _differ_by_rounding(values: np.ndarray, lowest: float, highest: float) -> bool:
    span, size = highest - lowest, max(abs(lowest), abs(highest))
    if size < 1e-9:  # a difference that should be zero keeps only a few bits, where a measurement has many
        return not (np.frexp(values.astype(float))[0] * 2**10 % 1 > 0).any()
    if span > 2 * float(np.finfo(np.float32).eps) * size:
        return False
    distinct = np.unique(values[~np.isnan(values)]).astype(float)
    # Time stamps and coordinates may lie as close, but they are whole numbers, or have many values.
    return span <= 1e-14 * size or (len(distinct) <= 4 and bool((distinct % 1).any()))


def tame(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Standardised training values. Those beyond their usual range come near enough not to upset training."""
    return values.clip(min(low - 1, -_TAMED), max(high + 1, _TAMED))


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
