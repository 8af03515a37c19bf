# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What explains the headline?
#
# *Do ten chains in random masks really match one chain in a pruned mask, or does that hang on the sampler's settings?*
#
# It hangs on two of them, the temperature and the prior, which pull the two sides in opposite directions. With each side at its
# own best, the random masks win at 83% sparsity and lose at 95%. [One figure](#recorded-who-wins-where) shows it all.
#
# The **temperature** is in doubt because the paper's algorithm and the code that it cites add different amounts of noise.
# For a rate $\ell$ on the mean loss, friction $\eta$ and $N$ training cases, the two scale each step's noise so:
#
# | | noise | in our notation |
# |---|---|---|
# | Algorithm 1 of the paper | $\sqrt{2 \eta \ell / N}$ | $T = 1$ |
# | URSABench ([Vadera et al., 2020](../book/bibliography.md)), whose SGHMC the paper says it used | $\sqrt{2 \eta \ell} / N$ | $T = 1/N$ |
#
# A chain at temperature $T$ samples $p(\theta \mid \mathcal{D})^{1/T}$. With $N = 60{,}000$ the second is a very
# *cold* posterior ([Wenzel et al., 2020](../book/bibliography.md)), with about 245 times less noise.
#
# We know what that library's public code does (`inference/optim_sghmc.py`, at commit f4cceff), and T = 1/N
# matches its noise, [not its whole sampler](../book/readings.md#what-the-paper-leaves-open). We do not know
# what the authors ran: their experiments' code was not published, and they may have changed the sampler or its
# settings. So the book runs everything at both.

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
from functools import partial
from itertools import product

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
import torch

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.common.checks import check_choice
from bdlsparse.scorecard.grid import (
    CONTESTANTS,
    at_usual_step,
    chosen_cells,
    gap,
    recorded_grid,
)
from bdlsparse.scorecard.verdicts import judge
from bdlsparse.study import (
    Study,
    as_list,
    as_number,
    check_parameters,
    default_profile,
    offer,
    on_record,
)
from bdlsparse.study.lookup import find_rows

viz.use_style()

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "smoke", "quick", "paper"; for CIFAR "reduced", "short"
seed = 0
parts = ["grid", "sweep"]
grid_priors = None  # prior precisions; by default the profile's and a third of it, or none on CIFAR
grid_temperatures = ["1/N", 1]
methods = ["IPR", "RLM(F)"]  # of the grid
levels = None  # its sparsities, as rounds of pruning; by default the profile's first
step_divisors = [1]  # 2 halves the grid's step size, and doubles its epochs
schedule = None  # of its rate, such as "cosine"; by default the profile's
temperatures = ["1/N", 1e-3, 1e-2, 1e-1, 1]  # of the sweep
lr = None  # the chains' learning rate; by default the profile's
prior_precision = None  # likewise
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
device = "auto"  # or "cpu", "cuda"; "auto" takes a GPU for ResNet20 if there is one
precision = "float32"  # or, for ResNet20, "bfloat16"
workers = None  # runs at once; by default as many as the machine has room for
scheduler = None  # the address of a Dask scheduler

# %% tags=["hide-input"]
check_parameters()
parts = as_list(parts)
for part in parts:
    check_choice("part", part, ["grid", "sweep"])
new_study = partial(
    Study,
    dataset,
    profile,
    seed,
    data_dir,
    cache_dir=cache_dir,
    workers=workers,
    scheduler=scheduler,
    device=device,
    precision=precision,
    lr=lr,
    prior_precision=prior_precision,
)
study = new_study()
usual, many = study.profile.sghmc, max(study.profile.chain_counts)
tight = as_number(prior_precision or usual.prior_precision)
priors = as_list(grid_priors, default=[tight, tight / 3] if dataset == "fmnist" else [])
levels = as_list(levels, default=study.profile.rounds[:1])
methods, temperatures = as_list(methods), as_list(temperatures)
grid_temperatures, step_divisors = as_list(grid_temperatures), as_list(step_divisors)
study

# %% [markdown]
# ## A posterior with a known answer
#
# Estimate the mean $\theta$ of $N$ points of unit variance, under a flat prior. The posterior is exactly
# $\mathcal{N}(\bar{x}, 1/N)$. We run 2,000 independent chains side by side, and look at where they end.

# %%
N = 1_000
torch.manual_seed(study.seed)
points = torch.randn(N)


def final_errors(T: float, batch_size: int | None) -> torch.Tensor:
    """Where each chain ends, in the exact posterior's standard deviations."""
    theta = torch.zeros(2_000)
    sampler = bs.SGHMC([theta], lr=0.01, num_data=N, prior_precision=0, temperature=T)
    for _ in range(150):
        seen = points[torch.randint(N, (2_000, batch_size))] if batch_size else points
        theta.grad = theta - seen.mean(dim=-1)
        sampler.step()
    return (theta - points.mean()) * N**0.5


