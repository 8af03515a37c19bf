# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Experiment 3: does sparsity change how chains mix?
#
# *A chain mixes well if it quickly forgets where it has been. A sparse network has far fewer weights to explore. Does its chain mix better?*
#
# Not by much. On Fashion-MNIST with the paper's hyperparameters, how fast a chain's predictions mix depends more on the sampler's noise than on the sparsity. The *temperature* T scales that noise.
# This chapter looks inside the chains that [test the paper's headline](../book/introduction.md#does-the-headline-hold) at two temperatures. The algorithm that the paper prints has T = 1. The code that the paper cites has far less noise: T = 1/N, for N training images.
#
# We measure mixing in four ways.
#
# | measure | what it asks | a good value |
# |---|---|---|
# | the trace of the instantaneous NLL (iNLL) | Has the test loss of the chain's current weights settled? | flat after the burn-in |
# | autocorrelation | How alike are two iNLLs that lie some epochs apart? | near 0 |
# | effective sample size (ESS) | How many independent draws are the samples worth? | near the number of samples |
# | R-hat | Do different chains, or the two halves of one chain, agree? | near 1 |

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
    as_number,
    cifar_on_record,
    default_profile,
    experiments,
    get_profile,
    measures,
    offer,
    on_record,
    summary,
)

viz.use_style()

# %% [markdown]
# ## Traces at 89% (Figures 3 and 8)
#
# Each line is one chain: in the dense network (Full), in a pruned mask (IPR), or in one of three kinds of random mask. The panels labelled *iNLL* show the test loss of the chain's current weights after each epoch. The first 50 epochs are the burn-in,
# which is thrown away. The other panels show the autocorrelation of that loss after the burn-in. The paper finds that every chain has settled by the end of its burn-in.

# %% tags=["hide-input"]
# @title Plot the recorded traces
traces = on_record("traces", dataset="fmnist")
title = "Our version of the paper's Figures 3 (iNLL) and 8 (autocorrelation)"
viz.plot_traces(traces.query("level in [0, 89]"), title=title)

# %% [markdown]
# After the dotted line, the traces are almost flat. No chain's mean iNLL changes by 3% between the first and the second half of its samples. During the burn-in, the random masks are still improving.
# Most of the autocorrelation is gone after an epoch or two. The later wiggles are the noise of an estimate from only 50 samples.
#
# ## Effective sample size (Table 5)
#
# An ESS is always the ESS of some quantity, and the paper does not say which one it used. We measure two: the weights, and the probability that the network gives to a test image's true class. The
# table has the median over 500 weights, and over 500 images. It uses the rank-based estimates of [Vehtari et al. (2021)](../book/bibliography.md).

# %% tags=["hide-input"]
# @title Show the ESS of single chains
headings = {
    "bulk_ess_weights": "ESS of weights",
    "bulk_ess_predictions": "ESS of predictions",
    "rank_rhat_weights": "R-hat of weights",
    "rank_rhat_predictions": "R-hat of predictions",
}
ess = on_record("mixing", dataset="fmnist")
single = ess.query("chains == 1")
table = summary(single, [*headings, "kinetic_temperature"], by=["T", "level", "method"])
caption = "How well one chain of 50 samples mixes. A higher ESS is better"
viz.show_table(table.rename(columns=headings), caption, source=single)

# %% [markdown]
# **Predictions mix faster than weights.** For IPR at 95% and T = 1, the ESS of the predictions is about three times that of the weights. R-hat agrees: the weights are far from converged, and the predictions are nearer.
# At T = 1, the mask hardly changes the ESS of the predictions, though the dense chain is a little ahead.
#
# **A high ESS need not mean that a chain explores.** From T = 1 to T = 1/N, a single chain's ESS of the predictions rises, while its ESS of the weights falls. The ESS says how soon a chain
# forgets. It does not say [how many of the plausible networks the chain has visited](posterior.ipynb).
#
# **The batches add noise of their own.** The last column is the *kinetic temperature*, which measures a chain's actual temperature from its momenta. For [the sampler's momentum](method.ipynb#sgd-with-momentum-plus-noise) $r$, learning rate $\ell$ and $N$ training images, it is $\text{mean}(r^2)\, N / \ell$.
# If the added noise were the only noise, this update rule would give 1.05 T. So the chains at T = 1/N should read almost zero, and those at T = 1 should read 1.05. Both read higher than that, and by about the same amount.
#
# The paper's Table 5 has another estimate. It runs five chains in one mask, and takes the mean ESS that the Pyro library computes. Here is that estimate for our weights, beside the paper's numbers.

