# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Experiment 2: random masks and many chains
#
# *Pruning takes nine to fifteen training runs, one after another. Can random masks, which are free, do as well
# if we use several?*
#
# On Fashion-MNIST at 83% sparsity they can, with the right sampler settings. At 95% they cannot, nor at 83% in a briefly trained ResNet20.
#
# This is the paper's headline. It splits a budget of 50 samples over 1, 5 or 10 chains, each with its own random
# mask, initial weights and SGD run. It reports that ten such chains match or beat one IPR chain in NLL at low
# sparsity, and lose to it at high sparsity (its Figures 2, 5, 6 and 7).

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
    get_profile,
    offer,
    on_record,
)
from bdlsparse.study.lookup import cifar_on_record, find_rows, largest_profile

viz.use_style()

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "smoke", "quick", "paper"; for CIFAR "reduced", "short"
seed = 0
temperatures = None  # such as [1, "1/N"]; by default the profile's
methods = None  # such as ["RLM(F)", "RGM"]; by default the profile's
chain_counts = None  # such as [1, 5, 10]; by default the profile's
levels = None  # sparsities, as rounds of pruning; by default the profile's three
rivals = ["Full", "IPR"]  # the single chains to compare with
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
methods = as_list(methods, default=study.profile.random_methods)
chain_counts = as_list(chain_counts, default=study.profile.chain_counts)
rivals = as_list(rivals)
study

# %% [markdown]
# ## Live: run it
#
# `evaluate` takes a list of chains as one ensemble. `study.pool` describes one: so many chains, each in a mask of its own and from an SGD run of its own, that
# share the budget of samples. Runs that several ensembles need are computed once.

# %%
ensembles = [
    study.pool(method, rounds, chains, T)
    for method, rounds, chains, T in product(
        methods, levels, chain_counts, temperatures
    )
]
baselines = [
    study.sghmc(study.sgd(method, rounds), T)
    for method in rivals
    for rounds, T in product([0] if method == "Full" else levels, temperatures)
]
results = study.evaluate(baselines + ensembles)

# %% tags=["hide-input"]
offer("metrics", results)


def with_chains(table: pd.DataFrame, chains: int) -> pd.DataFrame:
    """The random ensembles of that many chains, and the two single chains that they are measured against."""
    return table[(table["chains"] == chains) | table["method"].isin(["Full", "IPR"])]


viz.plot_against_sparsity(with_chains(results, results["chains"].max()))

# %% [markdown]
# The line to beat is dark blue, IPR. It has a head start here: pruning gets a brief training for each round, and a random mask only one.

# %% [markdown] tags=["recorded"]
# ## Recorded: ten chains (the paper's Figure 2)


# %% tags=["hide-input"]
def in_figure_2(table: pd.DataFrame) -> pd.DataFrame:
    rows = table.query("inference == 'SGHMC' and method != 'IP'")
    return rows[viz.temperature_labels(rows).isin(["T = 1", "T = 1/N"])]


recorded = in_figure_2(on_record("metrics").query("dataset == 'fmnist'"))
viz.plot_against_sparsity(
    with_chains(recorded, 10), ["nll"], title="The paper's Figure 2"
)

# %% tags=["remove-input"]
nll = partial(viz.mean_of, recorded, "nll")
ten = partial(nll, chains=10)
viz.say(f"""
Look at the left end of each panel. **At the paper's prior, the headline depends on the temperature.** At T = 1/N
it is as the paper says: at 83%, ten RLM(F) chains score {ten(method="RLM(F)", rounds=8, T="1/N"):.3f} and
beat IPR's {nll(method="IPR", rounds=8, T="1/N"):.3f}. At T = 1 the order is reversed:
{ten(method="RLM(F)", rounds=8):.3f} against IPR's {nll(method="IPR", rounds=8):.3f}. [A later chapter](temperature.ipynb) varies the prior too.

At 95%, IPR wins at both temperatures, as the paper reports. Copying its layer rates helps a random mask there, from
{ten(method="RLM(F)", rounds=14):.3f} to {ten(method="RLM(IPR)", rounds=14):.3f} at T = 1, but IPR itself has
{nll(method="IPR", rounds=14):.3f}. So the rates explain the lesser part. The rest may come from which weights pruning keeps, or from its trained start.
""")

# %% [markdown]
# ## Recorded: one chain, five and ten (Figures 5 to 7)

