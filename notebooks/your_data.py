# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own data and model
#
# *Would a sparse posterior serve my problem?*
#
# This notebook is a template. Give it a path, and it writes a report like this page and saves a posterior:
#
# ```bash
# papermill notebooks/your_data.ipynb report.ipynb \
#     -p path patients.csv -p label diagnosis
# bdlsparse predict posterior.safetensors new_patients.csv --out predictions.csv
# ```
#
# The path may be a CSV or TSV table, an .npz, or a folder of class folders; [the manual](../book/manual/data.md) says
# how each is read. With no path it uses the Wisconsin breast cancer table that ships with scikit-learn (Wolberg,
# Street and Mangasarian).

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
import copy
import tempfile
import time
import warnings
from functools import partial

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
import torch
from sklearn.datasets import load_breast_cancer
from torch import nn
from torch.nn.utils import prune

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.common.files import check_apart
from bdlsparse.study import as_list, as_number, check_parameters, offer, recorded_table
from bdlsparse.study.parameters import as_temperature
from bdlsparse.study.provenance import code_version, hardware

viz.use_style()

# %% tags=["parameters"]
path = None  # your table, .npz or folder
save_to = None  # by default posterior.safetensors, in the working folder
label = None  # a table's column of classes
ignore = None  # columns to leave out, such as "name,date"
categorical = None  # columns whose numbers are codes
decimal = None  # "." or ",", if the table is ambiguous
encoding = None  # if the table is not UTF-8, UTF-16 or Windows-1252
channels = None  # "first" or "last", if the .npz is ambiguous
image_size = None  # the side to which images are resized
seed = 0
hidden = [200, 200]  # the widths of the MLP
sparsities = [0.8, 0.9, 0.95]
chains = 5  # of the random masks
temperature = 1
prior_precisions = [3, 15, 60]  # one is chosen on held-out data
lr = 0.01
epochs = 60  # of SGD
burn_in = 50
samples = 50  # in each ensemble
max_megabytes = None  # the largest posterior that may be saved

# %% [markdown]
# ## The data
#
# A fifth of the training part is held out, and every choice is made on that. The test part only reports.

# %% tags=["hide-input"]
check_parameters()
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
save_to = save_to or Path(scratch.name if is_example else "", "posterior.safetensors")
check_apart("save_to", str(save_to), str(path))


def names_in(value: str | list | None) -> list:
    return value if isinstance(value, list) else str(value).split(",") if value else []


with warnings.catch_warnings(
    record=True, action="always", category=bs.DataWarning
) as notices:
    data = bs.load_data(
        Path(str(path)), label=label, ignore=names_in(ignore), categorical=names_in(categorical), decimal=decimal,
        encoding=encoding, channels=channels, image_size=image_size and as_number(image_size), seed=seed,
    )  # fmt: skip
train, held_out = data.train.hold_out(0.2, seed=seed)

parts = {"training": train, "held out": held_out, "test": data.test}
counts = {
    name: part.y.bincount(minlength=len(data.classes)).tolist()
    for name, part in parts.items()
}
labelled = (
    f", labelled by the column {data.preprocessing.unused[0]!r}"
    if data.source == "table"
    else ""
)
viz.show_table(
    pd.DataFrame({"class": data.classes} | counts),
    f"{data.name}: {train.x[0].numel():,} inputs a case{labelled}",
)
if notices:
    viz.show_table(
        pd.DataFrame({"notice": [notice.message for notice in notices]}),
        "What the reader skipped or changed",
    )

# %% [markdown]
# ## The sweep
#
# We compare one dense network, a dense chain, a chain in a mask pruned in one shot, and several chains in random
# Erdős–Rényi masks: the two cheap masks of the [chapter on budgets](budget.ipynb). The prior's precision matters on
# small data, so it is chosen first, with one chain at the middle sparsity.