errors = {
    (gradients, label): final_errors(T, size)
    for gradients, size in {"exact gradients": None, "batches of 128": 128}.items()
    for label, T in {"T = 1": 1, "T = 1/N": 1 / N}.items()
}

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 2, figsize=(8, 2.6), sharex=True, sharey=True)
line = torch.linspace(-4, 4, 200)
for axis, gradients in zip(axes, ("exact gradients", "batches of 128"), strict=True):
    for label, colour in {"T = 1": "0.45", "T = 1/N": "#882255"}.items():
        bars = {
            "stat": "density",
            "bins": 41,
            "binrange": (-4, 4),
            "element": "step",
            "alpha": 0.3,
        }
        sns.histplot(
            errors[gradients, label].numpy(), color=colour, label=label, ax=axis, **bars
        )
    axis.plot(
        line,
        torch.distributions.Normal(0, 1).log_prob(line).exp(),
        "k--",
        label="exact posterior",
    )
    axis.set(
        title=gradients,
        xlabel="error (posterior standard deviations)",
        ylabel="density",
        ylim=(0, 0.9),
    )
axes[0].legend(loc="upper left")
plt.show()

width = {key: values.std().item() for key, values in errors.items()}
viz.say(
    f"With exact gradients, T = 1 gives {width['exact gradients', 'T = 1']:.2f} times the true width. T = 1/N "
    f"gives {width['exact gradients', 'T = 1/N']:.2f} times: a spike, which runs off the top of the plot. With "
    f"batches the two widths are {width['batches of 128', 'T = 1']:.2f} and "
    f"{width['batches of 128', 'T = 1/N']:.2f}. So the cold chain does move, but by the noise of its batches, as "
    "SGD at a constant rate does. The rate and the batch size set that spread, and the posterior does not."
)

# %% [markdown]
# ## Live: a grid of priors and temperatures
#
# The temperature is one of two dials that set how widely a chain roams. The other is the prior's precision $\lambda$: how hard
# it pulls each weight towards zero. The paper keeps $\lambda = 60$ for every mask. So we rerun its headline, ten chains in random
# masks against one in a pruned mask, with both dials turned.
#
# To pick each side's best cell fairly we need images that neither training nor testing uses, so a tenth of the training set is
# held out.

# %% tags=["hide-input"]
tuning = new_study(data=study.data, hold_out=0.1)


def finer_steps(T: float | str, divisor: int) -> dict:
    """The rate is the square of a step, and the friction is for one step."""
    return {
        "lr": tuning.sghmc(tuning.sgd(), T).settings.lr / divisor**2,
        "friction": usual.friction / divisor,
        "burn_in": usual.burn_in * divisor,
        "thin": divisor,
        "schedule": schedule,
    }


# %%
ensembles = [
    tuning.pool(
        method, rounds, 1 if method == "IPR" else many, T,
        prior_precision=prior, **finer_steps(T, divisor),
    )
    for method, rounds, prior, T, divisor in product(
        methods, levels, priors, grid_temperatures, step_divisors
    )
]  # fmt: skip
grid = tuning.evaluate(ensembles) if "grid" in parts else []

# %% tags=["hide-input"]
if len(grid):
    offer("grid", grid)
    shown = grid.assign(
        T=viz.temperature_labels(grid).str[4:], rate=grid["lr"].map("{:.3g}".format)
    )
    viz.show_table(
        shown.pivot_table(
            "nll", ["sparsity", "prior_precision", "T", "rate"], "method"
        ).rename(index="{:.1%}".format, level=0),
        f"Test NLL. {viz.source_of(grid)}",
        digits=3,
    )

# %% [markdown]
# ## Live: a sweep with the dense chain
#
# On all the training images and at the paper's prior, from cold to T = 1. The dashed line is the dense SGD solution.

# %%
dense, pruned = study.sgd("Full"), study.sgd("IPR", study.profile.rounds[0])
ensembles = []
for T in temperatures:
    ensembles += [study.sghmc(dense, T), study.sghmc(pruned, T)]
    ensembles += [study.pool("RLM(F)", pruned.rounds, many, T)]

# %% tags=["hide-input"]
if ensembles and "sweep" in parts:
    results = study.evaluate([dense, *ensembles])
    offer("metrics", results)
    viz.plot_temperature_sweep(results)

# %% [markdown] tags=["recorded"]
# ## Recorded: who wins where
#
# Each cell is the headline at one prior and one temperature, trained on the 54,000 images that are not held out. So the scores
# differ a little from those of Experiment 2, which has all 60,000. The paper's prior is 60, and a lower one is looser.
# The pruned mask also ran at 180, to see that its best is not at the edge.

