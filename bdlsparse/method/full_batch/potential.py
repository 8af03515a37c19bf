"""The posterior as a potential over the active parameters, for the full-batch samplers."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from ..backends.select import ExactEngine
from ..common.checks import check_number
from ..posterior.chain import Chain
from ..samplers.base import Settings
from ..samplers.defaults import OPEN
from ..training.trajectory import Trajectory


@dataclass(frozen=True, kw_only=True)
class FullBatchSettings(Settings):
    is_exact = True
    prior_precision: float = OPEN
    noise_prior: float = OPEN
    temperature: float = 1.0
    length: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("temperature", self.temperature, positive=True)
        for name in ("prior_precision", "noise_prior", "length"):
            if getattr(self, name) is not OPEN:
                check_number(name, getattr(self, name), positive=True)


class FullBatchRun(Trajectory):
    settings: FullBatchSettings
    engine: ExactEngine

    @cached_property
    def start(self) -> Tensor:
        return self.engine.get_state()[0]

    def run(self, progress: bool) -> Chain:
        # Waking threads for a dot product makes a step ten times slower. Only PyTorch's path gains by them.
        with threadpool_limits(1, None if self.backend.name == "sparse" else "blas"):
            return super().run(progress)

    def potential_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """−log p(θ, data) / T. It is in float64, since a sampler goes by its small differences."""
        precision, temperature = self.settings.prior_precision, self.settings.temperature
        loss, gradient = self.engine.loss_and_gradient(position)
        energy, slope = self.likelihood.energy(loss, len(self.data))
        potential = (energy + precision * float(position @ position) / 2) / temperature
        return potential, precision / temperature * position + slope / temperature * gradient

    def stop_at(self, position: np.ndarray, step_size: float, seconds: float) -> None:
        """End an epoch there."""
        values = torch.tensor(position, dtype=self.start.dtype)
        self.engine.set_state(values, torch.zeros_like(values))
        self.noise = self._draw_noise()
        self._note([step_size, self.engine.mean_loss(self.data), self._inll(), math.nan, seconds], values)
