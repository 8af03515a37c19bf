"""Hamiltonian Monte Carlo on the whole training set, with a Metropolis step: slow, but exact."""

import math
from dataclasses import dataclass

from ..common.checks import check_count, check_number
from .base import Settings
from .defaults import OPEN


@dataclass(frozen=True, kw_only=True)
class HMCSettings(Settings):
    """See `sample_hmc`. An epoch is one trajectory, and `lr` the step size from which adaptation starts."""

    name = "HMC"
    is_exact = True
    lr: float = 1e-3
    batch_size: int = 512  # the cases that a gradient takes at a time
    warmup: int = 100
    samples: int = 200
    prior_precision: float = OPEN
    temperature: float = 1.0
    length: float | None = None
    max_steps: int = 1000
    noise_prior: float = OPEN

    def __post_init__(self) -> None:
        check_number("step_size", self.lr, positive=True)
        super().__post_init__()
        check_count("warmup", self.warmup, minimum=0)
        check_count("samples", self.samples)
        if self.prior_precision is not OPEN:
            check_number("prior_precision", self.prior_precision, positive=True)
        if self.noise_prior is not OPEN:
            check_number("noise_prior", self.noise_prior, positive=True)
        check_number("temperature", self.temperature, positive=True)
        if self.length is not None:
            check_number("length", self.length, positive=True)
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
