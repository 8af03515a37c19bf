# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Choose a posterior for your budget
#
# *You have 2 MB and a tenth of a millisecond for each image. What should you train?*
#
# A small team of sparse networks, [each tuned](frontier.ipynb). At the paper's settings it would be one dense network: under *More controls*, set the data to plain Fashion-MNIST.
#
# Every dot below is an ensemble that we trained.
# Set a budget, and the explorer rings the best one that fits and shows the code that trains it. In Jupyter or Colab you can also train one of your own.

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
from bdlsparse import viz
from bdlsparse.study import Study, default_profile

# %%
limits = {"max_megabytes": 2, "max_milliseconds": 0.1}
explorer = viz.TradeOffExplorer(dataset="Fashion-MNIST, tuned", **limits)
explorer

# %% [markdown]
# Dots on the broad line, the *Pareto front*, are those that nothing cheaper beats. Switch the cost to training
# time, and the pruned masks move far to the right. Prediction time is for a large batch on one core.
# If you need calibration, switch the quality to ECE.
#
# The ring goes to the best *test* score, and close rivals may differ by less than the
# [noise](scorecard.ipynb#the-rules). Take it as a guide to a region, and choose on your own held-out data.
#
# ## Train your own
#
# At the `quick` profile a posterior takes seconds. It sees a tenth of the data, so
# it appears as a data set of its own; at the `paper` profile it lands among ours.

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "quick"; or "smoke", "paper", and for CIFAR "short"
seed = 0
lr = None  # of every chain
prior_precision = None
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler

# %%
study = Study.from_parameters(globals())
viz.TrainingForm(study, explorer)

# %% [markdown]
# ## Drive it from Python
#
# Every control is an ordinary ipywidgets trait: set it, `observe` it, or `link` it to another widget.

# %%
scratch = viz.TradeOffExplorer()
changes = []
scratch.observe(lambda change: changes.append(change["new"]), "metric")
scratch.metric = "ece"
changes

# %% [markdown]
# An explorer also takes your own table. Here is a small live one: a random mask at every sparsity.

# %%
starts = [study.sgd("RGM", rounds) for rounds in range(1, study.levels[-1] + 1)]
mine = study.evaluate([study.sgd("Full"), *map(study.sghmc, starts)])
viz.TradeOffExplorer(mine)

# %% [markdown]
# From right to left the masks get sparser and the ensembles smaller. The hollow dot is one dense network, which
# is what any of them has to beat to be worth its memory.
#
# ## What we learned
#
# - Memory, prediction time and training time each have their own Pareto front.
# - Fifty sparse samples are rarely cheaper than one dense network. A few sparse networks are.
#
# ## Exercises
#
# 1. Find the smallest budget at which an ensemble beats the dense SGD network in NLL. Is it the same for ECE?
# 2. Untick IPR, which needs pruning. What does a free mask cost you?
# 3. Use the form to compare T = 1 with T = 0.1 for one mask.
