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
# On Fashion-MNIST many of its claims do, and its headline depends on the sampler's settings. On CIFAR-10 we have only short schedules
# and one to three seeds. There the headline fails, and most other claims stay open. CIFAR-100 has one seed, which decides none.
#
# We list 17 claims from the paper, and let code decide each from the recorded runs. No verdict on this page is
# typed in by hand, and the ranges in the [rules](#the-rules) were fixed before any run at the paper's scale. Each claim gets a
# verdict at both temperatures, because [we cannot tell](temperature.ipynb) which one the authors ran.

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

from bdlsparse import viz
from bdlsparse.scorecard import claims
from bdlsparse.scorecard.verdicts import judge
from bdlsparse.study import CIFAR, on_record

checks = judge()
recorded = on_record("metrics").query("profile != 'reduced'")
recorded = recorded[viz.temperature_labels(recorded).isin(["T = 1", "T = 1/N", ""])]


def show_card(datasets: tuple[str, ...]) -> None:
    results = recorded[recorded["dataset"].isin(datasets)]
    sources = "; ".join(viz.source_of(rows) for _, rows in results.groupby("dataset"))
    viz.show_verdicts(checks[checks["dataset"].isin(datasets)], sources, linked=True)


# %% [markdown]
# ## In short
#
# A number leads to the claim's verdicts, and from there to its evidence. Claims 6 and 11 are arithmetic, and claim 7 is a benchmark,
# so they are left out here. The others are not independent either: several read the same runs. Claim 3 is about CIFAR-100 alone: that it loses more accuracy than CIFAR-10.

# %% tags=["hide-input"]
viz.show_tally(checks[~checks["claim"].isin([*claims.COUNTED, 7])])

# %% [markdown]
# ## Fashion-MNIST

# %% tags=["hide-input"]
show_card(("fmnist",))
viz.say(
    "The headline, claim 8, **holds with the noise of the code that the paper cites** (T = 1/N), and **fails with "
    "the algorithm as it is printed** (T = 1). Both verdicts are at the paper's prior. With [each side at its own "
    "best settings](temperature.ipynb#recorded-each-at-its-own-best), the random masks win."
)

# %% [markdown]
# ## CIFAR

# %% tags=["hide-input"]
viz.say_scale(recorded)
show_card(CIFAR)
viz.say(
    "On CIFAR-10's short schedules **the headline fails at both temperatures**. That is for five chains in one "
    "kind of random mask, RLM(F); the paper's other two kinds are not tested. On CIFAR-100 the pruned mask is "
    "ahead too, but one seed gives no interval."
)

# %% [markdown]
# ## The rules
#
# A claim is one or more **checks**. A check names a quantity, and the range in which the claim needs it to be.
#
# - A check **holds** if its whole 95% interval is inside that range, and **fails** if the whole interval is
#   outside. Otherwise it is **inconclusive**. With no results on record it is **not tested**.
# - A claim holds if all its checks hold, and fails if any fails. Otherwise it is inconclusive.
# - An interval has two parts. One is the spread between seeds. The other is the luck of the test set, from a
#   jackknife that leaves out each twentieth of it in turn. Both are paired: the two sides of a comparison share
#   their seed and their test cases. Each part gets its own t margin, and the two add in squares. That covers the
#   truth at least 95 times in 100, which a test checks by simulation. It is very wide for few seeds, and unbounded for one.
# - ESS (the median bulk ESS) and the drift of a trace have only the part for seeds. Counts of parameters and epochs are exact. The
#   interval of a speed-up is the range of the benchmark's rounds.
# - CIFAR is judged by runs on all of its images, and never by the `reduced` profile. If several profiles are on record, a claim takes the
#   one in which most of its checks have an interval, and of equals the largest. At the `short` profile five chains
#   stand in for ten. Claim 11 is about the paper's own schedule, so it is not tested there;
#   [Experiment 2](random_masks.ipynb#recorded-the-cost-of-training-table-2) counts it out.
# - We do not correct for making many comparisons. Read a verdict that only just clears its range with care.
#
# Where the paper gives no number, we had to choose one:

# %% tags=["remove-input"]
viz.say(
    f"- Two NLLs *match* if their ratio is between {claims.SAME_NLL[0]} and {claims.SAME_NLL[1]}. "
    "One *beats* another if the ratio is below 1.\n"
    f"- *About as much* and *differs little* mean a ratio between {claims.SIMILAR[0]} and {claims.SIMILAR[1]}.\n"
    f"- An ECE is *very low* below {claims.LOW_ECE}.\n"
    "- *Low* sparsity is 83% and *high* is 95%. *Random masks* are the three of the paper's Figure 2: "
    f"{', '.join(claims.RANDOM)}."
)

# %% [markdown]
# ## The evidence
#
# Every check: what the claim needs, what we measured, and the interval. A ratio of NLLs below 1 means that the
# first is better.
#
# ### On Fashion-MNIST

# %% tags=["hide-input"]
viz.show_evidence(checks.query("dataset == 'fmnist'"))

# %% [markdown]
# ### On CIFAR

# %% tags=["hide-input"]
viz.show_evidence(checks.query("dataset in @CIFAR"))

# %% [markdown]
# ## What we learned
#
# - A claim about NLL can point one way at T = 1 and the other at T = 1/N. The chapter on
#   [temperature](temperature.ipynb#which-conclusions-depend-on-it) lists those.
# - On a short schedule, a comparison with pruning also measures who trained longer. The last word on
#   ResNet20 belongs to runs [at the paper's scale](../book/manual/cifar.md#the-papers-scale-on-a-gpu).
#
# ## Exercises
#
# 1. Set `claims.SAME_NLL = (0.95, 1.05)` and call `judge()` again. Which verdicts rest on our choice of margin?
# 2. Find a cheap row: `recorded.query("dataset == 'fmnist'").nsmallest(1, "train_seconds")["id"]`. In a terminal, run
#    `bdlsparse verify ID`. It trains that row from nothing, on the full data set, and compares the result with the record.
