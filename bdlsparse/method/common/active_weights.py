"""Where a mask's active parameters sit, and the flat vector that holds only them."""

import hashlib
import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from .devices import copied_to


@dataclass(frozen=True, eq=False)
class Support:
    """The shape of every parameter and, for the masked ones, the sorted flat positions that are kept."""

    shapes: dict[str, tuple[int, ...]]
    positions: dict[str, Tensor]

    @classmethod
    def of(cls, model: nn.Module, mask: Mapping[str, Tensor], without: Container[str] = ()) -> "Support":
        shapes = {name: tuple(p.shape) for name, p in model.named_parameters() if name not in without}
        return cls.from_positions(
            shapes, {name: keep.flatten().nonzero()[:, 0] for name, keep in mask.items()}
        )

    @classmethod
    def from_positions(cls, shapes: dict[str, tuple[int, ...]], positions: dict[str, Tensor]) -> "Support":
        def narrowed(name: str) -> Tensor:
            return positions[name].to("cpu", torch.int32 if math.prod(shapes[name]) < 2**31 else torch.int64)

        return cls(shapes, {name: narrowed(name) for name in shapes if name in positions})

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Each parameter's place in the flat vector."""
        slices, start = {}, 0
        for name, shape in self.shapes.items():
            size = len(self.positions[name]) if name in self.positions else math.prod(shape)
            slices[name] = slice(start, start + size)
            start += size
        return slices

    @cached_property
    def size(self) -> int:
        return sum(place.stop - place.start for place in self.slices.values())

    @cached_property
    def digest(self) -> str:
        """Equal for equal masks."""
        digest = hashlib.sha256(repr(self.shapes).encode())
        for name, positions in self.positions.items():
            if len(positions) < math.prod(self.shapes[name]):
                digest.update(name.encode() + positions.numpy().tobytes())
        return digest.hexdigest()

    @cached_property
    def density(self) -> float:
        """The active fraction of all parameters, which is what decides the cost."""
        return self.size / sum(math.prod(shape) for shape in self.shapes.values())

    def mask(self) -> dict[str, Tensor]:
        everything = self.scatter(torch.ones(self.size, dtype=torch.bool))
        return {name: everything[name] for name in self.positions}

    def gather(self, tensors: Mapping[str, Tensor]) -> Tensor:
        """The active entries of one tensor for each parameter, as a vector on the CPU."""
        flat = copied_to("cpu", {name: tensors[name].flatten() for name in self.shapes})
        return torch.cat([flat[n][self.positions[n]] if n in self.positions else flat[n] for n in flat])

    def scatter(self, vector: Tensor) -> dict[str, Tensor]:
        """The inverse of `gather`, with zeros for the masked entries."""
        tensors = {}
        for name, shape in self.shapes.items():
            dense = vector.new_zeros(math.prod(shape))
            dense[self.positions.get(name, slice(None))] = vector[self.slices[name]]
            tensors[name] = dense.view(shape)
        return tensors

    def rows_and_columns(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The active entries of a parameter, seen as a matrix with one row for each output unit."""
        shape = self.shapes[name]
        flat = self.positions[name].numpy() if name in self.positions else np.arange(math.prod(shape))
        return np.divmod(flat.astype(np.int64), math.prod(shape[1:]))
