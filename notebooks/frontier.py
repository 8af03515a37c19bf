# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What to train for your budget
#
# *The paper gives every mask the same hyperparameters. If you tune each one, what is the best use of your memory?*
#
# On Fashion-MNIST, the best use is several very sparse networks, each pruned into a mask of its own. Running a sampler from each of those networks hardly improves their predictions.
#
# A *chain* is one run of that sampler: it goes on training with added noise, and keeps copies of the network, which are called *samples*. The paper's headline is that ten chains in random masks do as well as one chain in a pruned mask. This chapter tests that with both sides tuned. With the same number of samples and epochs on each side, the headline holds at 83% and at 95% sparsity. The first page sets that [beside the untuned results](../book/introduction.md#does-the-headline-hold).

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
from itertools import product

import pandas as pd
from IPython.display import display

from bdlsparse import viz
from bdlsparse.benchmarks.tuned import tune
from bdlsparse.study import (
    Study,
    as_list,
    as_number,
    as_sparsities,
    check_parameters,
    default_profile,
    offer,
    on_record,
    recorded_table,
    summary,
)

viz.use_style()

# %% [markdown]
# ## What should you train?
#
# Every dot in this interactive figure is a network, or an ensemble of networks, that we tuned on held-out images. It shows the negative log likelihood (NLL) on the test images against the memory, so the best dots are at the lower left.
# Set a budget. The figure then circles the best dot that fits, and shows the code that trains it.
#
# | name | the network's mask |
# |---|---|
# | Full | none: the network is dense |
# | IPR | pruned in rounds, with the weights reset after each round |
# | RLM(F) | random, with the same sparsity in every layer |
# | ER | random, with small layers left denser (Erdős–Rényi) |
# | SET | starts as ER, and changes during training (dynamic sparse training) |
#
# A model marked *OPT* was trained by SGD alone. In a model marked *SGHMC*, which is the sampler's name, each network then started a chain, and the model keeps several samples from each chain. Most dots come from [our survey of masks](#does-the-mask-matter).

# %% tags=["remove-input"]
# @title Explore the recorded models
recorded = on_record("frontier").eval("MB = bytes / 1e6")
full = recorded.query("train_cases == 54_000")
models = full.query("inference in ['OPT', 'SGHMC']")
models = models.query("level < 98 or method != 'RLM(F)'")  # which is off the chart
viz.TradeOffExplorer(models, max_megabytes=0.5)

# %% [markdown]
# The circle marks the best *test* score, which includes some luck. The table below chooses fairly. For each budget, it takes the model that did best on the held-out images, and compares its test NLL with that of one tuned dense network.

# %% tags=["hide-input"]
# @title Choose a model for each budget
MODEL = ["method", "level", "inference", "chains", "train_epochs"]
dense = models.query("method == 'Full' and chains == 1 and epochs == 60")


