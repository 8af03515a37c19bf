# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Sampling a posterior with SGHMC
#
# *Why keep fifty networks instead of the best one, and how do you get fifty without training
# fifty times?*
#
# Where they disagree, you learn that the data do not settle the answer. And SGD gives them to you, if you add the right noise.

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
import matplotlib.pyplot as plt
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.study import as_number, check_parameters, default_profile, get_profile

viz.use_style()

# %% tags=["parameters"]
profile = default_profile()  # "smoke" shortens the chains
seed = 0

# %% [markdown]
# ## Why one network is not enough
#
# Here are 20 cases, each a number $x$ with a class $y$ of 0 or 1. The model is as small as can be: logistic regression with a
# slope and an intercept, $p(y = 1 \mid x, \theta) = \text{sigmoid}(\theta_1 x + \theta_2)$.

# %%
check_parameters()
seed = as_number(seed)
torch.manual_seed(seed)

N, prior_precision = 20, 0.2
x = torch.linspace(-2, 2, N)
y = torch.bernoulli(torch.sigmoid(2 * x - 0.5))
inputs = torch.stack([x, torch.ones(N)], dim=1)

# %% [markdown]
# With only two weights, we can try every pair on a grid, and weigh each by how well it explains the cases.

# %%
slopes, intercepts = torch.linspace(-2, 9, 200), torch.linspace(-5, 4, 200)
grid = torch.cartesian_prod(slopes, intercepts)
log_likelihood = logsigmoid((2 * y - 1) * (grid @ inputs.T)).sum(dim=1)
log_prior = -prior_precision / 2 * grid.square().sum(dim=1)
posterior = (log_likelihood + log_prior).softmax(dim=0)

# %% tags=["hide-input"]
# @title Plot the best curve, and others that are plausible
new_x = torch.linspace(-3, 3, 121)
new_inputs = torch.stack([new_x, torch.ones_like(new_x)])
best = torch.sigmoid(grid[posterior.argmax()] @ new_inputs)
drawn = posterior.multinomial(40, True, generator=torch.Generator().manual_seed(seed))
plausible = torch.sigmoid(grid[drawn] @ new_inputs)

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2.6), sharey=True)
left.plot(new_x, best, "--", color="#D55E00")
right.plot(new_x, plausible.T, color="#0072B2", alpha=0.25, linewidth=0.8)
titles = "The one curve that training finds", "40 curves that the data also allow"
for axis, title in zip((left, right), titles, strict=True):
    axis.scatter(x, y, color="0.15", s=12, zorder=3)
    axis.set(title=title, xlabel="x", ylabel="p(y = 1)")

# %% [markdown]
# Training ends in one set of weights $\theta$, the dashed curve. But many others explain the dots about as well, and they
# disagree about where the boundary is and how sharp. The one curve hides that.
#
# The **posterior** $p(\theta \mid \mathcal{D})$ says how plausible each $\theta$ is, given the data $\mathcal{D}$. It is the product of two things
# that you know by other names. The *likelihood* is $e^{-\text{summed loss}}$. The *prior* is what we believe before any data: here
# that weights are small, $e^{-\lambda \|\theta\|^2 / 2}$, which is weight decay. $\lambda$ is its *precision*. Bayesian prediction lets every
# $\theta$ vote, in proportion to its posterior:
#
# $$
# \begin{aligned}
# p(y \mid x, \mathcal{D}) &= \int p(y \mid x, \theta)\, p(\theta \mid \mathcal{D})\, d\theta \\
# &\approx \frac{1}{S} \sum_{s=1}^{S} p(y \mid x, \theta_s).
# \end{aligned}
# $$
#
# This is the **posterior predictive**. With two weights we could evaluate the posterior on a grid, and the blue curves are drawn
# from that. A neural network has far too many, so we need another way to get $S$ *samples* $\theta_s$. The grid will tell us whether it works.
#
# *On the ten-minute path, go on to [who wins where](temperature.ipynb#recorded-who-wins-where). A chain there is a training run with added noise, which gives such samples.*

