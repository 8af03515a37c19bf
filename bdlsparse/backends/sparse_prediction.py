"""Predictions from the active weights alone."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.active_weights import Support
from ..data.split import check_finite
from ..posterior.chain import Chain
from .plain_torch import OVERFLOW_MESSAGE
from .simd.tiles import aligned_zeros, all_finite, gather_tile
from .simd.vectors import OCTET, TILE
from .sparse_mlp import prediction_kernels
from .sparse_mlp.recognition import Layer, useful_units
from .sparse_resnet.kernels import prediction as resnet_prediction

MAX_TILES_AT_ONCE = 4  # they reuse a group of samples while it is in the cache


def _rows(support: Support, layer: Layer) -> np.ndarray:
    """For each output unit: its first weight in a sample's values, one past its last, and its bias or -1."""
    outputs = support.shapes[layer.weight][0]
    units, _ = support.rows_and_columns(layer.weight)
    bounds = support.slices[layer.weight].start + np.searchsorted(units, np.arange(outputs + 1))
    biases = np.full(outputs, -1)
    if layer.bias is not None:
        kept, _ = support.rows_and_columns(layer.bias)
        biases[kept] = support.slices[layer.bias].start + np.arange(len(kept))
    return np.stack([bounds[:-1], bounds[1:], biases], axis=1)


class MLPPredictor:
    def __init__(self, chain: Chain, layers: Sequence[Layer]) -> None:
        self.samples = chain.values.contiguous().numpy()
        useful = useful_units(layers, chain.support)
        rows = [_rows(chain.support, layer)[units] for layer, units in zip(layers, useful, strict=True)]
        columns = np.zeros(chain.support.size, np.uint32)
        for index, layer in enumerate(layers):
            sources = chain.support.rows_and_columns(layer.weight)[1]
            if index > 0:
                # Rows of one length follow each other, so that the processor predicts where each loop ends.
                ranking = np.argsort(rows[index - 1][:, 1] - rows[index - 1][:, 0], kind="stable")
                rows[index - 1] = rows[index - 1][ranking]
                renumbered = np.zeros(len(useful[index - 1]), np.int64)
                renumbered[np.flatnonzero(useful[index - 1])[ranking]] = np.arange(len(ranking))
                sources = renumbered[sources]
            columns[chain.support.slices[layer.weight]] = sources * TILE
        widths = [len(own) for own in rows]
        self.network = np.stack([np.cumsum([0, *widths[:-1]]), widths], axis=1), np.concatenate(rows), columns
        self.classes, self.workspace_size = widths[-1], prediction_kernels.workspace_size(max(widths))
        # Samples in the lanes cost about three single-sample tiles for each case.
        self.few_cases = len(chain) // (3 * math.ceil(len(chain) / TILE))

    @cached_property
    def by_sample(self) -> tuple[np.ndarray, ...]:
        """The network again, for a few cases: its values in the order of use, with the samples innermost."""
        layers, rows, columns = self.network
        starts, ends, biases = rows.T
        has_bias = biases >= 0
        new_ends = np.cumsum(ends - starts + has_bias)
        new_starts = new_ends - (ends - starts)
        order = np.arange(new_ends.max(initial=0)) + np.repeat(starts - new_starts, ends - starts + has_bias)
        order[new_starts[has_bias] - 1] = biases[has_bias]
        samples = len(self.samples)
        stride = samples + -samples % OCTET  # so that no load straddles two cache lines
        lanes = aligned_zeros(len(order) * stride + TILE)
        lanes[:-TILE].reshape(-1, stride)[:, :samples] = self.samples[:, order].T
        new_rows = np.stack([new_starts, new_ends, np.where(has_bias, new_starts - 1, -1)], axis=1)
        return layers, new_rows, columns[order], lanes

    def add_tiles(self, tiles: np.ndarray, cases: int, work: np.ndarray, totals: np.ndarray) -> None:
        prediction_kernels.predict_tiles(*self.network, self.samples, tiles, work, totals)

    def add_cases(self, x: np.ndarray, share: float, totals: np.ndarray) -> None:
        prediction_kernels.predict_cases(*self.by_sample, len(self.samples), x, share, totals)


