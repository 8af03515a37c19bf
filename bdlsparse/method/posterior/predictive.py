"""What an ensemble says of a number: for each example, a mixture of its samples' Gaussians."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.checks import check_number
from ..data.target import Target
from ..data.tensors import as_tensor
from ..likelihoods import LOG_NOISE_RANGE

_MOST_STEPS, _TOLERANCE = 60, 1e-6  # of the search for a quantile
# Far from the data, these keep an answer on the log scale within float32.
LARGEST_LOG, LARGEST_LOG_VARIANCE = 70.0, 20.0
_VALUES_AT_ONCE = 2**16


class Components(NamedTuple):
    """Gaussians on the target's scale, shaped (components, examples). An example's weights add up to 1."""

    weights: Tensor
    centres: Tensor
    noise: Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Predictive:
    """The prediction of a number, in the target's own units. `Ensemble.uncertainty` makes one.

    Its three uncertainties are standard deviations, which add in squares. On the log scale a mixture's own
    moments would follow its one widest sample. So there the `mean` is that of a sample with the average
    centre and log σ, and the deviations are a log-normal's with the mixture's variance of the logarithm.

    Attributes:
        means: what each sample predicts, shaped (samples, examples); on the log scale, its geometric mean.
        noise: the deviation of the data around that, or of their logarithms. There is one for each sample
            or, if the network predicts it, for each sample and example.
        target: its scale and bounds.
    """

    means: Tensor
    noise: Tensor
    target: Target = field(default_factory=Target)
    _mixtures: "_Mixtures | None" = None  # without them, each sample is one Gaussian

    @classmethod
    def of(cls, outputs: Tensor, noise: Tensor | None, target: Target) -> "Predictive":
        """From each sample's outputs, shaped (samples, examples, outputs).

        :meta private:
        """
        mixtures = None
        if target.noise_floor is None:
            means = outputs[..., 0]
            if noise is None:
                noise = outputs[..., 1].double().clamp(*LOG_NOISE_RANGE).exp() * target.deviation
        else:
            mixtures = _Mixtures.of(outputs, target.noise_floor)
            means, variances = mixtures.moments()
            noise = variances.sqrt_().double() * target.deviation
        means = means.double() * target.deviation + target.mean
        if target.shift is not None:
            means = means.clamp(-LARGEST_LOG, LARGEST_LOG).exp() - target.shift
        return cls(means, noise.to(means), target, mixtures)

    def __len__(self) -> int:
        return self.means.shape[1]

    def __repr__(self) -> str:
        return f"Predictive({len(self):,} examples, {len(self.means)} samples)"

    @property
    def mean(self) -> Tensor:
        """The best guess."""
        if self.target.shift is None:
            mean = self._centres.mean(dim=0) + self.target.correction
        else:
            mean = self._in_own_units(self._log_mean)
        return mean.clamp(*self.target.bounds)

    @property
    def aleatoric(self) -> Tensor:
        """The noise in the data, which more of them would not remove."""
        return self._deviations[1]

    @property
    def epistemic(self) -> Tensor:
        """How far the samples disagree. More data would reduce it."""
        return self._deviations[2]

    @property
    def total(self) -> Tensor:
        """Both together."""
        return self._deviations[0]

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The low and high ends of the range that holds `level` of the probability, with equal tails."""
        check_level(level)
        low, high = self.quantiles([(1 - level) / 2, (1 + level) / 2]).T
        return low, high

    def quantiles(self, shares: Sequence[float]) -> Tensor:
        """The values below which these shares of the probability lie, shaped (examples, shares)."""
        if np.ndim(shares) != 1 or not len(shares) or not all(0 < share < 1 for share in shares):
            raise ValueError(
                f"Expected a list of shares between 0 and 1, as in [0.05, 0.95], not {shares!r}."
            )
        cases = _VALUES_AT_ONCE // len(self._components.weights) + 1
        parts = list(map(Components, *(each.split(cases, dim=1) for each in self._components)))
        columns = [torch.cat([_quantile(part, float(share)) for part in parts]) for share in shares]
        return self._in_own_units(torch.stack(columns, dim=1)).clamp(*self.target.bounds)

    def log_density(self, y: Tensor) -> Tensor:
        """How likely it finds each example's true value."""
        y = self._checked(y)
        values = y if self.target.shift is None else (y + self.target.shift).log()
        weights, centres, noise = self._components
        each = torch.distributions.Normal(centres, noise, validate_args=False).log_prob(values)
        density = (each + weights.log()).logsumexp(dim=0)
        if self.target.shift is None:
            return density
        return (density - values).nan_to_num(-math.inf, neginf=-math.inf)

    @cached_property
    def _components(self) -> Components:
        if self._mixtures is None:
            return Components(torch.full_like(self.means, 1 / len(self.means)), self._centres, self._noise)
        weights, centres, noise = (each.double().flatten(0, 1) for each in self._mixtures)
        mean, deviation = self.target.mean, self.target.deviation
        return Components(weights / weights.sum(dim=0), centres * deviation + mean, noise * deviation)

    @cached_property
    def _centres(self) -> Tensor:
        """Each sample's mean on the target's linear or log scale."""
        if self.target.shift is None:
            return self.means
        return (self.means + self.target.shift).log().clamp(min=-LARGEST_LOG)

    @property
    def _noise(self) -> Tensor:
        return (self.noise if self.noise.ndim == 2 else self.noise[:, None]).expand_as(self.means)

    @cached_property
    def _log_mean(self) -> Tensor:
        typical_variance = (2 * self._noise.log().mean(dim=0)).exp()
        return (self._centres.mean(dim=0) + typical_variance / 2 + self.target.correction).clamp(
            max=LARGEST_LOG
        )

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
                f"Expected one finite number for each of {len(self):,} examples, got shape {tuple(y.shape)}."
            )
        return y.flatten()


