"""The settings of an SGD run and of an SGHMC chain, with their schedules."""

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from ..common.checks import check_choice, check_count, check_number
from .optimizer import check_sghmc_settings, noise_scale

ONE_CYCLE_RISE = 0.25  # the share of the run over which the rate climbs to its peak
ONE_CYCLE_START = 0.04  # the first rate, as a share of the peak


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
    schedule: str = "step"

    def __post_init__(self) -> None:
        check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size)
        check_number("lr", self.lr, positive=True)
        check_number("momentum", self.momentum, at_most=1)
        check_number("weight_decay", self.weight_decay)
        for milestone in self.milestones or ():
            check_count("Each milestone, an epoch,", milestone)
        check_choice("schedule", self.schedule, ["step", "one-cycle"])
        if self.milestones and self.schedule != "step":
            raise ValueError("The one-cycle schedule has no milestones. Leave them out, or use 'step'.")

    @property
    def burn_in(self) -> int:
        """SGD keeps only where it ends."""
        return self.epochs - 1

    def rate(self, epoch: int, within: float = 0.0) -> float:
        """The learning rate after `epoch` finished epochs, and the share `within` of the next."""
        if self.schedule == "one-cycle":
            done = (epoch + within) / self.epochs
            rising = ONE_CYCLE_START + (1 - ONE_CYCLE_START) * done / ONE_CYCLE_RISE
            return self.lr * min(rising, (1 - done) / (1 - ONE_CYCLE_RISE))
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

    def rate(self, epoch: int, within: float = 0.0) -> float:
        """The learning rate after `epoch` finished epochs. It holds for all of the next."""
        if self.schedule == "constant":
            return self.lr
        return self.lr * (1 + math.cos(math.pi * epoch / self.epochs)) / 2

    def update(self, lr: float, num_data: int) -> Update:
        noise = noise_scale(lr, self.friction, self.temperature, num_data)
        return Update(1 - self.friction, -lr, self.prior_precision / num_data, noise, 1.0)


Settings = SGDSettings | SGHMCSettings


def rates_in(settings: Settings, epoch: int, steps: int) -> list[float]:
    """The learning rate of each of an epoch's steps."""
    return [settings.rate(epoch, step / steps) for step in range(steps)]


def updates_in(settings: Settings, epoch: int, steps: int, num_data: int) -> list[Update]:
    return [settings.update(lr, num_data) for lr in rates_in(settings, epoch, steps)]


def stated(settings: Settings) -> dict[str, Any]:
    """The fields that name a run. SGD's default schedule goes unsaid, as it does in stored runs and rows."""
    return {name: value for name, value in asdict(settings).items() if (name, value) != ("schedule", "step")}
