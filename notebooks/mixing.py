# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Experiment 3: does sparsity change how chains mix?
#
# *A sparse network is harder to optimize, but has far fewer dimensions to explore. Which wins?*
#
# Neither, by much. The sampler's temperature matters more than the sparsity does.
#
# A chain *mixes* well if it forgets quickly where it has been. We look at that in four ways.
#
# | measure | what it asks | good is |
# |---|---|---|
# | iNLL trace | Has the test NLL of the current weights settled? | flat after burn-in |
# | autocorrelation (ACF) | How alike are iNLLs some epochs apart? | near 0 beyond lag 0 |
# | effective sample size (ESS) | How many independent draws are the samples worth? | near their number |
# | R-hat | Do different chains, and halves of one, agree? | near 1 |
#
# The paper finds chains stationary within 50 epochs, and an ESS that does not fall with sparsity and differs
# little between masks (its Figures 3 and 8–10, and Tables 3 and 5).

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

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.scorecard.verdicts import judge
from bdlsparse.study import (
    CIFAR,
    Study,
    as_list,
    as_number,
    check_parameters,
    default_profile,
    get_profile,
    offer,
    on_record,
)
from bdlsparse.study.lookup import cifar_on_record
from bdlsparse.study.mixing import mixing_row, trace_row

viz.use_style()

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "smoke", "quick", "paper"; for CIFAR "reduced", "short"
seed = 0
temperatures = None  # such as [1, "1/N"]; by default the profile's
repeats = None  # chains in one mask for the pooled ESS; by default the profile's
methods = ["IPR", "RLM(IPR)", "RLM(F)", "RGM"]
levels = None  # sparsities, as rounds of pruning; by default the profile's upper two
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
levels = as_list(levels, default=study.profile.rounds[1:])
repeats = int(as_number(study.profile.repeats if repeats is None else repeats))
methods = as_list(methods)
study

# %% [markdown]
# ## Live: run it
#
# Weights can be compared across chains only within one mask. So the pooled chains share a mask and an SGD
# start. `repeat` changes only their batches and noise, where `draw` would pick another mask and start.

# %%
starts = [study.sgd("Full")]
starts += [study.sgd(method, rounds) for method in methods for rounds in levels]
groups = [
    [study.sghmc(start, T, repeat=repeat) for repeat in range(repeats)]
    for start in starts
    for T in temperatures
]
study.compute(groups)

# %% tags=["hide-input"]
groups = [group for group in groups if not any(map(study.diverged, group))]
traces = pd.DataFrame([trace_row(study, group[0]) for group in groups])
offer("traces", traces)
viz.plot_traces(traces[traces["rounds"].isin([0, *levels[:1]])])

# %% [markdown]
# These are the dense chain and the chains at the first level, by default 89% sparsity. A trace that still falls after the dotted line has
# not finished burning in, and such a trend shows in the second panel as an autocorrelation that fades slowly.
#
# The paper does not say of *what* it takes the ESS. We take it of two things: the active weights, and the
# probability that each test case gives to its true class. For 100 of each, in the first chain:

# %%
chain, some = study.chain(groups[0][0]), study.data.test.select(slice(100))
probs = bs.Ensemble(chain).predict_samples(some.x)  # samples × cases × classes
draws = {
    "weights": chain.values[:, :100],
    "predictions": probs[:, range(len(some)), some.y],
}
{of: round(bs.ess(each[None]).nanmedian().item(), 1) for of, each in draws.items()}

# %% [markdown]
# The table does that for all chains, with the median over 500 quantities that are drawn at random. Our estimates work on ranks
# ([Vehtari et al., 2021](../book/bibliography.md)): the plain ESS is about the middle of a distribution, and the *tail* ESS about its 5% and 95% quantiles.
# The paper's measure, the mean over all quantities of the estimate in the Pyro library, stands beside them.

# %% tags=["hide-input"]
mixing = pd.DataFrame(
    [
        mixing_row(study, group[:count])
        for count in sorted({1, repeats})
        for group in groups
    ]
)
offer("mixing", mixing)


def show_mixing(table: pd.DataFrame, chains: int, title: str = "") -> None:
    for _, rows in table[table["chains"] == chains].groupby("dataset"):
        rows = rows.assign(
            T=viz.temperature_labels(rows).str[4:],
            level=rows["sparsity"].map("{:.1%}".format),
        )
        kinds = {
            "bulk_ess": "ESS",
            "rank_rhat": "R-hat",
            "tail_ess": "tail ESS",
            "ess": "Pyro's ESS",
        }
        columns = {
            f"{kind}_{of}": f"{label} of {of}"
            for kind, label in kinds.items()
            for of in ("weights", "predictions")
        } | {"kinetic_temperature": "kinetic T"}
        means = (
            rows.groupby(["T", "level", "method"])[rows.columns.intersection(columns)]
            .mean()
            .reindex(columns=list(columns))
            .dropna(axis="columns", how="all")
            .rename(columns=columns)
        )
        viz.show_table(
            means,
            f"{title}{viz.source_of(rows)}; {chains} chain{'s' * (chains > 1)} in each mask",
        )


