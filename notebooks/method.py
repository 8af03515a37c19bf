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
# *Why keep fifty networks instead of the best one, and how do you get fifty without training fifty times?*
#
# Many networks fit the same data. Where those networks disagree, you learn that the data do not settle the answer. One run of
# stochastic gradient descent (SGD) can visit many of them, if you add the right amount of noise to each step.
#
# This chapter builds that sampler from scratch, as the paper that we reproduce uses it. It also introduces the temperature T, which sets the amount of noise.
# That number matters. With the paper's other hyperparameters, [its main claim](../book/introduction.md#does-the-headline-hold) fails at T = 1, and holds at a very low T.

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
# Here are 20 training examples. Each is a number $x$ with a class $y$ of 0 or 1. Our model is as small as a classifier can be: logistic
# regression, $p(y = 1 \mid x, \theta) = \text{sigmoid}(\theta_1 x + \theta_2)$. Its two weights $\theta$ are a slope and an intercept.

# %%
check_parameters()
seed = as_number(seed)
torch.manual_seed(seed)

N, prior_precision = 20, 0.2
x = torch.linspace(-2, 2, N)
y = torch.bernoulli(torch.sigmoid(2 * x - 0.5))
inputs = torch.stack([x, torch.ones(N)], dim=1)

# %% [markdown]
# With only two weights, we can try every pair on a grid, and score each pair by how well it explains the examples.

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
# The dots are the examples. Ordinary training ends at the one best pair of weights, which gives the dashed curve. But the blue curves explain
# the dots about as well, and they disagree about where the boundary is and how sharp it is. The dashed curve hides that doubt.
#
# The **posterior** $p(\theta \mid \mathcal{D})$ says how plausible each $\theta$ is, given the data $\mathcal{D}$. We drew the blue curves from it. The posterior is
# proportional to the product of two things that you know by other names:
#
# - The **likelihood** measures the fit to the data. It is $e^{-L}$, where $L$ is the cross-entropy loss, summed over the examples.
# - The **prior** says that small weights are more plausible, just as weight decay does. It is $e^{-\lambda \|\theta\|^2 / 2}$, and $\lambda$ is called its *precision*.
#
# A Bayesian prediction is the average of every $\theta$'s prediction, weighted by the posterior. It is called the **posterior predictive**:
#
# $$
# \begin{aligned}
# p(y \mid x, \mathcal{D}) &= \int p(y \mid x, \theta)\, p(\theta \mid \mathcal{D})\, d\theta \\
# &\approx \frac{1}{S} \sum_{s=1}^{S} p(y \mid x, \theta_s).
# \end{aligned}
# $$
#
# The second line replaces the integral by $S$ *samples* $\theta_s$ from the posterior. A neural network has far too many weights for a grid, so we get its samples
# from a *chain*. A chain is a training run with added noise, from which we keep a copy of the weights now and then.
#
# *If you are on the ten-minute path, your next stop is the section [When do random masks win?](temperature.ipynb#when-do-random-masks-win)*

# %% [markdown]
# ## SGD with momentum, plus noise
#
# The paper's sampler is stochastic gradient Hamiltonian Monte Carlo (SGHMC; [Chen et al., 2014](../book/bibliography.md)). It treats $\theta$ as a ball that rolls on
# the loss surface with momentum $r$. Friction $\eta$ drains the ball's energy, and random noise puts energy
# back. With learning rate $\ell$, $N$ training examples and a temperature $T$, one step is
#
# $$
# \begin{aligned}
# g &\leftarrow \nabla\, \text{mean loss} + \lambda \theta / N, \\
# r &\leftarrow (1 - \eta)\, r - \ell g + \varepsilon \sqrt{2 \eta \ell T / N}, \\
# \theta &\leftarrow \theta + r,
# \end{aligned}
# $$
#
# where $\varepsilon$ is standard normal noise. The posterior has the summed loss, but this step uses the mean loss, as PyTorch does. That is why the prior's pull and the noise's variance are divided by $N$.
#
# Without that noise, this is SGD with a momentum of $1 - \eta$ and a weight
# decay of $\lambda / N$. Here is the whole sampler:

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
        noise = torch.randn(2) * (2 * friction * lr * temperature / N) ** 0.5
        momentum = (1 - friction) * momentum - lr * gradient + noise
        theta = theta + momentum
        path.append(theta)
    burn_in = steps // 10  # these steps still remember the start
    return torch.stack(path[burn_in:])


temperature = 1
without_noise, samples = sghmc(temperature=0), sghmc(temperature)

# %% tags=["hide-input"]
# @title Plot both paths over the exact posterior
figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharex=True, sharey=True)
paths = {"T = 0: SGD": without_noise, f"T = {temperature:g}: SGHMC": samples}
density = posterior.view(200, 200).T / posterior.max()
heights = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95]
for axis, (title, path) in zip(axes, paths.items(), strict=True):
    axis.contour(slopes, intercepts, density, heights, colors="0.3", linewidths=0.7)
    axis.scatter(*path[::20].T, s=7, alpha=0.5, color="#0072B2", linewidth=0)
    axis.set(title=title, xlabel="slope $θ_1$", ylabel="intercept $θ_2$")

