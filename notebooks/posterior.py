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

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.study import (
    Study,
    as_list,
    as_number,
    default_profile,
    get_profile,
    measures,
    offer,
    on_record,
    summary,
)

viz.use_style()

# %% [markdown]
# ## Recorded: how close does each come?
#
# Each dot sets one sampler's predictions against those of an HMC chain, the *reference*, in a pruned mask (IPR) or a random one (RLM(F)). The two measures are those of
# [Izmailov et al. (2021)](../book/bibliography.md). *Agreement* is the share of test images on which both pick the same class. *Total variation* is half the summed
# difference of their probabilities, averaged over the images.
#
# No single chain can be expected to come closer than a second HMC chain does. That one, thinned to as few samples as the rivals have, is the dashed *ceiling*.
# *Long* chains have ten times the steps, *cold* is T = 1/N, and the *deep ensemble* is five SGD networks.

# %%
recorded = on_record("posterior")
viz.plot_distances(recorded)

# %%
rivals = recorded.query("inference != 'HMC, both'")
table = summary(
    rivals, ["agreement", "total_variation", "nll"], by=["method", "inference"]
)
for method, name in {"IPR": "The pruned mask", "RLM(F)": "The random mask"}.items():
    viz.show_table(
        table.loc[method].sort_values("total_variation"), name, digits=3, source=rivals
    )

# %% [markdown]
# **In the pruned mask, SGHMC at T = 1 comes close to HMC, given enough steps.** The long chain is nearly at the ceiling. The long cold
# chain is farther off, and so are the deep ensemble and SGD. At the plain length, though, the cold chain is as close as the one at T = 1.
#
# **In the random mask, five chains beat the ceiling,** and so does the deep ensemble. That is a sign that one chain, of HMC too, sees only part of this posterior. So we draw no ranking of the single chains from this mask.
#
# **Nearer to the posterior need not mean better.** In the pruned mask the lowest NLL is that of SGD's one network. We kept the paper's prior, which has a tenth of the images
# to outweigh it here; we have not tried another.
#
# ## Live: the yardstick

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
methods = ["RLM(F)", "IPR"]
lr = None  # SGHMC's; None is the profile's, here and below
prior_precision = None  # of every sampler
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where the masks' runs are kept; the samplers run anew each time

# %%
scale = get_profile(profile)
images, epochs, warmup, trajectories = {
    "smoke": (100, 2, 2, 10),
    "quick": (1_000, 60, 10, 10),
    "paper": (6_000, 60, 50, 150),
}[scale.name]
scale = replace(scale, sgd=bs.samplers.SGDSettings(epochs=epochs))
data = scale.load("fmnist", data_dir)
data = replace(data, train=data.train.balanced_subset(images))

study = Study.from_parameters(globals(), profile=scale, data=data, workers=1)
usual, first_seed = scale.sghmc, 100 * study.seed
lr = as_number(lr or usual.lr)
prior = as_number(prior_precision or usual.prior_precision)

# %% [markdown]
# A mask and a prior fix a posterior. We take two masks at 95%. In each we have the network that the mask's method trained, and five more that SGD trains from new random weights.


# %%
def networks_in(method: str) -> list[bs.Chain]:
    found = study.chain(study.sgd(method, scale.rounds[-1]))
    fit = partial(bs.train_sgd, data=data.train, mask=found.mask, epochs=epochs)
    seeds = range(first_seed, first_seed + 5)
    return [found, *(fit(bs.MLP200(seed=each), seed=each) for each in seeds)]


def run(
    sampler: Callable, start: bs.Chain, number: int, **settings: object
) -> bs.Chain:
    model = bs.MLP200()
    model.load_state_dict(start.state_dict())
    settings |= {"prior_precision": prior, "seed": first_seed + number}
    return sampler(model, data.train, mask=start.mask, **settings)


# %% [markdown]
# HMC runs twice in each mask. The reference starts from a network that nothing else uses, and the second chain starts where the rivals will. HMC counts in
# *trajectories*: proposed moves of many steps, each accepted or rejected as a whole. The first few, the *warm-up*, tune the size of the steps.

# %%
networks = {method: networks_in(method) for method in as_list(methods)}
hmc = partial(run, bs.sample_hmc, warmup=warmup, samples=trajectories)
yardsticks = {
    method: [hmc(starts[-1], 10), hmc(starts[0], 11)]
    for method, starts in networks.items()
}

# %% [markdown]
# ## Live: the rivals
#
# Each sampler keeps as many samples as the profile's chains do, and none is tuned. On a tenth of the images, an epoch has a
# tenth of the steps. So at the `paper` profile the plain chains have the paper's *epochs*, and the long ones, which run ten
# times as many and keep every tenth sample (`thin`), have its *steps*. A *cyclical* rate falls to zero and restarts, five times.


