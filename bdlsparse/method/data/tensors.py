"""Taking a user's values as tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def as_tensor(values: Any) -> Tensor:
    """A tensor from a tensor, a list or any NumPy array, reversed or read-only ones included."""
    if isinstance(values, Tensor):
        return values.detach()
    array = np.require(values, requirements=["C", "W"])
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Expected numbers, but got values of type {array.dtype}. Convert them first.")
    return torch.from_numpy(array)


def check_finite(x: Tensor) -> None:
    """Refuse inputs with NaN or infinity, naming the first such example."""
    # The sum needs no temporary and is finite whenever all is well; only then look closer.
    if x.is_floating_point() and not x.sum().isfinite():
        bad = (~x.reshape(len(x), -1).isfinite().all(dim=1)).nonzero()
        if len(bad):
            raise ValueError(f"Case {int(bad[0])} holds NaN or infinity. Fill in or remove such values.")
