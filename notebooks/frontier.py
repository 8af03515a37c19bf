# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which method, and how sparse?
#

# %% tags=["remove-cell"]
# @title Install bdlsparse, if it is missing
import subprocess
import sys
from glob import glob
from importlib.metadata import distributions

REPOSITORY = ""  # its git address
if not any(distributions(name="bdlsparse")):
    source = max(glob("bdlsparse-*.whl"), default=REPOSITORY and f"git+{REPOSITORY}")
    if not source:
        raise RuntimeError(
            "Set REPOSITORY above, or upload the book's bdlsparse wheel."
        )
    subprocess.check_call([sys.executable, "-m", "pip", "install", "-q", source])

# %%
import math
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import pandas as pd

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.benchmarks.approximations import ivon, laplace, subspace, swag
from bdlsparse.study import (
    Run,
    Study,
    as_list,
    as_number,
    default_profile,
    get_profile,
    offer,
    on_record,
    search,
    summary,
)

viz.use_style()

# %% [markdown]
# ## Live: tune everyone alike

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
repeats = 1  # how many seeds, from that one on, share the search
methods = ["RLM(F)", "IPR"]  # or "Full", "ER", "SET"
sparsities = [95]  # or 83, 98
inferences = ["OPT", "SGHMC"]  # or "SWAG", "subspace", "Laplace", "IVON"
teams = None  # how many members; None is the profile's, here and below
epochs = None  # of each member
images = None  # to train on
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once

# %%
scale = get_profile(profile)
usual_epochs, trials, usual_teams = {
    "smoke": (4, 2, [1, 2]),
    "quick": (8, 7, [1, 3]),
    "paper": (24, 10, [1, 3, 10]),
}[scale.name]
teams = as_list(teams, default=usual_teams)
ROUNDS = {0: 0, 83: 4, 95: 7, 98: 9}  # of pruning by 36%
one_cycle = bs.samplers.SGDSettings(
    epochs=usual_epochs // 3, lr=0.1, weight_decay=5e-4, schedule="one-cycle"
)
scale = replace(scale, sgd=one_cycle, fraction=0.36, retrain=False)

data = scale.load("fmnist", data_dir)
held = len(data.train) // 10
images = as_number(images or 9 * held)
data = replace(data, train=data.train.balanced_subset(images + held))
shared = {"profile": scale, "data": data, "hold_out": held / (images + held)}
tuning = Study.from_parameters(globals(), seed=0, **shared)

# %% [markdown]
# A member spends


# %%
class Entry(NamedTuple):
    method: str
    sparsity: int
    inference: str

    @property
    def epochs(self) -> int:
        return as_number(epochs or usual_epochs * (2 if self.sparsity > 90 else 1))


