"""How a network's outputs explain the data: as logits of classes, or as a number's mean and noise."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .data.split import Split, check_labels
from .data.target import Target

# A Gamma prior on the noise's precision. It is worth two examples whose squared error is its rate.
NOISE_SHAPE, NOISE_RATE = 1.0, 1e-4
# Far from the data a predicted log σ runs away, and a few samples would swamp the rest. It is held to this.
LOG_NOISE_RANGE = (-20.0, 1.5)
WILD_MISFIT = 10**2 / 2

# A table's network predicts a mixture of Gaussians: its outputs are their centres, log σ and logits.
COMPONENTS = 3
# The mixture's NLL alone neglects the noisiest rows, which count most in the mean. So the loss blends it with
# the squared error of the mixture's mean.
SQUARED_ERROR_SHARE = 0.3
LEAST_NOISE = 0.01  # of a component, in deviations of the target: where values tie, σ would fall to zero


@dataclass(frozen=True)
class Categorical:
    """p(class | x) = softmax(outputs). Its `noise` is always 1."""

    def check(self, outputs: Tensor, y: Tensor) -> None:
        check_labels(y, len(y), classes=outputs.shape[1])

    def encode(self, y: Tensor, dtype: torch.dtype) -> Tensor:
        return y

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(outputs, y)

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=1, dtype=torch.promote_types(outputs.dtype, torch.float32))

    def energy(self, loss: float, cases: int) -> tuple[float, float]:
        """−log p(data | weights) for their mean `loss`, and its slope in that."""
        return cases * loss, cases

    def draw_noise(self, loss: float, cases: int, temperature: float) -> float:
        return 1.0

    def nll(self, loss: float, noise: float) -> float:
        return loss


@dataclass(frozen=True)
class _Regression:
    target: Target

    def check(self, outputs: Tensor, y: Tensor) -> None:
        """Any numbers fit."""

    def encode(self, y: Tensor, dtype: torch.dtype) -> Tensor:
        return self.target.standardised(y).to(dtype)

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs.to(torch.promote_types(outputs.dtype, torch.float32))


@dataclass(frozen=True)
class Gaussian(_Regression):
    """The standardised target is the one output, plus normal noise of an unknown deviation σ.

    The loss is half the squared error, so σ² only scales the posterior of the weights, as a temperature does.
    Given the weights, σ has a closed form, and a sampler draws it afresh after each epoch: a Gibbs step.
    """

    noise_rate: float = NOISE_RATE

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (outputs[:, 0] - y).square().mean() / 2

    def energy(self, loss: float, cases: int) -> tuple[float, float]:
        """With σ integrated out."""
        shape, rate = NOISE_SHAPE + cases / 2, self.noise_rate + cases * loss
        return shape * math.log(rate), shape * cases / rate

    def draw_noise(self, loss: float, cases: int, temperature: float) -> float:
        """σ given weights of this mean `loss`. At T = 0 it is, in effect, their root mean squared error."""
        shape = torch.tensor(NOISE_SHAPE + cases / 2, dtype=torch.float64)
        if temperature > 0:
            shape = torch.distributions.Gamma(shape / temperature, 1 / temperature, False).sample()
        return math.sqrt((self.noise_rate + cases * loss) / float(shape))

    def nll(self, loss: float, noise: float) -> float:
        return loss / noise**2 + math.log(noise * math.sqrt(math.tau))


@dataclass(frozen=True)
class Heteroscedastic(_Regression):
    """The standardised target is the first output, plus normal noise whose log σ is the second.

    Where values tie, σ would fall to zero. So `floor` is added to each example's half squared error. And from
    ten σ on, the loss grows only as a logarithm, so that one wild example cannot throw a run off.
    """

    floor: float

    @classmethod
    def of(cls, target: Target, y: Tensor, noise_rate: float) -> "Heteroscedastic":
        """The floor is an example's share of the prior, and what rounding the standardised `y` has cost."""
        return cls(target, noise_rate / len(y) + rounding_step(y) ** 2 / 24)

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        mean, log_noise = outputs.unbind(dim=1)
        misfit = ((mean - y).square() / 2 + self.floor) * (-2 * log_noise.clamp(min=-40)).exp()
        beyond = WILD_MISFIT * (misfit.clamp(min=WILD_MISFIT) / WILD_MISFIT).log()
        return (log_noise + misfit.clamp(max=WILD_MISFIT) + beyond).mean()

    def energy(self, loss: float, cases: int) -> tuple[float, float]:
        return cases * loss, cases

    def typical_noise(self, outputs: Tensor, y: Tensor) -> float:
        """The one σ that would curve the loss as sharply. A step times its square is as stable as any."""
        mean, log_noise = outputs.double().unbind(dim=1)
        curvature = (1 + 2 * (mean - y).square()) * (-2 * log_noise).exp()
        return float(curvature.clamp(1, curvature.quantile(0.99).item() + 1).mean().rsqrt())

    def nll(self, loss: float, noise: float) -> float:
        return loss + math.log(math.tau) / 2


def rounding_step(y: Tensor) -> float:
    """How far a typical value lies from the next different one."""
    values, places = y.double().unique(return_inverse=True)
    gaps = values.diff()
    return float(gaps[places.clamp(max=len(gaps) - 1)].median()) if len(gaps) else 0.0


def noise_floor_for(y: Tensor) -> float:
    """The least σ of a mixture's component, for standardised targets. It blurs their rounding."""
    return max(LEAST_NOISE, 0.4 * rounding_step(y))


Likelihood = Categorical | Gaussian | Heteroscedastic


def likelihood_of(data: Split | Target | None) -> Likelihood:
    """One that encodes these labels, and turns outputs into predictions."""
    target = data.target if isinstance(data, Split) else data
    return Gaussian(target) if target else Categorical()
