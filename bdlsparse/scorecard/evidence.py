"""Looking up, in tables of results, the quantities that the paper's claims are about."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..study.intervals import Interval, Quantity, Source
from ..study.lookup import find_rows, largest_profile
from ..study.profiles import DATASET_NAMES, get_profile

UNSETTLED_RHAT = 1.4
_COUNTS = ("parameters", "samples", "train_epochs")


@dataclass(frozen=True)
class Evidence:
    """What `tables` say about one data set at one temperature. What they lack is a quantity without seeds."""

    tables: Mapping[str, pd.DataFrame]
    dataset: str
    temperature: float | str
    whose: str = (
        ""  # starts the name of what is lacking, if that is not of the claim's own data set and scale
    )

    def on(self, dataset: str) -> "Evidence":
        """Another data set at the same scale, since no other compares."""
        return replace(self.at(self.profile()), dataset=dataset, whose=f"{DATASET_NAMES[dataset]}'s ")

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
        wanted = {
            "T": self.temperature,
            "method": method,
            "level": level,
            "chains": chains,
            "inference": inference,
        }
        return find_rows(largest_profile(self.tables[table], self.dataset), **wanted).set_index(
            "seed", drop=False
        )

    def measure(
        self, column: str, method: str, level: int = 0, chains: int = 1, inference: str = "SGHMC"
    ) -> Quantity:
        """A column of the metrics table."""
        rows = self.rows("metrics", method, level, chains, inference)
        source = self._source(rows, method, level, chains, inference)
        return replace(Quantity.of(rows, column, column in _COUNTS), sources=(source,))

    def ess(self, of: str, method: str, level: int = 0, chains: int = 1) -> Quantity:
        """The median bulk ESS `of` "weights" or "predictions". A row without one shows Pyro's mean instead.

        Chains that have not converged get an ESS near their number, whatever the mask. So that decides
        nothing.
        """
        rows = self.rows("mixing", method, level, chains)
        rows = rows.reindex(columns=[f"bulk_ess_{of}", f"ess_{of}", f"rank_rhat_{of}"])
        bulk, pyros, rhat = (rows[column] for column in rows)
        source = self._source(rows, method, level, chains)._replace(is_settled=(rhat < UNSETTLED_RHAT).all())
        return Quantity(pd.DataFrame({0: bulk.fillna(pyros)}), sources=(source,))

    def _source(
        self, rows: pd.DataFrame, method: str, level: int, chains: int = 1, inference: str = "SGHMC"
    ) -> Source:
        name = f"{method}-OPT" if inference == "OPT" else method
        name += f" ×{chains}" if chains > 1 else ""
        name += f" at {level}%" if level else ""
        return Source(self.whose + name, frozenset(rows.index))

    def inll(self, method: str, level: int, start: float, end: float) -> Quantity:
        """The mean iNLL over a stretch of a chain: −1 is its start, 0 the end of burn-in, and 1 its end."""
        means, rows = {}, self.rows("traces", method, level)
        for seed, row in rows.iterrows():
            first, last = np.interp([start, end], [-1, 0, 1], [0, row["burn_in"], len(row["inll"])])
            means[seed] = np.mean(row["inll"][math.floor(first) : max(math.ceil(last), 1)])
        return Quantity(pd.DataFrame({0: means}), sources=(self._source(rows, method, level),))

    def speed_up(self, level: int) -> Interval:
        """Of one prediction in a pruned mask: the median and the range of the benchmark's rounds."""
        rows = largest_profile(self.tables["timings"], self.dataset)
        rows = find_rows(
            rows[rows["level"] == level], work="one image", mask="pruned", implementation="bdlsparse"
        )
        ratios = [ratio for each in rows.get("speed_ups", []) for ratio in each]
        if not ratios:
            return Interval(math.nan, math.nan, math.nan, 0)
        return Interval(float(np.median(ratios)), min(ratios), max(ratios), rows["seed"].nunique())
