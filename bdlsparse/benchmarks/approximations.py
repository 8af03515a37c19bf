"""Alternatives to MCMC, for a ReLU MLP that classifies. Each returns samples in the mask of a chain."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..method.backends.select import Engine
from ..method.common.checks import check_count, check_number
from ..method.common.seeding import derive_seed, seeded
from ..method.data.split import Split
from ..method.models import MLP
from ..method.posterior.chain import TRACE_COLUMNS, Chain
from ..method.samplers import SGDSettings
from ..method.samplers.schedules import cosine
from ..method.samplers.update import Update
from ..method.training.trajectory import DivergenceError, Trajectory

SAMPLES = 30
IVON_BATCH, IVON_MOMENTUM, IVON_FIRST_CURVATURE = 256, 0.9, 0.1
SUBSPACE_CASES = 6_000  # on which the mean loss is taken
GRADIENT_ONLY = Update(carry=0, push=1, decay=0, noise=0, move=0)  # leaves it in the momenta


def swag(iterates: Chain, *, temperature: float = 1, samples: int = SAMPLES, seed: int = 0) -> Chain:
    """SWAG (Maddox et al., 2019): a Gaussian around the mean of SGD's `iterates`, such as a chain at T = 0.

    Its covariance is half their own and half its diagonal, times `temperature`.
    """
    mean, deviations = _centred(iterates)
    check_number("temperature", temperature)
    with seeded(seed, "SWAG"):
        along = torch.randn(samples, len(deviations)) @ deviations
        across = torch.randn(samples, len(mean)) * deviations.norm(dim=0)
    return _with_values(iterates, mean + math.sqrt(temperature / 2) * (along + across), passes=0)


def subspace(
    iterates: Chain,
    data: Split,
    *,
    temperature: float = 1,
    prior_scale: float = 1,
    rank: int = 5,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Chain:
    """Subspace inference (Izmailov et al., 2019) along the first `rank` principal axes of SGD's `iterates`.

    The prior's deviation is `prior_scale` times their spread. `temperature` divides the log likelihood, which
    6,000 examples estimate. The authors use over a hundred iterates, and temperatures in the thousands.
    Elliptical slice sampling (Murray et al., 2010) runs for three times `samples` steps.
    """
    mean, deviations = _centred(iterates)
    check_number("temperature", temperature, positive=True)
    check_number("prior_scale", prior_scale, positive=True)
    check_count("rank", rank)
    _, spreads, axes = torch.linalg.svd(deviations, full_matrices=False)
    basis = prior_scale * (spreads[:, None] * axes)[:rank]
    some = data.balanced_subset(min(len(data), SUBSPACE_CASES))
    engine, tried = _engine(iterates, some), []

    def log_likelihood(point: Tensor) -> float:
        tried.append(point)
        engine.set_state(mean + point @ basis, torch.zeros_like(mean))
        return -len(data) * engine.mean_loss(some) / temperature

    points = [torch.zeros(len(basis))]
    height = log_likelihood(points[0])
    with seeded(seed, "subspace"):
        while len(points) <= 3 * samples:
            other, floor = torch.randn(len(basis)), height + math.log(1 - torch.rand(()).item())
            angle = 2 * math.pi * torch.rand(()).item()
            low, high = angle - 2 * math.pi, angle
            while (height := log_likelihood(points[-1] * math.cos(angle) + other * math.sin(angle))) < floor:
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = low + (high - low) * torch.rand(()).item()
            points.append(tried[-1])
    kept = torch.stack(points[samples + 2 :: 2])
    return _with_values(iterates, mean + kept @ basis, passes=len(tried) * len(some) / len(data))


@torch.no_grad()
def laplace(
    trained: Chain,
    data: Split,
    *,
    prior_precision: float,
    temperature: float = 1,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Chain:
    """Laplace's approximation for the last layer's weights, with a Kronecker-factored curvature.

    The library of Daxberger et al. (2021) has that structure by default. But it chooses the prior by the
    marginal likelihood and predicts by the probit approximation, where this takes your `prior_precision` and
    draws samples. `temperature` scales the covariance.
    """
    check_number("prior_precision", prior_precision, positive=True)
    check_number("temperature", temperature)
    *hidden, last = _model(trained).layers
    features = data.x.flatten(1)
    for layer in hidden:
        features = layer(features).relu()
    probs = last(features).softmax(dim=1).double()
    outputs = torch.diag(probs.mean(dim=0)) - probs.T @ probs / len(data)
    inputs = features.double().T @ features.double()
    name = f"layers.{len(hidden)}.weight"
    rows, columns = trained.support.rows_and_columns(name)
    precision = outputs[rows][:, rows] * inputs[columns][:, columns] + prior_precision * torch.eye(len(rows))
    with seeded(seed, "Laplace"):
        noise = torch.randn(len(rows), samples, dtype=torch.float64)
    shifts = torch.linalg.solve_triangular(torch.linalg.cholesky(precision).T, noise, upper=True)
    values = trained.values[-1].repeat(samples, 1)
    values[:, trained.support.slices[name]] += math.sqrt(temperature) * shifts.T.float()
    return _with_values(trained, values, passes=1)


def ivon(
    start: Chain,
    data: Split,
    *,
    epochs: int,
    lr: float,
    prior_precision: float,
    temperature: float = 1,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Chain:
    """IVON (Shen et al., 2024): variational inference of a Gaussian for each weight, by Newton-like steps.

    The learning rate falls along a cosine. The curvature starts at 0.1, and remembers a third of the run.
    """
    check_count("epochs", epochs)
    check_number("lr", lr, positive=True)
    check_number("prior_precision", prior_precision, positive=True)
    check_number("temperature", temperature, positive=True)
    engine, random = _engine(start, data), torch.Generator().manual_seed(derive_seed(seed, "IVON"))
    orders = (torch.randperm(len(data), generator=random) for _ in range(epochs))
    batches = [batch for order in orders for batch in order.split(IVON_BATCH)]
    decay, cases, forgetting = prior_precision / len(data), len(data) / temperature, 3 / (3 + len(batches))
    mean, momentum = start.values[-1].clone(), torch.zeros(start.support.size)
    curvature = torch.full_like(mean, IVON_FIRST_CURVATURE + decay)  # of the loss and the prior together
    for step, batch in enumerate(batches):
        spread = (cases * curvature).rsqrt()
        noise = torch.randn(len(mean), generator=random)
        engine.set_state(mean + spread * noise, momentum)
        engine.run_epoch(batch, [GRADIENT_ONLY], noise_seed=0)
        gradient = engine.get_state()[1]
        momentum.lerp_(gradient, 1 - IVON_MOMENTUM)
        change = forgetting * (gradient * noise / spread + decay - curvature)
        curvature += change + change.square() / (2 * curvature)  # the last term keeps it positive
        force = momentum / (1 - IVON_MOMENTUM ** (step + 1)) + decay * mean
        mean -= lr * cosine(step / len(batches)) * force / curvature
    values = mean + (cases * curvature).rsqrt() * torch.randn(samples, len(mean), generator=random)
    if not values.isfinite().all():
        raise DivergenceError(f"IVON diverged. Lower lr from {lr:g}.")
    return _with_values(start, values, passes=epochs)


def _centred(iterates: Chain) -> tuple[Tensor, Tensor]:
    """Their mean, and deviations D from it such that DᵀD is their covariance."""
    _model(iterates)
    if len(iterates) < 2:
        raise ValueError("One network has no spread. Pass a chain, as from sample_sghmc(temperature=0).")
    mean = iterates.values.mean(dim=0)
    return mean, (iterates.values - mean) / math.sqrt(len(iterates) - 1)


def _model(chain: Chain) -> MLP:
    if not isinstance(chain.architecture, MLP) or chain.target or chain.frozen:
        raise ValueError("This method is only for a bs.MLP that classifies, with nothing frozen.")
    model = copy.deepcopy(chain.architecture)
    model.load_state_dict(chain.state_dict(), assign=True)
    return model


def _engine(chain: Chain, data: Split) -> Engine:
    settings = SGDSettings(epochs=1, batch_size=IVON_BATCH)
    return Trajectory(_model(chain), data, settings, mask=chain.mask, seed=0, backend="sparse").engine


def _with_values(chain: Chain, values: Tensor, passes: float) -> Chain:
    """`passes` over the training examples, beyond those of `chain`, go into the report."""
    history = np.full((len(values), len(TRACE_COLUMNS)), math.nan)
    return replace(chain, values=values, history=history, kept_at=None, report={"passes": passes})