# %% [markdown]
# The grey contours show the exact posterior from the grid, and the blue dots show every twentieth step. Without noise, SGD finds
# the peak and stays near it. Only the random choice of batches moves it. With noise, the same loop visits the whole posterior, including the long tail towards steep slopes.
#
# The **temperature** T scales the variance of the noise. At T = 1, the chain samples the posterior, if it runs for long enough. With two weights that is quick, but in a real network [one chain of the usual length falls far short](posterior.ipynb).
#
# A chain with a much lower temperature is called *cold*, and behaves almost
# like SGD. A cold chain does not sample the posterior. People use cold chains anyway, because large networks often get better test scores with them than at T = 1. [The paper's main result depends on which kind is used](temperature.ipynb).
#
# ## What the samples buy
#
# Each sample gives one curve $p(y = 1 \mid x, \theta_s)$. Their average should be the posterior predictive, and the grid lets us check that.

# %% tags=["hide-input"]
# @title Plot the samples' mean against the exact predictive
curves = torch.sigmoid(samples @ new_inputs)
exact = posterior @ torch.sigmoid(grid @ new_inputs)

figure, axes = plt.subplots(1, 2, figsize=(8, 2.8))
titles = {"linear": "The prediction", "log": "The same, on a log scale"}
for axis, (scale, title) in zip(axes, titles.items(), strict=True):
    axis.plot(new_x, exact, color="0.75", linewidth=4, label="exact predictive")
    axis.plot(new_x, curves.mean(dim=0), color="#0072B2", label="mean of the samples")
    axis.plot(new_x, best, "--", color="#D55E00", label="single best θ")
    axis.set(title=title, xlabel="x", ylabel="p(y = 1)", yscale=scale)
axes[1].legend()
plt.show()

# %% [markdown]
# The samples' mean (blue) follows the exact answer (grey). The log scale shows what the single best $\theta$ (dashed) gets wrong: far from the boundary, it is much surer
# than 20 examples can justify.
#
# The paper's main measure punishes such overconfidence. It is the **negative log likelihood** (NLL): the mean of $-\log p(\text{true class})$ over the test set. You may know it as the cross-entropy. Lower is better.
#
# ## The same step, from the library
#
# `bs.SGHMC` is our loop as a PyTorch optimizer. It fits into any training loop that computes a mean loss.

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
    f"Under the exact posterior, the slope's mean and standard deviation are {exact_mean[0]:.2f} ± {exact_spread[0]:.2f}. Our loop gives "
    f"{samples[:, 0].mean():.2f} ± {samples[:, 0].std():.2f}, and the library gives "
    f"{library[:, 0].mean():.2f} ± {library[:, 0].std():.2f}. Both leave out the first tenth of their draws. Successive steps are very alike, so the library's "
    f"{len(library):,} remaining draws estimate the mean only as well as about {bs.ess(library[None, ::10, 0]):.0f} independent draws would. That number is their "
    "**effective sample size** (ESS)."
)

# %% [markdown]
# ## A sparse posterior over real images
#
# Fifty samples take fifty times the memory and prediction time of one network. The paper's remedy is a **mask** $m$, which holds a 1 for each weight that is kept and a 0 for each
# that is removed. The share of zeros is the *sparsity*. Only the last line of the step changes, to $\theta \leftarrow m \odot (\theta + r)$, where $\odot$ multiplies entry by entry.
#
# The paper's recipe has four steps:
#
# 1. Choose a mask.
# 2. Train the masked network by SGD.
# 3. Run a chain from there. After the first epochs, which are called the *burn-in*, keep one sample in each epoch.
# 4. Average the samples' predictions. Networks whose predictions are averaged form an *ensemble*.
#
# The paper keeps 50 samples. To be quick, this example keeps 20.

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
    f"{bs.nll(probs, data.test.y):.3f}. A single sample has an NLL of {alone.mean():.3f} on average, which the paper calls the "
    "**instantaneous NLL** (iNLL). The ensemble's **expected calibration error** (ECE) is "
    f"{bs.ece(probs, data.test.y):.1%}. The ECE groups the images by the ensemble's confidence, and averages the gap between confidence and accuracy in those groups ([Guo et al., 2017](../book/bibliography.md))."
)

# %% [markdown]
# ## Summary
#
# - The posterior predictive averages the *probabilities* of many plausible networks.
# - SGHMC is SGD with momentum, plus just enough noise to make it wander over the posterior.
# - A mask confines the chain to a few weights, so that each sample is small.
#
# ## Exercises
#
# **1.** Make the chain cold, with `temperature = 1 / N`, and run the sampler again. How does the width of the cloud of samples depend on the temperature?
#
# <details><summary>Solution</summary>
#
# ```python
# for T in (1, 1 / 4, 1 / N):
#     print(f"T = {T:g}: the slope's deviation is {sghmc(T)[:, 0].std():.2f}")
# ```
#
# The width falls roughly with the square root of T. It does not fall to zero, because the random batches add noise of their own.
#
# </details>
#
# **2.** Sample with `lr=1.0` and `batch_size=2`. The cloud grows too wide. Where does the extra noise come from?
#
# <details><summary>Solution</summary>
#
# ```python
# for batch_size in (2, 200):
#     print(batch_size, sghmc(1, lr=1.0, batch_size=batch_size).std(dim=0))
# ```
#
# It comes from the batches. A small batch gives a noisy gradient, and a high learning rate passes more of that noise on. A batch of 200, drawn with replacement, gives almost the exact gradient, and the cloud shrinks again.
#
# </details>
#
# **3.** Raise `N` to 200, and run the notebook again. What happens to the gap between the single best curve and the posterior predictive?
#
# <details><summary>Solution</summary>
#
# ```python
# print(f"The largest gap at N = {N} is {(best - exact).abs().max():.3f}")
# ```
#
# The folded code in *What the samples buy* defines `best` and `exact`, which are its dashed and its grey curve. Their gap shrinks. More data leave fewer plausible weights, so their average comes closer to the best one.
#
# </details>
