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
# the same budget buys. On Fashion-MNIST five sparse networks whose masks regrow beat the dense one, but not clearly once it is recalibrated.
# Sampling adds nothing to them.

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
from bdlsparse.data.digits import digits_like
from bdlsparse.method.common.stopwatch import Stopwatch
from bdlsparse.samplers import SGDSettings
from bdlsparse.study import (
    Run,
    Study,
    as_list,
    default_profile,
    offer,
    recorded_table,
    summary,
)
from bdlsparse.study.execution.worker import reproducibly
from bdlsparse.study.runs import in_words
from bdlsparse.study.scores import best_exponent, score, sharpened

viz.use_style()

# %% tags=["parameters"]
profile = default_profile()  # "smoke", "quick" (the default) or "paper"
seed = 0
parts = ["race"]  # or "cifar10"
data_dir = None  # where the data set is, or is downloaded to
cifar_dir = None  # likewise, for the part "cifar10"
cache_dir = None  # where finished runs are kept
workers = None  # runs at once; by default as many as the machine has room for
scheduler = None  # the address of a Dask scheduler

# %%
parts = as_list(parts, among=["race", "cifar10"])
study = Study.from_parameters(globals())

# %% [markdown]
# ## Live: the race
#
# The new recipe differs from the paper's in three ways:
#
# - **Masks that regrow.** SET ([Mocanu et al., 2018](../book/bibliography.md)) starts from a random mask. After each epoch it drops the smallest weights
#   and grows as many at random. No dense network is ever trained. Ours departs from theirs in two ways, both from RigL ([Evci et al., 2020](../book/bibliography.md)):
#   new weights start at zero, and ever fewer move. An ensemble of such networks for the cost of one is *FreeTickets* ([Liu et al., 2022](../book/bibliography.md)).
# - **Five short chains**, each in its own mask at 93% sparsity, with two samples from each.
# - **Settings of its own**, chosen on held-out images.
#
# Its rivals are one dense network, a deep ensemble of *Narrow* networks, which are dense but have as few weights as a sparse one, and the five sparse networks without any sampling.
# The dense network sets the budget, and the others are sized to fit it. We chose the sparse team's shape, among five levels from 83%
# to 96%, in trials on the same held-out images. The dense network had no such search over its shape.

