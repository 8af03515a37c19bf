# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is it the posterior?
#
# *SGHMC is meant to sample the posterior. With the paper's settings, does it?*
#
# In a pruned mask, at T = 1 and given enough steps, it comes close. In a random mask our yardstick is too weak to tell.
#
# A test score cannot say: an ensemble can predict well and be no posterior at all. It takes a yardstick. *Hamiltonian
# Monte Carlo* (HMC) takes every gradient on all the data, and corrects the error of its steps by now and then rejecting
# a move ([Neal, 2011](../book/bibliography.md)). Run for long enough it is exact, and for most networks that is far too long. But at 95%
# sparsity MLP200 has under 10,000 weights, and on a tenth of the images one core can try.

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
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd
import torch

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.benchmarks.approximations import ivon, laplace, subspace, swag
from bdlsparse.study import (
    Study,
    as_list,
    as_number,
    default_profile,
    get_profile,
    measures,
    offer,
    on_record,
    reference_posterior,
)

viz.use_style()

# %% [markdown]
# ## Live: the reference

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
methods = ["RLM(F)", "IPR"]
parts = ["reference", "rivals"]  # at "paper", the rivals can use the recorded reference
lr = None  # SGHMC's; None is the profile's, here and below
prior_precision = None  # of every sampler; the paper's 60 for 6,000 images
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where the masks' runs are kept; the samplers run anew each time

# %%
scale, parts = get_profile(profile), as_list(parts, among=["reference", "rivals"])
images, epochs, pool, trajectories, teams = {
    "smoke": (100, 2, 1, 2, [1]),
    "quick": (1_000, 40, 2, 4, [1, 3]),
    "paper": (6_000, 60, 32, 20, [1, 3, 10]),
}[scale.name]
scale = replace(scale, sgd=bs.samplers.SGDSettings(epochs=epochs))
data, first_images = scale.load("fmnist", data_dir), torch.arange(images)
data = replace(data, train=data.train.select(first_images))

study = Study.from_parameters(globals(), profile=scale, data=data, workers=1)
usual, first_seed = scale.sghmc, 1_000 * study.seed
lr = as_number(lr or usual.lr)
prior = as_number(prior_precision or images / 100)
settings = f"SGD({epochs}) SGHMC({usual.epochs}, {lr}) HMC({2 * pool} × {trajectories}) prior({prior})"

# %% [markdown]
# A mask and a prior fix a posterior. Every chain in it starts from a network of its own, which SGD trains from new random weights. A short run of SGHMC then carries it from the
# peak to where the posterior's mass is. HMC counts in *trajectories*: proposed moves of many steps, each accepted or rejected as a whole. We drop the first fifth.


# %%
def trained(mask: dict, seed: int, prior: float = prior) -> bs.Chain:
    model = bs.MLP200(seed=seed)
    sgd = {"lr": 0.05, "weight_decay": prior / images, "schedule": "one-cycle"}
    return bs.train_sgd(model, data.train, mask=mask, epochs=epochs, seed=seed, **sgd)


def run(sampler: Callable, start: bs.Chain, **options: object) -> bs.Chain:
    model = bs.MLP200()
    model.load_state_dict(start.state_dict())
    return sampler(model, data.train, mask=start.mask, prior_precision=prior, **options)


brief = {"lr": lr, "burn_in": usual.burn_in, "samples": 10, "thin": usual.samples // 10}
sghmc = partial(run, bs.sample_sghmc, **brief)


def hmc(start: bs.Chain, seed: int) -> bs.Chain:
    warm = sghmc(
        start, lr=2 * lr, burn_in=6 * usual.epochs, samples=1, thin=1, seed=seed
    )
    steps = {
        "warmup": 0,
        "step_size": 0.23 / images**0.5,
        "samples": trajectories * 5 // 4,
    }
    return run(bs.sample_hmc, warm, seed=seed, **steps)[-trajectories:]


# %%
references = []
for method in as_list(methods) if "reference" in parts else []:
    mask = study.mask(study.sgd(method, scale.rounds[-1]))
    seeds = range(first_seed, first_seed + 2 * pool)
    starts = [trained(mask, seed) for seed in seeds[:pool]]
    starts += [trained(mask, seed, prior / 10) for seed in seeds[pool:]]
    chains = list(map(hmc, starts, seeds))
    row = measures.reference(study, chains, method, first_images)
    references.append(row.assign(settings=settings))
    offer("reference", references[-1])

# %% [markdown]
# ## Live: the rivals
#
# Each takes a trained network, and gives ten samples. None is tuned: all get the posterior's own prior and, unless they are *cold*, T = 1. Beside each are its
# passes over the training images, which is what it costs.


# %%
def rivals(start: bs.Chain, seed: int) -> dict[str, tuple[bs.Chain, float]]:
    train, few, steps = data.train, {"samples": 10, "seed": seed}, usual.epochs
    cold = sghmc(start, temperature=1 / images, seed=seed)
    sgld = brief | {"lr": lr / usual.friction}  # which moves as far as SGHMC
    mclmc = {"warmup": 2 * steps, "thin": 3 * steps // 10}
    inside = subspace(cold, train, **few)
    newton = {"epochs": steps, "lr": 0.01, "prior_precision": prior}
    return {
        "SGD": (start, 0),
        "SGHMC": (sghmc(start, seed=seed), steps),
        "cold SGHMC": (cold, steps),
        "cyclical": (sghmc(start, schedule="cyclical", cycles=2, seed=seed), steps),
        "SGLD": (run(bs.sample_sgld, start, seed=seed, **sgld), steps),
        "MCLMC": (run(bs.sample_mclmc, start, **mclmc, **few), 5 * steps),
        "SWAG": (swag(cold, **few), steps),
        "subspace": (inside, steps + inside.report["passes"]),
        "Laplace": (laplace(start, train, prior_precision=prior, **few), 1),
        "IVON": (ivon(start, train, **newton, **few), steps),
    }


def one_long_chain(start: bs.Chain, seed: int) -> dict[str, tuple[bs.Chain, float]]:
    exact, long = hmc(start, seed), 10 * usual.epochs
    leapfrog = len(exact.trace) * exact.report["steps"]
    thinned = sghmc(
        start, burn_in=usual.burn_in, thin=(long - usual.burn_in) // 10, seed=seed
    )
    return {"HMC": (exact, 6 * usual.epochs + leapfrog), "SGHMC, long": (thinned, long)}


# %%
rows = []
for method in as_list(methods) if "rivals" in parts else []:
    reference = reference_posterior(
        method, pd.concat(references) if references else None
    )
    if (len(reference.images), reference.prior_precision) != (images, prior):
        raise ValueError(
            'The recorded reference is of another posterior. Add "reference" to parts.'
        )
    seeds = range(first_seed + 500, first_seed + 500 + max(teams))
    starts = {seed: trained(reference.mask, seed) for seed in seeds}
    runs = [rivals(start, seed) for seed, start in starts.items()]
    runs[0] |= one_long_chain(starts[seeds[0]], seeds[0])
    for size in teams:
        for name in runs[size - 1]:
            chains, passes = zip(*(each[name] for each in runs[:size]), strict=True)
            distances = reference.score(bs.Ensemble(chains).predict(data.test.x))
            row = study.score(chains, method=method, inference=name)
            rows.append(row.assign(passes=size * epochs + sum(passes), **distances))

if rows:
    results = pd.concat(rows, ignore_index=True)
    offer("posterior", results.assign(prior_precision=prior, settings=settings))

# %% [markdown] tags=["recorded"]
# ## Recorded: can the reference be trusted?

# %%
on_record("posterior")