# %% tags=["hide-input"]
viz.GridExplorer()

# %% tags=["remove-input"]
every_cell = recorded_grid("fmnist")
cells = at_usual_step(every_cell)


def pair(
    level: int, prior: float, T: float | str, table: pd.DataFrame = cells
) -> list[pd.DataFrame]:
    return [
        find_rows(table, method=method, level=level, prior_precision=prior, T=T)
        for method in CONTESTANTS
    ]


def in_words(sides: list[pd.DataFrame], measure: str = "nll") -> str:
    found = gap(*sides, measure)
    return f"{found.estimate:+.3f}" + f" ({found.low:+.3f} to {found.high:+.3f})" * (
        found.seeds > 1
    )


def show_pairs(pairs: dict[str, list[pd.DataFrame]], caption: str) -> None:
    table = {
        name: {
            "seeds": str(gap(*sides).seeds),
            "random": sides[0]["nll"].mean(),
            "pruned": sides[1]["nll"].mean(),
            "random − pruned": in_words(sides),
            "after recalibration": in_words(sides, "recalibrated_nll"),
        }
        for name, sides in pairs.items()
    }
    viz.show_table(pd.DataFrame(table).T.rename_axis("settings"), caption, digits=3)


corners = {(prior, T): pair(83, prior, T) for prior in (60, 20) for T in ("1/N", 1)}
show_pairs(
    {f"λ = {prior}, T = {T}": sides for (prior, T), sides in corners.items()},
    "Recorded: test NLL at 83%, with paired 95% intervals. Below zero, the random masks win.",
)
random, pruned = (rows["exponent"].mean() for rows in corners[60, "1/N"])
cold, recalibrated = (
    gap(*corners[60, "1/N"], measure) for measure in ("nll", "recalibrated_nll")
)
viz.say(f"""
**At 83%, the random masks lose only where the prior is tight and the chain is hot,** and the paper's printed settings are in that corner.
Loosen the prior to 20, and they win at T = 1 too. Our guess, which we have not tested, is that both dials hold a network back from fitting
its training images, and that the pruned mask needs more of that than the random ones.

**Calibration explains a part of the cold win.** To *recalibrate* a prediction, we raise its probabilities to the power that suits the
held-out images best (Guo et al., 2017). At λ = 60 and T = 1/N that power is {pruned:.2f} for the pruned mask, which is
overconfident, and {random:.2f} for the random ones, which are too timid. Mending both closes {1 - recalibrated.estimate / cold.estimate:.0%} of the gap. The
rest is what no such rescaling mends: how well they tell the classes apart.
""")

# %% [markdown]
# ## Recorded: each at its own best
#
# No one cell is fair to both. So each side takes the cell with its lowest NLL on the held-out images, in the first seed.

# %% tags=["hide-input"]
fair = {}
for level in (83, 95):
    best = (
        find_rows(chosen_cells(every_cell), level=level)
        .set_index("method")
        .loc[list(CONTESTANTS)]
    )
    labels = [
        f"λ = {prior:g}, {T}"
        for prior, T in zip(
            best["prior_precision"], viz.temperature_labels(best), strict=True
        )
    ]
    fair[f"{level}%: {' against '.join(labels)}"] = [
        find_rows(
            cells,
            method=method,
            level=level,
            prior_precision=row["prior_precision"],
            T=row["temperature"],
        )
        for method, row in best.iterrows()
    ]
show_pairs(
    fair, "Recorded: test NLL, with each side's settings chosen on held-out images."
)

# %% tags=["remove-input"]
moderate, high = fair.values()
hot = [corners[20, 1][0], corners[60, 1][1]]
viz.say(f"""
**On equal terms, the paper's headline holds, and with room to spare.** At 83%, ten random masks score {moderate[0]["nll"].mean():.3f} against the pruned
one's {moderate[1]["nll"].mean():.3f}, and recalibration does not close that. At 95% the pruned mask is ahead, as the paper also found, though there we have one seed.

Mind that the random masks are at their best when cold, where a chain is no posterior. **Held to T = 1, they at least draw:** with λ = 20 for the random
masks and 60 for the pruned one, the gap is {in_words(hot)}, and with λ = 7 it is {in_words([pair(83, 7, 1)[0], hot[1]])} in one seed. Mind too that this sets ten networks against one:
[ten chains in the pruned mask](budget.ipynb#recorded-more-chains-more-masks-or-no-sampling-at-all) gain too.
""")

