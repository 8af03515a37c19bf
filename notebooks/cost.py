# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What sparsity saves
#
# *A network with a twentieth of the weights could be twenty times smaller and faster. How much of that is real?*
#
# Nearly all of the size, and most of the speed, given kernels that skip the zeros. A convolutional network gains less.
# [One table](#recorded-everything-at-full-size) has the speed-ups.
#
# The paper multiplies dense weights by a mask, so its sampling is no faster for being sparse. For prediction it
# reports 3.25 to 4.5 times at 95% (its Table 4). This package has compiled kernels that touch only the active
# weights. This chapter is their benchmark, and you can rerun it on your own machine:
#
# ```bash
# papermill notebooks/cost.ipynb cost-here.ipynb -p profile paper
# ```
#
# Every timing is of a public call, checks and set-up included, on **one core**. Contestants take turns, after
# one round of warm-up. A speed-up is against the fastest baseline of the same round. Tables give its median over
# the rounds and, in brackets, its lowest and highest.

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
import copy
import tempfile
import time
import warnings
from functools import partial

import pandas as pd
import torch
from numpy.testing import assert_allclose

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.benchmarks import baselines, exported
from bdlsparse.benchmarks.resnet_epochs import race_resnet_epochs
from bdlsparse.benchmarks.timing import race
from bdlsparse.study import (
    Study,
    as_list,
    check_parameters,
    default_profile,
    offer,
    on_record,
)
from bdlsparse.study.provenance import code_version, hardware

viz.use_style()

# %% tags=["parameters"]
profile = default_profile()  # "smoke", "quick" (the default) or "paper"
seed = 0
benchmarks = "latency, throughput, export, training, hmc, resnet, resnet_sparse, resnet_training, scaling, workers"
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
)
study

# %% [markdown]
# ## Live: the contestants
#
# We time pruned masks (IP) as well as random ones (RLM(F)), because pruning leaves rows of very uneven length.
# The samples' values do not affect the time, so the ensembles come from short chains on a few images.

# %% tags=["hide-input"]
scales = {  # timed rounds, epochs a call, ResNet20's images and samples, and the images that its pruning trains on
    "smoke": (1, 1, 8, 1, 8),
    "quick": (2, 1, 32, 1, 16),
    "paper": (5, 4, 256, 4, 512),
}
rounds, epochs, resnet_images, resnet_samples, resnet_training = scales[
    study.profile.name
]
train, test = study.data.train, study.data.test
few = train.balanced_subset(64)

pruning_rounds = dict(zip((83, 89, 95), study.profile.rounds, strict=True))
pruning_rounds[99.5] = study.profile.rounds[0] * 3  # a sixth of a sixth of a sixth
study.compute([study.sgd("IP", pruning_rounds[99.5])])

model = bs.MLP200(seed=study.seed)
masks = {}
for level, count in pruning_rounds.items():
    pruned = study.chain(study.sgd("IP", count))
    masks["pruned", level] = pruned.mask
    if level < 99:
        masks["random", level] = bs.random_layerwise_mask(
            model, pruned.sparsity, seed=study.seed
        )


# %%
def ensemble_in(mask: dict | None, chains: int = 1, samples: int = 50) -> bs.Ensemble:
    brief = {"mask": mask, "burn_in": 0, "samples": samples, "temperature": 0.01}
    return bs.Ensemble(
        [bs.sample_sghmc(model, few, seed=i, **brief) for i in range(chains)]
    )


dense = ensemble_in(None)
sparse = {key: ensemble_in(mask) for key, mask in masks.items()}

# %% tags=["remove-input"]
viz.say(
    f"Asked which path it takes, the 95% ensemble answers: `{sparse['pruned', 95].backend_for(test.x)}`."
)

# %% [markdown]
# ### Prediction
#
# The baselines hold the 50 dense samples stacked, so that a layer is one matrix product. The peers do the same
# with the compressed sparse row (CSR) matrices of SciPy and of PyTorch. First we check that all agree.

