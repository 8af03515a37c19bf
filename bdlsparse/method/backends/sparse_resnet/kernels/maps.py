"""How feature maps enter and leave a convolution in training, whichever way it multiplies.

Maps are laid out group × row × channel × column × image, where a group is the LANES images of one register.
A batch's maps are far larger than the cache, so BatchNorm, ReLU and the residual sum get no pass of their
own. They happen to a row as it is read into a `Ring`, and their sums are taken as results are written.
"""

from typing import Any, NamedTuple

import numpy as np

from ...simd.compiling import bare_kernel, helper
from ...simd.vectors import (
    LANES,
    add_dot,
    fma,
    item,
    lane_sum,
    load,
    load_runs,
    maximum,
    prefetch,
    splat,
    store,
    store_runs,
    where_positive,
)

QUAD, STRIP = 4 * LANES, 8 * LANES  # neighbouring pixels


class Shape(NamedTuple):
    groups: int
    side: int  # of the output
    channels: int
    inputs: int
    stride: int


class Blend(NamedTuple):
    """The maps max(a `first` + b `second` + c, `floor`), with a, b and c for each channel in `terms`.

    Forwards that is BatchNorm, the residual sum and the ReLU; backwards it is BatchNorm's gradient.
    """

    first: np.ndarray
    second: np.ndarray  # may be empty
    terms: np.ndarray
    floor: float
    kept: np.ndarray  # unless empty, it receives the result


class Ring(NamedTuple):
    """The last `depth` rows of a blend, with a border of zeros. Row r is at (r + 1) % depth."""

    rows: np.ndarray
    depth: int
    live: np.ndarray  # 1 for each image, and 0 for the lanes that a short batch leaves over


class Sums(NamedTuple):
    """Two sums for each channel. `lanes` gathers one group's; a whole batch in float32 would lose digits."""

    lanes: np.ndarray
    totals: np.ndarray


class Upstream(NamedTuple):
    """Where a convolution's backward pass finds its inputs, and leaves the gradient before their ReLU."""

    inputs: Blend  # without a second term
    delta: np.ndarray
    accumulate: bool  # whether `delta` already holds the gradient by way of the block's shortcut
    raw: np.ndarray  # what the inputs' BatchNorm was given
    sums: Sums  # of delta, and of delta × raw


@helper
def place(side: int, channels: int, group: int, row: int, channel: int, column: int) -> int:
    return (((group * side + row) * channels + channel) * side + column) * LANES


@helper
def ring_place(ring: Ring, side: int, channels: int, row: int) -> int:
    """Where a row starts, at the left border of its first channel."""
    return (row + 1) % ring.depth * channels * (side + 2) * LANES


@helper
def fill_ring(ring: Ring, blend: Blend, side: int, channels: int, group: int, rows: range) -> None:
    live, floor = load_runs(ring.live, group * LANES, 0, LANES, QUAD), splat(blend.floor, QUAD)
    for row in rows:
        start = ring_place(ring, side, channels, row) + LANES
        for channel in range(channels):
            source = place(side, channels, group, row, channel, 0)
            target = start + channel * (side + 2) * LANES
            a, b = item(blend.terms, 3 * channel), item(blend.terms, 3 * channel + 1)
            c = splat(item(blend.terms, 3 * channel + 2), QUAD)
            for column in range(0, side * LANES, QUAD):
                value = splat(0.0, QUAD)
                if 0 <= row < side:
                    value = fma(a, load(blend.first, source + column, QUAD), c)
                    if len(blend.second):
                        value = fma(b, load(blend.second, source + column, QUAD), value)
                    value = maximum(value, floor) * live
                    if len(blend.kept):
                        store(blend.kept, source + column, value)
                store(ring.rows, target + column, value)


@helper
def prefetch_blend(blend: Blend, at: int, width: Any) -> None:
    prefetch(blend.first, at, width)
    if len(blend.second):
        prefetch(blend.second, at, width)
    if len(blend.kept):
        prefetch(blend.kept, at, width)


@helper
def prefetch_upstream(upstream: Upstream, at: int, width: Any) -> None:
    prefetch(upstream.raw, at, width)
    prefetch(upstream.delta, at, width)
    if upstream.accumulate:  # only then are the inputs other maps than `raw`
        prefetch(upstream.inputs.first, at, width)


@helper
def add_sums(sums: Sums, channel: int, values: Any, factors: Any, width: Any) -> None:
    add_dot(sums.lanes, 2 * channel * LANES, values, splat(1.0, width))
    add_dot(sums.lanes, (2 * channel + 1) * LANES, values, factors)


@helper
def close_group(sums: Sums) -> None:
    for index in range(len(sums.totals)):
        sums.totals[index] += lane_sum(load(sums.lanes, index * LANES, LANES))
        store(sums.lanes, index * LANES, splat(0.0, LANES))


@helper
def read_inputs(upstream: Upstream, at: int, step: int, channel: int, width: Any) -> Any:
    """Pixels that are `step` apart. Idle lanes are not zero here, but only ever meet zeros."""
    blend = upstream.inputs
    shift = splat(item(blend.terms, 3 * channel + 2), width)
    value = fma(item(blend.terms, 3 * channel), load_runs(blend.first, at, step, LANES, width), shift)
    return maximum(value, splat(blend.floor, width))


@helper
def pass_back(
    upstream: Upstream, at: int, step: int, channel: int, pixels: Any, delta: Any, width: Any
) -> None:
    """Take `delta`, the gradient for `pixels`, through their ReLU."""
    delta = where_positive(pixels, delta)
    store_runs(upstream.delta, at, step, LANES, delta)
    add_sums(upstream.sums, channel, delta, load_runs(upstream.raw, at, step, LANES, width), width)


@bare_kernel
def sum_products(shape: Shape, delta: np.ndarray, raw: np.ndarray, sums: Sums) -> None:
    """What `pass_back` sums, for a BatchNorm whose gradient comes from elsewhere."""
    groups, side, channels, _, _ = shape
    for group in range(groups):
        for row in range(side):
            for channel in range(channels):
                for column in range(0, side, 4):
                    at = place(side, channels, group, row, channel, column)
                    add_sums(sums, channel, load(delta, at, QUAD), load(raw, at, QUAD), QUAD)
        close_group(sums)


@bare_kernel
def pool(shape: Shape, blend: Blend, ring: Ring, pooled: np.ndarray) -> None:
    """Each map's mean, laid out group × channel × image."""
    groups, side, channels, _, _ = shape
    pooled[:] = 0
    for group in range(groups):
        for row in range(side):
            fill_ring(ring, blend, side, channels, group, range(row, row + 1))
            for channel in range(channels):
                start = ring_place(ring, side, channels, row) + (channel * (side + 2) + 1) * LANES
                for column in range(0, side * LANES, QUAD):
                    pixels = load(ring.rows, start + column, QUAD)
                    add_dot(pooled, (group * channels + channel) * LANES, pixels, splat(1 / side**2, QUAD))


@bare_kernel
def unpool(shape: Shape, pooled_delta: np.ndarray, upstream: Upstream) -> None:
    """The backward pass of `pool`."""
    groups, side, channels, _, _ = shape
    for group in range(groups):
        for row in range(side):
            for channel in range(channels):
                delta = load_runs(pooled_delta, (group * channels + channel) * LANES, 0, LANES, QUAD)
                for column in range(0, side, 4):
                    at = place(side, channels, group, row, channel, column)
                    pixels = read_inputs(upstream, at, LANES, channel, QUAD)
                    pass_back(upstream, at, LANES, channel, pixels, delta * splat(1 / side**2, QUAD), QUAD)
        close_group(upstream.sums)