# %%
widths = [train.x[0].numel(), *hidden, len(data.classes)]
temperature = as_temperature(temperature, len(train))
common = {"lr": lr, "batch_size": min(128, max(16, len(train) // 8)), "progress": False}
sgd = partial(bs.train_sgd, data=train, epochs=epochs, **common)
sghmc = partial(
    bs.sample_sghmc, data=train, burn_in=burn_in, temperature=temperature, **common
)


def trained_in_random_mask(sparsity: float, draw: int) -> tuple[nn.Module, bs.Chain]:
    model = bs.MLP(widths, seed=draw)
    return model, sgd(
        model, mask=bs.erdos_renyi_mask(model, sparsity, seed=draw), seed=draw
    )


def held_out_nll(ensemble: bs.Ensemble) -> float:
    return bs.nll(ensemble.predict(held_out.x), held_out.y)


model, start = trained_in_random_mask(sparsities[len(sparsities) // 2], seed)
trial = partial(sghmc, model, mask=start.mask, samples=samples, seed=seed)
prior = min(
    as_list(prior_precisions),
    key=lambda each: held_out_nll(bs.Ensemble(trial(prior_precision=each))),
)
sghmc = partial(sghmc, prior_precision=prior)

dense = bs.MLP(widths, seed=seed)
point = sgd(dense, seed=seed)
candidates = {  # each with its chains, and the SGD runs that they needed
    ("Full", "OPT", 0.0): ([point], []),
    ("Full", "SGHMC", 0.0): ([sghmc(dense, samples=samples, seed=seed)], [point]),
}
for sparsity in sparsities:
    model, mask = copy.deepcopy(dense), bs.magnitude_mask(dense, sparsity)
    start = sgd(model, mask=mask, seed=seed)
    candidates["One-shot", "SGHMC", sparsity] = (
        [sghmc(model, mask=mask, samples=samples, seed=seed)],
        [point, start],
    )

    members, starts = [], []
    for draw in range(seed * chains, (seed + 1) * chains):
        model, start = trained_in_random_mask(sparsity, draw)
        members.append(
            sghmc(model, mask=start.mask, samples=samples // chains, seed=draw)
        )
        starts.append(start)
    candidates["ER", "SGHMC", sparsity] = members, starts

# %% tags=["hide-input"]
ensembles, predictions, rows = [], [], []
for (method, inference, sparsity), (members, starts) in candidates.items():
    ensemble = bs.Ensemble(members, data=data)
    held = held_out_nll(ensemble)  # which also warms up
    started = time.perf_counter()
    probs = ensemble.predict(data.test.x)
    seconds = time.perf_counter() - started
    ensembles.append(ensemble)
    predictions.append(probs)
    rows.append(
        {
            "method": method,
            "inference": inference,
            "sparsity": sparsity,
            "chains": len(members),
        }
        | {
            "temperature": temperature if inference == "SGHMC" else float("nan"),
            "held_out_nll": held,
        }
        | {
            measure.__name__: measure(probs, data.test.y)
            for measure in (bs.accuracy, bs.nll, bs.ece, bs.brier)
        }
        | {"bytes": ensemble.nbytes, "predict_seconds": seconds / len(probs)}
        | {"train_seconds": sum(run.trace["seconds"].sum() for run in members + starts)}
    )
settings = (
    f"MLP {'-'.join(map(str, widths))}; {epochs} epochs of SGD, {burn_in} of burn-in and {samples} samples at rate "
    f"{lr:g}; prior precision {prior:g}"
)
results = pd.DataFrame(rows).assign(
    dataset=data.name, profile="own", seed=seed, train_cases=len(train), test_cases=len(data.test),
    source=data.source, data=data.fingerprint()[:12], settings=settings, version=code_version(), hardware=hardware(),
)  # fmt: skip
if not is_example:
    offer("reports", results)
viz.plot_against_sparsity(results)
viz.say(
    f"These are scores on the {len(data.test):,} test cases, of which one is worth {100 / len(data.test):.2g} points "
    "of accuracy. A sparse posterior is worth having where its line is on the good side of the dashed one, a single "
    "network. This is one seed: run another before you trust a small difference."
)

# %% [markdown]
# ## The cost

# %% tags=["hide-input"]


def show_report(table: pd.DataFrame) -> None:
    shown = {
        "": table["method"]
        + "-"
        + table["inference"]
        + table["chains"].map(lambda n: f" ×{n}" * (n > 1)),
        "sparsity": table["sparsity"].map("{:.0%}".format),
        "held-out NLL": table["held_out_nll"],
        "test NLL": table["nll"],
        "accuracy": table["accuracy"].map("{:.1%}".format),
        "ECE": table["ece"].map("{:.1%}".format),
        "MB": (table["bytes"] / 1e6).map("{:.2f}".format),
        "µs a case": (table["predict_seconds"] * 1e6).map("{:.0f}".format),
        "training (s)": table["train_seconds"].map("{:.1f}".format),
    }
    viz.show_table(
        pd.DataFrame(shown),
        f"{viz.source_of(table)}. {table['settings'].iloc[0]}.",
        digits=3,
    )


show_report(results)

# %% [markdown]
# The times are measured once, so they are rough. Give the explorer a budget to see what fits. Its ring goes by
# the test scores, so it may differ from the choice below.

# %% tags=["hide-input"]
viz.TradeOffExplorer(results)

# %% [markdown]
# ## The choice, and its calibration
#
# We save the posterior with the best held-out NLL among those that fit `max_megabytes`.

# %% tags=["hide-input"]
posteriors = results.query("inference == 'SGHMC'")
fitting = posteriors[posteriors["bytes"] <= 1e6 * as_number(max_megabytes or "1e12")]
if fitting.empty:
    raise ValueError(
        f"The smallest posterior takes {posteriors['bytes'].min() / 1e6:.2f} MB. Raise max_megabytes, or add a "
        "higher sparsity."
    )
best = fitting["held_out_nll"].idxmin()
chosen = results.loc[best]
ensembles[best].save(str(save_to))

bins = min(15, max(6, len(data.test) // 100))
figure, axis = plt.subplots(figsize=(5, 3.2))
axis.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
for index in (0, best):
    row = results.loc[index]
    cases, confidence, right = (
        part.numpy()
        for part in bs.reliability(predictions[index], data.test.y, bins=bins)
    )
    look = {
        "x": confidence,
        "y": right,
        "color": viz.COLOURS[row["method"]],
        "ax": axis,
    }
    sns.lineplot(
        **look,
        linestyle="-" if index else "--",
        label=f"{row['method']}-{row['inference']}",
    )
    sns.scatterplot(**look, s=10 + 200 * cases / cases.sum())
axis.set(
    xlabel="confidence", ylabel="accuracy", xlim=(1 / len(data.classes) - 0.05, 1.03)
)
figure.suptitle(viz.source_of(results), fontsize=9, color="0.35", parse_math=False)
plt.show()

wins = chosen["held_out_nll"] < results["held_out_nll"][0]
viz.say(f"""
That is **{chosen["method"]}-SGHMC at {chosen["sparsity"]:.0%}**, in {chosen["bytes"] / 1e6:.2f} MB. On the held-out
cases it {"beats" if wins else "**does not beat**"} one dense network, with {chosen["held_out_nll"]:.3f} against
{results["held_out_nll"][0]:.3f}. On the test cases they score {chosen["nll"]:.3f} and {results["nll"][0]:.3f}. In the
figure, a dot below the diagonal is overconfident. Its area grows with its cases, and small dots are mostly noise.
""")

# %% [markdown]
# ## Predict from raw input
#
# The saved file holds the class names, the columns and their standardisation. So it takes cases as you have them, and
# `bdlsparse predict` writes the same table.

# %%
posterior = bs.Ensemble.load(str(save_to))
assert posterior.classes == data.classes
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
# ## Your own model and loop
#
# `bs.SGHMC` is an ordinary optimizer, so it fits any module, `Dataset` and loop. Here is a network that the kernels
# do not know, pruned with PyTorch's own tools, on at most 2,000 of the cases.


# %%
class Cases(torch.utils.data.Dataset):
    def __init__(self, split: bs.Split) -> None:
        self.x, self.y = split.x.flatten(1), split.y

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.x[index], self.y[index]


class Gated(nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.wide, self.head = nn.Linear(inputs, 64), nn.Linear(32, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(nn.functional.glu(self.wide(x)))


torch.manual_seed(seed)
net, mine = (
    Gated(widths[0], widths[-1]),
    Cases(train.balanced_subset(min(2_000, len(train)))),
)
loader = torch.utils.data.DataLoader(mine, batch_size=32, shuffle=True)


def one_epoch(optimizer: torch.optim.Optimizer) -> None:
    for x, y in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(
            net(x), y
        ).backward()  # the mean loss, with no prior
        optimizer.step()


adam = torch.optim.Adam(net.parameters())
for _ in range(10):
    one_epoch(adam)
prune.l1_unstructured(net.wide, "weight", amount=0.8)
mask = bs.take_pruning_mask(net)

sampler = bs.SGHMC(
    net.named_parameters(), lr, num_data=len(mine), prior_precision=prior, mask=mask
)
states = []
for _ in range(20):
    one_epoch(sampler)
    states.append(copy.deepcopy(net.state_dict()))

own = bs.Ensemble(bs.Chain.from_state_dicts(net, states[10:], mask))
parts = own.uncertainty(data.test.x.flatten(1))
assert (parts.epistemic > 0).any()
print(
    f"accuracy {bs.accuracy(parts.probs, data.test.y):.1%}, mean epistemic uncertainty {parts.epistemic.mean():.3f}"
)

# %% [markdown]
# Such an ensemble saves like any other. A file holds no code, so to load it, pass an instance:
# `bs.Ensemble.load(path, model=Gated(...))`.

# %% [markdown] tags=["recorded"]
# ## Recorded: the same template on folders of images
#
# This is the template's sweep on all of CIFAR-10 {cite}`krizhevsky2009cifar`, unpacked as PNG files in
# `train/airplane/`, `test/airplane/` and so on. The schedule is cut short so that it takes minutes:
#
# ```bash
# papermill notebooks/your_data.ipynb report.ipynb -p path CIFAR-10 \
#     -p epochs 9 -p burn_in 4 -p samples 10 -p chains 2
# ```

# %% tags=["hide-input"]
recorded = recorded_table("reports").query("dataset == 'CIFAR-10' and seed == 0")
show_report(recorded)

network, pick = recorded.iloc[0], recorded.loc[recorded["held_out_nll"].idxmin()]
assert (pick["method"], network["inference"]) == ("One-shot", "OPT")
assert pick["nll"] < network["nll"]
viz.say(f"""
The held-out cases pick the one-shot mask at {pick["sparsity"]:.0%}, and the test set bears that out against one dense
network: an NLL of {pick["nll"]:.3f} against {network["nll"]:.3f}. It has also trained for longer, which counts on so
short a schedule. An MLP is a poor model of photographs, so {pick["accuracy"]:.0%} says nothing about the paper's
ResNet20. For images, put a convolutional network in the place of `bs.MLP`.
""")

# %% [markdown]
# ## What we learned
#
# - Choose on held-out cases, and keep one plain network in the comparison: it often wins.
# - A saved posterior carries its own preprocessing, so it can be handed to someone who has only raw files.
#
# ## Exercises
#
# 1. Run the template with three seeds. Does it pick the same posterior each time?
# 2. Multiply one column of a few rows by 100, as a change of units would, and predict them. Which uncertainty notices?
