# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A posterior for the price of one network
#
# *Can a sparse posterior beat one dense network, in no more bytes, no more training and no more time per prediction?*
#
# That is the paper's promise, and its own recipe does not keep it: pruning trains the network many times over, and fifty
# samples outweigh one network even at 95% sparsity. So we change the recipe, and race it against everything else that
# the same budget buys. On Fashion-MNIST it wins, with five sparse networks whose masks regrow. But they do as well without the sampling, and
# recalibrating the dense network nearly closes the gap.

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
import math
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.benchmarks import baselines
from bdlsparse.benchmarks.timing import race
from bdlsparse.common.checks import check_choice
from bdlsparse.common.stopwatch import Stopwatch
from bdlsparse.data.digits import digits_like
from bdlsparse.samplers import SGDSettings
from bdlsparse.scorecard.evidence import at_temperature
from bdlsparse.scorecard.intervals import Interval, Quantity
from bdlsparse.study import (
    Run,
    Study,
    as_list,
    check_parameters,
    default_profile,
    offer,
    on_record,
    recorded_table,
)
from bdlsparse.study.execution.worker import reproducibly
from bdlsparse.study.runs import in_words
from bdlsparse.study.scores import best_exponent, score, sharpened

viz.use_style()

# %% tags=["parameters"]
profile = default_profile()  # "smoke", "quick" (the default) or "paper"
seed = 0
parts = ["race", "survey"]
temperatures = None  # of the survey, such as [1, "1/N"]; by default the profile's
lr = None  # the learning rate of the survey's chains; by default the profile's
prior_precision = None  # likewise
data_dir = None  # where the data set is, or is downloaded to
cifar_dir = None  # likewise, for the part "cifar10"
cache_dir = None  # where finished runs are kept
workers = None  # runs at once; by default as many as the machine has room for
scheduler = None  # the address of a Dask scheduler

# %% tags=["hide-input"]
check_parameters()
parts = as_list(parts)
for part in parts:
    check_choice("part", part, ["race", "cifar10", "survey"])
machine = {"cache_dir": cache_dir, "workers": workers, "scheduler": scheduler}
new_study = partial(
    Study,
    "fmnist",
    profile,
    data_dir=data_dir,
    lr=lr,
    prior_precision=prior_precision,
    **machine,
)
study = new_study(seed)
study

# %% [markdown]
# ## Live: the race
#
# The new recipe differs from the paper's in three ways:
#
# - **Masks that regrow.** SET ([Mocanu et al., 2018](../book/bibliography.md)) starts from a random mask. After each epoch it drops the smallest weights
#   and grows as many at random. No dense network is ever trained.
# - **Five short chains**, each in its own mask at 93% sparsity, with two samples from each.
# - **Settings of its own**, chosen on held-out images.
#
# Its rivals are one dense network, a deep ensemble of *Narrow* networks, which are dense but have as few weights as a sparse one, and the five sparse networks without any sampling.
# The dense network sets the budget, and the others are sized to fit it. We chose the sparse team's shape, among five levels from 83%
# to 96%, in trials on the same held-out images.

