# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Experiment 2: random masks and many chains
#
# *In the paper, pruning takes nine to fifteen training runs, one after another. Drawing a random mask takes none. Can several random masks do as well as one pruned mask?*
#
# The paper's headline is that they can, at 83% sparsity. On Fashion-MNIST with the paper's hyperparameters, we find that this depends on how much noise the sampler adds to each training step. The paper's printed algorithm adds strong noise, and with that the headline fails. The paper also cites code that adds
# far weaker noise, and with that the headline holds. At 95% sparsity, the pruned mask wins with either noise. The first page shows these results [beside those with tuned hyperparameters](../book/introduction.md#does-the-headline-hold).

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

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.scorecard import judge
from bdlsparse.study import (
    CIFAR,
    Study,
    as_list,
    cifar_on_record,
    default_profile,
    experiments,
    get_profile,
    offer,
    on_record,
    summary,
)

viz.use_style()

# %% [markdown]
# ## Ten random masks against one pruned mask (Figure 2)
#
# This is our version of the paper's Figure 2. It shows the negative log likelihood (NLL) on the test images, so lower is better. Every point scores the averaged predictions of 50 *samples*. A sample is a network that the sampler SGHMC visited, and one run of the sampler is a *chain*.
#
# - The dark blue line, IPR, is the one to beat. It is one chain of 50 samples in a pruned mask.
# - Each line marked ×10 is ten chains of five samples. Each of those chains has its own random mask and its own SGD run.
# - The black line, Full, is one chain in the dense network.
#
# [The random masks](masks.ipynb) differ in how they share the weights among the layers. RLM(F) gives every layer the same sparsity, and RGM ignores the layers. RLM(IP) and RLM(IPR) copy the layer-wise sparsity of a pruned mask.
#
# The two panels are two temperatures T, which scale the sampler's noise. T = 1 is the algorithm that the paper prints. T = 1/N, for N training images, is the much weaker noise of the code that the paper cites.

# %% tags=["hide-input"]
# @title Plot the recorded runs
in_figure_2 = "method != 'IP' and T in ['1', '1/N']"
recorded = on_record("metrics", dataset="fmnist").query(in_figure_2)


def with_chains(rows: pd.DataFrame, chains: int) -> pd.DataFrame:
    return rows.query("chains == @chains or method in ['Full', 'IPR']")


ten = with_chains(recorded, 10)
viz.plot_against_sparsity(ten, ["nll"], title="Our version of the paper's Figure 2")

# %% tags=["hide-input"]
# @title Show the numbers
nll = summary(ten.query("level > 0"), "nll", by=["T", "method", "level"])
caption = "Test NLL at each sparsity, of one IPR chain or ten random chains"
viz.show_table(nll["nll"].unstack(), caption, digits=3, source=ten)

# %% [markdown]
# **At 83% sparsity, the winner depends on the temperature.** Look at the left end of each panel. At T = 1/N, ten random chains beat IPR, as the paper says. At T = 1, IPR beats the ten random chains.
# [The chapter on temperature](temperature.ipynb) shows that the winner also depends on the *prior*, which acts like weight decay.
#
# **At 95% sparsity, IPR wins at both temperatures,** as the paper also says. A random mask does better there if it copies IPR's layer-wise sparsity, but that closes less than half of the gap.
#
# ## Run it yourself
#
# ### Three random masks, in library calls
#
# Each chain gets a new network, a random mask, an SGD run and a few samples. To take only seconds, this cell uses three chains, 6,000 images and few epochs.

# %%
data = bs.load_data("fmnist-subset")
sampling = {"burn_in": 5, "samples": 5, "prior_precision": 60}

chains = []
for draw in range(3):
    model = bs.MLP200(seed=draw)
    mask = bs.random_layerwise_mask(model, 0.83, seed=draw)
    bs.train_sgd(model, data.train, mask=mask, epochs=10, seed=draw)
    chains.append(bs.sample_sghmc(model, data.train, mask=mask, **sampling, seed=draw))

probs = bs.Ensemble(chains).predict(data.test.x)
print(f"accuracy {bs.accuracy(probs, data.test.y):.1%}")
print(f"NLL {bs.nll(probs, data.test.y):.3f}")

# %% [markdown]
# ### Every mask, with a study
#
# A `Study` makes those calls for every mask, sparsity and number of chains. It runs them in parallel, caches each run, and returns a table with one row for each ensemble.
# To add a mask of your own to `methods`, see [Try your own idea](../book/manual/own_idea.md).

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "quick"; or "smoke", "paper", and for CIFAR "short"
seed = 0
rivals = ["Full", "IPR"]  # the baselines, which get one chain each
sparsities = None  # such as [0.83, 0.95]; None takes the default, here and below
temperatures = None  # such as [1, "1/N"]
methods = None  # such as ["RLM(F)", "RGM"], or your own, such as "mine:SNIP"
chain_counts = None  # such as [1, 5, 10]
lr = None  # the learning rate of every chain
prior_precision = None
results_dir = None  # a folder in which to save the rows of results
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler
device = "auto"  # or "cpu", "cuda"
precision = "float32"  # or, for ResNet20, "bfloat16"

