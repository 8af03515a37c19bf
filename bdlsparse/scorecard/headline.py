"""The book's one answer: whether the paper's headline holds, by data set, sparsity and hyperparameters."""

from itertools import product

import pandas as pd

from ..study.intervals import Quantity
from ..study.lookup import find_rows
from ..study.profiles import DATASETS
from ..study.records import recorded_table
from .claims import matches_or_beats
from .verdicts import decided

SPARSITIES = (83, 95)
SETTINGS = ("1", "1/N", "tuned")


def headline() -> pd.DataFrame:
    """Ten chains in RLM(F) masks against one chain in an IPR mask, with 50 samples on each side.

    There is a row for each data set, `level` of sparsity and `setting`. The setting is "1" or "1/N" for the
    paper's hyperparameters at that temperature, or "tuned". A row has each side's mean NLL and bytes, the
    ratio of the NLLs with its 95% interval, and the `verdict` by the rule of claim 8. Shortened protocols
    do not count.
    """
    metrics, tuned = recorded_table("metrics"), recorded_table("frontier")
    rows = []
    for dataset, level, setting in product(DATASETS, SPARSITIES, SETTINGS):
        table = tuned if setting == "tuned" else find_rows(metrics, T=setting)
        table = find_rows(table, dataset=dataset, profile="paper", inference="SGHMC", level=level, samples=50)
        random = find_rows(table, method="RLM(F)", chains=10)
        pruned = find_rows(table, method="IPR", chains=1)
        row = {"dataset": dataset, "level": level, "setting": setting, "verdict": "not run"}
        if len(random) and len(pruned):
            row |= _compared(random, pruned)
        rows.append(row)
    return pd.DataFrame(rows)


def _compared(random: pd.DataFrame, pruned: pd.DataFrame) -> dict[str, float | str]:
    ratio, verdict = decided(Quantity.of(random, "nll") / Quantity.of(pruned, "nll"), matches_or_beats())
    means = {
        f"{side}_{column}": rows[column].mean()
        for (side, rows), column in product({"random": random, "pruned": pruned}.items(), ("nll", "bytes"))
    }
    return means | ratio._asdict() | {"verdict": verdict}
