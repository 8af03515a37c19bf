"""A chain in few bytes: about one for each kept position and, on request, two for each value."""

import torch
from torch import Tensor

from ..common.active_weights import Support

SKIP = 255  # a byte that passes over so many entries, and keeps none
HALF_ROUNDING = 2**-11  # the largest relative error of a float16
_HALF_EXPONENT = 15  # float16 ends just below 2¹⁶


def gaps_between(positions: Tensor) -> Tensor:
    """For each of the ascending positions, how many were left out before it."""
    gaps = positions.long().diff(prepend=torch.tensor([-1])) - 1
    lengths = gaps // SKIP + 1
    packed = torch.full([int(lengths.sum())], SKIP, dtype=torch.uint8)
    packed[lengths.cumsum(0) - 1] = (gaps % SKIP).to(torch.uint8)
    return packed


def positions_after(gaps: Tensor) -> Tensor:
    keeps = gaps != SKIP
    return (gaps.long() + keeps).cumsum(0)[keeps] - 1


def halved(values: Tensor, support: Support) -> tuple[Tensor, Tensor]:
    """The samples in float16, and the power of two by which each parameter was divided to fit its range."""
    parts = [values[:, place] for place in support.slices.values()]
    largest = torch.stack([part.abs().max() if part.numel() else part.sum() for part in parts])
    exponents = (largest.double().frexp().exponent - _HALF_EXPONENT).to(torch.int16)
    return rescaled(values, -exponents, support, torch.float16), exponents


def rescaled(values: Tensor, exponents: Tensor, support: Support, dtype: torch.dtype) -> Tensor:
    """The samples in `dtype`, each parameter multiplied by two to the power of its exponent."""
    scaled = torch.empty_like(values, dtype=dtype)
    for place, factor in zip(support.slices.values(), exponents.double().exp2(), strict=True):
        for sample, source in zip(scaled, values, strict=True):  # one at a time, to spare memory
            sample[place] = source[place].double() * factor
    return scaled
