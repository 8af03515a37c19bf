"""The settings of an SGD run and of an SGHMC chain, with their schedules."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from .checks import check_choice, check_count, check_number
from .sampler import check_sghmc_settings, noise_scale


class Update(NamedTuple):
    """Both methods as one rule: r ← carry r + push (∇ + decay θ) + noise ε, and then θ ← θ + move r."""

    carry: float
    push: float
    decay: float
    noise: float
    move: float


@dataclass(frozen=True)
class SGDSettings:
    """See `train_sgd`."""

    epochs: int = 60
    lr: float = 0.01
    momentum: float = 0.9
    weight_decay: float = 1e-3
    milestones: tuple[int, ...] | None = None
    batch_size: int = 128

    def __post_init__(self) -> None:
        check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size)
        check_number("lr", self.lr, positive=True)
        check_number("momentum", self.momentum, at_most=1)
        check_number("weight_decay", self.weight_decay)
        for milestone in self.milestones or ():
            check_count("Each milestone, an epoch,", milestone)

    @property
    def burn_in(self) -> int:
        """SGD keeps only where it ends."""
        return self.epochs - 1

    def rate(self, epoch: int) -> float:
        """The learning rate after `epoch` finished epochs."""
        thirds = (math.ceil(self.epochs / 3), math.ceil(2 * self.epochs / 3))
        milestones = thirds if self.milestones is None else self.milestones
        return self.lr * 0.1 ** sum(epoch >= milestone for milestone in milestones)

    def update(self, lr: float, num_data: int) -> Update:
        return Update(self.momentum, 1.0, self.weight_decay, 0.0, -lr)


@dataclass(frozen=True)
class SGHMCSettings:
    """See `sample_sghmc`."""

    burn_in: int = 50
    samples: int = 50
    lr: float = 0.01
    friction: float = 0.1
    prior_precision: float = 60.0
    temperature: float = 1.0
    schedule: str = "constant"
    batch_size: int = 128

    def __post_init__(self) -> None:
        check_count("burn_in", self.burn_in, minimum=0)
        check_count("samples", self.samples)
        check_count("batch_size", self.batch_size)
        check_sghmc_settings(self.lr, self.friction, self.prior_precision, self.temperature)
        check_choice("schedule", self.schedule, ["constant", "cosine"])

    @property
    def epochs(self) -> int:
        return self.burn_in + self.samples

    def rate(self, epoch: int) -> float:
        """The learning rate after `epoch` finished epochs."""
        if self.schedule == "constant":
            return self.lr
        return self.lr * (1 + math.cos(math.pi * epoch / self.epochs)) / 2

    def update(self, lr: float, num_data: int) -> Update:
        noise = noise_scale(lr, self.friction, self.temperature, num_data)
        return Update(1 - self.friction, -lr, self.prior_precision / num_data, noise, 1.0)


Settings = SGDSettings | SGHMCSettings
