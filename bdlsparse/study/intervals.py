"""Measured quantities that carry two kinds of uncertainty: from the seeds, and from the finite test set."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .labels import as_series

CONFIDENCE = 0.95


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float
    seeds: int


class Source(NamedTuple):
    """One kind of row from which a quantity is computed."""

    name: str
    seeds: frozenset[int]
    is_settled: bool = True  # if not, its value is shown, and decides nothing


@dataclass(frozen=True)
class Quantity:
    """One row a seed. Column 0 is the value, and any others leave out one block of the test set each.

    Arithmetic pairs seeds and blocks, so the luck that two ensembles share cancels in their difference.
    """

    table: pd.DataFrame
    exact: bool = False  # a count, the same for every seed
    sources: tuple[Source, ...] = ()

    @classmethod
    def of(cls, rows: pd.DataFrame, column: str, exact: bool = False) -> "Quantity":
        """From a table of results with one row for each seed, and perhaps the column's jackknife."""
        values = {
            row["seed"]: [row[column], *as_series(row.get(f"{column}_jackknife"))]
            for _, row in rows.iterrows()
        }
        return cls(pd.DataFrame.from_dict(values, orient="index"), exact)

    def _combined(self, other: "Quantity | float", operation: Callable[[Any, Any], Any]) -> "Quantity":
        if not isinstance(other, Quantity):
            return replace(self, table=operation(self.table, other))
        seeds = self.table.index.intersection(other.table.index)
        table = operation(self.table.loc[seeds], other.table.loc[seeds])
        return Quantity(table, self.exact and other.exact, self.sources + other.sources)

    def lacks(self) -> list[str]:
        """What would have to be recorded before it can have an interval."""
        if absent := [source.name for source in self.sources if not source.seeds]:
            return absent
        if not all(source.is_settled for source in self.sources):
            return ["chains that converge"]
        if self.exact or len(self.table) > 1:
            return []
        return [f"a second seed of {source.name}" for source in self.sources if len(source.seeds) < 2]

    def __add__(self, other: "Quantity | float") -> "Quantity":
        return self._combined(other, operator.add)

    def __sub__(self, other: "Quantity | float") -> "Quantity":
        return self._combined(other, operator.sub)

    def __mul__(self, other: "Quantity | float") -> "Quantity":
        return self._combined(other, operator.mul)

    def __truediv__(self, other: "Quantity | float") -> "Quantity":
        return self._combined(other, operator.truediv)

    def interval(self) -> Interval:
        """The mean over seeds, and its 95% interval. That of one seed is unbounded.

        Each source of doubt gets its own t margin, and the margins add in squares (Banerjee, 1960). Pooled
        degrees of freedom would be too many whenever few seeds happen to agree.
        """
        values = self.table.to_numpy(dtype=float)
        seeds = len(values)
        if seeds == 0:
            return Interval(math.nan, math.nan, math.nan, 0)
        estimate = float(values[:, 0].mean())
        if self.exact:
            return Interval(estimate, estimate, estimate, seeds)
        margin = math.inf
        if seeds > 1 and self._can_decide():
            between_seeds = _t_margin(values[:, 0].var(ddof=1) / seeds, seeds - 1)
            margin = math.hypot(between_seeds, _test_set_margin(values))
        return Interval(estimate, estimate - margin, estimate + margin, seeds)

    def interval_in_one_seed(self) -> Interval | None:
        """The 95% interval over the test set alone, if there is one seed and it has a jackknife.

        It says how the same networks would score on other test images, and not how other networks would.
        """
        values = self.table.to_numpy(dtype=float)
        seeds, columns = values.shape
        if seeds != 1 or columns == 1 or not self._can_decide():
            return None
        estimate, margin = float(values[0, 0]), _test_set_margin(values)
        return Interval(estimate, estimate - margin, estimate + margin, seeds)

    def _can_decide(self) -> bool:
        is_finite = np.isfinite(self.table.to_numpy(dtype=float)).all()
        return bool(is_finite) and all(source.is_settled for source in self.sources)


def _test_set_margin(values: np.ndarray) -> float:
    blocks = values.shape[1] - 1
    if not blocks:
        return 0.0
    return _t_margin((blocks - 1) * values[:, 1:].mean(axis=0).var(), blocks - 1)


def _t_margin(variance: float, degrees_of_freedom: int) -> float:
    from scipy import stats

    return float(stats.t.ppf((1 + CONFIDENCE) / 2, degrees_of_freedom) * variance**0.5)
