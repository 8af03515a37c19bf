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
# *A posterior should know when it does not know. Does a sparse one?*
#
# Only in part. On Fashion-MNIST, a sparse posterior finds its own mistakes no better than one network does. Some sparse posteriors are a little better at spotting images of another kind. On strongly corrupted images, sparse and dense posteriors are all overconfident.
# This chapter tests the same posteriors as [the paper's headline comparison](../book/introduction.md#does-the-headline-hold) does, with the paper's hyperparameters, at T = 1 and at T = 1/N.
#
# The paper is motivated by such questions, but it does not measure them. We need one definition. A posterior is a set of sampled networks. For one image, let $p_s$ be the class probabilities that network $s$ gives, $\bar p$ their mean, and $H$ the entropy. The *total* uncertainty $H[\bar p]$ then has two parts:
#
# $$
# \begin{aligned}
# H[\bar p] = {} & \text{mean}_s\, H[p_s] && \text{aleatoric} \\
# & + \text{mean}_s\, \text{KL}(p_s \,\|\, \bar p) && \text{epistemic}
# \end{aligned}
# $$
#
# The *aleatoric* part is the doubt that every sample has, as when an image could be a shirt or a coat. The *epistemic* part measures how much the samples disagree with each other. A single network has no epistemic uncertainty.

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
# ## Finding errors and out-of-distribution images
#
# A useful uncertainty is higher on the images that we want to catch than on the rest. Pick at random one image that we want to catch, and one that we don't. The *AUROC* is the chance that the first gets the higher uncertainty. Guessing scores 0.5, and a perfect detector scores 1.
#
# - In the panels labelled *errors*, the total uncertainty looks for the model's own errors.
# - In the panels labelled *digits*, the total uncertainty looks for *out-of-distribution* images, which here are handwritten digits.
# - In the panels labelled *digits, by epistemic*, the epistemic part alone looks for the digits. One network has none, so it scores 0.5.
#
# The dashed line is one dense network. The solid lines are the dense chain (Full), one pruned chain (IPR) and ten chains in random masks (RLM(F)). A *chain* is one run of the sampler, and its *temperature* T scales its noise. We show the paper's T = 1, and the *cold* T = 1/N, for N training images.

# %% tags=["hide-input"]
# @title Plot the recorded AUROCs
recorded = on_record("uncertainty")
detection = {
    "error_auroc": "errors",
    "foreign_auroc": "digits, by total uncertainty",
    "foreign_epistemic_auroc": "digits, by epistemic uncertainty",
}
viz.plot_against_sparsity(recorded, list(detection))

# %% tags=["hide-input"]
# @title Show the numbers
sparsest = recorded.query("level in [0, 95]")
table = summary(sparsest, list(detection), by=["method", "T"]).rename(columns=detection)
caption = "AUROC of the dense models, and of the sparse ones at 95%. Higher is better"
viz.show_table(table, caption, digits=3, source=sparsest)

# %% [markdown]
# **A posterior finds its own errors no better than one network does.** No ensemble beats the single network by even 0.01, and the random masks at 95% fall behind it.
#
# **Some posteriors find the digits a little better.** By total uncertainty, the random masks and the dense chain at T = 1 beat the single network by 0.02 to 0.03. A single cold chain is within 0.01 of the single network.
#
# **The epistemic part is the better detector only for some ensembles.** It beats the total uncertainty for the ten random masks, and for the dense chain at T = 1. For the pruned chain at T = 1 the two are about equal, and for a single cold chain the epistemic part is worse.
#
# ## Look at single predictions
#
# The explorer corrupts one test image, by rotating it or by adding noise. No model saw such images in training. For each class, a dot is the ensemble's probability, and a bar shows how far its samples disagree.

# %%
viz.PredictionExplorer(image=4)

# %% [markdown]
# Start with the clean coat, on which the samples agree. Move the strength one step, to 15°. The bars grow, because the samples now disagree. At larger angles the bars do not keep growing: the samples may instead agree on a wrong class.
#
# The last panel is a *reliability diagram*. It sorts all test images into bins by the ensemble's confidence, and shows the accuracy in each bin. At 60°, every curve lies far below the diagonal, so the ensembles are much surer than they should be.

