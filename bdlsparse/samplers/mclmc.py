"""The settings of microcanonical Langevin Monte Carlo. Its dynamics are in `training.microcanonical`."""

import math
from dataclasses import dataclass

from ..common.checks import check_count, check_number
from .base import Settings
from .defaults import OPEN

BOLD_ERROR = 0.5


@dataclass(frozen=True, kw_only=True)
class MCLMCSettings(Settings):
    """See `sample_mclmc`. An epoch is `thin` steps, and `lr` the step size from which adaptation starts."""

    name = "MCLMC"
    is_exact = True
    lr: float = 0.01
    batch_size: int = 4096  # the cases that a gradient takes at a time
    warmup: int = 5_000
    samples: int = 50
    thin: int = 100
    prior_precision: float = OPEN
    temperature: float = 1.0
    energy_error: float = 5e-4
    length: float | None = None
    noise_prior: float = OPEN

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("warmup", "samples", "thin"):
            check_count(name, getattr(self, name))
        for name in ("temperature", "energy_error"):
            check_number(name, getattr(self, name), positive=True)
        for name in ("prior_precision", "length", "noise_prior"):
            if getattr(self, name) is not OPEN:
                check_number(name, getattr(self, name), positive=True)

    @property
    def epochs(self) -> int:
        return math.ceil(self.warmup / self.thin) + self.samples

    def error_in(self, epoch: int) -> float:
        """Bold steps find the posterior sooner. They shrink in the third quarter of warm-up."""
        share = min(1, max(0, 4 * (epoch + 1) / (self.epochs - self.samples) - 2))
        return max(BOLD_ERROR, self.energy_error) ** (1 - share) * self.energy_error**share

    def keeps(self, epoch: int) -> bool:
        return epoch >= self.epochs - self.samples
