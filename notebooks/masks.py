# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Six ways to choose a mask
#
# *A network that is 95% sparse keeps one weight in twenty. Which ones?*
#
# Pruning keeps the weights that trained largest, and is dear. A random mask is free, and blind to the data.
#
# The paper tries two expensive answers, which look at trained weights, and four that are partly or wholly
# random.
#
# | mask | how it is chosen | training that it needs |
# |---|---|---|
# | **IP** | Iterative pruning ([Han et al., 2015](../book/bibliography.md)): train, remove the smallest 20% of the weights, train on, and repeat. | one run a round |
# | **IPR** | The same, but each round *rewinds* the survivors to their initial values ([Frankle and Carbin, 2019](../book/bibliography.md)). | one run a round |
# | **RLM(IP)**, **RLM(IPR)** | Random within each layer, with as many weights in each layer as IP or IPR kept. | all of the pruning |
# | **RLM(F)** | Random within each layer, with one fixed rate for all layers. | none |
# | **RGM** | Random over the whole network. | none |
#
# Masks cover weights, never biases. A *sparsity* is the fraction of the weights that is removed.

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
import matplotlib.pyplot as plt
import seaborn as sns

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.study import Study, default_profile, measures, offer, on_record

viz.use_style()

# %% [markdown]
# ## Recorded: which pixels does each mask look at?
#
# In our network for Fashion-MNIST, each pixel has 200 weights into the first layer. Each square is one mask, seen as a 28 × 28 image: the brighter a pixel, the more of its weights survive.

# %%
recorded = on_record("masks")
viz.MaskExplorer(recorded)

# %% [markdown]
# Slide through the rounds. With full training, pruning learns where the clothes are: it gives up the corners and
# the sides, which are black in almost every image, and keeps most along the garments' outlines. The random mask
# stays featureless. By the last round, IPR has moved more of its budget out of the first layer than IP has.

# %% [markdown]
# ## Making masks
#
# A mask is a dictionary of boolean tensors, `True` where a weight is kept. A random one takes no time:

# %% tags=["nbval-check-output"]
model = bs.MLP200(seed=0)
mask = bs.random_layerwise_mask(model, 0.89, seed=0)
{name: f"{int(keep.sum())} of {keep.numel()}" for name, keep in mask.items()}

# %% [markdown]
# Notice the last layer: about 220 weights are left to connect 200 units to 10 classes, so by chance a third of those
# units have no say at all. At 95% it is two thirds, and some pixels lose every path to the output.
#
# Pruning returns the trained network of every round, and each round's mask lies within the one before. Here are
# three hasty rounds on a few images of Fashion-MNIST:

# %% tags=["nbval-check-output"]
few = bs.load_data("fmnist-subset").train.balanced_subset(300)
ladder = bs.iterative_pruning(model, few, rounds=3, rewind=True, epochs=1, seed=0)
[f"{level.sparsity:.1%}" for level in ladder]

# %% [markdown]
# ## Live: all six
#
# For the experiments we ask a `Study` for runs. It makes the same calls, in parallel, and caches the results so
# that later chapters reuse them. Its *profile* sets the scale: `quick` for the live parts, and `paper` for the recorded ones.
#
# A *level* of sparsity is given in rounds of pruning, and a random mask keeps exactly as many weights as pruning does at that level.
# The paper's 83%, 89% and 95% are its rounds 8, 10 and 14; the last is really 95.6%. `quick` prunes faster, and gets there in 4, 5 and 7.

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler

# %%
study = Study.from_parameters(globals())
methods = ["IP", "IPR", "RLM(IP)", "RLM(IPR)", "RLM(F)", "RGM"]
last = study.levels[-1]
study.compute([study.sgd("IP", last), study.sgd("IPR", last)])

runs = [
    study.sgd(method, rounds) for method in methods for rounds in range(1, last + 1)
]
masks = measures.masks(study, runs)
offer("masks", masks)  # to `bdlsparse record`; otherwise it does nothing
viz.plot_kept_pixels(masks.query("level in [83, 89, 95]"))

# %% [markdown]
# At the `quick` profile the pruned masks show only a faint pattern, probably because so brief a training leaves the weights
# near their start. They are darker because they move weights to the later layers.

# %% [markdown] tags=["recorded"]
# ## Recorded: how much of each layer survives?

# %%
sparsest = recorded.query("level == 95")
layers = [["784 → 200", "200 → 200", "200 → 10"]] * len(sparsest)
by_layer = sparsest.assign(layer=layers).explode(["layer", "kept"], ignore_index=True)
by_layer["weights kept (%)"] = 100 * by_layer["kept"].astype(float)

figure, axis = plt.subplots(figsize=(8, 2.8))
colours = {
    "hue": "method",
    "hue_order": methods,
    "palette": viz.COLOURS,
    "saturation": 1,
}
sns.barplot(by_layer, x="layer", y="weights kept (%)", errorbar=("pi", 100), **colours)
axis.legend(ncols=2, title="95.6% sparse", loc="upper left", columnspacing=0.8)
figure.suptitle(viz.source_of(sparsest), fontsize=9, color="0.35")
plt.show()

# %% [markdown]
# Pruning spares the small last layer: IPR keeps several times as much of it as a fixed rate does. It pays with the first layer, which holds four fifths of the
# weights. RLM(IP) and RLM(IPR) copy these rates and nothing else, which lets [Experiment 2](random_masks.ipynb) measure what the rates alone are worth.

# %% [markdown]
# ## What we learned
#
# - Pruning decides two things: how many weights each layer keeps, and which ones.
# - RLM(F) and RGM decide neither, and are free. In layers this large they are almost the same mask.
# - RLM(IP) and RLM(IPR) look cheap, but need the whole pruning ladder to learn their rates.
#
# ## Exercises
#
# 1. Raise the sparsity of `random_layerwise_mask` until it warns you. What is lost first, and why?
# 2. In the `"layers.2.weight"` of the `mask` above, count the units of the second hidden layer that have no weight to any class.
# 3. Train `model` with `bs.train_sgd(model, study.data.train, epochs=10)`. `bs.magnitude_mask(model, 0.95)` then prunes it in one shot.
#    Draw that mask, `m`, with `plt.matshow(m["layers.0.weight"].sum(dim=0).view(28, 28))`. How does it differ from IP's?