# %% [markdown]
# ## SGD with momentum, plus noise
#
# Stochastic gradient Hamiltonian Monte Carlo (SGHMC; [Chen et al., 2014](../book/bibliography.md)) treats $\theta$ as a ball rolling on
# the loss surface with momentum $r$. Friction $\eta$ drains its energy, and random kicks put just as much
# back. With rate $\ell$, $N$ training cases and a temperature $T$, one step is
#
# $$
# \begin{aligned}
# g &\leftarrow \nabla\, \text{mean loss} + \lambda \theta / N, \\
# r &\leftarrow (1 - \eta)\, r - \ell g + \varepsilon \sqrt{2 \eta \ell T / N}, \\
# \theta &\leftarrow \theta + r,
# \end{aligned}
# $$
#
# where $\varepsilon$ is standard normal noise. Without that noise this is SGD with momentum $1 - \eta$ and weight
# decay $\lambda / N$. Here is all of it:


# %%
steps = 2_000 if profile == "smoke" else 15_000


def sghmc(
    temperature: float, lr: float = 0.05, friction: float = 0.1, batch_size: int = 10
) -> torch.Tensor:
    theta, momentum, path = torch.zeros(2), torch.zeros(2), []
    for _ in range(steps):
        batch = torch.randint(N, (batch_size,))
        errors = torch.sigmoid(inputs[batch] @ theta) - y[batch]
        gradient = errors @ inputs[batch] / batch_size + prior_precision / N * theta
        kick = torch.randn(2) * (2 * friction * lr * temperature / N) ** 0.5
        momentum = (1 - friction) * momentum - lr * gradient + kick
        theta = theta + momentum
        path.append(theta)
    burn_in = steps // 10  # these steps still remember the start
    return torch.stack(path[burn_in:])


without_noise, samples = sghmc(temperature=0), sghmc(temperature=1)

# %% tags=["hide-input"]
# @title Plot both paths over the exact posterior
figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharex=True, sharey=True)
paths = {"T = 0: SGD": without_noise, "T = 1: SGHMC": samples}
density = posterior.view(200, 200).T
for axis, (title, path) in zip(axes, paths.items(), strict=True):
    axis.contour(slopes, intercepts, density, levels=6, colors="0.3", linewidths=0.7)
    axis.scatter(*path[::20].T, s=7, alpha=0.5, color="#0072B2", linewidth=0)
    axis.set(title=title, xlabel="slope $θ_1$", ylabel="intercept $θ_2$")

# %% [markdown]
# The grey contours are the exact posterior, and the blue dots are every twentieth step. Without noise, SGD finds
# the peak and stays near it, moved only by the luck of its batches. The same loop with kicks
# visits the whole posterior, including its long tail towards steep slopes. Such a run is called a *chain*.
#
# The temperature scales the kicks. T = 1 samples the posterior. A *cold* chain, such as one at T = 1/N, is almost SGD. The difference
# will decide the paper's main result.
#
# ## What the samples buy
#
# Each sample is one curve $p(y = 1 \mid x, \theta_s)$. The posterior predictive is their average.

# %% tags=["hide-input"]
# @title Plot the samples' mean against the exact predictive
curves = torch.sigmoid(samples @ new_inputs)
exact = posterior @ torch.sigmoid(grid @ new_inputs)

figure, axes = plt.subplots(1, 2, figsize=(8, 2.8))
titles = {"linear": "The prediction", "log": "Its tail, on a log scale"}
for axis, (scale, title) in zip(axes, titles.items(), strict=True):
    axis.plot(new_x, exact, color="0.75", linewidth=4, label="exact predictive")
    axis.plot(new_x, curves.mean(dim=0), color="#0072B2", label="mean of the samples")
    axis.plot(new_x, best, "--", color="#D55E00", label="single best θ")
    axis.set(title=title, xlabel="x", ylabel="p(y = 1)", yscale=scale)
axes[1].legend()
plt.show()

