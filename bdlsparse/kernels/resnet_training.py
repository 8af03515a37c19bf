"""A sparse convolution with BatchNorm, forwards and backwards, on a whole batch.

Activations are laid out group × row × channel × column × image, where a group is eight images, with a
border of zeros around each. `shape` is the number of groups and then the output's side and channels, the
input's channels and the stride. `live` is 1 for each image, and 0 for the lanes that a short batch leaves
over, which stay zero throughout. `norm` carries each channel's mean and 1 / deviation to the backward pass.
"""

import numpy as np

from .compiling import helper, kernel
from .simd import (
    HALF_TILE,
    OCTET,
    TILE,
    add_dot,
    fma,
    item,
    lane_sum,
    load,
    load_octets,
    prefetch,
    splat,
    store,
    store_octets,
    where_positive,
)
from .tiles import relu


@helper
def place(side: int, channels: int, group: int, row: int, channel: int, column: int) -> int:
    return (((group * (side + 2) + row + 1) * channels + channel) * (side + 2) + column + 1) * OCTET


@kernel
def convolve(
    shape: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    source: np.ndarray,
    raw: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Fill `raw`, and `moments` with each channel's sum and sum of squares."""
    groups, side, channels, inputs, stride = shape
    lanes, ones = np.zeros(2 * channels * OCTET, np.float32), splat(1.0, TILE)
    moments[:] = 0
    for group in range(groups):
        for row in range(side):
            for column in range(0, side, OCTET):
                corner = place(side * stride, inputs, group, row * stride - 1, 0, column * stride - 1)
                for channel in range(channels):
                    prefetch(raw, place(side, channels, group, row + 1, channel, column), TILE)
                    if stride == 1:
                        prefetch(source, place(side, inputs, group, row + 2, channel, column), TILE)
                    total = splat(0.0, TILE)
                    own = range(item(starts, channel), item(starts, channel + 1))
                    if stride == 1:
                        for index in own:
                            pixels = load(source, corner + item(offsets, index), TILE)
                            total = fma(item(weights, index), pixels, total)
                    else:
                        for index in own:
                            pixels = load_octets(source, corner + item(offsets, index), 2 * OCTET, TILE)
                            total = fma(item(weights, index), pixels, total)
                    store(raw, place(side, channels, group, row, channel, column), total)
                    add_dot(lanes, 2 * channel * OCTET, total, ones)
                    add_dot(lanes, (2 * channel + 1) * OCTET, total, total)
        _empty_lanes(lanes, moments)


@helper
def _empty_lanes(lanes: np.ndarray, sums: np.ndarray) -> None:
    """Move partial sums to `sums`, which is float64 where a whole batch in float32 would lose digits."""
    for index in range(len(sums)):
        sums[index] += lane_sum(load(lanes, index * OCTET, OCTET))
        store(lanes, index * OCTET, splat(0.0, OCTET))


@kernel
def track(moments: np.ndarray, count: int, momentum: float, means: np.ndarray, variances: np.ndarray) -> None:
    """Turn sums of `count` values into means and variances, and move the running ones towards them."""
    for channel in range(len(means)):
        mean = moments[2 * channel] / count
        variance = moments[2 * channel + 1] / count - mean * mean
        variance = 0.0 if variance < 0 else variance
        moments[2 * channel], moments[2 * channel + 1] = mean, variance
        means[channel] += momentum * (mean - means[channel])
        variances[channel] += momentum * (variance * count / (count - 1) - variances[channel])


@kernel
def normalise(
    shape: np.ndarray,
    moments: np.ndarray,
    eps: float,
    gains: np.ndarray,
    biases: np.ndarray,
    raw: np.ndarray,
    residual: np.ndarray,
    rectify: bool,
    live: np.ndarray,
    target: np.ndarray,
    norm: np.ndarray,
) -> None:
    """BatchNorm with the means and variances in `moments`, plus `residual` unless that is empty."""
    groups, side, channels, _, _ = shape
    for channel in range(channels):
        norm[2 * channel] = moments[2 * channel]
        norm[2 * channel + 1] = 1 / np.sqrt(moments[2 * channel + 1] + eps)
    for group in range(groups):
        for row in range(side):
            for channel in range(channels):
                mean, scale = splat(norm[2 * channel], TILE), gains[channel] * norm[2 * channel + 1]
                for column in range(0, side, OCTET):
                    at = place(side, channels, group, row, channel, column)
                    value = fma(scale, load(raw, at, TILE) - mean, splat(biases[channel], TILE))
                    if len(residual):
                        value = value + load(residual, at, TILE)
                    value = value * load_octets(live, group * OCTET, 0, TILE)
                    store(target, at, relu(value) if rectify else value)


@kernel
def norm_gradient(
    shape: np.ndarray,
    norm: np.ndarray,
    raw: np.ndarray,
    delta: np.ndarray,
    gain_gradient: np.ndarray,
    bias_gradient: np.ndarray,
) -> None:
    """`delta` is the loss's gradient for what BatchNorm put out."""
    groups, side, channels, _, _ = shape
    lanes, sums = np.zeros(2 * channels * OCTET, np.float32), np.zeros(2 * channels)
    for group in range(groups):
        for row in range(side):
            for channel in range(channels):
                mean = splat(norm[2 * channel], TILE)
                for column in range(0, side, OCTET):
                    at = place(side, channels, group, row, channel, column)
                    pixels = load(delta, at, TILE)
                    add_dot(lanes, 2 * channel * OCTET, pixels, splat(1.0, TILE))
                    add_dot(lanes, (2 * channel + 1) * OCTET, pixels, load(raw, at, TILE) - mean)
        _empty_lanes(lanes, sums)
    for channel in range(channels):
        bias_gradient[channel] = sums[2 * channel]
        gain_gradient[channel] = sums[2 * channel + 1] * norm[2 * channel + 1]


@kernel
def backpropagate(
    shape: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    norm: np.ndarray,
    gains: np.ndarray,
    gain_gradient: np.ndarray,
    bias_gradient: np.ndarray,
    live: np.ndarray,
    raw: np.ndarray,
    delta: np.ndarray,
    source: np.ndarray,
    source_delta: np.ndarray,
    accumulate: bool,
    scratch: np.ndarray,
    lanes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """The weights' `gradient`, and that of the inputs before their ReLU, in one pass over the weights.

    Here the weights are taken in `order`: by phase, which is the parity of the input pixels that they
    touch at a stride of 2, and then by input channel. `scratch` holds one group.
    """
    groups, side, channels, inputs, stride = shape
    count = live[: groups * OCTET].sum() * np.float32(side * side)
    ordered = weights[order]
    for group in range(groups):
        for row in range(side):
            for channel in range(channels):
                mean, inverse = splat(norm[2 * channel], TILE), norm[2 * channel + 1]
                scale = gains[channel] * inverse
                slope = -scale * inverse * gain_gradient[channel] / count
                shift = splat(-scale * bias_gradient[channel] / count, TILE)
                for column in range(0, side, OCTET):
                    at = place(side, channels, group, row, channel, column)
                    value = fma(scale, load(delta, at, TILE), fma(slope, load(raw, at, TILE) - mean, shift))
                    value = value * load_octets(live, group * OCTET, 0, TILE)
                    store(scratch, place(side, channels, 0, row, channel, column), value)
        for row in range(side):
            for column in range(0, side, HALF_TILE // OCTET):
                corner = place(side, channels, 0, row - 1, 0, column - 1)
                for phase in range(stride * stride):
                    top, left = row * stride + phase // stride, column * stride + phase % stride
                    for channel in range(inputs):
                        at, own = place(side * stride, inputs, group, top, channel, left), phase * inputs
                        pixels = load_octets(source, at, stride * OCTET, HALF_TILE)
                        total = splat(0.0, HALF_TILE)
                        for index in range(item(starts, own + channel), item(starts, own + channel + 1)):
                            deltas = load(scratch, corner + item(offsets, index), HALF_TILE)
                            total = fma(item(ordered, index), deltas, total)
                            add_dot(lanes, index * OCTET, deltas, pixels)
                        if accumulate:
                            total = total + load_octets(source_delta, at, stride * OCTET, HALF_TILE)
                        store_octets(source_delta, at, stride * OCTET, where_positive(pixels, total))
    sums = np.zeros(len(order), np.float32)
    _empty_lanes(lanes, sums)
    for index in range(len(order)):
        gradient[order[index]] = sums[index]
