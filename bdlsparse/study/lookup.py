"""Finding rows in tables of results."""

from typing import Any

import numpy as np
import pandas as pd

from .parameters import as_temperature
from .profiles import CIFAR, PROFILES
from .records import recorded_table

LEVELS = {83: 0.832, 89: 0.893, 95: 0.956}  # the paper's name for a level, and its true sparsity
SPARSE_CHAIN = "rounds > 0 and inference == 'SGHMC'"  # a profile is drawn once it has such a row


def largest_profile(table: pd.DataFrame, dataset: str, having: str | None = None) -> pd.DataFrame:
    """A data set's rows at the largest scale that `table` has for it, or that has a row like `having`."""
    rows = table[table["dataset"] == dataset]
    present = set((rows.query(having) if having and len(rows) else rows)["profile"])
    return rows[rows["profile"] == next((name for name in reversed(PROFILES) if name in present), None)]


def on_record(name: str, having: str | None = None, *, dataset: str | None = None) -> pd.DataFrame:
    """A recorded table, cut to each data set's largest profile: what the book's conclusions rest on.

    `having` is a query, such as "chains == 5": only a profile with such a row counts. `dataset` picks one.

    >>> set(on_record("metrics", dataset="fmnist")["profile"])
    {'paper'}
    """
    table = recorded_table(name)
    datasets = [dataset] if dataset else table["dataset"].unique()
    parts = [largest_profile(table, each, having) for each in datasets]
    return pd.concat(parts) if parts else table


def cifar_on_record(name: str) -> pd.DataFrame:
    """A recorded table's rows on all of CIFAR's images, at each profile that has a sparse chain."""
    table = recorded_table(name)
    rows = table[table["dataset"].isin(CIFAR) & table["profile"].isin(["short", "paper"])]
    return rows.groupby(["dataset", "profile"]).filter(lambda scale: len(scale.query(SPARSE_CHAIN)) > 0)


def at_temperature(table: pd.DataFrame, temperature: float | str) -> pd.DataFrame:
    """The rows at a temperature such as 1 or "1/N", and those of SGD, which has none."""
    if table.empty:
        return table
    wanted = [as_temperature(temperature, cases) for cases in table["train_cases"]]
    return table[np.isclose(table["temperature"], wanted, rtol=1e-6, atol=0) | table["temperature"].isna()]


def find_rows(table: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows with these values. `T` is a temperature, and `level` is 0, 83, 89 or 95% sparsity."""
    for name, value in wanted.items():
        if table.empty:
            break
        if name == "T":
            table = at_temperature(table, value)
        elif name == "level":
            table = table[(table["sparsity"] - ({0: 0.0} | LEVELS)[value]).abs() < 0.005]
        else:
            table = table[table[name] == value]
    return table
