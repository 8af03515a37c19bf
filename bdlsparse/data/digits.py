"""Images that no garment classifier has seen."""

import torch
from torch import Tensor


def digits_like(images: Tensor) -> Tensor:
    """scikit-learn's 1,797 digits (Alpaydin and Kaynak), at the size and range of grey `images`."""
    from sklearn.datasets import load_digits

    digits = torch.tensor(load_digits().images / 16, dtype=torch.float32)[:, None]
    black = images.min().item()
    white = images.max().item()
    return black + (white - black) * torch.nn.functional.interpolate(
        digits, images.shape[-2:], mode="bilinear"
    )
