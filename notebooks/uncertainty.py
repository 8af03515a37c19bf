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
# It finds its own mistakes no better than one network does, and foreign images a little better.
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
import matplotlib.pyplot as plt
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.data import digits_like, noisy, turned
from bdlsparse.study import Study, default_profile, measures, offer, on_record, summary

viz.use_style()

# %% [markdown]
# ## Recorded: finding errors and foreign images
#
# One dense network (dashed) competes with the dense chain, one pruned chain (IPR) and ten chains in random masks (RLM(F)). To *detect* something is to give it a higher
# uncertainty than the rest. The AUROC is the chance that a random case of that kind gets a higher one than a random other case: 0.5 is guessing, and 1 is perfect.
#
# In the first panel, total uncertainty looks for the ensemble's own errors. In the second it looks for *foreign* images, handwritten digits, and in the third the epistemic
# part alone does. There one network is at 0.5 by construction.

# %%
recorded = on_record("uncertainty")
detection = ["error_auroc", "foreign_auroc", "foreign_epistemic_auroc"]
viz.plot_against_sparsity(recorded, detection)

# %%
sparsest = recorded.query("level in [0, 95]")
table = summary(sparsest, detection, by=["method", "T"])
viz.show_table(table, "Dense, and at 95%", digits=3, source=sparsest)

# %% [markdown]
# **For finding its own errors, a posterior is no better than one network.** No ensemble passes it by even 0.01, and random masks at 95% fall behind.
#
# **For finding foreign images it is a little better.** Compare like with like, in the middle column: the dense chain at T = 1 and the random masks gain 0.02 to 0.03 on one network,
# and one cold chain gains nothing to speak of.
#
# The last column compares ensembles with each other. Disagreement is the better detector for the dense chain at T = 1 and for ten masks, level for the pruned chain, and worse for one cold chain.
#
# ## Live: three ways to leave the training set

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
temperatures = None  # such as [1, "1/N"]; None is the profile's, here and below
lr = None  # of every chain
prior_precision = None
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler

# %% [markdown]
# The foreign images are the 1,797 digits that ship with scikit-learn (from Alpaydin and Kaynak's UCI set). They are 8 × 8 pixels, so enlarged they are blurrier
# than any garment. We also turn the test images, and add noise to them.

# %%
study = Study.from_parameters(globals())
test = study.data.test

foreign = digits_like(test.x)
corrupted = {
    "rotation": {degrees: turned(test.x, degrees) for degrees in (0, 15, 30, 60, 90)},
    "noise": {sigma: noisy(test.x, sigma, study.seed) for sigma in (0, 0.5, 1, 2, 4)},
}

# %% tags=["hide-input"]
# @title Show some of them
examples = {f"{degrees}°": x[0] for degrees, x in corrupted["rotation"].items()}
examples |= {f"σ = {sigma}": x[0] for sigma, x in corrupted["noise"].items() if sigma}
examples |= {f"digit {index}": foreign[index] for index in (3, 6, 8)}
figure, axes = plt.subplots(2, len(examples) // 2, figsize=(6, 2.3))
for axis, (title, image) in zip(axes.flat, examples.items(), strict=False):
    axis.imshow(image[0], cmap="gray", vmin=test.x.min(), vmax=test.x.max())
    axis.set(title=title, xticks=[], yticks=[])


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


pools = [[study.sgd("Full")]]
for T in study.temperatures:
    pools.append(study.pool("Full", 0, 1, T))
    for rounds in study.levels:
        pools += [study.pool("RLM(F)", rounds, 10, T), study.pool("IPR", rounds, 1, T)]
study.compute(pools)

results = measures.uncertainty(study, pools, corrupted)  # for the sections below
results = results.join(pd.DataFrame(detects(study.ensemble(pool)) for pool in pools))
offer("uncertainty", results)
viz.plot_against_sparsity(results, detection)

# %% [markdown] tags=["recorded"]
# ## Recorded: the two parts, and the Brier score

# %%
viz.plot_against_sparsity(recorded, ["aleatoric", "epistemic", "brier"])

# %% [markdown]
# These are means over the clean test set. **Pruning shrinks the epistemic part,** and less disagreement is not the same as knowing more. In random masks the
# "aleatoric" part grows instead, though the images are the same. So it measures what the model cannot tell apart, and not only the noise in the data.
#
# In the Brier score, the squared error of the probabilities, the cold dense chain beats one network, and the chain at T = 1 does not.
#
# ## Recorded: rejecting the least certain cases
#
# From here on the sparse ensembles are those at 95%.

# %%
viz.plot_curves(sparsest, [("rejected", "accuracy")])

# %% [markdown]
# Hand the least certain fifth of the cases to a person, and at T = 1 one network is still ahead of the pruned chain, and that of the random masks. So rejecting does not
# make up for a lower accuracy to begin with.
#
# ## Recorded: growing noise and rotation

# %%
viz.plot_curves(sparsest, [("noise", "nll"), ("noise", "ece")])
viz.plot_curves(sparsest, [("rotation", "nll"), ("rotation", "ece")])

# %% [markdown]
# **Under a strong shift, the ranking turns over.** The random masks, worst on clean images, have the best NLL at 30° and under noise of σ = 2. Part of that may be plain
# timidity: under mild noise their ECE is over twice one network's. It dips at σ = 2, perhaps only because they turn from too timid to too sure there.
#
# Nothing here is safe. At 60° every ensemble has an ECE above 30%; [the next page](predictions.ipynb) shows such images one by one. Here are σ = 2 and 30° at all three sparsities:

# %%
shifted = recorded.assign(
    noisy=recorded["noise_nll"].str[3],  # the fourth of the strengths
    noisy_ece=recorded["noise_ece"].str[3],
    turned=recorded["rotation_nll"].str[2],
    turned_ece=recorded["rotation_ece"].str[2],
)
viz.plot_against_sparsity(shifted, ["noisy", "noisy_ece", "turned", "turned_ece"])

# %% [markdown]
# In NLL, ten random chains (green) beat one pruned chain (blue) at every sparsity. These runs do not tell the kind of mask from the number of chains.
#
# ## What we learned
#
# - To catch ordinary mistakes, one network's confidence is as good as any posterior here.
# - To catch foreign inputs, use the epistemic part if you have many masks or a dense chain at T = 1. With one cold chain, use the entropy.
# - At 95%, one pruned chain wins on clean images, and ten random chains under a strong shift.
# - This is one data set, one kind of foreign image, and an MLP. The [explorer](trade_offs.ipynb) sets these measures
#   against cost.
#
# ## Exercises
#
# 1. Use inverted test images, `test.x.min() + test.x.max() - test.x`, as the foreign set. Does the ranking hold?
# 2. Measure the ten networks that the chains start from, `[study.sgd("RLM(F)", study.levels[0], draw=i) for i in range(10)]`. Do they find the digits as well as their chains do?
# 3. Reject by the epistemic part instead of the total. Why is that worse for ordinary errors?
