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
# It hangs on two of them, the temperature and the prior, which pull the two sides in opposite directions. At 83% sparsity
# the random masks lose only with a tight prior and a hot chain, as the paper prints them. Here SGD keeps the paper's schedule; [a later chapter](frontier.ipynb) tunes that too.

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
from itertools import product

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
import torch

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.scorecard import judge
from bdlsparse.study import (
    Study,
    as_list,
    as_number,
    default_profile,
    offer,
    on_record,
    recorded_table,
    summary,
)

viz.use_style()

# %% [markdown]
# ## Recorded: who wins where
#
# Each cell sets ten chains in random masks, RLM(F), against one chain in a pruned mask, IPR. Two dials set how widely a chain roams. The **temperature** T
# scales its noise. The **prior's precision** λ is how hard it pulls each weight towards zero: the paper keeps 60 for every mask, and a lower one is looser.
#
# These runs train on 54,000 images and hold out the rest, so their scores differ a little from those of Experiment 2.

# %%
viz.GridExplorer()


# %%
def contest(rows: pd.DataFrame, by: list[str], measure: str = "nll") -> pd.DataFrame:
    """Each side's mean, and their paired gap. Below zero, the random masks win."""
    sides = summary(rows, measure, [*by, "method"])[measure].unstack()
    gap = summary(
        rows.query("method == 'RLM(F)'"),
        measure,
        by,
        minus=rows.query("method == 'IPR'"),
    )
    return sides.join(gap.rename(columns={measure: "RLM(F) − IPR"}), how="inner")


grid = recorded_table("grid", variants=True).query(
    "dataset == 'fmnist' and profile == 'paper'"
)
cells = grid[~grid["variant"].str.contains("thin|schedule")]  # at the paper's step
corners = cells.query(
    "level == 83 and prior_precision in [20, 60] and T in ['1', '1/N']"
)
viz.show_table(
    contest(corners, ["prior_precision", "T"]),
    "Test NLL at 83%",
    digits=3,
    source=corners,
)

# %% [markdown]
# *From* and *to* bound a 95% confidence interval for the gap. If it excludes zero, the winner is clear.
#
# **At 83%, the random masks lose only where the prior is tight and the chain is hot,** and the paper's printed settings are in that corner.
# Loosen the prior to 20, and they win at T = 1 too. Our guess, which we have not tested, is that both dials hold a network back from fitting
# its training images, and that the pruned mask needs more of that than the random ones.
#
# *On the ten-minute path, go on to [which method, and how sparse](frontier.ipynb#recorded-everyone-tuned).*
#
# ## Why the temperature is in doubt
#
# The paper's algorithm and the code that it cites add different amounts of noise. For a rate $\ell$ on the mean loss, friction $\eta$ and $N$ training cases:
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
# what the authors ran, so the book runs everything at both.
#
# To see the difference, estimate the mean $\theta$ of $N$ points of unit variance, under a flat prior. The posterior is exactly
# $\mathcal{N}(\bar{x}, 1/N)$. We run 2,000 independent chains side by side, and look at where they end.

# %%
N = 1_000
torch.manual_seed(0)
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
    gradients: pd.DataFrame(
        {"T = 1": final_errors(1, size), "T = 1/N": final_errors(1 / N, size)}
    )
    for gradients, size in {"exact gradients": None, "batches of 128": 128}.items()
}

# %% tags=["hide-input"]
# @title Plot where the chains end
figure, axes = plt.subplots(1, 2, figsize=(8, 2.6), sharex=True, sharey=True)
line = torch.linspace(-4, 4, 200)
bars = {"stat": "density", "common_norm": False, "element": "step", "bins": 41}
for axis, (gradients, ends) in zip(axes, errors.items(), strict=True):
    sns.histplot(ends, binrange=(-4, 4), palette=["0.45", "#882255"], ax=axis, **bars)
    axis.plot(line, torch.distributions.Normal(0, 1).log_prob(line).exp(), "k--")
    axis.set(title=gradients, xlabel="error (posterior deviations)", ylim=(0, 0.9))

# %% [markdown]
# With exact gradients, T = 1 has the width of the exact posterior (dashed). T = 1/N is a spike, which runs off the top of the plot. With batches the cold
# chain does move, but by their noise, as SGD at a constant rate does. The rate and the batch size set that spread, and the posterior does not.
#
# ## Live: a grid of priors and temperatures

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "quick"; or "smoke", "paper", and for CIFAR "short"
seed = 0
parts = ["grid", "sweep"]
methods = ["IPR", "RLM(F)"]  # of the grid
grid_temperatures = ["1/N", 1]
grid_priors = None  # the profile's and a third of it; on CIFAR, none
levels = None  # sparsities, as rounds of pruning: the profile's first
step_divisors = [1]  # 2 halves the grid's step size, and doubles its epochs
schedule = None  # of its rate, such as "cosine"
temperatures = ["1/N", 1e-3, 1e-2, 1e-1, 1]  # of the sweep
lr = None  # of every chain
prior_precision = None
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler
device = "auto"  # or "cpu", "cuda"
precision = "float32"  # or, for ResNet20, "bfloat16"

# %% [markdown]
# To pick each side's best cell fairly we need images that neither training nor testing uses, so a tenth of the training set is held out.

