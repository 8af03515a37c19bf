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
# Installs the package where it is missing, as in Colab. pip keeps the torch and ipywidgets that are there.
import importlib.util
import subprocess
import sys
from pathlib import Path

REPOSITORY = ""  # `make notebooks` fills this in from _config.yml or the git remote
if importlib.util.find_spec("bdlsparse") is None:
    wheels = sorted(Path().glob("bdlsparse-*.whl"))
    if not (wheels or REPOSITORY):
        raise RuntimeError(
            "bdlsparse is not installed, and is not on PyPI. Set REPOSITORY above to its git address, or put its wheel "
            "beside this notebook: take it from the book's download menu, or pip wheel --no-deps . in a checkout."
        )
    subprocess.check_call(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            wheels[-1] if wheels else f"git+{REPOSITORY}",
        ]
    )
    importlib.invalidate_caches()

# %% tags=["hide-cell"]
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
import torch

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.scorecard.intervals import Quantity
from bdlsparse.study import (
    Study,
    as_list,
    as_number,
    check_parameters,
    default_profile,
    get_profile,
    offer,
    on_record,
)
from bdlsparse.viz.style import COLOURS

viz.use_style()

# %% tags=["parameters"]
profile = default_profile()  # "smoke", "quick" (the default) or "paper"
seed = 0
methods = ["RLM(F)", "IPR"]
lr = None  # SGHMC's learning rate; by default the profile's
prior_precision = None  # of every sampler; by default the profile's
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where the masks' runs are kept; the samplers run anew each time

# %% tags=["hide-input"]
check_parameters()
scale = get_profile(profile, "fmnist")
images, epochs, warmup, trajectories = {
    "smoke": (100, 2, 2, 10),
    "quick": (1_000, 60, 10, 10),
    "paper": (6_000, 60, 50, 150),
}[scale.name]
data = scale.load("fmnist", data_dir)
train, test = data.train.balanced_subset(images), data.test
study = Study(
    "fmnist",
    replace(scale, sgd=bs.samplers.SGDSettings(epochs=epochs)),
    seed,
    cache_dir=cache_dir,
    workers=1,
    data=replace(data, train=train),
)
usual = study.profile.sghmc
lr = as_number(usual.lr if lr is None else lr, "lr")
prior = usual.prior_precision if prior_precision is None else prior_precision
prior = as_number(prior, "prior_precision")
study

# %% [markdown]
# ## Live: the yardstick
#
# A mask and a prior fix a posterior. We take two masks at 95%, one random and one pruned. In each we have the network that
# the mask's method trained, and five more that SGD trains from new random weights.


# %%
def seed_of(number: int) -> int:
    return 100 * study.seed + number


def networks_in(method: str) -> list[bs.Chain]:
    own = study.chain(study.sgd(method, study.profile.rounds[-1]))
    fit = partial(bs.train_sgd, mask=own.mask, epochs=epochs)
    seeds = map(seed_of, range(5))
    return [own, *(fit(bs.MLP200(seed=each), train, seed=each) for each in seeds)]


def run(
    sampler: Callable, start: bs.Chain, number: int, **settings: object
) -> bs.Chain:
    model = bs.MLP200()
    model.load_state_dict(start.state_dict())
    settings |= {"mask": start.mask, "prior_precision": prior, "seed": seed_of(number)}
    return sampler(model, train, **settings)


networks = {method: networks_in(method) for method in as_list(methods)}

# %% [markdown]
# HMC runs twice in each mask. The *reference* starts from a network that nothing else uses. The *second* chain starts
# where the rivals will. No single chain can be expected to come closer to the reference than HMC itself does, so the
# second chain is the *ceiling*. HMC counts in *trajectories*: proposed moves of many steps, each accepted or rejected as a whole. One whose error
# blows up is a *divergence*. The first few, the *warm-up*, tune the size of the steps.

