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
# *Is a sparse posterior better than just training one network well?*
#
# On Fashion-MNIST at the paper's settings, hardly. One chain improves a pruned network, but at best brings it level with one dense network.
#
# Sampling costs 100 more epochs and 50 times the prediction time, so it should buy something. We compare each
# SGD solution (**-OPT**) with the chain in the same mask (**-SGHMC**). The paper reports that SGHMC always wins
# in NLL within a mask, and that on Fashion-MNIST a pruned chain loses to the dense SGD solution while ten
# layer-wise random chains beat it (its Figures 4 and 11).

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
from itertools import product

import pandas as pd

from bdlsparse import recorded_results, viz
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
from bdlsparse.study.lookup import cifar_on_record, find_rows

viz.use_style()

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "smoke", "quick", "paper"; for CIFAR "reduced", "short"
seed = 0
temperatures = None  # such as [1, "1/N"]; by default the profile's
methods = ["IP", "IPR"]
levels = None  # sparsities, as rounds of pruning; by default the profile's three
random_methods = ["RLM(IPR)"]  # masks to run many chains in, for comparison
controls = []  # masks in which SGD also runs for longer, such as ["Full", "RLM(F)"]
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
methods, random_methods, controls = map(as_list, (methods, random_methods, controls))
many = max(study.profile.chain_counts)  # ten, or five at CIFAR's smaller profiles
study

# %% [markdown]
# ## Live: run it
#
# An SGD run is evaluated like any other: as an ensemble of one sample. `draw` numbers independent masks and starts. If you have run Experiments 1 and 2, all
# of this is in the cache.

# %%
points = [study.sgd("Full")]
points += [study.sgd(method, rounds) for method in methods for rounds in levels]
chains = [study.sghmc(point, T) for point in points for T in temperatures]

for method, rounds in product(random_methods, levels):
    points.append([study.sgd(method, rounds, draw=draw) for draw in range(many)])
    chains += [study.pool(method, rounds, many, T) for T in temperatures]

# %% tags=["hide-input"]
for method in controls:
    for rounds in [0] if method == "Full" else levels:
        start = study.sgd(method, rounds)
        points += [start] * (start not in points) + [study.control(start)]
results = study.evaluate(points + chains)
offer("metrics", results)
viz.plot_against_sparsity(results)

# %% [markdown]
# Dashed lines with hollow marks are SGD and solid lines SGHMC, in one colour for each mask. In so short a run
# a chain can gain simply by training for longer. To see how much, set `controls = ["Full"]`:
# that adds an SGD run with as many epochs as the chain and its start together, **-OPT-long**.

# %% [markdown] tags=["recorded"]
# ## Recorded: the paper's Figures 4 and 11


# %% tags=["hide-input"]
def in_figure_4(table: pd.DataFrame, random: str) -> pd.DataFrame:
    rows = table[viz.temperature_labels(table).isin(["T = 1", "T = 1/N", ""])]
    most = rows.groupby(["dataset", "profile", "method"])["chains"].transform("max")
    is_many = (rows["method"] == random) & (rows["chains"] == most)
    return rows[rows["method"].isin(["Full", "IP", "IPR"]) | is_many]


recorded = in_figure_4(on_record("metrics").query("dataset == 'fmnist'"), "RLM(IPR)")
viz.plot_against_sparsity(
    recorded, title="The paper's Figure 11; the NLL is its Figure 4"
)

