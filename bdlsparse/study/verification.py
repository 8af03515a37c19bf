"""Computing a recorded row again."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from .configuration import configuration_of
from .execution.pools import has_gpu
from .profiles import CIFAR_PROFILES, get_profile
from .provenance import device_of
from .study import Study

# Another processor rounds differently, and training amplifies that into something like another seed.
TOLERANCES = {"accuracy": 0.005, "nll": 0.01, "ece": 0.01}
CIFAR_WIDENING = 6  # for its brief schedules, whose runs differ far more from seed to seed


def recompute(row: pd.Series, data_dir: str | None, cache_dir: Path) -> pd.DataFrame:
    """The recorded and the recomputed metrics of one row of a table of ensembles, side by side."""
    configuration = configuration_of(row)
    if configuration is None:
        raise ValueError(
            "The row comes from code of a user's own, or from chains that no study ran, and no record holds "
            "those. Run that code again."
        )
    device = device_of(row["hardware"])
    if device == "cuda" and not has_gpu():
        raise ValueError(
            f"The row was computed on a GPU ({row['hardware']}), whose random numbers are not the CPU's. "
            "Verify it on a machine with one."
        )
    profile = configuration.applied_to(get_profile(row["profile"], row["dataset"]))
    data = profile.load(row["dataset"], data_dir)
    cases = int(row["train_cases"]) + configuration.held_out_cases
    if cases < len(data.train):
        data = replace(data, train=data.train.balanced_subset(cases))
    study = Study(
        row["dataset"],
        profile,
        int(row["seed"]),
        data=data,
        hold_out=configuration.held_out_cases and row["hold_out"],
        cache_dir=cache_dir,
        device=device,
        precision=configuration.precision,
    )
    runs = [run for members in configuration.members for run in members.runs(study)]
    for column, value in study.describe(runs).items():
        if column in ("data", "settings") and value != row[column]:
            raise ValueError(f"The row was recorded with other {column}: {row[column]}, but here {value}.")
    fresh = study.evaluate([runs]).iloc[0]
    metrics = list(TOLERANCES)
    tolerances = pd.Series(TOLERANCES) * (CIFAR_WIDENING if row["profile"] in CIFAR_PROFILES else 1)
    table = pd.DataFrame(
        {"recorded": row[metrics], "recomputed": fresh[metrics], "tolerance": tolerances}, dtype=float
    )
    return table.assign(agrees=(table["recorded"] - table["recomputed"]).abs() <= table["tolerance"])
