"""Training with the kernels: two launches a step."""

import ctypes
from typing import Any

import torch
from torch import Tensor, nn

from ...common.active_weights import Support
from ...data.split import Split, draw_crops
from ...samplers.update import Update
from ..fused import FlatEngine
from . import launching
from .layout import CHANNELS, THREADS, WORD_SPACING, layout_of


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Batch(ctypes.Structure):
    _fields_ = (
        *_fields(
            ctypes.c_void_p, "images labels cases crops values filters statistics words saved gradients"
        ),
        *_fields(ctypes.c_void_p, "outputs overflow"),
        ("fill", ctypes.c_float * 3),
        *_fields(ctypes.c_int, "classes head head_slots slots saved_size"),
        ("layers", ctypes.c_int * 7 * 21),
    )


class Move(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_void_p, "gradients places values momenta normal filters words"),
        *_fields(ctypes.c_int, "word_count images"),
        *_fields(ctypes.c_float, " ".join(Update._fields)),
    )


def _addresses(**tensors: Tensor) -> dict[str, int]:
    return {name: tensor.data_ptr() for name, tensor in tensors.items()}


class ResidentEngine(FlatEngine):
    """Convolutions take bfloat16 and add in float32. Weights, momenta, noise and statistics are float32."""

    def __init__(self, model: nn.Module, data: Split, support: Support, sizes: list[int]) -> None:
        super().__init__(
            model, Split(data.x.contiguous(), data.y.contiguous(), data.crop_fill), support, sizes
        )
        self.layout = layout = layout_of(self.indices, self.keep.cpu().bool())
        self.places = layout.places.to(self.device)
        self.in_filters = layout.filters.to(self.device)
        self.filters = self._zeros(torch.bfloat16, len(layout.filters))
        self.saved = self._zeros(torch.bfloat16, max(sizes), layout.saved_size, 8)
        self.gradients = self._zeros(torch.bfloat16, max(sizes), len(layout.places))
        self.words = self._zeros(torch.long, CHANNELS, WORD_SPACING)
        self.overflow = self._zeros(torch.float32, 1)
        self.statistics = self._zeros(torch.float32, 2, CHANNELS)
        self.counts = []
        for name, (*_, first, _) in zip(layout.names, layout.layers, strict=True):
            norm: Any = model.get_submodule(f"{name}.norm")
            means, variances = self.statistics[:, first : first + norm.num_features]
            norm.running_mean = means.copy_(norm.running_mean)
            norm.running_var = variances.copy_(norm.running_var)
            self.counts.append(norm.num_batches_tracked)

    def run_epoch(self, order: Tensor, updates: list[Update], noise_seed: int) -> float:
        order, losses = order.to(self.device), self._zeros(torch.float32, len(order))
        crops = None if self.data.crop_fill is None else draw_crops(len(order), self.device)
        batch, first = self._batch_of(self.data.x), 0
        batch.labels = self.data.y.data_ptr()
        batch.fill = tuple(self.data.crop_fill or ())
        step = Move(
            **_addresses(
                gradients=self.gradients, places=self.places, values=self.values, momenta=self.velocity
            ),
            **_addresses(normal=self.noise, filters=self.filters, words=self.words),
            word_count=self.words.numel(),
        )
        self.words.zero_()  # an interrupted epoch may have left a step's sums
        self.overflow.zero_()
        for size, update in zip(self.sizes, updates, strict=True):
            batch.cases, batch.outputs = _address(order, first), _address(losses, first)
            batch.crops = None if crops is None else _address(crops, first)
            launching.launch(self.device, "find_gradients", size, batch)
            if update.noise:
                self.noise.normal_()
            step.images, step.carry, step.push, step.decay, step.noise, step.move = size, *update
            launching.launch(self.device, "take_step", len(self.places) // THREADS, step)
            first += size
        for count in self.counts:
            count += len(self.sizes)
        return float(losses.mean() + self.overflow)

    def mean_loss(self, data: Split) -> float:
        return float(self.loss(self.logits(data.x), data.y))

    def logits(self, x: Tensor) -> Tensor:
        """Those of the model in evaluation mode."""
        x, logits = x.contiguous(), self._zeros(torch.float32, len(x), len(self.indices["head.bias"]))
        batch = self._batch_of(x)
        batch.outputs = logits.data_ptr()
        if len(x):
            launching.launch(self.device, "find_logits", len(x), batch)
        return logits

    def _batch_of(self, x: Tensor) -> Batch:
        """It also rounds the current weights into the filters."""
        layout = self.layout
        self.filters.copy_(self.values[self.in_filters].where(self.in_filters >= 0, 0))
        return Batch(
            **_addresses(images=x, values=self.values, filters=self.filters),
            **_addresses(statistics=self.statistics, words=self.words, overflow=self.overflow),
            **_addresses(saved=self.saved, gradients=self.gradients),
            classes=len(self.indices["head.bias"]),
            head=layout.head,
            head_slots=layout.head_slots,
            slots=len(layout.places),
            saved_size=layout.saved_size,
            layers=tuple(layout.layers),
        )

    def _zeros(self, dtype: torch.dtype, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.device)


def _address(tensor: Tensor, row: int) -> int:
    return tensor.data_ptr() + row * tensor.stride(0) * tensor.element_size()
