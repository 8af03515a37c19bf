"""Seaborn figures from tables of results. Each draws one figure a data set, titled with its source.

A line is the mean over seeds, and its band runs from the lowest seed to the highest.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from ..diagnostics import acf
from ..study import on_record
from ..study.runs import CONTROL
from ..study.scores import METRICS
from .style import AXIS_LABELS, COLOURS, MARKERS, source_of, temperature_labels

WIDTH = 8.0
_DASHES = {"OPT": "--", CONTROL: "-."}
_PERCENTAGES = ("accuracy", "ece")
_SPREAD: dict[str, Any] = {
    "errorbar": ("pi", 100),
    "err_kws": {"alpha": 0.15, "linewidth": 0},
    "legend": False,
}


def _by_dataset(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    if table.empty:
        raise ValueError("There are no results to draw. Check the filter that made this table.")
    for _, rows in table.groupby("dataset", sort=False):
        rows = rows.assign(**{name: rows[name] * 100 for name in _PERCENTAGES if name in rows})
        yield rows.assign(T=temperature_labels(rows)).reset_index(drop=True)


def _grid(table: pd.DataFrame, rows: int, columns: int, **sharing: Any) -> tuple[Figure, Any]:
    figure, axes = plt.subplots(rows, columns, figsize=(WIDTH, 0.8 + 2.3 * rows), squeeze=False, **sharing)
    figure.suptitle(source_of(table), fontsize=9, color="0.35", parse_math=False)
    return figure, axes


def _row_a_temperature(table: pd.DataFrame, panels: int) -> tuple[Figure, Any]:
    """With one panel for each, the temperatures stand side by side instead."""
    if panels > 1:
        return _grid(table, len(_temperatures(table)), panels)
    figure, axes = _grid(table, 1, len(_temperatures(table)))
    return figure, axes.T


def _temperatures(table: pd.DataFrame) -> list[str]:
    return [label for label in table.sort_values("temperature", ascending=False)["T"].unique() if label] or [
        ""
    ]


def _series(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Each line's label, rows and style: dashes for SGD, and dots for one chain that stands beside many."""
    for method in COLOURS:
        groups = table[table["method"] == method].groupby(["inference", "chains"])
        for (inference, chains), rows in groups:
            has_twin = chains == 1 and sum(kind == inference for kind, _ in groups.groups) > 1
            style = {
                "color": COLOURS[method],
                "linestyle": _DASHES.get(inference, ":" if has_twin else "-"),
                "linewidth": 1.4,
            }
            yield f"{method}-{inference}{f' ×{chains}' if chains != 1 else ''}", rows, style


def _finish(figure: Figure, legend: dict[str, dict[str, Any]]) -> None:
    handles = [Line2D([], [], label=label, **style) for label, style in legend.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3 if len(handles) in (5, 6) else 4)
    plt.show()


def plot_against_sparsity(results: pd.DataFrame, metrics: Sequence[str] = ("accuracy", "nll", "ece")) -> None:
    """Metrics against sparsity, with dense networks as level lines, for each temperature."""
    for table in _by_dataset(results):
        temperatures, levels = _temperatures(table), sorted({*(table["sparsity"] * 100).round(1)} - {0})
        figure, axes = _row_a_temperature(table, len(metrics))
        legend = {}
        for temperature, row in zip(temperatures, axes, strict=True):
            for metric, axis in zip(metrics, row, strict=True):
                for label, rows, style in _series(table[table["T"].isin([temperature, ""])]):
                    if (rows["sparsity"] == 0).all():
                        axis.axhline(rows[metric].mean(), **style)
                        axis.axhspan(
                            rows[metric].min(), rows[metric].max(), color=style["color"], alpha=0.1, lw=0
                        )
                    else:
                        style["marker"] = MARKERS[rows["method"].iloc[0]]
                        sns.lineplot(
                            x=(rows["sparsity"] * 100).round(1), y=rows[metric], ax=axis, **style, **_SPREAD
                        )
                    legend[label] = style
                axis.set(title=temperature, xlabel="sparsity (%)", ylabel=AXIS_LABELS[metric], xticks=levels)
        _finish(figure, legend)


def plot_temperature_sweep(results: pd.DataFrame) -> None:
    """Accuracy, NLL and ECE against the temperature, with SGD's results as level lines."""
    for table in _by_dataset(results):
        figure, axes = _grid(table, 1, len(METRICS))
        legend = {}
        for metric, axis in zip(METRICS, axes[0], strict=True):
            for label, rows, style in _series(table):
                if rows["temperature"].isna().all():
                    axis.axhline(rows[metric].mean(), **style)
                else:
                    style["marker"] = MARKERS[rows["method"].iloc[0]]
                    sns.lineplot(rows, x="temperature", y=metric, ax=axis, **style, **_SPREAD)
                legend[label] = style
            axis.set(xscale="log", xlabel="temperature T", ylabel=AXIS_LABELS[metric])
        _finish(figure, legend)


