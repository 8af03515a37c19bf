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
# *SGHMC is meant to sample the posterior. With the paper's hyperparameters, does it?*
#
# One chain does not. After a hundred epochs, its predictions are hardly closer to the posterior's than those of the SGD network that it started from. Ten SGD networks from different starts come much closer, but they understate the posterior's uncertainty. Ten SGHMC chains with the full noise, T = 1, get that uncertainty about right too.
# We test this at 95% sparsity, on a tenth of Fashion-MNIST, with one pruned mask and one random mask. Those are the two kinds that [the paper's headline](../book/introduction.md#does-the-headline-hold) compares.
#
# A test score cannot answer the question, because an ensemble can predict well without being the posterior. We need a *reference* that we can trust. *Hamiltonian
# Monte Carlo* (HMC) computes every gradient on all the data, and corrects the error of its steps by sometimes rejecting
# a move ([Neal, 2011](../book/bibliography.md)). One HMC chain is exact only if it runs for far longer than anyone can afford. But at 95% sparsity our network has under 10,000 weights, so we can run dozens of shorter HMC chains from different starts, and average them.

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
            "This notebook needs the package bdlsparse. Open this chapter in the book, "
            "and choose .whl in the download menu at the top of the page. Put that "
            "file beside this notebook, and run this cell again. "
            "Or set REPOSITORY above to the project's git address."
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
# ## How close does each method come?
#
# Our reference averages 64 HMC chains in one mask. There is one reference for a pruned mask (IPR), and one for a random mask (RLM(F)). As in [Izmailov et al. (2021)](../book/bibliography.md), we measure a method's distance from the reference by the
# *total variation*. That is half the sum of the absolute differences between two sets of class probabilities, averaged over the test images. It is 0 if the predictions are the same, and at most 1.
#
# The figure shows that distance against the cost, in passes over the training images. Each method has up to three points: a single run, an ensemble of three runs, and an ensemble of ten. Every run has its own start. We made five single runs, and a bar shows their range.
# SGHMC runs at the temperature T = 1, which is its full noise, and *cold* SGHMC has almost no noise. MCLMC is a full-batch sampler like HMC, and IVON is a variational method. [A table below](#the-methods) describes these and the other methods.

# %% tags=["hide-input"]
# @title Plot the recorded distances
recorded = on_record("posterior")
drawn = ["SGD", "SGHMC", "SGHMC, long", "MCLMC", "IVON", "HMC"]
viz.plot_distances(recorded[recorded["inference"].isin(drawn)])


# %% tags=["hide-input"]
# @title Show the numbers
def mean_and_range(distances: pd.Series) -> str:
    spread = f" ({distances.min():.3f} to {distances.max():.3f})"
    return f"{distances.mean():.3f}{spread if len(distances) > 1 else ''}"


ends = recorded.query("chains != 3")
ends = ends.assign(runs=ends["chains"].map({1: "one run", 10: "ten runs"}))
table = ends.pivot_table(
    "total_variation", "inference", ["method", "runs"], mean_and_range
)
table = table.sort_values(("RLM(F)", "one run")).rename_axis("method")
caption = "Total variation from the reference; lower is closer. One run is the mean over five starts, with their range in brackets"
viz.show_table(table, caption, source=ends)

# %% [markdown]
# The reference has an error of its own, so do not trust a difference below 0.01.
#
# **More starts help more than a better sampler.** Ten SGD networks are closer to the reference than one HMC chain is, and they need a quarter of its passes. One run of SGHMC, cold or not, stays about as far away as its SGD network.
# SWAG, subspace inference and Laplace do no better. IVON, which we did not tune, tends to move further away.
#
# **Longer chains do come closer.** One run of MCLMC is about as close as one of HMC, with a quarter of the passes. So is the long SGHMC chain, with half of the passes. With ten runs each, most methods come about equally close.
#
# One caveat favours the SGD networks: the reference's chains also start from SGD networks. [The last section](#can-the-reference-be-trusted) says what that leaves open.
#
# ## Do the samples disagree enough?
#
# The distance above judges only an ensemble's mean prediction. A method should also get the *epistemic* uncertainty right, which is how much the posterior's samples disagree. So we take the variance of each class probability over the samples, and add those variances up.
# The table divides each method's total by the reference's. A ratio of 1 is right, and a ratio below 1 means that the samples disagree too little.

# %% tags=["hide-input"]
# @title Show the variances
table = ends.pivot_table("variance_ratio", "inference", ["method", "runs"])
table = table.sort_values(("RLM(F)", "one run")).rename_axis("method")
caption = "The samples' variance, divided by the reference's. One run is the mean over five starts"
viz.show_table(table, caption, source=ends)