# %% tags=["hide-input"]
# @title Show accuracy and calibration under rotation
rotated = on_record("predictions").query(
    "corruption == 'rotation' and strength in [0, 3]"
)
rotated = rotated.assign(
    images=rotated["strength"].map({0: "clean", 3: "rotated by 60°"})
)
table = summary(rotated, ["accuracy", "ece"], by=["images", "T", "method", "level"])
caption = "Accuracy and calibration error of the explorer's ensembles"
viz.show_table(table, caption, source=rotated)

# %% [markdown]
# Accuracy is bound to fall on rotated images. A model that noticed would lower its confidence too, and so keep its expected calibration error (ECE) low. At 60°, every ensemble's confidence is off by about 40 percentage points or more.
#
# ## Run it yourself
#
# The out-of-distribution images are the 1,797 digits that ship with scikit-learn (from Alpaydin and Kaynak's UCI set). They have only 8 × 8 pixels, so enlarged they are blurrier
# than any garment. We also rotate the test images, and add noise to them. The pixels are standardised, so noise with σ = 1 varies as much as the pixels themselves do.

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
sparsities = None  # such as [0.83, 0.95]; None takes the default, here and below
temperatures = None  # such as [1, "1/N"]
lr = None  # the learning rate of every chain
prior_precision = None
results_dir = None  # a folder in which to save the rows of results
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler

# %%
study = Study.from_parameters(globals())
test = study.data.test

digits = digits_like(test.x)
corrupted = {
    "rotation": {degrees: turned(test.x, degrees) for degrees in (0, 15, 30, 60, 90)},
    "noise": {sigma: noisy(test.x, sigma, study.seed) for sigma in (0, 0.5, 1, 2, 4)},
}

