"""New examples as a network's inputs, and what stands in for the values that they lack."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

STAND_INS = 16  # each sample of an ensemble takes one of so many, in turn
_SOME_ROWS = np.random.default_rng(0).random(4_096)  # as shares of a column's length


class Piece(NamedTuple):
    """Some examples. Where one has a value that training never saw, `x` has a neutral one.

    `with_stand_in(number)` gives the examples at `unknown_rows` with that stand-in instead.
    """

    x: Tensor
    unknown_rows: np.ndarray | None = None
    with_stand_in: Callable[[int], Tensor] | None = None


def stand_ins_for(values: np.ndarray, seed: int) -> np.ndarray:
    """Evenly spaced quantiles of a column's training values, which may hold NaN.

    They come in the order that the column has in some fixed rows. So if several columns are missing in a
    example, their stand-ins rise and fall together as the columns do.
    """
    rows = (_SOME_ROWS * len(values)).astype(int)
    known = values[rows] if len(values) > len(rows) else values
    if np.isnan(known).mean() > 0.9:  # the sample may have missed the few that there are
        known = values
    known = np.sort(known[~np.isnan(known)])
    quantiles = known[((np.arange(STAND_INS) + 0.5) / STAND_INS * len(known)).astype(int)]
    tie_breaks = np.random.default_rng(seed).random(STAND_INS)
    order = np.lexsort((tie_breaks, values[rows[:STAND_INS]]))
    return quantiles[np.argsort(order)]
