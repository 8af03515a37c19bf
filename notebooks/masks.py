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
# *A network that is 95% sparse keeps one weight in twenty. Which ones should it keep?*
#
# Pruning keeps the weights that training made largest. The paper prunes a little at a time and trains again in between, which takes many training runs. A purely random mask needs no training, but it knows nothing about the data.
# [The paper's headline](../book/introduction.md#does-the-headline-hold) compares these two kinds of mask. In the table below, they are named IPR and RLM(F).
#
# The paper has two pruned masks and four random ones. We keep its names for them.
#
# | mask | how it is chosen | training that it needs |
# |---|---|---|
# | **IP** | Iterative pruning ([Han et al., 2015](../book/bibliography.md)). Each *round* trains the network, and then removes the smallest 20% of the remaining weights. | one run for each round |
# | **IPR** | Iterative pruning with rewinding ([Frankle and Carbin, 2019](../book/bibliography.md)). After each round, the remaining weights go back to their initial values. | one run for each round |
# | **RLM(IP)**, **RLM(IPR)** | A random layer-wise mask. Each layer keeps as many weights as IP or IPR kept there, but at random places. | all of the pruning |
# | **RLM(F)** | A random layer-wise mask with a fixed sparsity, which is the same in all layers. | none |
# | **RGM** | A random global mask. It draws weights from the whole network, and ignores the layers. | none |
#
# The *sparsity* is the fraction of the weights that a mask removes. A mask never removes a bias.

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
import matplotlib.pyplot as plt
import seaborn as sns

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.study import Study, default_profile, measures, offer, on_record

viz.use_style()

# %% [markdown]
# ## Which pixels does each mask look at?
#
# In our network for Fashion-MNIST, each pixel has 200 weights into the first layer. The figure draws each mask as a 28 × 28 image. The brighter a pixel is, the more of its weights the mask keeps.

# %%
recorded = on_record("masks")
viz.MaskExplorer(recorded)

# %% [markdown]
# Move the slider through the rounds of pruning. The pruned masks learn where the clothes are. They give up the corners and
# the sides, which are black in almost every image, and keep the most weights along the garments' outlines. The random mask shows no pattern.
#
# ## Making masks
#
# A mask is a dictionary of boolean tensors, which are `True` where a weight is kept. A purely random mask takes no time to make:

# %% tags=["nbval-check-output"]
model = bs.MLP200(seed=0)
mask = bs.random_layerwise_mask(model, 0.89, seed=0)
{name: f"{int(keep.sum())} of {keep.numel()}" for name, keep in mask.items()}

# %% [markdown]
# Notice the last layer. Only 220 weights are left to connect 200 hidden units to 10 classes. By chance, about a third of those
# units have no weight to any class.
#
# Pruning returns the trained network of every round, starting with the dense one. Here are three brief rounds on a few images, and the sparsity after each:

# %% tags=["nbval-check-output"]
few = bs.load_data("fmnist-subset").train.balanced_subset(300)
networks = bs.iterative_pruning(model, few, rounds=3, rewind=True, epochs=1, seed=0)
[f"{network.sparsity:.1%}" for network in networks]

# %% [markdown]
# ## Run it yourself: all six masks
#
# The experiments need hundreds of training runs, so we ask a `Study` for them. A study makes the same library calls as above, but it runs them in parallel and keeps the results
# in a cache. Its *profile* sets the scale. The profile `paper` has the paper's schedules and all of the data. The profile `quick`, which this notebook runs, has a tenth of the images and a few epochs.
#
# Iterative pruning can only reach the sparsities at which a round ends. The paper's "83%", "89%" and "95%" are really 83.2%, 89.3% and 95.6%, and we keep its names for them. A random mask gets exactly as many weights as the
# pruned mask that it is compared with.

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
sparsities = None  # such as [0.83, 0.95]; None takes the default, here and below
results_dir = None  # a folder in which to save the rows of results
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler

# %%
study = Study.from_parameters(globals())
methods = ["IP", "IPR", "RLM(IP)", "RLM(IPR)", "RLM(F)", "RGM"]
shown_rounds = [study.sgd("IP", sparsity).rounds for sparsity in study.sparsities]
last = max(shown_rounds)
study.compute([study.sgd("IP", rounds=last), study.sgd("IPR", rounds=last)])

runs = [
    study.sgd(method, rounds=rounds)
    for method in methods
    for rounds in range(1, last + 1)
]
masks = measures.masks(study, runs)
offer("masks", masks, results_dir)  # saves the rows, if results_dir is set
viz.plot_kept_pixels(masks[masks["rounds"].isin(shown_rounds)])

# %% [markdown]
# Each square is again one mask, and brighter pixels keep more weights. After the brief training of the `quick` profile, the pruned masks show only a faint pattern.
# All six masks keep the same number of weights, but the squares show only the first layer. The pruned masks look darker than RLM(F), so they must keep more weights in the later layers. The next section shows that.

# %% [markdown] tags=["recorded"]
# ## How much of each layer survives?
#
# The bars show the share of each layer's weights that a mask keeps, in our recorded runs at the highest sparsity.

# %% tags=["hide-input"]
# @title Plot the share that each layer keeps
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
# Pruning spares the small last layer: IPR keeps several times as much of it as RLM(F) does. In return, IPR keeps less of the first layer, which holds four fifths of all
# weights. RLM(IP) and RLM(IPR) copy this *layer-wise sparsity* from pruning, and nothing else. [Experiment 2](random_masks.ipynb) uses them to measure what the layer-wise sparsity alone is worth.
#
# ## Summary
#
# - Pruning decides two things: how many weights each layer keeps, and which ones.
# - RLM(F) and RGM ignore the data, and cost nothing. In layers this large, the two give each layer almost the same sparsity.
# - RLM(IP) and RLM(IPR) look cheap, but they need all the rounds of pruning to learn their layer-wise sparsity.
#
# ## Exercises
#
# **1.** In the last layer of `mask`, count the hidden units that have no weight to any class. How many would you expect by chance?
#
# <details><summary>Solution</summary>
#
# ```python
# has_a_weight = mask["layers.2.weight"].any(dim=0)
# print(int((~has_a_weight).sum()), "found;", round(200 * 0.89**10), "expected")
# ```
#
# A unit has ten weights, and each is removed with probability 0.89. So a share of about $0.89^{10}$ of the 200 units loses all ten.
#
# </details>
#
# **2.** Raise the sparsity of `random_layerwise_mask` until it warns you. What is lost first?
#
# <details><summary>Solution</summary>
#
# ```python
# sparser = bs.random_layerwise_mask(bs.MLP200(), 0.98, seed=0)
# ```
#
# The warning says that some pixels have no path to the output. Such a pixel may still have weights, but they all lead to hidden units that reach no class.
#
# </details>
#
# **3.** Train a dense network, and prune it to 95% in one step with `bs.magnitude_mask`. Which layer keeps the largest share of its weights?
#
# <details><summary>Solution</summary>
#
# ```python
# dense = bs.MLP200(seed=0)
# bs.train_sgd(dense, study.data.train, epochs=10, seed=0)
# print(bs.layer_sparsities(bs.magnitude_mask(dense, 0.95)))
# ```
#
# The last layer has the lowest sparsity, so it keeps the largest share. Pruning in one step thus spares the same layer as pruning in rounds.
#
# </details>
