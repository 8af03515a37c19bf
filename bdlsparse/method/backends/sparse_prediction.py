"""Predictions from the active weights alone."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.tensors import check_finite
from ..likelihoods import likelihood_of
from .plain_torch import OVERFLOW_MESSAGE
from .samples import Samples
from .simd.tiles import aligned_zeros, all_finite, gather_tile
from .simd.vectors import TILE
from .sparse_mlp.prediction import MLPPredictor
from .sparse_mlp.recognition import Layer
from .sparse_resnet.prediction import ResNetPredictor

SPOT_CHECKS = 32
OUTPUTS_AT_ONCE = 2**20
ROWS_WORTH_A_THREAD = 256
MAX_TILES_AT_ONCE = 4  # they reuse a group of samples while it is in the cache


class SparsePredictor:
    """The mean prediction of chains of one architecture: a ReLU MLP with these `layers`, or else ResNet20."""

    def __init__(self, chains: Sequence[Samples], layers: Sequence[Layer] | None) -> None:
        self.chains, self.layers = chains, layers
        self.members: list[Any] = []
        self._stamp: list[tuple[int, object]] = []
        self._spots: list[np.ndarray] = []
        self._seen: list[bytes] = []
        self.share = 1 / sum(len(chain) for chain in chains)

    def _refresh(self) -> None:
        """The members hold views and copies of the chains' tensors, which may have moved or been edited."""
        tensors = [tensor for chain in self.chains for tensor in (chain.values, *chain.buffers.values())]
        # Inference mode counts no edits, so what it made is never taken to be the same.
        stamp = [(t.data_ptr(), object() if t.is_inference() else t._version) for t in tensors]
        # The views in `_spots` are read only if the memory is where it was.
        if stamp != self._stamp or [spots.tobytes() for spots in self._spots] != self._seen:
            layers = self.layers
            self.members = [MLPPredictor(c, layers) if layers else ResNetPredictor(c) for c in self.chains]
            # Nothing counts an edit through NumPy or `.data`, and to compare all values would take too long.
            flat = [chain.values.contiguous().numpy().reshape(-1) for chain in self.chains]
            self._spots = [values[:: len(values) // SPOT_CHECKS + 1] for values in flat]
            self._stamp, self._seen = stamp, [spots.tobytes() for spots in self._spots]

    def each_sample(self, x: Tensor) -> Iterator[Tensor]:
        if not self.layers:
            singles = (chain.sample(index) for chain in self.chains for index in range(len(chain)))
            yield from (SparsePredictor([single], None)(x) for single in singles)
            return
        rows = self._rows_of(x)
        for member in self.members:
            count = max(1, OUTPUTS_AT_ONCE // max(1, len(rows) * member.classes))
            for first in range(0, len(member.samples), count):
                some = slice(first, first + count)
                outputs = np.empty((len(member.samples[some]), member.classes, len(rows)), np.float32)
                member.fill_outputs(rows, some, outputs)
                yield from self._predictions(outputs)

    def all_samples(self, x: Tensor) -> Tensor:
        """What `each_sample` gives, as one tensor."""
        if not self.layers:
            return torch.stack(list(self.each_sample(x)))
        rows = self._rows_of(x)
        ends = list(accumulate(map(len, self.chains)))
        outputs = np.empty((ends[-1], self.members[0].classes, len(rows)), np.float32)

        def fill(member: MLPPredictor, end: int) -> None:
            member.fill_outputs(rows, slice(None), outputs[end - len(member.samples) : end])

        threads = min(torch.get_num_threads(), len(ends), len(rows) // ROWS_WORTH_A_THREAD)
        if threads > 1:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, self.members, ends))
        else:
            list(map(fill, self.members, ends))
        return self._predictions(outputs)

    def _predictions(self, outputs: np.ndarray) -> Tensor:
        """From outputs shaped (samples, outputs, examples), to (samples, examples, outputs)."""
        if not all_finite(outputs):
            raise ValueError(OVERFLOW_MESSAGE)
        return likelihood_of(self.chains[0].target).predict(torch.from_numpy(outputs)).transpose(1, 2)

    def _rows_of(self, x: Tensor) -> np.ndarray:
        # NumPy and compiled checks only: for one image, a few calls into torch cost as much as the network.
        rows = np.ascontiguousarray(x.numpy())
        rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
        if not all_finite(rows):
            check_finite(x)
        self._refresh()
        return rows

    def __call__(self, x: Tensor) -> Tensor:
        """Probabilities for float32 inputs of the shape that the model takes."""
        rows = self._rows_of(x)
        probabilities = self._predict(rows)
        if not all_finite(probabilities):
            raise ValueError(OVERFLOW_MESSAGE)
        return torch.from_numpy(probabilities)

    def _predict(self, x: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(x), self.members[0].classes), np.float32)
        if all(len(x) <= member.few_cases for member in self.members):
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
