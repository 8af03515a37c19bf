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
# with scikit-learn (Wolberg, Street and Mangasarian).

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
import copy
import math
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from IPython.display import Markdown, display
from sklearn.datasets import load_breast_cancer
from torch import nn

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.benchmarks import rivals as plain
from bdlsparse.common.files import check_apart, check_replaceable
from bdlsparse.posterior.tensor_files import holds
from bdlsparse.study import (
    as_list,
    as_number,
    check_parameters,
    code_version,
    hardware,
    offer,
    recorded_table,
)
from bdlsparse.study.parameters import as_temperature

viz.use_style()

# %% tags=["parameters"]
path = None  # your table, .npz or folder
save_to = None  # by default the path's name with .safetensors, in the working folder
label = None  # the column to predict
task = None  # "regression", if that is a number
header = True  # False, if the first row is data
ignore = None  # columns to leave out, such as "name,date"
categorical = None  # columns whose numbers are codes
decimal = None  # "." or ",", if the table is ambiguous
encoding = None  # if the table is not UTF-8, UTF-16 or Windows-1252
channels = None  # "first" or "last", if the .npz is ambiguous
image_size = None  # the side to which images are resized
seed = 0
hidden = [200, 200]  # the widths of the MLP
sparsities = [0.8, 0.9, 0.95]
chains = 5  # of the random and the regrown masks
temperature = 1
prior_precisions = [3, 15, 60]  # one is chosen on held-out data
lr = None  # by default 0.01, or 0.003 for regression
epochs = 60  # of SGD
burn_in = 50
samples = 50  # in each ensemble
stretch = None  # lengthens every run; for regression, by default to 50 steps an epoch
rivals = None  # "linear", "boosting"; by default both, up to 20 million input values
max_megabytes = None  # the largest posterior that may be saved

# %% [markdown]
# ## The answer

# %% tags=["remove-input"]
# @title Keep a place for the answer
answer = display(
    Markdown("*This is filled in when the notebook has run to its end.*"),
    display_id=True,
)

# %% [markdown]
# ## The data
#
# A fifth of the training part is held out, and every choice is made on that. The test part only reports.

# %% tags=["hide-input"]
# @title Read the data
check_parameters()
lr = (0.003 if task == "regression" else 0.01) if lr is None else lr
seed, chains, epochs, burn_in, samples, lr = map(
    as_number, (seed, chains, epochs, burn_in, samples, lr)
)
hidden, sparsities = as_list(hidden), sorted(as_list(sparsities))
if not 1 <= chains <= samples:
    raise ValueError(f"chains must be from 1 to samples ({samples}), not {chains}.")

is_example, scratch = path is None, tempfile.TemporaryDirectory()
if is_example:
    cancer = load_breast_cancer(as_frame=True)
    path = Path(scratch.name, "breast-cancer.csv")
    cancer.data.assign(diagnosis=cancer.target_names[cancer.target]).to_csv(
        path, index=False
    )
name = Path(str(path)).resolve().name.removesuffix(".gz")
save_to = save_to or Path(
    scratch.name if is_example else "", Path(name).stem + ".safetensors"
)
check_apart("save_to", str(save_to), str(path))
check_replaceable(
    Path(str(save_to)).expanduser(), "a saved ensemble", partial(holds, "ensemble")
)


def names_in(value: str | list | None) -> list:
    return value if isinstance(value, list) else str(value).split(",") if value else []


with warnings.catch_warnings(
    record=True, action="always", category=bs.DataWarning
) as notices:
    data = bs.load_data(
        Path(str(path)), label=label, task=task, header=header,
        ignore=names_in(ignore), categorical=names_in(categorical), decimal=decimal,
        encoding=encoding, channels=channels, image_size=image_size and as_number(image_size), seed=seed,
    )  # fmt: skip
train, held_out = data.train.hold_out(0.2, seed=seed)

parts = {"training": train, "held out": held_out, "test": data.test}
if train.target:
    summary = pd.DataFrame(
        {"part": name, "cases": len(part), "lowest": part.y.min().item(), "mean": part.y.mean().item(), "highest": part.y.max().item()}
        for name, part in parts.items()
    )  # fmt: skip
else:
    counts = {
        name: part.y.bincount(minlength=len(data.classes)).tolist()
        for name, part in parts.items()
    }
    summary = pd.DataFrame({"class": data.classes} | counts)
column = (
    f", to predict the column {data.preprocessing.unused[0]!r}"
    if data.source == "table"
    else ""
)
viz.show_table(summary, f"{data.name}: {train.x[0].numel():,} inputs a case{column}")
if notices:
    viz.show_table(
        pd.DataFrame({"notice": [notice.message for notice in notices]}),
        "What the reader skipped or changed",
    )

