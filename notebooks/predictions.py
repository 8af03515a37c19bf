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
from bdlsparse import viz
from bdlsparse.data import noisy, turned
from bdlsparse.study import Study, default_profile, measures, offer, on_record, summary

# %% [markdown]
# ## Recorded: at full scale
#
# The paper reports averages over clean test images. Here we add noise to the images or rotate them, and watch three ensembles react: the dense chain, one
# chain in a pruned mask at 95% (IPR), and ten chains in random masks at 83% (RLM(F)). None of them saw such images in training.

# %%
viz.PredictionExplorer(image=4, strength=1)

# %% [markdown]
# Start with the coat, and raise the strength. The dots spread over other classes, and the bars grow as the samples begin to disagree. But they do not grow enough.
# A *reliability diagram* sorts the test cases into bins by confidence, and shows the accuracy in each. Turn the images by 60°, and every curve sinks far below the diagonal. In numbers:

# %%
rotated = on_record("predictions").query(
    "corruption == 'rotation' and strength in [0, 3]"
)
rotated = rotated.assign(
    images=rotated["strength"].map({0: "clean", 3: "turned by 60°"})
)
table = summary(rotated, ["accuracy", "ece"], by=["images", "T", "method"])
viz.show_table(table, "Accuracy, and how far confidence is off it", source=rotated)

# %% [markdown]
# Accuracy must fall as the images turn. A model that knew it would keep its ECE low, by lowering its confidence in step. Here all are off by over 30 points.
#
# ## Live: corrupt the test set

# %% tags=["parameters"]
profile = default_profile()  # "quick"; or "smoke", "paper"
seed = 0
temperatures = None  # such as [1, "1/N"]; None is the profile's, here and below
lr = None  # of every chain
prior_precision = None
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler

# %% [markdown]
# The images are standardised, so noise is measured in standard deviations of a pixel. We clip it to the range from black to white.

# %%
study = Study.from_parameters(globals())
test = study.data.test

corrupted = {
    "rotation": {degrees: turned(test.x, degrees) for degrees in (0, 15, 30, 60, 90)},
    "noise": {sigma: noisy(test.x, sigma, study.seed) for sigma in (0, 0.5, 1, 2, 4)},
}
low, _, high = study.levels
teams = [("Full", 0, 1), ("IPR", high, 1), ("RLM(F)", low, 10)]
pools = [study.pool(*team, T) for T in study.temperatures for team in teams]
study.compute(pools)

predictions = measures.predictions(study, pools, corrupted)
images = measures.images(study, corrupted)
offer("predictions", predictions)
offer("images", images)
ece = summary(predictions, "ece", by=["corruption", "T", "method", "strength"])
viz.show_table(ece["ece"].unstack(), "ECE at each strength", source=predictions)

# %% [markdown]
# The columns count the strengths in `corrupted`, from 0. To browse these live results, call `viz.PredictionExplorer(predictions, images)`.

# %% [markdown] tags=["recorded"]
# ## What we learned
#
# - Good calibration on clean images does not carry over to images unlike the training set, dense or sparse.
# - Disagreement among the samples is a warning sign, but its absence is no guarantee.
#
# ## Exercises
#
# 1. Find an image and a rotation for which both ensembles are sure and wrong. What does it resemble?
# 2. Compare the bars at T = 1 and at T = 1/N. Which chain's samples disagree more?
# 3. Add `"shift": {pixels: test.x.roll(pixels, -1) for pixels in range(5)}` to `corrupted`.
#    Run on, and open `viz.PredictionExplorer(predictions, images, corruption="shift")`.
