# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Experiment 1: sampling in pruned networks
#
# *How much worse is the posterior of a pruned network than that of the dense network?*
#
# It is not much worse. On Fashion-MNIST, with the paper's hyperparameters, removing 95% of the weights costs at most about one and a half percentage points of accuracy.
# [The paper's headline](../book/introduction.md#does-the-headline-hold) is that random masks can match a pruned one. This experiment supplies the pruned side of that comparison, at T = 1 and at T = 1/N.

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
import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.scorecard import judge
from bdlsparse.study import (
    CIFAR,
    Study,
    as_list,
    cifar_on_record,
    default_profile,
    experiments,
    offer,
    on_record,
    summary,
)

viz.use_style()

# %% [markdown]
# ## Pruned against dense (Figure 1)
#
# This is our version of the paper's Figure 1. Each point scores one *chain*, which is a run of the sampler SGHMC, whose 50 sampled networks predict together. The black line (*Full*) is the chain in the dense network. The other two run in pruned masks: *IP* prunes
# and trains on, and *IPR* rewinds the remaining weights to their initial values after each round of pruning.
#
# The panels show the test accuracy, the negative log likelihood (NLL) and the expected calibration error (ECE). An arrow on each axis says which way is better. A line is the mean over three seeds, and its band runs from the lowest seed to the highest.
#
# The *temperature* T scales the sampler's noise. The algorithm that the paper prints has T = 1. The code that the paper cites has far less noise: T = 1/N, for N training images. [We cannot tell which the authors ran](temperature.ipynb#why-the-temperature-is-in-doubt), so we show both. A chain at T = 1/N is called *cold*.

# %% tags=["hide-input"]
# @title Plot the recorded runs
in_figure_1 = "method in ['Full', 'IP', 'IPR'] and T in ['1', '1/N']"
recorded = on_record("metrics", dataset="fmnist").query(in_figure_1)
viz.plot_against_sparsity(recorded, title="Our version of the paper's Figure 1")

# %% [markdown]
# **Accuracy barely moves.** The paper reports a loss of under 3 points at 83% sparsity, and under 4 points at 95%. Our losses are well within both bounds. Notice how little the axes span.
#
# **The effect on NLL depends on the temperature.** At T = 1, IP at 83% has a lower NLL than the dense chain, and IP at 95% has a higher one. At T = 1/N, the dense chain is best, and IPR has a lower NLL than IP at every sparsity.
#
# **So does the effect on calibration.** At 83%, IP is better calibrated than the dense chain at T = 1, and worse calibrated at T = 1/N. We have not tested why.

# %% tags=["hide-input"]
# @title Show the numbers
scores = summary(
    recorded.query("level != 89"),
    ["accuracy", "nll", "ece"],
    by=["T", "level", "method"],
)
caption = "Test scores of one chain in each mask, as means over the seeds"
viz.show_table(scores, caption, source=recorded)

# %% [markdown]
# ## Run it yourself
#
# ### One mask, in library calls
#
# The experiment has three steps: prune a network, sample inside its mask, and score the samples together. To take only seconds, this cell uses 6,000 images and few epochs.

# %%
data = bs.load_data("fmnist-subset")
model = bs.MLP200(seed=0)

# Four rounds that each remove 36% of the remaining weights reach 83%.
pruning = {"rounds": 4, "fraction": 0.36, "epochs": 3, "rewind": True}
pruned = bs.iterative_pruning(model, data.train, **pruning, seed=0)[-1]

model.load_state_dict(pruned.state_dict())
sampling = {"burn_in": 5, "samples": 10, "prior_precision": 60}
chain = bs.sample_sghmc(model, data.train, mask=pruned.mask, **sampling, seed=0)

probs = bs.Ensemble(chain).predict(data.test.x)
print(f"accuracy {bs.accuracy(probs, data.test.y):.1%}")
print(f"NLL {bs.nll(probs, data.test.y):.3f}")

# %% [markdown]
# ### Every mask, with a study
#
# A `Study` makes those calls for every mask, sparsity and temperature. It runs them in parallel, caches each run, and returns a table with one row for each ensemble.
# The parameters below control it. You can edit them here, or [set them with papermill](../book/manual/running.md#one-chapter-with-papermill).

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "quick"; or "smoke", "paper", and for CIFAR "short"
seed = 0
methods = ["IP", "IPR"]  # or your own, such as "mine:SNIP"
sparsities = None  # such as [0.83, 0.95]; None takes the default, here and below
temperatures = None  # such as [1, "1/N"]
lr = None  # the learning rate of every chain
prior_precision = None
results_dir = None  # a folder in which to save the rows of results
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler
device = "auto"  # or "cpu", "cuda"
precision = "float32"  # or, for ResNet20, "bfloat16"

