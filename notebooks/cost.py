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
# Nearly all of the saving in size is real, if many sampled networks share one mask. A network with a mask of its own takes twice as much memory, because it must also store where its weights are. Most of the saving in time is real too, but only with code that skips the removed weights. A convolutional network gains less time than a fully connected one.
# The section on storage also explains why, in [the paper's headline comparison](../book/introduction.md#does-the-headline-hold), ten random masks take more memory than one pruned mask.
#
# The paper multiplies dense weights by a mask, so its sampling is no faster for being sparse. This package has compiled *kernels*, which are loops that touch only the weights that a mask keeps.
# This chapter is their benchmark. You can run it on your own machine:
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
            "This notebook needs the package bdlsparse. Open this chapter in the book, "
            "and choose .whl in the download menu at the top of the page. Put that "
            "file beside this notebook, and run this cell again. "
            "Or set REPOSITORY above to the project's git address."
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
# ## How much faster are the kernels?
#
# The table gives speed-ups over the fastest dense code in NumPy or PyTorch, on one core. Each row is one kind of work:
#
# - *One image* and *test set* are predictions by an ensemble of 50 samples. A sample is one set of weights for the fully connected network, MLP200. In the rows marked *10 × 5*, the ensemble has ten masks, with five samples in each.
# - *SGD epoch* and *SGHMC epoch* are one epoch of training or sampling that network.
# - *ResNet20* is the convolutional network's prediction of 256 images.
#
# Every timing is of a public call, with its checks and set-up. After a warm-up, the implementations take turns for several rounds, so that a slow spell of the machine affects them all.


# %% tags=["hide-input"]
# @title Show the recorded speed-ups
def show_speed_ups(rows: pd.DataFrame, what: str) -> None:
    origin = "Recorded" if "id" in rows else "Live"
    caption = (
        f"{what}. A column is a sparsity. A cell is the median speed-up, with the lowest "
        f"and highest round in brackets. {origin}: {', '.join(rows['hardware'].unique())}"
    )
    unbroken = "\N{WORD JOINER}–\N{WORD JOINER}"  # keeps a range on one line
    viz.show_table(timing.speed_ups(rows).replace("–", unbroken, regex=True), caption)


recorded = on_record("timings")
is_ours = recorded["implementation"].str.startswith("bdlsparse")
ours = recorded[is_ours].query("work != 'scaling'")
show_speed_ups(ours, "How many times faster our kernels are than dense code")

# %% [markdown]
# At 83%, 89% and 95% sparsity, the dense network has about 6, 9 and 22 times as many parameters as the sparse one. The speed-up for the test set comes close to those ratios. A speed-up can also be higher than its ratio, as it is for one image, because our code differs from the baseline in more than the number of weights.
# In ResNet20, pruned masks gain much less than random masks do.
#
# ## Run it yourself
#
# ### The ensembles to time
#
# We time pruned masks (IP) as well as random ones (RLM(F)), because pruning leaves some units with far more weights than others.

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
benchmarks = "latency, throughput, export, training, hmc, resnet, resnet_sparse, resnet_training, scaling, workers"
results_dir = None  # a folder in which to save the rows of results
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler

# %%
study = Study.from_parameters(globals())
train, test = study.data.train, study.data.test
chosen, is_full = as_list(benchmarks), study.profile.name == "paper"
rounds, epochs = (5, 4) if is_full else (2 if profile == "quick" else 1, 1)

model = bs.MLP200(seed=study.seed)
percents = [83, 89, 95, 99.5]  # those of the paper's Table 4
masks = {}
for percent in percents:
    masks["pruned", percent] = study.mask(study.sgd("IP", percent / 100))
for percent in percents[:3]:
    masks["random", percent] = study.mask(study.sgd("RLM(F)", percent / 100))

dense = suite.brief_ensemble(model, train, {}, samples=50)
sparse = {
    kind: suite.brief_ensemble(model, train, mask, 50) for kind, mask in masks.items()
}
print(sparse["pruned", 95].backend_for(test.x))

# %% [markdown]
# ### Prediction
#
# Each implementation is a function. We keep them in a dictionary, whose keys are the name, the kind of mask and the sparsity. The dense baselines stack the 50 samples, so that a layer is one matrix product.
# We also time the general sparse matrices of SciPy and PyTorch, in the compressed sparse row (CSR) format.

