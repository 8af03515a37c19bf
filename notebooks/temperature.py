# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which temperature did the paper use?
#
# *The paper's algorithm and the code that it cites add different amounts of noise. Does it matter?*
#
# For a rate $\ell$ on the mean loss, friction $\eta$ and $N$ training cases, the two scale each step's noise so:
#
# | | noise | in our notation |
# |---|---|---|
# | Algorithm 1 of the paper | $\sqrt{2 \eta \ell / N}$ | $T = 1$ |
# | URSABench {cite}`vadera2020ursabench`, whose SGHMC the paper says it used | $\sqrt{2 \eta \ell} / N$ | $T = 1/N$ |
#
# A chain at temperature $T$ samples $p(\theta \mid \mathcal{D})^{1/T}$. With $N = 60{,}000$ the second is a very
# *cold* posterior {cite}`wenzel2020cold`, with about 245 times less noise.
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
from functools import partial
from itertools import product

import matplotlib.pyplot as plt
import seaborn as sns
import torch

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.scorecard.verdicts import judge
from bdlsparse.study import (
    Run,
    Study,
    as_list,
    as_number,
    check_parameters,
    default_profile,
    offer,
    on_record,
)

viz.use_style()

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "smoke", "quick", "paper"; for CIFAR "reduced", "short"
seed = 0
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
study

# %% [markdown]
# ## A posterior with a known answer
#
# Estimate the mean $\theta$ of $N$ points of unit variance, under a flat prior. The posterior is exactly
# $\mathcal{N}(\bar{x}, 1/N)$. We run 2,000 independent chains side by side, and look at where they end.

# %%
N = 1_000
generator = torch.Generator().manual_seed(study.seed)
points = torch.randn(N, generator=generator)


def final_errors(temperature: float, batch_size: int | None) -> torch.Tensor:
    """How far each chain ends from the posterior's mean, in units of its exact standard deviation."""
    theta = torch.zeros(2_000)
    sampler = bs.SGHMC(
        [theta],
        lr=0.01,
        num_data=N,
        prior_precision=0,
        temperature=temperature,
        generator=generator,
    )
    for _ in range(150):
        seen = (
            points
            if batch_size is None
            else points[torch.randint(N, (len(theta), batch_size), generator=generator)]
        )
        theta.grad = theta - seen.mean(dim=-1)
        sampler.step()
    return (theta - points.mean()) * N**0.5


errors = {
    (gradients, label): final_errors(temperature, batch_size)
    for gradients, batch_size in {
        "exact gradients": None,
        "batches of 128": 128,
    }.items()
    for label, temperature in {"T = 1": 1, "T = 1/N": 1 / N}.items()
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
assert abs(width["exact gradients", "T = 1"] - 1) < 0.1
assert width["exact gradients", "T = 1/N"] < 0.05 < width["batches of 128", "T = 1/N"]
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

# %%
tuning, usual = new_study(hold_out=0.1), study.profile.sghmc
many = max(study.profile.chain_counts)  # ten, or five at CIFAR's smaller profiles


def contestant(
    method: str, rounds: int, prior: float, temperature: float | str, divisor: int
) -> list[Run]:
    chains = 1 if method == "IPR" else many
    starts = [tuning.sgd(method, rounds, draw=draw) for draw in range(chains)]
    rate = tuning.sghmc(starts[0], temperature).settings.lr
    # The rate is the square of a step, and the friction is for one step.
    step = {
        "lr": rate / divisor**2,
        "friction": usual.friction / divisor,
        "burn_in": usual.burn_in * divisor,
        "thin": divisor,
    }
    settings = {
        "prior_precision": prior,
        "samples": usual.samples // chains,
        "schedule": schedule,
        **step,
    }
    return [tuning.sghmc(start, temperature, **settings) for start in starts]


tight = as_number(prior_precision or usual.prior_precision)
cells = product(
    as_list(methods),
    as_list(levels, default=study.profile.rounds[:1]),
    as_list(grid_priors, default=[tight, tight / 3] if dataset == "fmnist" else []),
    as_list(grid_temperatures),
    as_list(step_divisors),
)
grid = tuning.evaluate([contestant(*cell) for cell in cells])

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
# Chains this short have hardly felt their prior, so do not read much into the live table.
#
# ## Live: the dense chain too
#
# On all the training images and at the paper's prior, from cold to T = 1. The dashed line is the dense SGD solution.

# %%
dense, pruned = study.sgd("Full"), study.sgd("IPR", study.profile.rounds[0])
random = [study.sgd("RLM(F)", pruned.rounds, draw=draw) for draw in range(many)]
ensembles = []
for temperature in as_list(temperatures):
    ensembles += [study.sghmc(dense, temperature), study.sghmc(pruned, temperature)]
    ensembles.append(
        [
            study.sghmc(start, temperature, samples=usual.samples // many)
            for start in random
        ]
    )

if ensembles:
    results = study.evaluate([dense, *ensembles])
    offer("metrics", results)
    viz.plot_temperature_sweep(results)

# %% [markdown] tags=["recorded"]
# ## Recorded: the sweep at full scale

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
assert all(abs(each(T=0.01) / each(T="1/N") - 1) < 0.01 for each in (full, ipr, ten))
assert ten(T=0.1) < ipr(T=0.1)
assert ipr(T=1) < min(ten(T=1), ipr(T=0.1))
assert full(T=0.1) < full(T=1)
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
assert {8, 14} <= set(split["claim"])

# %% [markdown]
# The headline (claim 8) and the gain from sampling the dense network (claim 14) come out as the paper says only when
# the chain is cold. That fits with the authors having used the library as published, but it is no proof: other
# checks side with the paper only at T = 1, and a setting that we read differently could have the same effect.
#
# ## What we learned
#
# - At T = 1/N, SGHMC is in effect SGD at a constant rate. Its samples make a useful ensemble, but not a posterior.
# - The ranking of masks can change with the temperature, so a result should always state it.
#
# ## Exercises
#
# 1. In the toy, halve the batch size. By what factor does the cold chain's width change? Now halve the rate.
# 2. Choose the best T for the IPR chain. Why must you not do that on the test set, and what would you use instead?
