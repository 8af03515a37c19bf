"""Damaged copies of standardised images, whose lowest and highest values stand for black and white."""

import torch
from torch import Tensor


def turned(images: Tensor, degrees: float) -> Tensor:
    """Rotated about their middle, with black corners."""
    if not degrees:
        return images
    from torchvision.transforms.functional import InterpolationMode, rotate

    return rotate(images, degrees, InterpolationMode.BILINEAR, fill=images.min().item())


def noisy(images: Tensor, deviation: float, seed: int) -> Tensor:
    """With normal noise, clipped to black and white. One seed gives the same grain at every deviation."""
    grain = torch.randn(images.shape, generator=torch.Generator().manual_seed(seed))
    return (images + deviation * grain).clamp(*images.aminmax())
