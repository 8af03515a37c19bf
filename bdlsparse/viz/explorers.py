"""The explorers of masks, chains, settings, predictions and intervals."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
import traitlets

from ..method.data.formats import FMNIST_CLASSES
from ..method.data.split import Split
from ..method.posterior.ensemble import Ensemble
from ..method.posterior.predictive import Predictive
from ..scorecard.grid import MEASURES, SIDES, cells_of, chosen_cells, recorded_grid
from ..study import on_record
from ..study.labels import as_series
from .style import dataset_labels, source_of, temperature_labels
from .widget import Explorer, as_rows, check_table, colours_for, module_of

_BINS = ("bin_cases", "bin_confidence", "bin_accuracy")
_SERIES = ("pixels", "kept", "inll", "low", "mean", "high", *_BINS)
_SOURCE = ("dataset", "profile", "seed", "train_cases", "method", "sparsity")


def _rows_of(name: str, given: pd.DataFrame | None, columns: tuple[str, ...]) -> pd.DataFrame:
    table = on_record(name) if given is None else given
    check_table(table, columns)
    series = {name: table[name].map(as_series) for name in _SERIES if name in columns}
    return table.assign(**series).reset_index(drop=True)


def _first_seed(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["seed"] == table["seed"].min()]


def _ensemble_name(method: str, sparsity: float, chains: int) -> str:
    if not sparsity:
        return "Dense"
    return f"{method} at {sparsity:.1%}, {chains} chains" if chains > 1 else f"{method} at {sparsity:.1%}"


class MaskExplorer(Explorer):
    """The pixels and layers that survive each round, from a table like the recorded "masks" (the default)."""

    _esm = module_of("masks.js")
    rounds = traitlets.Int().tag(sync=True)
    random_method = traitlets.Unicode().tag(sync=True)

    def __init__(self, masks: pd.DataFrame | None = None, **settings: Any) -> None:
        table = _first_seed(_rows_of("masks", masks, (*_SOURCE, "rounds", "pixels", "kept")))
        table = table.assign(pixels=[list(map(int, counts)) for counts in table["pixels"]])
        rows = as_rows(table[["method", "rounds", "sparsity", "pixels", "kept"]])
        random = next((row["method"] for row in reversed(rows) if row["method"] not in ("IP", "IPR")), "")
        data = {"rows": rows, "colours": colours_for(table["method"]), "source": source_of(table)}
        super().__init__(data, {"rounds": int(table["rounds"].max()), "random_method": random}, settings)


class ChainExplorer(Explorer):
    """A chain's iNLL and its autocorrelation, from a table like the recorded "traces" (the default)."""

    _esm = module_of("chains.js")
    dataset = traitlets.Unicode().tag(sync=True)
    method = traitlets.Unicode().tag(sync=True)
    sparsity = traitlets.Float(help="in percent").tag(sync=True)
    temperature = traitlets.Unicode().tag(sync=True)
    seed = traitlets.Int().tag(sync=True)
    burn_in = traitlets.Int().tag(sync=True)

    def __init__(self, traces: pd.DataFrame | None = None, **settings: Any) -> None:
        table = _rows_of("traces", traces, (*_SOURCE, "temperature", "burn_in", "inll"))
        sources = {label: source_of(rows) for label, rows in table.groupby(dataset_labels(table))}
        table = table.assign(
            dataset=dataset_labels(table),
            temperature=temperature_labels(table),
            level=(table["sparsity"] * 100).round(1),
        )
        rows = as_rows(table[["dataset", "method", "level", "temperature", "seed", "burn_in", "inll"]])
        first = next((row for row in rows if row["level"]), rows[0])
        defaults = {name: first[name] for name in ("dataset", "method", "temperature", "seed", "burn_in")}
        data = {"rows": rows, "colours": colours_for(table["method"]), "sources": sources}
        super().__init__(data, defaults | {"sparsity": first["level"]}, settings)


