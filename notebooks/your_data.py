# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own data
#
# *Would a sparse posterior serve my problem?*
#
# This notebook is a template, and is no part of [the reproduction's results](../book/introduction.md#does-the-headline-hold). Give it the path of your data, and it writes a report like this page and saves a model:
#
# ```bash
# papermill notebooks/your_data.ipynb report.ipynb \
#     -p path houses.xlsx -p label price -p task regression
# bdlsparse predict houses.safetensors new_houses.xlsx --out predictions.csv
# ```
#
# Leave out `task` to predict classes. The path may be a table (CSV, Excel or Parquet), an .npz file, or a folder with one folder of images for each class.
# [The manual](../book/manual/data.md) says how each is read. Without a path, the notebook uses the Wisconsin breast cancer table that ships
# with scikit-learn (Wolberg, Street and Mangasarian). If you need no report, [one command](../book/manual/fitting.md) fits the same kind of model.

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
import math
import tempfile
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from IPython.display import Markdown, display
from scipy import stats
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.benchmarks.rivals import RIVALS, Prediction, fit_rival, losses
from bdlsparse.estimators import fit_posterior
from bdlsparse.method.common.files import check_apart, check_replaceable
from bdlsparse.method.posterior.tensor_files import holds
from bdlsparse.study import as_list, as_number, check_parameters

# %% tags=["parameters"]
path = None  # your table, .npz or folder
save_to = None  # by default the path's name with .safetensors, in the working folder
label = None  # the column to predict
task = None  # "regression", if that is a number
header = True  # False, if the first row is data
ignore = None  # columns to leave out, such as "name,notes"
categorical = None  # columns whose numbers are codes
decimal = None  # "." or ",", if the table is ambiguous
encoding = None  # if the table is not UTF-8, UTF-16 or Windows-1252
channels = None  # "first" or "last", if the .npz is ambiguous
image_size = None  # the side to which images are resized
seed = 0
effort = 1  # multiplies the length of the chains
max_kilobytes = None  # the flash memory that the model may take as a C file
rivals = None  # the baselines "linear" and "boosting"; both, unless the data are large

# %% [markdown]
# ## The answer

# %% tags=["remove-input"]
# @title Keep a place for the answer
waiting = Markdown("*This is filled in when the notebook has run to its end.*")
answer = display(waiting, display_id=True)

# %% [markdown]
# ## The data
#
# Unless your data come with a test part, a fifth of them is set aside as one. The model never learns from the test part, and every score below is measured on it.

# %% tags=["hide-input"]
# @title Read the data
check_parameters()
seed, scratch, folder = as_number(seed), tempfile.TemporaryDirectory(), ""
if path is None:
    cancer, folder = load_breast_cancer(as_frame=True), scratch.name
    table = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
    table.to_csv(path := Path(folder, "breast-cancer.csv"), index=False)
path = Path(str(path))
name = Path(path.resolve().name.removesuffix(".gz")).stem
is_kept = bool(save_to) or not folder
save_to = Path(str(save_to or Path(folder, f"{name}.safetensors"))).expanduser()
check_apart("save_to", save_to, path)
check_replaceable(save_to, "a saved ensemble", partial(holds, "ensemble"))


def names_in(value: str | list | None) -> list:
    return value if isinstance(value, list) else str(value).split(",") if value else []


spelling = {"decimal": decimal, "encoding": encoding}
reading = {"label": label, "task": task, "header": header, "channels": channels}
reading |= {"ignore": names_in(ignore), "categorical": names_in(categorical)}
reading |= {"image_size": image_size and as_number(image_size), **spelling}
with warnings.catch_warnings(record=True, action="always") as notices:
    data = bs.load_data(path, seed=seed, **reading)
print(data)
if data.source == "table":
    print(f"The column to predict is {data.preprocessing.unused[0]!r}.")
if notices:
    messages = pd.DataFrame({"notice": [str(notice.message) for notice in notices]})
    viz.show_table(messages.drop_duplicates(), "What was skipped or changed in reading")

y, is_number = data.test.y, data.train.target is not None
# Enough decimals for three significant digits of a typical deviation from the median.
typical = float((y - y.median()).abs().double().mean()) if is_number else 0
digits = max(0, 2 - math.floor(math.log10(typical))) if typical else 3