show_mixing(mixing, chains=repeats)

# %% [markdown]
# The two columns to compare are *ESS of weights* and *ESS of predictions*. On short chains Pyro gives a few quantities a huge or even negative ESS, which can drag the mean with them, so no
# verdict rests on it. The *kinetic temperature* is
# $\text{mean}(r^2)\, N / \ell$ for momenta $r$ and the rate $\ell$: a thermometer for the chain. With exact gradients and small steps it reads
# $T / (1 - \eta/2)$ at friction $\eta$: 1.05 $T$ on Fashion-MNIST, and 1.33 $T$ on CIFAR. Only what exceeds that is extra heat.

# %% [markdown] tags=["recorded"]
# ## Recorded: the traces
#
# ### At 89% (the paper's Figures 3 and 8)

# %% tags=["hide-input"]
every_trace = on_record("traces", having="rounds > 0")
every_ess = on_record("mixing", having="rounds > 0")
recorded_traces = every_trace.query("dataset == 'fmnist'")
recorded = every_ess.query(
    "dataset == 'fmnist' and (chains > 1 or bulk_ess_weights > 0)"
)
viz.plot_traces(
    recorded_traces.query("rounds in [0, 10]"),
    title="The paper's Figures 3 (iNLL) and 8 (autocorrelation)",
)


# %% tags=["hide-input"]
def mean_inll(first: int, last: int, **wanted: object) -> float:
    means = [
        sum(series[first:last]) / (last - first) for series in recorded_traces["inll"]
    ]
    return viz.mean_of(recorded_traces.assign(stretch=means), "stretch", **wanted)


shown = [{"method": "Full"}]
shown += [{"method": m, "rounds": 10} for m in ("IPR", "RLM(IPR)", "RLM(F)", "RGM")]
drift = max(
    abs(mean_inll(75, 100, T=T, **c) / mean_inll(50, 75, T=T, **c) - 1)
    for c in shown
    for T in (1, "1/N")
)
viz.say(f"""
After the dotted line the traces are close to level: between the two halves of the samples, the mean iNLL of
these dense and 89% chains, averaged over the seeds, changes by at most {drift:.1%}. The random masks are still improving during burn-in, which suggests that SGD had not
finished with them. Most of the autocorrelation is gone after an epoch or two; the later wiggles are
the noise of an estimate from 50 samples.
""")

# %% [markdown]
# ### At 83%
#
# The paper shows none at the level of its headline. Here they are, for one seed.

# %% tags=["hide-input"]
at_83 = recorded_traces.query("rounds == 8")
viz.plot_traces(at_83)
drift = max(abs(sum(series[75:]) / sum(series[50:75]) - 1) for series in at_83["inll"])
viz.say(
    f"Between the two halves of the samples, no chain's mean iNLL changes by more than {drift:.1%}."
)

# %% [markdown]
# ### At 95% (Figure 9)
#
# At 95% the gap between IPR and the random masks is plain, and the random masks take longer to settle. Pick a
# chain below, and drag the burn-in to zero: a trend that is left in the samples shows up as autocorrelation.

# %% tags=["hide-input"]
viz.plot_traces(
    recorded_traces.query("rounds in [0, 14]"), title="The paper's Figure 9"
)

# %% tags=["hide-input"]
viz.ChainExplorer(every_trace, method="RGM", sparsity=95.6)

# %% [markdown]
# ## Recorded: effective sample size (Table 5)

# %% tags=["hide-input"]
show_mixing(recorded, chains=1)