class GridExplorer(Explorer):
    """Which mask wins at each prior and temperature, from a table like the recorded "grid" (the default)."""

    _esm = module_of("grid.js")
    sparsity = traitlets.Float(help="in percent").tag(sync=True)
    metric = traitlets.Unicode(help="nll, recalibrated_nll, accuracy or ece").tag(sync=True)

    def __init__(self, grid: pd.DataFrame | None = None, **settings: Any) -> None:
        table = recorded_grid("fmnist") if grid is None else grid
        check_table(table, (*_SOURCE, "temperature", "prior_precision", "held_out_nll", *MEASURES))
        cells, chosen = (
            rows.assign(T=temperature_labels(rows).str[4:], level=(rows["sparsity"] * 100).round(1))
            for rows in (cells_of(table), chosen_cells(table))
        )
        if cells.empty:
            raise ValueError(f"The table needs rows of both {' and '.join(SIDES)} at the same settings.")
        data = {
            "cells": as_rows(cells.sort_values("temperature").drop(columns=["temperature", "sparsity"])),
            "chosen": as_rows(chosen[["method", "level", "T", "prior_precision"]]),
            "colours": colours_for(table["method"]),
            "source": source_of(table.assign(rounds=table.groupby(["rounds", "prior_precision"]).ngroup())),
        }
        super().__init__(data, {"sparsity": float(cells["level"].min()), "metric": "nll"}, settings)


class PredictionExplorer(Explorer):
    """Ensembles on corrupted images, from tables like the recorded "predictions" and "images"."""

    _esm = module_of("predictions.js")
    image = traitlets.Int(help="the class whose first test image is shown").tag(sync=True)
    corruption = traitlets.Unicode().tag(sync=True)
    strength = traitlets.Int().tag(sync=True)
    ensemble = traitlets.Unicode().tag(sync=True)
    temperature = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, predictions: pd.DataFrame | None = None, images: pd.DataFrame | None = None, **settings: Any
    ) -> None:
        shown = ("corruption", "strength", "accuracy", "ece", "low", "mean", "high", *_BINS)
        table = _first_seed(_rows_of("predictions", predictions, (*_SOURCE, "chains", "temperature", *shown)))
        pictures = _first_seed(
            _rows_of("images", images, ("seed", "corruption", "strength", "description", "pixels"))
        )
        pictures = pictures.assign(pixels=[list(map(int, values)) for values in pictures["pixels"]])
        labels = list(map(_ensemble_name, table["method"], table["sparsity"], table["chains"]))
        rows = as_rows(table[["method", *shown]].assign(label=labels, temperature=temperature_labels(table)))
        data = {
            "rows": rows,
            "images": as_rows(pictures[["corruption", "strength", "description", "pixels"]]),
            "classes": list(FMNIST_CLASSES),
            "levels": int(table["strength"].max()) + 1,
            "colours": colours_for(table["method"]),
            "source": source_of(table),
        }
        first = next((row for row in rows if row["method"] != "Full"), rows[0])
        defaults = {name: first[name] for name in ("corruption", "temperature")} | {
            "ensemble": first["label"]
        }
        super().__init__(data, defaults | {"image": 0, "strength": 0}, settings)


class BandExplorer(Explorer):
    """What regressions of one input predict around `train`. The `posteriors` differ in sparsity."""

    _esm = module_of("bands.js")
    sparsity = traitlets.Float(help="in percent").tag(sync=True)
    show = traitlets.Unicode(help="interval or samples").tag(sync=True)

    def __init__(self, train: Split, posteriors: Sequence[Ensemble], **settings: Any) -> None:
        if train.x.shape[1:] != (1,) or not posteriors or not all(each.target for each in posteriors):
            raise ValueError("This explorer needs a regression with one input, and at least one posterior.")
        lowest, highest = map(float, train.x.aminmax())
        margin, curves = (highest - lowest) / 5, []
        x = torch.linspace(lowest - margin, highest + margin, 101)
        for posterior in posteriors:
            prediction, chain = posterior.uncertainty(x[:, None]), posterior.chains[0]
            assert isinstance(prediction, Predictive)
            lines = dict(zip(("low", "high"), prediction.interval(), strict=True))
            lines |= {
                "x": x,
                "mean": prediction.mean,
                "samples": prediction.means[:: len(posterior) // 16 + 1],
            }
            curve = {name: line.double().round(decimals=3).tolist() for name, line in lines.items()}
            curves.append(curve | {"level": round(100 * chain.sparsity, 1), "weights": chain.support.size})
        points = torch.stack([train.x[:, 0].double(), train.y], dim=1).round(decimals=3).tolist()
        data = {"curves": curves, "points": points, "source": f"Live: {len(train):,} training examples"}
        super().__init__(data, {"sparsity": curves[0]["level"], "show": "interval"}, settings)
