# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Experiment 4: sampling against optimization
#
# *Is a sparse posterior better than one dense network that is simply trained by SGD?*
#
# Hardly, on Fashion-MNIST with the paper's hyperparameters. Sampling improves a pruned network, but at best to about the level of one dense network. An ensemble of samples from ten random masks is at best slightly ahead of that dense network.
# A *chain* is one run of the sampler. This chapter takes the chains that [test the paper's headline](../book/introduction.md#does-the-headline-hold) at T = 1 and at T = 1/N, and compares them with networks that were not sampled.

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
# ## With and without sampling (Figures 4 and 11)
#
# Sampling costs 100 more epochs and 50 times the prediction time, so it should buy something. The figure is our version of the paper's Figure 11, and its panels of the NLL are the paper's Figure 4.
#
# - A dashed line, marked **OPT**, is what SGD trained, without any sampling.
# - A solid line, marked **SGHMC**, is the chain that was sampled in the same mask.
# - Full is the dense network, and IP and IPR are pruned masks. RLM(IPR) ×10 is ten chains in ten random masks.
#
# The panels show the test accuracy, the negative log likelihood (NLL) and the expected calibration error (ECE). The *temperature* T scales the noise that the sampler adds to each step. The algorithm that the paper prints has T = 1. The code that the paper cites has far less noise: T = 1/N, for N training images.

# %% tags=["hide-input"]
# @title Plot the recorded runs
single = "method in ['Full', 'IP', 'IPR'] and T in ['SGD', '1', '1/N']"
recorded = on_record("metrics", dataset="fmnist")
recorded = recorded.query(f"{single} or (method == 'RLM(IPR)' and chains == 10)")
title = "Our version of the paper's Figures 4 and 11"
viz.plot_against_sparsity(recorded, title=title)

# %% tags=["hide-input"]
# @title Show the numbers
at_83 = recorded.query("level in [0, 83]").eval("MB = bytes / 1e6")
scores = summary(at_83, ["accuracy", "nll", "ece", "MB"], by=["method", "chains", "T"])
caption = "Test scores and memory, dense and at 83%. Rows marked SGD were not sampled"
viz.show_table(scores, caption, digits=1, source=at_83)

# %% [markdown]
# The paper reports that sampling lowers the NLL in every mask. We find three things.
#
# **In the dense network, sampling lowers the NLL only at T = 1/N.** At T = 1, the chain's NLL is slightly higher than the SGD network's.
#
# **In pruned networks, sampling lowers the NLL at both temperatures.** IP's SGD network is about as accurate as the dense one, but far worse in NLL and ECE. The chain at T = 1 improves both.
# In the NLL panel at T = 1, the solid lines of IP and IPR lie below their dashed lines at every sparsity.
#
# **One dense SGD network is hard to beat.** The ten random chains do best at 83% sparsity and T = 1/N. Even there, their NLL is only about 2% lower than the dense network's, and they take ten times its memory.
#
# ## Run it yourself
#
# ### One mask, in library calls
#
# `train_sgd` returns its network as a chain of one sample, so we can score the network and the chain in the same way. To take only seconds, this cell uses 6,000 images and a random mask.

# %%
data = bs.load_data("fmnist-subset")
model = bs.MLP200(seed=0)
mask = bs.random_layerwise_mask(model, 0.83, seed=0)

network = bs.train_sgd(model, data.train, mask=mask, epochs=20, seed=0)
sampling = {"burn_in": 10, "samples": 20, "prior_precision": 60}
chain = bs.sample_sghmc(model, data.train, mask=mask, **sampling, seed=0)

for name, samples in {"SGD": network, "SGHMC": chain}.items():
    probs = bs.Ensemble(samples).predict(data.test.x)
    print(f"{name}: NLL {bs.nll(probs, data.test.y):.3f}")

# %% [markdown]
# ### Every mask, with a study
#
# A `Study` makes that comparison for every mask and sparsity, and returns a table with one row for each network or ensemble. If you have run Experiments 1 and 2, it finds most of these runs in its cache.

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "quick"; or "smoke", "paper", and for CIFAR "short"
seed = 0
methods = ["IP", "IPR"]  # masks that get one chain; or your own, such as "mine:SNIP"
random_methods = ["RLM(IPR)"]  # masks that get many chains
controls = []  # masks in which SGD also runs for longer, such as ["Full", "RLM(F)"]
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
many = max(study.profile.chain_counts)

ensembles = [
    *experiments.with_and_without_sampling(study, ["Full", *as_list(methods)]),
    *experiments.with_and_without_sampling(study, as_list(random_methods), many),
    *experiments.longer_training(study, as_list(controls)),
]
results = study.evaluate(experiments.distinct(ensembles))
offer("metrics", results, results_dir)  # saves the rows, if results_dir is set
viz.plot_against_sparsity(results)

# %% [markdown]
# This figure comes from the runs that you have just made. Dashed lines are again SGD networks, and solid lines are chains. The default profile, `quick`, trains so briefly that a chain can gain simply by training for longer. Exercise 1 shows how to control for that.

