"""One chain of a ReLU MLP, laid out for the kernels that predict."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...common.active_weights import Support
from ..samples import Samples
from ..simd.tiles import aligned_zeros
from ..simd.vectors import OCTET, TILE
from . import prediction_kernels
from .prediction_kernels import PAIR
from .recognition import Layer, useful_units


def rows_of(support: Support, layer: Layer) -> np.ndarray:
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
    def __init__(self, chain: Samples, layers: Sequence[Layer]) -> None:
        self.samples = chain.values.contiguous().numpy()
        useful = useful_units(layers, chain.support)
        rows = [rows_of(chain.support, layer)[units] for layer, units in zip(layers, useful, strict=True)]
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
        widths = [len(layer_rows) for layer_rows in rows]
        self.network = np.stack([np.cumsum([0, *widths[:-1]]), widths], axis=1), np.concatenate(rows), columns
        self.classes, self.workspace_size = widths[-1], prediction_kernels.workspace_size(max(widths))
        # A tile of samples costs about three single-sample tiles for each example, and a pair less than one.
        self.is_pair = len(chain) <= PAIR
        self.few_cases = len(chain) if self.is_pair else len(chain) // (3 * math.ceil(len(chain) / TILE))
        inputs = chain.support.shapes[layers[0].weight][1]
        self._pair_work = 2 * max(inputs, *widths) * PAIR + self.classes * TILE

    @cached_property
    def by_sample(self) -> tuple[np.ndarray, ...]:
        """The network again, for a few examples: its values in order of use, with the samples innermost."""
        layers, rows, columns = self.network
        starts, ends, biases = rows.T
        has_bias = biases >= 0
        new_ends = np.cumsum(ends - starts + has_bias)
        new_starts = new_ends - (ends - starts)
        order = np.arange(new_ends.max(initial=0)) + np.repeat(starts - new_starts, ends - starts + has_bias)
        order[new_starts[has_bias] - 1] = biases[has_bias]
        samples = len(self.samples)
        # In whole octets, no load straddles two cache lines.
        stride = PAIR if self.is_pair else samples + -samples % OCTET
        lanes = aligned_zeros(len(order) * stride + TILE)
        lanes[:-TILE].reshape(-1, stride)[:, :samples] = self.samples[:, order].T
        new_rows = np.stack([new_starts, new_ends, np.where(has_bias, new_starts - 1, -1)], axis=1)
        return layers, new_rows, columns[order] // (TILE // PAIR if self.is_pair else 1), lanes

    def add_tiles(self, tiles: np.ndarray, cases: int, work: np.ndarray, totals: np.ndarray) -> None:
        prediction_kernels.predict_tiles(*self.network, self.samples, tiles, work, totals)

    def fill_outputs(self, x: np.ndarray, samples: slice, outputs: np.ndarray) -> None:
        """Those of some `samples`, into an array shaped (samples, outputs, examples)."""
        work = aligned_zeros(self.workspace_size + x.shape[1] * TILE)
        prediction_kernels.each_output(*self.network, self.samples[samples], x, work, outputs)

    def add_cases(self, x: np.ndarray, share: float, totals: np.ndarray) -> None:
        problem = *self.by_sample, len(self.samples), x, share
        if self.is_pair:
            work = np.zeros(self._pair_work, np.float32)
            prediction_kernels.predict_cases_of_pair(*problem, work, totals)
        else:
            prediction_kernels.predict_cases(*problem, totals)
