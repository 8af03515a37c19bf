"""One colour and one name for each thing, throughout the book."""

import os
from itertools import cycle

import pandas as pd
import seaborn as sns

from ..study.labels import temperature_text
from ..study.parameters import PAGES_VARIABLE
from ..study.profiles import DATASET_NAMES
from . import page_pictures

# Okabe and Ito's colour-blind-safe palette. A random mask has a lighter shade of the mask that it copies.
COLOURS = {
    "Full": "#222222",
    "IP": "#D55E00",
    "IPR": "#0072B2",
    "RLM(IP)": "#E69F00",
    "RLM(IPR)": "#56B4E9",
    "RLM(F)": "#009E73",
    "RGM": "#CC79A7",
    # Those that the paper does not have.
    "Narrow": "#888888",
    "ER": "#9467BD",
    "One-shot": "#882255",
    "RLM+IP": "#6655CC",
    "SET": "#B8860B",
    "RigL": "#CC3311",
}
MARKERS = dict(zip(COLOURS, "XsoP^vDd<>h*H", strict=True))
_SPARE_COLOURS = ("#AA4499", "#117733", "#CC6677", "#44AA99", "#332288")  # for a reader's own methods
OWN_PROFILE = "own"  # in reports on a user's data, which have no profile
AXIS_LABELS = {
    "accuracy": "accuracy (%) ↑",
    "nll": "NLL (nats) ↓",
    "ece": "ECE (%) ↓",
    "rmse": "RMSE ↓",
    "coverage": "coverage of 90% intervals",
    "brier": "Brier score ↓",
    "error_auroc": "AUROC: errors ↑",
    "foreign_auroc": "AUROC: digits ↑",
    "foreign_epistemic_auroc": "AUROC: digits, by epistemic ↑",
    "epistemic": "epistemic (nats)",
    "aleatoric": "aleatoric (nats)",
    "noisy": "NLL under noise ↓",
    "noisy_ece": "ECE under noise (%) ↓",
    "turned": "NLL under rotation ↓",
    "turned_ece": "ECE under rotation (%) ↓",
    "total_variation": "total variation ↓",
    "rejected": "images rejected (%)",
    "noise": "noise (σ of a pixel)",
    "rotation": "rotation (degrees)",
    "bytes": "memory (MB)",
    "relative_time": "prediction time (one dense network = 1)",
}


Looks = dict[str, tuple[str, str]]


def looks_of(methods: pd.Series) -> Looks:
    """The colour and marker of each method that occurs. One that is not ours gets the next spare ones."""
    ours = {name: (COLOURS[name], MARKERS.get(name, "o")) for name in COLOURS if name in set(methods)}
    spare = zip(cycle(_SPARE_COLOURS), cycle("p8"))
    return ours | {name: next(spare) for name in methods.unique() if name not in ours}


def use_style() -> None:
    """Set seaborn's theme to the book's."""
    details = {
        "figure.dpi": 120,
        "figure.constrained_layout.use": True,
        "grid.color": "0.92",
        "axes.edgecolor": "0.7",
    }
    sns.set_theme("paper", "whitegrid", font="DejaVu Sans", rc=details | {"legend.frameon": False})
    if os.environ.get(PAGES_VARIABLE):
        page_pictures.install()


def temperature_labels(table: pd.DataFrame) -> pd.Series:
    """Each row's temperature as "T = 1" or "T = 1/N"; empty for SGD."""
    texts = map(temperature_text, table["temperature"], table["train_cases"])
    return pd.Series([text and f"T = {text}" for text in texts], table.index, dtype=str)


def dataset_labels(table: pd.DataFrame) -> pd.Series:
    """Each row's data set, with its profile unless that is the paper's: other scales do not compare."""
    names = table["dataset"].map(lambda name: DATASET_NAMES.get(name, name))
    return names.where(
        table["profile"].isin(["paper", OWN_PROFILE, ""]), names + " (" + table["profile"] + ")"
    )


def source_of(table: pd.DataFrame) -> str:
    """Whether rows of one data set are live or recorded, and at what scale."""
    first = table.iloc[0]
    alike = [name for name in ("method", "inference", "rounds", "chains", "temperature") if name in table]
    counts = (
        table.groupby(alike, dropna=False)["seed"].nunique() if alike else pd.Series(table["seed"].nunique())
    )
    seeds = "–".join(map(str, sorted({counts.min(), counts.max()})))
    name = DATASET_NAMES.get(first["dataset"], first["dataset"])
    scale = "" if first["profile"] == OWN_PROFILE else f"{first['profile']} profile, "
    if "sgd_lr" in table and table["sgd_lr"].notna().all():  # such rows don't follow the paper's schedules
        scale = "tuned, " if first["profile"] == "paper" else f"tuned at the {scale}"
    origin = "Recorded" if "id" in table else "Live"
    if "id" in table and table["id"].isna().any():
        origin += " and live"
    cases = "images" if first["dataset"] in DATASET_NAMES else "examples"
    seeds = "1 seed" if seeds == "1" else f"{seeds} seeds"
    return f"{origin}: {name}, {scale}{first['train_cases']:,} training {cases}, {seeds}"
