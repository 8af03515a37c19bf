# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The best posterior for a budget
#
# *With so many megabytes, or so many microseconds, is a sparse posterior the best thing to buy?*
#
# The paper compares sparse ensembles with each other, and with a dense one that is six to twenty times their size. A
# practitioner has other ways to be small:
#
# | alternative | what it tests |
# |---|---|
# | a **Narrow** dense MLP with as many parameters | whether the sparsity matters, or only the size |
# | fewer dense samples | whether many poor samples beat a few good ones |
# | the ten SGD starting points, with no sampling | whether SGHMC adds anything to an ensemble |
# | ten chains in one IPR mask | whether the gain is from more chains, or from more masks |
#
# Then we take up the paper's open question, masks that cost less than iterative pruning. Nothing here is tuned:
# every contestant has the paper's settings, and every one that we ran is shown.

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
            "bdlsparse is not installed, and is not on PyPI. Set REPOSITORY above to its git address, or build "
            "a wheel in a checkout (pip wheel --no-deps .) and upload it beside this notebook. Then run this again."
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
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.benchmarks import baselines
from bdlsparse.benchmarks.timing import race
from bdlsparse.scorecard.evidence import at_temperature
from bdlsparse.scorecard.intervals import Quantity
from bdlsparse.study import (
    Run,
    Study,
    as_list,
    check_parameters,
    default_profile,
    offer,
    on_record,
)

viz.use_style()

# %% tags=["parameters"]
profile = default_profile()  # "smoke", "quick" (the default) or "paper"
seed = 0
temperatures = None  # such as [1, "1/N"]; by default the profile's
lr = None  # the chains' learning rate; by default the profile's
prior_precision = None  # likewise
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once; by default as many as the machine has room for
scheduler = None  # the address of a Dask scheduler