# %% [markdown] tags=["recorded"]
# ## ResNet20 on CIFAR
#
# These figures make the same comparison in the convolutional network ResNet20. Dashed lines are SGD networks, and solid lines are chains.

# %% tags=["hide-input"]
# @title Plot the recorded runs on CIFAR
cifar = cifar_on_record("metrics")
viz.say_scale(cifar)
shown = cifar.query(f"{single} or (method == 'RLM(IPR)' and chains > 1)")
viz.plot_against_sparsity(shown, title="Our version of the paper's Figures 4 and 11")

# %% [markdown]
# ### Is the gain just more training?
#
# A chain trains for more epochs than the network that it starts from. So we add a control: one SGD run with as many epochs as the network and its chain together. We ran it for CIFAR-10's pruned network, and for CIFAR-100's dense network. The pruned network has 80 epochs before it is sampled, because pruning trains it five times for 16 epochs.

# %% tags=["hide-input"]
# @title Show the numbers for the pruned network
in_words = {
    "SGD": "SGD",
    "SGD-long": "SGD with the chain's epochs",
    "1": "SGHMC at T = 1",
    "1/N": "SGHMC at T = 1/N",
}
cifar = cifar.assign(training=cifar["T"].map(in_words))
pruned = cifar.query("profile == 'short' and method == 'IPR' and level == 83")
columns = ["lr", "train_epochs", "accuracy", "nll", "ece"]
scores = summary(pruned, columns, by=["dataset", "training"])
viz.show_table(scores, "Test scores in the pruned mask IPR at 83%", source=pruned)

# %% [markdown]
# On both data sets, the chain at T = 1/N lowers the pruned network's NLL, and the chain at T = 1 leaves it where it was. The two chains also have
# [very different learning rates](../book/manual/cifar.md#how-the-learning-rates-were-chosen), so we cannot say that the temperature is the cause.
#
# **In CIFAR-10's pruned network, more training does not explain the gain.** In the one seed that has the control, the longer SGD run is about as accurate as the chain at T = 1/N. But the longer run is worse calibrated, and its NLL is no lower than that of the shorter SGD run.

# %% tags=["hide-input"]
# @title Show the numbers for the dense network
dense = cifar.query("dataset == 'cifar100' and profile == 'short' and method == 'Full'")
dense = dense[dense["seed"].isin(dense.query("T == 'SGD-long'")["seed"])]
scores = summary(dense, ["train_epochs", "accuracy", "nll", "ece"], by="training")
viz.show_table(scores, "Test scores of the dense network", source=dense)

# %% [markdown]
# **In CIFAR-100's dense network, more training does explain the gain in NLL.** In one seed, the longer SGD run is more accurate than the chain at T = 1/N, and has a slightly lower NLL. The chain is still far better calibrated.
#
# ### The paper's claims
#
# On CIFAR-10, the paper's pruned chain beats the dense SGD network even at 95% sparsity. With our shortened protocol, the pruned chain is ahead at 83% and 89%, but behind at 95%, at both temperatures.
# At 83%, five random chains stand in for the paper's ten. They lose to the dense network at T = 1. At T = 1/N they are behind too, but by so little that it may be luck.
#
# Claim 14 compares a chain with the network that it starts from, so it can hold even where more training is the cause. The tables say whether each claim is also true of these shortened runs, by [the scorecard's rules](scorecard.ipynb#the-rules).

# %% tags=["hide-input"]
# @title Judge the claims
viz.show_verdicts(judge(claims=range(14, 18), datasets=CIFAR, profile="short"))

# %% [markdown]
# ## Summary
#
# - On Fashion-MNIST, sampling lowers the NLL of a pruned network. It lowers that of the dense network only at T = 1/N.
# - With the paper's hyperparameters, a sparse posterior is at best slightly ahead of one dense network in NLL. [After tuning](frontier.ipynb#what-should-you-train), an ensemble of sparse networks is clearly ahead.
# - A posterior also gives a spread of predictions, which one network cannot. [The chapter on uncertainty](uncertainty.ipynb) tests what that is worth.
#
# ## Exercises
#
# **1.** Give the dense SGD network as many epochs as it and its chain have together. How does that longer run compare with the chain?
#
# <details><summary>Solution</summary>
#
# ```python
# start = study.sgd("Full")
# rows = study.evaluate([start, study.control(start), study.sghmc(start)])
# print(rows[["inference", "train_epochs", "nll"]])
# ```
#
# `study.control` describes the longer run, which the printed table calls OPT-long. That row is the fair baseline for a chain. At the `quick` profile it is slightly better than the shorter run, and the dense chain at T = 1 is worse than both.
#
# </details>
#
# **2.** Average five dense SGD networks, without any sampling. How does this plain ensemble compare with one of them?
#
# <details><summary>Solution</summary>
#
# ```python
# five = [study.sgd("Full", draw=draw) for draw in range(5)]
# print(study.evaluate([five[0], five])[["chains", "nll", "bytes"]])
# ```
#
# The five networks have a lower NLL than one, and take five times the memory. Such a *deep ensemble* is the usual baseline for a sampler.
#
# </details>
