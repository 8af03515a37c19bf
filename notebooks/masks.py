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
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.study import Study, check_parameters, default_profile, offer, on_record

viz.use_style()

# %% tags=["parameters"]
profile = default_profile()  # "smoke", "quick" (the default) or "paper"
seed = 0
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
# ## Making masks
#
# A mask is a dictionary of boolean tensors, `True` where a weight is kept. A random one takes no time:

# %% tags=["nbval-check-output"]
model = bs.MLP200(seed=0)
mask = bs.random_layerwise_mask(model, 0.95, seed=0)
{name: f"{int(keep.sum())} of {keep.numel()}" for name, keep in mask.items()}

# %% [markdown]
# Notice the last layer: 100 weights are left to connect 200 units to 10 classes, so at least half of those
# units have no say at all.
#
# Pruning returns the trained network of every round, and each round's mask lies within the one before. Here are
# three hasty rounds on a few images of Fashion-MNIST, which the folded cell above has loaded:

# %% tags=["nbval-check-output"]
few = study.data.train.balanced_subset(300)
ladder = bs.iterative_pruning(model, few, rounds=3, rewind=True, epochs=1, seed=0)
[f"{level.sparsity:.1%}" for level in ladder]

# %% [markdown]
# ## Live: which pixels does each mask look at?
#
# For the experiments we ask a `Study` for runs. It makes the same calls, in parallel, and caches the results so
# that later chapters reuse them. Its *profile* sets the scale: `quick` for the live parts, and `paper` for the recorded ones.
#
# A *level* of sparsity is given in rounds of pruning, and a random mask keeps exactly as many weights as pruning does at that level.
# The paper's 83%, 89% and 95% are its rounds 8, 10 and 14. `quick` prunes faster, and gets there in 4, 5 and 7.
#
# Each pixel has 200 weights into the first layer. We count how many survive.


# %%
def survivors(method: str, rounds: int) -> dict:
    mask = study.mask(study.sgd(method, rounds))
    return {
        "sparsity": bs.mask_sparsity(mask),
        "pixels": mask["layers.0.weight"].sum(dim=0).tolist(),
        "kept": [1 - sparsity for sparsity in bs.layer_sparsities(mask).values()],
    }


methods = ["IP", "IPR", "RLM(IP)", "RLM(IPR)", "RLM(F)", "RGM"]
last = study.profile.rounds[-1]
study.compute([study.sgd("IP", last), study.sgd("IPR", last)])

# %% tags=["hide-input"]
masks = pd.DataFrame(
    study.describe(study.sgd(method, rounds)) | survivors(method, rounds)
    for method in methods
    for rounds in range(1, last + 1)
)
offer("masks", masks)  # for `bdlsparse record`; in your own runs it does nothing
viz.plot_kept_pixels(masks[masks["rounds"].isin(study.profile.rounds)])

# %% [markdown]
# Each square is one mask, seen as a 28 × 28 image; the brighter a pixel, the more weights it keeps. After the
# short training of the `quick` profile, a weight's size is still mostly the luck of its initialisation, so
# the pruned masks show only a faint pattern. They are darker because they move weights to the later layers.

# %% [markdown] tags=["recorded"]
# ## Recorded: after full training

# %% tags=["hide-input"]
recorded = on_record("masks")
viz.MaskExplorer(recorded)

# %% [markdown]
# Slide through the rounds. With full training, pruning learns where the clothes are: it gives up the corners and
# the sides, which are black in almost every image, and keeps most along the garments' outlines. The random mask
# stays featureless. By the last round, IPR has moved more of its budget out of the first layer than IP has.
#
# ## Recorded: how much of each layer survives?

# %% tags=["hide-input"]
sparsest = recorded[recorded["rounds"] == recorded["rounds"].max()]
names = ["784 → 200", "200 → 200", "200 → 10"]
by_layer = sparsest.assign(layer=[names] * len(sparsest)).explode(
    ["layer", "kept"], ignore_index=True
)
by_layer["kept"] = by_layer["kept"].astype(float) * 100
figure, axis = plt.subplots(figsize=(8, 2.8))
colours = {
    "hue": "method",
    "hue_order": methods,
    "palette": viz.COLOURS,
    "saturation": 1,
}
sns.barplot(by_layer, x="layer", y="kept", errorbar=("pi", 100), ax=axis, **colours)
axis.set(ylabel="weights kept (%)", title=f"{sparsest['sparsity'].iloc[0]:.1%} sparse")
axis.legend(ncols=2, title=None, loc="upper left", columnspacing=0.8)
figure.suptitle(viz.source_of(sparsest), fontsize=9, color="0.35")
plt.show()

share = by_layer.groupby(["method", "layer"])["kept"].mean()
viz.say(
    f"Pruning spares the small last layer: IPR keeps {share['IPR', names[2]]:.0f}% of it, where a fixed rate "
    f"keeps {share['RLM(F)', names[2]]:.1f}%. It pays with the first layer, which holds four fifths of the "
    f"weights, and of which it keeps {share['IPR', names[0]]:.1f}%. RLM(IP) and RLM(IPR) copy these rates and "
    "nothing else, which lets [Experiment 2](random_masks.ipynb) tell the rates' effect from the pattern's."
)

# %% [markdown]
# ## What we learned
#
# - Pruning decides two things: how many weights each layer keeps, and which ones.
# - RLM(F) and RGM decide neither, and are free. In layers this large they are almost the same mask.
# - RLM(IP) and RLM(IPR) look cheap, but need the whole pruning ladder to learn their rates.
#
# ## Exercises
#
# 1. Raise the sparsity of `random_layerwise_mask` until it warns you. Which layer goes first, and why?
# 2. In the `"layers.2.weight"` of the 95% `mask` above, count the units of the second hidden layer that have no weight to any class.
# 3. Train `model` with `bs.train_sgd(model, study.data.train, epochs=10)`. `bs.magnitude_mask(model, 0.95)` then prunes it in one shot.
#    Draw that mask, `m`, with `plt.matshow(m["layers.0.weight"].sum(dim=0).view(28, 28))`. How does it differ from IP's?