# %% tags=["hide-input"]
# @title Compare with the paper's Table 5
papers = pd.Series({
    (0, "Full"): 3.20,
    (89, "IPR"): 4.61, (89, "RLM(IPR)"): 2.69, (89, "RLM(F)"): 3.05, (89, "RGM"): 3.12,
    (95, "IPR"): 5.78, (95, "RLM(IPR)"): 2.75, (95, "RLM(F)"): 3.67, (95, "RGM"): 3.59,
})  # fmt: skip
five = ess.query("chains == 5")
table = summary(five, "ess_weights", by=["level", "method", "T"])["ess_weights"]
table = table.unstack().add_prefix("ours, T = ").rename_axis(columns=None)
table["the paper's"] = papers
caption = "The ESS of five chains in one mask, which have 250 samples in all"
viz.show_table(table, caption, source=five)

# %% [markdown]
# This estimate is low if the five chains differ from each other, however well each one mixes. So it can rise where the ESS of a single chain falls.
#
# **By this estimate, our chains at T = 1/N show the paper's pattern.** In the pruned mask, the ESS rises with sparsity. At 95%, a random mask has about half of the pruned mask's ESS. At T = 1 the masks differ less.
#
# **But the five chains do not agree on the weights.** Even at T = 1, their 250 samples are worth only about ten independent draws. The ESS of chains that have not converged says little about the mask, so
# [we base no verdict on it](scorecard.ipynb#the-rules). All our values are above the paper's. Our five chains start from the same SGD network, and we have not tried other starts.
#
# ## Run it yourself
#
# ### One chain, in library calls
#
# With `monitor`, the sampler records the test loss after each epoch. `bs.ess` takes draws shaped (chains, samples, quantities). To take only seconds, this cell uses 6,000 images.

# %%
data = bs.load_data("fmnist-subset")
model = bs.MLP200(seed=0)
mask = bs.random_layerwise_mask(model, 0.89, seed=0)
bs.train_sgd(model, data.train, mask=mask, epochs=20, seed=0)
sampling = {"burn_in": 10, "samples": 40, "prior_precision": 60, "monitor": data.test}
chain = bs.sample_sghmc(model, data.train, mask=mask, **sampling, seed=0)

after_burn_in = chain.trace["inll"].tolist()[chain.burn_in :]
print(f"autocorrelation at a lag of one epoch: {bs.acf(after_burn_in, 1)[1]:.2f}")

some = data.test.select(slice(100))
probs = bs.Ensemble(chain).predict_samples(some.x)  # samples × images × classes
of_true_class = probs[:, range(len(some)), some.y]
print(f"ESS of predictions: {bs.ess(of_true_class[None]).nanmedian():.1f}")
print(f"ESS of weights: {bs.ess(chain.values[None, :, :100]).nanmedian():.1f}")

# %% [markdown]
# ### Every mask, with a study
#
# A `Study` runs such chains for every mask, in parallel, and caches them. Weights can be compared between chains only if the chains share a mask. So the `repeats` of a chain share their mask and their SGD
# network, and differ only in their batches and their noise.

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "quick"; or "smoke", "paper", and for CIFAR "short"
seed = 0
methods = ["IPR", "RLM(IPR)", "RLM(F)", "RGM"]  # or your own, such as "mine:SNIP"
sparsities = None  # such as [0.89, 0.95]; None takes the profile's highest two
temperatures = None  # such as [1, "1/N"]; None takes the default, here and below
repeats = None  # chains in one mask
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
if sparsities is None:
    sparsities = get_profile(profile, dataset).sparsities[1:]
study = Study.from_parameters(globals())
repeats = as_number(repeats or study.profile.repeats)

groups = experiments.repeated_chains(study, ["Full", *as_list(methods)], repeats)
study.compute(groups)

live = measures.traces(study, [group[0] for group in groups])
offer("traces", live, results_dir)  # saves the rows, if results_dir is set
sparse = live.query("sparsity > 0")
viz.plot_traces(live[live["level"].isin([0, sparse["level"].min()])])

# %% [markdown]
# These are the traces of the runs that you have just made, at the lower sparsity. A trace that still falls after the dotted line has not finished its burn-in. Such a trend also makes the autocorrelation fade slowly.
#
# `measures.mixing` computes the ESS and R-hat, for the first chain of each group and for the whole group.

# %%
first_chains = [group[:1] for group in groups]
mixing = measures.mixing(study, experiments.distinct(first_chains + groups))
offer("mixing", mixing, results_dir)

whole_groups = mixing.query("chains == @repeats")
table = summary(whole_groups, list(headings), by=["T", "level", "method"])
caption = f"How well the chains in one mask mix. Each mask has {repeats} chains"
viz.show_table(table.rename(columns=headings), caption, source=mixing)

# %% [markdown] tags=["recorded"]
# ## The other sparsities
#
# ### Traces at 83%
#
# The paper shows no traces at 83%, the sparsity of its headline. Here is each of our chains' test loss (iNLL) by epoch, and its autocorrelation. The traces are as flat after the burn-in as those at 89%.

