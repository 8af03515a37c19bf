"""ResNet20 up to its pooled features, forwards and backwards, wired from the compiled convolutions."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ...common.active_weights import Support
from ..simd.vectors import LANES
from .convolution import NOTHING, Convolution, Source, unchanged, zero_sums
from .kernels import maps
from .kernels.maps import Blend, Upstream
from .products import Workspace
from .topology import Block, stem_and_blocks


def _rectified(unit: Convolution, skip: np.ndarray, space: Workspace) -> Source:
    """The input of a block, which is kept in memory, since its residual sum needs it again."""
    kept = space.zeros(len(unit.raw))
    delta = space.array("outer", len(unit.raw))
    upstream = Upstream(unchanged(kept, unit.channels), delta, True, unit.raw, unit.delta_sums)
    return Source(unit.side, unit.channels, Blend(unit.raw, skip, unit.terms, 0.0, kept), upstream)


class _Block:
    def __init__(
        self, unit: Callable[..., Convolution], block: Block, source: Source, space: Workspace
    ) -> None:
        self.first = first = unit(block.first, source=source)
        # Without a shortcut, the gradient of the output is also the start of the input's: they share memory.
        self.outer, self.inner = (space.array(kind, len(first.raw)) for kind in ("outer", "inner"))
        between = Blend(first.raw, NOTHING, first.terms, 0.0, NOTHING)
        upstream = Upstream(between, self.inner, False, first.raw, first.delta_sums)
        self.second = unit(block.second, source=Source(first.side, first.channels, between, upstream))
        self.shortcut, skip = None, source.blend.kept
        if block.shortcut:
            overwriting = source.upstream._replace(accumulate=False)
            kept = replace(source, blend=overwriting.inputs, upstream=overwriting)
            self.shortcut = unit(block.shortcut, source=kept)
            skip = self.shortcut.raw
        self.output = _rectified(self.second, skip, space)

    def forward(self, cases: int, training: bool) -> None:
        self.first.forward(cases, training)
        self.second.forward(cases, training)
        terms = self.second.terms
        if self.shortcut:
            self.shortcut.forward(cases, training)
            terms[1::3] = self.shortcut.terms[::3]
            terms[2::3] += self.shortcut.terms[2::3]
        else:
            terms[1::3] = 1

    def backward(self, cases: int) -> None:
        self.second.backward(cases, self.outer)
        if shortcut := self.shortcut:
            shortcut.delta_sums.totals[:] = 0
            maps.sum_products(shortcut.shape(cases), self.outer, shortcut.raw, shortcut.delta_sums)
            shortcut.backward(cases, self.outer)
        self.first.backward(cases, self.inner)


class ResNetPasses:
    """Reads the active `values` and writes their `gradient`, for batches of up to `most` images."""

    def __init__(
        self,
        model: nn.Module,
        support: Support,
        values: Tensor,
        gradient: Tensor,
        most: int,
        image: torch.Size,
    ) -> None:
        channels, side, _ = image
        self.live = np.zeros(most + -most % LANES, np.float32)
        groups, space = len(self.live) // LANES, Workspace(self.live)
        unit = functools.partial(
            Convolution, support=support, values=values.numpy(), gradient=gradient.numpy(), space=space
        )
        pixels = unchanged(space.zeros(len(self.live) * image.numel()), channels)
        self.images = torch.from_numpy(pixels.first).view(groups, side, channels, side, LANES)
        unused = Upstream(pixels, space.zeros(len(pixels.first)), False, pixels.first, zero_sums(channels))
        stem, blocks = stem_and_blocks(model)
        self.stem = unit(stem, source=Source(side, channels, pixels, unused))
        source = _rectified(self.stem, NOTHING, space)
        self.blocks = []
        for block in blocks:
            self.blocks.append(_Block(unit, block, source, space))
            source = self.blocks[-1].output
        self.features, self.ring = source, space.ring(1, source.side, source.channels)
        self.pooled = space.zeros(len(self.live) * source.channels)

    def forward(self, x: Tensor, training: bool) -> Tensor:
        """The pooled features, as example × channel."""
        cases = len(x)
        self.live[:] = np.arange(len(self.live)) < cases
        for group, images in zip(self.images, x.split(LANES), strict=False):
            group[..., : len(images)] = images.permute(2, 1, 3, 0)
        self.stem.forward(cases, training)
        for block in self.blocks:
            block.forward(cases, training)
        maps.pool(self.blocks[-1].second.shape(cases), self.features.blend, self.ring, self.pooled)
        return self._by_case().flatten(0, 1)[:cases].clone()

    def backward(self, pooled_delta: Tensor) -> None:
        cases, upstream = len(pooled_delta), self.features.upstream
        self.pooled[:] = upstream.sums.totals[:] = 0
        for group, delta in zip(self._by_case(), pooled_delta.split(LANES), strict=False):
            group[: len(delta)] = delta
        maps.unpool(self.blocks[-1].second.shape(cases), self.pooled, upstream)
        for block in reversed(self.blocks):
            block.backward(cases)
        self.stem.backward(cases, self.blocks[0].first.source.upstream.delta)

    def _by_case(self) -> Tensor:
        return torch.from_numpy(self.pooled).view(-1, self.features.channels, LANES).transpose(1, 2)