# %%
usual = study.profile.sgd
TEAMS = {  # method, sparsity, members, epochs
    "dense": ("Full", 0, 1, usual.epochs // 2),
    "narrow ensemble": ("Narrow", 0.83, 5, usual.epochs // 2),
    "sparse ensemble": ("SET", 0.93, 5, usual.epochs * 2 // 3),
}
BRIEF_CHAIN = {"burn_in": 2, "samples": 2}


# %%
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
    the_papers = [usual] if team == "dense" else []
    return the_papers + [
        SGDSettings(
            epochs=TEAMS[team][-1], lr=rate, weight_decay=decay, schedule="one-cycle"
        )
        for rate, decay in product((0.05, 0.1, 0.2), (2e-4, 5e-4, 1e-3))
    ]


def best(tuning: Study, options: list, runs_of: Callable) -> object:
    return options[tuning.evaluate(map(runs_of, options))["held_out_nll"].idxmin()]


# %%
if "race" in parts:
    racing = Study.from_parameters(globals(), hold_out=0.1)
    tuning = Study.from_parameters(globals(), hold_out=0.1, seed=0)
    tuning.compute(
        networks(tuning, team, sgd) for team in TEAMS for sgd in candidates(team)
    )
    chosen = {
        team: best(tuning, candidates(team), partial(networks, tuning, team))
        for team in TEAMS
    }
    entrants = {team: networks(racing, team, sgd) for team, sgd in chosen.items()}
    starts = networks(tuning, "sparse ensemble", chosen["sparse ensemble"])
    for name, among in {"posterior": (0.25, 1), "posterior at T = 1": (1,)}.items():
        options = [
            {"temperature": T, "lr": rate, "prior_precision": prior}
            for T, rate, prior in product(among, (0.001, 0.004), (5, 15))
        ]
        dials = best(tuning, options, partial(chains, tuning, starts))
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
# @title Score and time the entrants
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


# %%
def show_race(rows: pd.DataFrame) -> None:
    costs = ["bytes", "train_seconds", "batch_time", "image_time"]
    means = rows.rename(columns={"variant": "entrant"}).groupby("entrant")
    relative = means[costs].mean() / means[costs].mean().loc["dense"]
    relative.columns = ["bytes", "training", "a batch", "one image"]
    table = means[["nll"]].mean().join(relative).sort_values("nll")
    viz.show_table(table, "Costs are in units of the dense network's", source=rows)


if "race" in parts:
    show_race(live)

# %% [markdown]
# The `quick` profile cuts the epochs to a few, and its times are mostly set-up, so it need not pick [the real winner](#recorded-the-race).
#
# The same recipe in ResNet20 takes an hour of one core, so it runs only if you add `"cifar10"` to `parts`. Nothing is tuned there: it
# has the [short profile's](../book/manual/cifar.md) SGD, rate and prior.

# %%
if "cifar10" in parts:
    scale = {
        "dataset": "cifar10",
        "profile": "short" if profile == "paper" else profile,
    }
    cifar = Study.from_parameters(globals(), data_dir=cifar_dir, device="cpu", **scale)
    entrants = {
        team: networks(cifar, team, cifar.profile.sgd)
        for team in ("dense", "sparse ensemble")
    }
    entrants["posterior"] = chains(
        cifar, entrants["sparse ensemble"], {"temperature": 0.25}
    )
    cifar.compute(entrants.values())
    show_race(finish(cifar, *entries(cifar, entrants), batch=256))

# %% [markdown] tags=["recorded"]
# ## Recorded: the race
#
# The *posterior* is five short chains in regrown masks, and the *sparse ensemble* the five networks that they start from. The others are one dense network, as it is
# or *recalibrated* on held-out images; five *narrow* dense networks; and one dense network *distilled* from the posterior.

# %%
races = recorded_table("race", variants=True)
raced = races.query("dataset == 'fmnist'")
show_race(raced)

# %%
posterior = raced.query("variant == 'posterior'")
for measure, name in {"nll": "NLL", "foreign_auroc": "AUROC on digits"}.items():
    gaps = {
        rival: summary(posterior, measure, by="dataset", minus=rows).iloc[0]
        for rival, rows in raced.query("variant != 'posterior'").groupby("variant")
    }
    table = pd.DataFrame(gaps).T.drop(columns="seeds").rename_axis("rival")
    viz.show_table(
        table, f"The posterior's {name}, minus each rival's", 3, source=raced
    )

# %% [markdown]
# **The sampled ensemble beats the dense network,** in fewer bytes, less training and less time for a batch. It misses the budget in one place: a lone image takes longer.
# Against the recalibrated network the interval includes zero.
#
# **But the same five networks do a shade better without any sampling,** in every seed, and they are smaller and faster still. Four epochs at a small rate do not take a chain far, so do not expect it to
# [cover the posterior](posterior.ipynb). The narrow ensemble and the distilled network, which alone is over the budget for training, come behind both. Rounding to float16 moves no NLL by 0.001.

# %% [markdown]
# ## Recorded: the recipe on CIFAR-10

# %%
show_race(races.query("dataset == 'cifar10'"))

# %% [markdown]
# **It does not carry over as it is.** In ResNet20 the posterior has the worse NLL, and takes longer to train. [Sparsity saves less time there](cost.ipynb), so the budget buys fewer members.
# This is on a short schedule, with nothing tuned.
#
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
# On other data, choose the rate, the weight decay and the prior again on held-out cases, and keep one dense network in the comparison.
# For a table, [the estimators](../book/manual/fitting.md) choose for you.
#
# ## Exercises
#
# 1. Change `TEAMS` to two sparse networks at 83%, which fit the same budget. What do the held-out images say?
# 2. Swap `"SET"` for `"One-shot"`, which prunes a trained dense network in a single step. Which of the four costs goes over the budget?