# %% tags=["hide-input"]
check_parameters()
study = Study(
    "fmnist",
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

# %% [markdown]
# ## Live: the contestants
#
# The cheaper masks are:
#
# - **ER**: random, with Erdős–Rényi rates {cite}`mocanu2018scalable`. A layer keeps weights in proportion to its
#   inputs *plus* its outputs, so small layers stay denser. It needs no training.
# - **One-shot**: the trained dense network, pruned by magnitude in one step and trained on.
# - **RLM+IP**: the paper's own suggestion. Train in a random mask at 83%, and prune that further.
#
# The ten chains in one IPR mask are at 83%, where the paper's headline is. They share their SGD start, and differ in
# their batches and noise.

# %%
temperatures = as_list(temperatures, default=study.profile.temperatures)
levels, budget = study.profile.rounds, study.profile.sghmc.samples
dense, dense_counts = study.sgd("Full"), sorted({1, 2, 3, 5, 8, 10, budget})

singles = [
    study.sgd(method, rounds)
    for method in ("IPR", "RLM(F)", "Narrow", "ER", "One-shot")
    for rounds in levels
]
singles += [study.sgd("RLM+IP", rounds) for rounds in levels[1:]]
tens = [
    [study.sgd("RLM(F)", rounds, draw=draw) for draw in range(10)] for rounds in levels
]

pools = [[dense], *tens]
for temperature in temperatures:
    short = partial(study.sghmc, temperature=temperature, samples=budget // 10)
    pools += [
        [study.sghmc(dense, temperature, samples=count)] for count in dense_counts
    ]
    pools += [[study.sghmc(start, temperature)] for start in singles]
    pools += [[short(start) for start in starts] for starts in tens]
    pools.append(
        [short(study.sgd("IPR", levels[0]), repeat=repeat) for repeat in range(10)]
    )

results = study.evaluate(pools)
results["starts"] = [
    len({run.parent if run.inference == "SGHMC" else run for run in runs})
    for runs in pools
]
assert results["nll"].notna().all()

# %% [markdown]
# For the prediction time, all take turns on one core, against one dense network. Each uses the fastest path that we
# know from the [chapter on cost](cost.ipynb): our kernels if it has a mask, and stacked NumPy if it has none.

# %%
images = study.data.test.x[:2_048]


def prediction_by(runs: list[Run]) -> Callable:
    ensemble = study.ensemble(runs)
    predict = (
        ensemble.predict
        if ensemble.chains[0].mask
        else baselines.dense_mlp(ensemble, "numpy")
    )
    return partial(predict, images)


one_network, *others = (
    ((str(index), "", 0), prediction_by(runs)) for index, runs in enumerate(pools)
)
turns = 3 if study.profile.name == "paper" else 1
results["relative_time"] = (
    1 / race("prediction", dict([one_network]), dict(others), rounds=turns)["speed_up"]
)
offer("budget", results)

ONE_CHAIN = "chains == 1 and method in ['Full', 'IPR', 'RLM(F)', 'Narrow']"
viz.plot_against_cost(results.query(ONE_CHAIN))

# %% [markdown]
# Down and to the left is better. The black line is the dense chain, cut short after more and more samples. The others
# run from 95% sparsity on the left to 83% on the right. In the short live run nothing has converged, which favours
# whatever has trained longest.
#
# ## Live: half the bytes
#
# The figures count memory. On disk, any contestant can have its weights rounded to float16. Here is what that does
# to the sparsest IPR chain.

# %%
posterior = study.ensemble(study.sghmc(study.sgd("IPR", levels[-1]), temperatures[0]))
test, files = study.data.test, {}
with tempfile.TemporaryDirectory() as folder:
    for precision in ("float32", "float16"):
        path = Path(folder, precision)
        posterior.save(path, precision=precision)
        nll = bs.nll(bs.Ensemble.load(path).predict(test.x), test.y)
        files[precision] = {"kB": round(path.stat().st_size / 1e3), "NLL": nll}

viz.show_table(
    pd.DataFrame.from_dict(files, orient="index").rename_axis("saved as"),
    viz.source_of(results),
    digits=6,
)

# %% [markdown] tags=["recorded"]
# ## Recorded: a narrower network, or fewer samples

# %% tags=["hide-input"]
recorded = on_record("budget")
viz.plot_against_cost(recorded.query(ONE_CHAIN))


def rows_of(
    method: str,
    rounds: int = 0,
    chains: int = 1,
    inference: str = "SGHMC",
    samples: int = 50,
) -> pd.DataFrame:
    wanted = {
        "method": method,
        "rounds": rounds,
        "chains": chains,
        "inference": inference,
    }
    wanted["samples"] = chains if inference == "OPT" else samples
    return recorded[(recorded[list(wanted)] == pd.Series(wanted)).all(axis=1)]


def mean(rows: pd.DataFrame, T: float | str = 1, column: str = "nll") -> float:
    return at_temperature(rows, T)[column].mean()


def compare(contestants: dict[str, pd.DataFrame], caption: str) -> None:
    """Each one's costs, and its NLL as a paired ratio to the first one's."""
    table, first = {}, next(iter(contestants.values()))
    for name, rows in contestants.items():
        table[name] = {
            "MB": mean(rows, column="bytes") / 1e6,
            "time": mean(rows, column="relative_time"),
        }
        table[name]["training (s)"] = f"{mean(rows, column='train_seconds'):.0f}"
        for T in (1, "1/N"):
            own, other = (
                Quantity.of(at_temperature(each, T), "nll") for each in (rows, first)
            )
            ratio = (own / other).interval()
            spread = f" ({ratio.low:.2f}–{ratio.high:.2f})" * (ratio.seeds > 1)
            table[name][f"NLL, T = {T}"] = (
                f"{mean(rows, T):.3f}"
                + f": {ratio.estimate:.2f}×{spread}" * (rows is not first)
            )
    viz.show_table(
        pd.DataFrame(table).T.rename_axis("contestant"),
        f"{caption} {viz.source_of(recorded)}.",
        digits=1,
    )


def most_dense_samples(rival: pd.DataFrame, cost: str) -> int:
    """How many dense samples cost no more than `rival`."""
    costs = (
        recorded.query("method == 'Full' and inference == 'SGHMC'")
        .groupby("samples")[cost]
        .mean()
    )
    return costs.index[costs <= rival[cost].mean()].max()


network = rows_of("Full", inference="OPT")
for rounds, level in ((8, "83%"), (14, "95%")):
    pruned = rows_of("IPR", rounds)
    by_bytes, by_time = (
        most_dense_samples(pruned, cost) for cost in ("bytes", "relative_time")
    )
    rivals = {
        "IPR": pruned,
        "RLM(F)": rows_of("RLM(F)", rounds),
        "Narrow": rows_of("Narrow", rounds),
    }
    rivals[f"{by_bytes} dense samples (equal bytes)"] = rows_of(
        "Full", samples=by_bytes
    )
    rivals[f"{by_time} dense samples (equal time)"] = rows_of("Full", samples=by_time)
    compare(
        rivals | {"one dense network": network},
        f"What the budget of one chain at {level} buys.",
    )

# %% tags=["remove-input"]
BOTH = (1, "1/N")
assert all(
    mean(rows_of("Narrow", r), T) < 1.01 * mean(rows_of("RLM(F)", r), T)
    for r in (8, 10, 14)
    for T in BOTH
)
assert all(
    mean(rows_of("IPR", 14), T) < 0.9 * mean(rows_of("Narrow", 14), T) for T in BOTH
)
assert mean(rows_of("Full", samples=8), "1/N") < mean(rows_of("IPR", 8), "1/N")
assert mean(rows_of("Full", samples=8)) > mean(rows_of("IPR", 8))
assert mean(network) < 1.01 * min(
    mean(rows_of("IPR", r), T) for r in (8, 10, 14) for T in BOTH
)
viz.say(f"""
In the tables, *time* is for prediction, in units of one dense network; training times are rough. A ratio below 1 beats the first row.
{"Brackets are the scorecard's paired 95% intervals." if recorded["seed"].nunique() > 1 else "With one seed there is no interval, so do not lean on a percent or two."}

**A uniform random mask is no better than a narrow network.** At 83% and T = 1, Narrow scores
{mean(rows_of("Narrow", 8)):.3f} and RLM(F) {mean(rows_of("RLM(F)", 8)):.3f}, and Narrow needs no special kernels. A *pruned*
mask is another matter: at 95%, IPR has {mean(rows_of("IPR", 14)):.3f} against Narrow's {mean(rows_of("Narrow", 14)):.3f}.

**Few dense samples win if the chain is cold.** Eight of them score {mean(rows_of("Full", samples=8), "1/N"):.3f}, against
{mean(rows_of("IPR", 8), "1/N"):.3f} for fifty IPR samples of that size. At T = 1
the order is reversed. And the lone cross on the left, one dense SGD network at {mean(network):.3f}, is as good as any
sparse chain here, and the cheapest of all.
""")

# %% [markdown]
# ## Recorded: more chains, more masks, or no sampling at all

# %% tags=["hide-input"]
viz.plot_against_cost(recorded.query("chains == 10 or method in ['IPR', 'RLM(F)']"))
ten_masks, ten_starts = rows_of("RLM(F)", 8, 10), rows_of("RLM(F)", 8, 10, "OPT")
one_mask, one_chain = rows_of("IPR", 8, 10), rows_of("IPR", 8)
compare(
    {
        "10 RLM(F) chains": ten_masks,
        "their 10 SGD starts": ten_starts,
        "10 chains in one IPR mask": one_mask,
    }
    | {"1 IPR chain": one_chain},
    "At 83%.",
)

# %% tags=["remove-input"]
assert abs(mean(ten_masks) / mean(ten_starts) - 1) < 0.02
assert mean(ten_masks, "1/N") < 0.95 * mean(ten_starts)
assert mean(one_mask) < 0.98 * mean(one_chain)
assert abs(mean(one_mask, "1/N") / mean(one_chain, "1/N") - 1) < 0.02
assert mean(one_mask) < mean(network)
viz.say(f"""
**At 83% and T = 1, sampling adds nothing to the plain ensemble.** The ten SGD starts score {mean(ten_starts):.3f}, and the fifty
samples drawn from them {mean(ten_masks):.3f}, for three times the memory. Cold chains do improve on them, to
{mean(ten_masks, "1/N"):.3f}. A cold chain is close to SGD at a constant rate, so that may be only longer training.

**In one mask, more chains help only at T = 1.** Ten chains in the IPR mask (the lone blue dot) score {mean(one_mask):.3f} against a single
one's {mean(one_chain):.3f}, and so pass the dense network. Cold, they gain nothing:
{mean(one_mask, "1/N"):.3f} against {mean(one_chain, "1/N"):.3f}. So at T = 1 the best use of ten
chains is to put them all in the pruned mask. Why ten random masks win when cold, these runs cannot say: they differ from the
ten in one mask in their masks, their starting weights and their training alike.
""")

# %% [markdown]
# ## Recorded: cheaper masks

# %% tags=["hide-input"]
masks = ["IPR", "One-shot", "RLM+IP", "ER", "RLM(F)"]
viz.plot_against_sparsity(
    recorded[recorded["method"].isin(masks) & (recorded["chains"] == 1)], ["nll"]
)
compare({method: rows_of(method, 14) for method in masks}, "One chain at 95%.")

# %% tags=["remove-input"]
assert all(
    mean(rows_of("ER", r), T) < mean(rows_of("RLM(F)", r), T)
    for r in (8, 10, 14)
    for T in BOTH
)
assert all(
    mean(rows_of("One-shot", r), T) < 1.02 * mean(rows_of("IPR", r), T)
    for r in (8, 10)
    for T in BOTH
)
assert (
    mean(rows_of("IPR", 14))
    < mean(rows_of("RLM+IP", 14))
    < mean(rows_of("One-shot", 14))
)
further, share = rows_of("RLM+IP", 14), partial(mean, column="train_seconds")
viz.say(f"""
**Erdős–Rényi rates are a free gain** over uniform ones, at every level: at 95% and T = 1, {mean(rows_of("ER", 14)):.3f}
against {mean(rows_of("RLM(F)", 14)):.3f}. **One shot is enough up to 89%**, where it has
{mean(rows_of("One-shot", 10)):.3f} to IPR's {mean(rows_of("IPR", 10)):.3f}; at 95% it falls behind. **There the paper's
suggestion works.** Pruning a random mask further reaches {mean(further):.3f}, close to IPR's
{mean(rows_of("IPR", 14)):.3f}, for {share(further) / share(rows_of("IPR", 14)):.0%} of its training time and without ever
training a dense network.
""")

# %% [markdown]
# ## What we recommend
#
# For a problem like this one, in this order:
#
# 1. **If you need only good probabilities on familiar data, train one dense network.** It is the cheapest, and little
#    beats it.
# 2. **If you need a posterior,** for instance [to catch foreign inputs](uncertainty.ipynb), prune in one shot to 80–90%
#    and sample at T = 1. Split the samples over several chains if you can.
# 3. **Beyond 90%,** prune in steps, and start from a random mask to save time.
# 4. **If you cannot prune,** take Erdős–Rényi rates or a narrow network, not uniform rates.
#
# This advice comes from test scores on one data set, so it is a list of things to try. Make the choice itself on held-out
# data of your own, as the [next chapter](your_data.ipynb) does.
#
# ## Exercises
#
# 1. Pool ten Narrow chains, as we pooled ten RLM(F) chains. Does the paper's headline need sparsity at all?
# 2. Our few dense samples are consecutive. Take every sixth instead, with `chain.sample(i)`. How much does that gain?
