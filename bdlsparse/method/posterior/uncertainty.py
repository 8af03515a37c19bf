"""Splitting the uncertainty of a prediction into what the samples share and what they disagree on."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor


class Uncertainty(NamedTuple):
    """An ensemble's prediction and, for each example, three entropies in nats.

    - `probs`: the mean of the samples' probabilities, as `Ensemble.predict` gives it.
    - `total`: the entropy of that mean.
    - `aleatoric`: the mean of the samples' own entropies.
    - `epistemic`: their difference, the mutual information between the class and the weights. It is zero
      if all samples agree, and so for a single sample.

    If the chains have an `exponent`, it sharpens `probs`, and leaves the entropies alone.
    """

    probs: Tensor
    total: Tensor
    aleatoric: Tensor
    epistemic: Tensor


def sharpened(probs: Tensor, exponent: float) -> Tensor:
    """The probabilities to this power, scaled to add up to 1 again."""
    if exponent == 1:
        return probs
    powers = probs**exponent
    return powers / powers.sum(dim=1, keepdim=True)


def decompose(sample_probs: Iterable[Tensor], exponent: float = 1.0) -> Uncertainty:
    """From each sample's probabilities in turn, so that memory does not grow with their number."""
    samples = iter(sample_probs)
    first = next(samples)
    # In float64, since the epistemic part is a small difference of two sums.
    summed = first.to(torch.float64, copy=True)
    entropies = _entropy(first)
    count = 1
    for probs in samples:
        summed += probs
        entropies += _entropy(probs)
        count += 1
    total = _entropy(summed / count)
    aleatoric = torch.minimum(entropies / count, total)
    parts = sharpened(summed / count, exponent), total, aleatoric, total - aleatoric
    return Uncertainty(*(part.to(first.dtype) for part in parts))


def _entropy(probs: Tensor) -> Tensor:
    return torch.special.entr(probs.double()).sum(dim=1)