# %%
hmc = partial(run, bs.sample_hmc, warmup=warmup, samples=trajectories)
reference = {method: hmc(starts[-1], 10) for method, starts in networks.items()}
second = {method: hmc(starts[0], 11) for method, starts in networks.items()}

# %% [markdown]
# Hidden units can swap places without changing the network, so two chains need never agree on the weights. What matters is
# whether they agree on the *predictions*. R-hat compares the spread between chains with that within them, and is 1 if they
# cannot be told apart. We take it of the probability that each of 500 test images gives to its true class.


# %% tags=["hide-input"]
def checks_of(chains: list[bs.Chain]) -> dict:
    some = test.select(torch.arange(min(500, len(test))))
    probs = torch.stack(
        [bs.Ensemble(chain).predict_samples(some.x) for chain in chains]
    )
    draws = probs[..., range(len(some)), some.y]
    rhat, reports = bs.rhat(draws), pd.DataFrame(chain.report for chain in chains)
    return {
        "acceptance": reports["acceptance"].mean(),
        "divergences": reports["divergences"].sum(),
        "steps": reports["steps"].mean(),
        "median_rhat": rhat.median().item(),
        "share_mixed": (rhat < 1.1).float().mean().item(),
        "median_ess": bs.ess(draws).nanmedian().item(),
    }


# %% [markdown]
# ## Live: the rivals
#
# Each sampler keeps as many samples as the profile's chains do, and none is tuned. On a tenth of the images, an epoch has a
# tenth of the steps. So at the `paper` profile the plain chains have the paper's *epochs*, and the *long* ones, which run ten
# times as many and keep every tenth sample (`thin`), have its *steps*. A *cyclical* rate falls to zero and restarts, five times.


# %%
def rivals_from(starts: list[bs.Chain]) -> dict[str, list[bs.Chain]]:
    first, cold, fifth = starts[0], 1 / len(train), usual.samples // 5
    plain = {"lr": lr, "burn_in": usual.burn_in, "samples": usual.samples}
    long = plain | {"burn_in": 10 * usual.burn_in, "thin": 10}
    sghmc, long_sghmc = (
        partial(run, bs.sample_sghmc, **each) for each in (plain, long)
    )
    return {
        "SGHMC": [sghmc(first, 20)],
        "SGHMC, long": [long_sghmc(first, 21)],
        "cold SGHMC": [sghmc(first, 22, temperature=cold)],
        "cold SGHMC, long": [long_sghmc(first, 23, temperature=cold)],
        "five chains, long": [
            long_sghmc(starts[i], 30 + i, samples=fifth) for i in range(5)
        ],
        "cyclical, long": [long_sghmc(first, 24, schedule="cyclical", cycles=5)],
        "SGLD, long": [
            run(bs.sample_sgld, first, 25, **long | {"lr": lr / usual.friction})
        ],
        "deep ensemble": starts[:5],
        "SGD": [first],
    }


# %% [markdown]
# We compare each with the reference by the two measures of Izmailov and others ([2021](../book/bibliography.md)). *Agreement*
# is the share of test images on which both pick the same class. *Total variation* is half the summed difference of their
# probabilities, from 0 if they are equal to 1, averaged over the images.


# %%
def closeness(probs: torch.Tensor, exact: torch.Tensor) -> dict:
    return {
        "agreement": bs.accuracy(probs, exact.argmax(dim=1)),
        "total_variation": (probs - exact).abs().sum(dim=1).mean().item() / 2,
    }


# %% tags=["hide-input"]
def compare(method: str) -> pd.DataFrame:
    both = [reference[method], second[method]]
    exact, every = bs.Ensemble(both[0]).predict(test.x), trajectories // usual.samples
    ensembles = {
        "HMC, reference": both[:1],
        "HMC, second": both[1:],
        "HMC, second, thinned": [both[1][::every]],
        **rivals_from(networks[method]),
    }
    score = partial(study.score, method=method)
    rows = [score(both, inference="HMC, both").assign(**checks_of(both))]
    for name, chains in ensembles.items():
        probs = bs.Ensemble(chains).predict(test.x)
        rows.append(score(chains, inference=name).assign(**closeness(probs, exact)))
    return pd.concat(rows)


