"""The headline comparison, random masks against a pruned one, at each prior and temperature."""

import pandas as pd

from ..study.intervals import Interval, Quantity
from ..study.lookup import largest_profile
from ..study.records import recorded_table

SIDES = ("RLM(F)", "IPR")
MEASURES = ("nll", "recalibrated_nll", "accuracy", "ece")
CELL = ["rounds", "prior_precision", "temperature"]


def recorded_grid(dataset: str) -> pd.DataFrame:
    return largest_profile(recorded_table("grid", variants=True), dataset)


def at_usual_step(grid: pd.DataFrame) -> pd.DataFrame:
    """The rows that differ from their profile in nothing but prior and temperature."""
    return grid[~grid["variant"].str.contains("thin=|schedule=")]


def gap(random: pd.DataFrame, pruned: pd.DataFrame, measure: str = "nll") -> Interval:
    """Random minus pruned, paired by seed and test example."""
    return (Quantity.of(random, measure) - Quantity.of(pruned, measure)).interval()


def cells_of(grid: pd.DataFrame) -> pd.DataFrame:
    """For each cell and measure: both sides' means over the seeds that they share, and their gap."""
    cells = []
    for _, rows in at_usual_step(grid).dropna(subset="nll").groupby(CELL):
        rows = rows[rows.groupby("seed")["method"].transform("nunique") == len(SIDES)]
        random, pruned = (rows[rows["method"] == method] for method in SIDES)
        for measure in MEASURES if len(rows) else ():
            means = {"random": random[measure].mean(), "pruned": pruned[measure].mean(), "measure": measure}
            place = pruned.iloc[0][[*CELL, "sparsity", "train_cases"]].to_dict()
            cells.append(place | means | gap(random, pruned, measure)._asdict())
    return pd.DataFrame(cells) if cells else grid.iloc[:0]


def chosen_cells(grid: pd.DataFrame) -> pd.DataFrame:
    """Each side's row with the lowest held-out NLL at each sparsity, in the first seed."""
    rows = at_usual_step(grid).dropna(subset="held_out_nll")
    rows = rows[rows["seed"] == rows["seed"].min()]
    return rows.sort_values("held_out_nll").drop_duplicates(["method", "rounds"])
