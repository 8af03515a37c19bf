# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is the uncertainty any good?
#
# *The point of a posterior is to know when it does not know. Does a sparse one?*
#
# It finds its own mistakes no better than one network does. The disagreement of its samples can help to catch foreign images.
#
# The paper is motivated by robustness and by splitting uncertainty into its parts, but measures neither. We do. With
# $p_s$ the class probabilities of sample $s$, $\bar p$ their mean, and $H$ the entropy, the *total* uncertainty has two parts:
#
# $$
# \begin{aligned}
# H[\bar p] = {} & \text{mean}_s\, H[p_s] && \text{aleatoric} \\
# & + \text{mean}_s\, \text{KL}(p_s \,\|\, \bar p) && \text{epistemic}
# \end{aligned}
# $$
#
# The *aleatoric* part is doubt that every sample has: this could be a shirt or a coat. The *epistemic* part, the
# mutual information between the class and the weights, is their disagreement. A single network has none.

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

from functools import partial

import matplotlib.pyplot as plt
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.data.digits import digits_like
from bdlsparse.data.shifts import noisy, turned
from bdlsparse.study import (
    Run,
    Study,
    as_list,
    check_parameters,
    default_profile,
    offer,
    on_record,
)

viz.use_style()

# %% tags=["parameters"]
profile = default_profile()  # "smoke", "quick" (the default) or "paper"
seed = 0
temperatures = None  # such as [1, "1/N"]; by default the profile's
lr = None  # the chains' learning rate; by default the profile's
prior_precision = None  # likewise
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once; by default as many as the machine has room for
scheduler = None  # the address of a Dask scheduler

# %% tags=["hide-input"]
check_parameters()
study = Study(
    "fmnist",
    profile,
    seed,
    data_dir,
    cache_dir=cache_dir,
    workers=workers,
    scheduler=scheduler,
    lr=lr,
    prior_precision=prior_precision,
)
temperatures = as_list(temperatures, default=study.profile.temperatures)
study

# %% [markdown]
# ## Live: three ways to leave the training set
#
# Our *foreign* images are the 1,797 handwritten digits that ship with scikit-learn (from Alpaydin and Kaynak's UCI
# set). They are 8 × 8 pixels, so enlarged they are blurrier than any garment. We also turn the test images, and add
# noise to them.

# %%
test = study.data.test
foreign = digits_like(test.x)
shifts = {"rotation": [0, 15, 30, 60, 90], "noise": [0, 0.5, 1, 2, 4]}
shifted = {
    "rotation": [turned(test.x, degrees) for degrees in shifts["rotation"][1:]],
    "noise": [noisy(test.x, sigma, study.seed) for sigma in shifts["noise"][1:]],
}
black, white = test.x.min().item(), test.x.max().item()

