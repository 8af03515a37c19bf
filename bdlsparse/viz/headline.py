"""The table that says whether the paper's headline holds, for the first page and the README."""

import pandas as pd

from ..scorecard import headline
from ..study.profiles import DATASET_NAMES
from .text import show_table

HEADINGS = {
    "1": "the paper's algorithm (T\N{NBSP}=\N{NBSP}1)",
    "1/N": "the cited code's noise (T\N{NBSP}=\N{NBSP}1/N)",
    "tuned": "both sides tuned",
}
CAPTION = (
    "Each cell says whether the headline holds. It then gives the test NLL and the memory of ten chains in "
    "random masks, and of one chain in a pruned mask. Lower NLL is better."
)


def headline_table() -> pd.DataFrame:
    """The cells as text. Data sets without any result share one row."""
    results = headline()
    is_run = results["verdict"].ne("not run").groupby(results["dataset"]).transform("any")
    names = results["dataset"].map(DATASET_NAMES)
    results["data and sparsity"] = (names + " at " + results["level"].astype(str) + "%").where(
        is_run, " and ".join(names[~is_run].unique())
    )
    results["cell"] = results.apply(_cell, axis=1)
    table = results.pivot_table("cell", "data and sparsity", "setting", aggfunc="first", sort=False)
    return table.rename(columns=HEADINGS).rename_axis(columns=None)


def _cell(row: pd.Series) -> str:
    if row["verdict"] == "not run":
        return "not tested"
    random, pruned = (
        f"{row[f'{side}_nll']:.3f} in {row[f'{side}_bytes'] / 1e6:.1f}\N{NBSP}MB"
        for side in ("random", "pruned")
    )
    return f"{row['verdict']}: random {random}, pruned {pruned}"


def show_headline() -> None:
    """Whether the paper's headline holds, by data set, sparsity and hyperparameters, from the records."""
    show_table(headline_table(), CAPTION, mark="holds fails inconclusive")
