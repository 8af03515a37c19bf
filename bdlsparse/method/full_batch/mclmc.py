"""Microcanonical Langevin Monte Carlo (Robnik and Seljak, 2023), on full batches.

The d active parameters θ move at unit speed in a direction u. The potential U = −log p(θ, data) / T only
turns that direction, towards e = −∇U / |∇U|. With z standard normal, a step of size ε is::

    turn     u ← (u + (sinh δ + e·u (cosh δ − 1)) e) / (cosh δ + e·u sinh δ),   δ = ε/2 |∇U| / (d − 1)
    move     θ ← θ + ε u
    turn     as above, at the new θ
    refresh  u ← (u + ν z) / |u + ν z|,   ν² = (exp(2ε / L) − 1) / d

so that u forgets itself over a path of length L. A turn adds (d − 1) log(cosh δ + e·u sinh δ) to a kinetic
energy, and exact dynamics would take that from U. No Metropolis step mends the difference. Instead, warm-up
sets ε so that its mean square, for each parameter, is `energy_error`. It begins with bolder steps.
"""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor, nn

from ..common.checks import check_count, check_number
from ..common.devices import convolving_on
from ..common.model_handling import clone, first_parameter
from ..common.seeding import derive_seed, seeded
from ..common.stopwatch import Stopwatch
from ..masks import mask_of_model
from ..posterior.chain import Chain
from ..samplers.defaults import OPEN
from ..training.trajectory import Cases, DivergenceError
from .potential import FullBatchRun, FullBatchSettings

# How fast log ε adapts. A network's curvature drifts, so it never quite stops: a fixed ε would diverge.
WARMUP_RATE, LATER_RATE = 0.01, 0.002
LARGEST_ERROR = 400  # a step whose squared error is so many times the aim has diverged, and is undone
MOST_DIVERGENT = 0.02  # of the steps; a handful in a brief chain is chance
BOLD_ERROR = 0.5


@dataclass(frozen=True, kw_only=True)
class MCLMCSettings(FullBatchSettings):
    """See `sample_mclmc`. An epoch is `thin` steps, and `lr` the step size from which adaptation starts."""

    name = "MCLMC"
    lr: float = 0.01
    batch_size: int = 4096  # the examples that a gradient takes at a time
    warmup: int = 5_000
    samples: int = 50
    thin: int = 100
    energy_error: float = 5e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("warmup", "samples", "thin"):
            check_count(name, getattr(self, name))
        check_number("energy_error", self.energy_error, positive=True)

    @property
    def epochs(self) -> int:
        return math.ceil(self.warmup / self.thin) + self.samples

    def error_in(self, epoch: int) -> float:
        """Bold steps find the posterior sooner. They shrink in the third quarter of warm-up."""
        share = min(1, max(0, 4 * (epoch + 1) / (self.epochs - self.samples) - 2))
        return max(BOLD_ERROR, self.energy_error) ** (1 - share) * self.energy_error**share

    def keeps(self, epoch: int) -> bool:
        return epoch >= self.epochs - self.samples


def sample_mclmc(
    model: nn.Module,
    data: Cases,
    *,
    mask: Mapping[str, Tensor] | None = None,
    warmup: int = MCLMCSettings.warmup,
    samples: int = MCLMCSettings.samples,
    thin: int = MCLMCSettings.thin,
    prior_precision: float = OPEN,
    temperature: float = MCLMCSettings.temperature,
    energy_error: float = MCLMCSettings.energy_error,
    length: float | None = None,
    noise_prior: float = OPEN,
    seed: int | None = None,
    monitor: Cases | None = None,
    backend: str = "auto",
    progress: bool = True,
) -> Chain:
    """Sample by microcanonical Langevin Monte Carlo from the weights of `model`, which is not changed.

    Each step is a pass over all the data, so it suits up to some ten thousand examples. It finds its own
    step size. As in `sample_hmc`, dropout is off, BatchNorm keeps its statistics, and nothing is augmented.

    It is simpler than BlackJAX's in three ways. It integrates by the leapfrog, and not by McLachlan's method.
    It does not tune `length`. And its step size keeps adapting slowly after warm-up.

    Args:
        warmup: the steps in which the step size adapts quickly. Afterwards it only follows slowly.
        thin: the steps from one sample to the next.
        energy_error: the mean squared error in energy that a step may make, for each active parameter. More
            gives longer steps, and more bias.
        length: the path over which the direction is forgotten; by default the radius of the prior.

    The other arguments are those of `sample_sghmc`.

    Returns:
        A chain whose `report` has the `step_size`, and the count of `divergences` after warm-up: steps that
        were undone. In `trace`, an epoch is `thin` steps, and `lr` their size.
    """
    first_parameter(model)
    settings = MCLMCSettings(
        warmup=warmup, samples=samples, thin=thin, prior_precision=prior_precision, temperature=temperature,
        energy_error=energy_error, length=length, noise_prior=noise_prior,
    )  # fmt: skip
    if mask is None:
        mask = mask_of_model(model)
    run = MicrocanonicalRun(
        clone(model), data, settings, mask=mask, seed=seed, backend=backend, monitor=monitor
    )
    chain = run.run(progress)
    if run.divergences > max(20, MOST_DIVERGENT * samples * thin):
        warnings.warn(
            f"{run.divergences:,} of MCLMC's {samples * thin:,} steps diverged, so the samples may miss "
            "parts of the posterior. Raise warmup, or lower energy_error.",
            stacklevel=2,
        )
    report = {"step_size": run.step_size, "divergences": run.divergences}
    return replace(chain, report=report | {"prior_precision": run.settings.prior_precision})