# %%
def contestants(method: str) -> dict[str, list[bs.Chain]]:
    (reference, second), starts = yardsticks[method], networks[method]
    first, cold, fifth = starts[0], 1 / len(data.train), usual.samples // 5
    settings = {"lr": lr, "burn_in": usual.burn_in, "samples": usual.samples, "thin": 1}
    longer = settings | {"burn_in": 10 * usual.burn_in, "thin": 10}
    plain = partial(run, bs.sample_sghmc, **settings)
    long = partial(run, bs.sample_sghmc, **longer)
    sgld = longer | {"lr": lr / usual.friction}  # which moves as far as SGHMC
    return {
        "HMC, reference": [reference],
        "HMC, second": [second],
        "HMC, second, thinned": [second[:: trajectories // usual.samples]],
        "SGHMC": [plain(first, 20)],
        "SGHMC, long": [long(first, 21)],
        "cold SGHMC": [plain(first, 22, temperature=cold)],
        "cold SGHMC, long": [long(first, 23, temperature=cold)],
        "five chains, long": [long(starts[i], 30 + i, samples=fifth) for i in range(5)],
        "cyclical, long": [long(first, 24, schedule="cyclical", cycles=5)],
        "SGLD, long": [run(bs.sample_sgld, first, 25, **sgld)],
        "deep ensemble": starts[:5],
        "SGD": [first],
    }


# %%
rows = []
for method, both in yardsticks.items():
    rows.append(measures.hmc(study, both, method))
    exact = bs.Ensemble(both[0]).predict(data.test.x)
    for name, chains in contestants(method).items():
        probs = bs.Ensemble(chains).predict(data.test.x)
        row = study.score(chains, method=method, inference=name)
        row["agreement"] = bs.accuracy(probs, exact.argmax(dim=1))
        row["total_variation"] = (probs - exact).abs().sum(dim=1).mean().item() / 2
        rows.append(row)

settings = f"SGD({epochs}) HMC({warmup}, {trajectories}) SGHMC({usual.burn_in}, {usual.samples}, {lr}) prior({prior})"
results = pd.concat(rows, ignore_index=True).assign(
    prior_precision=prior, settings=settings
)
offer("posterior", results)
viz.plot_distances(results)

# %% [markdown]
# Below the `paper` profile HMC is far too short to be a yardstick, so draw no conclusion from the live figure there.

# %% [markdown] tags=["recorded"]
# ## Recorded: can the yardstick be trusted?
#
# Hidden units can swap places without changing the network, so two chains need never agree on the weights. What matters is
# whether they agree on the *predictions*. R-hat compares the spread between chains with that within them, and is 1 if they
# cannot be told apart. We take it of the probability that each of 500 test images gives to its true class. A *divergence* is a trajectory whose error blows up.

# %%
both = recorded.query("inference == 'HMC, both'")
checks = [
    "acceptance",
    "divergences",
    "steps",
    "median_rhat",
    "share_mixed",
    "median_ess",
    "nll",
]
viz.show_table(
    summary(both, checks, by="method"), "The two HMC chains", digits=3, source=both
)

# %% [markdown]
# **Only in part: even here, HMC has not converged.** It has no divergence, but its two chains can be told apart, most of all in the random mask. A converged run would have
# an R-hat below 1.01. So the reference shows one part of the posterior, and the first figure is how close each sampler comes to *what HMC gives at this cost*.
#
# The NLL is the paper's question with SGHMC out of the way, and **the pruned mask is ahead**. Mind that it was found on the images that its posterior is given, and that
# this is one random mask, where the paper's headline has ten.
#
# ## What we learned
#
# - Sparsity makes HMC affordable, but 150 trajectories do not make it converge. Run two chains, and compare their predictions.
# - Where the yardstick is good enough to tell, a long SGHMC chain at T = 1 comes close to it, and closer than the cold one.
# - A good test score and a faithful posterior are different aims.
#
# All this is at 95% sparsity and on 6,000 images, with the few seeds that the tables state. We have not checked the chains of the other chapters, on all 60,000.
#
# ## Exercises
#
# 1. In the pruned mask, compare the NLL of SGD and of HMC in `results`. Then set `prior_precision = 6`, which weighs on each image of the
#    `paper` profile as 60 does on the full set. Is SGD still ahead?
# 2. For one mask, correlate the mean weights of its two HMC chains, `[chain.values.mean(0) for chain in yardsticks["IPR"]]`, with `torch.corrcoef`. Compare that with the
#    `agreement` of "HMC, second" in `results`. How can unrelated weights give such similar predictions?
# 3. Start the second chain where the reference starts, at `starts[-1]`. How far does the ceiling move in the pruned mask, and why would that flatter HMC?