class _Mixtures(NamedTuple):
    """Each sample's Gaussians for the standardised target, shaped (samples, components, examples)."""

    weights: Tensor
    centres: Tensor
    noise: Tensor

    @classmethod
    def of(cls, outputs: Tensor, noise_floor: float) -> "_Mixtures":
        centres, log_noise, logits = outputs.transpose(1, 2).chunk(3, dim=1)
        return cls(logits.softmax(dim=1), centres, log_noise.clamp(*LOG_NOISE_RANGE).exp_().add_(noise_floor))

    def moments(self) -> tuple[Tensor, Tensor]:
        """Each sample's mean and variance."""
        means = (self.weights * self.centres).sum(dim=1)
        squares = (self.centres - means[:, None]).square_().addcmul_(self.noise, self.noise)
        return means, squares.mul_(self.weights).sum(dim=1)


def _quantile(components: Components, share: float) -> Tensor:
    """By Newton's method. Where its step would leave the range that is left, that range is halved instead."""
    weights, centres, noise = components
    own_quantiles = centres + noise * NormalDist().inv_cdf(share)
    low, high = own_quantiles.aminmax(dim=0)
    found = (weights * own_quantiles).sum(dim=0)
    sharpness = math.sqrt(0.5) / noise
    heights = weights * sharpness / math.sqrt(math.pi)
    places = torch.arange(len(found), device=found.device)  # of the examples that are still open
    for _ in range(_MOST_STEPS):
        point = found[places]
        distances = (centres - point).mul_(sharpness)
        excess = distances.erfc().mul_(weights).sum(dim=0) / 2 - share
        density = distances.square_().neg_().exp_().mul_(heights).sum(dim=0)
        low, high = low.where(excess > 0, point), point.where(excess > 0, high)
        newton = point - excess / density
        found[places] = newton.where((low <= newton) & (newton <= high), (low + high) / 2)
        is_open = excess.abs() > _TOLERANCE * min(share, 1 - share)
        if not is_open.any():
            break
        if is_open.sum() < len(places) / 2:
            working = (weights, centres, sharpness, heights, low, high, places)
            weights, centres, sharpness, heights, low, high, places = (each[..., is_open] for each in working)
    return found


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


def interval_score(low: Any, high: Any, y: Any, level: float = 0.9) -> float:
    """The mean width of intervals, plus a penalty for the distance by which each misses. Lower is better.

    Only the true quantiles minimise it (Gneiting and Raftery, 2007), so neither too wide an interval nor too
    narrow a one can win.
    """
    check_level(level)
    low, high, y = (as_tensor(each).double().flatten() for each in (low, high, y))
    if not len(low) == len(high) == len(y) > 0:
        raise ValueError(f"Expected as many ends as true values, not {len(low)}, {len(high)} and {len(y)}.")
    missed_by = (low - y).clamp(min=0) + (y - high).clamp(min=0)
    return float((high - low + 2 / (1 - level) * missed_by).mean())


def _whole(prediction: Predictive) -> Predictive:
    if not isinstance(prediction, Predictive):
        raise TypeError("This measure needs a regression's whole prediction. Pass posterior.uncertainty(x).")
    return prediction