# %% tags=["hide-input"]
examples = {"test image": test.x[0]}
examples |= {
    f"{d}°": x[0]
    for d, x in zip(shifts["rotation"][1:], shifted["rotation"], strict=True)
}
examples |= {
    f"σ = {d}": x[0] for d, x in zip(shifts["noise"][1:], shifted["noise"], strict=True)
}
examples |= {f"digit {index}": foreign[index] for index in (3, 6, 8)}
figure, axes = plt.subplots(2, len(examples) // 2, figsize=(6, 2.3))
for axis, (title, image) in zip(axes.flat, examples.items(), strict=True):
    axis.imshow(image[0], cmap="gray", vmin=black, vmax=white)
    axis.set(title=title, xticks=[], yticks=[])
plt.show()

# %% [markdown]
# To *detect* something is to give it a higher uncertainty than the rest. The AUROC is the chance that a random case of
# that kind gets a higher one than a random other case: 0.5 is guessing, and 1 is perfect.


# %%
def auroc(others: torch.Tensor, sought: torch.Tensor) -> float:
    is_sought = [0] * len(others) + [1] * len(sought)
    return roc_auc_score(is_sought, torch.cat([others, sought]))


def detects(ensemble: bs.Ensemble) -> dict:
    home, abroad = ensemble.uncertainty(test.x), ensemble.uncertainty(foreign)
    right = home.probs.argmax(dim=1) == test.y
    return {
        "error_auroc": auroc(home.total[right], home.total[~right]),
        "foreign_auroc": auroc(home.total, abroad.total),
        "foreign_epistemic_auroc": auroc(home.epistemic, abroad.epistemic),
    }


# %% [markdown]
# We ask this of one dense network, the dense chain and, at each sparsity, ten random chains and one pruned chain.

# %%
pools = [[study.sgd("Full")]]
for T in temperatures:
    pools.append(study.pool("Full", 0, 1, T))
    for rounds in study.profile.rounds:
        pools += [study.pool("RLM(F)", rounds, 10, T), study.pool("IPR", rounds, 1, T)]
study.compute(pools)

# %% tags=["hide-input"]
rejected = [0, 5, 10, 20, 30, 40, 50]  # percent


def measure(runs: list[Run]) -> dict:
    """The three AUROCs, and what the recorded sections show besides."""
    ensemble = study.ensemble(runs)
    home = ensemble.uncertainty(test.x)
    surest_first = (home.probs.argmax(dim=1) == test.y)[home.total.argsort()].float()
    row = study.describe(runs) | detects(ensemble)
    row |= {
        "brier": bs.brier(home.probs, test.y),
        "aleatoric": home.aleatoric.mean().item(),
        "epistemic": home.epistemic.mean().item(),
        "rejected": rejected,
        "rejected_accuracy": [
            surest_first[: len(test) * (100 - share) // 100].mean().item()
            for share in rejected
        ],
    }
    for shift, strengths in shifts.items():
        predictions = [home.probs, *map(ensemble.predict, shifted[shift])]
        row[shift] = strengths
        row[f"{shift}_nll"] = [bs.nll(probs, test.y) for probs in predictions]
        row[f"{shift}_ece"] = [bs.ece(probs, test.y) for probs in predictions]
    return row


results = pd.DataFrame(map(measure, pools))
offer("uncertainty", results)
detection = ["error_auroc", "foreign_auroc", "foreign_epistemic_auroc"]
viz.plot_against_sparsity(results, detection)

# %% [markdown]
# In the first panel, total uncertainty looks for the ensemble's own errors on the test set. In the second it looks for
# digits, and in the third the epistemic part alone does. There the dashed line, one SGD network, is at 0.5 by
# construction.

# %% [markdown] tags=["recorded"]
# ## Recorded: finding errors and foreign images

# %% tags=["hide-input"]
recorded = on_record("uncertainty")
viz.plot_against_sparsity(recorded, detection)

# %% tags=["remove-input"]
network = partial(viz.mean_of, recorded, method="Full", inference="OPT")
full = partial(viz.mean_of, recorded, method="Full")
pruned = partial(viz.mean_of, recorded, method="IPR")
ten = partial(viz.mean_of, recorded, method="RLM(F)", chains=10)
by_disagreement = "foreign_epistemic_auroc"

viz.say(f"""
**For finding its own errors, a posterior is no better than one network.** That has an AUROC of
{network("error_auroc"):.3f}, and no ensemble passes it by even 0.01. Random masks at 95% fall to
{ten("error_auroc", rounds=14):.3f}.

**For finding foreign images it is better, if its samples really differ.** One network has
{network("foreign_auroc"):.3f}. The dense chain's disagreement reaches {full(by_disagreement):.3f} at T = 1, but only
{full(by_disagreement, T="1/N"):.3f} when it is cold, and a cold IPR chain at 95% has
{pruned(by_disagreement, rounds=14, T="1/N"):.3f}. Ten random masks, which are different networks from the
start, do not need the noise: cold and at 95%, they still have {ten(by_disagreement, rounds=14, T="1/N"):.3f}.
""")

# %% [markdown]
# ## Recorded: the two parts, and the Brier score

# %% tags=["hide-input"]
viz.plot_against_sparsity(recorded, ["aleatoric", "epistemic", "brier"])

# %% tags=["remove-input"]
viz.say(f"""
These are means over the clean test set. **Pruning shrinks the epistemic part**: at T = 1, from {full("epistemic"):.3f}
nats in the dense chain to {pruned("epistemic", rounds=14):.3f} at 95%. Less disagreement
is not the same as knowing more. In random masks the "aleatoric" part grows instead, from
{ten("aleatoric", rounds=8):.2f} to {ten("aleatoric", rounds=14):.2f}, though the images are the same. So it measures what
the model cannot tell apart, and not only the noise in the data.

In the Brier score, the squared error of the probabilities, one network has {network("brier"):.3f}. The cold dense chain
beats it with {full("brier", T="1/N"):.3f}, and the chain at T = 1 does not, with {full("brier"):.3f}.
""")

# %% [markdown]
# ## Recorded: rejecting the least certain cases
#
# From here on the sparse ensembles are those at 95%.

# %% tags=["hide-input"]
sparsest = recorded.query("rounds in [0, 14]")
viz.plot_curves(sparsest, [("rejected", "accuracy")])


def at(series: str, strength: float) -> pd.Series:
    """One point of each row's curve."""
    along = series.partition("_")[0]
    return recorded.apply(lambda row: row[series][row[along].index(strength)], axis=1)


recorded = recorded.assign(
    kept=at("rejected_accuracy", 20), noisy=at("noise_nll", 2), turned=at("rotation_nll", 30),
    noisy_ece=at("noise_ece", 0.5), turned_ece=at("rotation_ece", 60),
)  # fmt: skip
network, full, pruned, ten = (
    partial(viz.mean_of, recorded, **each.keywords)
    for each in (network, full, pruned, ten)
)
viz.say(f"""
Handing the least certain fifth of the cases to a person leaves one network right on {network("kept"):.1%} of the rest.
At T = 1 the pruned chain has {pruned("kept", rounds=14):.1%} and the random masks {ten("kept", rounds=14):.1%}.
So rejecting does not make up for a lower accuracy to begin with.
""")

# %% [markdown]
# ## Recorded: growing noise and rotation

# %% tags=["hide-input"]
viz.plot_curves(sparsest, [("noise", "nll"), ("noise", "ece")])
viz.plot_curves(sparsest, [("rotation", "nll"), ("rotation", "ece")])

# %% tags=["remove-input"]
viz.say(f"""
**Under a strong shift, the ranking turns over.** The random masks, worst on clean images, are now best. At 30° and T = 1
their NLL is {ten("turned", rounds=14):.2f}, against the dense chain's {full("turned"):.2f} and one network's
{network("turned"):.2f}. Under noise of σ = 2 they have {ten("noisy", rounds=14):.2f}, one network {network("noisy"):.2f},
and the pruned chain {pruned("noisy", rounds=14):.2f}.

Part of that may be plain timidity: under mild noise their ECE is {ten("noisy_ece", rounds=14):.0%} against one network's
{network("noisy_ece"):.0%}. Their ECE dips at σ = 2, perhaps only because they turn from too timid to too sure there. And nothing here is safe. At 60° every ensemble has an ECE of at least
{recorded["turned_ece"].min():.0%}; [the next page](predictions.ipynb) shows such images one by one. Here is one strength of each shift, σ = 2 and 30°, at all three sparsities:
""")
viz.plot_against_sparsity(
    recorded.assign(
        noisy_ece=100 * at("noise_ece", 2), turned_ece=100 * at("rotation_ece", 30)
    ),
    ["noisy", "noisy_ece", "turned", "turned_ece"],
)

# %% [markdown]
# In NLL, ten random chains (green) beat one pruned chain (blue) at every sparsity. These runs do not tell the kind of mask from the number of chains.
#
# ## What we learned
#
# - To catch ordinary mistakes, one network's confidence is as good as any posterior here.
# - To catch foreign inputs, use the epistemic part, from chains at T = 1 or from many masks. One cold chain has little.
# - At 95%, one pruned chain wins on clean images, and ten random chains under a strong shift.
# - This is one data set, one kind of foreign image, and an MLP. The [explorer](trade_offs.ipynb) sets these measures
#   against cost.
#
# ## Exercises
#
# 1. Use inverted test images, `black + white - test.x`, as the foreign set. Does the ranking hold?
# 2. Measure the plain ensemble of the ten SGD starts. Does it find the digits as well as their chains do?
# 3. Reject by the epistemic part instead of the total. Why is that worse for ordinary errors?
