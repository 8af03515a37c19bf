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
#
# The paper multiplies dense weights by a mask, so its sampling is no faster for being sparse. This package has compiled kernels that touch only the active
# weights, and this chapter is their benchmark. You can rerun it on your own machine:
#
# ```bash
# papermill notebooks/cost.ipynb cost-here.ipynb -p profile paper
# ```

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
import pandas as pd
import torch

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.benchmarks import baselines, suite, timing
from bdlsparse.study import Study, as_list, default_profile, on_record

# %% [markdown]
# ## Recorded: everything, at full size
#
# Every timing is of a public call, checks and set-up included, on **one core**. Contestants take turns, after one round of warm-up. A speed-up is against the
# fastest dense baseline of the same round. Tables give its median over the rounds and, in brackets, its lowest and highest. *One image* and *test set* are
# predictions by 50 samples of MLP200, and *10 × 5* splits those over ten chains. *ResNet20* is its prediction of 256 images.


# %%
def show_speed_ups(rows: pd.DataFrame, caption: str) -> None:
    machines = ", ".join(rows["hardware"].unique())
    viz.show_table(timing.speed_ups(rows), f"{caption}, on {machines}", source=rows)


recorded = on_record("timings")
is_ours = recorded["implementation"].str.startswith("bdlsparse")
show_speed_ups(recorded[is_ours].query("work != 'scaling'"), "Our kernels")

# %% [markdown]
# The mark to aim for is the ratio of dense to active parameters: about 6, 9 and 22 at the three levels. Predicting the test set comes close to it. SGHMC can pass it,
# perhaps since the baseline also draws noise for the masked weights. In ResNet20, pruned masks gain much less than random ones, probably because they keep more of the costly early layers.
#
# ## Live: the contestants

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
benchmarks = "latency, throughput, export, training, hmc, resnet, resnet_sparse, resnet_training, scaling, workers"
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler

# %% [markdown]
# We time pruned masks (IP) as well as random ones (RLM(F)), because pruning leaves rows of very uneven length.

# %%
study = Study.from_parameters(globals())
train, test = study.data.train, study.data.test
chosen, is_full = as_list(benchmarks), study.profile.name == "paper"
rounds, epochs = (5, 4) if is_full else (2 if profile == "quick" else 1, 1)

model = bs.MLP200(seed=study.seed)
pruning = dict(zip((83, 89, 95), study.levels, strict=True))
pruning[99.5] = 3 * pruning[83]  # a sixth of a sixth of a sixth
masks = {
    ("pruned", level): study.mask(study.sgd("IP", count))
    for level, count in pruning.items()
}
for level in (83, 89, 95):
    masks["random", level] = study.mask(study.sgd("RLM(F)", pruning[level]))

dense = suite.brief_ensemble(model, train, {}, samples=50)
sparse = {
    kind: suite.brief_ensemble(model, train, mask, 50) for kind, mask in masks.items()
}
print(sparse["pruned", 95].backend_for(test.x))

# %% [markdown]
# ### Prediction
#
# A contestant is a function, under its name, its kind of mask and its sparsity. The baselines hold the 50 dense samples stacked, so that a layer is one matrix product.
# The peers do the same with the compressed sparse row (CSR) matrices of SciPy and of PyTorch.

# %% tags=["benchmark"]
stacked = {
    (f"dense {library}", "none", 0): baselines.dense_mlp(dense, library)
    for library in ("numpy", "torch")
}
others = {("bdlsparse", *kind): ensemble.predict for kind, ensemble in sparse.items()}
for level in pruning:
    for library in ("scipy", "torch"):
        peer = baselines.csr_mlp(sparse["pruned", level], library)
        others[f"{library} CSR", "pruned", level] = peer

races = []
if "latency" in chosen:
    lone = baselines.dense_mlp(bs.Ensemble(dense.chains[0][0]), "numpy")
    entrants = others | {("one dense network", "none", 0): lone}
    races.append(
        suite.race_predictions("one image", test.x[:1], stacked, entrants, 3 * rounds)
    )
if "throughput" in chosen:
    for kind, mask in masks.items():
        ten = suite.brief_ensemble(model, train, mask, samples=5, chains=10)
        others["bdlsparse, 10 × 5", *kind] = ten.predict
    races.append(suite.race_predictions("test set", test.x, stacked, others, rounds))

