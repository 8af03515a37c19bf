"""The number that a regression predicts: its scale, and its bounds."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..common.checks import check_choice
from .ranges import are_wild
from .tensors import check_finite

# Of skewness, which is 2 for an exponential distribution.
VERY_SKEWED, SKEWED, SYMMETRIC = 1.5, 0.75, 0.5
FEW_ZEROS = 0.05
# Values pile up at a bound if this share of them lies within a fiftieth of their range from it.
PILED_UP, NEAR = 0.06, 1 / 50

Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Target:
    """A number to predict. The network's first output stands for `(number - mean) / deviation`.

    With a `shift`, it is on the log scale: `log(number + shift)` takes the number's place, and `mean` and
    `deviation` are those of the logarithms. Predictions and intervals stay from `lowest` to `highest`.

    Training sets the last two fields, in a chain's own target. `correction` is added to every predicted mean,
    or to its logarithm, so that the means of the training rows add up to their observed total. A
    `noise_floor` says that the network's outputs describe a mixture of Gaussians, none narrower than that.
    """

    mean: float = 0.0
    deviation: float = 1.0
    name: str = "y"
    shift: float | None = None
    lowest: float | None = None
    highest: float | None = None
    correction: float = 0.0
    noise_floor: float | None = None

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.deviation < math.inf and isinstance(self.name, str)):
            raise ValueError("A target needs a finite mean, a deviation above 0, and a name.")
        if not (math.isfinite(self.shift or 0) and self.bounds[0] < self.bounds[1]):
            raise ValueError("A target needs a finite shift, and a lowest value below its highest.")
        if not (math.isfinite(self.correction) and 0 <= (self.noise_floor or 0) < math.inf):
            raise ValueError("A target needs a finite correction, and a noise floor of 0 or more.")

    @classmethod
    def of(cls, y: Tensor, name: str = "y", *, scale: str = "auto", bounds: Bounds | None = None) -> "Target":
        """The target that suits these training values. A wild value among them has no say.

        Args:
            scale: "linear", "log", or "auto" for the log scale if the values are very skewed, few of them are
                zero, and their logarithms are about symmetric.
            bounds: the lowest and the highest possible value, or None for no limit. By default 0 is a bound,
                and for shares also 1, only if the values pile up against it or skew away from it.
        """
        check_choice("scale", scale, ["auto", "linear", "log"])
        y = as_numbers(y, len(y)).double().cpu()
        y = y[~torch.from_numpy(are_wild(y.numpy()))]
        least, most = map(float, y.aminmax())
        if least == most:
            raise ValueError(f"The target {name!r} is always {least:g}, so there is nothing to learn.")
        if scale == "log" and least < 0:
            raise ValueError(f"The target {name!r} goes down to {least:g}, so it has no log. Use 'linear'.")
        if bounds is None:
            bounds = _evident_bounds(y)
        lowest, highest = (None if bound is None or math.isinf(bound) else float(bound) for bound in bounds)
        shift = None
        if scale == "log" or (scale == "auto" and _is_like_a_log_normal(y)):
            shift = _shift_for(y)
            y = (y + shift).log()
        target = cls(float(y.mean()), float(y.std(correction=0)), name, shift, lowest, highest)
        if least < target.bounds[0] or most > target.bounds[1]:
            raise ValueError(
                f"The target {name!r} runs from {least:g} to {most:g}. Widen the bounds to that."
            )
        return target

    @property
    def bounds(self) -> tuple[float, float]:
        """:meta private:"""
        return (
            -math.inf if self.lowest is None else self.lowest,
            math.inf if self.highest is None else self.highest,
        )

    def standardised(self, y: Tensor) -> Tensor:
        """Numbers as the network's first output gives them."""
        return ((y if self.shift is None else (y.double() + self.shift).log()) - self.mean) / self.deviation

    def log_stretch(self, y: Tensor) -> Tensor:
        """What a log density of standardised values loses when it is put in the target's own units.

        :meta private:
        """
        logs = torch.zeros_like(y) if self.shift is None else (y + self.shift).log()
        return logs + math.log(self.deviation)


def _evident_bounds(y: Tensor) -> Bounds:
    least, most = map(float, y.aminmax())

    def stays_above(values: Tensor) -> bool:
        """Whether values that are never negative show that zero stops them."""
        near_zero = int((values <= NEAR * (most - least)).sum())
        return near_zero >= max(3, PILED_UP * len(values)) or _skewness(values) > SYMMETRIC

    if most <= 0:
        return None, 0.0 if stays_above(-y) else None
    if least < 0:
        return None, None
    is_share = 0.9 <= most <= 1
    return 0.0 if stays_above(y) else None, 1.0 if is_share and stays_above(1 - y) else None


def _is_like_a_log_normal(y: Tensor) -> bool:
    if y.min() < 0 or (y == 0).double().mean() > FEW_ZEROS or _skewness(y) <= VERY_SKEWED:
        return False
    return abs(_skewness((y + _shift_for(y)).log())) < SKEWED


def _shift_for(y: Tensor) -> float:
    """Zero needs a logarithm too. A count may be 0, even if none in training is."""
    small_value = float(np.quantile(y[y > 0], 0.05))
    are_counts = not (y % 1).any() and y.min() <= 1
    if are_counts:
        return max(1.0, small_value)
    return 0.0 if y.min() > 0 else small_value


def _skewness(y: Tensor) -> float:
    return float(((y - y.mean()) / y.std(correction=0)).pow(3).mean())


def as_numbers(y: Tensor, cases: int) -> Tensor:
    if y.shape not in ((cases,), (cases, 1)) or not cases:
        raise ValueError(f"Expected one number for each of {cases} examples, got shape {tuple(y.shape)}.")
    y = y.flatten() if y.is_floating_point() else y.flatten().double()
    check_finite(y)
    return y