results = pd.concat(map(compare, networks), ignore_index=True)
settings = f"SGD({epochs}) HMC({warmup}, {trajectories}) SGHMC({usual.burn_in}, {usual.samples}, {lr}) prior({prior})"
results = results.assign(prior_precision=prior, settings=settings)
offer("posterior", results)


def show_checks(table: pd.DataFrame) -> None:
    means = table.query("inference == 'HMC, both'").groupby("method", sort=False)
    shown = {
        "accepted": means["acceptance"].mean().map("{:.0%}".format),
        "divergences": means["divergences"].sum().astype(int),
        "gradients a trajectory": means["steps"].mean().round().astype(int),
        "median R-hat": means["median_rhat"].mean().map("{:.3f}".format),
        "images with R-hat < 1.1": means["share_mixed"].mean().map("{:.0%}".format),
        "median ESS": means["median_ess"].mean().map("{:.0f}".format),
    }
    viz.show_table(pd.DataFrame(shown), f"{viz.source_of(table)}: the two HMC chains")


def without_reference(table: pd.DataFrame) -> pd.DataFrame:
    return table.query("inference not in ['HMC, both', 'HMC, reference']")


def plot_distances(table: pd.DataFrame) -> None:
    rows = without_reference(table).eval("agreement = 100 * agreement")
    labels = {"total_variation": "total variation ↓", "agreement": "agreement (%) ↑"}
    palette = {method: COLOURS.get(method, "0.5") for method in rows["method"]}
    figure, axes = plt.subplots(1, 2, figsize=(7, 3.9), sharey=True)
    for axis, (column, label) in zip(axes, labels.items(), strict=True):
        dots = {"hue": "method", "palette": palette, "jitter": False, "dodge": True}
        sns.stripplot(
            rows, x=column, y="inference", ax=axis, legend=axis is axes[0], **dots
        )
        ceilings = rows.query("inference == 'HMC, second, thinned'").groupby("method")
        for method, ceiling in ceilings[column].mean().items():
            axis.axvline(ceiling, color=palette[method], linestyle="--", linewidth=0.8)
        axis.set(xlabel=label, ylabel="")
        axis.grid(axis="y")
    axes[0].set_xlim(left=0)
    axes[0].locator_params(axis="x", nbins=4)
    handles, names = axes[0].get_legend_handles_labels()
    axes[0].get_legend().remove()
    figure.legend(handles, names, loc="outside lower center", ncols=len(names))
    figure.suptitle(viz.source_of(table))
    plt.show()


show_checks(results)
plot_distances(results)

# %% [markdown]
# *Cold* is T = 1/N, and the *deep ensemble* is five SGD networks. The dashed lines are the ceiling:
# the second HMC chain, thinned to as few samples as the rivals have. Below the `paper`
# profile HMC is far too short to be a yardstick, so draw no conclusion from the live figure there.

# %% [markdown] tags=["recorded"]
# ## Recorded: can the yardstick be trusted?

# %% tags=["hide-input"]
recorded = on_record("posterior")
show_checks(recorded)
means = recorded.groupby(["method", "inference"]).mean(numeric_only=True)
random, pruned = means.loc["RLM(F)"], means.loc["IPR"]
BOTH, CEILING = "HMC, both", "HMC, second, thinned"

viz.say(f"""
**Only in part: even here, HMC has not converged.** It has no divergence, but its two chains can be told apart. In the pruned
mask they pick the same class for {pruned["agreement"]["HMC, second"]:.1%} of the test images, and in the random mask for only
{random["agreement"]["HMC, second"]:.1%}. A converged run would have an R-hat below 1.01. So the reference shows one
part of the posterior, and what follows is how close each sampler comes to *what HMC gives at this cost*.
""")

# %% [markdown]
# ## Recorded: how close does each come?