# %% tags=["hide-input", "benchmark"]
stacked = {
    (f"dense {library}", "none", 0): baselines.dense_mlp(dense, library)
    for library in ("numpy", "torch")
}
ours = {("bdlsparse", *key): ensemble.predict for key, ensemble in sparse.items()}
peers = {
    (f"{library} CSR", "pruned", level): baselines.csr_mlp(
        sparse["pruned", level], library
    )
    for library in ("scipy", "torch")
    for level in pruning_rounds
}
for (_, kind, level), predict in (stacked | ours | peers).items():
    expected = sparse.get((kind, level), dense).predict(test.x[:5], backend="torch")
    torch.testing.assert_close(predict(test.x[:5]), expected, atol=1e-4, rtol=0)

ten_chains = {
    ("bdlsparse, 10 × 5", *key): ensemble_in(mask, 10, 5).predict
    for key, mask in masks.items()
}
one_network = {
    ("one dense network", "none", 0): baselines.dense_mlp(
        bs.Ensemble(dense.chains[0].first(1)), "numpy"
    )
}


def on(x: torch.Tensor, predictors: dict) -> dict:
    return {entrant: partial(predict, x) for entrant, predict in predictors.items()}


one = test.x[:1]
benchmarks, races = as_list(benchmarks), []

# %% [markdown]
# `race` takes the baselines and the other contestants, each a function to call, and gives them turns.

# %%
if "latency" in benchmarks:
    others = on(one, ours | peers | one_network)
    races.append(race("one image", on(one, stacked), others, rounds=3 * rounds))
if "throughput" in benchmarks:
    others = on(test.x, ours | ten_chains | peers)
    races.append(race("test set", on(test.x, stacked), others, rounds=rounds))

# %% [markdown]
# ### Prediction outside Python
#
# The paper timed its sparse products in C, with the GNU Scientific Library (GSL). That is the baseline here, with
# compressed rows or columns, whichever is faster. Against it run [our exports](../book/manual/deploying.md) and our
# Python. The C is compiled with `-O2` and no flag for the processor. Below the `paper` profile there are two samples.

# %% tags=["hide-input"]
exported_samples = 50 if study.profile.name == "paper" else 2
if "export" in benchmarks and (missing := exported.missing_tools()):
    viz.say(f"**Skipped:** this needs {', '.join(missing)}.")
elif "export" in benchmarks:
    onnx = exported.in_onnxruntime(bs.Ensemble(dense.chains[0][:exported_samples]), one)
    for level in (83, 89, 95):
        ensemble = bs.Ensemble(sparse["pruned", level].chains[0][:exported_samples])
        gsl = {
            (f"GSL, {layout}", "pruned", level): exported.in_gsl(ensemble, one, layout)
            for layout in ("csr", "csc")
        }
        our_c, memory = exported.in_c(ensemble, one)
        for predict in (*gsl.values(), our_c):
            assert_allclose(predict(), ensemble.predict(one)[0], atol=1e-5)
        others = {
            ("our C", "pruned", level): our_c,
            ("our Python", "pruned", level): partial(ensemble.predict, one),
            ("onnxruntime, dense", "none", level): onnx,
        }
        races.append(race("exported", gsl, others, rounds=3 * rounds).assign(**memory))

# %% [markdown]
# ### Training and sampling
#
# The baseline is the package's own PyTorch path, a mask over dense weights with the data in memory. Its time does
# not depend on the mask. The peer is the SGHMC of the `posteriors` library ([Duffield et al., 2025](../book/bibliography.md)).


# %%
def sgd(mask: dict, backend: str = "auto") -> None:
    run = {"mask": mask, "backend": backend, "seed": 0, "progress": False}
    bs.train_sgd(copy.deepcopy(model), train, epochs=epochs, **run)


def sghmc(mask: dict, backend: str = "auto") -> None:
    run = {"mask": mask, "backend": backend, "seed": 0, "progress": False}
    bs.sample_sghmc(model, train, burn_in=epochs - 1, samples=1, **run)