# %% [markdown]
# ## The posterior
#
# A *posterior* is the set of all networks that could plausibly explain your data. Our model is an ensemble of small sparse networks, which are *samples* from that set, so we call the model the posterior too. The samples come from four *chains*, which are training runs with added noise. You need not choose a weight decay, because the model learns that from the data.

# %%
limit = max_kilobytes and as_number(max_kilobytes)
posterior = fit_posterior(
    data, effort=as_number(effort), max_kilobytes=limit, seed=seed
)
posterior.save(save_to)
posterior

# %% [markdown]
# ## Is it better than something simpler?
#
# The baselines are a linear model and boosted trees. Both get the same inputs as the posterior, and each tunes its main
# hyperparameter on a part of the training rows. If the label is a number, each baseline also needs a 90% interval around its predictions, and another part of the training rows sets that interval's width.
#
# The main score is the negative log likelihood (NLL), which rewards a prediction for being both right and honest about its doubt. Lower is better. The column *gap* is a baseline's NLL minus the posterior's, and *±* is its 95% margin.
# The posterior is clearly better if the gap is larger than that margin.

# %% tags=["hide-input"]
# @title Fit the baselines, and score every model
predict = posterior.uncertainty if is_number else posterior.predict
predictions = {"this posterior": predict(data.test.x)}
if rivals is None and data.train.x.numel() > 2e7:
    print("The baselines could take hours. To run them, set rivals=linear,boosting.")
    rivals = []
for baseline in as_list(rivals, default=RIVALS):
    prediction = fit_rival(baseline, data, seed=seed)
    predictions[RIVALS[baseline]] = prediction
ours = predictions["this posterior"]


def scores(prediction: Prediction) -> dict[str, float]:
    gaps = losses(prediction, y) - losses(ours, y)
    margin = stats.t.ppf(0.975, len(y) - 1) * gaps.sem()
    row = {"nll": losses(prediction, y).mean(), "gap": gaps.mean(), "±": margin}
    if is_number:
        row["rmse"] = f"{bs.rmse(prediction, y):,.{digits}f}"
        return row | {"coverage": bs.coverage(prediction, y)}
    tested = [kind for kind in y.unique() if (y != kind).any()]
    areas = [roc_auc_score(y == kind, prediction[:, kind]) for kind in tested]
    row["AUC"] = pd.Series(areas, dtype=float).mean()
    return row | {"accuracy": bs.accuracy(prediction, y), "ece": bs.ece(prediction, y)}


report = pd.DataFrame(map(scores, predictions.values()), list(predictions))
viz.show_table(report.rename_axis("model"), "Scores on the test part", digits=3)

# %% [markdown]
# The table's other columns depend on whether your label is a class or a number.
#
# - For classes, the *AUC* says how well the probabilities separate each class from the others. Guessing scores 0.5, and a perfect model scores 1. The *ECE* is the mean gap between confidence and accuracy, over 15 groups of examples. In a small test part, those groups are tiny, and luck makes the ECE look large.
# - For a number, the *RMSE* is the typical error, in the label's own units. The *coverage* is the share of the true values that lie in their 90% intervals.
#
# ## Does it know when it is wrong?
#
# An average can hide a model that is too timid in one place and too sure in another. So the table sorts the test examples into fifths: by the model's confidence for classes, and by its prediction for a number.
# The column *stated* is how often the model expects to be right, and the column *found* is how often it really is. The two should be close in every fifth.

# %% tags=["hide-input"]
# @title Compare stated and found in each fifth
if is_number:
    low, high = ours.interval(0.9)
    sorter, stated, found = ours.mean, 0.9, (low <= y) & (y <= high)
else:
    sorter = stated = ours.amax(dim=1)
    found = ours.argmax(dim=1) == y