# %% [markdown]
# **Ten chains at T = 1 disagree enough, and ten SGD networks do not.** Ten SGD networks have only two thirds to three quarters of the reference's variance. Ten SGHMC chains at T = 1 come within about an eighth of it, and ten MCLMC chains come closer still. The chains cost more: they store 100 samples where SGD stores ten networks, and they train on from where SGD stops.
#
# **One chain is not enough, and a cold chain hardly helps.** One SGHMC chain at T = 1 has about half of the variance, and one cold chain has about a tenth. Ten cold chains are hardly better than ten SGD networks. IVON errs the other way, and its samples disagree too much. Each ensemble of ten was run once, so do not rank those that are close.
#
# ## Score your own method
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
# To judge the variance too, pass each sample's probabilities, which `predict_samples` gives.
#
# The distance of a single run depends on its start, as the brackets in the table show. So average your method over at least five seeds before you compare it with ours.
#
# ## Run it yourself
#
# ### The reference

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
methods = ["RLM(F)", "IPR"]
parts = ["reference", "rivals"]  # "rivals" alone scores against the recorded reference
ensemble_sizes = None  # such as [1, 3, 10]; None takes the default, here and below
lr = None  # the learning rate of SGHMC
prior_precision = None  # of every sampler; the paper's 60 for 6,000 images
results_dir = None  # a folder in which to save the rows of results
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where the masks' runs are kept; the samplers run anew each time

# %%
scale, parts = get_profile(profile), as_list(parts, among=["reference", "rivals"])
images, epochs, per_set, trajectories, usual_sizes = {
    "smoke": (100, 2, 1, 2, [1]),
    "quick": (1_000, 40, 2, 4, [1, 3]),
    "paper": (6_000, 60, 32, 20, [1, 3, 10]),
}[scale.name]
ensemble_sizes = as_list(ensemble_sizes, default=usual_sizes)
scale = replace(scale, sgd=bs.samplers.SGDSettings(epochs=epochs))
data, first_images = scale.load("fmnist", data_dir), torch.arange(images)
data = replace(data, train=data.train.select(first_images))

study = Study.from_parameters(globals(), profile=scale, data=data, workers=1)
usual, first_seed = scale.sghmc, 1_000 * study.seed
lr = as_number(lr or usual.lr)
prior = as_number(prior_precision or images / 100)
settings = f"SGD({epochs}) SGHMC({usual.epochs}, {lr}) HMC({2 * per_set} × {trajectories}) prior({prior})"

# %% [markdown]
# A mask and a prior define a posterior. Each chain of the reference has three stages. SGD first trains a network of its own. That network lies at a peak of the posterior. A typical sample does not, because with thousands of weights there is far more room away from a peak than near it. So a long SGHMC run, at twice the usual learning rate, first moves the network off its peak. Finally, HMC takes over.
# HMC moves by *trajectories*, which are series of steps that it accepts or rejects as a whole. We drop the first fifth of the trajectories, and keep a sample from each of the others.
#
# The chains form two independent sets, so that we can check one set against the other. To make that check harder, the second set starts from networks with larger weights, which SGD trains with a tenth of the weight decay.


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
def mask_of(method: str) -> dict:
    # Pruning differs a little between processors, so the shipped problems keep their masks.
    if (scale.name, study.seed) == ("paper", 0) and method in ("RLM(F)", "IPR"):
        return reference_posterior(method).mask
    return study.mask(study.sgd(method, 0.95))


references = []
for method in as_list(methods) if "reference" in parts else []:
    mask = mask_of(method)
    seeds = range(first_seed, first_seed + 2 * per_set)
    starts = [trained(mask, seed) for seed in seeds[:per_set]]
    starts += [trained(mask, seed, prior / 10) for seed in seeds[per_set:]]
    chains = list(map(hmc, starts, seeds))
    row = measures.reference(study, chains, method, first_images)
    references.append(row.assign(settings=settings))
    offer("reference", references[-1], results_dir)

# %% [markdown]
# ### The methods
#
# Each method in this table starts from an SGD network, and gives ten samples. None is tuned. We also score that SGD network by itself, and one HMC chain like those of the reference.
#
# | method | what it does |
# |---|---|
# | SGHMC, cold SGHMC | the paper's sampler, at T = 1 and at T = 1/N for N training images |
# | SGHMC, long | SGHMC at T = 1, for ten times as many epochs |
# | cyclical | SGHMC with a learning rate that falls to zero and restarts |
# | SGLD | SGHMC without momentum |
# | MCLMC | microcanonical Langevin Monte Carlo ([Robnik and Seljak, 2023](../book/bibliography.md)), which uses full batches and rejects no moves |
# | SWAG | fits a Gaussian to the networks that SGD passes through ([Maddox et al., 2019](../book/bibliography.md)) |
# | subspace | samples only along the five directions in which the weights move most during 100 epochs of SGD ([Izmailov et al., 2019](../book/bibliography.md)). To spread the samples out, its authors use temperatures in the thousands, and we take 1,000 |
# | Laplace | fits a Gaussian to the curvature of the last layer ([Daxberger et al., 2021](../book/bibliography.md)) |
# | IVON | learns a Gaussian for each weight by variational inference ([Shen et al., 2024](../book/bibliography.md)) |
#
# The functions below return each method's samples, with its passes over the training images.


