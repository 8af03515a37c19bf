"""Looking up, in tables of results, the quantities that the paper's claims are about."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..study.parameters import as_temperature
from ..study.profiles import PROFILES, get_profile
from ..study.records import recorded_table
from .intervals import Interval, Quantity

LEVELS = {83: 0.832, 89: 0.893, 95: 0.956}  # the paper's name for a level, and its true sparsity
_COUNTS = ("parameters", "samples", "train_epochs")


def largest_profile(table: pd.DataFrame, dataset: str, having: str | None = None) -> pd.DataFrame:
    """A data set's rows at the largest scale that `table` has for it, or that has a row like `having`."""
    rows = table[table["dataset"] == dataset]
    present = set((rows.query(having) if having and len(rows) else rows)["profile"])
    return rows[rows["profile"] == next((name for name in reversed(PROFILES) if name in present), None)]


def on_record(name: str, having: str | None = None) -> pd.DataFrame:
    """A recorded table, cut to each data set's largest profile: what the book's conclusions rest on.

    `having` is a query, such as "chains == 5": only a profile with such a row counts.
    """
    table = recorded_table(name)
    parts = [largest_profile(table, dataset, having) for dataset in table["dataset"].unique()]
    return pd.concat(parts) if parts else table


def at_temperature(table: pd.DataFrame, temperature: float | str) -> pd.DataFrame:
    """The rows at a temperature such as 1 or "1/N", and those of SGD, which has none."""
    if table.empty:
        return table
    wanted = [as_temperature(temperature, cases) for cases in table["train_cases"]]
    return table[np.isclose(table["temperature"], wanted, rtol=1e-6, atol=0) | (table["inference"] == "OPT")]


def at_level(table: pd.DataFrame, level: int) -> pd.DataFrame:
    """The rows at 83, 89 or 95% sparsity, or the dense ones for 0."""
    return table[(table["sparsity"] - ({0: 0.0} | LEVELS)[level]).abs() < 0.005]


@dataclass(frozen=True)
class Evidence:
    """What `tables` say about one data set at one temperature. What they lack is a quantity without seeds."""

    tables: Mapping[str, pd.DataFrame]
    dataset: str
    temperature: float | str

    def on(self, dataset: str) -> "Evidence":
        """Another data set at the same scale, since no other compares."""
        return replace(self.at(self.profile()), dataset=dataset)

    def at(self, profile: str) -> "Evidence":
        return replace(
            self, tables={name: rows[rows["profile"] == profile] for name, rows in self.tables.items()}
        )

    def profile(self, table: str = "metrics") -> str:
        """The scale of what is looked up in a table."""
        return next(iter(largest_profile(self.tables[table], self.dataset)["profile"]), "paper")

    @property
    def many_chains(self) -> int:
        """The paper's ten, or the most that a smaller profile runs."""
        return max(get_profile(self.profile(), self.dataset).chain_counts)

    def rows(
        self, table: str, method: str, level: int = 0, chains: int = 1, inference: str = "SGHMC"
    ) -> pd.DataFrame:
        rows = at_temperature(largest_profile(self.tables[table], self.dataset), self.temperature)
        if rows.empty:
            return rows
        rows = rows[
            (rows["method"] == method) & (rows["chains"] == chains) & (rows["inference"] == inference)
        ]
        return at_level(rows, level).set_index("seed", drop=False)

    def measure(
        self, column: str, method: str, level: int = 0, chains: int = 1, inference: str = "SGHMC"
    ) -> Quantity:
        """A column of the metrics table."""
        return Quantity.of(self.rows("metrics", method, level, chains, inference), column, column in _COUNTS)

    def ess(self, of: str, method: str, level: int = 0) -> Quantity:
        """One chain's mean ESS `of` "weights" or "predictions"."""
        rows = self.rows("mixing", method, level)
        return Quantity(pd.DataFrame({0: rows.get(f"ess_{of}", [])}))

    def inll(self, method: str, level: int, start: float, end: float) -> Quantity:
        """The mean iNLL over a stretch of a chain: −1 is its start, 0 the end of burn-in, and 1 its end."""
        means = {}
        for seed, row in self.rows("traces", method, level).iterrows():
            first, last = np.interp([start, end], [-1, 0, 1], [0, row["burn_in"], len(row["inll"])])
            means[seed] = np.mean(row["inll"][math.floor(first) : max(math.ceil(last), 1)])
        return Quantity(pd.DataFrame({0: means}))

    def speed_up(self, level: int) -> Interval:
        """Of one prediction in a pruned mask: the median and the range of the benchmark's rounds."""
        rows = largest_profile(self.tables["timings"], self.dataset)
        rows = rows[(rows["work"] == "one image") & (rows["mask"] == "pruned") & (rows["level"] == level)]
        ratios = [
            ratio
            for _, row in rows[rows["implementation"] == "bdlsparse"].iterrows()
            for ratio in row["speed_ups"]
        ]
        if not ratios:
            return Interval(math.nan, math.nan, math.nan, 0)
        return Interval(float(np.median(ratios)), min(ratios), max(ratios), rows["seed"].nunique())
