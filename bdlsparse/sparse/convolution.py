"""One convolution of ResNet20 with its BatchNorm, laid out for the training kernels."""

from typing import Any

import numpy as np
from torch import nn

from ..kernels import resnet_training
from ..kernels.simd import OCTET
from ..kernels.tiles import aligned_zeros
from ..support import Support

_NOTHING = np.zeros(0, np.float32)


class Maps:
    """The feature maps of a batch: `flat` for the kernels, and `pixels` to see them without the borders."""

    def __init__(self, groups: int, channels: int, side: int) -> None:
        self.groups, self.channels, self.side = groups, channels, side
        # Past the left border, rows then start on a cache line.
        self.flat = aligned_zeros((groups * channels * (side + 2) ** 2 + 1) * OCTET)[OCTET:]
        bordered = self.flat.reshape(groups, side + 2, channels, side + 2, OCTET)
        self.pixels = bordered[:, 1:-1, :, 1:-1].transpose(
            0, 4, 2, 1, 3
        )  # group, image, channel, row, column

    def like(self) -> "Maps":
        return Maps(self.groups, self.channels, self.side)

    def offsets(self, channel: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        return (((row * self.channels + channel) * (self.side + 2) + column) * OCTET).astype(np.uint32)


class Convolution:
    """Reads `source` and writes `output`. Its parameters and their gradients are views of two vectors."""

    def __init__(
        self,
        model: nn.Module,
        name: str,
        support: Support,
        values: np.ndarray,
        gradient: np.ndarray,
        source: Maps,
    ) -> None:
        unit: Any = model.get_submodule(name)
        self.batch_norm, self.source = unit.norm, source
        self.running = unit.norm.running_mean.numpy(), unit.norm.running_var.numpy()
        channels, stride = unit.conv.out_channels, unit.conv.stride[0]
        self.output = Maps(source.groups, channels, source.side // stride)
        self.raw, self.scratch = self.output.like(), Maps(1, channels, self.output.side)
        self.shape = np.array([0, self.output.side, channels, source.channels, stride])
        self.moments, self.norm = np.zeros(2 * channels), np.zeros(2 * channels, np.float32)
        places = [support.slices[f"{name}.{part}"] for part in ("conv.weight", "norm.weight", "norm.bias")]
        self.weights, self.gains, self.biases = (values[place] for place in places)
        self.weight_gradient, *self.norm_gradients = (gradient[place] for place in places)

        outputs, taps = support.rows_and_columns(f"{name}.conv.weight")
        inputs, row, column = np.unravel_index(taps, unit.conv.weight.shape[1:])
        row, column = (tap - unit.conv.padding[0] for tap in (row, column))  # from the kernel's centre
        self.by_output = (
            np.searchsorted(outputs, np.arange(channels + 1)),
            source.offsets(inputs, row + 1, column + 1),
        )
        segments = (row % stride * stride + column % stride) * source.channels + inputs
        order = np.argsort(segments, kind="stable")
        self.by_input = (
            np.searchsorted(segments[order], np.arange(stride**2 * source.channels + 1)),
            self.scratch.offsets(outputs, 1 - row // stride, 1 - column // stride)[order],
            order,
        )
        self.lanes = aligned_zeros(len(order) * OCTET)

    def forward(
        self, live: np.ndarray, cases: int, training: bool, residual: Maps | None = None, rectify: bool = True
    ) -> Maps:
        self.shape[0] = -(-cases // OCTET)
        resnet_training.convolve(
            self.shape, *self.by_output, self.weights, self.source.flat, self.raw.flat, self.moments
        )
        if training:
            count = cases * self.output.side**2
            resnet_training.track(self.moments, count, self.batch_norm.momentum, *self.running)
        else:
            self.moments[::2], self.moments[1::2] = self.running
        resnet_training.normalise(
            self.shape,
            self.moments,
            self.batch_norm.eps,
            self.gains,
            self.biases,
            self.raw.flat,
            residual.flat if residual else _NOTHING,
            rectify,
            live,
            self.output.flat,
            self.norm,
        )
        return self.output

    def backward(self, live: np.ndarray, delta: Maps, source_delta: Maps, accumulate: bool = False) -> None:
        """From the gradient before this unit's ReLU to the one before its source's."""
        resnet_training.norm_gradient(self.shape, self.norm, self.raw.flat, delta.flat, *self.norm_gradients)
        resnet_training.backpropagate(
            self.shape,
            *self.by_input,
            self.weights,
            self.norm,
            self.gains,
            *self.norm_gradients,
            live,
            self.raw.flat,
            delta.flat,
            self.source.flat,
            source_delta.flat,
            accumulate,
            self.scratch.flat,
            self.lanes,
            self.weight_gradient,
        )