# %% [markdown]
# ### Exports, training and scaling
#
# | benchmark | against |
# |---|---|
# | one prediction by [our exports](../book/manual/deploying.md), compiled with `-O2` and no flag for the processor | the GNU Scientific Library (GSL) in the same mask, which is what the paper timed |
# | an epoch of SGD and of SGHMC | a mask over dense weights in PyTorch, and the `posteriors` library ([Duffield et al., 2025](../book/bibliography.md)) if it is installed |
# | a gradient of [HMC](posterior.ipynb), on a tenth of the images | Pyro's, on the masked dense model |
# | a tenth of the cases or samples, more cores, and more workers | the same work in full, on one core |

# %%
if "export" in chosen:
    pruned = {("pruned", level): masks["pruned", level] for level in (83, 89, 95)}
    races.append(suite.race_exports(train, pruned, 50 if is_full else 2, 3 * rounds))
if "training" in chosen:
    races.append(suite.race_training(train, masks, epochs, rounds))
if "hmc" in chosen:
    at_95 = {(kind, 95): masks[kind, 95] for kind in ("pruned", "random")}
    races.append(suite.race_hmc(train.balanced_subset(len(train) // 10), at_95, rounds))
if "scaling" in chosen:
    races.append(
        suite.race_scaling(sparse["random", 89], test.x, study.workers, 3 * rounds)
    )
if "workers" in chosen and is_full and study.workers > 1:
    races.append(suite.race_workers(study))

# %% [markdown]
# ### ResNet20
#
# So that this chapter needs no download, the images are Fashion-MNIST's, padded to 3 × 32 × 32, and the pruned masks come from a brief run of IP on them. Such masks keep
# most in the early layers, where a weight is used at the most pixels, which makes them the harder case.
#
# Prediction runs against channels-last PyTorch with BatchNorm folded into the convolutions, and SGD against the package's fastest PyTorch path, *fused*. That path in turn runs
# against the loop of most tutorials, a `DataLoader` that augments each image. This last benchmark takes a GPU if there is one.

# %%
cases, batch, samples = {
    "smoke": (8, 8, 1),
    "quick": (16, 32, 1),
    "paper": (512, 256, 4),
}[profile]
some = train.balanced_subset(cases)
images = bs.Split(torch.nn.functional.pad(some.x, [2] * 4).repeat(1, 3, 1, 1), some.y)
resnet = bs.ResNet20(seed=study.seed)
ladder = bs.iterative_pruning(
    resnet, images, rounds=7, fraction=0.36, epochs=1, seed=study.seed
)
resnet_masks = {}
for level, network in {83: ladder[4], 89: ladder[5], 95: ladder[7]}.items():
    resnet_masks["pruned", level] = network.mask
    resnet_masks["random", level] = bs.random_layerwise_mask(
        resnet, network.sparsity, seed=study.seed
    )

if "resnet" in chosen:
    races.append(suite.race_resnet(images, resnet_masks, samples, batch, rounds))
if "resnet_sparse" in chosen:
    races.append(suite.race_resnet_sgd(images, resnet_masks, epochs, rounds))
if "resnet_training" in chosen and is_full and torch.cuda.is_available():
    as_cifar = images.select(torch.arange(50_000) % cases)
    races.append(
        suite.race_resnet_epochs(
            as_cifar, "cuda", epochs=1, rounds=2, loaders=min(4, study.workers)
        )
    )
elif "resnet_training" in chosen:
    races.append(
        suite.race_resnet_epochs(images, "cpu", epochs=1, rounds=rounds, loaders=0)
    )

# %%
sizes = (
    f"{len(train)} training and {len(test)} test images; epochs a call: {epochs}; "
    f"ResNet20 samples × images: {samples} × {batch}; rounds: {rounds}"
)
timings = timing.offer_timings(study, races, sizes)
ours = timings["implementation"].str.match("bdlsparse$|our C|backend")
show_speed_ups(timings[ours], "Our speed-ups")

# %% [markdown]
# These are from the machine that built this page. At the `quick` profile the calls are so short that
# their set-up weighs heavily, so the ratios for training are lower than at full size, and all are noisier.

# %% [markdown] tags=["recorded"]
# ## Storage (the paper's Table 1)
#
# Sizes depend only on the masks' counts, so they are the same at every profile.

# %%
papers = {  # its counts for 50 samples
    "MLP200": {0: 9_960_500, 83: 1_695_300, 89: 1_085_700, 95: 468_150},
    "ResNet20": {0: 13_623_700, 83: 2_318_800, 89: 1_485_000, 95: 640_350},
}
rows = []
for network, data, found in [(model, train, masks), (resnet, images, resnet_masks)]:
    name = type(network).__name__
    for level, count in papers[name].items():
        one = suite.brief_ensemble(network, data, found.get(("pruned", level), {}), 1)
        fifty = bs.Ensemble(one.chains * 50)
        rows.append([name, level, count, fifty.num_parameters, fifty.nbytes / 1e6])
columns = ["model", "level", "the paper's count", "ours", "MB"]
viz.show_table(pd.DataFrame(rows, columns=columns), "Live: what 50 samples store")

# %% [markdown]
# The counts agree with the paper's to within a few percent; how it rounds each level is not stated. Our megabytes add what its count leaves out: each mask's indices,
# and each sample's BatchNorm statistics. A chain's samples share their indices, so those add a fiftieth to a chain of 50, and a fifth to chains of 5.
#
# ## Recorded: one prediction (the paper's Table 4)
#
# The paper times GSL's sparse matrices against 50 dense samples. For its four levels it reports 1.03, 1.55, 3.25 and 17.33× on an Apple M1, and 1.33, 2, 4.48 and 19.86× on Colab.

# %%
predicting = recorded.query("work in ['one image', 'test set'] and mask == 'pruned'")
show_speed_ups(
    predicting.query("implementation != 'bdlsparse, 10 × 5'"), "Pruned masks"
)

# %% [markdown]
# For one image, off-the-shelf sparse matrices gain a few times, as in the paper. Our kernel gains more than the weights shrink. Two things may help, which we have not timed
# apart: a chain's samples share their mask, so the kernel reads each index once for all fifty, and a sparse ensemble can fit into the processor's cache.
#
# On the whole test set, general sparse matrices need about 85% sparsity just to break even with dense ones. A mask alone saves nothing; it takes a kernel that is written for it.
# For scale, here is what the dense contestants take:

# %%
plain = recorded.query("mask == 'none' and work != 'ResNet20 epoch'").eval(
    "ms = 1000 * seconds"
)
viz.show_table(plain[["work", "implementation", "ms"]], "The dense baselines and peers")

# %% [markdown]
# ## Recorded: one prediction outside Python
#
# Here the baseline is not dense. It is GSL in the same mask, with compressed rows or columns, whichever is faster.

# %%
outside = on_record("export_timings")
show_speed_ups(outside, "50 samples predict one image")
in_c = outside.query("implementation == 'our C'")
needs = {
    "level": in_c["level"],
    "ms": in_c["seconds"] * 1e3,
    "flash, MB": in_c["flash_bytes"] / 1e6,
    "stack, kB": in_c["stack_bytes"] / 1e3,
}
viz.show_table(pd.DataFrame(needs), "What our C file needs for 50 samples")

# %% [markdown]
# GSL multiplies sparse matrices in double precision only, and stores an index for every weight of every sample. Our C has
# single precision, and a chain's samples share their indices. Flash and time grow with the samples, so thin a chain to fit.
#
# ## Recorded: scaling, and HMC

# %%
show_speed_ups(
    recorded[~is_ours].query("work == 'scaling'"), "Against all the work on one core"
)
show_speed_ups(
    on_record("hmc_timings").query("level > 0"), "A gradient of HMC, against Pyro's"
)

# %% [markdown]
# A tenth of the cases or of the samples takes about a tenth of the time, so nothing grows faster than the work.
# A second core gives less than double, perhaps since workers take some seconds to start and the cores share their memory. The study was timed once.
#
# ## Recorded: training ResNet20

# %%
training = on_record("resnet_timings").query("implementation == 'bdlsparse'")
show_speed_ups(training, "SGD on 512 padded images, against dense PyTorch")
show_speed_ups(
    recorded.query("work == 'ResNet20 epoch'"),
    "Dense PyTorch, against the tutorials' loop",
)

# %% [markdown]
# In this run the kernels beat PyTorch even with no mask, where a layer [multiplies by Winograd's method](../book/manual/developing.md#how-the-kernels-work). That is what makes
# [our CIFAR runs](../book/manual/cifar.md) possible on two cores. A mask still speeds ResNet20 up less than the MLP, probably because BatchNorm and the ReLUs visit every activation, however few weights are left.
#
# Within PyTorch on a CPU, the convolutions take most of the time either way, so there is little to win. The fused path is written for
# [a GPU](../book/manual/library.md#gpus), where the paper's epoch takes 11.32 s. To add yours to the table, run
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
# 2. With `timing.race`, set `backend="sparse"` against `backend="torch"` at 50% and at 0% sparsity. Would you move the point at which
#    `"auto"` switches?
