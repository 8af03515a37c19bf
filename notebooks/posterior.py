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
# One chain does not, and neither does one chain of anything else. Ten networks that SGD trains from different starts come closer, for less.
#
# A test score cannot say: an ensemble can predict well and be no posterior at all. It takes a yardstick. *Hamiltonian
# Monte Carlo* (HMC) takes every gradient on all the data, and corrects the error of its steps by now and then rejecting
# a move ([Neal, 2011](../book/bibliography.md)). Run for long enough it is exact, and for most networks that is far too long. But at 95%
# sparsity MLP200 has under 10,000 weights, and on a tenth of the images one core can run dozens of chains.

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
# ## Recorded: how close does each come?
#
# The *reference* pools 64 HMC chains, in a pruned mask (IPR) or a random one (RLM(F)). As in [Izmailov et al. (2021)](../book/bibliography.md), we measure the distance to it by the
# *total variation*: half the summed difference of the class probabilities, averaged over the test images. A line joins one run, three and ten, each from its own start. The *long* chain has ten times the steps.

# %%
recorded = on_record("posterior")
drawn = ["SGD", "SGHMC", "SGHMC, long", "MCLMC", "IVON", "HMC"]
viz.plot_distances(recorded[recorded["inference"].isin(drawn)])

# %%
ends = recorded.query("chains != 3").rename(columns={"chains": "runs"})
table = ends.pivot_table("total_variation", "inference", ["method", "runs"])
table = table.sort_values(("RLM(F)", 1)).rename(columns={1: "× 1", 10: "× 10"})
viz.show_table(table, "Total variation to the reference", digits=3, source=ends)

# %% [markdown]
# **More starts beat a better sampler.** Ten SGD networks are closer than one HMC chain, for a quarter of its passes. A hundred epochs of SGHMC, hot or cold, bring a network
# hardly closer than it was, and neither does any of the Gaussians. IVON, which we did not tune, moves away.
#
# **Longer runs do come closer.** One of MCLMC is about as near as HMC, with a quarter of the passes, and so is the long SGHMC chain with half. Ten of MCLMC are the nearest of all, and the dearest.
#
# **Nearer to the posterior need not mean better.** In the random mask, ten cold chains have a lower NLL than ten of MCLMC.
#
# ## Score your own
#
# The problem and its answer ship with the package. The training images are the first 6,000 of Fashion-MNIST, and the prior's precision is 60.
#
# ```python
# reference = reference_posterior("RLM(F)")  # has the mask, images and prior_precision
# data, model = reference.load(), bs.MLP200(seed=0)
# network = bs.train_sgd(model, data.train, mask=reference.mask, seed=0)  # or your method
# reference.score(bs.Ensemble(network).predict(data.test.x))
# ```
#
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
# A mask and a prior fix a posterior. Every chain starts from a network of its own, and SGHMC carries it from that peak to where the posterior's mass is. HMC then counts
# in *trajectories*: proposed moves of many steps, each accepted or rejected as a whole. We drop the first fifth.
#
# The chains form two *pools*. The second pool's networks are trained with a tenth of the weight decay, so that the pools approach the posterior from different sides.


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
sghmc, warming = partial(run, bs.sample_sghmc, **brief), 6 * usual.epochs


def hmc(start: bs.Chain, seed: int) -> bs.Chain:
    warm = sghmc(start, lr=2 * lr, burn_in=warming, samples=1, thin=1, seed=seed)
    step_size = 0.23 / images**0.5  # at which about nine in ten are accepted
    steps = {"warmup": 0, "step_size": step_size, "samples": trajectories * 5 // 4}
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
# passes over the training images. A *cyclical* rate falls to zero and restarts. [Another chapter](frontier.ipynb#recorded-the-rivals) introduces the last four.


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
    thinned = sghmc(start, thin=(long - usual.burn_in) // 10, seed=seed)
    return {"HMC": (exact, warming + leapfrog), "SGHMC, long": (thinned, long)}


# %%
rows, own = [], pd.concat(references) if references else None
for method in as_list(methods) if "rivals" in parts else []:
    reference = reference_posterior(method, own)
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
    viz.plot_distances(results[results["inference"].isin(drawn)])

# %% [markdown]
# Below the `paper` profile the pools are far too small to be a reference, so draw no conclusion from the live figure there.

# %% [markdown] tags=["recorded"]
# ## Recorded: can the reference be trusted?
#
# Hidden units can swap places without changing the network, so two chains need never agree on the weights. What matters is whether they agree on the *predictions*.
# The first three columns are total variations: between two chains, between the pools, and between the first and the second half of all samples. A *divergence* is a trajectory whose error blows up.

# %%
pools = on_record("reference").set_index("method")
checks = [
    "between_chains",
    "between_pools",
    "early_to_late",
    "acceptance",
    "divergences",
]
viz.show_table(pools[checks], "Two pools of 32 chains", digits=3, source=pools)

# %% [markdown]
# **Single chains disagree, and the pools agree,** about five times better. Nothing drifts from the early samples to the late ones. The mean of both pools should be off by about half their
# distance, so take no gap below 0.01 in the first table seriously.
#
# It is not a proof. Every chain counts alike, so each part of the posterior weighs as often as SGD leads to it, which need not be its true mass. And this is one mask of each kind, at one prior.
#
# ## Exercises
#
# 1. Add your own entry to `rivals`. Can it beat ten SGD networks, in no more passes?
# 2. Start every chain of `rivals` from the same network. How much of the gain from one run to three is left?