each = pd.DataFrame({"at": sorter, "stated": stated, "found": found}).sort_values("at")
by_fifth = each.groupby(1 + 5 * pd.RangeIndex(len(y)).to_numpy() // len(y))
fifths = by_fifth["at"].agg(examples="size", lowest="min", highest="max")
shares = by_fifth[["stated", "found"]].mean()
fifths = fifths.join(shares.map("{:.0%}".format)).rename_axis("fifth")
caption = f"How often the {'90% interval' if is_number else 'predicted class'} is right"
viz.show_table(fifths, caption, digits)

# %% tags=["remove-input"]
# @title Write the answer
top, rest = report.iloc[0], report[1:]
if is_number:
    quality = f"Its typical error is {top['rmse']}, where the label's own standard deviation is {y.std():,.{digits}f}"
    trust = f"Its 90% intervals hold {top['coverage']:.0%} of the true values, and {shares['found'].min():.0%} in the worst fifth"
else:
    worst_gap = (shares["stated"] - shares["found"]).abs().max()
    base_rate = (y == data.train.y.mode().values).double().mean()
    quality = f"It is right on {top['accuracy']:.1%}, where always naming the commonest class gets {base_rate:.1%}"
    trust = f"We sort the test examples into five groups by its confidence. In no group is that confidence more than {100 * worst_gap:.0f} percentage points from its accuracy"
verbs = pd.Series("cannot be told apart from", rest.index)
verbs[rest["gap"] > rest["±"]] = "beats"
verbs[rest["gap"] < -rest["±"]] = "**loses to**"
by_verb = rest.index.to_series().groupby(verbs).agg(" and ".join)
standing = ", and ".join(f"{verb} {names}" for verb, names in by_verb.items())
answer.update(
    Markdown(f"""
1. **Is it any good?** {quality}. That is on {len(y):,} test examples.
2. **Can it be trusted?** {trust}.
3. **Would something simpler do?** {f"By its test loss (NLL), it {standing}." if standing else "No baseline was run."}
""")
)

# %% [markdown]
# ## Use the saved model
#
# The saved file remembers your columns and how they were scaled, so it takes new rows just as you have them. `bdlsparse predict` writes a table like the one below.

# %% tags=["hide-input"]
# @title Say where the model is, and predict with it
if is_kept:
    print(f"The model is saved in {save_to}")
else:
    print("This example's model is not kept. Set path or save_to to keep one.")
if data.source == "table":
    with warnings.catch_warnings(action="ignore"):  # they are listed above
        answers = bs.Ensemble.load(save_to).predict_file(path, **spelling)
    answers = answers.rename(columns={"low": "low (5%)", "high": "high (95%)"})
    doubtful = answers.nlargest(5, "epistemic")
    viz.show_table(doubtful, "The five rows on which the samples disagree most", digits)

# %% [markdown] tags=["recorded"]
# | column | meaning |
# |---|---|
# | `row` | the row of your file, as a spreadsheet counts it |
# | `label`, `p(...)` | for classes: the likeliest class, and the probability of each class |
# | `mean`, `low`, `high` | for a number: the prediction, and the ends of its 90% interval |
# | `aleatoric` | the uncertainty that is in the data. More training rows would not remove it |
# | `epistemic` | how much the samples disagree. A high value warns that the row may be unlike the training rows. A low value is no guarantee of the opposite |
# | `total` | both kinds together. For classes the three are entropies, where 0 is certain and 0.69 is a coin toss. For a number they are standard deviations in the label's units |
#
# This model has not learnt from the test rows. Once you trust the method, `bdlsparse fit` trains a new model on all your rows, and [`bdlsparse export`](../book/manual/deploying.md) turns that into a C or ONNX file.
# The model has no convolutions, so it suits photographs poorly. For those, [use the library with a network of your own](../book/manual/library.md).
#
# ## Exercises
#
# **1.** Limit the model to 64 kB, and then to 16 kB. How much does its NLL change, compared with a change of seed?
#
# <details><summary>Solution</summary>
#
# ```python
# for kilobytes, other_seed in [(None, 1), (64, 0), (16, 0)]:
#     small = fit_posterior(data, max_kilobytes=kilobytes, seed=other_seed)
#     print(kilobytes, other_seed, bs.nll(small.predict(data.test.x), y))
# ```
#
# On the breast cancer table, the limits change the NLL by little. Its test part is small, so compare any change with the margin *±* above.
#
# </details>
