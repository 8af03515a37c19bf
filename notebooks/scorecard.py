# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Scorecard
#
# *Does the paper hold?*
#
# On Fashion-MNIST, many of its claims hold. A *chain* is one run of the sampler, in a network whose *mask* removes most weights. [The paper's headline](../book/introduction.md#does-the-headline-hold) is that ten chains with random masks match or beat one chain with a pruned mask, at 83% sparsity. That claim fails with the algorithm that the paper prints, and holds with the
# weaker noise of the code that the paper cites. On CIFAR we cannot judge the headline yet, because our sparse runs at the paper's schedule are unfinished.
#
# We list 17 claims from the paper, and code decides each one from the recorded runs, by fixed [rules](#the-rules). Except for a shortened protocol on CIFAR, this page uses the paper's own hyperparameters. Each claim gets a
# verdict at two temperatures T, because [we cannot tell](temperature.ipynb#why-the-temperature-is-in-doubt) which one the authors ran. The temperature sets how much noise the sampler adds. T = 1 is the algorithm that
# the paper prints. T = 1/N, where N is the number of training images, is the weaker noise of the code that it cites.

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

# %% tags=["hide-input"]
# @title Judge every claim
import pandas as pd

from bdlsparse import viz
from bdlsparse.scorecard import claims, judge, only_tested
from bdlsparse.study import CIFAR, cifar_on_record, on_record

checks = judge(profile="paper")
shortened = judge(profile="short", datasets=CIFAR)

# %% [markdown]
# ## In short
#
# This table is for Fashion-MNIST. Where a claim speaks of several data sets, the table judges only the part about Fashion-MNIST. Claims 3 and 11 are only about CIFAR, which [has its own section](#cifar).
#
# IP and IPR are the paper's two [pruned masks](masks.ipynb). RGM and the names that start with RLM are random masks. Each claim links to its evidence. *Inconclusive* means that our runs cannot decide the claim either way. Several claims are based on the same runs, so they are not independent of each other.

# %% tags=["hide-input"]
# @title Show the summary
fmnist = checks.query("dataset == 'fmnist'")
viz.show_tally(fmnist)

# %% [markdown]
# ## Fashion-MNIST
#
# This table has the same verdicts in the order of the claims. For an inconclusive claim, it also says what a verdict would need.

# %% tags=["hide-input"]
# @title Show the verdicts on Fashion-MNIST
recorded = on_record("metrics", dataset="fmnist").query("T in ['1', '1/N', 'SGD']")
viz.show_verdicts(fmnist, viz.source_of(recorded), linked=True)

# %% [markdown]
# ## CIFAR
#
# ### At the paper's schedule
#
# Only runs at the paper's schedule can show whether the paper holds on CIFAR. We [have begun the runs](../book/manual/cifar.md#the-papers-schedule) for the headline (claim 8) on CIFAR-10, in one seed.
# No sparse chain is finished yet, so we cannot judge that claim. But we have the dense network after SGD, and one dense chain at each temperature. Those runs bear on two other claims. A verdict needs [a 95% interval](#how-the-intervals-are-computed). One seed gives us an interval for a whole chain's NLL, which allows for the choice of test images but not for the luck of training. For the drift within a chain, we get an interval only from two or more seeds.
#
# - **Claim 12** says that the chains settle during their burn-in, and that chains in random masks settle more slowly. It is inconclusive. From the first half of the dense chain's samples to the second, the test NLL of a single sample fell by 7% at T = 1, and by 5% at T = 1/N. That drift counts against the claim, but it has no interval. The claim's second part needs chains in four kinds of mask at 89% sparsity, which the table below lists. They are not among the headline's runs.
# - **Claim 14** says that the dense chain has a lower NLL than the dense SGD network. At T = 1/N the claim [holds in one seed](#the-rules): the chain's NLL is about a third lower. At T = 1 it is inconclusive, because the two NLLs are almost the same. Each chain has 100 more epochs than the SGD network and 50 times its memory, so this is not a comparison at equal cost.

# %% tags=["remove-input"]
# @title Show the verdicts on CIFAR
cifar = only_tested(checks.query("dataset != 'fmnist'"))
viz.show_verdicts(cifar, "Recorded: ResNet20 at the paper's schedule", linked=True)

# %% [markdown]
# ### With a shortened protocol
#
# The tables below apply the same rules to much shorter runs. **They describe that shortened protocol, and not the paper.** Short training favours
# pruning, because every round of pruning trains the network again, while a dense network or a random mask is trained once. Claims 1 and 2 gain from that
# directly, so their rows give the epochs of both sides.
#
# With this protocol, five chains in random masks have a higher NLL than one pruned chain, on both data sets and at both temperatures (claim 8).
# But the paper's longer schedule may give another answer. In [a control](random_masks.ipynb#a-better-mask-or-more-training), we trained one random mask for as long as pruning takes, and more than half of its gap to the pruned mask went away.

# %% tags=["hide-input"]
# @title Show the verdicts with the shortened protocol
viz.say_scale(cifar_on_record("metrics"))
viz.show_verdicts(
    shortened, "Recorded: ResNet20 with a shortened protocol", linked=True
)