# %%
study = Study.from_parameters(globals())
methods = as_list(methods, default=study.profile.random_methods)
chain_counts = as_list(chain_counts, default=study.profile.chain_counts)

baselines = experiments.single_chains(study, as_list(rivals))
ensembles = experiments.many_chains(study, methods, chain_counts)
results = study.evaluate(experiments.distinct(baselines + ensembles))
offer("metrics", results, results_dir)  # saves the rows, if results_dir is set
is_drawn = "chains == chains.max() or method in ['Full', 'IPR']"
viz.plot_against_sparsity(results.query(is_drawn))

# %% [markdown]
# This figure comes from the runs that you have just made. It shows the test accuracy, the NLL and the expected calibration error (ECE). The default profile, `quick`, trains so briefly that IPR has an unfair lead:
# the pruned network is trained again in every round, and a random mask is trained only once.

# %% [markdown] tags=["recorded"]
# ## How many chains does it take?
#
# The next three figures divide the same 50 samples among one, five and ten random masks, on Fashion-MNIST.
#
# ### One chain (Figure 5)
#
# Here each random mask has a single chain, like IPR. The panels show test accuracy, NLL and expected calibration error (ECE), at each of the two temperatures. At 83% and T = 1/N, even one RLM(F) chain has a slightly lower NLL than IPR. As the sparsity rises, a single random mask quickly falls behind.

# %% tags=["hide-input"]
# @title Plot one chain in each mask
title = "Our version of the paper's Figure {}"
viz.plot_against_sparsity(with_chains(recorded, 1), title=title.format(5))

# %% [markdown]
# ### Five chains (Figure 6)
#
# Here five random masks have ten samples each, and IPR still has one chain. The panels show test accuracy, NLL and calibration error, at each of the two temperatures. Five masks have a lower NLL than one.

# %% tags=["hide-input"]
# @title Plot five chains in each kind of random mask
viz.plot_against_sparsity(with_chains(recorded, 5), title=title.format(6))

# %% [markdown]
# ### Ten chains (Figure 7)
#
# Here ten random masks have five samples each. The panels of the NLL repeat Figure 2, and the others add test accuracy and calibration error, at each of the two temperatures.

# %% tags=["hide-input"]
# @title Plot ten chains in each kind of random mask
viz.plot_against_sparsity(ten, title=title.format(7))

# %% tags=["hide-input"]
# @title Compare one, five and ten chains
cold = recorded.query("method == 'RLM(F)' and level == 83 and T == '1/N'")
caption = "Test scores of RLM(F) at 83% and T = 1/N, by the number of chains"
viz.show_table(summary(cold, ["nll", "ece"], by="chains"), caption, source=cold)

# %% [markdown]
# Most of the gain in NLL comes with the first five chains. The calibration error moves the other way, and is higher for ten chains than for one.
#
# ## ResNet20 on CIFAR
#
# These figures make the same comparison in the convolutional network ResNet20. The panels show test accuracy, NLL and calibration error, at each of the two temperatures. A cross on a dotted line is a single chain in a random mask.

# %% tags=["hide-input"]
# @title Plot the recorded runs on CIFAR
cifar = cifar_on_record("metrics")
viz.say_scale(cifar)
title = "Our version of the paper's Figures 2 and 5 to 7"
viz.plot_against_sparsity(cifar.query(in_figure_2), title=title)

# %% tags=["hide-input"]
# @title Show the numbers, and judge the claims
short = with_chains(
    cifar.query("profile == 'short' and level > 0 and T != 'SGD-long'"), 5
)
nll = summary(short, "nll", by=["dataset", "level", "method", "chains", "T"])
caption = "Test NLL at each temperature, and before sampling (SGD)"
viz.show_table(nll["nll"].unstack(), caption, digits=3, source=short)
viz.show_verdicts(judge(claims=(8, 9, 10), datasets=CIFAR, profile="short"))

# %% [markdown]
# **With the shortened protocol, random masks lose on both data sets.** On CIFAR-10 at 83%, the NLL of five RLM(F) chains is a fifth to a quarter higher than that of the pruned chain. The column SGD shows that this gap is there before any sampling.
# At 95% the gap is wider still, though we have few runs there. Copying IPR's layer-wise sparsity closes less than a third of the gap at 83%.
#
# ### A better mask, or more training?
#
# The shortened protocol may favour pruning. At 83%, its pruned network comes from five training runs in a row, and each random mask gets only one. To test that, we train a single random mask for as many epochs as all five runs together.
# Nothing in this table is sampled.

