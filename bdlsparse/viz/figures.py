"""Seaborn figures from tables of results: one for each data set and profile, titled with its source.

A line is the mean over seeds, and its band runs from the lowest seed to the highest.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from ..method.diagnostics import acf
from ..study import on_record
from ..study.labels import as_series
from ..study.methods import RANDOM
from ..study.runs import CONTROL
from ..study.scores import METRICS
from .style import AXIS_LABELS, COLOURS, Looks, looks_of, source_of, temperature_labels

Style = dict[str, Any]
Draw = Callable[[Any, Any, pd.DataFrame, Style], Style]

WIDTH = 8.0
_UNMARKED = {"marker": ""}
_DASHES = {"OPT": "--", CONTROL: "-."}
_ASIDE = {"RLM(F)": -0.3, "RGM": 0.3}  # in points of sparsity: their lines would hide each other
_PERCENTAGES = ("accuracy", "ece", "noisy_ece", "turned_ece")
_SPREAD: dict[str, Any] = {
    "errorbar": ("pi", 100),
    "err_kws": {"alpha": 0.15, "linewidth": 0},
    "legend": False,
}


def _by_dataset(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    if table.empty:
        raise ValueError("There are no results to draw. Check the filter that made this table.")
    for _, rows in table.groupby(["dataset", "profile"], sort=False, dropna=False):
        rows = rows.assign(**{name: rows[name] * 100 for name in _PERCENTAGES if name in rows})
        rows["variant"] = rows["variant"].fillna("") if "variant" in rows else ""
        yield rows.assign(T=temperature_labels(rows)).reset_index(drop=True)


def _grid(
    table: pd.DataFrame, rows: int, columns: int, title: str = "", **sharing: Any
) -> tuple[Figure, Any]:
    size = (WIDTH, 0.8 + 2.3 * rows)
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained", **sharing)
    figure.suptitle(f"{title}\n{source_of(table)}".strip(), fontsize=9, color="0.35", parse_math=False)
    return figure, axes


def _series(table: pd.DataFrame, looks: Looks) -> Iterator[tuple[str, pd.DataFrame, Style]]:
    """Each line's label, rows and style: dashes for SGD, and dots for one chain that stands beside many."""
    kinds = table[["inference", "variant"]].drop_duplicates().itertuples(index=False, name=None)
    unusual = [kind for kind in kinds if kind[1] or kind[0] not in ("SGHMC", *_DASHES)]
    dashes_of = {kind: (0, (6, 1.5, *(1, 1.5) * (index + 2))) for index, kind in enumerate(unusual)}
    for method, (colour, marker) in looks.items():
        of_method = table[table["method"] == method]
        for (inference, variant, chains), rows in of_method.groupby(["inference", "variant", "chains"]):
            peers = table[table["method"].isin(RANDOM)] if method in RANDOM else of_method
            peers = peers[(peers["inference"] == inference) & (peers["variant"] == variant)]
            is_alone = chains == 1 and peers["chains"].max() > 1
            dashes = dashes_of.get((inference, variant)) or _DASHES.get(inference, ":" if is_alone else "-")
            style = {"color": colour, "marker": marker, "linestyle": dashes, "linewidth": 1.4}
            # A lone point has no line, whose dashes would tell SGD from a chain, and one chain from many.
            style |= {"markerfacecolor": "white", "markeredgecolor": colour} if inference in _DASHES else {}
            style |= {"marker": "x", "markeredgecolor": colour} if dashes == ":" else {}
            label = f"{method}-{inference}"
            if chains > 1:
                label += f" ×{chains}"
            if variant:
                label += f" ({variant})"
            yield label, rows, style


