"""The explorer of quality against cost."""

import math
from typing import Any

import numpy as np
import pandas as pd
import traitlets

from ..study import on_record
from ..study.lookup import SPARSE_CHAIN
from ..study.methods import METHODS
from ..study.profiles import DATASETS, PROFILES
from ..study.records import IDENTITY
from ..study.runs import CONTROL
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
    "rounds": -1,
    "seed": 0,
    "variant": "",
} | dict.fromkeys(
    [*(column for column, _ in _COSTS.values()), *_MORE_METRICS, "starts", "first_samples"], math.nan
)


class TradeOffExplorer(Explorer):
    """Quality against memory, prediction time or training time, with the best choice for a budget.

    Args:
        results: rows from `Study.evaluate`; by default the recorded ones. Any table will do that has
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
        self._tables = [_prepared(_recorded() if results is None else results)]
        data = _summarised(self._tables)
        defaults = _showing_all(data["rows"]) | {
            "among": "everything",
            "metric": "nll",
            "cost": data["costs"][0],
        }
        super().__init__(data, defaults | {"max_megabytes": None, "max_milliseconds": None}, settings)

    def add(self, results: pd.DataFrame) -> None:
        """Add results to the plot, and set the controls, and what Reset returns to, so that they show."""
        self._tables.append(_prepared(results))
        new = _showing_all(_summarised(self._tables[-1:])["rows"])
        with self.hold_sync():
            self.data = _summarised(self._tables)
            now = {name: getattr(self, name) for name in new}
            for name, value in _also_showing(now, new).items():
                setattr(self, name, value)
            self.defaults = _also_showing(self.defaults | {"temperature": self.temperature}, new)


def _recorded() -> pd.DataFrame:
    """The paper's ensembles with their uncertainty, and the alternatives of the chapter on budgets."""
    results = on_record("metrics", having=SPARSE_CHAIN)
    alternatives = on_record("budget")
    run = list(IDENTITY["metrics"])
    if len(uncertainty := on_record("uncertainty")):
        results = results.merge(uncertainty[[*run, *_MORE_METRICS]], how="left")
    if len(alternatives):
        results = pd.concat([results, alternatives]).drop_duplicates([*run, "samples"], ignore_index=True)
        dense = results.query("method == 'Full' and inference == 'SGHMC'")
        is_cut = dense["samples"] < dense.groupby("dataset")["samples"].transform("max")
        results["first_samples"] = dense["samples"][is_cut]
    return results[temperature_labels(results).isin(["T = 1", "T = 1/N", ""])]


def _showing_all(rows: list[dict[str, Any]]) -> dict[str, Any]:
    sparse = [row for row in rows if row["level"] > 0]
    temperatures = {row["temperature"] for row in rows if row["dataset"] == rows[0]["dataset"]} - {""}
    return {
        "dataset": rows[0]["dataset"],
        "temperature": "all temperatures" if len(temperatures) > 1 else min(temperatures, default=""),
        "sparsity": min((row["level"] for row in sparse), default=0),
        "methods": list(dict.fromkeys(row["method"] for row in sparse)),
        "chains": sorted({row["chains"] for row in rows}),
    }


def _also_showing(settings: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return settings | {
        "dataset": new["dataset"],
        "temperature": new["temperature"] or settings["temperature"],
        "sparsity": min(settings["sparsity"], new["sparsity"] or math.inf),
        "methods": list(dict.fromkeys([*settings["methods"], *new["methods"]])),
        "chains": sorted({*settings["chains"], *new["chains"]}),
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
    table = table.assign(temperature=temperature_labels(table), level=(table["sparsity"] * 100).round(1))
    return table.assign(
        dataset=dataset_labels(table),
        source=table["dataset"].map(sources),
        label=table.apply(_label, axis=1),
        code=table.apply(_code, axis=1),
    )


def _summarised(tables: list[pd.DataFrame]) -> dict[str, Any]:
    table = pd.concat(tables)
    costs = [cost for cost in _COSTS if table[cost].notna().any()]
    if not costs:
        raise ValueError(f"The table needs a cost: one of {[column for column, _ in _COSTS.values()]}.")
    keys = ["dataset", "temperature", "method", "level", "chains", "label", "code"]
    means = (
        table.groupby(keys, sort=False)[[*_METRICS, *_MORE_METRICS, *_COSTS, "first_samples"]]
        .mean()
        .reset_index()
    )
    sources = table.groupby("dataset")["source"].agg(lambda each: "; ".join(each.unique())).to_dict()
    return {
        "rows": as_rows(means),
        "costs": costs,
        "metrics": [metric for metric in (*_METRICS, *_MORE_METRICS) if table[metric].notna().any()],
        "colours": colours_for(table["method"]),
        "sources": sources,
    }


def _label(row: pd.Series) -> str:
    level = f" at {row['level']}%" if row["level"] else ""
    members = "networks" if row["inference"] == "OPT" else "chains"
    count = f", {row['chains']} {members}" if row["chains"] > 1 else ""
    if row["starts"] < row["chains"]:
        count += " in one mask"
    if row["first_samples"] > 0:
        count = ", 1 sample" if row["first_samples"] == 1 else f", {row['first_samples']:.0f} samples"
    variant = f" ({row['variant']})" if row["variant"] else ""
    return f"{row['method']}-{row['inference']}{level}{count}{variant}"


def _code(row: pd.Series) -> str:
    """The lines that compute a row, if a study did."""
    if (
        row["method"] not in METHODS
        or row["dataset"] not in DATASETS
        or row["profile"] not in PROFILES
        or row["rounds"] < 0
        or row["variant"]
        or row["inference"] not in ("OPT", CONTROL, "SGHMC")
    ):
        return ""
    method = row["method"]
    rounds = int(row["rounds"])
    temperature = row["temperature"].removeprefix("T = ")
    starts = row["starts"] if row["starts"] > 0 else row["chains"]
    lines = [
        "from bdlsparse.study import Study",
        f'study = Study("{row["dataset"]}", "{row["profile"]}", seed=0)',
        f'runs = [study.sgd("{method}", rounds={rounds}, draw=i) for i in range({starts:.0f})]',
    ]
    if row["inference"] == CONTROL:
        lines.append("runs = [study.control(run) for run in runs]")
    if temperature:
        share = f"study.profile.sghmc.samples // {row['chains']:.0f}"
        lines.append(
            f"samples = {row['first_samples']:.0f}" if row["first_samples"] > 0 else f"samples = {share}"
        )
        chain = f'study.sghmc(run, "{temperature}", samples=samples'
        if starts < row["chains"]:
            lines.append(f"runs = [{chain}, repeat=i) for run in runs for i in range({row['chains']:.0f})]")
        else:
            lines.append(f"runs = [{chain}) for run in runs]")
    return "\n".join([*lines, "posterior = study.ensemble(runs)"])
