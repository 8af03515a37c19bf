"""One convolution of ResNet20 with its BatchNorm, and the maps that pass between two of them."""

from dataclasses import dataclass

import numpy as np

from ...common.active_weights import Support
from ..simd.tiles import aligned_zeros
from ..simd.vectors import LANES
from .kernels import batch_norm
from .kernels.maps import Blend, Shape, Sums, Upstream
from .products import Workspace, choose_product
from .topology import Unit

NOTHING = np.zeros(0, np.float32)


def zero_sums(channels: int) -> Sums:
    return Sums(aligned_zeros(2 * channels * LANES), np.zeros(2 * channels))


def unchanged(maps: np.ndarray, channels: int) -> Blend:
    return Blend(maps, NOTHING, np.tile(np.array([1, 0, 0], np.float32), channels), -np.inf, NOTHING)


@dataclass(frozen=True)
class Source:
    """What a convolution reads: how the forward pass makes it, and what the backward pass does with it."""

    side: int
    channels: int
    blend: Blend
    upstream: Upstream


class Convolution:
    """Convolves `source` into `raw`. Its parameters and their gradients are views of two vectors.

    It leaves BatchNorm to the reader of `raw`, as `terms`. That reader's backward pass fills `delta_sums`.
    """

    def __init__(
        self,
        unit: Unit,
        support: Support,
        values: np.ndarray,
        gradient: np.ndarray,
        source: Source,
        space: Workspace,
    ) -> None:
        self.source, self.channels, stride = source, unit.conv.out_channels, unit.conv.stride[0]
        self.side = source.side // stride
        self.sizes = self.side, self.channels, source.channels, stride
        self.raw = space.zeros(len(space.live) * self.channels * self.side**2)
        places = [
            support.slices[f"{unit.name}.{part}"] for part in ("conv.weight", "norm.weight", "norm.bias")
        ]
        self.weights, gains, biases = (values[place] for place in places)
        self.weight_gradient, *self.norm_gradients = (gradient[place] for place in places)
        running = unit.norm.running_mean.numpy(), unit.norm.running_var.numpy()
        self.norm = batch_norm.Norm(
            gains, biases, *running, unit.norm.momentum, unit.norm.eps, *np.zeros((2, self.channels))
        )
        self.terms, self.delta_terms = np.zeros((2, 3 * self.channels), np.float32)
        self.raw_sums, self.delta_sums = zero_sums(self.channels), zero_sums(self.channels)
        outputs, taps = support.rows_and_columns(f"{unit.name}.conv.weight")
        positions = outputs * unit.conv.weight[0].numel() + taps
        self.product = choose_product(unit.conv, self.shape(0), positions, space)

    def shape(self, cases: int) -> Shape:
        return Shape(-(-cases // LANES), *self.sizes)

    def forward(self, cases: int, training: bool) -> None:
        self.raw_sums.totals[:] = 0
        self.product.forward(self.shape(cases), self.weights, self.source.blend, self.raw, self.raw_sums)
        batch_norm.forward_terms(self.norm, self.raw_sums.totals, cases * self.side**2, training, self.terms)

    def backward(self, cases: int, delta: np.ndarray) -> None:
        """`delta` is the loss's gradient for what BatchNorm put out."""
        count, upstream = cases * self.side**2, self.source.upstream
        batch_norm.backward_terms(
            self.norm, self.delta_sums.totals, count, *self.norm_gradients, self.delta_terms
        )
        upstream.sums.totals[:] = 0
        deltas = Blend(delta, self.raw, self.delta_terms, -np.inf, NOTHING)
        self.product.backward(self.shape(cases), self.weights, deltas, upstream, self.weight_gradient)