def plan(study: Study, entry: Entry, dials: dict, draw: int) -> Run:
    half = entry.epochs // 2
    sgd = replace(
        one_cycle,
        epochs=entry.epochs if entry.inference in ("OPT", "Laplace") else half,
        lr=dials["sgd_lr"],
        weight_decay=dials["weight_decay"],
    )
    start = replace(
        study.sgd(entry.method, ROUNDS[entry.sparsity], draw=draw), settings=sgd
    )
    if entry.inference in ("OPT", "Laplace", "IVON"):
        return start
    samples, thin = min(10, half), max(1, half // 12)
    chain = {"burn_in": half - samples * thin, "samples": samples, "thin": thin}
    chain |= {"lr": dials["lr"], "prior_precision": dials["prior_precision"]}
    if entry.inference == "SGHMC":
        return study.sghmc(start, dials["temperature"], schedule="cosine", **chain)
    return study.sghmc(start, 0, **chain)  # which is SGD at a constant rate


def members(study: Study, entry: Entry, dials: dict, count: int) -> list[bs.Chain]:
    runs = [plan(study, entry, dials, draw) for draw in range(count)]
    study.compute(runs)
    chains = [study.chain(run) for run in runs if not study.diverged(run)]
    train, fitted = study.data.train, []
    for draw, chain in enumerate(chains):
        options = {
            "temperature": dials.get("temperature"),
            "seed": 100 * study.seed + draw,
        }
        prior = {"prior_precision": dials.get("prior_precision")}
        match entry.inference:
            case "SWAG":
                chain = swag(chain, **options)
            case "subspace":
                chain = subspace(chain, train, **options)
            case "Laplace":
                chain = laplace(chain, train, **prior, **options)
            case "IVON":
                chain = ivon(
                    chain,
                    train,
                    epochs=entry.epochs // 2,
                    lr=dials["lr"],
                    **prior,
                    **options,
                )
        fitted.append(chain)
    return fitted


# %% [markdown]
# The search


# %%
def held_out_nll(entry: Entry, dials: dict, size: int) -> float:
    try:
        chains = members(tuning, entry, dials, min(size, 2))
    except bs.DivergenceError:
        chains = []
    if len(chains) < min(size, 2):
        return math.inf
    x, y = tuning.held_out.x, tuning.held_out.y
    probs = [bs.Ensemble(chain).predict(x) for chain in chains]
    alone = sum(bs.nll(each, y) for each in probs) / len(probs)
    together = bs.nll(sum(probs) / len(probs), y)
    return together - (1 - 2 / size) * (alone - together)


def first_dials(entry: Entry, sgd: dict) -> dict[str, tuple[float, float]]:
    """Where each search begins, and the factors by which it steps."""
    if entry.inference == "OPT":
        return {"sgd_lr": (0.1, 2), "weight_decay": (0.05 / images**0.5, 3)}
    rate, prior = (
        (sgd["sgd_lr"] / 2, 2),
        {"prior_precision": (sgd["weight_decay"] * images, 3)},
    )
    return {
        "SGHMC": {"temperature": (0.1, 4), **prior, "lr": rate},
        "SWAG": {"temperature": (0.5, 4), **prior, "lr": rate},
        "subspace": {"temperature": (100, 10), **prior, "lr": rate},
        "IVON": {"temperature": (0.25, 4), **prior, "lr": (0.02, 3)},
        "Laplace": {"temperature": (1, 4), "prior_precision": (100, 10)},
    }[entry.inference]


@cache
def tuned(entry: Entry, size: int) -> dict:
    sgd = (
        {} if entry.inference == "OPT" else tuned(entry._replace(inference="OPT"), size)
    )
    dials = first_dials(entry, sgd)
    tried = search(lambda each: held_out_nll(entry, sgd | each, size), dials, trials)
    described = tuning.describe(tuning.sgd(entry.method, ROUNDS[entry.sparsity]))
    described |= {"inference": entry.inference, "chains": size, "lr": math.nan}
    described |= {"settings": f"epochs={entry.epochs}"} | sgd
    log = tried.assign(won=tried.index == 0).astype({"won": int, "at_edge": int})
    offer("trials", pd.DataFrame(described | row for row in log.to_dict("records")))
    return sgd | tried.loc[0, list(dials)].to_dict()


# %%
def scored(study: Study, entry: Entry, size: int) -> pd.DataFrame:
    dials = tuned(entry, 1 if size == 1 else max(teams))
    chains = members(study, entry, dials, size)
    runs = [plan(study, entry, dials, draw) for draw in range(size)]
    steps = [step for run in runs if not study.diverged(run) for step in run.lineage()]
    seconds = sum(study.chain(step).trace["seconds"].sum() for step in steps)
    row = study.score(
        chains,
        method=entry.method,
        inference=entry.inference,
        temperature=dials.get("temperature"),
    )
    settings = " ".join(f"{name}={value:g}" for name, value in dials.items())
    return row.assign(
        **dials, epochs=entry.epochs, settings=f"epochs={entry.epochs} {settings}",
        chains=size, diverged=size - len(chains), train_epochs=sum(step.settings.epochs for step in steps),
        train_seconds=seconds if entry.inference in ("OPT", "SGHMC") else math.nan,
    ).drop(columns="wall_seconds")  # fmt: skip


entries = dict.fromkeys(
    Entry(method, 0 if method == "Full" else sparsity, inference)
    for method, sparsity, inference in product(
        *map(as_list, [methods, sparsities, inferences])
    )
)
rows = []
for repeat in range(as_number(repeats)):
    study = Study.from_parameters(globals(), seed=as_number(seed) + repeat, **shared)
    rows += [scored(study, entry, size) for entry, size in product(entries, teams)]
live = pd.concat(rows, ignore_index=True)
offer("frontier", live)

# %% [markdown] tags=["recorded"]
# ## Recorded

# %%
(
    viz.show_table(
        summary(live, "nll", ["method", "level", "chains", "inference"]), "Test NLL"
    ),
    on_record("frontier"),
)
