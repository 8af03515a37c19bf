# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why the headline depends on the sampler
#
# *Do ten chains in random masks really match one chain in a pruned mask, or does that depend on the sampler's hyperparameters?*
#
# It depends on two of them: the temperature and the prior. On Fashion-MNIST at 83% sparsity, the random masks lose only if the noise is strong and the prior is tight, as they are in the paper's printed algorithm.
# That is why [the paper's headline](../book/introduction.md#does-the-headline-hold) fails at 83% with its printed algorithm, and holds with the weaker noise of the code that it cites. This chapter varies only the sampler. [A later chapter](frontier.ipynb) also tunes the SGD run from which each chain starts.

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
    get_profile,
    offer,
    on_record,
    recorded_table,
    summary,
)

viz.use_style()

# %% [markdown]
# ## When do random masks win?
#
# Each cell of the figure compares ten chains in random masks, RLM(F), with one chain in a pruned mask, IPR. Each side stores 50 sampled networks in all. The winner has the lower negative log likelihood (NLL) on the test images. The cells differ in two hyperparameters of the sampler:
#
# - The **temperature** T scales the noise that the sampler adds to each step. T = 1 is the full noise, as in the algorithm that the paper prints. T = 1/N, where N is the number of training images, is almost no noise, as in the code that the paper cites.
#   A chain at a low temperature is called *cold*.
# - The **prior's precision** says how hard each weight is pulled towards zero, as weight decay does. The paper uses 60 for every mask. A high precision makes a *tight* prior.

# %% tags=["remove-input"]
# @title Explore the recorded grid
viz.GridExplorer()


# %% tags=["hide-input"]
# @title Show the numbers
def compare(rows: pd.DataFrame, by: list[str], measure: str = "nll") -> pd.DataFrame:
    """Each side's mean, and their paired gap. Below zero, the random masks win."""
    sides = summary(rows, measure, [*by, "method"])[measure].unstack()
    random, pruned = rows.query("method == 'RLM(F)'"), rows.query("method == 'IPR'")
    gap = summary(random, measure, by, minus=pruned)
    return sides.join(gap.rename(columns={measure: "RLM(F) − IPR"}), how="inner")


grid = recorded_table("grid", variants=True)
grid = grid.query("dataset == 'fmnist' and profile == 'paper'")
cells = grid[~grid["variant"].str.contains("thin|schedule")]  # at the paper's step
corners = cells.query(
    "level == 83 and prior_precision in [20, 60] and T in ['1', '1/N']"
)
caption = "Test NLL at 83% sparsity. Where the gap is below zero, the random masks win"
table = compare(corners, ["prior_precision", "T"])
viz.show_table(table, caption, digits=3, source=corners)

# %% [markdown]
# **At 83% sparsity, the random masks lose only with a tight prior and strong noise.** The paper's printed algorithm, with T = 1 and a precision of 60, is in that corner. If you lower either the temperature to a quarter or the precision to 20, the random masks win.
# We have not tested why the two kinds of mask prefer different hyperparameters.
#
# A winner is clear if the 95% interval of the gap excludes zero. These runs hold out a tenth of the training images, so their NLLs are a little higher than those in the headline table.
#
# *If you are on the ten-minute path, your last stop is the section [What should you train?](frontier.ipynb#what-should-you-train)*
#
# ## Why the temperature is in doubt
#
# The paper's algorithm and the code that it cites add different amounts of noise. The table gives the noise's standard deviation for a learning rate $\ell$, a friction $\eta$ and $N$ training examples.
#
# | source | noise | in our notation |
# |---|---|---|
# | Algorithm 1 of the paper | $\sqrt{2 \eta \ell / N}$ | $T = 1$ |
# | URSABench ([Vadera et al., 2020](../book/bibliography.md)), whose SGHMC the paper says it used | $\sqrt{2 \eta \ell} / N$ | $T = 1/N$ |
#
# With 60,000 training images, the second noise is about 245 times weaker than the first. Less noise keeps a chain closer to the best weights. More exactly, a chain at temperature $T$ samples the posterior that you would get by dividing the loss and the prior's penalty by $T$. For T below 1, that is called a *cold posterior* ([Wenzel et al., 2020](../book/bibliography.md)). At T = 1/N, almost all of its probability lies at the best weights.
#
# We read that noise from URSABench's public code (`inference/optim_sghmc.py`, at commit f4cceff). Our T = 1/N matches its noise, but [not every detail of its sampler](../book/readings.md#what-the-paper-leaves-open).
# We do not know what the authors ran, so the book runs the paper's four experiments at both temperatures.
#
# A toy problem shows the difference. We estimate the mean $\theta$ of $N$ points with unit variance, under a flat prior. The posterior is then exactly
# $\mathcal{N}(\bar{x}, 1/N)$. We run 2,000 independent chains side by side, and look at where they end.

# %%
N = 1_000
torch.manual_seed(0)
points = torch.randn(N)