# %%
usual = study.profile.sgd
TEAMS = {  # method, sparsity, members, epochs
    "dense": ("Full", 0, 1, usual.epochs // 2),
    "narrow ensemble": ("Narrow", 0.83, 5, usual.epochs // 2),
    "sparse ensemble": ("SET", 0.93, 5, usual.epochs * 2 // 3),
}
BRIEF_CHAIN = {"burn_in": 2, "samples": 2}


# %% tags=["hide-input"]
def networks(study: Study, team: str, sgd: SGDSettings) -> list[Run]:
    method, sparsity, members, _ = TEAMS[team]
    rounds = round(math.log(1 - sparsity, 1 - study.profile.fraction))
    return [
        replace(study.sgd(method, rounds, draw=draw), settings=sgd)
        for draw in range(members)
    ]


def chains(study: Study, starts: list[Run], dials: dict) -> list[Run]:
    return [study.sghmc(start, **dials, **BRIEF_CHAIN) for start in starts]


# %% [markdown]
# Every team chooses among the same nine pairs of rate and weight decay, for a *one-cycle* schedule in which the rate rises and then falls to zero, and the dense network may also take the paper's longer
# schedule. The choices are made once, with seed 0, on a tenth of the training images that nobody trains on.


# %%
def candidates(team: str) -> list[SGDSettings]:
    return [usual] * (team == "dense") + [
        SGDSettings(
            epochs=TEAMS[team][-1], lr=rate, weight_decay=decay, schedule="one-cycle"
        )
        for rate, decay in product((0.05, 0.1, 0.2), (2e-4, 5e-4, 1e-3))
    ]


def best(options: list, runs_of: Callable) -> object:
    return options[tuning.evaluate(map(runs_of, options))["held_out_nll"].idxmin()]


# %% tags=["hide-input"]
if "race" in parts:
    tuning, racing = new_study(0, hold_out=0.1), new_study(seed, hold_out=0.1)
    tuning.compute(
        networks(tuning, team, sgd) for team in TEAMS for sgd in candidates(team)
    )
    chosen = {
        team: best(candidates(team), partial(networks, tuning, team)) for team in TEAMS
    }
    entrants = {team: networks(racing, team, sgd) for team, sgd in chosen.items()}
    starts = networks(tuning, "sparse ensemble", chosen["sparse ensemble"])
    for name, among in {"posterior": (0.25, 1), "posterior at T = 1": (1,)}.items():
        options = [
            {"temperature": T, "lr": rate, "prior_precision": prior}
            for T, rate, prior in product(among, (0.001, 0.004), (5, 15))
        ]
        dials = best(options, partial(chains, tuning, starts))
        entrants[name] = chains(racing, entrants["sparse ensemble"], dials)

# %% [markdown]
# The paper also suggests **distilling**: teaching one dense network to give the posterior's answers. That costs the posterior's
# training and its own.


# %%
def distilled(teacher: bs.Ensemble, x: torch.Tensor, epochs: int) -> bs.Ensemble:
    student, answers = bs.MLP200(seed=study.seed), teacher.predict(x)
    adam = torch.optim.Adam(student.parameters(), fused=True)
    order = torch.Generator().manual_seed(study.seed)
    batches = [
        batch
        for _ in range(epochs)
        for batch in torch.randperm(len(x), generator=order).split(256)
    ]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        adam, 3e-3, total_steps=len(batches) + 5
    )
    for batch in batches:
        adam.zero_grad()
        torch.nn.functional.cross_entropy(student(x[batch]), answers[batch]).backward()
        adam.step()
        schedule.step()
    return bs.Ensemble(bs.Chain.from_state_dicts(student, [student.state_dict()]))


# %% [markdown]
# Everyone is saved in float16, loaded again, and only then scored. The dense network also enters **recalibrated**, with its
# confidence scaled to fit the held-out images. For the prediction time all take turns on one core, each on the fastest path that
# we know from the [chapter on cost](cost.ipynb). The foreign images are the [digits](uncertainty.ipynb).

# %% tags=["hide-input"]
turns = 15 if study.profile.name == "paper" else 1


def paths_of(ensemble: bs.Ensemble) -> dict[str, Callable]:
    """The ways to predict that may be its fastest."""
    if ensemble.chains[0].mask:
        return {"kernels": ensemble.predict}
    if isinstance(ensemble.chains[0].architecture, bs.ResNet20):
        return {"folded": baselines.folded_resnet(ensemble)}
    return {
        library: baselines.dense_mlp(ensemble, library)
        for library in ("numpy", "torch")
    }


def shipped(ensemble: bs.Ensemble) -> tuple[bs.Ensemble, int]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "halved")
        bs.Ensemble(ensemble.chains).save(path, precision="float16")
        return bs.Ensemble.load(path), path.stat().st_size


def scores(ensemble: bs.Ensemble, test: bs.Split, exponent: float = 1) -> dict:
    home = sharpened(ensemble.predict(test.x), exponent)
    if test.x.shape[1] > 1:  # the digits are grey
        return score(home, test.y)
    abroad = sharpened(ensemble.predict(digits_like(test.x)), exponent)
    entropy = torch.special.entr(torch.cat([home, abroad])).sum(dim=1)
    is_foreign = [0] * len(home) + [1] * len(abroad)
    return score(home, test.y) | {"foreign_auroc": roc_auc_score(is_foreign, entropy)}


def entries(study: Study, entrants: dict[str, list[Run]]) -> tuple[dict, dict]:
    rows, ensembles = {}, {}
    for name, runs in entrants.items():
        ensembles[name] = study.ensemble(runs)
        steps = [step for run in runs for step in run.lineage()]
        rows[name] = study.describe(runs) | {
            "settings": " ".join(in_words(step.settings) for step in runs[0].lineage()),
            "samples": len(ensembles[name]),
            "train_seconds": sum(
                study.chain(step).trace["seconds"].sum() for step in steps
            ),
        }
    return rows, ensembles


def finish(study: Study, rows: dict, ensembles: dict, batch: int) -> pd.DataFrame:
    test, halved = study.data.test, {}
    for name, ensemble in ensembles.items():
        halved[name], size = shipped(ensemble)
        rows[name] |= scores(halved[name], test) | {"bytes": size}
        rows[name]["float32_nll"] = bs.nll(ensemble.predict(test.x), test.y)
    for column, x in {"image_time": test.x[:1], "batch_time": test.x[:batch]}.items():
        plain = {
            ("dense", path, 0): partial(predict, x)
            for path, predict in paths_of(halved["dense"]).items()
        }
        others = {
            (name, path, 0): partial(predict, x)
            for name in list(halved)[1:]
            for path, predict in paths_of(halved[name]).items()
        }
        times = race("prediction", plain, others, rounds=turns).groupby(
            "implementation"
        )
        for name, own in times:
            rows[name][column] = 1.0 if name == "dense" else 1 / own["speed_up"].max()
            rows[name]["predict_seconds"] = own["seconds"].min() / len(x)
    if study.held_out:
        exponent = best_exponent(
            halved["dense"].predict(study.held_out.x), study.held_out.y
        )
        rows["recalibrated"] = (
            rows["dense"]
            | scores(halved["dense"], test, exponent)
            | {"float32_nll": None}
        )
    table = pd.DataFrame(rows.values()).assign(variant=list(rows))
    offer("race", table)
    return table


if "race" in parts:
    rows, ensembles = entries(racing, entrants)
    with reproducibly(), Stopwatch(torch.device("cpu")) as watch:
        ensembles["distilled"] = distilled(
            ensembles["posterior"], racing.data.train.x, TEAMS["dense"][-1]
        )
    rows["distilled"] = rows["dense"] | {
        "train_seconds": rows["posterior"]["train_seconds"] + watch.seconds,
        "settings": f"Adam({TEAMS['dense'][-1]}, 0.003) from {rows['posterior']['settings']}",
        "lr": 0.003,
    }
    live = finish(racing, rows, ensembles, batch=2_048)

# %% tags=["hide-input"]
ORDER = [
    "dense",
    "recalibrated",
    "narrow ensemble",
    "sparse ensemble",
    "posterior",
    "posterior at T = 1",
    "distilled",
]


def gap(
    table: pd.DataFrame, name: str, other: str = "dense", column: str = "nll"
) -> Interval:
    one, another = (
        Quantity.of(table[table["variant"] == each], column) for each in (name, other)
    )
    return (one - another).interval()


def in_brackets(found: Interval) -> str:
    return f"{found.estimate:+.3f}" + f" ({found.low:+.3f} to {found.high:+.3f})" * (
        found.seeds > 1
    )


def show_race(table: pd.DataFrame) -> pd.DataFrame:
    means = table.groupby("variant").mean(numeric_only=True).filter(ORDER, axis="index")
    shown = {
        "NLL": means["nll"],
        "minus dense": [
            "",
            *(in_brackets(gap(table, name)) for name in means.index[1:]),
        ],
        "digits AUROC": means.get("foreign_auroc"),
        "kB": (means["bytes"] / 1e3).map("{:.0f}".format),
        "training": (means["train_seconds"] / means["train_seconds"]["dense"]).map(
            "{:.2f}×".format
        ),
        "a batch": means["batch_time"].map("{:.2f}×".format),
        "one image": means["image_time"].map("{:.2f}×".format),
    }
    viz.show_table(
        pd.DataFrame(shown).dropna(axis="columns").rename_axis("entrant"),
        f"Times are in units of the dense network's. {viz.source_of(table)}.",
        digits=3,
    )
    return means


if "race" in parts:
    show_race(live)

# %% [markdown]
# The `quick` profile cuts the epochs to a few, and its times are mostly set-up, so it need not pick [the real winner](#recorded-the-race).
#
# The same recipe in ResNet20 takes an hour of one core, so it runs only if you add `"cifar10"` to `parts`. Nothing is tuned there: it
# has the [short profile's](../book/manual/cifar.md) SGD, rate and prior.

# %% tags=["hide-input"]
if "cifar10" in parts:
    cifar = Study(
        "cifar10",
        "short" if profile == "paper" else profile,
        seed,
        cifar_dir,
        device="cpu",
        **machine,
    )
    entrants = {
        team: networks(cifar, team, cifar.profile.sgd)
        for team in ("dense", "sparse ensemble")
    }
    entrants["posterior"] = chains(
        cifar, entrants["sparse ensemble"], {"temperature": 0.25}
    )
    cifar.compute(entrants.values())
    show_race(finish(cifar, *entries(cifar, entrants), batch=256))

# %% [markdown]
# ## Live: a survey at the paper's settings
#
# The race changed everything at once. The survey changes one thing at a time, and tunes nothing:
#
# | alternative | what it tests |
# |---|---|
# | a **Narrow** dense MLP with as many parameters | whether the sparsity matters, or only the size |
# | fewer dense samples | whether many poor samples beat a few good ones |
# | the ten SGD starting points, with no sampling | whether SGHMC adds anything to an ensemble |
# | ten chains in one IPR mask | whether the gain is from more chains, or from more masks |
#
# It also takes up the paper's open question, masks that cost less than iterative pruning:
#
# - **ER**: random, with Erdős–Rényi rates ([Mocanu et al., 2018](../book/bibliography.md)). A layer keeps weights in proportion to its
#   inputs *plus* its outputs, so small layers stay denser. It needs no training.
# - **One-shot**: the trained dense network, pruned by magnitude in one step and trained on.
# - **RLM+IP**: the paper's own suggestion. Train in a random mask at 83%, and prune that further.
#
# The ten chains in one IPR mask are at 83%, where the paper's headline is. They share their SGD start, and differ in
# their batches and noise.

# %% tags=["hide-input"]
temperatures = as_list(temperatures, default=study.profile.temperatures)
levels, budget = study.profile.rounds, study.profile.sghmc.samples
dense, dense_counts = study.sgd("Full"), sorted({1, 2, 3, 5, 8, 10, budget})

# %%
methods = ("IPR", "RLM(F)", "Narrow", "ER", "One-shot")
singles = [study.sgd(method, rounds) for method in methods for rounds in levels]
singles += [study.sgd("RLM+IP", rounds) for rounds in levels[1:]]
pruned = study.sgd("IPR", levels[0])

pools = [[dense]]
pools += [[study.sgd("RLM(F)", r, draw=i) for i in range(10)] for r in levels]
for T in temperatures:
    pools += [[study.sghmc(dense, T, samples=count)] for count in dense_counts]
    pools += [[study.sghmc(start, T)] for start in singles]
    pools += [study.pool("RLM(F)", rounds, 10, T) for rounds in levels]
    pools += [
        [study.sghmc(pruned, T, samples=budget // 10, repeat=i) for i in range(10)]
    ]

# %% tags=["hide-input"]
ONE_CHAIN = "chains == 1 and method in ['Full', 'IPR', 'RLM(F)', 'Narrow']"
if "survey" in parts:
    results = study.evaluate(pools)
    results["starts"] = [
        len({run.parent if run.inference == "SGHMC" else run for run in runs})
        for runs in pools
    ]
    images = study.data.test.x[:2_048]
    one_network, *others = (
        (
            (str(index), "", 0),
            partial(next(iter(paths_of(study.ensemble(runs)).values())), images),
        )
        for index, runs in enumerate(pools)
    )
    times = race("prediction", dict([one_network]), dict(others), rounds=min(turns, 3))
    results["relative_time"] = 1 / times["speed_up"]
    offer("budget", results)
    viz.plot_against_cost(results.query(ONE_CHAIN))

# %% [markdown]
# Down and to the left is better. The black line is the dense chain, cut short after more and more samples. The others
# run from 95% sparsity on the left to 83% on the right.

# %% [markdown] tags=["recorded"]
# ## Recorded: the race

# %% tags=["hide-input"]
races = recorded_table("race", variants=True)
raced = races.query("dataset == 'fmnist'")
means = show_race(raced)

# %% tags=["remove-input"]
ours, theirs = means.loc["posterior"], means.loc["dense"]
costs = (
    ours[["bytes", "train_seconds", "batch_time"]]
    / theirs[["bytes", "train_seconds", "batch_time"]]
)
viz.say(f"""
**The sampled ensemble wins:** an NLL of {ours["nll"]:.3f} against the dense network's {theirs["nll"]:.3f}, with {costs["bytes"]:.0%} of its bytes,
{costs["train_seconds"]:.0%} of its training time and {costs["batch_time"]:.0%} of its time for a batch. It misses the budget in one place: a lone image
takes {ours["image_time"]:.1f} times as long. Against the recalibrated network the gap shrinks to {in_brackets(gap(raced, "posterior", "recalibrated"))}, too little to be sure of.

**But the same five networks do as well without any sampling,** and they are smaller and faster still. The posterior's NLL minus theirs is
{in_brackets(gap(raced, "posterior", "sparse ensemble"))}. Four epochs at a small rate do not take a chain far, so do not expect it to
[cover the posterior](posterior.ipynb). The narrow ensemble and the distilled network, which alone is over the budget for training, come behind both.

In catching the digits, the posterior's AUROC minus the dense network's is {in_brackets(gap(raced, "posterior", column="foreign_auroc"))}.
Rounding to float16 moves no entrant's NLL by more than {(raced["nll"] - raced["float32_nll"]).abs().max():.5f}.
""")

# %% [markdown]
# Give the explorer a budget of your own. Its megabytes are those on disk.

# %% tags=["hide-input"]
viz.TradeOffExplorer(raced)

# %% [markdown]
# ## Recorded: the recipe on CIFAR-10

# %% tags=["hide-input"]
tried = show_race(races.query("dataset == 'cifar10'"))
ours, theirs = tried.loc["posterior"], tried.loc["dense"]
viz.say(f"""
**It does not carry over as it is.** In ResNet20 the posterior has an NLL of {ours["nll"]:.3f} against {theirs["nll"]:.3f}, and takes
{ours["train_seconds"] / theirs["train_seconds"]:.1f} times as long to train. [Sparsity saves less time there](cost.ipynb), so the budget buys fewer members.
This is one seed, on a short schedule, with nothing tuned.
""")

# %% [markdown]
# ## Recorded: a narrower network, or fewer samples
#
# The rest is the survey, at the paper's settings and on all 60,000 training images.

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
viz.say(f"""
In the tables, *time* is for prediction, in units of one dense network; training times are rough. A ratio below 1 beats the first row.
{"Brackets are the scorecard's paired 95% intervals." if recorded["seed"].nunique() > 1 else "With one seed there is no interval, so do not lean on a percent or two."}

**A uniform random mask is no better than a narrow network.** At 83% and T = 1, Narrow scores
{mean(rows_of("Narrow", 8)):.3f} and RLM(F) {mean(rows_of("RLM(F)", 8)):.3f}, and Narrow needs no special kernels. A *pruned*
mask is another matter: at 95%, IPR has {mean(rows_of("IPR", 14)):.3f} against Narrow's {mean(rows_of("Narrow", 14)):.3f}.

**Few dense samples win if the chain is cold.** Eight of them score {mean(rows_of("Full", samples=8), "1/N"):.3f}, against
{mean(rows_of("IPR", 8), "1/N"):.3f} for fifty IPR samples of that size. At T = 1
the order is reversed. The lone cross on the left is one dense SGD network: at {mean(network):.3f}, as good as any sparse chain here.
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
# ## The recipe
#
# These are the settings that the held-out images chose. For the book's scale, load `"fmnist"`.

# %%
data, members = bs.load_data("fmnist-subset"), []
sgd = {"epochs": 40, "lr": 0.2, "weight_decay": 2e-4, "schedule": "one-cycle"}
sghmc = {"lr": 0.001, "prior_precision": 15, "temperature": 0.25}
sghmc |= {"burn_in": 2, "samples": 2}
for draw in range(5):
    model, run = bs.MLP200(seed=draw), {"seed": draw, "progress": False}
    mask = bs.regrown_mask(model, data.train, 0.93, rule="SET", **sgd, **run)
    members.append(bs.sample_sghmc(model, data.train, mask=mask, **sghmc, **run))
posterior = bs.Ensemble(members, data=data)
posterior  # then: posterior.save("posterior.safetensors", precision="float16")

# %% [markdown]
# On other data, choose the rate, the weight decay and the prior again on held-out cases, and keep one dense network in the comparison, as
# [the template](your_data.ipynb) does. If you cannot regrow masks, the survey suggests pruning in one shot up to 89%, and in steps beyond;
# and Erdős–Rényi rates or a narrow network before uniform rates.
#
# ## Exercises
#
# 1. Pool ten Narrow chains, as we pooled ten RLM(F) chains. Does the paper's headline need sparsity at all?
# 2. Change `TEAMS` to two sparse networks at 83%, which fit the same budget. What do the held-out images say?
# 3. Our few dense samples are consecutive. With `chain = study.chain(study.sghmc(dense, samples=48))`, compare the test NLL of
#    `bs.Ensemble(chain[:8])` and `bs.Ensemble(chain[::6])`. How much does the spacing gain?