# %%
def short_methods(start: bs.Chain, seed: int) -> dict[str, tuple[bs.Chain, float]]:
    train, few, steps = data.train, {"samples": 10, "seed": seed}, usual.epochs
    cold = sghmc(start, temperature=1 / images, seed=seed)
    sgld = brief | {"lr": lr / usual.friction}  # which moves as far as SGHMC
    mclmc = {"warmup": 2 * steps, "thin": 3 * steps // 10}
    iterates = sghmc(start, temperature=0, burn_in=0, samples=steps, thin=1, seed=seed)
    inside = subspace(iterates, train, temperature=1_000, **few)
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


def long_methods(start: bs.Chain, seed: int) -> dict[str, tuple[bs.Chain, float]]:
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
    seeds = range(first_seed + 500, first_seed + 500 + max(ensemble_sizes))
    starts = {seed: trained(reference.mask, seed) for seed in seeds}
    runs = [short_methods(start, seed) for seed, start in starts.items()]
    runs[0] |= long_methods(starts[seeds[0]], seeds[0])
    for size in ensemble_sizes:
        for name in runs[size - 1]:
            chains, passes = zip(*(each[name] for each in runs[:size]), strict=True)
            probabilities = bs.Ensemble(chains).predict_samples(data.test.x)
            distances = reference.score(probabilities)
            row = study.score(chains, method=method, inference=name)
            rows.append(row.assign(passes=size * epochs + sum(passes), **distances))

if rows:
    results = pd.concat(rows, ignore_index=True)
    results = results.assign(prior_precision=prior, settings=settings)
    offer("posterior", results, results_dir)
    viz.plot_distances(results[results["inference"].isin(drawn)])

# %% [markdown]
# This figure shows the distances of the runs that you have just made. At the default profile, `quick`, the reference has only four chains. That is far too few to trust, so draw no conclusion from it.

# %% [markdown] tags=["recorded"]
# ## Can the reference be trusted?
#
# Hidden units can swap places without changing a network's function, so two chains need never agree on the weights. What matters is whether they agree on the *predictions*.
# The table has three total variations, the share of trajectories that HMC accepted, and the number of *divergences*, which are trajectories whose error blew up.

# %% tags=["hide-input"]
# @title Show the checks of the reference
sets = on_record("reference").set_index("method")
checks = {
    "between_chains": "between two chains",
    "between_pools": "between the two sets",
    "early_to_late": "between early and late samples",
    "acceptance": "acceptance",
    "divergences": "divergences",
}
caption = "Checks of the reference, which has two sets of 32 chains"
viz.show_table(
    sets[list(checks)].rename(columns=checks), caption, digits=3, source=sets
)

# %% [markdown]
# **Single chains disagree, but the two sets agree** about five times better. The early and the late samples agree too, so the chains are not drifting. Each set has a random error, because it has only 32 chains. The error of their average, which is the reference, is about half of the distance between the sets, or 0.01.
#
# These checks are no proof. A chain may stay near the peak that SGD found for it. If SGD finds some peaks more often than the posterior warrants, then our reference overrates those peaks too. We also tested only one mask of each kind, and one prior.
#
# ## Summary
#
# - With the paper's hyperparameters, one SGHMC chain stays close to the network that it starts from.
# - Ten runs from different starts come closer to the posterior's predictions than one long run of a better sampler.
# - To get the epistemic uncertainty right too, those ten runs must be chains with the full noise, T = 1.
#
# ## Exercises
#
# **1.** Run three SGHMC chains from the same SGD network, and three from different networks. Which ensemble is closer to the reference?
#
# <details><summary>Solution</summary>
#
# ```python
# different = [trained(reference.mask, seed) for seed in range(900, 903)]
# for name, networks in {"one start": different[:1] * 3, "three": different}.items():
#     three = [sghmc(network, seed=seed) for seed, network in enumerate(networks)]
#     print(name, reference.score(bs.Ensemble(three).predict(data.test.x)))
# ```
#
# The chains from three different networks are closer. Chains that share a start stay near it, so they make the same mistakes.
#
# </details>
#
# **2.** Does one SGHMC chain at least doubt the same images as the reference? Pass each sample's probabilities to `reference.score`, and read the `variance_correlation`.
#
# <details><summary>Solution</summary>
#
# ```python
# one = sghmc(trained(reference.mask, 900), seed=0)
# print(reference.score(bs.Ensemble(one).predict_samples(data.test.x)))
# ```
#
# Largely, yes. The correlation is well above zero, so the chain's samples disagree most on the images on which the reference's do. In our recorded runs it is about 0.7 for one chain, and 0.9 for ten.
#
# </details>