def _plot(
    results: pd.DataFrame, panels: Sequence[Any], draw: Draw, by_temperature: bool = True, **layout: Any
) -> None:
    """A row of `panels` for each temperature. `draw` puts a series into a panel, and returns its style."""
    for table in _by_dataset(results):
        table = table if by_temperature else table.assign(T="")
        hottest_first = table.sort_values("temperature", ascending=False)["T"].unique()
        temperatures, legend = [label for label in hottest_first if label] or [""], {}
        # With one panel for each, the temperatures stand side by side instead.
        shape = (len(temperatures), len(panels)) if len(panels) > 1 else (1, len(temperatures))
        figure, axes = _grid(table, *shape, **layout)
        for (temperature, panel), axis in zip(product(temperatures, panels), axes.flat, strict=True):
            axis.set_title(temperature)
            for label, rows, style in _series(
                table[table["T"].isin([temperature, ""])], looks_of(table["method"])
            ):
                legend[label] = draw(axis, panel, rows, style)
        handles = [Line2D([], [], **style) for style in legend.values()]
        columns = min(3 if len(handles) in (5, 6) else 4, max(1, 110 // (8 + max(map(len, legend)))))
        for text in figure.legend(handles, legend, loc="outside lower center", ncols=columns).get_texts():
            text.set_parse_math(False)
        plt.show()


def _line(axis: Any, x: Any, y: Any, style: Style, **changes: Any) -> Style:
    sns.lineplot(x=x, y=y, ax=axis, **style | changes, **_SPREAD)
    return style | changes


def _bars(axis: Any, x: pd.Series, y: pd.Series, style: Style) -> None:
    """The seeds' range at each point that a band cannot reach, since no neighbour has several seeds."""
    points = y.groupby(x).agg(["min", "max", "count"])
    several = points["count"] > 1
    lone = points[several & ~several.shift(1, fill_value=False) & ~several.shift(-1, fill_value=False)]
    axis.vlines(lone.index, lone["min"], lone["max"], color=style["color"], alpha=0.25, linewidth=9)


def _horizontal(axis: Any, values: pd.Series, style: Style) -> Style:
    axis.axhline(values.mean(), **style | _UNMARKED)
    axis.axhspan(values.min(), values.max(), color=style["color"], alpha=0.1, lw=0)
    return style | _UNMARKED


def plot_against_sparsity(
    results: pd.DataFrame, metrics: Sequence[str] = ("accuracy", "nll", "ece"), *, title: str = ""
) -> None:
    """Metrics against sparsity, with dense networks as horizontal lines, for each temperature.

    If both are there, RLM(F) is drawn a little to the left and RGM to the right.
    """

    def draw(axis: Any, metric: str, rows: pd.DataFrame, style: Style) -> Style:
        percents = (rows["sparsity"] * 100).round(1)
        beside = results.merge(rows[["dataset", "profile"]].iloc[:1])
        aside = _ASIDE.get(rows["method"].iloc[0], 0) if {*_ASIDE} <= {*beside["method"]} else 0
        if percents.any():
            _line(axis, percents + aside, rows[metric], style)
            _bars(axis, percents + aside, rows[metric], style)
        else:
            style = _horizontal(axis, rows[metric], style)
        ticks = (beside["sparsity"] * 100).round(1)
        axis.set(xlabel="sparsity (%)", ylabel=AXIS_LABELS[metric], xticks=sorted({*ticks} - {0}))
        return style

    _plot(results, metrics, draw, title=title)


def plot_temperature_sweep(results: pd.DataFrame) -> None:
    """Accuracy, NLL and ECE against the temperature, with SGD's results as horizontal lines."""

    def draw(axis: Any, metric: str, rows: pd.DataFrame, style: Style) -> Style:
        x, y = rows["temperature"], rows[metric]
        style = _horizontal(axis, y, style) if x.isna().all() else _line(axis, x, y, style)
        axis.set(xscale="log", xlabel="temperature T", ylabel=AXIS_LABELS[metric])
        return style

    _plot(results, list(METRICS), draw, by_temperature=False)


def plot_against_cost(results: pd.DataFrame, metric: str = "nll") -> None:
    """A metric against `bytes` and against `relative_time`, for each temperature."""

    def draw(axis: Any, cost: str, rows: pd.DataFrame, style: Style) -> Style:
        _line(axis, rows.groupby(["rounds", "samples"])[cost].transform("mean"), rows[metric], style)
        axis.set(xscale="log", xlabel=AXIS_LABELS[cost], ylabel=AXIS_LABELS[metric])
        axis.xaxis.set_major_formatter("{x:g}")
        axis.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.xaxis.set_minor_formatter(NullFormatter())
        return style

    _plot(
        results.assign(bytes=results["bytes"] / 1e6),
        ["bytes", "relative_time"],
        draw,
        sharex="col",
        sharey="row",
    )


def plot_curves(results: pd.DataFrame, panels: Sequence[tuple[str, str]]) -> None:
    """Each panel, such as ("noise", "nll"), draws the series in `noise_nll` against that in `noise`."""

    def draw(axis: Any, panel: tuple[str, str], rows: pd.DataFrame, style: Style) -> Style:
        along, metric = panel
        x, y = (np.concatenate(rows[name].map(as_series).tolist()) for name in (along, f"{along}_{metric}"))
        axis.set(xlabel=AXIS_LABELS[along], ylabel=AXIS_LABELS[metric])
        return _line(axis, x, y * (100 if metric in _PERCENTAGES else 1), style, **_UNMARKED)

    _plot(results, panels, draw)


def plot_traces(traces: pd.DataFrame, *, title: str = "") -> None:
    """Each chain's iNLL by epoch and, beside it, the autocorrelation of its part after burn-in."""

    def draw(axis: Any, panel: str, rows: pd.DataFrame, style: Style) -> Style:
        burn_in, values = rows["burn_in"].iloc[0], np.stack(rows["inll"].map(as_series).tolist())
        if panel == "iNLL":
            axis.axvline(burn_in + 0.5, color="0.5", linestyle=":")
            axis.set(xlabel="epoch (burn-in ends at the dotted line)", ylabel="iNLL (nats)")
        else:
            values = np.stack([acf(trace, len(trace) // 2).numpy() for trace in values[:, burn_in:]])
            axis.axhline(0, color="0.5", linewidth=0.8)
            axis.set(xlabel="lag (epochs)", ylabel="autocorrelation")
        steps = np.tile(np.arange(values.shape[1]) + (panel == "iNLL"), len(values))
        return _line(axis, steps, values.ravel(), style, linewidth=1.0, **_UNMARKED)

    _plot(traces, ["iNLL", "ACF"], draw, title=title, width_ratios=[3, 2])


def plot_kept_pixels(masks: pd.DataFrame) -> None:
    """For the first seed: how many first-layer weights each pixel keeps, by method and sparsity."""
    for table in _by_dataset(masks[masks["seed"] == masks["seed"].min()]):
        methods = list(looks_of(table["method"]))
        figure, axes = _grid(table, table["rounds"].nunique(), len(methods))
        figure.set_figheight(0.6 + 1.25 * len(axes))
        for (_, level), row in zip(table.groupby("rounds"), axes, strict=True):
            pixels = {
                method: np.reshape(as_series(counts), (28, 28))
                for method, counts in level[["method", "pixels"]].to_numpy()
            }
            most = max(counts.max() for counts in pixels.values())
            for method, axis in zip(methods, row, strict=True):
                image = axis.imshow(
                    pixels[method], cmap=sns.color_palette("mako", as_cmap=True), vmin=0, vmax=most
                )
                axis.set(xticks=[], yticks=[], title=method if axis.get_subplotspec().is_first_row() else "")
            row[0].set_ylabel(f"{level['sparsity'].iloc[0]:.1%}\nsparse")
            figure.colorbar(image, ax=row, label="weights", aspect=10, pad=0.01, shrink=0.9)
        plt.show()


def plot_distances(results: pd.DataFrame) -> None:
    """Each sampler's distance to the reference against its cost, from a table like the recorded "posterior".

    A line joins its ensembles, from one run to many. A bar runs from the lowest seed to the highest.
    """
    names = results["inference"].unique()
    passes = results.groupby(["method", "inference", "chains"])["passes"].transform("mean")
    spread = {"errorbar": ("pi", 100), "err_style": "bars"}
    looks = {
        "hue": "inference",
        "style": "inference",
        "hue_order": names,  # so that every panel's legend has them all
        "style_order": names,
        "palette": dict(zip(names, cycle(list(COLOURS.values())[1:]))) | {"HMC": COLOURS["Full"]},
        "markers": dict(zip(names, cycle("osD^vP"))),
    }
    figure, axes = _grid(results, 1, results["method"].nunique(), sharex=True, sharey=True)
    figure.set_figheight(4.2)
    for (method, rows), axis in zip(results.assign(passes=passes).groupby("method"), axes.flat, strict=True):
        sns.lineplot(
            rows, x="passes", y="total_variation", dashes=False, markersize=7, ax=axis, **looks, **spread
        )
        axis.set(
            title=method, xscale="log", xlabel="passes over the images", ylabel=AXIS_LABELS["total_variation"]
        )
        axis.xaxis.set_minor_formatter(NullFormatter())
        axis.get_legend().remove()
    axes[0, 0].set_ylim(bottom=0)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    plt.show()


def plot_frontier(results: pd.DataFrame) -> None:
    """NLL against sparsity, for the smallest and the largest ensembles of a table like "frontier"."""
    sizes = sorted({results["chains"].min(), results["chains"].max()})

    def draw(axis: Any, size: int, rows: pd.DataFrame, style: Style) -> Style:
        rows = rows[rows["members"] == size]
        percents = (rows["sparsity"] * 100).round(1)
        if percents.any():
            _line(axis, percents, rows["nll"], style)
        elif len(rows):
            style = _horizontal(axis, rows["nll"], style)
        ticks = sorted({*(results["sparsity"] * 100).round(1)} - {0})
        title = "one member" if size == 1 else f"{size} members"
        axis.set(title=title, xlabel="sparsity (%)", ylabel=AXIS_LABELS["nll"], xticks=ticks)
        return style

    # As single chains, so that both panels share their lines' looks.
    ensembles = results.assign(members=results["chains"], chains=1)
    _plot(ensembles, sizes, draw, by_temperature=False, sharey=True)


def plot_headline(own: pd.DataFrame | None = None) -> None:
    """At the paper's prior: the recorded NLL of ten random chains, a pruned chain, and dense networks.

    `own` adds rows of a study of Fashion-MNIST at the paper profile.
    """
    results = on_record("metrics", dataset="fmnist").query("T in ['1', '1/N', 'SGD']")
    single = "method == 'Full' or (method == 'IPR' and inference == 'SGHMC')"
    results = results.query(f"{single} or (chains == 10 and inference == 'SGHMC' and method != 'RLM(IP)')")
    if own is not None and ((own["dataset"] != "fmnist") | (own["profile"] != "paper")).any():
        raise ValueError(
            "The headline is Fashion-MNIST at the paper profile, and no other scale compares. Run yours "
            "there, or pass it to plot_against_sparsity beside runs of its own scale."
        )
    plot_against_sparsity(pd.concat([results, own], ignore_index=True), ["nll"])