# %% tags=["hide-input"]
# @title Compare with longer training
unsampled = cifar.query(
    "dataset == 'cifar10' and profile == 'short' and level == 83 and T in ['SGD', 'SGD-long']"
)
control = unsampled.query("method == 'RLM(F)' and T == 'SGD-long'")
paired = unsampled.query(
    "seed in @control.seed and (method == 'RLM(F)' or (method == 'IPR' and T == 'SGD'))"
).rename(columns={"chains": "networks"})
scores = summary(paired, ["nll", "accuracy"], by=["method", "networks", "train_epochs"])
caption = "Test scores of SGD networks at 83%, with their epochs in all"
viz.show_table(scores, caption, source=paired)

# %% [markdown]
# **Longer training closes more than half of the gap.** In one seed, a random mask that trains for 80 epochs comes much closer to IPR than one that trains for 16. It also beats five random masks that share those 80 epochs.
# IPR is still ahead. We do not know how five random masks would do if each trained for so long, so the paper's schedule may give another answer.
#
# ## The cost of training (Table 2)
#
# These tables count every run that an ensemble needs, including its chains. So RLM(IP) and RLM(IPR) pay for the pruning that they copy. *Compute* is the time on one core. *Wall clock* is the time if every chain has a core of its own.
# The epochs are exact. The seconds are rough, because the seeds ran on different, shared machines.

# %% tags=["hide-input"]
# @title Show the costs
costs = ["train_epochs", "train_seconds", "wall_seconds"]
for rows in (recorded, cifar.query("dataset == 'cifar10' and method != 'IP'")):
    rows = rows.query(
        "T == '1' and (method in ['Full', 'IPR', 'RLM(F)'] or chains == chains.max())"
    )
    table = summary(rows, costs, by=["profile", "method", "chains", "level"])
    viz.show_table(table, "The cost of training each ensemble at T = 1", source=rows)

# %% [markdown]
# On Fashion-MNIST at 89%, ten RLM(F) chains need more epochs than IPR, but fewer seconds. Our kernels skip the removed weights, so a random mask is cheap from its
# first epoch, while pruning must start with the dense network. Ten cores would also run the ten random chains at once. They would not speed up pruning, whose rounds follow one another.
#
# The paper's own Table 2 is for CIFAR-10 on a GPU. It gives IPR 19,244 s, 22,866 s and 30,111 s at the three sparsities. It gives one, five and ten random chains 2,943 s, 12,452 s and 24,338 s.
# So ten random chains cost 1.06 times as much as IPR at 89%. Counting the epochs of its schedule gives a similar ratio:

# %%
paper = get_profile("paper", "cifar10")
trainings = paper.rounds[1] + 2  # the dense one, each round's, and one before the chain
pruned = trainings * paper.sgd.epochs + paper.sghmc.epochs
random = 10 * (paper.sgd.epochs + paper.sghmc.burn_in) + paper.sghmc.samples
round(random / pruned, 2)

# %% [markdown]
# ## Summary
#
# - On Fashion-MNIST at 83%, with the paper's hyperparameters, ten random masks beat one pruned mask at T = 1/N and lose to it at T = 1.
# - At 95%, with those hyperparameters, the pruned mask wins at both temperatures. [With both sides tuned](frontier.ipynb#the-headline-with-both-sides-tuned), the random masks catch up.
# - In a briefly trained ResNet20, the pruned mask wins at 83% too. In one seed, equal training takes away most of its lead over one random mask.
# - Random masks can train side by side, and rounds of pruning cannot.
#
# ## Exercises
#
# **1.** The headline changes two things at once: the kind of mask, and the number of chains. How would you separate them?
#
# <details><summary>Solution</summary>
#
# Give both kinds of mask the same number of chains. `study.pool` describes a given number of chains, each in a mask of its own.
#
# ```python
# kinds = [(method, count) for method in ("RLM(F)", "IPR") for count in (1, 2)]
# rows = study.evaluate(study.pool(method, 0.83, count) for method, count in kinds)
# print(rows.pivot(index="method", columns="chains", values="nll"))
# ```
#
# Along a row of this table only the number of chains changes, and down a column only the mask. [The tuned comparison](frontier.ipynb) does this at full scale.
#
# </details>
#
# **2.** Try a milder sparsity, such as 59%. At T = 1, does the gap between ten random chains and IPR narrow?
#
# <details><summary>Solution</summary>
#
# ```python
# for sparsity in (0.59, 0.83):
#     sides = [study.pool("RLM(F)", sparsity, 10), study.pool("IPR", sparsity, 1)]
#     random_nll, pruned_nll = study.evaluate(sides)["nll"]
#     print(f"At {sparsity:.0%} the gap is {random_nll - pruned_nll:.3f}")
# ```
#
# Yes. The more weights a mask keeps, the less it matters which ones they are.
#
# </details>
