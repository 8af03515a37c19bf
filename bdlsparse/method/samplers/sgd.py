"""SGD with momentum and weight decay."""

import math
from dataclasses import dataclass
from typing import Self

from ..common.checks import check_choice, check_count, check_number
from .base import Settings
from .defaults import LEAST_SGD_STEPS, OPEN, PAPERS
from .schedules import one_cycle
from .update import Update


@dataclass(frozen=True, kw_only=True)
class SGDSettings(Settings):
    """See `train_sgd`."""

    name = "SGD"
    epochs: int = OPEN
    momentum: float = 0.9
    weight_decay: float = 1e-3
    schedule: str = "step"
    milestones: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epochs is not OPEN:
            check_count("epochs", self.epochs)
        check_number("momentum", self.momentum, at_most=1)
        check_number("weight_decay", self.weight_decay)
        check_choice("schedule", self.schedule, ["step", "one-cycle"])
        for milestone in self.milestones or ():
            check_count("Each milestone, an epoch,", milestone)
        if self.milestones and self.schedule != "step":
            raise ValueError("The one-cycle schedule has no milestones. Leave them out, or use 'step'.")

    def with_length(self, steps: int) -> Self:
        if self.milestones:  # they count in epochs of the usual run
            return self.filled(epochs=PAPERS["epochs"])
        return self.filled(epochs=max(PAPERS["epochs"], math.ceil(LEAST_SGD_STEPS / steps)))

    def rate(self, epoch: int, within: float = 0.0) -> float:
        if self.schedule == "one-cycle":
            return self.lr * one_cycle((epoch + within) / self.epochs)
        thirds = (math.ceil(self.epochs / 3), math.ceil(2 * self.epochs / 3))
        milestones = thirds if self.milestones is None else self.milestones
        return self.lr * 0.1 ** sum(epoch >= milestone for milestone in milestones)

    def update(self, lr: float, num_data: int) -> Update:
        return Update(carry=self.momentum, push=1.0, decay=self.weight_decay, noise=0.0, move=-lr)
