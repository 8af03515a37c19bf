"""The explorer of quality against cost."""

import math
from typing import Any

import numpy as np
import pandas as pd
import traitlets

from ..study import on_record
from ..study.lookup import SPARSE_CHAIN
from ..study.records import IDENTITY
from .recipes import code_of
from .style import dataset_labels, source_of, temperature_labels
from .widget import Explorer, as_rows, check_table, colours_for, module_of

_METRICS = ("accuracy", "nll", "ece")
_MORE_METRICS = ("brier", "error_auroc", "foreign_auroc")
_COSTS = {
    "megabytes": ("bytes", 1e-6),
    "milliseconds": ("predict_seconds", 1e3),
    "minutes": ("train_seconds", 1 / 60),
}
_OPTIONAL = {
    "dataset": "Your data",
    "profile": "",
    "inference": "SGHMC",
    "chains": 1,
    "temperature": 1.0,
    "train_cases": 0,
    "seed": 0,
    "variant": "",
} | dict.fromkeys([*(column for column, _ in _COSTS.values()), *_MORE_METRICS, "sgd_lr"], math.nan)
_ALL_TEMPERATURES = "all temperatures"


class TradeOffExplorer(Explorer):
    """Quality against memory, prediction time or training time, with the best choice for a budget.

    Args:
        results: rows from `Study.evaluate` or `tune`. By default it shows the recorded rows, and the tuned
            ones among them are the data set "Fashion-MNIST, tuned". Any table will do that has
            `method`, `sparsity`, `accuracy`, `nll`, `ece`, and at least one of `bytes`, `predict_seconds`
            and `train_seconds`. `brier`, `error_auroc` and `foreign_auroc` are optional. Seeds are averaged.
        **settings: the first values of its traits, to which Reset returns.
    """

    _esm = module_of("trade_offs.js")
    dataset = traitlets.Unicode().tag(sync=True)
    temperature = traitlets.Unicode().tag(sync=True)
    among = traitlets.Enum(["everything", "posteriors"]).tag(sync=True)
    metric = traitlets.Enum([*_METRICS, *_MORE_METRICS]).tag(sync=True)
    cost = traitlets.Enum(list(_COSTS)).tag(sync=True)
    sparsity = traitlets.Float(help="the least that is shown, in percent").tag(sync=True)
    methods = traitlets.List(traitlets.Unicode()).tag(sync=True)
    chains = traitlets.List(traitlets.Int()).tag(sync=True)
    max_megabytes = traitlets.Float(None, allow_none=True).tag(sync=True)
    max_milliseconds = traitlets.Float(None, allow_none=True).tag(sync=True)

    def __init__(self, results: pd.DataFrame | None = None, **settings: Any) -> None:
        self._tables = list(map(_prepared, _recorded() if results is None else [results]))
        data = _summarised(self._tables)
        defaults = _showing_all(data["rows"], data["rows"][0]["dataset"]) | {
            "among": "everything",
            "metric": "nll",
            "cost": data["costs"][0],
        }
        super().__init__(data, defaults | {"max_megabytes": None, "max_milliseconds": None}, settings)

    def add(self, results: pd.DataFrame) -> None:
        """Add results to the plot, and set the controls, and what Reset returns to, so that they show."""
        self._tables.append(_prepared(results))
        with self.hold_sync():
            self.data = _summarised(self._tables)
            dataset = self._tables[-1]["dataset"].iloc[0]
            showing = _showing_all(self.data["rows"], dataset)
            for name, value in showing.items():
                setattr(self, name, value)
            self.defaults = self.defaults | showing


def _recorded() -> list[pd.DataFrame]:
    """The paper's ensembles with their uncertainty, and the tuned ones."""
    results = on_record("metrics", having=SPARSE_CHAIN).query("T in ['1', '1/N', 'SGD', 'SGD-long']")
    uncertainty = on_record("uncertainty")[[*IDENTITY["metrics"], *_MORE_METRICS]]
    tuned = on_record("frontier").query("train_cases == train_cases.max() and inference in ['OPT', 'SGHMC']")
    return [results.merge(uncertainty, how="left"), tuned]


def _showing_all(rows: list[dict[str, Any]], dataset: str) -> dict[str, Any]:
    """The values of the filters that hide no row of a data set."""
    temperatures = {row["temperature"] for row in rows if row["dataset"] == dataset} - {""}
    return {
        "dataset": dataset,
        "temperature": _ALL_TEMPERATURES if len(temperatures) > 1 else min(temperatures, default=""),
        "sparsity": min(row["level"] for row in rows),
        "methods": list(dict.fromkeys(row["method"] for row in rows)),
        "chains": sorted({row["chains"] for row in rows}),
    }


def _prepared(results: pd.DataFrame) -> pd.DataFrame:
    check_table(results, ("method", "sparsity", *_METRICS))
    table = results.assign(**{name: value for name, value in _OPTIONAL.items() if name not in results})
    table = table.reset_index(drop=True).fillna({"variant": ""}).astype({"method": str, "dataset": str})
    if not table["sparsity"].between(0, 1).all() or table["accuracy"].gt(1).any():
        raise ValueError("sparsity and accuracy must be fractions from 0 to 1, not percentages.")
    if not (finite := np.isfinite(table[list(_METRICS)].astype(float)).all(axis=1)).all():
        raise ValueError(
            f"Rows {list(table.index[~finite])} lack a finite accuracy, nll or ece. Drop them first."
        )
    table.loc[table["inference"] == "OPT", "temperature"] = math.nan
    table = table.assign(**{cost: table[column] * factor for cost, (column, factor) in _COSTS.items()})
    sources = {
        name: source_of(rows) if rows["train_cases"].all() else "Your results"
        for name, rows in table.groupby("dataset")
    }
    table = table.assign(code=table.apply(code_of, axis=1))
    table = table.assign(temperature=temperature_labels(table), level=(table["sparsity"] * 100).round(1))
    return table.assign(
        dataset=dataset_labels(table) + table["sgd_lr"].notna().map({True: ", tuned", False: ""}),
        source=table["dataset"].map(sources),
        label=table.apply(_label, axis=1),
    )


def _summarised(tables: list[pd.DataFrame]) -> dict[str, Any]:
    table = pd.concat(tables)
    costs = [cost for cost in _COSTS if table[cost].notna().any()]
    if not costs:
        raise ValueError(f"The table needs a cost: one of {[column for column, _ in _COSTS.values()]}.")
    keys = ["dataset", "temperature", "method", "level", "chains", "label"]
    over_seeds = dict.fromkeys([*_METRICS, *_MORE_METRICS, *_COSTS], "mean") | {"code": "first"}
    means = table.groupby(keys, sort=False).agg(over_seeds).reset_index()
    sources = table.groupby("dataset")["source"].agg(lambda each: "; ".join(each.unique())).to_dict()
    return {
        "rows": as_rows(means),
        "costs": costs,
        "metrics": [metric for metric in (*_METRICS, *_MORE_METRICS) if table[metric].notna().any()],
        "colours": colours_for(table["method"]),
        "sources": sources,
    }


def _label(row: pd.Series) -> str:
    level = f" at {row['level']}% sparsity" if row["level"] else ""
    members = "networks" if row["inference"] == "OPT" else "chains"
    count = f", {row['chains']} {members}" if row["chains"] > 1 else ""
    variant = f" ({row['variant']})" if row["variant"] else ""
    epochs = f", {row['train_epochs']:,.0f} epochs in all" if row["sgd_lr"] > 0 else ""
    return f"{row['method']}-{row['inference']}{level}{count}{epochs}{variant}"
