"""Stochastic gradient Hamiltonian Monte Carlo: the paper's Algorithm 1."""

import math
from dataclasses import dataclass

from ..common.checks import check_number
from .base import Sampler
from .update import Update


@dataclass(frozen=True, kw_only=True)
class SGHMCSettings(Sampler):
    """For learning rate ℓ, friction η, N examples, prior precision λ, temperature T and mask m, a step is::

        r ← (1 − η) r − ℓ (∇ mean loss + λ θ / N) + ε √(2 η ℓ T / N),    ε ~ N(0, I)
        θ ← m ⊙ (θ + r)

    As ℓ falls, the stationary distribution of the active weights tends to p(θ | data)^(1/T) under the
    prior N(0, I/λ). T = 1 is the Bayesian posterior, and T = 0 is SGD with momentum 1 − η.
    """

    name = "SGHMC"
    friction: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("friction", self.friction, positive=True, at_most=1)

    def update(self, lr: float, num_data: int) -> Update:
        noise = math.sqrt(2 * self.friction * lr * self.temperature / num_data)
        return Update(
            1 - self.friction, push=-lr, decay=self.prior_precision / num_data, noise=noise, move=1.0
        )
