"""A convolution that visits only its active weights, forwards and backwards, on a whole batch.

One weight is one multiply-add on a strip of neighbouring pixels. The channels that a strip reads are cut
into blocks that stay in the first cache, and `partial` carries its sums from one block to the next.
"""

from typing import NamedTuple

import numpy as np

from ...simd.compiling import bare_kernel
from ...simd.vectors import (
    LANES,
    REGISTERS,
    add_dot,
    fma,
    item,
    lane_sum,
    load,
    load_runs,
    prefetch,
    splat,
    store,
)
from .maps import (
    STRIP,
    Blend,
    Ring,
    Shape,
    Sums,
    Upstream,
    add_sums,
    close_group,
    fill_ring,
    pass_back,
    place,
    prefetch_blend,
    prefetch_upstream,
    read_inputs,
)

BACK_STRIP = REGISTERS // 4 * LANES  # going back, two strips are in registers at once
DEPTH = 3


class Taps(NamedTuple):
    """The active weights in segments: by phase (going back, at a stride of 2), block, and channel written."""

    reach: int  # 1 for a 3 × 3 filter, and 0 for a 1 × 1
    blocks: int
    starts: np.ndarray
    order: np.ndarray  # where each is among the convolution's weights
    offsets: np.ndarray  # of its pixels in the ring, for each of the ring's turns
    weights: np.ndarray  # room for them in this order


@bare_kernel
def forward(
    shape: Shape,
    taps: Taps,
    weights: np.ndarray,
    inputs: Blend,
    ring: Ring,
    partial: np.ndarray,
    raw: np.ndarray,
    sums: Sums,
) -> None:
    """Fill `raw`, and add each channel's sum and sum of squares to `sums`."""
    groups, side, channels, sources, stride = shape
    for index in range(len(weights)):
        taps.weights[index] = weights[taps.order[index]]
    for group in range(groups):
        for row in range(side):
            last = row * stride + taps.reach
            fresh = range(max(last - 2 * taps.reach, last + 1 - stride if row else -1), last + 1)
            fill_ring(ring, inputs, side * stride, sources, group, fresh)
            turn = row * stride % DEPTH * len(weights)
            next_inputs = place(
                side * stride, sources, group, fresh.start + stride if row else last + 1, 0, 0
            )
            next_raw = place(side, channels, group, row + 1, 0, 0)
            for column in range(0, side, STRIP // LANES):
                corner = column * stride * LANES
                for block in range(taps.blocks):
                    for channel in range(channels):
                        segment = block * channels + channel
                        weights_here = range(item(taps.starts, segment), item(taps.starts, segment + 1))
                        total = load(partial, channel * STRIP, STRIP) if block else splat(0.0, STRIP)
                        if stride == 1:
                            for index in weights_here:
                                pixels = load(ring.rows, corner + item(taps.offsets, turn + index), STRIP)
                                total = fma(item(taps.weights, index), pixels, total)
                        else:
                            for index in weights_here:
                                at = corner + item(taps.offsets, turn + index)
                                pixels = load_runs(ring.rows, at, 2 * LANES, LANES, STRIP)
                                total = fma(item(taps.weights, index), pixels, total)
                        ahead = column * channels * LANES + channel * STRIP
                        if block == 0:
                            prefetch_blend(inputs, next_inputs + ahead, STRIP)
                        if block < taps.blocks - 1:
                            store(partial, channel * STRIP, total)
                        else:
                            prefetch(raw, next_raw + ahead, STRIP)
                            store(raw, place(side, channels, group, row, channel, column), total)
                            add_sums(sums, channel, total, total, STRIP)
        close_group(sums)


@bare_kernel
def backward(
    shape: Shape,
    taps: Taps,
    weights: np.ndarray,
    deltas: Blend,
    ring: Ring,
    partial: np.ndarray,
    upstream: Upstream,
    lanes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """The weights' `gradient` and that of the inputs, from one reading of each strip of `deltas`.

    A phase is the parity of the input pixels that a weight touches at a stride of 2. A 1 × 1 shortcut has
    only the first, so only there is anything to accumulate on. `lanes` is all zeros.
    """
    groups, side, channels, sources, stride = shape
    step, phases = stride * LANES, stride * stride if taps.reach else 1
    for index in range(len(weights)):
        taps.weights[index] = weights[taps.order[index]]
    for group in range(groups):
        for row in range(side):
            fill_ring(ring, deltas, side, channels, group, range(row + 1 if row else -1, row + 2))
            turn, ahead = row % DEPTH * len(weights), 0
            next_deltas = place(side, channels, group, row + 2, 0, 0)
            next_inputs = place(side * stride, sources, group, (row + 1) * stride, 0, 0)
            for column in range(0, side, BACK_STRIP // LANES):
                for phase in range(phases):
                    top, left = row * stride + phase // stride, column * stride + phase % stride
                    for block in range(taps.blocks):
                        for channel in range(sources):
                            at = place(side * stride, sources, group, top, channel, left)
                            pixels = read_inputs(upstream, at, step, channel, BACK_STRIP)
                            total = splat(0.0, BACK_STRIP)
                            if block:
                                total = load(partial, channel * BACK_STRIP, BACK_STRIP)
                            segment = (phase * taps.blocks + block) * sources + channel
                            for index in range(item(taps.starts, segment), item(taps.starts, segment + 1)):
                                offset = column * LANES + item(taps.offsets, turn + index)
                                strip = load(ring.rows, offset, BACK_STRIP)
                                total = fma(item(taps.weights, index), strip, total)
                                add_dot(lanes, index * LANES, strip, pixels)
                            if block < taps.blocks - 1:
                                store(partial, channel * BACK_STRIP, total)
                            else:
                                prefetch_blend(deltas, next_deltas + ahead // stride, BACK_STRIP)
                                prefetch_upstream(upstream, next_inputs + ahead, BACK_STRIP)
                                if upstream.accumulate and phase == 0:
                                    total = total + load_runs(upstream.delta, at, step, LANES, BACK_STRIP)
                                pass_back(upstream, at, step, channel, pixels, total, BACK_STRIP)
                                ahead += BACK_STRIP
        close_group(upstream.sums)
    for index in range(len(weights)):
        gradient[taps.order[index]] = lane_sum(load(lanes, index * LANES, LANES))
        store(lanes, index * LANES, splat(0.0, LANES))
