"""One colour and one name for each thing, throughout the book."""

import math

import pandas as pd
import seaborn as sns

# Okabe and Ito's colour-blind-safe palette. A random mask has a lighter shade of the mask that it copies.
COLOURS = {
    "Full": "#222222",
    "IP": "#D55E00",
    "IPR": "#0072B2",
    "RLM(IP)": "#E69F00",
    "RLM(IPR)": "#56B4E9",
    "RLM(F)": "#009E73",
    "RGM": "#CC79A7",
}
MARKERS = dict(zip(COLOURS, "XsoP^vD", strict=True))
DATASET_NAMES = {"fmnist": "Fashion-MNIST", "cifar10": "CIFAR-10", "cifar100": "CIFAR-100"}
AXIS_LABELS = {"accuracy": "accuracy (%) ↑", "nll": "NLL (nats) ↓", "ece": "ECE (%) ↓"}


def use_style() -> None:
    """Set seaborn's theme to the book's."""
    details = {
        "figure.dpi": 120,
        "figure.constrained_layout.use": True,
        "grid.color": "0.92",
        "axes.edgecolor": "0.7",
    }
    sns.set_theme("paper", "whitegrid", font="DejaVu Sans", rc=details | {"legend.frameon": False})


def temperature_labels(table: pd.DataFrame) -> pd.Series:
    """Each row's temperature as "T = 1" or "T = 1/N"; empty for SGD."""

    def label(temperature: float, cases: int) -> str:
        if math.isnan(temperature):
            return ""
        return "T = 1/N" if math.isclose(temperature * cases, 1, rel_tol=1e-6) else f"T = {temperature:g}"

    return pd.Series(list(map(label, table["temperature"], table["train_cases"])), table.index, dtype=str)


def dataset_labels(table: pd.DataFrame) -> pd.Series:
    """Each row's data set, with its profile unless that is the paper's: other scales do not compare."""
    names = table["dataset"].map(lambda name: DATASET_NAMES.get(name, name))
    return names.where(table["profile"].isin(["paper", ""]), names + " (" + table["profile"] + ")")


def source_of(table: pd.DataFrame) -> str:
    """Whether rows of one data set are live or recorded, and at what scale."""
    first = table.iloc[0]
    alike = [name for name in ("method", "inference", "rounds", "chains", "temperature") if name in table]
    counts = (
        table.groupby(alike, dropna=False)["seed"].nunique() if alike else pd.Series(table["seed"].nunique())
    )
    seeds = "–".join(map(str, sorted({counts.min(), counts.max()})))
    name = DATASET_NAMES.get(first["dataset"], first["dataset"])
    return (
        f"{'Recorded' if 'id' in table else 'Live'}: {name}, {first['profile']} profile, "
        f"{first['train_cases']:,} training images, {seeds} seed{'s' * (seeds != '1')}"
    )
