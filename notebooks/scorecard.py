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
# We list 17 claims from the paper, and let code decide each from the recorded runs. No verdict on this page is
# typed in by hand, and the [rules](#the-rules) were fixed before any run at the paper's scale. Each claim gets a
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
            "bdlsparse is not installed, and is not on PyPI. Set REPOSITORY above to its git address, or build "
            "a wheel in a checkout (pip wheel --no-deps .) and upload it beside this notebook. Then run this again."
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
import math

import pandas as pd

from bdlsparse import viz
from bdlsparse.study import claims, on_record
from bdlsparse.study.verdicts import judge
from bdlsparse.viz.style import DATASET_NAMES

checks = judge()
says = {claim.number: claim.says for claim in claims.CLAIMS}
assert set(checks["claim"]) == set(range(1, 18))
VERDICTS = "holds fails inconclusive"

# %% tags=["hide-input"]
recorded = on_record("metrics")
recorded = recorded[viz.temperature_labels(recorded).isin(["T = 1", "T = 1/N"])]
run = checks[checks["dataset"].isin(recorded["dataset"])]
columns = run["dataset"].map(DATASET_NAMES) + ", T = " + run["temperature"]
card = run.assign(column=columns).pivot_table(
    "claim_verdict", "claim", "column", aggfunc="first"
)
card = card.reindex(pd.Index(says, name="#"))
card.insert(0, "The paper says", pd.Series(says))
sources = "; ".join(viz.source_of(rows) for _, rows in recorded.groupby("dataset"))
viz.show_table(
    card,
    f"{sources}. A dash: the paper makes no such claim for that data set.",
    mark=VERDICTS,
)

fashion = run.query("dataset == 'fmnist'").pivot_table(
    "claim_verdict", "claim", "temperature", aggfunc="first"
)
cold, warm = (fashion[T].value_counts() for T in ("1/N", "1"))
assert fashion.loc[8].to_dict() == {"1": "fails", "1/N": "holds"}
viz.say(
    f"Of the {len(fashion)} claims that we test on Fashion-MNIST, **{cold['holds']} hold with the noise of the code that "
    f"the paper cites** (T = 1/N) and {cold['fails']} fail. With the algorithm as it is printed (T = 1), {warm['holds']} "
    f"hold and {warm['fails']} fail, **the headline among them**. The rest are too close to call with our seeds."
)
if (
    run.query("claim not in [6, 7, 11]")["seeds"] == 1
).any():  # those three need no second seed
    viz.say(
        "Some comparisons have only one seed on record. The rules then give no interval, so they are *inconclusive* "
        "however large the difference. The [evidence](#the-evidence) shows which way each points."
    )
missing = [
    name
    for dataset, name in DATASET_NAMES.items()
    if dataset not in set(recorded["dataset"])
]
if missing:
    viz.say(
        f"On {' and '.join(missing)}, every claim is **not run**: no results for them are on record."
    )

# %% [markdown]
# ## The rules
#
# A claim is one or more **checks**. A check names a quantity, and the range in which the claim needs it to be.
#
# - A check **holds** if its whole 95% interval is inside that range, and **fails** if the whole interval is
#   outside. Otherwise it is **inconclusive**. With no results on record it is **not run**.
# - A claim holds if all its checks hold, and fails if any fails. Otherwise it is inconclusive.
# - An interval has two parts. One is the spread between seeds. The other is the luck of the test set, from a
#   jackknife that leaves out each twentieth of it in turn. Both are paired: the two sides of a comparison share
#   their seed and their test cases. The parts add up in a t interval with Satterthwaite's degrees of freedom, which
#   is very wide for few seeds, and unbounded for one.
# - ESS and the drift of a trace have only the part for seeds. Counts of parameters and epochs are exact. The
#   interval of a speed-up is the range of the benchmark's rounds.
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


# %% tags=["hide-input"]
def needs(low: float, high: float) -> str:
    return (
        f"below {high:g}"
        if math.isinf(low)
        else f"above {low:g}"
        if math.isinf(high)
        else f"{low:g} to {high:g}"
    )


def measured(check: pd.Series) -> str:
    if check["verdict"] == "not run":
        return "not run"
    digits = (
        3
        if abs(check["estimate"]) < 10 and not check["check"].startswith("points")
        else 1
    )
    estimate, low, high = (
        f"{check[name]:.{digits}f}" for name in ("estimate", "low", "high")
    )
    interval = (
        "exact"
        if check["low"] == check["high"]
        else "one seed"
        if low == "-inf"
        else f"{low} to {high}"
    )
    return f"{check['verdict']}: {estimate} ({interval})"


run = run.assign(
    needs=[needs(*accepted) for accepted in run["accepted"]],
    measured=run.apply(measured, axis=1),
)
for (number, dataset), rows in run.groupby(["claim", "dataset"]):
    table = rows.pivot_table(
        "measured", ["check", "needs"], "temperature", aggfunc="first", sort=False
    )
    viz.show_table(
        table.add_prefix("T = "),
        f"{number}. {says[number]} ({DATASET_NAMES[dataset]})",
        mark=VERDICTS,
    )

# %% [markdown]
# ## What we learned
#
# - A claim about NLL can point one way at T = 1 and the other at T = 1/N. The chapter on
#   [temperature](temperature.ipynb#which-conclusions-depend-on-it) lists those.
# - Claim 11 counts epochs. The paper makes it for CIFAR-10, where SGD runs much longer, so a failure on
#   Fashion-MNIST says only that it does not carry over.
#
# ## Exercises
#
# 1. Set `claims.SAME_NLL = (0.95, 1.05)` and call `judge()` again. Which verdicts rest on our choice of margin?
# 2. Pick an `id` from `bdlsparse.recorded_results()`, and run `bdlsparse verify ID`. It trains that row from
#    nothing and compares the result with the record.