# %% tags=["hide-input"]
# @title Show some of these images
examples = {f"{degrees}°": x[0] for degrees, x in corrupted["rotation"].items()}
examples |= {f"σ = {sigma}": x[0] for sigma, x in corrupted["noise"].items() if sigma}
examples |= {f"digit {index}": digits[index] for index in (3, 6, 8)}
figure, axes = plt.subplots(2, len(examples) // 2, figsize=(6, 2.3))
for axis, (title, image) in zip(axes.flat, examples.items(), strict=False):
    axis.imshow(image[0], cmap="gray", vmin=test.x.min(), vmax=test.x.max())
    axis.set(title=title, xticks=[], yticks=[])

# %% [markdown]
# `ensemble.uncertainty(x)` gives each image's total, aleatoric and epistemic uncertainty. The next cell computes the three AUROCs from it, and draws them as in the first figure.


# %%
def auroc(others: torch.Tensor, sought: torch.Tensor) -> float:
    is_sought = [0] * len(others) + [1] * len(sought)
    return roc_auc_score(is_sought, torch.cat([others, sought]))


def aurocs(ensemble: bs.Ensemble) -> dict:
    on_test, on_digits = ensemble.uncertainty(test.x), ensemble.uncertainty(digits)
    is_right = on_test.probs.argmax(dim=1) == test.y
    return {
        "error_auroc": auroc(on_test.total[is_right], on_test.total[~is_right]),
        "foreign_auroc": auroc(on_test.total, on_digits.total),
        "foreign_epistemic_auroc": auroc(on_test.epistemic, on_digits.epistemic),
    }


ensembles = [[study.sgd("Full")]]
for T in study.temperatures:
    ensembles.append(study.pool("Full", 0, 1, T))
    for sparsity in study.sparsities:
        ensembles.append(study.pool("RLM(F)", sparsity, 10, T))
        ensembles.append(study.pool("IPR", sparsity, 1, T))
study.compute(ensembles)

results = measures.uncertainty(study, ensembles, corrupted)
results = results.join(pd.DataFrame(aurocs(study.ensemble(runs)) for runs in ensembles))
offer("uncertainty", results, results_dir)  # saves the rows, if results_dir is set
viz.plot_against_sparsity(results, list(results.filter(like="auroc")))

# %% [markdown]
# The explorer draws on two further tables, which the next cell makes. To browse your own runs, call `viz.PredictionExplorer(predictions, images)` afterwards.

# %%
lowest, highest = min(study.sparsities), max(study.sparsities)
kinds = [("Full", 0, 1), ("IPR", highest, 1), ("RLM(F)", lowest, 10)]
three = [study.pool(*kind, T) for T in study.temperatures for kind in kinds]

predictions = measures.predictions(study, three, corrupted)
images = measures.images(study, corrupted)
offer("predictions", predictions, results_dir)
offer("images", images, results_dir)

# %% [markdown] tags=["recorded"]
# ## How sparsity changes the two parts
#
# The panels show the mean aleatoric and epistemic uncertainty on the clean test images. They also show the *Brier score*, which is the squared error of the predicted probabilities.

# %% tags=["hide-input"]
# @title Plot the two parts, and the Brier score
viz.plot_against_sparsity(recorded, ["aleatoric", "epistemic", "brier"])

# %% [markdown]
# **Pruning shrinks the epistemic part.** The pruned samples disagree less, which does not mean that they know more.
#
# **Random masks raise the aleatoric part,** although the images are the same. The aleatoric part is often read as the noise in the data, but it also includes what a weak model cannot tell apart.
#
# In the Brier score, the cold dense chain beats the single network, and the dense chain at T = 1 does not.
#
# ## Rejecting the least certain images
#
# Suppose that a person takes over the images on which the model is least certain. The figure shows the model's accuracy on the remaining images. The sparse ensembles are those at 95%.

# %% tags=["hide-input"]
# @title Plot accuracy against the share that is rejected
viz.plot_curves(sparsest, [("rejected", "accuracy")])

# %% [markdown]
# With a fifth of the images rejected, the single network is still ahead of the pruned chain at T = 1, and the pruned chain is still ahead of the random masks. That is the same order as with no image rejected.
#
# ## Growing noise and rotation
#
# These figures show the test NLL and the calibration error as the corruption grows. The sparse ensembles are again those at 95%.

# %% tags=["hide-input"]
# @title Plot the scores under noise and rotation
viz.plot_curves(sparsest, [("noise", "nll"), ("noise", "ece")])
viz.plot_curves(sparsest, [("rotation", "nll"), ("rotation", "ece")])

# %% [markdown]
# **Under strong corruption, the ranking turns over.** At 95%, the random masks are the worst on clean images, but they have the lowest NLL at 30° and under noise of σ = 2. Under mild noise, however, their ECE is over twice that of the single network.
#
# The last figure shows those two strong corruptions, σ = 2 and 30°, at all three sparsities.

# %% tags=["hide-input"]
# @title Plot strong corruption against sparsity
shifted = recorded.assign(
    noisy=recorded["noise_nll"].str[3],  # the fourth of the strengths
    noisy_ece=recorded["noise_ece"].str[3],
    turned=recorded["rotation_nll"].str[2],
    turned_ece=recorded["rotation_ece"].str[2],
)
viz.plot_against_sparsity(shifted, ["noisy", "noisy_ece", "turned", "turned_ece"])

# %% [markdown]
# In NLL, the ten random chains (green) beat the one pruned chain (blue) at every sparsity. These runs cannot say whether the kind of mask or the number of chains is the cause.
#
# ## Summary
#
# - To catch ordinary mistakes, one network's uncertainty is as good as that of any posterior here.
# - The epistemic part catches the digits best if you have many masks, or a dense chain at T = 1. With a single cold chain, the total uncertainty does better.
# - Disagreement among the samples is a warning sign, but agreement is no guarantee. Good calibration on clean images does not carry over to corrupted ones.
# - These results are for one data set, one kind of out-of-distribution image, and one small network.
#
# ## Exercises
#
# **1.** Use inverted test images, with black and white swapped, as the out-of-distribution set. Which part of the uncertainty finds them?
#
# <details><summary>Solution</summary>
#
# ```python
# inverted = test.x.min() + test.x.max() - test.x
# ten = study.ensemble(study.pool("RLM(F)", 0.83, 10))
# usual, odd = ten.uncertainty(test.x), ten.uncertainty(inverted)
# for part in ("aleatoric", "epistemic"):
#     print(part, auroc(getattr(usual, part), getattr(odd, part)))
# ```
#
# Both parts find them almost perfectly. Inverted images are much easier to spot than digits, so a result on one out-of-distribution set says little about another.
#
# </details>
#
# **2.** Skip the sampling, and average the ten SGD networks that the random chains start from. Do they find the digits as well as their chains do?
#
# <details><summary>Solution</summary>
#
# ```python
# networks = [study.sgd("RLM(F)", 0.83, draw=draw) for draw in range(10)]
# print(aurocs(study.ensemble(networks)))
# print(aurocs(study.ensemble(study.pool("RLM(F)", 0.83, 10))))
# ```
#
# They do about as well. Ten networks from different starts already disagree, without any sampling. They [disagree less than the posterior does](posterior.ipynb#do-the-samples-disagree-enough), but the AUROC only ranks the images, and ignores the size of the disagreement.
#
# </details>
