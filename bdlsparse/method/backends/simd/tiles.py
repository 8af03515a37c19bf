"""Tiles: the activations of 64 cases, laid out unit × case, so that one weight is one vector multiply-add."""

import math
from typing import Any

import numpy as np

from .compiling import helper, kernel
from .vectors import OCTET, TILE, fma, item, load, maximum, power_of_two, splat, store, transpose_octets

LINE = 16  # float32s in a cache line


def aligned_zeros(size: int) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no vector straddles two."""
    block = np.zeros(size + LINE, np.float32)
    start = -block.ctypes.data % (4 * LINE) // 4
    return block[start : start + size]


@kernel
def all_finite(array: np.ndarray) -> bool:
    values, finite = array.reshape(-1), True
    for index in range(len(values)):
        finite &= abs(values[index]) < np.float32(np.inf)
    return finite


@helper
def _eight_starts(cases: np.ndarray, first: int, features: int) -> Any:
    last = len(cases) - 1  # a short tile repeats its last case
    return (
        item(cases, min(first, last)) * features,
        item(cases, min(first + 1, last)) * features,
        item(cases, min(first + 2, last)) * features,
        item(cases, min(first + 3, last)) * features,
        item(cases, min(first + 4, last)) * features,
        item(cases, min(first + 5, last)) * features,
        item(cases, min(first + 6, last)) * features,
        item(cases, min(first + 7, last)) * features,
    )


@kernel
def gather_tile(x: np.ndarray, features: int, cases: np.ndarray, tile: np.ndarray) -> None:
    """Transpose the first 64 of `cases`, rows of the flat `x`, into `tile`."""
    whole = features - features % OCTET
    for lane in range(0, TILE, 2 * OCTET):
        low, high = _eight_starts(cases, lane, features), _eight_starts(cases, lane + OCTET, features)
        for feature in range(0, whole, OCTET):
            transpose_octets(x, low, feature, tile, feature * TILE + lane)
            transpose_octets(x, high, feature, tile, feature * TILE + lane + OCTET)
        for feature in range(whole, features):
            for index in range(OCTET):
                tile[feature * TILE + lane + index] = x[low[index] + feature]
                tile[feature * TILE + lane + OCTET + index] = x[high[index] + feature]


@helper
def relu(vector: Any) -> Any:
    return maximum(vector, splat(0.0, TILE))


@helper
def exp(x: Any) -> Any:
    """e^x for x ≤ 87, to float32 accuracy; below −87, e^−87."""
    x = maximum(x, splat(-87.0, TILE))
    rounder = splat(1.5 * 2.0**23, TILE)  # adding it pushes the fraction out of a float32
    n = fma(1 / math.log(2), x, rounder) - rounder
    rest = fma(0.693359375 - math.log(2), n, fma(-0.693359375, n, x))  # log 2 in two parts, the first exact
    series = splat(1 / 5040, TILE)
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = fma(series, rest, splat(coefficient, TILE))
    return series * power_of_two(n)


@kernel
def softmax(logits: np.ndarray, classes: int, probabilities: np.ndarray) -> None:
    """The two tiles may be the same."""
    largest = load(logits, 0, TILE)
    for place in range(TILE, classes * TILE, TILE):
        largest = maximum(largest, load(logits, place, TILE))
    total = splat(0.0, TILE)
    for place in range(0, classes * TILE, TILE):
        odds = exp(load(logits, place, TILE) - largest)
        store(probabilities, place, odds)
        total = total + odds
    scale = splat(1.0, TILE) / total
    for place in range(0, classes * TILE, TILE):
        store(probabilities, place, load(probabilities, place, TILE) * scale)


@helper
def add_probabilities(logits: np.ndarray, classes: int, totals: np.ndarray) -> None:
    softmax(logits, classes, logits)
    for place in range(0, classes * TILE, TILE):
        store(totals, place, load(totals, place, TILE) + load(logits, place, TILE))
