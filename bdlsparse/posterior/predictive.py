"""What an ensemble says of a number: for each case, a mixture of one Gaussian for each sample."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..common.checks import check_number
from ..data.split import as_tensor

_BISECTIONS = 32
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False, repr=False)
class Predictive:
    """The prediction of a number, in the target's own units. `Ensemble.uncertainty` makes one.

    Its three uncertainties are standard deviations, which add in squares.

    Attributes:
        means: what each sample predicts, shaped (samples, cases).
        noise: each sample's deviation of the data around that.
    """

    means: Tensor
    noise: Tensor

    def __len__(self) -> int:
        return self.means.shape[1]

    def __repr__(self) -> str:
        return f"Predictive({len(self):,} cases, {len(self.means)} samples)"

    @property
    def mean(self) -> Tensor:
        """The best guess."""
        return self.means.mean(dim=0)

    @property
    def aleatoric(self) -> Tensor:
        """The noise in the data, which more of them would not remove. It is the same for every case."""
        return self.noise.square().mean().sqrt().repeat(len(self))

    @property
    def epistemic(self) -> Tensor:
        """Ignorance, or how far the samples disagree."""
        return (self.means - self.mean).square().mean(dim=0).sqrt()

    @property
    def total(self) -> Tensor:
        """Both together."""
        return self.aleatoric.hypot(self.epistemic)

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The low and high ends of the range that holds `level` of the probability, with equal tails."""
        check_level(level)
        parts = self.means.split(_VALUES_AT_ONCE // len(self.means) + 1, dim=1)
        low, high = (
            torch.cat([self._quantile(part, (1 + side * level) / 2) for part in parts]) for side in (-1, 1)
        )
        return low, high

    def log_density(self, y: Tensor) -> Tensor:
        """How likely it finds each case's true value."""
        each = torch.distributions.Normal(self.means, self.noise[:, None]).log_prob(self._checked(y))
        return each.logsumexp(dim=0) - math.log(len(each))

    def _quantile(self, means: Tensor, share: float) -> Tensor:
        noise = self.noise[:, None]
        # It lies between the samples' own quantiles.
        low, high = (means + noise * torch.special.ndtri(noise.new_tensor(share))).aminmax(dim=0)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_above = torch.special.ndtr((middle - means) / noise).mean(dim=0) > share
            low = low.where(is_above, middle)
            high = middle.where(is_above, high)
        return (low + high) / 2

    def _checked(self, y: Tensor) -> Tensor:
        y = as_tensor(y).to(self.means)
        if y.shape not in ((len(self),), (len(self), 1)) or not len(y) or not y.isfinite().all():
            raise ValueError(
                f"Expected one finite number for each of {len(self):,} cases, got shape {tuple(y.shape)}."
            )
        return y.flatten()


def check_level(level: float) -> None:
    check_number("level", level, positive=True)
    if level >= 1:
        raise ValueError(f"level must be below 1, not {level!r}. For a 90% interval, pass 0.9.")


def rmse(prediction: Predictive | Tensor, y: Tensor) -> float:
    """The root mean squared error of a `Predictive`'s mean, or of what `Ensemble.predict` gives."""
    if not isinstance(prediction, Predictive):
        prediction = Predictive(as_tensor(prediction).double().reshape(1, -1), torch.zeros(1))
    return float((prediction.mean - prediction._checked(y)).square().mean().sqrt())


def log_likelihood(prediction: Predictive, y: Tensor) -> float:
    """The mean log density of the true values, in their own units. Higher is better."""
    return float(_whole(prediction).log_density(y).mean())


def coverage(prediction: Predictive, y: Tensor, level: float = 0.9) -> float:
    """The share of the true values that lie in their intervals. It should be near `level`."""
    (low, high) = _whole(prediction).interval(level)
    y = prediction._checked(y)
    return float(((low <= y) & (y <= high)).double().mean())


def _whole(prediction: Predictive) -> Predictive:
    if not isinstance(prediction, Predictive):
        raise TypeError("This measure needs a regression's whole prediction. Pass posterior.uncertainty(x).")
    return prediction