class ResNetPredictor:
    """For ResNet20 on 3 × 32 × 32 images."""

    few_cases = 0

    def __init__(self, chain: Chain) -> None:
        self.chain, self.samples = chain, chain.values.contiguous().numpy()
        head = Layer("head.weight", "head.bias")
        self.head_rows, self.columns = _rows(chain.support, head), np.zeros(chain.support.size, np.uint32)
        self.columns[chain.support.slices[head.weight]] = (
            chain.support.rows_and_columns(head.weight)[1] * TILE
        )
        self.classes, self.workspace_size = len(self.head_rows), 0
        steps: list[list[int]] = []
        rows: list[np.ndarray] = []
        norms: list[np.ndarray] = []

        def add(
            name: str, side: int, stride: int, source: int, target: int, residual: int, rectify: bool
        ) -> None:
            weight = f"{name}.conv.weight"
            self._place_columns(weight, side * stride)
            own_rows = _rows(chain.support, Layer(weight, None))
            steps.append(
                [sum(map(len, rows)), len(own_rows), side, stride, source, target, residual, rectify]
            )
            rows.append(own_rows)
            norms.append(self._scale_and_shift(f"{name}.norm"))

        # Each stage has two images' worth of its own, since borders stay zero only at one size.
        side = 32
        image, current, middle = self._reserve(3, side), self._reserve(16, side), self._reserve(16, side)
        add("stem", side, 1, image, current, -1, True)
        for block in (f"blocks.{index}" for index in range(9)):
            channels, inputs = chain.support.shapes[f"{block}.first.conv.weight"][:2]
            source, stride = current, channels // inputs
            if stride == 2:
                side //= 2
                current, middle = self._reserve(channels, side), self._reserve(channels, side)
                add(f"{block}.shortcut", side, stride, source, current, -1, False)
            add(f"{block}.first", side, stride, source, middle, -1, True)
            add(f"{block}.second", side, 1, middle, current, current, True)
        self.steps, self.rows = np.array(steps), np.concatenate(rows)
        self.norms = np.concatenate(norms, axis=1).reshape(len(chain), -1)

    def _reserve(self, channels: int, side: int) -> int:
        start = self.workspace_size + OCTET  # past the left border, rows then start on a cache line
        self.workspace_size += (channels * (side + 2) ** 2 + 2) * OCTET
        return start

    def _place_columns(self, weight: str, input_side: int) -> None:
        support = self.chain.support
        shape = support.shapes[weight]
        channel, row, column = np.unravel_index(support.rows_and_columns(weight)[1], shape[1:])
        centring, padded = (3 - shape[2]) // 2, input_side + 2  # a 1 × 1 kernel reads the middle of the 3 × 3
        offsets = (channel * padded + row + centring) * padded + column + centring
        self.columns[support.slices[weight]] = offsets * OCTET

    def _scale_and_shift(self, norm: str) -> np.ndarray:
        chain = self.chain
        mean, variance = (
            chain.buffers[f"{norm}.running_{name}"].double().numpy() for name in ("mean", "var")
        )
        gain, bias = np.zeros((2, *mean.shape))
        for dense, name in ((gain, f"{norm}.weight"), (bias, f"{norm}.bias")):
            dense[:, chain.support.rows_and_columns(name)[0]] = self.samples[:, chain.support.slices[name]]
        module: Any = chain.architecture.get_submodule(norm)
        scale = gain / np.sqrt(variance + module.eps)
        return np.stack([scale, bias - scale * mean], axis=2).astype(np.float32)

    def add_tiles(self, tiles: np.ndarray, cases: int, work: np.ndarray, totals: np.ndarray) -> None:
        network = self.steps, self.rows, self.head_rows, self.columns, self.samples, self.norms
        for index, tile in enumerate(tiles):
            resnet_prediction.predict_images(
                *network, tile, min(TILE, cases - index * TILE), work, totals[index]
            )


class SparsePredictor:
    """The mean prediction of chains of one architecture: a ReLU MLP with these `layers`, or else ResNet20."""

    def __init__(self, chains: Sequence[Chain], layers: Sequence[Layer] | None) -> None:
        self.members: list[Any] = [MLPPredictor(c, layers) if layers else ResNetPredictor(c) for c in chains]
        self.share = 1 / sum(len(chain) for chain in chains)
        self.few_cases = min(member.few_cases for member in self.members)

    def __call__(self, x: Tensor) -> Tensor:
        """Probabilities for float32 inputs of the shape that the model takes."""
        # NumPy and compiled checks only: for one image, a few calls into torch cost as much as the network.
        rows = np.ascontiguousarray(x.numpy())
        rows = rows.reshape(len(rows), -1)
        if not all_finite(rows):
            check_finite(x)
        probabilities = self._predict(rows)
        if not all_finite(probabilities):
            raise ValueError(OVERFLOW_MESSAGE)
        return torch.from_numpy(probabilities)

    def _predict(self, x: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(x), self.members[0].classes), np.float32)
        if len(x) <= self.few_cases:
            for member in self.members:
                member.add_cases(x, self.share, probabilities)
            return probabilities
        threads = min(torch.get_num_threads(), math.ceil(len(x) / TILE))
        if threads == 1:
            self._predict_tiles(x, probabilities)
        else:
            bounds = [TILE * (math.ceil(len(x) / TILE) * index // threads) for index in range(1, threads)]
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(self._predict_tiles, np.split(x, bounds), np.split(probabilities, bounds)))
        return probabilities

    def _predict_tiles(self, x: np.ndarray, probabilities: np.ndarray) -> None:
        features, classes = x.shape[1], probabilities.shape[1]
        most = min(MAX_TILES_AT_ONCE, math.ceil(len(x) / TILE))
        tiles = aligned_zeros(most * features * TILE).reshape(most, -1)
        work = aligned_zeros(max(member.workspace_size for member in self.members))
        for first in range(0, len(x), most * TILE):
            cases = np.arange(first, min(first + most * TILE, len(x)))
            count = math.ceil(len(cases) / TILE)
            for index in range(count):
                gather_tile(x.reshape(-1), features, cases[index * TILE :], tiles[index])
            totals = np.zeros((count, classes * TILE), np.float32)
            for member in self.members:
                member.add_tiles(tiles[:count], len(cases), work, totals)
            by_case = totals.reshape(count, classes, TILE).transpose(0, 2, 1).reshape(-1, classes)
            probabilities[cases] = by_case[: len(cases)] * self.share