def final_errors(T: float, batch_size: int | None, lr: float = 0.01) -> torch.Tensor:
    """Where each chain ends, in the exact posterior's standard deviations."""
    theta = torch.zeros(2_000)
    sampler = bs.SGHMC([theta], lr=lr, num_data=N, prior_precision=0, temperature=T)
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
# The histograms show where the chains end, and the dashed curve is the exact posterior. With exact gradients, the chains at T = 1 have the right width. The chains at T = 1/N form a spike, which runs off the top of the plot.
#
# With batches, the cold chains do spread out, but only because the batches are random. SGD with a constant learning rate spreads in the same way. The learning rate and the batch size set that width, and the posterior does not.
#
# ## Run it yourself
#
# ### A grid of priors and temperatures
#
# This runs a small version of the first figure. The default profile, `quick`, trains so briefly that it favours the pruned mask, so expect other winners than ours. We hold out a tenth of the training images, so that each side's best cell can be chosen without looking at the test set.

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "quick"; or "smoke", "paper", and for CIFAR "short"
seed = 0
parts = ["grid", "sweep"]
methods = ["IPR", "RLM(F)"]  # of the grid
sparsities = None  # such as [0.83, 0.95]; None takes the profile's lowest
grid_temperatures = ["1/N", 1]
grid_priors = None  # None takes the profile's prior and a third of it
step_divisors = [1]  # 2 halves the grid's step size, and doubles its epochs
schedule = None  # of the grid's learning rate, such as "cosine"
temperatures = ["1/N", 1e-3, 1e-2, 1e-1, 1]  # of the sweep
lr = None  # the learning rate of every chain
prior_precision = None
results_dir = None  # a folder in which to save the rows of results
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
workers = None  # runs at once
scheduler = None  # the address of a Dask scheduler
device = "auto"  # or "cpu", "cuda"
precision = "float32"  # or, for ResNet20, "bfloat16"

# %%
if sparsities is None:
    sparsities = get_profile(profile, dataset).sparsities[:1]
study = Study.from_parameters(globals())
tuning = Study.from_parameters(globals(), data=study.data, hold_out=0.1)
usual, many = study.profile.sghmc, max(study.profile.chain_counts)
parts = as_list(parts, among=["grid", "sweep"])
tight = as_number(prior_precision or usual.prior_precision)
priors = as_list(grid_priors, default=[tight, tight / 3] if dataset == "fmnist" else [])


def cell(method: str, sparsity: float, prior: float, T: str, divisor: int = 1) -> list:
    """The chains of one side. The learning rate is the square of the step size."""
    usual_lr = tuning.sghmc(tuning.sgd(), T).settings.lr
    return tuning.pool(
        method, sparsity, 1 if method == "IPR" else many, T, prior_precision=prior,
        lr=usual_lr / divisor**2, friction=usual.friction / divisor,
        burn_in=usual.burn_in * divisor, thin=divisor, schedule=schedule,
    )  # fmt: skip


if "grid" in parts and priors:
    choices = [methods, study.sparsities, priors, grid_temperatures, step_divisors]
    live = tuning.evaluate([cell(*each) for each in product(*map(as_list, choices))])
    offer("grid", live, results_dir)  # saves the rows, if results_dir is set
    nll = summary(live, "nll", by=["level", "prior_precision", "T", "lr", "method"])
    caption = "Test NLL of one pruned chain, and of ten random chains"
    viz.show_table(nll["nll"].unstack(), caption, digits=3, source=live)

# %% [markdown]
# ### A sweep of temperatures
#
# This keeps the paper's prior, and raises the temperature from 1/N to 1. It adds the dense chain (Full), and the dense SGD network as a dashed line. At the `quick` profile, the lines need not slope as the recorded ones below do.

# %%
if "sweep" in parts:
    sparsity = study.sparsities[0]
    sides = [("Full", 0, 1), ("IPR", sparsity, 1), ("RLM(F)", sparsity, many)]
    ensembles = [study.pool(*side, T) for T in study.temperatures for side in sides]
    results = study.evaluate([study.sgd("Full"), *ensembles])
    offer("metrics", results, results_dir)
    viz.plot_temperature_sweep(results)

# %% [markdown] tags=["recorded"]
# The rest of the chapter uses the recorded runs.
#
# ## Does calibration explain the cold result?
#
# At T = 1/N and the paper's prior, the pruned chain is overconfident, and the ten random chains are underconfident. Perhaps the random masks win only because the pruned chain is badly calibrated.
#
# To test that, we calibrate both sides by *temperature scaling* ([Guo et al., 2017](../book/bibliography.md)). It raises the predicted probabilities to the power that suits the held-out images best. Despite its name, it has nothing to do with the sampler's temperature.

# %% tags=["hide-input"]
# @title Show the numbers after temperature scaling
table = compare(corners, ["prior_precision", "T"], "recalibrated_nll")
caption = "Test NLL at 83% after temperature scaling. Below zero, the random masks win"
viz.show_table(table, caption, digits=3, source=corners)

