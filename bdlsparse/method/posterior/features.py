"""Fixed features that stand between a table's inputs and the first layer of its network."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ..data.tensors import check_finite


@dataclass(frozen=True, eq=False)
class Features:
    """Each feature is a ramp: it follows one input between two limits, and is level beyond them.

    Feature `i` is `(x[sources[i]].clamp(lows[i], highs[i]) - centres[i]) * gains[i]`.
    """

    TENSORS: ClassVar = ("sources", "lows", "highs", "centres", "gains")

    inputs: int
    sources: Tensor
    lows: Tensor
    highs: Tensor
    centres: Tensor
    gains: Tensor

    def __post_init__(self) -> None:
        sources, *numbers = self.tensors().values()
        are_sound = all(
            each.dtype == torch.float32 and each.shape == (len(sources),) and each.isfinite().all()
            for each in numbers
        )
        are_places = sources.dtype == torch.int64 and ((sources >= 0) & (sources < self.inputs)).all()
        if not (are_sound and are_places and sources.ndim == 1):
            raise ValueError("its features are malformed")

    def __len__(self) -> int:
        return len(self.sources)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Features) or other.inputs != self.inputs:
            return False
        return all(map(torch.equal, self.tensors().values(), other.tensors().values()))

    def tensors(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in self.TENSORS}

    def __call__(self, x: Tensor) -> Tensor:
        """The features of examples, shaped (examples, features)."""
        if x.ndim < 2 or math.prod(x.shape[1:]) != self.inputs:
            raise ValueError(
                f"The model takes {self.inputs} values for each example, but the inputs are shaped "
                f"{tuple(x.shape)}. Pass them as data.test.x has them, or raw examples to predict_raw."
            )
        check_finite(x)  # the limits would hide an infinity
        sources, lows, highs, centres, gains = (each.to(x.device) for each in self.tensors().values())
        values = x.flatten(1).float().index_select(1, sources)
        return values.clamp_(lows, highs).sub_(centres).mul_(gains)
