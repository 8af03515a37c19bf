"""Stochastic gradient Langevin dynamics (Welling and Teh, 2011)."""

import math
from dataclasses import dataclass

from .base import Sampler
from .update import Update


@dataclass(frozen=True, kw_only=True)
class SGLDSettings(Sampler):
    """SGHMC without momentum, which is its friction of 1. In its symbols, a step is::

        θ ← m ⊙ (θ − ℓ (∇ mean loss + λ θ / N) + ε √(2 ℓ T / N)),    ε ~ N(0, I)

    As ℓ falls, it has the same stationary distribution. To move as far as SGHMC, it needs ℓ / η for ℓ.
    """

    name = "SGLD"

    def update(self, lr: float, num_data: int) -> Update:
        noise = math.sqrt(2 * lr * self.temperature / num_data)
        return Update(carry=0.0, push=-lr, decay=self.prior_precision / num_data, noise=noise, move=1.0)