# %% tags=["remove-input"]
nll, ece = (partial(viz.mean_of, recorded, column) for column in ("nll", "ece"))
dense_point = nll(method="Full", inference="OPT")
ten_cold = nll(method="RLM(IPR)", rounds=8, chains=10, T="1/N")
size = partial(viz.mean_of, recorded, "bytes")
memory = size(method="RLM(IPR)", rounds=8, chains=10) / size(
    method="Full", inference="OPT"
)
viz.say(f"""
**In the dense network, sampling wins only when it is cold.** On Fashion-MNIST, SGD scores an NLL of {dense_point:.3f}.
The chain has {nll(method="Full", T="1/N"):.3f} at T = 1/N, but {nll(method="Full"):.3f} at T = 1.

**In pruned networks, sampling repairs overconfidence.** IP-OPT at 83% is about as accurate as the dense network, yet
its NLL is {nll(method="IP", rounds=8, inference="OPT"):.3f} and its ECE {ece(method="IP", rounds=8, inference="OPT"):.1%}.
At T = 1 the chain brings these to {nll(method="IP", rounds=8):.3f} and {ece(method="IP", rounds=8):.1%}. In the panel
of NLL at T = 1, each coloured solid line for IP and IPR lies below its dashed one.

**One dense network is hard to beat.** The best that ten random chains do, at 83% and T = 1/N, is {ten_cold:.3f}: level
with it, for {memory:.0f} times its memory.
""")

# %% [markdown]
# ## Recorded: ResNet20 on CIFAR

# %% tags=["hide-input"]
cifar = in_figure_4(
    cifar_on_record("metrics").query("inference != 'OPT-long'"), "RLM(F)"
)
viz.say_scale(cifar)
viz.plot_against_sparsity(cifar, title="The paper's Figure 11; the NLL is its Figure 4")

# %% tags=["remove-input"]
short = cifar.query("profile == 'short'")
pruned = partial(viz.mean_of, short, "nll", dataset="cifar10", method="IPR", level=83)
pruned_100 = partial(pruned, dataset="cifar100")
viz.say(f"""
On CIFAR-10's short schedules, the pruned network at 83% has an NLL of {pruned(inference="OPT"):.3f}. The cold chain lowers it to {pruned(T="1/N"):.3f}.
At T = 1 it stays at {pruned():.3f}; mind that the two chains have [very different rates](../book/manual/cifar.md#how-the-rates-were-chosen).
CIFAR-100's one seed has the same pattern: {pruned_100(inference="OPT"):.3f} for SGD, {pruned_100(T="1/N"):.3f} for the cold chain, and {pruned_100():.3f} at T = 1.
""")

# %% tags=["remove-input"]
same_mask = find_rows(
    recorded_results(), dataset="cifar10", profile="short", method="IPR", level=83
)
(control,) = find_rows(same_mask, inference="OPT-long").itertuples()
same_seed = partial(viz.mean_of, same_mask, dataset="cifar10", seed=control.seed)
viz.say(f"""
**The cold chain's gain is not just more training.** In one seed of CIFAR-10, we gave SGD the chain's epochs on top of its own, in the same mask. Its NLL
goes from {same_seed("nll", inference="OPT"):.3f} to {control.nll:.3f}, where the cold chain reaches {same_seed("nll", T="1/N"):.3f}. The two are about as accurate,
{control.accuracy:.1%} and {same_seed("accuracy", T="1/N"):.1%}, but the chain is better calibrated, with an ECE of {same_seed("ece", T="1/N"):.1%} against {control.ece:.1%}.
The dense network has no such control.
""")
viz.show_verdicts(judge(claims=range(14, 18), datasets=CIFAR))

# %% [markdown]
# ## What we learned
#
# - On Fashion-MNIST, SGHMC gains little over SGD in a dense network, and much in a pruned one.
# - There the paper's sparse posteriors at best draw level with one dense network in NLL. What they add is a spread of
#   predictions, which we [put to the test](uncertainty.ipynb).
#
# ## Exercises
#
# 1. Run `study.evaluate([[study.sgd("Full", draw=i) for i in range(10)]])`, which pools ten dense SGD networks. How does this plain ensemble compare?
# 2. Take `probs = study.ensemble(study.sgd("IP", levels[0])).predict(study.data.test.x)`. Compare its mean confidence,
#    `probs.max(1)[0].mean()`, with IP-OPT's accuracy in `results`. Is it too sure, or too timid?