class Particle:
    def __init__(
        self,
        potential: Callable[[np.ndarray], tuple[float, np.ndarray]],
        position: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        self.potential, self.position, self.random = potential, position, random
        self.energy, self.gradient = potential(position)
        self.direction = _unit(random.standard_normal(len(position)))

    def step(self, size: float, length: float, tolerance: float) -> float:
        """Returns the error in energy. A step with more than `tolerance` is undone, and gives infinity."""
        direction, first_gain = _turned(self.direction, self.gradient, size / 2)
        position = self.position + size * direction
        energy, gradient = self.potential(position)
        direction, second_gain = _turned(direction, gradient, size / 2)
        error = abs(energy - self.energy + first_gain + second_gain)
        noise = self.random.standard_normal(len(position))
        if not error < tolerance:
            self.direction = _unit(noise)
            return math.inf
        spread = math.sqrt(math.expm1(min(2 * size / length, 50)) / len(position))
        self.direction = _unit(direction + spread * noise)
        self.position, self.energy, self.gradient = position, energy, gradient
        return error


def _turned(direction: np.ndarray, gradient: np.ndarray, time: float) -> tuple[np.ndarray, float]:
    """The new direction, and the gain in kinetic energy. It is written in exp(−δ), which cannot overflow."""
    slope = math.sqrt(gradient @ gradient) + 1e-300
    along = -float(direction @ gradient) / slope
    delta = time * slope / (len(direction) - 1)
    decay = math.exp(-delta)
    norm = 1 + along + (1 - along) * decay**2
    if not norm > 0:
        return direction, math.nan
    pull = (1 - decay) * (1 + decay + along * (1 - decay))
    turned = 2 * decay / norm * direction - pull / norm / slope * gradient
    return turned, (len(direction) - 1) * (delta + math.log(norm / 2))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector * (1 / math.sqrt(vector @ vector))


class MicrocanonicalRun(FullBatchRun):
    settings: MCLMCSettings
    divergences = 0

    @cached_property
    def step_size(self) -> float:
        return self.settings.lr

    @cached_property
    def particle(self) -> Particle:
        if len(self.start) < 2:
            raise ValueError("MCLMC turns a direction, which needs two active parameters. Use sample_hmc.")
        random = np.random.default_rng(derive_seed(self.seed, "MCLMC"))
        particle = Particle(self.potential_and_gradient, self.start.double().numpy(), random)
        if not math.isfinite(particle.energy):
            raise DivergenceError("The model's errors are huge. Check that the inputs are standardised.")
        return particle

    def advance(self) -> None:
        settings, size = self.settings, len(self.start)
        length = settings.length or math.sqrt(size * settings.temperature / settings.prior_precision)
        aim = size * settings.error_in(len(self.history))
        is_warm = settings.keeps(len(self.history))
        done = len(self.history) * settings.thin
        with seeded(self.seed, "MCLMC", len(self.history), device=self.device), convolving_on(self.device):
            with Stopwatch(self.device) as watch, np.errstate(all="ignore"):
                for step in range(done, done + settings.thin):
                    rate = LATER_RATE if is_warm else max(WARMUP_RATE, 3 / (30 + step))  # fast at first
                    error = self.particle.step(self.step_size, length, math.sqrt(LARGEST_ERROR * aim))
                    self.divergences += is_warm and math.isinf(error)
                    self.step_size *= math.exp(rate * (1 - min(error**2 / aim, 30)))
            self.stop_at(self.particle.position, self.step_size, watch.seconds)
