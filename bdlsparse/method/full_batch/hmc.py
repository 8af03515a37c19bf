"""Hamiltonian Monte Carlo on the whole training set, with a Metropolis step: slow, but exact.

Pyro runs the trajectories over the active parameters, and any backend gives it the gradients.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ..common.checks import check_count, check_number
from ..common.devices import convolving_on
from ..common.model_handling import clone, first_parameter
from ..common.seeding import seeded
from ..common.stopwatch import Stopwatch
from ..masks import mask_of_model
from ..posterior.chain import Chain
from ..samplers.defaults import OPEN
from ..training.trajectory import Cases
from .potential import FullBatchRun, FullBatchSettings

LOW_ACCEPTANCE = 0.4
JITTER = 0.2  # a fixed length could be a whole period of some direction, which would then never move


@dataclass(frozen=True, kw_only=True)
class HMCSettings(FullBatchSettings):
    """See `sample_hmc`. An epoch is one trajectory, and `lr` the step size from which adaptation starts."""

    name = "HMC"
    lr: float = 1e-3
    batch_size: int = 512  # the examples that a gradient takes at a time
    warmup: int = 100
    samples: int = 200
    max_steps: int = 1000

    def __post_init__(self) -> None:
        check_number("step_size", self.lr, positive=True)
        super().__post_init__()
        check_count("warmup", self.warmup, minimum=0)
        check_count("samples", self.samples)
        check_count("max_steps", self.max_steps)

    @property
    def mean_length(self) -> float:
        """By default a quarter of a swing in the prior, after which a free weight has forgotten its start."""
        if self.length is not None:
            return self.length
        return math.pi / 2 * math.sqrt(self.temperature / self.prior_precision)

    @property
    def epochs(self) -> int:
        return self.warmup + self.samples

    def keeps(self, epoch: int) -> bool:
        return epoch >= self.warmup


def sample_hmc(
    model: nn.Module,
    data: Cases,
    *,
    mask: Mapping[str, Tensor] | None = None,
    warmup: int = HMCSettings.warmup,
    samples: int = HMCSettings.samples,
    prior_precision: float = OPEN,
    temperature: float = HMCSettings.temperature,
    step_size: float = HMCSettings.lr,
    length: float | None = None,
    max_steps: int = HMCSettings.max_steps,
    noise_prior: float = OPEN,
    seed: int | None = None,
    monitor: Cases | None = None,
    backend: str = "auto",
    progress: bool = True,
) -> Chain:
    """Sample the posterior by full-batch HMC from the weights of `model`, which is not changed.

    A trajectory takes hundreds of passes over the data, so this is a yardstick for small problems. The
    likelihood must be a fixed function: dropout is off, BatchNorm keeps its statistics, and nothing is
    augmented. Masses are all 1.

    Args:
        warmup: trajectories in which Pyro adapts `step_size`, for an acceptance of 80%.
        samples: the trajectories after those, each of which gives a sample.
        length: of a trajectory, give or take a fifth; by default π/2 times the prior's deviation.
        max_steps: the most leapfrog steps of one. If that cuts the samples' trajectories short, it warns.

    The other arguments are those of `sample_sghmc`.

    Returns:
        A chain whose `report` has, after warm-up, the share of `acceptance`, the count of `divergences`, the
        `step_size` and the `steps` of a trajectory. In `trace`, an epoch is a trajectory, and `lr` its step.
    """
    first_parameter(model)
    settings = HMCSettings(
        warmup=warmup, samples=samples, prior_precision=prior_precision, temperature=temperature,
        lr=step_size, length=length, max_steps=max_steps, noise_prior=noise_prior,
    )  # fmt: skip
    if mask is None:
        mask = mask_of_model(model)
    run = HamiltonianRun(clone(model), data, settings, mask=mask, seed=seed, backend=backend, monitor=monitor)
    chain = run.run(progress)
    settings = run.settings
    diagnostics, step = run.kernel.diagnostics(), run.kernel.step_size
    acceptance, divergences = diagnostics["acceptance rate"], len(diagnostics["divergences"])
    steps = max(1, int(settings.mean_length / step))
    if divergences or acceptance < LOW_ACCEPTANCE:
        warnings.warn(
            f"HMC accepted {acceptance:.0%} of {samples} trajectories, and {divergences} diverged, so the "
            "samples may miss parts of the posterior. Start from a trained model, and raise warmup.",
            stacklevel=2,
        )
    if steps > max_steps:
        message = f"HMC's trajectories need {steps:,} steps, and were cut to {max_steps:,}. Raise max_steps."
        warnings.warn(message, stacklevel=2)
    report = {"acceptance": acceptance, "divergences": divergences, "step_size": step}
    report |= {"steps": min(steps, max_steps), "prior_precision": settings.prior_precision}
    return replace(chain, report=report)


class HamiltonianRun(FullBatchRun):
    settings: HMCSettings

    def potential(self, sites: Mapping[str, Tensor]) -> Tensor:
        position = sites["active"]
        value, gradient = self.potential_and_gradient(position.detach().numpy())
        return value + torch.from_numpy(gradient) @ (position - position.detach())  # autograd finds the slope

    @cached_property
    def kernel(self) -> Any:
        from pyro.infer import HMC

        kernel = HMC(potential_fn=self.potential, step_size=self.settings.lr, adapt_mass_matrix=False,
                     adapt_step_size=self.settings.warmup > 0)  # fmt: skip
        kernel.initial_params = {"active": self.start.double()}
        kernel.setup(self.settings.warmup)
        return kernel

    def advance(self) -> None:
        with seeded(self.seed, "HMC", len(self.history), device=self.device), convolving_on(self.device):
            with Stopwatch(self.device) as watch, torch.enable_grad():
                kernel, stretch = self.kernel, 1 + JITTER * (2 * float(torch.rand(())) - 1)
                step = kernel.step_size
                kernel.trajectory_length = min(
                    stretch * self.settings.mean_length, self.settings.max_steps * step
                )
                position = kernel.sample(kernel.initial_params)["active"]
            self.stop_at(position.detach().numpy(), step, watch.seconds)
