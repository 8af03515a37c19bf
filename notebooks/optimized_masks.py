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
# *How much worse is the posterior of a pruned network than that of the dense one?*
#
# Not much: on Fashion-MNIST, 95% of the weights can go for about a point of accuracy.
#
# We prune by IP and by IPR to three sparsities, run one SGHMC chain in each mask, and compare them with a chain
# in the full network. This is the paper's Figure 1. The paper reports that accuracy falls by less than 3 points
# at 83% sparsity and less than 4 at 95%, that NLL rises with sparsity, and that calibration stays good.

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

import pandas as pd

from bdlsparse import viz
from bdlsparse.scorecard.verdicts import judge
from bdlsparse.study import (
    CIFAR,
    Study,
    as_list,
    check_parameters,
    default_profile,
    offer,
    on_record,
)
from bdlsparse.study.lookup import cifar_on_record

viz.use_style()

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "smoke", "quick", "paper"; for CIFAR "reduced", "short"
seed = 0
temperatures = None  # such as [1, "1/N"]; by default the profile's
methods = ["IP", "IPR"]
levels = None  # sparsities, as rounds of pruning; by default the profile's three
lr = None  # the chains' learning rate; by default the profile's
prior_precision = None  # likewise
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
device = "auto"  # or "cpu", "cuda"; "auto" takes a GPU for ResNet20 if there is one
precision = "float32"  # or, for ResNet20, "bfloat16"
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
    device=device,
    precision=precision,
    lr=lr,
    prior_precision=prior_precision,
)
temperatures = as_list(temperatures, default=study.profile.temperatures)
levels = as_list(levels, default=study.profile.rounds)
methods = as_list(methods)
study

# %% [markdown]
# ## Live: run it
#
# `study.sgd` describes a trained network, and `study.sghmc` a chain that starts from one. Nothing is computed
# until `evaluate`, which works out what these runs need, including every round of pruning, and returns a row of scores for each.

# %%
starts = [study.sgd("Full")]
starts += [study.sgd(method, rounds) for method in methods for rounds in levels]
chains = [study.sghmc(start, T) for start in starts for T in temperatures]
results = study.evaluate(chains)

# %% tags=["hide-input"]
offer("metrics", results)
viz.plot_against_sparsity(results)

# %% [markdown]
# The black line is the dense chain, and the arrows on the axes say which way is better. At the `quick` profile
# this is a rehearsal, with a tenth of the data and a fraction of the epochs. Nothing has converged, which favours whatever has trained
# longest. So in every chapter, the live part is the place to try your own changes, and the conclusions come from the recorded part.

# %% [markdown] tags=["recorded"]
# ## Recorded: the paper's Figure 1
#
# The same cell, run at the `paper` profile. Each panel comes twice, because the paper's algorithm and the code that
# it cites inject different amounts of noise: T = 1 is the algorithm as printed, and T = 1/N is almost plain SGD
# (see [Temperature](temperature.ipynb)). Bands run from the lowest seed to the highest.


# %% tags=["hide-input"]
def in_figure_1(table: pd.DataFrame) -> pd.DataFrame:
    rows = table.query("method in ['Full', 'IP', 'IPR'] and inference == 'SGHMC'")
    return rows[viz.temperature_labels(rows).isin(["T = 1", "T = 1/N"])]


recorded = in_figure_1(on_record("metrics").query("dataset == 'fmnist'"))
viz.plot_against_sparsity(recorded, title="The paper's Figure 1")

# %% tags=["remove-input"]
accuracy, nll, ece = (
    partial(viz.mean_of, recorded, column) for column in ("accuracy", "nll", "ece")
)
both = [{"method": method, "T": T} for method in ("IP", "IPR") for T in (1, "1/N")]
lost_83, lost_95 = (
    max(
        accuracy(method="Full", T=each["T"]) - accuracy(**each, rounds=rounds)
        for each in both
    )
    for rounds in (8, 14)
)
viz.say(f"""
**Accuracy barely moves.** On Fashion-MNIST the dense chain reaches {accuracy(method="Full"):.1%} at T = 1 and
{accuracy(method="Full", T="1/N"):.1%} at T = 1/N. The worst of the pruned chains loses {100 * lost_83:.1f} points at
83% and {100 * lost_95:.1f} at 95%, well within the paper's bounds. Mind the axes: they span very little.

**NLL depends on the temperature.** At T = 1, mild pruning helps: IP at 83% scores {nll(method="IP", rounds=8):.3f}
against the dense chain's {nll(method="Full"):.3f}, and NLL then rises with sparsity to
{nll(method="IP", rounds=14):.3f}. At T = 1/N the dense chain is best, with {nll(method="Full", T="1/N"):.3f}, and
IPR is ahead of IP at every level.

**Cold pruned chains are the least calibrated.** IP at 83% has an ECE of {ece(method="IP", rounds=8):.1%} at T = 1,
but {ece(method="IP", rounds=8, T="1/N"):.1%} at T = 1/N. We have not tested why. Perhaps a mask chosen on the
training set fits it closely, and a chain without noise does nothing to temper that.
""")

# %% [markdown]
# ## Recorded: ResNet20 on CIFAR

# %% tags=["hide-input"]
cifar = in_figure_1(cifar_on_record("metrics"))
viz.say_scale(cifar)
viz.plot_against_sparsity(cifar, title="The paper's Figure 1")

# %% tags=["remove-input"]
short = cifar.query("profile == 'short' and dataset == 'cifar10'")
right = partial(viz.mean_of, short, "accuracy", dataset="cifar10", T="1/N")
full, at_83, at_95 = (
    right(method="Full"),
    *(right(method="IPR", level=n) for n in (83, 95)),
)
viz.say(f"""
**On CIFAR-10 pruning costs little too.** At T = 1/N the dense chain is right on {full:.1%} of the test images, and IPR on {at_83:.1%} at 83% sparsity and
{at_95:.1%} at 95%. Do not read the first as a gain from pruning: on so short a schedule the dense network is not fully trained, and IPR's mask comes from several trainings.
""")

# %% tags=["remove-input"]
short_100 = cifar.query("profile == 'short' and dataset == 'cifar100'")
right_100 = partial(viz.mean_of, short_100, "accuracy", dataset="cifar100", T="1/N")
viz.say(f"""
**On CIFAR-100 it costs much more at 95%,** as the paper says. The cold dense chain is right on {right_100(method="Full"):.1%}, and IPR on
{right_100(method="IPR", level=83):.1%} at 83% sparsity, but on only {right_100(method="IPR", level=95):.1%} at 95%. That is one seed.
""")
viz.show_verdicts(judge(claims=range(1, 6), datasets=CIFAR))

# %% [markdown]
# ## What we learned
#
# - On Fashion-MNIST, 95% of the weights can go for about a point of accuracy. On CIFAR-100, briefly trained, that costs over ten.
# - Whether pruning costs NLL and calibration, and whether rewinding helps, depends on the temperature.
# - The [scorecard](scorecard.ipynb) says how firm these statements are (claims 1 to 5).
#
# ## Exercises
#
# 1. Add levels beyond the paper's: `study.sgd("IP", 9)` is 98% sparse at the `quick` profile. Where does accuracy
#    give way?
# 2. Evaluate `study.sghmc(starts[0], samples=n)` for n = 1, 2 and 10. How much of the gain from one sample to ten does the second bring?
# 3. Run the notebook with `seed = 1`. Which differences in the live figure survive?