ess = partial(viz.mean_of, recorded, method="IPR", rounds=14)
weights, predictions = (
    partial(ess, f"bulk_ess_{of}") for of in ("weights", "predictions")
)
dense = predictions(method="Full", rounds=0)
sparse = recorded.query("chains == 1 and temperature == 1 and rounds > 0")
sparse = sparse.groupby(["method", "rounds"])["bulk_ess_predictions"].mean()
correction = 1 - get_profile("paper", "fmnist").sghmc.friction / 2
hot, cold = (ess("kinetic_temperature", T=T) * correction for T in (1, "1/N"))
viz.say(f"""
**It matters what the ESS is of.** At T = 1, IPR's 50 samples at 95% are worth {weights():.0f} independent draws of
the weights, but {predictions():.0f} of the predictions. R-hat agrees: the weights are far from converged
({ess("rank_rhat_weights"):.2f}), and the function that they compute is nearer ({ess("rank_rhat_predictions"):.2f}). For one
such chain the mask hardly matters: the sparse chains' predictions have an ESS of {sparse.min():.0f} to {sparse.max():.0f}, and the dense one's {dense:.0f}.

**A high ESS need not mean that a chain explores.** At T = 1/N the same chain's predictions have an ESS of
{predictions(T="1/N"):.0f}, while that of its weights falls to {weights(T="1/N"):.1f}. The ESS says how soon a chain forgets, and not
[how much of the posterior it covers](posterior.ipynb). By Pyro's estimator, the paper's Table 3 has 37.8 to 42.1 on CIFAR-10.

**The chain is hotter than it is told to be.** Corrected for the friction, its kinetic temperature is {hot:.2f} where T = 1. The
cold chain, whose noise is almost all from its batches, reads {cold:.2f}, which is about that excess.
""")

# %% tags=["hide-input"]
papers = pd.DataFrame(
    {
        "0%": [3.20, None, None, None],
        "89%": [4.61, 2.69, 3.05, 3.12],
        "95%": [5.78, 2.75, 3.67, 3.59],
    },
    pd.Index(["Full, then IPR", "RLM(IPR)", "RLM(F)", "RGM"], name="method"),
)
viz.show_table(
    papers, "The paper's Table 5: mean ESS of five chains in one mask, on Fashion-MNIST"
)
show_mixing(recorded, chains=5, title="Our version of Table 5. ")

five = recorded.query("dataset == 'fmnist' and chains == 5 and temperature == 1")
pooled = partial(viz.mean_of, five, "ess_weights", chains=5)
viz.say(f"""
**Five chains do not agree on the weights.** These rows have Pyro's estimates alone, as the paper's table does. At T = 1 the
250 samples are worth only {five["ess_weights"].min():.0f} to
{five["ess_weights"].max():.0f} independent draws of a weight, and R-hat is at least {five["rhat_weights"].min():.1f}.
As in the paper, IPR at 95% has the most, here {pooled(method="IPR", rounds=14):.1f} against the dense chains'
{pooled(method="Full"):.1f}. All our values are above the paper's. Our chains share their SGD start; we have
not tried chains from different starts.
""")

# %% [markdown]
# ## Recorded: ResNet20 on CIFAR
#
# The traces at each sparsity on record, the lowest first. Here the rate falls along a cosine, so a
# chain keeps changing until it freezes at its end. Ten samples give only a rough ESS, and Pyro's mean is wild.

# %% tags=["hide-input"]
cifar = cifar_on_record("traces")
viz.say_scale(cifar)


def plot_levels(dataset: str, title: str) -> None:
    own = cifar[cifar["dataset"] == dataset]
    for _, rows in own.groupby("profile"):
        for rounds, sparse in rows.query("rounds > 0").groupby("rounds"):
            level = f"{title}: {sparse['sparsity'].iloc[0]:.1%} sparse"
            viz.plot_traces(rows[rows["rounds"].isin([0, rounds])], title=level)


plot_levels("cifar10", "The paper's Figures 3, 8 and 9")

# %% [markdown]
# ### CIFAR-100 (Figure 10)

# %% tags=["hide-input"]
plot_levels("cifar100", "The paper's Figure 10")

# %% [markdown]
# ### The ESS on CIFAR-10 (Table 3)

# %% tags=["hide-input"]
show_mixing(
    every_ess.query("dataset == 'cifar10'"),
    chains=1,
    title="Our version of the paper's Table 3. ",
)
viz.show_verdicts(judge(claims=(12, 13), datasets=CIFAR))

# %% [markdown]
# ## What we learned
#
# - On Fashion-MNIST, fifty epochs of burn-in are about enough for the test NLL to settle, and far too few for the weights to mix.
# - The temperature changes the ESS of predictions more than the sparsity does.
# - An ESS means little until you know what it is of.
#
# ## Exercises
#
# 1. Plot one weight, `chain.values[:, 0]`, against the sample's number. Does it look stationary?
# 2. Take a longer chain: `v = study.chain(study.sghmc(starts[0], samples=40)).values[None, :, :500]`. Compare `bs.ess(v).nanmedian()`
#    with that of `v[:, ::2]`, every second sample. Why is so little lost?
# 3. Start five dense chains from different SGD runs (`draw=`). Why is the R-hat of their weights meaningless?
