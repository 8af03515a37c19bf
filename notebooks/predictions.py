# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Look at single predictions
#
# *When an image is damaged, does a sparse posterior know that it doesn't know?*
#
# Sometimes. Its samples may disagree, but it can also be sure and wrong, as a dense one can.
#
# The paper reports averages over clean test images. Here we add noise to the images or rotate them, and watch a
# dense and a sparse ensemble react. None of them saw such images in training.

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
import pandas as pd

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.data.shifts import noisy, turned
from bdlsparse.study import (
    Study,
    as_list,
    check_parameters,
    default_profile,
    offer,
    on_record,
)

viz.use_style()

# %% tags=["parameters"]
profile = default_profile()  # "smoke", "quick" (the default) or "paper"
seed = 0
temperatures = None  # such as [1, "1/N"]; by default the profile's
lr = None  # the chains' learning rate; by default the profile's
prior_precision = None  # likewise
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
    lr=lr,
    prior_precision=prior_precision,
)
temperatures = as_list(temperatures, default=study.profile.temperatures)
study

# %% [markdown]
# ## Live: corrupt the test set
#
# The images are standardised, so noise is measured in standard deviations of a pixel. We clip it to the range
# from black to white.

# %%
test, corrupted = study.data.test, {}
for strength, degrees in enumerate([0, 15, 30, 60, 90]):
    corrupted["rotation", strength, f"turned by {degrees}°"] = turned(test.x, degrees)
for strength, sigma in enumerate([0, 0.5, 1, 2, 4]):
    corrupted["noise", strength, f"noise of σ = {sigma}"] = noisy(
        test.x, sigma, study.seed
    )

# %% [markdown]
# We compare three ensembles: the dense chain, the sparsest IPR chain, and ten chains in free random masks. For the first image of
# each class we keep the spread of the samples. For the whole test set we keep a *reliability diagram*: the cases
# sorted into bins by confidence, and the accuracy in each bin.

# %%
low, _, high = study.profile.rounds
teams = [("Full", 0, 1), ("IPR", high, 1), ("RLM(F)", low, 10)]
pools = [study.pool(*team, T) for T in temperatures for team in teams]
study.compute(pools)

# %% tags=["hide-input"]
black, white = test.x.min().item(), test.x.max().item()
examples = [test.y.tolist().index(label) for label in range(len(study.data.classes))]
rows = []
for runs in pools:
    ensemble = study.ensemble(runs)
    for (corruption, strength, _), x in corrupted.items():
        probs, each = (
            ensemble.predict(x),
            ensemble.predict_samples(x[examples], backend="torch").flatten(1),
        )
        spread = {
            "low": each.quantile(0.05, dim=0),
            "mean": each.mean(dim=0),
            "high": each.quantile(0.95, dim=0),
        }
        bins = dict(
            zip(
                ("bin_cases", "bin_confidence", "bin_accuracy"),
                bs.reliability(probs, test.y),
                strict=True,
            )
        )
        row = {
            "corruption": corruption,
            "strength": strength,
            "accuracy": bs.accuracy(probs, test.y),
            "ece": bs.ece(probs, test.y),
        }
        series = {
            name: values.double().round(decimals=4).tolist()
            for name, values in (spread | bins).items()
        }
        rows.append(study.describe(runs) | row | series)
predictions = pd.DataFrame(rows)
offer("predictions", predictions)

origin = study.describe(study.sgd("Full"))
images = pd.DataFrame(
    {
        name: origin[name]
        for name in ("dataset", "profile", "seed", "data", "version", "hardware")
    }
    | {
        "corruption": corruption,
        "strength": strength,
        "description": description,
        "settings": "first image of each class",
    }
    | {
        "pixels": ((x[examples] - black) / (white - black) * 255)
        .round()
        .int()
        .flatten()
        .tolist()
    }
    for (corruption, strength, description), x in corrupted.items()
)
offer("images", images)


def show_scores(table: pd.DataFrame) -> None:
    rotated = table[table["corruption"] == "rotation"]
    cells = [
        f"{accuracy:.1%} / {ece:.1%}"
        for accuracy, ece in rotated[["accuracy", "ece"]].to_numpy()
    ]
    rotated = rotated.assign(T=viz.temperature_labels(rotated).str[4:], cell=cells)
    wide = rotated.pivot_table("cell", ["T", "method"], "strength", aggfunc="first")
    wide.columns = images.query("corruption == 'rotation'")["description"].tolist()
    viz.show_table(wide, f"Accuracy / ECE. {viz.source_of(table)}")


show_scores(predictions)

# %% [markdown]
# Accuracy must fall as the images turn. A model that knew it would keep its ECE low, by lowering its confidence
# in step. To browse these live results, call `viz.PredictionExplorer(predictions, images)`.

# %% [markdown] tags=["recorded"]
# ## Recorded: at full scale

# %% tags=["hide-input"]
viz.PredictionExplorer(image=4, strength=1)

# %% tags=["hide-input"]
recorded = on_record("predictions")
show_scores(recorded)
rotated = recorded.query("corruption == 'rotation' and strength == 3")
viz.say(f"""
Start with the coat, and raise the strength. The dots spread over other classes, and the bars grow as the samples begin
to disagree. But they do not grow enough. Turned by 60°, at most {rotated["accuracy"].max():.0%} of the images are
classified correctly, and even the best-calibrated ensemble overstates its accuracy by {100 * rotated["ece"].min():.0f}
points: the reliability curves sink far below the diagonal.
""")

# %% [markdown]
# ## What we learned
#
# - Good calibration on clean images does not carry over to images unlike the training set, dense or sparse.
# - Disagreement among the samples is a warning sign, but its absence is no guarantee.
#
# ## Exercises
#
# 1. Find an image and a rotation for which both ensembles are sure and wrong. What does it resemble?
# 2. Compare the bars at T = 1 and at T = 1/N. Which chain's samples disagree more?
# 3. In the cell that fills `corrupted`, add `corrupted["shift", s, f"shifted by {s}"] = test.x.roll(s, -1)` for `s` from 0 to 4.
#    Run on, and open `viz.PredictionExplorer(predictions, images, corruption="shift")`.