# %% tags=["benchmark"]
stacked = {
    (f"dense {library}", "none", 0): baselines.dense_mlp(dense, library)
    for library in ("numpy", "torch")
}
others = {("bdlsparse", *kind): ensemble.predict for kind, ensemble in sparse.items()}
for percent in percents:
    for library in ("scipy", "torch"):
        predict = baselines.csr_mlp(sparse["pruned", percent], library)
        others[f"{library} CSR", "pruned", percent] = predict

timed = []
if "latency" in chosen:
    single = baselines.dense_mlp(bs.Ensemble(dense.chains[0][0]), "numpy")
    with_single = others | {("one dense network", "none", 0): single}
    timed.append(
        suite.race_predictions(
            "one image", test.x[:1], stacked, with_single, 3 * rounds
        )
    )
if "throughput" in chosen:
    for kind, mask in masks.items():
        ten = suite.brief_ensemble(model, train, mask, samples=5, chains=10)
        others["bdlsparse, 10 × 5", *kind] = ten.predict
    timed.append(suite.race_predictions("test set", test.x, stacked, others, rounds))

# %% [markdown]
# ### Exports, training and scaling
#
# | what we time | its baseline |
# |---|---|
# | one prediction by [an exported file](../book/manual/deploying.md), compiled with `-O2` for no particular processor | the GNU Scientific Library (GSL) in the same mask, which is what the paper timed |
# | an epoch of SGD and of SGHMC | a mask over dense weights in PyTorch, and the `posteriors` library ([Duffield et al., 2025](../book/bibliography.md)) if it is installed |
# | a gradient of [HMC](posterior.ipynb), on a training set of a tenth of the images | Pyro's gradient, on the masked dense model |
# | a tenth of the images or samples, or more cores | the whole work, on one core |

# %%
if "export" in chosen:
    pruned = {("pruned", each): masks["pruned", each] for each in (83, 89, 95)}
    timed.append(suite.race_exports(train, pruned, 50 if is_full else 2, 3 * rounds))
if "training" in chosen:
    timed.append(suite.race_training(train, masks, epochs, rounds))