# %% tags=["hide-input"]
plot_distances(recorded)
shown = {
    "agreement": "{:.1%}".format,
    "total_variation": "{:.3f}".format,
    "nll": "{:.3f}".format,
}
rivals = without_reference(recorded)["inference"].unique()
for method, name in {"IPR": "pruned", "RLM(F)": "random"}.items():
    table = means.loc[method].loc[rivals].transform(shown)
    viz.show_table(
        table.rename(columns={"total_variation": "total variation", "nll": "NLL"}),
        f"{viz.source_of(recorded)}: the {name} mask, {method}",
    )

# %% tags=["hide-input"]
in_pruned, in_random = pruned["total_variation"], random["total_variation"]
long, cold = "SGHMC, long", "cold SGHMC, long"
viz.say(f"""
**In the pruned mask, SGHMC at T = 1 comes close to HMC, given enough steps.** With as many as the paper takes, its total
variation is {in_pruned[long]:.3f}, and the ceiling {in_pruned[CEILING]:.3f}. With a tenth of them it is {in_pruned["SGHMC"]:.3f}. The long cold chain is farther
off ({in_pruned[cold]:.3f}), and so are the deep ensemble ({in_pruned["deep ensemble"]:.3f}) and SGD ({in_pruned["SGD"]:.3f}).

**In the random mask, five chains beat the ceiling:** {in_random["five chains, long"]:.3f} against {in_random[CEILING]:.3f}. That is a second sign
that one chain, of HMC too, sees only part of this posterior. So we draw no ranking of the single chains from this mask.

**Nearer to the posterior need not mean better.** In the pruned mask the lowest NLL is that of SGD's one network,
{pruned["nll"]["SGD"]:.3f} against HMC's {pruned["nll"][BOTH]:.3f}. We kept the paper's prior, which has a tenth of the images to outweigh it here; we have not tried another.
""")

# %% [markdown]
# ## Recorded: random or pruned, under HMC?
#
# This is the paper's question, with SGHMC out of the way. Each mask gets both of its HMC chains.

# %% tags=["hide-input"]
pooled = recorded.query("inference == @BOTH")
of_random, of_pruned = (
    Quantity.of(pooled[pooled["method"] == method], "nll")
    for method in ("RLM(F)", "IPR")
)
gap = (of_random - of_pruned).interval()
doubt = (
    "one seed gives no interval"
    if gap.seeds == 1
    else f"by anything from {gap.low:.3f} to {gap.high:.3f}, at 95% confidence"
)
viz.say(f"""
The random mask's posterior has an NLL of {random["nll"][BOTH]:.3f}, and the pruned one's {pruned["nll"][BOTH]:.3f}. So pruning is ahead,
but {doubt}. Mind that the pruned mask was found on the images that its posterior is given, and
that this is one random mask, where the paper's headline has ten.
""")

# %% [markdown]
# ## What we learned
#
# - Sparsity makes HMC affordable, but 150 trajectories do not make it converge. Run two chains, and compare their predictions.
# - Where the yardstick is good enough to tell, a long SGHMC chain at T = 1 comes close to it, and closer than the cold one. That is one seed.
# - A good test score and a faithful posterior are different aims.
#
# All this is at 95% sparsity and on 6,000 images. We have not checked the chains of the other chapters, on all 60,000.
#
# ## Exercises
#
# 1. In the pruned mask, compare the NLL of SGD and of HMC in `results`. Then set `prior_precision = 6`, which weighs on each image of the
#    `paper` profile as 60 does on the full set. Is SGD still ahead?
# 2. For one mask, correlate the mean weights of its two HMC chains, `values.mean(0)`, with `torch.corrcoef`. Compare that with the
#    `agreement` of "HMC, second" in `results`. How can unrelated weights give such similar predictions?
# 3. Start the second chain where the reference starts, at `starts[-1]`. How far does the ceiling move in the pruned mask, and why would that flatter HMC?