# %% [markdown]
# The samples' mean (blue) follows the exact answer (grey). The second panel shows that the single best $\theta$ (dashed) is much surer
# far from the boundary than 20 cases
# can justify. When such a prediction is wrong, it pays heavily in **negative log likelihood** (NLL), the mean
# of $-\log p(\text{true class})$, which is the paper's main measure.
#
# ## The same step, from the library
#
# `bs.SGHMC` is that loop as a PyTorch optimizer, so it drops into any training loop over a mean loss.

# %%
model = torch.nn.Linear(1, 1)
sampler = bs.SGHMC(
    model.named_parameters(), lr=0.05, num_data=N, prior_precision=prior_precision
)
draws = []
for _ in range(steps):
    batch = torch.randint(N, (10,))
    sampler.zero_grad()
    binary_cross_entropy_with_logits(model(x[batch, None])[:, 0], y[batch]).backward()
    sampler.step()
    draws.append([model.weight.item(), model.bias.item()])

# %% tags=["remove-input"]
# @title Compare with the exact posterior
exact_mean = posterior @ grid
exact_spread = (posterior @ (grid - exact_mean).square()).sqrt()
library = torch.tensor(draws)[steps // 10 :]
viz.say(
    f"The slope's exact posterior is {exact_mean[0]:.2f} ± {exact_spread[0]:.2f}. Our loop gives "
    f"{samples[:, 0].mean():.2f} ± {samples[:, 0].std():.2f}, and the library's "
    f"{library[:, 0].mean():.2f} ± {library[:, 0].std():.2f}. Successive steps are strongly correlated: the "
    f"{len(library):,} draws are worth about {bs.ess(library[None, ::10, 0]):.0f} independent ones, their "
    "**effective sample size** (ESS)."
)

# %% [markdown]
# ## A sparse posterior over real images
#
# Fifty samples take fifty times the memory and time of one network. The paper's remedy is a **mask** $m$ that
# fixes most weights at zero. Only the last line of the step changes, to
# $\theta \leftarrow m \odot (\theta + r)$. The recipe has four parts: choose a mask, find a good start by SGD,
# sample once an epoch after a burn-in, and average.

# %%
data = bs.load_data("fmnist-subset")  # 6,000 training images that ship with the package
network = bs.MLP200(seed=seed)
mask = bs.random_layerwise_mask(network, 0.89, seed=seed)
epochs = get_profile(profile).sgd.epochs
bs.train_sgd(network, data.train, mask=mask, epochs=epochs, seed=seed)
chain = bs.sample_sghmc(
    network, data.train, mask=mask, burn_in=30, samples=20, seed=seed
)
ensemble = bs.Ensemble([chain])
probs = ensemble.predict(data.test.x)

# %% tags=["remove-input"]
# @title Score the ensemble
alone = bs.inll(ensemble.predict_samples(data.test.x), data.test.y)
viz.say(
    f"The {len(ensemble)} samples take {ensemble.nbytes / 1e6:.1f} MB. Together they classify "
    f"{bs.accuracy(probs, data.test.y):.1%} of the {len(data.test):,} test images correctly, with an NLL of "
    f"{bs.nll(probs, data.test.y):.3f}. A sample alone averages {alone.mean():.3f}; that is its "
    "**instantaneous NLL** (iNLL). The ensemble's **expected calibration error** (ECE), the mean gap between "
    f"its confidence and its accuracy ([Guo et al., 2017](../book/bibliography.md)), is {bs.ece(probs, data.test.y):.1%}."
)

# %% [markdown]
# ## What we learned
#
# - The posterior predictive averages the *probabilities* of many plausible networks.
# - SGHMC is SGD with momentum plus noise of just the size that makes it wander over the posterior.
# - A mask confines the chain to a few weights, so that each sample is small.
#
# ## Exercises
#
# 1. Call `sghmc(temperature=1 / N)`. How does the cloud's width depend on the temperature?
#    The [chapter on temperature](temperature.ipynb) shows why this matters for the paper.
# 2. Set `lr=1.0` and `batch_size=2`. The cloud grows too wide. Where does the extra heat come from?
# 3. Raise `N` to 200. What happens to the gap between the single best $\theta$ and the posterior predictive?