if "hmc" in chosen:
    at_95 = {(kind, 95): masks[kind, 95] for kind in ("pruned", "random")}
    timed.append(suite.race_hmc(train.balanced_subset(len(train) // 10), at_95, rounds))
if "scaling" in chosen:
    timed.append(
        suite.race_scaling(sparse["random", 89], test.x, study.workers, 3 * rounds)
    )
if "workers" in chosen and is_full and study.workers > 1:
    timed.append(suite.race_workers(study))

# %% [markdown]
# ### ResNet20
#
# So that this chapter needs no download, we pad Fashion-MNIST's images to CIFAR's size, and prune ResNet20 briefly on them.
#
# For prediction, the baseline is PyTorch with BatchNorm folded into the convolutions. For training, it is this package's fastest dense PyTorch code, which we call the *fused path* because it updates all parameters in one operation. To show that this baseline is not slow, we also time
# it against the loop of most tutorials, in which a `DataLoader` augments each image. That last benchmark uses a GPU if there is one.

# %%
count, batch, samples = {
    "smoke": (8, 8, 1),
    "quick": (16, 32, 1),
    "paper": (512, 256, 4),
}[profile]
some = train.balanced_subset(count)
images = bs.Split(torch.nn.functional.pad(some.x, [2] * 4).repeat(1, 3, 1, 1), some.y)
resnet = bs.ResNet20(seed=study.seed)
networks = bs.iterative_pruning(
    resnet, images, rounds=7, fraction=0.36, epochs=1, seed=study.seed
)
resnet_masks = {}
for percent, network in {83: networks[4], 89: networks[5], 95: networks[7]}.items():
    resnet_masks["pruned", percent] = network.mask
    resnet_masks["random", percent] = bs.random_layerwise_mask(
        resnet, network.sparsity, seed=study.seed
    )

if "resnet" in chosen:
    timed.append(suite.race_resnet(images, resnet_masks, samples, batch, rounds))
if "resnet_sparse" in chosen:
    timed.append(suite.race_resnet_sgd(images, resnet_masks, epochs, rounds))
if "resnet_training" in chosen and is_full and torch.cuda.is_available():
    as_cifar = images.select(torch.arange(50_000) % count)
    timed.append(
        suite.race_resnet_epochs(
            as_cifar, "cuda", epochs=1, rounds=2, loaders=min(4, study.workers)
        )
    )
elif "resnet_training" in chosen:
    timed.append(
        suite.race_resnet_epochs(images, "cpu", epochs=1, rounds=rounds, loaders=0)
    )

# %%
sizes = (
    f"{len(train)} training and {len(test)} test images; epochs a call: {epochs}; "
    f"ResNet20 samples × images: {samples} × {batch}; rounds: {rounds}"
)
timings = timing.offer_timings(study, timed, sizes, results_dir)
ours = timings[timings["implementation"].str.match("bdlsparse$|our C|backend")]
ours = ours.query("work != 'scaling'")
show_speed_ups(ours, "How many times faster our code is than its baseline")

# %% [markdown]
# These timings come from the machine that ran this notebook. The `quick` profile times far smaller calls than the recorded tables do, in only two rounds. Its speed-ups are mostly lower, and some may fall below 1×.

# %% [markdown] tags=["recorded"]
# ## Storage (Table 1)
#
# The paper's Table 1 counts the parameters that 50 samples store. Here are its counts beside ours, and our memory in megabytes. Sizes depend only on how many weights a mask keeps, so they are the same at every profile.

# %% tags=["hide-input"]
# @title Count the parameters and bytes
papers = {  # its counts for 50 samples
    "MLP200": {0: 9_960_500, 83: 1_695_300, 89: 1_085_700, 95: 468_150},
    "ResNet20": {0: 13_623_700, 83: 2_318_800, 89: 1_485_000, 95: 640_350},
}
rows = []
for network, data, found in [(model, train, masks), (resnet, images, resnet_masks)]:
    name = type(network).__name__
    for percent, theirs in papers[name].items():
        one = suite.brief_ensemble(network, data, found.get(("pruned", percent), {}), 1)
        fifty = bs.Ensemble(one.chains * 50)
        rows.append([name, percent, theirs, fifty.num_parameters, fifty.nbytes / 1e6])
columns = ["model", "level", "the paper's count", "our count", "MB"]
caption = "Live: the parameters and the memory of one chain of 50 samples"
viz.show_table(pd.DataFrame(rows, columns=columns), caption)

# %% [markdown]
# Our counts agree with the paper's to within a few percent. Our megabytes also include two things that its count leaves out: the positions of each mask's weights,
# and each sample's BatchNorm statistics. A position takes as much memory as a weight, but all samples from one run of the sampler, a *chain*, share one mask. So the positions add a fiftieth to a chain of 50 samples, and a fifth to a chain of five.
# That is why ten masks with five samples each take more memory than one mask with 50.
#
# ## Prediction time (Table 4)
#
# The paper's Table 4 gives speed-ups: how many times faster 50 sparse samples predict one image than 50 dense samples do. It uses GSL's sparse matrices. At 83%, 89%, 95% and 99.5% sparsity, it reports 1.03×, 1.55×, 3.25× and 17.33× on an Apple M1.
# On Colab it reports 1.33×, 2×, 4.48× and 19.86×.
#
# Our version times two general libraries for sparse matrices, SciPy and PyTorch, and our own kernels (bdlsparse). A speed-up below 1× means slower than dense.

# %% tags=["hide-input"]
# @title Show the speed-ups of prediction
predicting = recorded.query("work in ['one image', 'test set'] and mask == 'pruned'")
predicting = predicting.query("implementation != 'bdlsparse, 10 × 5'")
show_speed_ups(predicting, "How many times faster 50 pruned samples are than 50 dense")

# %% [markdown]
# For one image, the general libraries gain a few times, as in the paper. Our kernels gain far more. They read each weight's position once for all 50 samples, though we have not timed that effect separately.
#
# On the whole test set, the general libraries need about 85% sparsity just to match dense code. So at moderate sparsity, they save no time. For scale, here is how long the dense code takes:

# %% tags=["hide-input"]
# @title Show the dense times
plain = recorded.query("mask == 'none' and work != 'ResNet20 epoch'")
plain = plain.eval("milliseconds = 1000 * seconds")
caption = "Recorded: the median time of the dense implementations, on one core"
viz.show_table(plain[["work", "implementation", "milliseconds"]], caption)

# %% [markdown]
# ## One prediction outside Python
#
# An ensemble can be [exported as a C or an ONNX file](../book/manual/deploying.md). The baseline here is not dense. It is GSL in the same mask, with compressed rows or compressed columns, whichever is faster.

# %% tags=["hide-input"]
# @title Show the speed and the size of the exports
outside = on_record("export_timings")
show_speed_ups(outside, "How many times faster than GSL 50 samples predict one image")
in_c = outside.query("implementation == 'our C'")
needs = {
    "level": in_c["level"],
    "milliseconds": in_c["seconds"] * 1e3,
    "flash (MB)": in_c["flash_bytes"] / 1e6,
    "stack (kB)": in_c["stack_bytes"] / 1e3,
}
caption = "Recorded: the time and memory that our C file needs for 50 samples"
viz.show_table(pd.DataFrame(needs), caption)

# %% [markdown]
# GSL multiplies sparse matrices only in double precision, and it stores a position for every weight of every sample. Our C file uses
# single precision, and its samples share their positions. The file's size and time grow with the number of samples, so keep fewer samples if it does not fit your device.
#
# ## Scaling, and HMC
#
# The first table checks that the time falls in proportion to the work, and shows what a second core gains. The second table times the gradient that full-batch Hamiltonian Monte Carlo (HMC) needs, on 6,000 training images.

# %% tags=["hide-input"]
# @title Show the scaling, and HMC's gradient
scaling = recorded[~is_ours].query("work == 'scaling'")
scaling = scaling.replace({"a tenth of the cases": "a tenth of the images"})
show_speed_ups(scaling, "How many times faster than the whole work on one core")
gradients = on_record("hmc_timings").query("level > 0")
show_speed_ups(gradients, "How many times faster a gradient is than Pyro's")

# %% [markdown]
# A tenth of the images or of the samples takes about a tenth of the time. A second core gives less than twice the speed. The study on two workers had only one round, so its brackets show no range.
#
# ## Training ResNet20
#
# Both tables are for 512 training images. The first times an epoch of SGD with our kernels, against the fused PyTorch path. The second times that path against the loop of most tutorials.

# %% tags=["hide-input"]
# @title Show the speed-ups of training ResNet20
training = on_record("resnet_timings").query("implementation == 'bdlsparse'")
show_speed_ups(training, "How many times faster our kernels train than dense PyTorch")
in_pytorch = recorded.query("work == 'ResNet20 epoch'")
show_speed_ups(in_pytorch, "How many times faster than the tutorials' loop")

# %% [markdown]
# Our kernels beat PyTorch even without a mask. For dense layers they use [Winograd's algorithm](../book/manual/developing.md#how-the-kernels-work), which computes the same convolution with a quarter of the multiplications. That speed lets us [train on CIFAR](../book/manual/cifar.md) with only two cores. A mask speeds up ResNet20 less than it speeds up MLP200.
#
# In the recorded run on a CPU, the fused path gains little over the tutorials' loop. It is written for
# [a GPU](../book/manual/library.md#gpus), on which we have not run it. To time it on yours, run
# `bdlsparse record cost --profile paper -p benchmarks resnet_training`.
#
# ## Summary
#
# - Memory falls almost in proportion to the number of weights, because a chain stores its mask only once.
# - The time for sampling and prediction can fall as much, but only with kernels that skip the removed weights.
# - In a convolutional network, a pruned mask saves much less time than a random mask of the same sparsity.
#
# ## Exercises
#
# **1.** Time `predict` for 1, 4, 16 and 64 images. How does the time for each image change?
#
# <details><summary>Solution</summary>
#
# ```python
# import timeit
#
# predict = sparse["random", 89].predict
# for size in (1, 4, 16, 64):
#     seconds = min(timeit.repeat(lambda: predict(test.x[:size]), number=1, repeat=10))
#     print(f"{size} images: {1000 * seconds / size:.3f} ms each")
# ```
#
# The time for each image is lowest at 64. The kernels work on 64 images at once, and each call also has a fixed cost.
#
# </details>