# %% tags=["hide-input"]
any_mask = masks["random", 89]
for work, run in {"SGD epoch": sgd, "SGHMC epoch": sghmc}.items():
    masked_dense = {("masked torch", "none", 0): partial(run, any_mask, "torch")}
    others = {("bdlsparse", *key): partial(run, mask) for key, mask in masks.items()}
    if run is sghmc and importlib.util.find_spec("posteriors"):
        others["posteriors", "none", 0] = partial(
            baselines.posteriors_sghmc, model, train, any_mask, epochs
        )
    elif run is sghmc:
        viz.say(
            "**Skipped:** the `posteriors` library is not installed. `pip install posteriors` adds it."
        )
    if "training" in benchmarks:
        races.append(race(work, masked_dense, others, rounds=rounds, units=epochs))

# %% [markdown]
# [Full-batch HMC](posterior.ipynb) is almost all gradients. We time one trajectory on a tenth of the images, against Pyro's
# on the masked dense model.

# %% tags=["hide-input"]
a_tenth = train.balanced_subset(len(train) // 10)
leapfrog_steps, step_size = 8 * rounds, 2**-13


def hmc(mask: dict) -> None:
    steps = {"step_size": step_size, "max_steps": leapfrog_steps}
    with warnings.catch_warnings(action="ignore"):  # the trajectory is cut on purpose
        bs.sample_hmc(
            model,
            a_tenth,
            mask=mask,
            warmup=0,
            samples=1,
            seed=0,
            progress=False,
            **steps,
        )


in_pyro = partial(
    baselines.pyro_hmc, model, a_tenth, any_mask, leapfrog_steps, step_size
)
at_95 = {("bdlsparse", *key): partial(hmc, masks[key]) for key in masks if key[1] == 95}
if "hmc" in benchmarks:
    pyro = {("Pyro, masked", "none", 0): in_pyro}
    races.append(race("HMC gradient", pyro, at_95, rounds=rounds, units=leapfrog_steps))

# %% [markdown]
# ### ResNet20
#
# The baseline is channels-last PyTorch with BatchNorm folded into the convolutions. So that this chapter needs no
# download, the images are Fashion-MNIST's, padded to 3 × 32 × 32, and the pruned masks come from a brief run of
# IP on them. Such masks keep most in the early layers, where a weight is used at the most pixels. That makes
# them the harder case.

# %% tags=["hide-input"]
images = train.balanced_subset(resnet_training)
images = bs.Split(
    torch.nn.functional.pad(images.x, (2, 2, 2, 2)).repeat(1, 3, 1, 1), images.y
)
resnet = bs.ResNet20(seed=study.seed)
ladder = bs.iterative_pruning(
    resnet, images, rounds=7, fraction=0.36, epochs=1, seed=study.seed
)


def resnet_ensemble(mask: dict) -> bs.Ensemble:
    settings = {"burn_in": 0, "samples": resnet_samples, "lr": 1e-4, "seed": 0}
    return bs.Ensemble(
        bs.sample_sghmc(resnet, images.balanced_subset(8), mask=mask, **settings)
    )


resnets = {}
for level, pruned in {83: ladder[4], 89: ladder[5], 95: ladder[7]}.items():
    resnets["bdlsparse", "pruned", level] = resnet_ensemble(pruned.mask)
    random = bs.random_layerwise_mask(resnet, pruned.sparsity, seed=study.seed)
    resnets["bdlsparse", "random", level] = resnet_ensemble(random)

batch = images.x[torch.arange(resnet_images) % len(images)]
dense_resnet = resnet_ensemble({})
folded = {("folded torch", "none", 0): baselines.folded_resnet(dense_resnet)}
kernels = {entrant: ensemble.predict for entrant, ensemble in resnets.items()}
if "resnet" in benchmarks:
    races.append(race("ResNet20", on(batch, folded), on(batch, kernels), rounds=rounds))

# %% [markdown]
# In the same masks we time an epoch of SGD. The baseline is the package's fastest PyTorch path, called *fused*, at
# the better of two batch sizes; the kernels take the paper's 128.


# %% tags=["hide-input"]
def resnet_epoch(mask: dict, backend: str, batch_size: int = 128) -> None:
    options = {"epochs": epochs, "batch_size": batch_size, "seed": 0, "progress": False}
    bs.train_sgd(copy.deepcopy(resnet), images, mask=mask, backend=backend, **options)


fused = {
    (f"fused, batch {size}", "none", 0): partial(resnet_epoch, {}, "fused", size)
    for size in (32, 128)
}
kernels = {
    entrant: partial(resnet_epoch, ensemble.chains[0].mask, "sparse")
    for entrant, ensemble in (
        resnets | {("bdlsparse", "none", 0): dense_resnet}
    ).items()
}
if "resnet_sparse" in benchmarks:
    races.append(race("ResNet20 SGD", fused, kernels, rounds=rounds, units=epochs))

# %% [markdown]
# Our GPU paths multiply the masked zeros too. What they try to save is the overhead around the convolutions,
# so the baseline is the loop of most tutorials: a `DataLoader` that augments each image with torchvision. This is the
# one benchmark that takes a GPU if there is one. It then runs on as many images as CIFAR has, and the loader gets up to
# four processes.

# %% tags=["hide-input"]
on_gpu = torch.cuda.is_available() and study.profile.name == "paper"
device, cases = ("cuda", 50_000) if on_gpu else ("cpu", resnet_training)
if "resnet_training" in benchmarks:
    chosen = images.select(torch.arange(cases) % len(images))
    loaders = min(4, study.workers) if on_gpu else 0
    turns = {"epochs": 1, "rounds": 2 if on_gpu else rounds, "loaders": loaders}
    races.append(race_resnet_epochs(chosen, device, **turns))

# %% [markdown]
# ### Scaling
#
# Ten times the cases or the samples should take about ten times as long, and more cores should help. At the
# `paper` profile we also give a study the same 24 SGD runs with one worker and with all, start-up included.

# %% tags=["hide-input"]
whole, tenth = sparse["random", 89], test.x[: len(test) // 10]
five_samples = bs.Ensemble(whole.chains[0].first(5))
all_cores = study.workers


def with_all_cores() -> None:
    torch.set_num_threads(all_cores)
    whole.predict(test.x)
    torch.set_num_threads(1)


variants = {
    ("a tenth of the cases", "random", 89): partial(whole.predict, tenth),
    ("a tenth of the samples", "random", 89): partial(five_samples.predict, test.x),
    (f"{all_cores} cores", "random", 89): with_all_cores,
}
if "scaling" in benchmarks:
    one_core = on(test.x, {("bdlsparse", "random", 89): whole.predict})
    races.append(race("scaling", one_core, variants, rounds=3 * rounds))


def time_a_study(workers: int) -> float:
    with tempfile.TemporaryDirectory() as empty_cache:
        fresh = Study(
            "fmnist",
            profile,
            seed,
            cache_dir=empty_cache,
            workers=workers,
            data=study.data,
        )
        started = time.perf_counter()
        fresh.compute(
            [fresh.sgd("RGM", pruning_rounds[89], draw=draw) for draw in range(24)]
        )
        return time.perf_counter() - started


if "workers" in benchmarks and study.profile.name == "paper" and all_cores > 1:
    alone, together = time_a_study(1), time_a_study(all_cores)
    entrant = {
        "work": "scaling",
        "implementation": f"a study on {all_cores} workers",
        "mask": "random",
        "level": 89,
    }
    ratio = alone / together
    races.append(
        pd.DataFrame(
            [entrant | {"seconds": together, "speed_up": ratio, "speed_ups": [ratio]}]
        )
    )

# %% tags=["hide-cell"]
sizes = (
    f"{len(train)} training and {len(test)} test images; epochs a call: {epochs}; "
    f"ResNet20 samples × images: {resnet_samples} × {resnet_images}; rounds: {rounds}"
)
timings = pd.concat(races, ignore_index=True).assign(
    dataset="fmnist", profile=study.profile.name, seed=study.seed, train_cases=len(train),
    settings=sizes, version=code_version(),
)  # fmt: skip
timings["hardware"] = timings.get(
    "hardware", pd.Series(None, timings.index, str)
).fillna(hardware())
own_tables = {
    "ResNet20 SGD": "resnet_timings",
    "HMC gradient": "hmc_timings",
    "exported": "export_timings",
}
for name, rows in timings.groupby(timings["work"].map(own_tables).fillna("timings")):
    offer(name, rows.dropna(axis="columns", how="all"))


# %% tags=["hide-input"]
def with_spread(rows: pd.DataFrame) -> pd.Series:
    return rows["speed_ups"].map(
        lambda each: (
            f"{pd.Series(each).median():.1f}× ({min(each):.1f}–{max(each):.1f})"
        )
    )


def show_speed_ups(table: pd.DataFrame, works: list[str], caption: str = "") -> None:
    rows = table[table["work"].isin(works) & (table["level"] > 0)]
    if rows.empty:
        return
    rows = rows.assign(cell=with_spread(rows), level=rows["level"].map("{:g}%".format))
    differ = [name for name in ("work", "implementation") if rows[name].nunique() > 1]
    wide = rows.pivot_table(
        "cell", [*(differ or ["work"]), "mask"], "level", aggfunc="first", sort=False
    )
    viz.show_table(
        wide,
        caption
        or f"{viz.source_of(rows)}; {rows['hardware'].iloc[0]}; {rows['settings'].iloc[0]}",
    )


show_speed_ups(
    timings[timings["implementation"].isin(["bdlsparse", "our C"])],
    [work for work in timings["work"] if work != "scaling"],
)


def show_resnet_epochs(table: pd.DataFrame) -> None:
    for machine, rows in table.query("work == 'ResNet20 epoch'").groupby("hardware"):
        shown = {
            "": rows["implementation"],
            "speed-up": with_spread(rows),
            "seconds for 50,000 images": rows["seconds"] * 50_000 / rows["images"],
        }
        origin = "Recorded" if "id" in rows else "Live"
        caption = f"{origin} on {machine}: an epoch of ResNet20's SGD, timed on {rows['images'].iloc[0]:,.0f} images"
        viz.show_table(pd.DataFrame(shown), caption, digits=1)


show_resnet_epochs(timings)

# %% [markdown]
# These are the speed-ups on the machine that built this page. At the `quick` profile the calls are so short that
# their set-up weighs heavily, so the ratios for training are lower than at full size, and all are noisier.

# %% [markdown]
# ## Storage (the paper's Table 1)
#
# Sizes depend only on the masks' counts, so they are the same at every profile.


# %% tags=["hide-input"]
def fifty_of(ensemble: bs.Ensemble) -> bs.Ensemble:
    return bs.Ensemble([ensemble.chains[0].first(1)] * 50)


stored = {  # each with the count that the paper gives
    ("MLP200", "one dense network"): (bs.Ensemble(dense.chains[0].first(1)), 199_210),
    ("MLP200", "50 dense"): (dense, 9_960_500),
    ("MLP200", "50 at 83%"): (sparse["pruned", 83], 1_695_300),
    ("MLP200", "50 at 89%"): (sparse["pruned", 89], 1_085_700),
    ("MLP200", "50 at 95%"): (sparse["pruned", 95], 468_150),
    ("MLP200", "50 at 99.5%"): (sparse["pruned", 99.5], None),
    ("ResNet20", "one dense network"): (
        bs.Ensemble(dense_resnet.chains[0].first(1)),
        272_474,
    ),
    ("ResNet20", "50 dense"): (fifty_of(dense_resnet), 13_623_700),
    ("ResNet20", "50 at 83%"): (
        fifty_of(resnets["bdlsparse", "pruned", 83]),
        2_318_800,
    ),
    ("ResNet20", "50 at 89%"): (
        fifty_of(resnets["bdlsparse", "pruned", 89]),
        1_485_000,
    ),
    ("ResNet20", "50 at 95%"): (fifty_of(resnets["bdlsparse", "pruned", 95]), 640_350),
}
rows = [
    [
        *key,
        paper and f"{paper:,}",
        f"{ensemble.num_parameters:,}",
        ensemble.nbytes / 1e6,
    ]
    for key, (ensemble, paper) in stored.items()
]
columns = [
    "model",
    "samples",
    "parameters, the paper's",
    "parameters, ours",
    "MB, ours",
]
viz.show_table(pd.DataFrame(rows, columns=columns), "Live: what an ensemble stores")

overheads = [
    each.nbytes / (4 * each.num_parameters) - 1 for each in (whole, five_samples)
]
viz.say(
    "The counts agree with the paper's to within a few percent; how it rounds each level is not stated. Our "
    "megabytes add what its count leaves out: each mask's indices, and each sample's BatchNorm statistics. A "
    f"chain's samples share their indices, so they add {overheads[0]:.0%} to a chain of 50, and "
    f"{overheads[1]:.0%} to chains of 5."
)

# %% [markdown] tags=["recorded"]
# ## Recorded: one prediction (the paper's Table 4)

# %% tags=["hide-input"]
every_machine = on_record("timings")
recorded = every_machine.query("work != 'ResNet20 epoch'")
recorded = recorded[recorded["hardware"] == recorded["hardware"].iloc[-1]]  # the latest
single = recorded.query("work == 'one image' and mask != 'random'").set_index(
    ["implementation", "level"]
)
fastest_dense = single.loc[["dense numpy", "dense torch"], "seconds"].idxmin()
papers = {  # its speed-ups on an Apple M1 and on Colab, with GSL's sparse matrices
    "50 dense samples": (fastest_dense, 1, 1),
    "IP at 83%": (("bdlsparse", 83), 1.03, 1.33),
    "IP at 89%": (("bdlsparse", 89), 1.55, 2),
    "IP at 95%": (("bdlsparse", 95), 3.25, 4.48),
    "IP at 99.5%": (("bdlsparse", 99.5), 17.33, 19.86),
    "one dense network": (("one dense network", 0), 50, 50),
}
rows = [
    [
        name,
        f"{m1:g}×",
        f"{colab:g}×",
        with_spread(single)[ours],
        single["seconds"][ours] * 1e3,
    ]
    for name, (ours, m1, colab) in papers.items()
]
columns = ["", "the paper's, M1", "the paper's, Colab", "ours", "ours, ms"]
viz.show_table(
    pd.DataFrame(rows, columns=columns),
    f"The paper's Table 4, and ours. Recorded on {recorded['hardware'].iloc[0]}: one image",
    3,
)

# %% tags=["remove-input"]
ratio = recorded.set_index(["work", "implementation", "mask", "level"])["speed_up"]
latency = single["speed_up"]
viz.say(f"""
Off-the-shelf sparse matrices gain a few times, as in the paper: SciPy's give
{latency["scipy CSR", 95]:.1f}× at 95%. Our kernel reaches {latency["bdlsparse", 95]:.0f}×, more than the weights shrink.
Two things may help, which we have not timed apart: a chain's samples share their mask, so the kernel reads each index once for all
fifty, and a sparse ensemble can fit into the processor's cache.
""")

# %% [markdown]
# ## Recorded: one prediction outside Python
#
# Here the baseline is not dense. It is GSL in the same mask, as in the paper's own timing.

# %% tags=["hide-input"]
outside = on_record("export_timings")
outside = outside[outside["hardware"] == outside["hardware"].iloc[-1]]
show_speed_ups(
    outside,
    ["exported"],
    f"Recorded on {outside['hardware'].iloc[0]}: 50 samples predict one image, against the faster GSL",
)
in_c = outside.query("implementation == 'our C'")
table = {
    "sparsity": in_c["level"].map("{:g}%".format),
    "ms": in_c["seconds"] * 1e3,
    "flash, MB": in_c["flash_bytes"] / 1e6,
    "stack, kB": in_c["stack_bytes"] / 1e3,
}
viz.show_table(pd.DataFrame(table), "Recorded: what our C file needs for 50 samples", 2)

# %% [markdown]
# GSL multiplies sparse matrices in double precision only, and stores an index for every weight of every sample. Our C has
# single precision, and a chain's samples share their indices. Flash and time grow with the samples, so thin a chain to fit.
#
# ## Recorded: everything, at full size

# %% tags=["hide-input"]
is_ours = recorded["implementation"].str.startswith("bdlsparse")
show_speed_ups(
    recorded[is_ours], ["one image", "test set", "SGD epoch", "SGHMC epoch", "ResNet20"]
)

seconds = recorded.query("level == 0").groupby("work")["seconds"]
epoch = recorded.query("work == 'SGHMC epoch' and level == 0").set_index(
    "implementation"
)["seconds"]
viz.say(f"""
The mark to aim for is the ratio of dense to active parameters:
{", ".join(f"{dense.num_parameters / sparse['pruned', level].num_parameters:.1f}" for level in (83, 89, 95))} at the
three levels. Predicting the test set comes close to it. SGHMC can pass it, since the baseline also draws noise for the
masked weights. In ResNet20, pruned masks gain much less than random ones, because what they keep is what costs most.

The baselines take {seconds.min()["test set"]:.1f} s for the test set, {seconds.min()["SGD epoch"]:.1f} s for an epoch of
SGD, and {epoch["masked torch"]:.1f} s for one of SGHMC. An epoch with `posteriors` takes
{f"{epoch['posteriors']:.1f} s" if "posteriors" in epoch else "an unknown time: it was not installed"}. Here are the
other peers:
""")
show_speed_ups(recorded[~is_ours], ["one image", "test set"])

# %% [markdown]
# On a large batch, general sparse matrices need about 85% sparsity just to break even with dense ones. A mask alone
# saves nothing; it takes a kernel that is written for it.

# %% tags=["hide-input"]
scaling = recorded.query("work == 'scaling' and implementation != 'bdlsparse'")
table = pd.DataFrame(
    {"with": scaling["implementation"], "faster by": with_spread(scaling)}
)
viz.show_table(
    table,
    "Recorded: scaling at 89%. The study was timed once; the others predict the test set.",
)

# %% [markdown]
# A tenth of the cases or of the samples takes about a tenth of the time, so nothing grows faster than the work.
# A second core gives less than double: workers take some seconds to start, and the cores share a cache and memory.
#
# ## Recorded: HMC
#
# The baseline is Pyro's HMC on the masked dense model. Ours is the same sampler, with its gradients from the kernels.

# %% tags=["hide-input"]
for _, rows in on_record("hmc_timings").groupby("hardware"):
    show_speed_ups(rows, ["HMC gradient"])

# %% [markdown]
# ## Recorded: training ResNet20

# %% tags=["hide-input"]
training = on_record("resnet_timings")
training = training[training["hardware"] == training["hardware"].iloc[-1]]
training = training.query("implementation == 'bdlsparse'")
images_timed = scales["paper"][-1]
show_speed_ups(
    training,
    ["ResNet20 SGD"],
    f"Recorded on {training['hardware'].iloc[0]}: SGD on {images_timed} padded Fashion-MNIST images, against dense PyTorch",
)
training = training.set_index(["mask", "level"])
full_epoch = training["seconds"] * 50_000 / images_timed
viz.say(f"""
Even with no mask the kernels run at {with_spread(training)["none", 0]} the speed of PyTorch; a dense layer
[multiplies by Winograd's method](../book/manual/developing.md#how-the-kernels-work). Scaled up from these short calls, set-up and all, an epoch of
50,000 images takes one core {full_epoch["none", 0]:.0f} s when dense, and {full_epoch["random", 83]:.0f} s and {full_epoch["random", 95]:.0f} s
in random masks at 83% and 95%, which is what makes [our CIFAR runs](../book/manual/cifar.md) possible on two cores. A mask
still speeds ResNet20 up less than the MLP: BatchNorm and the ReLUs visit every activation, however few weights are left.
""")
show_resnet_epochs(every_machine)

# %% [markdown]
# Within PyTorch on a CPU, the convolutions take most of the time either way, so there is little to win. The fused path is written for
# a GPU, where the loader and the launching of small kernels take most. The paper's epoch takes 11.32 s on its GPU.
# **We have run neither it nor [our kernels for the H100](../book/manual/library.md#gpus) on one**; to add yours to the table, run
# `bdlsparse record cost --profile paper -p benchmarks resnet_training`.
#
# ## What we learned
#
# - Storage falls almost in proportion to the active weights, because a chain stores its mask once.
# - So can the time for sampling and prediction, but only with kernels that skip the masked weights.
# - In a convolutional network, where the weights are matters as much as how many there are.
#
# ## Exercises
#
# 1. Time `predict` for 1, 4, 16 and 64 images. Where does the cost for each image stop falling?
# 2. Race `backend="sparse"` against `backend="torch"` at 50% and at 0% sparsity. Would you move the point at which
#    `"auto"` switches?
