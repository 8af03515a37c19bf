"""What an ensemble says of a number: for each case, a mixture of one Gaussian for each sample."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from ..common.checks import check_number
from ..data.split import Target, as_tensor
from ..likelihoods import LOG_NOISE_RANGE

_BISECTIONS = 32
# Far from the data, these keep an answer on the log scale within float32.
LARGEST_LOG, LARGEST_LOG_VARIANCE = 70.0, 20.0
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False, repr=False)
class Predictive:
    """The prediction of a number, in the target's own units. `Ensemble.uncertainty` makes one.

    Its three uncertainties are standard deviations, which add in squares. On the log scale a mixture's own
    moments would follow its one widest sample. So there the `mean` is that of a sample with the average
    centre and log σ, and the deviations are a log-normal's with the mixture's variance of the logarithm.

    Attributes:
        means: what each sample predicts, shaped (samples, cases); on the log scale, its median.
        noise: the deviation of the data around that, or of their logarithms. There is one for each sample
            or, from a network with two outputs, for each sample and case.
        target: its scale and bounds.
    """

    means: Tensor
    noise: Tensor
    target: Target = field(default_factory=Target)

    @classmethod
    def of(cls, outputs: Tensor, noise: Tensor | None, target: Target) -> "Predictive":
        """From each sample's outputs, shaped (samples, cases, outputs).

        :meta private:
        """
        outputs = outputs.double()
        centres = outputs[..., 0] * target.deviation + target.mean
        if noise is None:
            noise = outputs[..., 1].clamp(*LOG_NOISE_RANGE).exp() * target.deviation
        if target.shift is not None:
            centres = centres.clamp(-LARGEST_LOG, LARGEST_LOG).exp() - target.shift
        return cls(centres, noise.to(centres), target)

    def __len__(self) -> int:
        return self.means.shape[1]

    def __repr__(self) -> str:
        return f"Predictive({len(self):,} cases, {len(self.means)} samples)"

    @property
    def mean(self) -> Tensor:
        """The best guess."""
        mean = self._centres.mean(dim=0) if self.target.shift is None else self._in_own_units(self._log_mean)
        return mean.clamp(*self.target.bounds)

    @property
    def aleatoric(self) -> Tensor:
        """The noise in the data, which more of them would not remove."""
        return self._deviations[1]

    @property
    def epistemic(self) -> Tensor:
        """Ignorance, or how far the samples disagree."""
        return self._deviations[2]

    @property
    def total(self) -> Tensor:
        """Both together."""
        return self._deviations[0]

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The low and high ends of the range that holds `level` of the probability, with equal tails."""
        check_level(level)
        cases = _VALUES_AT_ONCE // len(self.means) + 1
        parts = list(zip(self._centres.split(cases, dim=1), self._noise.split(cases, dim=1), strict=True))
        ends = (torch.cat([_quantile(*part, (1 + side * level) / 2) for part in parts]) for side in (-1, 1))
        low, high = (self._in_own_units(end).clamp(*self.target.bounds) for end in ends)
        return low, high

    def log_density(self, y: Tensor) -> Tensor:
        """How likely it finds each case's true value."""
        y = self._checked(y)
        values = y if self.target.shift is None else (y + self.target.shift).log()
        each = torch.distributions.Normal(self._centres, self._noise, validate_args=False).log_prob(values)
        density = each.logsumexp(dim=0) - math.log(len(each))
        return (
            density
            if self.target.shift is None
            else (density - values).nan_to_num(-math.inf, neginf=-math.inf)
        )

    @cached_property
    def _centres(self) -> Tensor:
        """Those of the Gaussians."""
        if self.target.shift is None:
            return self.means
        return (self.means + self.target.shift).log().clamp(min=-LARGEST_LOG)

    @property
    def _noise(self) -> Tensor:
        return (self.noise if self.noise.ndim == 2 else self.noise[:, None]).expand_as(self.means)

    @cached_property
    def _log_mean(self) -> Tensor:
        typical_variance = (2 * self._noise.log().mean(dim=0)).exp()
        return (self._centres.mean(dim=0) + typical_variance / 2).clamp(max=LARGEST_LOG)

    @cached_property
    def _variances(self) -> tuple[Tensor, Tensor]:
        """The mixture's, and the part of it that lies between the samples."""
        between = (self._centres - self._centres.mean(dim=0)).square().mean(dim=0)
        total = between + self._noise.square().mean(dim=0)
        if self.target.shift is None:
            return total, between
        return total.clamp(max=LARGEST_LOG_VARIANCE), between.clamp(max=LARGEST_LOG_VARIANCE)

    @cached_property
    def _deviations(self) -> tuple[Tensor, Tensor, Tensor]:
        total, between = self._variances
        if self.target.shift is None:
            return total.sqrt(), self._noise.square().mean(dim=0).sqrt(), between.sqrt()
        mean = self._log_mean.exp()
        within = between.exp() * (total - between).expm1()
        return mean * total.expm1().sqrt(), mean * within.sqrt(), mean * between.expm1().sqrt()

    def _in_own_units(self, values: Tensor) -> Tensor:
        if self.target.shift is None:
            return values
        return values.clamp(max=LARGEST_LOG).exp() - self.target.shift

    def _checked(self, y: Tensor) -> Tensor:
        y = as_tensor(y).to(self.means)
        if y.shape not in ((len(self),), (len(self), 1)) or not len(y) or not y.isfinite().all():
            raise ValueError(
                f"Expected one finite number for each of {len(self):,} cases, got shape {tuple(y.shape)}."
            )
        return y.flatten()


def _quantile(centres: Tensor, noise: Tensor, share: float) -> Tensor:
    # It lies between the samples' own quantiles.
    low, high = (centres + noise * torch.special.ndtri(noise.new_tensor(share))).aminmax(dim=0)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_above = torch.special.ndtr((middle - centres) / noise).mean(dim=0) > share
        low = low.where(is_above, middle)
        high = middle.where(is_above, high)
    return (low + high) / 2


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