# %% tags=["hide-input"]
for chains, number in {1: 5, 5: 6, 10: 7}.items():
    viz.plot_against_sparsity(
        with_chains(recorded, chains), title=f"The paper's Figure {number}"
    )

# %% tags=["remove-input"]
complete = recorded[recorded["seed"].isin(recorded.query("chains == 5")["seed"])]
fixed = partial(viz.mean_of, complete, method="RLM(F)", rounds=8, T="1/N")
viz.say(f"""
Most of the gain comes with the first few chains. For RLM(F) at 83% and T = 1/N, NLL goes from
{fixed("nll", chains=1):.3f} with one chain to {fixed("nll", chains=5):.3f} with five and {fixed("nll", chains=10):.3f}
with ten. Calibration moves the other way, from an ECE of {fixed("ece", chains=1):.1%} to
{fixed("ece", chains=10):.1%}, which is what one would see if averaging lowered a confidence that was about right.
""")

# %% [markdown]
# ## Recorded: ResNet20 on CIFAR
#
# Each figure has the most chains that its profile runs. Crosses, on a dotted line, are a single chain in the same kind of mask.

# %% tags=["hide-input"]
cifar = in_figure_2(cifar_on_record("metrics"))
viz.say_scale(cifar)
viz.plot_against_sparsity(cifar, title="The paper's Figures 2 and 5 to 7")

# %% tags=["remove-input"]
short = recorded_results().query("profile == 'short'")
on_cifar10 = partial(viz.mean_of, short, dataset="cifar10", level=83)
five = partial(on_cifar10, method="RLM(F)", chains=5)
ipr = partial(on_cifar10, method="IPR")
viz.say(f"""
**On CIFAR-10's short schedules, the headline fails.** At 83% and T = 1/N, five random masks have an NLL of {five("nll", T="1/N"):.3f},
and the pruned one {ipr("nll", T="1/N"):.3f}. At T = 1 they have {five("nll"):.3f} and {ipr("nll"):.3f}. The gap is there before any sampling:
the five SGD networks together score {five("nll", inference="OPT"):.3f}, and the pruned one alone {ipr("nll", inference="OPT"):.3f}.
At 95%, where we have one seed, it is wider still, as the paper says: {five("nll", T="1/N", level=95):.3f} against {ipr("nll", T="1/N", level=95):.3f} when cold.

That is a verdict on these schedules, and not on the paper's. At 83% both sides train for about as many epochs in all, {five("train_epochs"):.0f} and {ipr("train_epochs"):.0f}, but no random network
gets more than a fifth of them, and the paper gives each ten times as many.
""")

# %% tags=["remove-input"]
five_100, ipr_100 = (partial(mask, "nll", dataset="cifar100") for mask in (five, ipr))
viz.say(f"""
**CIFAR-100 points the same way.** At 83% the five random masks have an NLL of {five_100(T="1/N"):.2f} when cold, and the pruned one {ipr_100(T="1/N"):.2f}.
At T = 1 they have {five_100():.2f} and {ipr_100():.2f}. At 95% the cold chains are further apart, {five_100(T="1/N", level=95):.2f} against {ipr_100(T="1/N", level=95):.2f}. That is one seed.
""")
viz.show_verdicts(judge(claims=(8, 9, 10), datasets=CIFAR))

# %% [markdown]
# ### A better mask, or more training?
#
# Pruning gets five trainings in a row, and a random mask one. So here is a control: one random mask with all those epochs in a single SGD run.
# No row of this table is sampled.

# %% tags=["hide-input"]
controlled = find_rows(short, dataset="cifar10", level=83)
control = find_rows(controlled, method="RLM(F)", inference="OPT-long")
points = controlled[controlled["seed"].isin(control["seed"])].query(
    "inference == 'OPT'"
)
networks = {
    "one random mask": find_rows(points, method="RLM(F)", chains=1),
    "five random masks": find_rows(points, method="RLM(F)", chains=5),
    "one random mask, for longer": control,
    "the pruned mask": find_rows(points, method="IPR"),
}
means = pd.concat(networks, names=["SGD in"]).groupby(level=0, sort=False)
means = means[["train_epochs", "nll", "accuracy"]].mean()
table = {
    "epochs in all": means["train_epochs"].astype(int),
    "NLL": means["nll"],
    "accuracy": means["accuracy"].map("{:.1%}".format),
}
viz.show_table(pd.DataFrame(table), f"At 83%. {viz.source_of(control)}", digits=3)

