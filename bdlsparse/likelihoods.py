"""How a network's outputs explain the data: as logits of classes, or as the mean of a number."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .data.split import Split, Target, check_labels

# A Gamma prior on the noise's precision. It is worth two cases whose squared error is its rate.
NOISE_SHAPE, NOISE_RATE = 1.0, 1e-4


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

    def energy(self, loss: Tensor, cases: int) -> Tensor:
        return cases * loss

    def draw_noise(self, loss: float, cases: int, temperature: float) -> float:
        return 1.0

    def nll(self, loss: float, noise: float) -> float:
        return loss


@dataclass(frozen=True)
class Gaussian:
    """The standardised target is the one output, plus normal noise of an unknown deviation σ.

    The loss is half the squared error, so σ² only scales the posterior of the weights, as a temperature does.
    Given the weights, σ has a closed form, and a sampler draws it afresh after each epoch: a Gibbs step.
    """

    target: Target
    noise_rate: float = NOISE_RATE

    def check(self, outputs: Tensor, y: Tensor) -> None:
        """Any numbers fit."""

    def encode(self, y: Tensor, dtype: torch.dtype) -> Tensor:
        return ((y - self.target.mean) / self.target.deviation).to(dtype)

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (outputs[:, 0] - y).square().mean() / 2

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs.to(torch.promote_types(outputs.dtype, torch.float32))

    def energy(self, loss: Tensor, cases: int) -> Tensor:
        """−log p(data | weights) for their mean `loss`, with σ integrated out."""
        return (NOISE_SHAPE + cases / 2) * (self.noise_rate + cases * loss).log()

    def draw_noise(self, loss: float, cases: int, temperature: float) -> float:
        """σ given weights of this mean `loss`. At T = 0 it is, in effect, their root mean squared error."""
        shape = torch.tensor(NOISE_SHAPE + cases / 2, dtype=torch.float64)
        if temperature > 0:
            shape = torch.distributions.Gamma(shape / temperature, 1 / temperature, False).sample()
        return math.sqrt((self.noise_rate + cases * loss) / float(shape))

    def nll(self, loss: float, noise: float) -> float:
        """In the target's own units."""
        return loss / noise**2 + math.log(noise * self.target.deviation * math.sqrt(math.tau))


Likelihood = Categorical | Gaussian


def likelihood_of(data: Split | Target | None, noise_rate: float = NOISE_RATE) -> Likelihood:
    target = data.target if isinstance(data, Split) else data
    return Gaussian(target, noise_rate) if target else Categorical()
