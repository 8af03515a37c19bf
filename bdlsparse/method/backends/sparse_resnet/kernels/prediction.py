"""Class probabilities from samples of a sparse residual network that share a mask.

Eight images at a time live in one arena, laid out channel × row × column × image with a border of
zeros. A vector is then eight neighbouring pixels of eight images, and a weight is one multiply-add at a
fixed offset. `convolutions` has one row a convolution, with the columns named below; `rows` and `columns`
are as in the MLP's `prediction_kernels`, with offsets in the arena.
"""

import numpy as np

from ...simd.compiling import helper, kernel
from ...simd.tiles import add_probabilities, relu
from ...simd.vectors import OCTET, TILE, fma, item, load, load_runs, splat, store
from ...sparse_mlp.prediction_kernels import apply_layer

FIRST_ROW, CHANNELS, SIDE, STRIDE, SOURCE, TARGET, RESIDUAL, RECTIFY = range(8)


@helper
def _pixel(side: int, channel: int, row: int, column: int) -> int:
    return ((channel * (side + 2) + row + 1) * (side + 2) + column + 1) * OCTET


@kernel
def _convolve(
    step: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    norms: np.ndarray,
    arena: np.ndarray,
) -> None:
    side, stride, target = step[SIDE], step[STRIDE], step[TARGET]
    residual, rectify = step[RESIDUAL], step[RECTIFY]
    for row in range(side):
        for column in range(0, side, OCTET):
            # All channels of one strip in turn, while the strip's inputs are in the nearest cache.
            source = step[SOURCE] + _pixel(side * stride, 0, row * stride - 1, column * stride - 1)
            for channel in range(step[CHANNELS]):
                unit = step[FIRST_ROW] + channel
                total = splat(0.0, TILE)
                weights = range(item(rows, 3 * unit), item(rows, 3 * unit + 1))
                if stride == 1:
                    for index in weights:
                        total = fma(
                            item(values, index), load(arena, source + item(columns, index), TILE), total
                        )
                else:
                    for index in weights:
                        pixels = load_runs(arena, source + item(columns, index), 2 * OCTET, OCTET, TILE)
                        total = fma(item(values, index), pixels, total)
                total = fma(item(norms, 2 * unit), total, splat(item(norms, 2 * unit + 1), TILE))
                place = _pixel(side, channel, row, column)
                if residual >= 0:
                    total = total + load(arena, residual + place, TILE)
                store(arena, target + place, relu(total) if rectify else total)


@kernel
def predict_images(
    convolutions: np.ndarray,
    rows: np.ndarray,
    head_rows: np.ndarray,
    columns: np.ndarray,
    samples: np.ndarray,
    norms: np.ndarray,
    tile: np.ndarray,
    count: int,
    arena: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add every sample's probabilities for the first `count` images of `tile` to `totals`.

    `norms` holds, for each sample, BatchNorm's scale and shift of each row in turn.
    """
    first, last = convolutions[0], convolutions[-1]
    side, flat_rows = first[SIDE], rows.reshape(-1)
    pooled = np.zeros(last[CHANNELS] * TILE, np.float32)
    logits = np.empty(len(head_rows) * TILE, np.float32)
    for sample in range(len(samples)):
        for lane in range(0, count, OCTET):
            for line in range(len(tile) // TILE // side):
                place = first[SOURCE] + _pixel(side, line // side, line % side, 0)
                for column in range(side):
                    store(
                        arena, place + column * OCTET, load(tile, (line * side + column) * TILE + lane, OCTET)
                    )
            for step in range(len(convolutions)):
                _convolve(convolutions[step], flat_rows, columns, samples[sample], norms[sample], arena)
            for channel in range(last[CHANNELS]):
                total = splat(0.0, OCTET)
                for row in range(last[SIDE]):
                    for column in range(last[SIDE]):
                        total = total + load(
                            arena, last[TARGET] + _pixel(last[SIDE], channel, row, column), OCTET
                        )
                store(pooled, channel * TILE + lane, total * splat(1 / last[SIDE] ** 2, OCTET))
        apply_layer(head_rows, columns, samples[sample], np.int64(0), pooled, logits, np.bool_(False))
        add_probabilities(logits, len(head_rows), totals)