# %% [markdown]
# ## The sweep
#
# Beside one dense network and a dense chain stand three cheap kinds of mask from the [chapter on budgets](budget.ipynb): one
# pruned in one shot, random ones (ER), and those of that chapter's recipe, which regrow (SET). The prior's precision matters on small
# data, so it is chosen first, with one chain at the middle sparsity.

# %% tags=["hide-input"]
# @title Fill in the settings
widths = [train.x[0].numel(), *hidden, len(data.classes) or 1]
temperature = as_temperature(temperature, len(train))
common = {"lr": lr, "batch_size": min(128, max(16, len(train) // 8)), "progress": False}
if stretch is None:
    stretch = math.ceil(50 * common["batch_size"] / len(train)) if train.target else 1
stretch = as_number(stretch)
sgd = partial(bs.train_sgd, data=train, epochs=epochs * stretch, **common)
sghmc = partial(
    bs.sample_sghmc,
    data=train,
    burn_in=burn_in * stretch,
    thin=stretch,
    temperature=temperature,
    **common,
)


def held_out_losses(members: list[bs.Chain]) -> pd.Series:
    prediction = plain.prediction_of(bs.Ensemble(members), held_out, held_out.x)
    return plain.losses(prediction, held_out.y)


# %%
def trained(method: str, sparsity: float, draw: int) -> tuple[nn.Module, bs.Chain]:
    model = bs.MLP(widths, seed=draw)
    mask = bs.erdos_renyi_mask(model, sparsity, seed=draw)
    rewire = bs.Regrowth("SET", every=stretch) if method == "SET" else None
    return model, sgd(model, mask=mask, seed=draw, rewire=rewire)


model, start = trained("ER", sparsities[len(sparsities) // 2], seed)
trial = partial(sghmc, model, mask=start.mask, samples=samples, seed=seed)
prior = min(
    as_list(prior_precisions),
    key=lambda each: held_out_losses([trial(prior_precision=each)]).mean(),
)
sghmc = partial(sghmc, prior_precision=prior)

# %% [markdown]
# `sgd` and `sghmc` are `bs.train_sgd` and `bs.sample_sghmc`, with this notebook's parameters filled in. Now the candidates:

# %%
dense = bs.MLP(widths, seed=seed)
point = sgd(dense, seed=seed)
candidates = {  # each with its chains, and the SGD runs that they needed
    ("Full", "OPT", 0.0): ([point], []),
    ("Full", "SGHMC", 0.0): ([sghmc(dense, samples=samples, seed=seed)], [point]),
}
for sparsity in sparsities:
    model, mask = copy.deepcopy(dense), bs.magnitude_mask(dense, sparsity)
    start = sgd(model, mask=mask, seed=seed)
    chain = sghmc(model, mask=mask, samples=samples, seed=seed)
    candidates["One-shot", "SGHMC", sparsity] = [chain], [point, start]
    for method in ("ER", "SET"):
        members, starts = candidates[method, "SGHMC", sparsity] = [], []
        for draw in range(seed * chains, (seed + 1) * chains):
            model, start = trained(method, sparsity, draw)
            chain = sghmc(model, mask=start.mask, samples=samples // chains, seed=draw)
            members.append(chain)
            starts.append(start)

# %% tags=["hide-input"]
# @title Score the candidates
measures = (bs.rmse, bs.coverage) if train.target else (bs.accuracy, bs.ece, bs.brier)
ensembles, predictions, held, rows = [], [], [], []
for (method, inference, sparsity), (members, starts) in candidates.items():
    ensemble = bs.Ensemble(members, data=data)
    held.append(held_out_losses(members))
    ensemble.predict(data.test.x[:64])  # warms up
    started = time.perf_counter()
    ensemble.predict(data.test.x)
    seconds = time.perf_counter() - started
    ensembles.append(ensemble)
    predictions.append(plain.prediction_of(ensemble, held_out, data.test.x))
    rows.append(
        {
            "method": method,
            "inference": inference,
            "sparsity": sparsity,
            "chains": len(members),
        }
        | {"temperature": temperature if inference == "SGHMC" else math.nan}
        | {
            "held_out_nll": held[-1].mean(),
            "nll": plain.losses(predictions[-1], data.test.y).mean(),
        }
        | {
            measure.__name__: measure(predictions[-1], data.test.y)
            for measure in measures
        }
        | {"bytes": ensemble.nbytes, "predict_seconds": seconds / len(data.test)}
        | {"train_seconds": sum(run.trace["seconds"].sum() for run in members + starts)}
    )
settings = (
    f"MLP {'-'.join(map(str, widths))}; {epochs * stretch} epochs of SGD, {burn_in * stretch} of burn-in and {samples} samples"
    f"{f' {stretch} epochs apart' * (stretch > 1)} at rate {lr:g}; prior precision {prior:g}"
)
results = pd.DataFrame(rows).assign(
    dataset=data.name, profile="own", seed=seed, train_cases=len(train), test_cases=len(data.test),
    source=data.source, data=data.fingerprint()[:12], settings=settings, version=code_version(), hardware=hardware(),
)  # fmt: skip
if not is_example:
    offer("reports", results)
viz.plot_against_sparsity(
    results, ["rmse", "nll", "coverage"] if train.target else ["accuracy", "nll", "ece"]
)

# %% [markdown]
# These are scores on the test cases. A sparse posterior is worth having where its line is on the good side of the dashed one, a single network. This is one seed: run
# another before you trust a small difference.
#
# ## The cost


# %%
def show_report(rows: pd.DataFrame) -> None:
    scores = ["held_out_nll", "nll", "accuracy", "ece", "rmse", "coverage"]
    table = rows.filter(["method", "inference", "chains", "sparsity", *scores])
    table["MB"] = rows["bytes"] / 1e6
    table["ms a case"] = rows["predict_seconds"] * 1e3
    table["training (s)"] = rows["train_seconds"]
    viz.show_table(
        table.dropna(axis="columns"), rows["settings"].iloc[0], 3, source=rows
    )


show_report(results)

# %% [markdown]
# The times are measured once, so they are rough. For classes, give the explorer a budget to see what fits. Its ring goes by the test scores, so it may differ from the choice below.

# %%
if data.classes:
    display(viz.TradeOffExplorer(results))

# %% [markdown]
# ## The choice, and its calibration
#
# Among the posteriors that fit `max_megabytes`, we save the smallest whose held-out NLL is within noise of the best: within one
# standard error of their difference, case by case.

# %% tags=["hide-input"]
# @title Choose, save and plot
posteriors = results.query("inference == 'SGHMC'")
fitting = posteriors[posteriors["bytes"] <= 1e6 * as_number(max_megabytes or "1e12")]
if fitting.empty:
    raise ValueError(
        f"The smallest posterior takes {posteriors['bytes'].min() / 1e6:.2f} MB. Raise max_megabytes, or add a "
        "higher sparsity."
    )
leader = held[fitting["held_out_nll"].idxmin()]
is_close = [
    (held[index] - leader).mean() <= (held[index] - leader).fillna(0).sem()
    or held[index] is leader
    for index in fitting.index
]
best = fitting[is_close].sort_values(["bytes", "held_out_nll"]).index[0]
chosen = results.loc[best]
ensembles[best].save(str(save_to))

figure, axis = plt.subplots(figsize=(5, 3.2))
axis.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
for index in (0, best):
    row, prediction = results.loc[index], predictions[index]
    if train.target:
        said = [0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95]
        found, area = (
            [bs.coverage(prediction, data.test.y, level) for level in said],
            15,
        )
    else:
        bins = min(15, max(6, len(data.test) // 100))
        cases, said, found = (
            part.numpy() for part in bs.reliability(prediction, data.test.y, bins=bins)
        )
        area = 10 + 200 * cases / cases.sum()
    look = {"x": said, "y": found, "color": viz.COLOURS[row["method"]], "ax": axis}
    sns.lineplot(
        **look,
        linestyle="-" if index else "--",
        label=f"{row['method']}-{row['inference']}",
    )
    sns.scatterplot(**look, s=area)
lowest = 1 / len(data.classes) if data.classes else 0
axis.set(
    xlabel="stated probability",
    ylabel="how often it is right",
    xlim=(lowest - 0.05, 1.03),
)
figure.suptitle(viz.source_of(results), fontsize=9, color="0.35", parse_math=False)
plt.show()

kind = f"{chosen['method']}-SGHMC at {chosen['sparsity']:.0%} sparsity, in {chosen['bytes'] / 1e6:.2f} MB"
viz.say(f"""
That is **{kind}**. Its held-out NLL is {chosen["held_out_nll"]:.3f}, and the best {leader.mean():.3f}. In the figure, a dot below
the diagonal is overconfident.{" Its area grows with its cases." if data.classes else ""}
""")

# %% [markdown]
# ## Is it better than something simpler?
#
# On a table, a linear model and gradient boosting are the ones to beat. Both are scikit-learn's, with their main setting chosen on
# the held-out cases. For regression those also give them, and the single network, the width of their intervals.

# %% tags=["hide-input"]
# @title Fit and score the simpler models
others = {"one dense network": predictions[0]}
if rivals is None and train.x.numel() > 2e7:
    viz.say(
        '**The two are left out,** since on data this large they may take hours. To run them, set `rivals` to "linear,boosting".'
    )
    rivals = []
for name in as_list(rivals, default=plain.RIVALS):
    title, prediction = plain.fit_rival(
        name, train, held_out, data.test.x, len(data.classes), seed
    )
    others[title] = prediction

ours, table = plain.losses(predictions[best], data.test.y), []
for name, prediction in ({"this posterior": predictions[best]} | others).items():
    theirs = plain.losses(prediction, data.test.y)
    row = {"name": name, "nll": theirs.mean()} | {
        measure.__name__: measure(prediction, data.test.y) for measure in measures
    }
    table.append(
        row | dict(zip(("low", "high"), plain.interval(theirs - ours), strict=True))
    )
table = pd.DataFrame(table)
table.insert(2, "minus the posterior's", table["nll"] - ours.mean())
shown = table[["name", "nll", "minus the posterior's", "low", "high"]].join(
    table.iloc[:, 3:-2]
)
viz.show_table(shown, "On the test cases. A gap above zero favours the posterior.", 3)

# %% [markdown]
# ## Have the chains mixed?

# %%
diagnosis = ensembles[best].diagnose(held_out.x)
print(diagnosis)

# %% tags=["remove-input"]
# @title Write the answer
rest, top = table[1:], table.loc[0]
groups = {
    "beats": rest["low"] > 0,
    "**loses to**": rest["high"] < 0,
    "cannot be told apart from": ~((rest["low"] > 0) | (rest["high"] < 0)),
}
standing = "; it ".join(
    f"{verb} {' and '.join(rest['name'][among])}"
    for verb, among in groups.items()
    if among.any()
)
if train.target:
    quality = f"its typical error is {top['rmse']:.4g}, and its 90% intervals hold {top['coverage']:.0%} of them"
else:
    quality = f"it is right on {top['accuracy']:.1%}, with a calibration error of {top['ece']:.1%}"
answer.update(
    Markdown(f"""
1. **What was saved.** {kind}. On the {len(data.test):,} test cases {quality}.
2. **Is it any good?** In NLL it {standing}.
3. **Has it mixed?** {" ".join(diagnosis.problems) or "The check of its chains found no problem."}{" Here `stretch` raises both `burn_in` and `thin`." * ("thin" in str(diagnosis))}
""")
)

# %% [markdown]
# ## Predict from raw input
#
# The saved file holds the columns, their standardisation and what is predicted. So it takes cases as you have them, and
# `bdlsparse predict` writes the same table.

# %%
posterior = bs.Ensemble.load(str(save_to))
if data.source == "table":
    with warnings.catch_warnings(
        action="ignore", category=bs.DataWarning
    ):  # listed above
        answers = posterior.predict_file(str(path), decimal=decimal, encoding=encoding)
    viz.show_table(
        answers.nlargest(5, "epistemic"),
        "The rows on which the samples disagree most",
        digits=3,
    )

# %% [markdown]
# In Python, `posterior.predict_raw(frame)` does the same for a DataFrame. The manual shows how to sample
# [a model of your own, in your own loop](../book/manual/library.md#your-own-loop).

# %% [markdown] tags=["recorded"]
# ## Recorded: the same template on folders of images
#
# This is the template's sweep, without the regrown masks, on all of CIFAR-10 ([Krizhevsky, 2009](../book/bibliography.md)), unpacked as PNG files in
# `train/airplane/`, `test/airplane/` and so on. The schedule is cut short so that it takes minutes:
#
# ```bash
# papermill notebooks/your_data.ipynb report.ipynb -p path CIFAR-10 \
#     -p epochs 9 -p burn_in 4 -p samples 10 -p chains 2
# ```

# %%
show_report(recorded_table("reports").query("dataset == 'CIFAR-10' and seed == 0"))

# %% [markdown]
# The best held-out NLL is that of a one-shot mask, and the test set bears that out against one dense network. It has also trained for longer, which counts on so
# short a schedule. An MLP is a poor model of photographs, so its accuracy says nothing about the paper's ResNet20. For images, put a convolutional network in the place of `bs.MLP`.
#
# ## What we learned
#
# - Choose on held-out cases, and keep simpler models in the comparison: they often win.
# - A saved posterior carries its own preprocessing, so it can be handed to someone who has only raw files.
#
# ## Exercises
#
# 1. Run the template with three seeds. Does it pick the same posterior each time?
# 2. Multiply one column of a few rows by 100, as a change of units would, and predict them. Which uncertainty notices?