# %% [markdown]
# ## The rules
#
# We turn each claim into one or more **checks**. A check names a quantity, and the range in which the claim needs that quantity to lie.
#
# - A check **holds** if the quantity's whole 95% interval is inside that range, and **fails** if the whole interval is
#   outside. Otherwise the check is **inconclusive**. Without any results, it is **not tested**.
# - A claim holds if all its checks hold, and fails if any check fails. Otherwise the claim is inconclusive, or not tested if the runs for it are missing.
# - If a check has only one seed, we write **holds in one seed** or **fails in one seed**.
#   Such a verdict says that these particular networks would give the same answer on other test images. It leaves out the luck of training: other initial
#   weights, masks and batches might give another answer. The paper reports no repeated runs either.
#
# ### How the intervals are computed
#
# - An interval allows for two kinds of luck: the spread between seeds, and the choice of test images. We estimate the second by a
#   jackknife, which leaves out each twentieth of the test set in turn. The two sides of a comparison share their seeds and their test images, so the luck that they have in common cancels.
# - Each kind of luck gets a margin from Student's t distribution. The interval's margin is the square root of the sum of their squares. A test checks by simulation that such an interval covers the
#   truth at least 95 times in 100. With few seeds it is very wide.
# - The effective sample size (ESS) and the drift of a chain's loss have only the margin for seeds, so one seed decides nothing about them. Counts of parameters and epochs are exact. The
#   interval of a speed-up runs from the benchmark's slowest round to its fastest.
# - If several chains do not agree with each other, their ESS mostly measures how far apart they are. So we give a verdict on an ESS only if the chains agree, by which we mean an R-hat below 1.4.
# - We do not correct for making many comparisons. Read a verdict that only just clears its range with care.
#
# ### What we take the paper's words to mean
#
# The *random masks* of a claim are the three of the paper's Figure 2: RLM(F), RGM and RLM(IPR). In the shortened protocol, five chains stand in for the paper's ten. Claim 11 is about the paper's own schedule, so that protocol cannot test it.
# [Experiment 2](random_masks.ipynb#the-cost-of-training-table-2) checks it by counting epochs. On CIFAR-100, we check only the exception in claim 5: that IP at 83% is badly calibrated.
#
# One NLL *beats* another if their ratio is below 1. Where the paper gives no number, we chose the ranges in this table. We chose them before any run at the paper's scale, except for the range of *about half*, which spans the ratios in the paper's Table 5.

# %% tags=["hide-input"]
# @title Show the ranges
ranges = {
    "two NLLs match (their ratio)": claims.SAME_NLL,
    "about as much, or differs little (a ratio)": claims.SIMILAR,
    "about half (a ratio)": claims.ABOUT_HALF,
    "about twice (a ratio)": claims.ABOUT_TWICE,
    "a very low ECE": (0.0, claims.LOW_ECE),
}
table = pd.DataFrame(ranges, index=["from", "to"]).T.rename_axis("words")
viz.show_table(table, "The range that each of the paper's phrases allows")

# %% [markdown]
# ## The evidence
#
# Each table is one claim, and each row is one check. The column *needs* gives the range that the claim needs. The other columns give the verdict, the measured value and, in brackets, its 95% interval.
#
# The checks use the paper's names. *Full* is the dense network, and IP and IPR are [pruned masks](masks.ipynb). *OPT* marks a network that was trained by SGD and not sampled, and *iNLL* is the NLL of a single sample. A ratio of NLLs below 1 means that the first side is better.
#
# ### On Fashion-MNIST

# %% tags=["hide-input"]
# @title Show the evidence on Fashion-MNIST
viz.show_evidence(fmnist)

# %% [markdown]
# ### On CIFAR

# %% tags=["hide-input"]
# @title Show the evidence on CIFAR
viz.show_evidence(pd.concat([cifar, shortened]))

# %% [markdown]
# ## Summary
#
# - A claim about NLL can point one way at T = 1, and the other way at T = 1/N. [The chapter on temperature](temperature.ipynb#which-other-claims-depend-on-the-temperature) lists those claims.
# - With short training, a comparison with pruning also measures which side trained longer. A verdict on
#   ResNet20 needs runs [at the paper's schedule](../book/manual/cifar.md#the-papers-schedule).
#
# ## Exercises
#
# **1.** Let two NLLs match if they are within 5% of each other, and not 2%. Which verdicts on Fashion-MNIST change?
#
# <details><summary>Solution</summary>
#
# ```python
# strict, claims.SAME_NLL = claims.SAME_NLL, (0.95, 1.05)
# lenient = judge(profile="paper", datasets=["fmnist"])
# claims.SAME_NLL = strict
#
# changed = lenient["claim_verdict"].to_numpy() != fmnist["claim_verdict"].to_numpy()
# print(lenient[changed].groupby(["claim", "temperature"])["claim_verdict"].first())
# ```
#
# Claim 12 now holds. The headline at T = 1 changes from *fails* to *inconclusive*: the random masks are clearly worse there, but not clearly by more than 5%.
#
# </details>
#
# **2.** Check one of our records yourself. Find the row that was cheapest to train, and train it again.
#
# <details><summary>Solution</summary>
#
# ```python
# print("bdlsparse verify", recorded.nsmallest(1, "train_seconds")["id"].item())
# ```
#
# Run the printed command in a terminal. It trains that row from nothing, on the full data set, and prints the recorded scores beside the new ones.
#
# </details>