# %% tags=["hide-input"]
# @title Plot the traces at 83%
viz.plot_traces(traces.query("level == 83"))

# %% [markdown]
# ### Traces at 95% (Figure 9)
#
# The panels show each chain's test loss (iNLL) by epoch, and its autocorrelation. At this sparsity the random masks have a clearly higher loss than the pruned mask, IPR. They also take longer to settle.

# %% tags=["hide-input"]
# @title Plot the traces at 95%
title = "Our version of the paper's Figure 9"
viz.plot_traces(traces.query("level in [0, 95]"), title=title)

# %% [markdown]
# In the explorer below, pick a chain and drag its burn-in to zero. The falling start of the trace then counts among the samples, and the autocorrelation rises.

# %%
viz.ChainExplorer(on_record("traces", having="rounds > 0"), method="RGM", sparsity=95.6)

# %% [markdown]
# ## ResNet20 on CIFAR
#
# ### CIFAR-10
#
# There is one figure for each sparsity, with the test loss (iNLL) by epoch and its autocorrelation. On CIFAR the learning rate falls along a cosine. At T = 1 we start it very low, so a flat loss there may only mean that the chain hardly moves.
# **At T = 1/N, the chains are still improving while their samples are taken,** so they have not settled.

# %% tags=["hide-input"]
# @title Plot the traces on CIFAR-10
cifar = cifar_on_record("traces")
viz.say_scale(cifar)


def plot_each_sparsity(rows: pd.DataFrame, figures: str) -> None:
    for percent in sorted(set(rows["level"]) - {0}):
        title = f"Our version of the paper's {figures}, at {percent}% sparsity"
        viz.plot_traces(rows.query("level in [0, @percent]"), title=title)


plot_each_sparsity(cifar.query("dataset == 'cifar10'"), "Figures 3, 8 and 9")

# %% [markdown]
# ### CIFAR-100 (Figure 10)
#
# These are the chains of ResNet20 on CIFAR-100, with a shortened protocol. The panels show the test loss (iNLL) after each epoch, and its autocorrelation after the burn-in.
# At T = 1, the paper's noise, the loss is flat. At T = 1/N, the weaker noise, the loss is still falling while the samples are taken. So these short, cold chains do not settle during their burn-in.

# %% tags=["hide-input"]
# @title Plot the traces on CIFAR-100
plot_each_sparsity(cifar.query("dataset == 'cifar100'"), "Figure 10")

# %% [markdown]
# ### The ESS on CIFAR-10 (Table 3)
#
# The paper's Table 3 gives every mask an ESS of 37.8 to 42.1, out of 50 samples. Our shortened chains have only ten samples, so their ESS is rough. It can even come out at the full ten for a chain that has not settled. We do not use Pyro's formula here, as the paper does, because on ten samples it can give an infinite or negative ESS.
#
# We have also run the dense network at the paper's full schedule. [The page on CIFAR](../book/manual/cifar.md#how-alike-are-a-dense-chains-samples) compares the ESS of those longer chains with the paper's.

# %% tags=["hide-input"]
# @title Show the ESS on CIFAR-10, and judge the claims
ess = cifar_on_record("mixing").query("dataset == 'cifar10' and chains == 1")
table = summary(ess, list(headings), by=["profile", "T", "level", "method"])
caption = "How well one chain mixes. A higher ESS is better"
viz.show_table(table.rename(columns=headings), caption, source=ess)
viz.show_verdicts(judge(claims=(12, 13), datasets=CIFAR, profile="short"))

# %% [markdown]
# ## Summary
#
# - On Fashion-MNIST, fifty epochs of burn-in are about enough for the test loss to settle. The weights are still far from mixed after fifty more.
# - The temperature changes the ESS of the predictions more than the sparsity does.
# - An ESS means little until you know which quantity it measures.
#
# ## Exercises
#
# **1.** Keep only every second sample of `chain`. How much of the weights' ESS is lost?
#
# <details><summary>Solution</summary>
#
# ```python
# weights = chain.values[None, :, :500]
# print(bs.ess(weights).nanmedian(), bs.ess(weights[:, ::2]).nanmedian())
# ```
#
# None is lost, within the noise of the estimate, which may even rise. Neighbouring samples are so alike that the dropped ones added nothing.
#
# </details>
#
# **2.** Run two dense chains from different SGD networks, and compute the R-hat of their weights. Why does it say nothing about their predictions?
#
# <details><summary>Solution</summary>
#
# ```python
# starts = [study.sgd("Full", draw=draw) for draw in range(2)]
# print(bs.rhat([study.chain(study.sghmc(start)) for start in starts]).nanmedian())
# ```
#
# R-hat is far above 1, and it would be so even if the two chains predicted alike. Hidden units can swap places without changing a network's function, so two networks need not agree on any single weight.
#
# </details>
