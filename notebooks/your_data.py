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
# This notebook is a template. Give it a path, and it writes a report like this page and saves a posterior:
#
# ```bash
# papermill notebooks/your_data.ipynb report.ipynb \
#     -p path houses.xlsx -p label price -p task regression
# bdlsparse predict houses.safetensors new_houses.xlsx --out predictions.csv
# ```
#
# Leave out `task` to predict classes. The path may be a table (CSV, Excel or Parquet), an .npz, or a folder of class folders;
# [the manual](../book/manual/data.md) says how each is read. With no path it uses the Wisconsin breast cancer table that ships
# with scikit-learn (Wolberg, Street and Mangasarian). If you need no report, [one call or command](../book/manual/fitting.md) fits the same posterior.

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
max_kilobytes = None  # the flash that the posterior may take as a C file
rivals = None  # "linear", "boosting"; by default both, up to 20 million input values

# %% [markdown]
# ## The answer

# %% tags=["remove-input"]
# @title Keep a place for the answer
waiting = Markdown("*This is filled in when the notebook has run to its end.*")
answer = display(waiting, display_id=True)

# %% [markdown]
# ## The data
#
# Unless the data have a test part, a fifth is set aside as one. It only reports.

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
    print(f"It predicts the column {data.preprocessing.unused[0]!r}.")
if notices:
    messages = pd.DataFrame({"notice": [str(notice.message) for notice in notices]})
    viz.show_table(messages.drop_duplicates(), "What the reader skipped or changed")

# %% [markdown]
# ## The posterior
#
# There is nothing to tune: the prior learns its own scales from the data.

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
# On a table, a linear model and boosted trees are the ones to beat. Both get the same inputs and the same scale for the target, and tune their main
# setting on a part of the training rows. For regression, another part gives them *conformal* intervals, which are as wide as the errors on that part call for.

# %%
y, is_number = data.test.y, data.train.target is not None
predict = posterior.uncertainty if is_number else posterior.predict
predictions = {"this posterior": predict(data.test.x)}
if rivals is None and data.train.x.numel() > 2e7:
    print("The rivals could take hours here. To run them, set rivals=linear,boosting.")
    rivals = []
for rival in as_list(rivals, default=RIVALS):
    prediction = fit_rival(rival, data, seed=seed)
    predictions[RIVALS[rival]] = prediction
ours = predictions["this posterior"]


def scores(prediction: Prediction) -> dict[str, float]:
    gaps = losses(prediction, y) - losses(ours, y)
    margin = stats.t.ppf(0.975, len(y) - 1) * gaps.sem()
    row = {"nll": losses(prediction, y).mean(), "gap": gaps.mean(), "±": margin}
    if is_number:
        row["rmse"] = bs.rmse(prediction, y)
        return row | {"coverage": bs.coverage(prediction, y)}
    tested = [kind for kind in y.unique() if (y != kind).any()]
    areas = [roc_auc_score(y == kind, prediction[:, kind]) for kind in tested]
    row["AUC"] = pd.Series(areas, dtype=float).mean()
    return row | {"accuracy": bs.accuracy(prediction, y), "ece": bs.ece(prediction, y)}


report = pd.DataFrame({name: scores(each) for name, each in predictions.items()}).T
caption = "On the test cases. A gap in NLL above its ± favours the posterior."
viz.show_table(report.rename_axis("model"), caption, digits=3)

# %% [markdown]
# The *AUC* is the chance that a case of a class is ranked above one that is not of it, averaged over the classes. Guessing gets 0.5, however rare a class is.
#
# ## Does it know when it is wrong?
#
# An average can hide a model that is too timid in one place and too sure in another. So here are the test cases by fifths: of the prediction for a number, and of the confidence for a class.
# In each, *found* should be near *stated*.

# %%
if is_number:
    low, high = ours.interval(0.9)
    sorter, stated, found = ours.mean, 0.9, (low <= y) & (y <= high)
else:
    sorter = stated = ours.amax(dim=1)
    found = ours.argmax(dim=1) == y
cases = pd.DataFrame({"at": sorter, "stated": stated, "found": found}).sort_values("at")
by_fifth = cases.groupby(1 + 5 * pd.RangeIndex(len(y)).to_numpy() // len(y))
fifths = by_fifth["at"].agg(cases="size", lowest="min", highest="max")
fifths = fifths.join(by_fifth[["stated", "found"]].mean()).rename_axis("fifth")
viz.show_table(fifths, "How often the 90% interval, or the class, is right")

# %% tags=["remove-input"]
# @title Write the answer
top, rest = report.iloc[0], report[1:]
if is_number:
    quality = f"Its typical error is {top['rmse']:.4g}, where the targets' own deviation is {y.std():.4g}"
    trust = f"Its 90% intervals hold {top['coverage']:.0%}, and {fifths['found'].min():.0%} in the worst fifth"
else:
    base_rate = (y == data.train.y.mode().values).double().mean()
    quality = f"It is right on {top['accuracy']:.1%}, where always naming the commonest class gets {base_rate:.1%}. Its AUC is {top['AUC']:.3f}"
    trust = f"Its calibration error is {top['ece']:.1%}"
verbs = pd.Series("cannot be told apart from", rest.index)
verbs[rest["gap"] > rest["±"]] = "beats"
verbs[rest["gap"] < -rest["±"]] = "**loses to**"
by_verb = rest.index.to_series().groupby(verbs).agg(" and ".join)
standing = ", and ".join(f"{verb} {names}" for verb, names in by_verb.items())
answer.update(
    Markdown(f"""
1. **Is it any good?** {quality}. That is on {len(y):,} test cases.
2. **Can it be trusted?** {trust}.
3. **Would something simpler do?** {f"In NLL it {standing}." if standing else "No rival was run."}
""")
)

# %% [markdown]
# ## Predict from raw input
#
# The saved file holds the columns, their standardisation and what is predicted. So it takes cases as you have them, and
# `bdlsparse predict` writes the same table.

# %%
if data.source == "table":
    with warnings.catch_warnings(action="ignore"):  # they are listed above
        answers = bs.Ensemble.load(save_to).predict_file(path, **spelling)
    answers = answers.rename(columns={"low": "90%: from", "high": "to"})
    doubtful = answers.nlargest(5, "epistemic")
    viz.show_table(doubtful, "The rows on which the samples disagree most", digits=3)

# %% [markdown] tags=["recorded"]
# This posterior has not seen the test rows. Once you trust it, `bdlsparse fit` learns from them too, and [`bdlsparse export`](../book/manual/deploying.md) makes it a C or ONNX file.
# Its network is an MLP, which is a poor model of photographs: for those, [sample a model of your own](../book/manual/library.md).
#
# ## Exercises
#
# 1. Set `max_kilobytes` to 64, and then to 16. When does the NLL get worse by more than a change of `seed` moves it?
# 2. Multiply one column of a few rows by 100, as a change of units would, and predict them. Which uncertainty notices?
