"""The two columns by which people ask for rows. They follow from others, and are never stored."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from .profiles import whole_percent
from .runs import CONTROL

_UNSAMPLED = {"OPT": "SGD", CONTROL: "SGD-long"}


def labels_of(row: Mapping[str, Any]) -> dict[str, Any]:
    """`level` is the sparsity in whole percent, as in the paper. `T` is "1", "1/N" and so on, or "SGD"."""
    return {
        "level": whole_percent(row["sparsity"]),
        "T": temperature_text(row["temperature"], row["train_cases"]) or _UNSAMPLED.get(row["inference"], ""),
    }


def temperature_text(temperature: float, cases: int) -> str:
    if math.isnan(temperature):
        return ""
    return "1/N" if math.isclose(temperature * cases, 1, rel_tol=1e-6) else f"{temperature:g}"


def with_labels(table: pd.DataFrame) -> pd.DataFrame:
    """A table of runs gets them, and any other is left as it is."""
    sources = ["sparsity", "temperature", "train_cases", "inference"]
    if not set(sources) <= set(table):
        return table
    labels = pd.DataFrame(map(labels_of, table[sources].to_dict("records")), table.index, ["level", "T"])
    return table.assign(level=labels["level"], T=labels["T"])


def without_labels(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=["level", "T"], errors="ignore") if "sparsity" in table else table


def as_series(cell: Any) -> list[float]:
    """A cell that holds a list. After `to_csv` and `read_csv` it is text, or NaN if it was absent."""
    if isinstance(cell, str):
        return json.loads(cell.replace("nan", "NaN").replace("inf", "Infinity"))
    return list(cell) if isinstance(cell, Iterable) else []
