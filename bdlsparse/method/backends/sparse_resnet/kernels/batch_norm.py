"""BatchNorm's arithmetic for each channel: from the sums over a batch to the terms of a `Blend`."""

from typing import NamedTuple

import numpy as np

from ...simd.compiling import bare_kernel


class Norm(NamedTuple):
    gains: np.ndarray
    biases: np.ndarray
    running_means: np.ndarray
    running_variances: np.ndarray
    momentum: float
    eps: float
    means: np.ndarray  # the batch's, which the backward pass needs
    inverse_deviations: np.ndarray


@bare_kernel
def forward_terms(norm: Norm, sums: np.ndarray, count: int, training: bool, terms: np.ndarray) -> None:
    """`sums` are those of `count` values and of their squares. Training also moves the running statistics."""
    for channel in range(len(norm.gains)):
        mean, variance = norm.running_means[channel], norm.running_variances[channel]
        if training:
            mean = sums[2 * channel] / count
            variance = sums[2 * channel + 1] / count - mean * mean
            variance = 0.0 if variance < 0 else variance
            unbiased = variance * count / (count - 1)
            norm.running_means[channel] += norm.momentum * (mean - norm.running_means[channel])
            norm.running_variances[channel] += norm.momentum * (unbiased - norm.running_variances[channel])
        inverse = 1 / np.sqrt(variance + norm.eps)
        norm.means[channel], norm.inverse_deviations[channel] = mean, inverse
        terms[3 * channel] = norm.gains[channel] * inverse
        terms[3 * channel + 2] = norm.biases[channel] - norm.gains[channel] * inverse * mean


@bare_kernel
def backward_terms(
    norm: Norm,
    sums: np.ndarray,
    count: int,
    gain_gradient: np.ndarray,
    bias_gradient: np.ndarray,
    terms: np.ndarray,
) -> None:
    """`sums` are those of the output's gradient, and of it times the input. `terms` blend the same two."""
    for channel in range(len(norm.gains)):
        mean, inverse = norm.means[channel], norm.inverse_deviations[channel]
        bias_gradient[channel] = sums[2 * channel]
        gain_gradient[channel] = (sums[2 * channel + 1] - mean * sums[2 * channel]) * inverse
        scale = norm.gains[channel] * inverse
        slope = -scale * inverse * gain_gradient[channel] / count
        terms[3 * channel], terms[3 * channel + 1] = scale, slope
        terms[3 * channel + 2] = -scale * bias_gradient[channel] / count - slope * mean