def gaps_to(baseline: pd.DataFrame, rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Each group's NLL minus the baseline's, seed by seed, with a 95% interval."""
    groups = rows[by].drop_duplicates()
    copies = baseline.drop(columns=by, errors="ignore").merge(groups, "cross")
    return summary(rows, "nll", by, minus=copies).drop(columns="seeds")


means = models.groupby(MODEL, as_index=False)[["MB", "held_out_nll"]].mean()
best = pd.concat(
    means[means["MB"] <= budget].nsmallest(1, "held_out_nll").assign(budget=budget)
    for budget in (0.05, 0.1, 0.5, 5)
)
chosen = models.merge(best[[*MODEL, "budget"]])
table = best.set_index("budget")[[*MODEL, "MB"]]
table = table.join(gaps_to(dense, chosen, ["budget"]))
table = table.rename(columns={"chains": "members", "nll": "NLL − dense"})
caption = (
    f"The best model within each budget. The dense network has an NLL of {dense['nll'].mean():.3f} "
    f"in {dense['MB'].mean():.1f} MB, after 60 epochs. Below zero, the model beats it"
)
viz.show_table(table.rename_axis("budget (MB)"), caption, digits=3, source=models)

# %% [markdown]
# **Our recommendation is to spend memory on more networks, and to make each one very sparse.** Ten pruned networks at 98% sparsity clearly beat the dense network, in under half of its memory. They need no sampling.
#
# But those ten also train for twenty times as many epochs as the dense network does. What if dense networks get as much training? In the next table, every model trains for 600 epochs in all, pruning included, and every model gets the same search for SGD's hyperparameters.

# %% tags=["hide-input"]
# @title Compare the models that have 600 epochs
equal_epochs = models.query("train_epochs == 600")
by = ["method", "level", "inference", "chains"]
table = summary(equal_epochs, ["train_epochs", "MB", "nll"], by).drop(columns="seeds")
ten_dense = equal_epochs.query("method == 'Full'")
gaps = gaps_to(ten_dense, equal_epochs.query("method != 'Full'"), by)
table = table.join(gaps.rename(columns={"nll": "NLL − Full's"})).sort_values("nll")
table = table.rename_axis(index={"chains": "members"})
caption = "Test NLL and memory at equal training. Below zero, a model beats the ten dense networks (Full)"
viz.show_table(table, caption, digits=3, source=equal_epochs)

# %% [markdown]
# **At equal training, ten pruned networks do as well as ten dense ones, in about a twenty-fifth of the memory.** The pruned ensemble has the lower NLL, but its interval includes zero, so we do not claim that it is better.
# The ten dense networks have three seeds, so the gaps use those three. The other models have five.
#
# The recommendation has three limits:
#
# - **It costs training.** Ten networks need about ten times the epochs of one, and pruning adds to that. If you cannot prune, [SET](#does-the-mask-matter) is the next best mask.
# - **It needs enough members.** In 0.1 MB, three pruned networks only come close to the dense network, and a single one is clearly worse.
# - **It is for this small network.** In ResNet20 on CIFAR-10, an untuned ensemble of SET networks [lost to one dense network](#other-ways-to-spend-the-memory).
#
# *The ten-minute path ends here.*
#
# ## The headline, with both sides tuned
#
# The paper's headline compares ten chains in random masks with one chain in a pruned mask. Here both sides are tuned. Each side stores 50 samples in all, and both train for 600 epochs in all, pruning included.
# The two sides therefore store equally many weights. The random side still takes a sixth more memory, because it must also store ten masks.

# %% tags=["hide-input"]
# @title Compare the two sides
equal = full.query("inference == 'SGHMC' and samples == 50")
random, pruned = equal.query("method == 'RLM(F)'"), equal.query("method == 'IPR'")
shorter = full.query(
    "method == 'IPR' and level == 95 and chains == 1 and samples == 10"
)
by = ["level", "method", "chains", "samples", "train_epochs"]
table = pd.concat(summary(rows, ["MB", "nll"], by) for rows in (equal, shorter))
viz.show_table(table, "Test NLL, memory and epochs of each side", source=equal)

gaps = summary(random, "nll", "level", minus=pruned).rename(columns={"nll": "gap"})
caption = "The random masks' test NLL, minus the pruned mask's. Below zero, they win"
viz.show_table(gaps, caption, digits=3, source=equal)

# %% [markdown]
# **With both sides tuned, the random masks win clearly at 83%, and do at least as well at 95%.**
#
# They are ahead at 95% too, but our search may not have found the pruned side's best recipe. The row with 104 epochs is a pruned chain from [our survey](#does-the-mask-matter). It has only ten samples, and yet a lower NLL than the pruned chain with 600 epochs. Against that shorter chain, the random masks only draw level, and they take five times as much memory.
#
# ## Run it yourself
#
# ### Tune a method
#
# `tune` gives every method the same treatment:
#
# 1. It holds out a tenth of the training images.
# 2. It searches for SGD's weight decay and learning rate, by the NLL on those images. An ensemble often does best with less weight decay than a single network, so each size of ensemble gets its own search.
# 3. If the networks are to be sampled, SGD gets half of the epochs and the sampler gets the other half. A second search then chooses the sampler's learning rate, its *temperature*, which scales the noise, and its *prior*, which acts like weight decay.
# 4. It trains the winning choice for each seed, and only then scores it on the test images.
#
# A search changes one hyperparameter at a time, and moves wherever the held-out NLL is lower. To save time, it judges an ensemble of ten by training five members and extrapolating.

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
repeats = 1  # how many seeds, from that one on, share the search
methods = ["RLM(F)", "IPR"]  # or "Full", "ER", "SET", "Narrow", or "mine:SNIP"
sparsities = [0.95]
inferences = ["OPT", "SGHMC"]  # or "SWAG", "subspace", "Laplace", "IVON"
members = [2]  # the sizes of the ensembles
epochs = None  # of each member; None takes the default, here and below
trials = None  # of each search
images = None  # to train on
results_dir = None  # a folder in which to save the rows of results
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once

# %%
check_parameters()
seed = as_number(seed)
limits = {"epochs": epochs, "trials": trials, "images": images}
options = {name: as_number(value) for name, value in limits.items() if value}
options |= {"profile": profile, "seeds": range(seed, seed + as_number(repeats))}
options |= {"data_dir": data_dir, "cache_dir": cache_dir, "workers": workers}

rows = []
for choice in product(
    as_list(methods), as_sparsities(sparsities), as_list(inferences), as_list(members)
):
    tuned = tune(*choice, **options)
    offer("frontier", tuned.rows, results_dir)  # saves them, if results_dir is set
    offer("trials", tuned.trials, results_dir)
    rows.append(tuned.rows.eval("MB = bytes / 1e6"))

live = pd.concat(rows, ignore_index=True).drop_duplicates([*MODEL, "seed"])
table = summary(live, ["MB", "nll"], by=MODEL)
viz.show_table(table, "Test NLL, memory and epochs of each tuned model", source=live)

# %% [markdown]
# The default profile, `quick`, has a tenth of the images and a third of the epochs, so it need not pick the recorded winner. Pruning also uses up some of those epochs, and a chain keeps at most one sample an epoch. So here the pruned chains have fewer samples than the random ones, and take less memory.
#
# ### Add a model to the figure
#
# The figure below holds all our recorded models. At first it shows those with the paper's hyperparameters on Fashion-MNIST. To see the others, open *More controls* and use the *Data* menu. In Jupyter or Colab, the form under the figure trains a model of your choice and adds its dot. With the default profile, that takes seconds.
# That profile uses fewer images than our recorded runs did, so the menu lists your models separately from ours.
#
# **If you choose CIFAR in that menu, compare the models by memory, and not by training time or prediction time.** We recorded CIFAR on several kinds of processor, and some processors were twice as fast as others. We also timed the dense ResNet20's predictions with older code that took about twice as long, so the figure exaggerates the sparse models' advantage.
# For a fair comparison of speed, see [the benchmarks](cost.ipynb#prediction-time-table-4), which run dense and sparse networks on one machine.

# %%
explorer = viz.TradeOffExplorer()
display(explorer, viz.TrainingForm(Study.from_parameters(globals()), explorer))

# %% [markdown] tags=["recorded"]
# ## Does the mask matter?
#
# This section and the next use a wider survey of masks, with a cheaper search than `tune` has. A member trains for 24 epochs, or for 48 epochs at 95% sparsity and above, and a chain keeps ten samples. Pruning comes on top of those epochs.
# So **in this survey, IPR trains for over twice as many epochs as the other masks.**
#
# One panel shows the test NLL of a single member, and the other that of ten members. Dashed lines are SGD alone, and solid lines are sampled.

# %% tags=["hide-input"]
# @title Plot the survey
survey = models.query("epochs < 60")
viz.plot_frontier(survey)

# %% tags=["hide-input"]
# @title Show the numbers for ensembles of ten
ten = survey.query("chains == 10 and inference == 'OPT'")
table = summary(ten, ["train_epochs", "MB", "nll"], by=["level", "method"])
viz.show_table(table, "Ten SGD networks in each kind of mask", source=ten)

# %% [markdown]
# **Ten members beat one, in every mask,** with ten times the memory and epochs. No sparse network by itself beats a single dense network.
#
# **The mask hardly matters at 83% sparsity, and matters a great deal at 95%.** There, IPR is best, followed by SET, ER and RLM(F).
#
# SET ([Mocanu et al., 2018](../book/bibliography.md)) is the best mask that never trains a dense network. After each epoch it drops the smallest weights, and grows as many new ones at random places.
# Our version takes two details from RigL ([Evci et al., 2020](../book/bibliography.md)): new weights start at zero, and fewer weights move as training goes on. An ensemble of such networks is known as *FreeTickets* ([Liu et al., 2022](../book/bibliography.md)).
#
# ## What does sampling add?
#
# This table compares ten SGHMC chains with ten networks that SGD trains for the same number of epochs. The chains store 100 samples, so they take several times the memory. Two rows have far fewer training images, because a posterior should help most when data are scarce. With fewer images an epoch is shorter, so we train those models for more epochs.

# %% tags=["hide-input"]
# @title Compare sampling with SGD
both = recorded.query(
    "level < 98 and chains == 10 and not (train_cases == 54_000 and epochs >= 60)"
)
chains, networks = both.query("inference == 'SGHMC'"), both.query("inference == 'OPT'")
by = ["train_cases", "level", "method"]
table = pd.DataFrame(
    {
        "train_epochs": chains.groupby(by)["train_epochs"].mean(),
        "MB, sampled": chains.groupby(by)["MB"].mean().round(1).astype(str),
        "MB, SGD": networks.groupby(by)["MB"].mean().round(1).astype(str),
    }
).join(summary(chains, "nll", by, minus=networks).drop(columns="seeds"))
table = table.rename(columns={"nll": "NLL − SGD's"})
caption = "Recorded: the test NLL of ten chains, minus that of ten SGD networks. Below zero, sampling helps"
viz.show_table(table.sort_index(ascending=[False, True, True]), caption, digits=3)

# %% [markdown]
# **Sampling adds little to an ensemble.** It lowers the test NLL by at most 0.007. With random masks at 95% sparsity and all the images, it raises the NLL. With few images, neither interval excludes zero.
# At 600 images the seeds differ widely, and a few members diverged and are left out.
#
# **A single network can gain far more.** In the survey's figure, sampling clearly improves one pruned network at 95%. The gain is much smaller if that network has 600 epochs, as [it does below](#subspace-inference).
#
# Every search in this table chose a temperature well below 1, which means little noise. A chain needs the full noise, T = 1, to sample [the Bayesian posterior](posterior.ipynb). So think of these chains as a cheap way to get more networks. Chains at T = 1 do [match the posterior's uncertainty better](posterior.ipynb#do-the-samples-disagree-enough) than SGD networks do. That matters if you need the posterior itself.
#
# ## Other ways to a posterior
#
# ### Subspace inference
#
# The paper suggests *subspace inference* ([Izmailov et al., 2019](../book/bibliography.md)) as future work. It watches SGD for over a hundred epochs, finds the five directions in which the weights moved most, and samples only along those.
# We try it in the pruned mask at 95%. `tune` searches its learning rate, its temperature and the scale of its prior, with as many trials as SGHMC gets.

# %% tags=["hide-input"]
# @title Compare subspace inference with SGD and SGHMC
rows = full.query("method == 'IPR' and level == 95 and epochs == 600")
sampled, plain = rows.query("inference != 'OPT'"), rows.query("inference == 'OPT'")
table = summary(rows, ["train_epochs", "MB", "nll"], "inference").drop(columns="seeds")
gaps = gaps_to(plain, sampled, ["inference"])
table = table.join(gaps.rename(columns={"nll": "NLL − OPT's"}))
caption = "One pruned network at 95% sparsity, under three methods. OPT is SGD alone"
viz.show_table(table, caption, digits=3, source=rows)

# %% [markdown]
# **Here, subspace inference gains nothing over SGD.** SGHMC gains a little in the same mask. That is one mask in one small network, so it says little about subspace inference elsewhere.
# The memory in the table is that of 50 whole samples. Subspace inference could instead store only its centre and its five directions, which with the mask is about a seventh of that.
#
# ### SWAG, Laplace and IVON
#
# These three each fit a Gaussian around one network, in place of running a chain. [The next chapter](posterior.ipynb#the-methods) describes them. In this table, each works on one dense network for 24 epochs in all, and is tuned by the survey's search.

# %% tags=["hide-input"]
# @title Compare the other methods
rows = full.query(
    "method == 'Full' and epochs < 60 and "
    "(chains == 1 or (chains == 10 and inference == 'OPT'))"
)
rows = rows.assign(
    networks=rows["chains"], epochs=rows["chains"] * rows["epochs"].astype(int)
)
table = summary(rows, ["MB", "nll"], by=["inference", "networks", "epochs"])
caption = "Test NLL of dense networks under each method. OPT is SGD alone"
viz.show_table(table.sort_values("nll"), caption, digits=1, source=rows)

# %% [markdown]
# **IVON, SWAG and SGHMC each gain a little over SGD, and Laplace gains nothing.** Each takes 10 to 30 times the memory of one network. Ten dense networks gain more than twice as much as any of these methods, but they train for ten times as many epochs.
#
# Compare these rows only with each other. The dense baseline at the top of this chapter has a lower NLL than any single network here, but it had more epochs and a better search.
#
# ## Other ways to spend the memory
#
# This last comparison gives every model about the memory of one dense network or less, and saves each model in float16. On Fashion-MNIST, we chose the learning rate and weight decay of each kind of network among nine pairs, on held-out images.
#
# - The *sparse ensemble* is five SET networks at 93% sparsity. The *sampled* ensemble continues each of them with a short chain, and keeps two samples from each chain.
# - The *narrow ensemble* is five dense networks with narrower layers.
# - The *distilled* network is one dense network that was taught to give the sampled ensemble's predictions. Its epochs include its teacher's. The paper suggests this as future work.

# %% tags=["hide-input"]
# @title Compare them
same_size = recorded_table("race", variants=True).eval("MB = bytes / 1e6")
same_size = same_size.rename(columns={"variant": "model"}).query(
    "model != 'posterior at T = 1'"
)
names = {
    "recalibrated": "dense, with temperature scaling",
    "posterior": "sampled ensemble",
}
for _, rows in same_size.replace({"model": names}).groupby("dataset", sort=False):
    table = summary(rows, ["train_epochs", "train_seconds", "MB", "nll"], by="model")
    caption = "Test NLL, file size and training time, within one dense network's memory"
    viz.show_table(table.sort_values("nll"), caption, source=rows)

# %% [markdown]
# **On Fashion-MNIST, the five sparse networks are best,** and sampling them adds nothing. They beat the narrow ensemble and the distilled network. They also beat the dense network, though not clearly once we calibrate that network by *temperature scaling*, which rescales its logits and has nothing to do with the sampler.
#
# These models do not get the same number of epochs. In this small network, sparse epochs are cheap, so the sparse ensemble, the narrow ensemble and the dense network all take about the same time.
#
# **On CIFAR-10, the same recipe loses.** In ResNet20, the five sparse networks have a higher NLL than one dense network, and they take longer to train. That result is from one seed, with a short schedule and no search.
#
# ## Limits
#
# - All the tuned results are for one small network on Fashion-MNIST.
# - Each search runs in one seed. Another seed might choose other hyperparameters, and the intervals do not allow for that.
# - `tune` does not search the hyperparameters of pruning itself, or how the epochs are divided between pruning, SGD and sampling.
# - The survey's searches had ten trials each, and judged an ensemble of ten by only two members. They may have missed the best hyperparameters, so distrust a gap of a few thousandths there.
# - In the survey, ensembles of three take the hyperparameters of ten. At 98% sparsity only IPR has five seeds, and the other masks have one.
#
# ## Exercises
#
# **1.** Look at the trials of the last search that you ran. How much did the winner gain over the first guess?
#
# <details><summary>Solution</summary>
#
# ```python
# last_search = tuned.trials[tuned.trials["inference"] == tuned.rows["inference"][0]]
# print(last_search.sort_values("trial")[["trial", "loss", "won", "at_edge"]])
# ```
#
# The column `loss` is the held-out NLL, and trial 0 is the first guess. If the winner is `at_edge`, the trials ran out before the search had settled, and more trials might find better values.
#
# </details>
#
# **2.** A sparse network competes with a dense network that is simply narrower. Tune one of each, with equally many weights. Which takes less memory?
#
# <details><summary>Solution</summary>
#
# ```python
# for method in ("RLM(F)", "Narrow"):
#     print(tune(method, 0.95, **options).rows[["method", "bytes", "nll"]])
# ```
#
# The narrow network takes less memory, because a sparse network must also store where its weights are. So keep a narrow network among your baselines.
#
# </details>
