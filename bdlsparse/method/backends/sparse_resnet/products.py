"""The two ways in which a convolution of ResNet20 multiplies in training, each laid out for its kernels."""

import math

import numpy as np
from torch import nn

from ..simd.tiles import LINE, aligned_zeros
from ..simd.vectors import LANES
from .kernels import direct, winograd
from .kernels.direct import Taps
from .kernels.maps import Blend, Ring, Shape, Sums, Upstream

# From this share of active weights on, Winograd's dense product is the faster.
WINOGRAD_DENSITY = 0.35
BLOCK_CHANNELS = 192 // LANES  # what their strips read, 23 kB, stays in the first cache
SHORTEST_USEFUL_SEGMENT = 8  # below it, carrying sums between blocks costs more than the cache saves
SLAB = 2**24


class Workspace:
    """The scratch memory of a network. Its convolutions share it, which keeps it in the cache."""

    def __init__(self, live: np.ndarray) -> None:
        self.live, self._slab = live, aligned_zeros(0)
        self._arrays: dict[tuple[str | int, ...], np.ndarray] = {}

    def zeros(self, size: int) -> np.ndarray:
        """New memory. NumPy asks for huge pages only for large arrays, so it is cut from slabs."""
        if size > len(self._slab):
            self._slab = aligned_zeros(max(size, SLAB))
        array, self._slab = self._slab[:size], self._slab[size + -size % LINE + LINE :]
        return array

    def array(self, purpose: str, *shape: int) -> np.ndarray:
        """The same memory for the same arguments."""
        if (purpose, *shape) not in self._arrays:
            self._arrays[purpose, *shape] = self.zeros(math.prod(shape))
        return self._arrays[purpose, *shape]

    def ring(self, depth: int, side: int, channels: int) -> Ring:
        return Ring(self.array("ring", depth, channels, side + 2, LANES), depth, self.live)


class DirectProduct:
    """Its cost follows the number of active weights, whose flat `positions` it is given."""

    def __init__(self, conv: nn.Conv2d, shape: Shape, positions: np.ndarray, space: Workspace) -> None:
        _, side, channels, inputs, stride = shape
        outputs, sources, row, column = np.unravel_index(positions, conv.weight.shape)
        reach = conv.kernel_size[0] // 2
        row, column = row - reach, column - reach  # from the filter's centre
        self.rings = (
            space.ring(direct.DEPTH, side * stride, inputs),
            space.ring(direct.DEPTH, side, channels),
        )
        self.by_output = _taps(
            reach,
            _segments(outputs, channels, sources, inputs),
            (row + 1, sources, column + 1),
            (inputs, side * stride + 2),
        )
        phases = row % stride * stride + column % stride
        self.by_input = _taps(
            reach,
            _segments(sources, inputs, outputs, channels, phases, stride**2),
            (1 - row // stride, outputs, 1 - column // stride),
            (channels, side + 2),
        )
        self.partial = space.array("partial", max(channels, inputs), direct.STRIP)
        self.lanes = space.array("lanes", conv.weight.numel(), LANES)

    def forward(self, shape: Shape, weights: np.ndarray, inputs: Blend, raw: np.ndarray, sums: Sums) -> None:
        direct.forward(shape, self.by_output, weights, inputs, self.rings[0], self.partial, raw, sums)

    def backward(
        self, shape: Shape, weights: np.ndarray, deltas: Blend, upstream: Upstream, gradient: np.ndarray
    ) -> None:
        direct.backward(
            shape, self.by_input, weights, deltas, self.rings[1], self.partial, upstream, self.lanes, gradient
        )


def _segments(
    written: np.ndarray,
    writes: int,
    read: np.ndarray,
    reads: int,
    phase: np.ndarray | int = 0,
    phases: int = 1,
) -> tuple[np.ndarray, tuple[int, int, int]]:
    """Each weight's segment, and the numbers of phases, blocks and channels that the segments run over."""
    worthwhile = int(len(written) / (phases * writes * SHORTEST_USEFUL_SEGMENT))
    blocks = max(1, min(math.ceil(reads / BLOCK_CHANNELS), worthwhile))
    return (phase * blocks + read * blocks // reads) * writes + written, (phases, blocks, writes)


def _taps(
    reach: int,
    segmented: tuple[np.ndarray, tuple[int, int, int]],
    pixel: tuple[np.ndarray, np.ndarray, np.ndarray],
    row_shape: tuple[int, int],
) -> Taps:
    """`pixel` is the row, channel and column that each weight reads in the ring."""
    (segments, counts), (row, channel, column), depth = segmented, pixel, direct.DEPTH
    order = np.argsort(segments, kind="stable")
    starts = np.searchsorted(segments[order], np.arange(math.prod(counts) + 1))
    turned = (row + np.arange(depth)[:, None]) % depth
    offsets = np.ravel_multi_index((turned, channel, column), (depth, *row_shape))[:, order] * LANES
    return Taps(reach, counts[1], starts, order, offsets.ravel().astype(np.uint32), aligned_zeros(len(order)))


class WinogradProduct:
    """Its cost is the same in every mask."""

    def __init__(self, conv: nn.Conv2d, shape: Shape, positions: np.ndarray, space: Workspace) -> None:
        channels, points = shape.channels, winograd.POINTS
        size = channels * winograd.CHANNEL + LANES
        self.ring = space.ring(winograd.DEPTH, shape.side, channels)
        self.work = winograd.Work(
            space.array("spectra", points, size),
            space.array("products", points, size),
            space.array("scratch", winograd.DEPTH, winograd.LINE),
        )
        self.filters = space.array("filters", points, channels, channels)
        self.filter_gradient = space.array("filter gradient", points, channels, channels)
        self.transform = np.kron(winograd.G, winograd.G).astype(np.float32)
        output, source, tap = np.unravel_index(positions, (channels, channels, 9))
        self.dense = space.array("dense", 9, channels, channels)
        across, layout = winograd.ACROSS, (9, channels, channels)
        self.places = (
            np.ravel_multi_index((tap, source, output), layout),
            np.ravel_multi_index((8 - tap, output, source), layout),
        )
        self.gradient_places = np.ravel_multi_index(
            (8 - tap, output // 4, source // across, output % 4, source % across),
            (9, channels // 4, channels // across, 4, across),
        )

    def _filters(self, weights: np.ndarray, turned: int) -> np.ndarray:
        self.dense[:] = 0
        self.dense[self.places[turned]] = weights
        winograd.transform(self.transform, self.dense, self.filters)
        return self.filters

    def forward(self, shape: Shape, weights: np.ndarray, inputs: Blend, raw: np.ndarray, sums: Sums) -> None:
        winograd.forward(shape, self._filters(weights, 0), inputs, self.ring, self.work, raw, sums)

    def backward(
        self, shape: Shape, weights: np.ndarray, deltas: Blend, upstream: Upstream, gradient: np.ndarray
    ) -> None:
        filters = self._filters(weights, 1)
        winograd.backward(shape, filters, deltas, self.ring, self.work, upstream, self.filter_gradient)
        winograd.transform(self.transform.T, self.filter_gradient, self.dense)
        self.dense.take(self.gradient_places, out=gradient, mode="clip")


def choose_product(
    conv: nn.Conv2d, shape: Shape, positions: np.ndarray, space: Workspace
) -> DirectProduct | WinogradProduct:
    fits = conv.kernel_size == (3, 3) and shape.stride == 1 and shape.inputs == shape.channels
    is_dense = len(positions) >= WINOGRAD_DENSITY * conv.weight.numel()
    return (WinogradProduct if fits and is_dense else DirectProduct)(conv, shape, positions, space)
