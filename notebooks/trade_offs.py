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
# At the paper's settings, one dense network. [A tuned recipe](budget.ipynb) does better.
#
# Every dot below is an ensemble that we trained, the [alternatives](budget.ipynb) included. Fashion-MNIST is at the
# paper's scale, and a data set that is not says so in its name.
# Set a budget, and the explorer rings the best one that fits and shows the code that trains it. In Jupyter or Colab you can also train one of your own.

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
from bdlsparse import viz
from bdlsparse.study import Study, check_parameters, default_profile

viz.use_style()

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "smoke", "quick", "paper"; for CIFAR "reduced", "short"
seed = 0
lr = None  # the chains' learning rate; by default the profile's
prior_precision = None  # likewise
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once; by default as many as the machine has room for
scheduler = None  # the address of a Dask scheduler

# %% tags=["hide-input"]
check_parameters()
study = Study(
    dataset,
    profile,
    seed,
    data_dir,
    cache_dir=cache_dir,
    workers=workers,
    scheduler=scheduler,
    lr=lr,
    prior_precision=prior_precision,
)
study

# %%
explorer = viz.TradeOffExplorer(max_megabytes=2, max_milliseconds=0.1)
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
# The form uses the study above. At the `quick` profile a posterior takes seconds. It sees a tenth of the data, so
# it appears as a data set of its own; at the `paper` profile it lands among ours.

# %%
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
every_level = range(1, study.profile.rounds[-1] + 1)
mine = study.evaluate(
    [
        study.sgd("Full"),
        *(study.sghmc(study.sgd("RGM", rounds)) for rounds in every_level),
    ]
)
viz.TradeOffExplorer(mine)

# %% [markdown]
# From right to left the masks get sparser and the ensembles smaller. The hollow dot is one dense network, which
# is what any of them has to beat to be worth its memory.
#
# ## What we learned
#
# - Memory, prediction time and training time each have their own Pareto front.
# - One dense network is a strong baseline: fifty sparse samples are rarely cheaper than it.
#
# ## Exercises
#
# 1. Find the smallest budget at which an ensemble beats the dense SGD network in NLL. Is it the same for ECE?
# 2. Untick IP, IPR and their two RLM variants, which all need pruning. What does a free mask cost you?
# 3. Use the form to compare T = 1 with T = 0.1 for one mask.