# %% [markdown]
# ## Recorded: is it the step size?
#
# SGHMC has no step that corrects its errors, so a large step might favour one side. We halve and quarter it, and run two and four
# times as many epochs, so that each chain covers the same simulated time. We also try URSABench's rate, which falls along a cosine.

# %% tags=["hide-input"]
first = every_cell.query("seed == 0")
steps = {}
for level in (83, 95):
    steps[f"{level}%, T = 1"] = pair(level, 60, 1, at_usual_step(first))
    for divisor in (2, 4):
        finer = first[first["variant"].str.contains(f"thin={divisor}")]
        steps[f"{level}%, T = 1, step ÷ {divisor}"] = pair(level, 60, 1, finer)
steps["83%, T = 1/N"] = pair(83, 60, "1/N", at_usual_step(first))
steps["83%, T = 1/N, cosine"] = pair(
    83, 60, "1/N", first[first["variant"].str.contains("cosine")]
)
show_pairs(steps, "Recorded: test NLL at λ = 60.")

# %% tags=["remove-input"]
gaps = {name: gap(*sides).estimate for name, sides in steps.items()}
viz.say(f"""
**No winner changes, but the step is not innocent.** At 83% and T = 1 the gap is {gaps["83%, T = 1"]:+.3f} with the paper's step, and {gaps["83%, T = 1, step ÷ 4"]:+.3f} with a quarter of it.
This is one seed, and a still smaller step might narrow it further. In the cold, the cosine takes it from {gaps["83%, T = 1/N"]:+.3f} to {gaps["83%, T = 1/N, cosine"]:+.3f}.
""")

# %% [markdown]
# ## Recorded: the dense chain too
#
# This sweep is on all 60,000 training images, at the paper's prior.

# %% tags=["hide-input"]
recorded = on_record("metrics").query("dataset == 'fmnist'")
recorded = recorded.query(
    "method == 'Full' or (rounds == 8 and inference == 'SGHMC' and "
    "(method == 'IPR' or (method == 'RLM(F)' and chains == 10)))"
)
swept = recorded.groupby("seed")["temperature"].transform("nunique")
recorded = recorded[swept == swept.max()]  # seeds with the whole sweep
viz.plot_temperature_sweep(recorded)

# %% tags=["remove-input"]
nll = partial(viz.mean_of, recorded, "nll")
full, ipr = partial(nll, method="Full"), partial(nll, method="IPR")
ten = partial(nll, method="RLM(F)", chains=10)
viz.say(f"""
From T = 1/N to T = 0.01, no NLL moves by even 1%, as if the batches' noise drowned the injected noise. Almost
everything happens in the last step, from 0.1 to 1, and **it goes in opposite directions**. The dense chain worsens
from {full(T=0.1):.3f} to {full(T=1):.3f}, and the random masks from {ten(T=0.1):.3f} to {ten(T=1):.3f}. The pruned
chain improves, from {ipr(T=0.1):.3f} to {ipr(T=1):.3f}, as its calibration error falls. That is where the blue and
the green line cross.
""")

# %% [markdown]
# ## Which conclusions depend on it?
#
# These are the checks of the [scorecard](scorecard.ipynb) whose measured value is on the paper's side at one
# temperature, and not at the other. The scorecard says how firm each is.

# %% tags=["hide-input"]
checks = judge(datasets=["fmnist"]).query("seeds > 0")
checks["agrees"] = [
    low < value < high
    for value, (low, high) in checks[["estimate", "accepted"]].to_numpy()
]
checks["cell"] = checks["estimate"].map("{:.3f}".format) + checks["agrees"].map(
    {True: " (as claimed)", False: ""}
)
split = checks.groupby(["claim", "check"]).filter(
    lambda pair: pair["agrees"].nunique() == 2
)
table = split.pivot_table("cell", ["claim", "check"], "temperature", aggfunc="first")
viz.show_table(table.add_prefix("T = "), "Recorded: Fashion-MNIST")

# %% [markdown]
# At the paper's prior, claims 8 and 14, the headline and the gain from sampling the dense network, need a cold chain. That fits with the authors having used the library as published, but it is no proof: other
# checks side with the paper only at T = 1, and a setting that we read differently could have the same effect.
#
# ## What we learned
#
# - At T = 1/N, SGHMC is in effect SGD at a constant rate. Its samples make a useful ensemble, but not a posterior.
# - The ranking of masks changes with the temperature and the prior, so a result should state both.
# - One setting for all masks is not a fair test. Choose each one's on held-out data.
#
# ## Exercises
#
# 1. In the toy, halve the batch size. By what factor does the cold chain's width change? Now halve the rate.
# 2. Set `grid_priors = [600, 60, 6]`. Which prior does `grid["held_out_nll"]` pick for each side? Why must you not pick by `grid["nll"]`?
