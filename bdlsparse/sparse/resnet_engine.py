"""Epochs of SGD or SGHMC on the active weights of ResNet20."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, pad

from ..data import Split
from ..kernels.simd import OCTET
from ..reference import batches_of
from ..settings import Settings
from ..support import Support
from .convolution import Convolution, Maps


class SparseResNetEngine:
    """The compiled twin of `fused.FusedEngine`. Of `model` it changes only BatchNorm's statistics."""

    def __init__(self, model: nn.Module, data: Split, support: Support, settings: Settings) -> None:
        self.data = replace(data, x=data.x.cpu(), y=data.y.cpu())
        self.support, self.settings = support, settings
        self.values = support.gather(dict(model.named_parameters()))
        self.gradient, self.velocity, self.noise = (torch.zeros_like(self.values) for _ in range(3))
        self.counters = [value for name, value in model.named_buffers() if name.endswith("batches_tracked")]
        sizes = [len(batch) for batch in self._batches(torch.arange(len(data)))]
        self.live = np.zeros(math.ceil(max(sizes) / OCTET) * OCTET, np.float32)
        self.images = Maps(len(self.live) // OCTET, *data.x.shape[1:3])

        def unit(name: str, source: Maps) -> Convolution:
            return Convolution(model, name, support, self.values.numpy(), self.gradient.numpy(), source)

        self.stem = unit("stem", self.images)
        self.blocks: list[tuple[Convolution, Convolution, Convolution | None]] = []
        maps = self.stem.output
        # For each size of map, the gradients between the blocks and inside one.
        self.deltas = {maps.side: (maps.like(), maps.like())}
        for index in range(len(list(model.get_submodule("blocks").children()))):
            first = unit(f"blocks.{index}.first", maps)
            shortcut = None if first.output.side == maps.side else unit(f"blocks.{index}.shortcut", maps)
            second = unit(f"blocks.{index}.second", first.output)
            self.blocks.append((first, second, shortcut))
            maps = second.output
            if shortcut:
                self.deltas[maps.side] = maps.like(), maps.like()
        self.features, self.image_delta = maps, self.images.like()
        self.head_positions = tuple(map(torch.from_numpy, support.rows_and_columns("head.weight")))
        self._warm_up()

    def _warm_up(self) -> None:
        """Compile or load the kernels, which would otherwise count as the first epoch's time."""
        before = [statistic.copy() for statistic in self.stem.running]
        self.live[0] = 1
        self.stem.forward(self.live, 1, training=True)
        self.stem.backward(self.live, self.deltas[self.images.side][0], self.image_delta)
        for statistic, kept in zip(self.stem.running, before, strict=True):
            statistic[:] = kept

    def _batches(self, order: Tensor) -> list[Tensor]:
        return batches_of(order, self.settings.batch_size, batch_norm=True)

    @torch.no_grad()
    def run_epoch(self, order: Tensor, lr: float, noise_seed: int) -> float:
        """One pass over the cases in `order`; returns the mean loss. The caller has seeded torch's noise."""
        carry, push, decay, noise, move = self.settings.update(lr, len(self.data))
        total, batches = 0.0, self._batches(order)
        for cases in batches:
            total += self.loss_and_gradient(*self.data.batch(cases)) * len(cases)
            self.velocity.mul_(carry).add_(self.gradient.add_(self.values, alpha=decay), alpha=push)
            if noise:
                self.velocity.add_(self.noise.normal_(), alpha=noise)
            self.values.add_(self.velocity, alpha=move)
        for counter in self.counters:
            counter += len(batches)
        return total / len(order)

    def loss_and_gradient(self, x: Tensor, y: Tensor) -> float:
        """The mean loss of a training batch. Its gradient is left in `gradient`."""
        pooled, (weight, bias) = self._pooled(x, training=True), self._head()
        logits = linear(pooled, weight, bias)
        errors = logits.softmax(dim=1)
        errors[torch.arange(len(y)), y] -= 1
        errors /= len(y)
        self.gradient[self.support.slices["head.weight"]] = (errors.T @ pooled)[self.head_positions]
        self.gradient[self.support.slices["head.bias"]] = errors.sum(dim=0)
        spread = _in_groups(errors @ weight / self.features.side**2)[..., None, None]
        active = torch.from_numpy(self.features.pixels[: len(spread)]).sign()
        torch.from_numpy(self.deltas[self.features.side][0].pixels[: len(spread)]).copy_(active.mul_(spread))
        for first, second, shortcut in reversed(self.blocks):
            (outer, inner), (before, _) = self.deltas[second.output.side], self.deltas[first.source.side]
            second.backward(self.live, outer, inner)
            if shortcut:
                shortcut.backward(self.live, outer, before)
            first.backward(
                self.live, inner, before, accumulate=True
            )  # without a shortcut, `before` is `outer`
        self.stem.backward(self.live, self.deltas[self.images.side][0], self.image_delta)
        return float(cross_entropy(logits, y))

    def _pooled(self, x: Tensor, training: bool) -> Tensor:
        grouped, batch = _in_groups(x), (self.live, len(x), training)
        self.live[:] = np.arange(len(self.live)) < len(x)
        torch.from_numpy(self.images.pixels[: len(grouped)]).copy_(grouped)
        maps = self.stem.forward(*batch)
        for first, second, shortcut in self.blocks:
            first.forward(*batch)
            maps = second.forward(*batch, shortcut.forward(*batch, rectify=False) if shortcut else maps)
        return torch.from_numpy(maps.pixels[: len(grouped)]).mean(dim=(3, 4)).flatten(0, 1)[: len(x)]

    def _head(self) -> tuple[Tensor, Tensor]:
        weight = self.values.new_zeros(self.support.shapes["head.weight"])
        weight[self.head_positions] = self.values[self.support.slices["head.weight"]]
        return weight, self.values[self.support.slices["head.bias"]]

    def mean_loss(self, data: Split) -> float:
        # One group at a time stays in the cache.
        pooled = torch.cat([self._pooled(x, training=False) for x in data.x.cpu().split(OCTET)])
        return float(cross_entropy(linear(pooled, *self._head()), data.y.cpu()))

    def get_state(self) -> tuple[Tensor, Tensor]:
        return self.values.clone(), self.velocity.clone()

    def set_state(self, values: Tensor, momenta: Tensor) -> None:
        self.values.copy_(values)
        self.velocity.copy_(momenta)


def _in_groups(cases: Tensor) -> Tensor:
    """In groups of eight, filled up with zeros."""
    if missing := -len(cases) % OCTET:
        cases = pad(cases, (0, 0) * (cases.ndim - 1) + (0, missing))
    return cases.unflatten(0, (-1, OCTET))