# %% [markdown]
# **Calibration explains a part of the result.** At T = 1/N and a precision of 60, the gap is smaller than in the first table, but the random masks still win. We have not tested what explains the rest.
#
# ## Does the step size decide the winner?
#
# SGHMC simulates a rolling ball in small steps of time, and longer steps make larger errors. Those errors might favour one side. The length of a step is the *step size*, which is the square root of the learning rate. At T = 1, we halve and quarter the step size, so we divide the learning rate by 4 and by 16. We run two and four
# times as many epochs, so that the chains can travel as far. At T = 1/N, we try URSABench's schedule, in which the learning rate falls along a cosine.

# %% tags=["hide-input"]
# @title Show the numbers at other step sizes
steps = grid.query("seed == 0 and prior_precision == 60 and T in ['1', '1/N']")
steps = steps.assign(cosine=steps["variant"].str.contains("cosine"))
table = compare(steps, ["level", "T", "cosine", "lr"]).drop(columns=["low", "high"])
caption = "Test NLL at the paper's prior. Below zero, the random masks win"
viz.show_table(table, caption, digits=3, source=steps)

# %% [markdown]
# **In one seed, no winner changes.** But the step size does matter. At 83% and T = 1, the pruned mask's lead shrinks each time that we halve the step, and a still smaller step might shrink it further.
#
# ## From cold to T = 1
#
# This figure shows the test accuracy, NLL and expected calibration error (ECE) against the temperature, at 83% sparsity and the paper's prior. The dashed line is one dense SGD network.

# %% tags=["hide-input"]
# @title Plot the recorded sweep
sweep = on_record("metrics", dataset="fmnist").query(
    "method == 'Full' or (level == 83 and T != 'SGD' and "
    "(method == 'IPR' or (method == 'RLM(F)' and chains == 10)))"
)
whole = sweep.query("T == '0.1'")["seed"]  # the seeds that ran at every temperature
viz.plot_temperature_sweep(sweep[sweep["seed"].isin(whole)])

# %% [markdown]
# From T = 1/N to T = 0.01, no NLL moves by even 1%. Almost everything happens between T = 0.1 and T = 1, and **the two sides move in opposite directions**.
# The random masks (green) get worse, and so does the dense chain. The pruned chain (blue) gets better. That is where the green and the blue line cross.
#
# ## Which other claims depend on the temperature?
#
# [The scorecard](scorecard.ipynb) turns each of the paper's claims into checks. The table lists the checks whose measured value agrees with the paper at one temperature, and not at the other. Each value is the ratio that the check names. It agrees with the paper if it lies in the range that the column *needs* gives. [The glossary](../book/glossary.md) explains the names.

# %% tags=["hide-input"]
# @title List those checks
checks = judge(datasets=["fmnist"]).query("seeds > 0")
lowest, highest = checks["accepted"].str[0], checks["accepted"].str[1]
checks["agrees"] = checks["estimate"].between(lowest, highest)
split = checks.groupby("check").filter(lambda pair: pair["agrees"].nunique() == 2)
table = split.pivot_table("estimate", ["claim", "check"], "temperature")
table = table.add_prefix("T = ")
agreeing = split.query("agrees").set_index(["claim", "check"])
table["needs"] = agreeing["needs"]
table["agrees with the paper at T ="] = agreeing["temperature"]
caption = "Recorded: each check's measured value on Fashion-MNIST, at both temperatures"
viz.show_table(table, caption, digits=3)

# %% [markdown]
# At the paper's prior, two central claims need a cold chain: the headline (claim 8), and the gain from sampling the dense network (claim 14). That would fit if the authors used URSABench as it was published. It is no proof, because other
# checks agree with the paper only at T = 1.
#
# ## Summary
#
# - At T = 1/N, SGHMC is in effect SGD with a constant learning rate. Its samples make a useful ensemble, but they are not samples of the posterior.
# - The ranking of the masks changes with the temperature and the prior, so a result should state both.
# - The same hyperparameters do not suit all masks. For a fair test, tune each mask on held-out data.
#
# ## Exercises
#
# **1.** In the toy problem, halve the batch size. By what factor does the width of the cold chains change? Now halve the learning rate instead.
#
# <details><summary>Solution</summary>
#
# ```python
# for batch_size, toy_lr in [(128, 0.01), (64, 0.01), (128, 0.005)]:
#     print(batch_size, toy_lr, final_errors(1 / N, batch_size, toy_lr).std())
# ```
#
# Half the batch size widens the chains by a factor of about 1.4, which is √2. Half the learning rate narrows them by the same factor. Neither has anything to do with the posterior.
#
# </details>
#
# **2.** Try the prior precisions 600, 60 and 6 for the pruned mask. Which one do the held-out images choose? Why must you not choose by the column `nll`?
#
# <details><summary>Solution</summary>
#
# ```python
# rows = tuning.evaluate(cell("IPR", 0.83, prior, "1") for prior in (600, 60, 6))
# print(rows[["prior_precision", "held_out_nll", "nll"]])
# ```
#
# Choose the row with the lowest `held_out_nll`. The column `nll` is measured on the test images. If you chose by it, your reported score would include your luck on those images.
#
# </details>