def plot_against_cost(results: pd.DataFrame, metric: str = "nll") -> None:
    """A metric against `bytes` and against `relative_time`, for each temperature."""
    for table in _by_dataset(results.assign(bytes=results["bytes"] / 1e6)):
        temperatures, costs = _temperatures(table), ("bytes", "relative_time")
        figure, axes = _grid(table, len(temperatures), len(costs), sharex="col", sharey="row")
        legend = {}
        for temperature, row in zip(temperatures, axes, strict=True):
            for cost, axis in zip(costs, row, strict=True):
                for label, rows, style in _series(table[table["T"].isin([temperature, ""])]):
                    legend[label] = style | {"marker": MARKERS[rows["method"].iloc[0]]}
                    mean_cost = rows.groupby(["rounds", "samples"])[cost].transform("mean")
                    sns.lineplot(x=mean_cost, y=rows[metric], ax=axis, **legend[label], **_SPREAD)
                axis.set(
                    title=temperature, xscale="log", xlabel=AXIS_LABELS[cost], ylabel=AXIS_LABELS[metric]
                )
                axis.xaxis.set_major_formatter("{x:g}")
                axis.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axis.xaxis.set_minor_formatter(NullFormatter())
        _finish(figure, legend)


def plot_curves(results: pd.DataFrame, panels: Sequence[tuple[str, str]]) -> None:
    """Each panel, such as ("noise", "nll"), draws the series in `noise_nll` against that in `noise`."""
    for table in _by_dataset(results):
        temperatures = _temperatures(table)
        figure, axes = _row_a_temperature(table, len(panels))
        legend = {}
        for temperature, row in zip(temperatures, axes, strict=True):
            for (along, metric), axis in zip(panels, row, strict=True):
                for label, rows, style in _series(table[table["T"].isin([temperature, ""])]):
                    x, y = (np.concatenate(rows[name].tolist()) for name in (along, f"{along}_{metric}"))
                    sns.lineplot(
                        x=x, y=y * (100 if metric in _PERCENTAGES else 1), ax=axis, **style, **_SPREAD
                    )
                    legend[label] = style
                axis.set(title=temperature, xlabel=AXIS_LABELS[along], ylabel=AXIS_LABELS[metric])
        _finish(figure, legend)


def plot_traces(traces: pd.DataFrame) -> None:
    """Each chain's iNLL by epoch and, beside it, the autocorrelation of its part after burn-in."""
    for table in _by_dataset(traces):
        temperatures = _temperatures(table)
        figure, axes = _grid(table, len(temperatures), 2, width_ratios=[3, 2])
        legend = {}
        for temperature, (left, right) in zip(temperatures, axes, strict=True):
            for label, rows, style in _series(table[table["T"] == temperature]):
                burn_in, inll = rows["burn_in"].iloc[0], np.stack(rows["inll"].tolist())
                correlations = np.stack([acf(own[burn_in:], len(own[burn_in:]) // 2).numpy() for own in inll])
                legend[label] = style | {"linewidth": 1.0}
                for axis, values, first in ((left, inll, 1), (right, correlations, 0)):
                    steps = np.tile(np.arange(values.shape[1]) + first, len(values))
                    sns.lineplot(x=steps, y=values.ravel(), ax=axis, **legend[label], **_SPREAD)
            left.axvline(burn_in + 0.5, color="0.5", linestyle=":")
            right.axhline(0, color="0.5", linewidth=0.8)
            left.set(
                title=temperature, xlabel="epoch (burn-in ends at the dotted line)", ylabel="iNLL (nats)"
            )
            right.set(title=temperature, xlabel="lag (epochs)", ylabel="autocorrelation")
        _finish(figure, legend)


def plot_kept_pixels(masks: pd.DataFrame) -> None:
    """For the first seed: how many first-layer weights each pixel keeps, by method and sparsity."""
    for table in _by_dataset(masks[masks["seed"] == masks["seed"].min()]):
        methods = [method for method in COLOURS if method in set(table["method"])]
        figure, axes = _grid(table, table["rounds"].nunique(), len(methods))
        figure.set_figheight(0.6 + 1.25 * len(axes))
        for (_, level), row in zip(table.groupby("rounds"), axes, strict=True):
            pixels = {
                method: np.reshape(counts, (28, 28))
                for method, counts in level[["method", "pixels"]].to_numpy()
            }
            most = max(counts.max() for counts in pixels.values())
            for method, axis in zip(methods, row, strict=True):
                image = axis.imshow(
                    pixels[method], cmap=sns.color_palette("mako", as_cmap=True), vmin=0, vmax=most
                )
                axis.set(xticks=[], yticks=[], title=method if axis.get_subplotspec().is_first_row() else "")
            row[0].set_ylabel(f"{level['sparsity'].iloc[0]:.1%} sparse")
            figure.colorbar(image, ax=row, label="weights", aspect=10, pad=0.01, shrink=0.9)
        plt.show()


def plot_headline() -> None:
    """The book's main figure: the recorded NLL of ten random chains, a pruned chain, and dense networks."""
    results = on_record("metrics").query("dataset == 'fmnist'")
    results = results[temperature_labels(results).isin(["T = 1", "T = 1/N", ""])]
    single = "method == 'Full' or (method == 'IPR' and inference == 'SGHMC')"
    plot_against_sparsity(results.query(f"{single} or (chains == 10 and method != 'RLM(IP)')"), ["nll"])