# %%
study = Study.from_parameters(globals())
chains = experiments.single_chains(study, ["Full", *as_list(methods)])
results = study.evaluate(chains)
offer("metrics", results, results_dir)  # saves the rows, if results_dir is set
viz.plot_against_sparsity(results)

# %% [markdown]
# This figure shows the same three scores, at T = 1 only, and it comes from the runs that you have just made. The default profile, `quick`, uses a tenth of the images and few epochs. Nothing has converged at that scale, which favours
# whichever network has trained longest. Use these runs to try changes, and take conclusions from the recorded runs.

# %% [markdown] tags=["recorded"]
# ## ResNet20 on CIFAR
#
# The paper also prunes the convolutional network ResNet20, on CIFAR-10 and CIFAR-100. The figures have the same panels as Figure 1 above.

# %% tags=["hide-input"]
# @title Plot the recorded runs on CIFAR
cifar = cifar_on_record("metrics").query(in_figure_1)
viz.say_scale(cifar)
viz.plot_against_sparsity(cifar, title="Our version of the paper's Figure 1")

# %% tags=["hide-input"]
# @title Show the numbers
cold = cifar.query("profile == 'short' and T == '1/N'")
scores = summary(cold, ["accuracy", "nll"], by=["dataset", "level", "method"])
viz.show_table(scores, "Test scores of one cold chain (T = 1/N)", source=cold)

# %% [markdown]
# **On CIFAR-10, pruning costs little too.** At 95% sparsity it costs 1 to a little over 2 points of accuracy. At 83%, both pruned chains are even ahead of the dense chain. That need not be a gain from pruning, because
# the dense network is trained only once on this short schedule, and the pruned network five times.
#
# Averaged over the sparsities, IP has a 3% to 4% lower NLL than IPR on CIFAR-10. With three seeds, that difference is too uncertain for a verdict.
#
# **On CIFAR-100, pruning to 95% costs much more.** The paper finds that too, but our runs are too short to confirm its result. In one seed, the cold chain loses about 6 points of accuracy with IP, and 15 with IPR.
#
# The tables below say whether each of the paper's claims is also true of these shortened runs, by [the scorecard's rules](scorecard.ipynb#the-rules). A claim with two parts fails if either part fails, and [the scorecard](scorecard.ipynb#on-cifar) shows which one.

# %% tags=["hide-input"]
# @title Judge the claims
viz.show_verdicts(judge(claims=range(1, 6), datasets=CIFAR, profile="short"))

# %% [markdown]
# ## Summary
#
# - On Fashion-MNIST, removing 95% of the weights costs almost no accuracy at T = 1, and over a point at T = 1/N. On CIFAR-100 with short training, it costs a cold chain 6 to 15 points.
# - On Fashion-MNIST at 83%, the temperature decides whether pruning harms NLL and calibration. At 95%, pruning raises the NLL at both temperatures.
# - [The scorecard](scorecard.ipynb) says how firm these statements are, under claims 1 to 5.
#
# ## Exercises
#
# **1.** Go beyond the paper's sparsities, to 98% and 99.5%. How much accuracy is lost?
#
# <details><summary>Solution</summary>
#
# ```python
# sparser = [study.sghmc(study.sgd("IP", each)) for each in (0.95, 0.98, 0.995)]
# print(study.evaluate(sparser)[["sparsity", "accuracy", "nll"]])
# ```
#
# At the `quick` profile, surprisingly little. Even at 99.5%, with about a thousand weights left, the accuracy falls by only about a point. But the sparser networks have also trained for more rounds.
#
# </details>
#
# **2.** Score the dense chain with 1, 2 and 10 samples. How much of the gain in NLL does the second sample bring?
#
# <details><summary>Solution</summary>
#
# ```python
# dense = study.sgd("Full")
# shorter = [study.sghmc(dense, samples=count) for count in (1, 2, 10)]
# print(study.evaluate(shorter)[["samples", "nll"]])
# ```
#
# At the `quick` profile, the second sample brings about a fifth of the gain. The later samples bring less each, on average, while the memory grows in proportion to their number.
#
# </details>