# %% tags=["remove-input"]
brief, pooled, longer, found = means["nll"]
viz.say(f"""
**Mostly more training.** The longer run closes {(brief - longer) / (brief - found):.0%} of the gap in NLL between one random mask and the pruned one, and is a
better use of the epochs than five brief runs. Pruning is still ahead. This is one seed, and it does not tell how five masks would do if each trained for so long.
""")

# %% [markdown]
# ## Recorded: the cost of training (Table 2)
#
# An ensemble is charged for every run that it needs, so RLM(IP) and RLM(IPR) pay for their pruning. *Compute* is the
# time on one core. *Wall clock* is the time if every chain has a core of its own. Seconds are means over seeds that ran on
# shared machines, not all alike, so read them as rough; epochs are exact.

# %% tags=["hide-input"]
papers_seconds = {
    ("IPR", 1, 83): 19_244,
    ("IPR", 1, 89): 22_866,
    ("IPR", 1, 95): 30_111,
}
papers_seconds |= {
    ("RLM(F)", n, level): s
    for n, s in {1: 2_943, 5: 12_452, 10: 24_338}.items()
    for level in (83, 89, 95)
}
names = {
    "train_epochs": "epochs",
    "train_seconds": "compute (s)",
    "wall_seconds": "wall clock (s)",
}


def show_costs(table: pd.DataFrame) -> None:
    rows = table[table["temperature"] == table["temperature"].max()]
    rows = rows[
        rows["method"].isin(["Full", "IPR", "RLM(F)"])
        | (rows["chains"] == rows["chains"].max())
    ]
    level = (100 * rows["sparsity"]).astype(int).rename("level")
    costs = rows.groupby(["method", "chains", level])[["sparsity", *names]].mean()
    costs["the paper's, CIFAR-10 (s)"] = costs.index.map(papers_seconds)
    costs["sparsity"] = costs["sparsity"].map("{:.1%}".format)
    viz.show_table(
        costs.droplevel("level").rename(columns=names), viz.source_of(rows), digits=0
    )


show_costs(recorded)
pruned, free = (
    partial(viz.mean_of, recorded, method=m, chains=n, rounds=10)
    for m, n in (("IPR", 1), ("RLM(F)", 10))
)
viz.say(f"""
The paper's seconds are for another model and machine, so compare only their proportions. At 89%, ten RLM(F) chains
need {free("train_epochs"):,.0f} epochs and IPR {pruned("train_epochs"):,.0f}. But with sparse kernels a random mask is
cheap from its first epoch, while pruning must start dense: {free("train_seconds"):.0f} s against
{pruned("train_seconds"):.0f} s. With ten cores the random chains take {free("wall_seconds"):.0f} s, and pruning no
less than before.
""")

# %% tags=["hide-input"]
show_costs(largest_profile(cifar, "cifar10"))

full = get_profile("paper", "cifar10")
trainings = (
    full.rounds[1] + 2
)  # the dense one, each round's, and the one before the chain
epochs_pruned = trainings * full.sgd.epochs + full.sghmc.epochs
epochs_free = 10 * (full.sgd.epochs + full.sghmc.burn_in) + full.sghmc.samples
viz.say(f"""
The paper's own table is for CIFAR-10, and its claim that ten random chains cost about as much as IPR at 89% can be
checked by counting. Its schedule gives {epochs_free:,} epochs against {epochs_pruned:,}, a ratio of
{epochs_free / epochs_pruned:.2f}; its seconds have {papers_seconds["RLM(F)", 10, 89] / papers_seconds["IPR", 1, 89]:.2f}.
""")

# %% [markdown]
# ## What we learned
#
# - At the paper's prior, ten free masks beat one pruned mask at 83% if the chains are cold, and lose to it if they are not.
# - At 95%, pruning wins either way. So it does at 83% in a briefly trained ResNet20, where equal training takes away most of its lead over one random mask.
# - On Fashion-MNIST, random masks save little compute at 83%, and most of it at 95%. Unlike rounds of pruning, they can train side by side.
#
# ## Exercises
#
# 1. The comparison changes two things at once: the masks, and the number of chains. How would you separate them?
#    The [chapter on budgets](budget.ipynb) does.
# 2. Set `levels = [2]`, `methods = ["RLM(F)"]` and `chain_counts = [1, 2, 10]`, and read `results`. How much of the gain does the second chain bring?
# 3. Set `levels = [2, 3]`, which are 59% and 74% at the `quick` profile. Does the gap to IPR narrow? Which random masks catch up?