# %%
study = Study.from_parameters(globals())
tuning = Study.from_parameters(globals(), data=study.data, hold_out=0.1)
usual, many = study.profile.sghmc, max(study.profile.chain_counts)
parts = as_list(parts, among=["grid", "sweep"])
tight = as_number(prior_precision or usual.prior_precision)
priors = as_list(grid_priors, default=[tight, tight / 3] if dataset == "fmnist" else [])
levels = as_list(levels, default=study.levels[:1])


def cell(method: str, rounds: int, prior: float, T: str, divisor: int) -> list:
    """The rate is the square of a step, and the friction is for one step."""
    rate = tuning.sghmc(tuning.sgd(), T).settings.lr
    return tuning.pool(
        method, rounds, 1 if method == "IPR" else many, T, prior_precision=prior,
        lr=rate / divisor**2, friction=usual.friction / divisor,
        burn_in=usual.burn_in * divisor, thin=divisor, schedule=schedule,
    )  # fmt: skip


if "grid" in parts and priors:
    dials = map(as_list, [methods, levels, priors, grid_temperatures, step_divisors])
    live = tuning.evaluate([cell(*each) for each in product(*dials)])
    offer("grid", live)
    nll = summary(live, "nll", by=["level", "prior_precision", "T", "lr", "method"])
    viz.show_table(nll["nll"].unstack(), "Test NLL", digits=3, source=live)

# %% [markdown]
# ## Live: a sweep with the dense chain
#
# On all the training images and at the paper's prior, from cold to T = 1. The dashed line is the dense SGD solution.

# %%
rounds = study.profile.rounds[0]
teams = [("Full", 0, 1), ("IPR", rounds, 1), ("RLM(F)", rounds, many)]
if "sweep" in parts:
    pools = [study.pool(*team, T) for T in study.temperatures for team in teams]
    results = study.evaluate([study.sgd("Full"), *pools])
    offer("metrics", results)
    viz.plot_temperature_sweep(results)

# %% [markdown] tags=["recorded"]
# ## Recorded: is it calibration?
#
# To *recalibrate* a prediction, we raise its probabilities to the power that suits the held-out images best (Guo et al., 2017). At the paper's prior and T = 1/N that
# power is below 1 for the pruned mask, which is overconfident, and above 1 for the random ones, which are too timid.

# %%
table = contest(corners, ["prior_precision", "T"], "recalibrated_nll")
viz.show_table(table, "Test NLL at 83%, recalibrated", digits=3, source=corners)

# %% [markdown]
# **Calibration explains a part of the cold win.** Against the first table the gap shrinks, but stays below zero.
# We have not tested what the rest is.
#
# ## Recorded: is it the step size?
#
# SGHMC has no step that corrects its errors, so a large step might favour one side. We halve and quarter it, which divides the rate by 4 and 16, and run two and four
# times as many epochs, so that each chain covers the same simulated time. We also try URSABench's rate, which falls along a cosine.

# %%
steps = grid.query("seed == 0 and prior_precision == 60 and T in ['1', '1/N']")
steps = steps.assign(cosine=steps["variant"].str.contains("cosine"))
table = contest(steps, ["level", "T", "cosine", "lr"]).drop(columns=["low", "high"])
viz.show_table(table, "Test NLL at the paper's prior", digits=3, source=steps)

# %% [markdown]
# **In one seed no winner changes, but the step is not innocent.** We shrank it only at T = 1. At 83% the gap narrows with each halving, and a still smaller step might narrow it further.
#
# ## Recorded: the dense chain too
#
# This sweep is on all 60,000 training images, at the paper's prior.

# %%
sweep = on_record("metrics", dataset="fmnist").query(
    "method == 'Full' or (level == 83 and T != 'SGD' and "
    "(method == 'IPR' or (method == 'RLM(F)' and chains == 10)))"
)
whole = sweep.query("T == '0.1'")["seed"]  # the seeds that ran at every temperature
viz.plot_temperature_sweep(sweep[sweep["seed"].isin(whole)])

# %% [markdown]
# From T = 1/N to T = 0.01, no NLL moves by even 1%, as if the batches' noise drowned the injected noise. Almost everything happens in the last step, from 0.1 to 1,
# and **it goes in opposite directions**. The dense chain and the random masks get worse. The pruned chain improves, as its calibration error falls. That is where the blue and
# the green line cross.
#
# ## Which conclusions depend on it?
#
# These are the checks of the [scorecard](scorecard.ipynb) whose measured value is on the paper's side at one
# temperature, and not at the other. The scorecard says how firm each is.

# %%
checks = judge(datasets=["fmnist"]).query("seeds > 0")
checks["agrees"] = checks["estimate"].between(
    checks["accepted"].str[0], checks["accepted"].str[1]
)
split = checks.groupby("check").filter(lambda pair: pair["agrees"].nunique() == 2)
table = split.pivot_table("estimate", ["claim", "check"], "temperature").add_prefix(
    "T = "
)
table["as claimed at T ="] = split.query("agrees").set_index(["claim", "check"])[
    "temperature"
]
viz.show_table(table, "Recorded: Fashion-MNIST", digits=3)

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
# 1. In the toy, halve the batch size. By what factor does the cold chain's width, `errors["batches of 128"].std()`, change? Now halve the rate.
# 2. Set `grid_priors = [600, 60, 6]`. Which prior does `live["held_out_nll"]` pick for each side? Why must you not pick by `live["nll"]`?
