"""Class probabilities from samples of a sparse ReLU network that share a mask.

A network is three arrays. `layers` has one row a layer, with the columns named below. `rows` has one row
an output unit: its first weight in a sample's values, one past its last, and its bias (-1 for none).
`columns` gives, for each position in a sample's values, the offset in a tile of the unit that it reads.
"""

from typing import Any

import numpy as np

from ..simd.compiling import bare_kernel, helper, kernel
from ..simd.tiles import LINE, add_probabilities, gather_tile, relu, softmax
from ..simd.vectors import OCTET, TILE, fma, item, load, maximum, splat, store

FIRST_ROW, OUTPUTS = range(2)
PAIR = 2
GROUP = 5  # samples that share each load of an input: 5 × 16 lanes are ten of AVX2's sixteen registers


@helper
def _bias(values: np.ndarray, sample: int, position: int) -> Any:
    return item(values, sample + position) if position >= 0 else np.float32(0)


@kernel
def apply_layer(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    sample: int,
    inputs: np.ndarray,
    outputs: np.ndarray,
    rectify: bool,
) -> None:
    """One layer on one tile, for the sample whose values start at `sample`."""
    for unit in range(len(rows)):
        total = splat(_bias(values, sample, rows[unit, 2]), TILE)
        for index in range(rows[unit, 0], rows[unit, 1]):
            total = fma(item(values, sample + index), load(inputs, item(columns, index), TILE), total)
        store(outputs, unit * TILE, relu(total) if rectify else total)


@kernel
def _apply_layer_to_group(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    size: int,
    inputs: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """The first layer and its ReLU for five samples at once. Loads, not arithmetic, limit one alone."""
    apart = len(rows) * TILE
    for unit in range(len(rows)):
        bias = rows[unit, 2]
        for lane in range(0, TILE, LINE):
            a = splat(_bias(values, 0, bias), LINE)
            b = splat(_bias(values, size, bias), LINE)
            c = splat(_bias(values, 2 * size, bias), LINE)
            d = splat(_bias(values, 3 * size, bias), LINE)
            e = splat(_bias(values, 4 * size, bias), LINE)
            for index in range(rows[unit, 0], rows[unit, 1]):
                x = load(inputs, item(columns, index) + lane, LINE)
                a = fma(item(values, index), x, a)
                b = fma(item(values, index + size), x, b)
                c = fma(item(values, index + 2 * size), x, c)
                d = fma(item(values, index + 3 * size), x, d)
                e = fma(item(values, index + 4 * size), x, e)
            place = unit * TILE + lane
            store(outputs, place, _rectified(a))
            store(outputs, place + apart, _rectified(b))
            store(outputs, place + 2 * apart, _rectified(c))
            store(outputs, place + 3 * apart, _rectified(d))
            store(outputs, place + 4 * apart, _rectified(e))


@helper
def _rectified(line: Any) -> Any:
    return maximum(line, splat(0.0, LINE))


@helper
def _rows_of(layers: np.ndarray, rows: np.ndarray, layer: int) -> np.ndarray:
    return rows[layers[layer, FIRST_ROW] : layers[layer, FIRST_ROW] + layers[layer, OUTPUTS]]


def workspace_size(widest: int) -> int:
    return (GROUP + 2) * widest * TILE


@kernel
def predict_tiles(
    layers: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    samples: np.ndarray,
    tiles: np.ndarray,
    work: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add every sample's probabilities for each of the input `tiles` to that tile's row of `totals`."""
    size, values, last = samples.shape[1], samples.reshape(-1), len(layers) - 1
    span = len(work) // (GROUP + 2)
    first_rows = _rows_of(layers, rows, 0)
    done = 0
    while done < len(samples):
        group = GROUP if last > 0 and len(samples) - done >= GROUP else 1
        for tile in range(len(tiles)):
            if group == GROUP:
                _apply_layer_to_group(first_rows, columns, values[done * size :], size, tiles[tile], work)
            else:
                apply_layer(first_rows, columns, values, done * size, tiles[tile], work, last > 0)
            for member in range(group):
                current = work[member * len(first_rows) * TILE :]
                for layer in range(1, last + 1):
                    following = work[(GROUP + layer % 2) * span :]
                    own_rows, sample = _rows_of(layers, rows, layer), (done + member) * size
                    apply_layer(own_rows, columns, values, sample, current, following, layer < last)
                    current = following
                add_probabilities(current, layers[last, OUTPUTS], totals[tile])
        done += group


@kernel
def each_output(
    layers: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    samples: np.ndarray,
    x: np.ndarray,
    work: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fill `outputs`, which is shaped (samples, outputs, cases), with every sample's own."""
    size, values, last = samples.shape[1], samples.reshape(-1), len(layers) - 1
    tile = work[len(work) - x.shape[1] * TILE :]
    span = (len(work) - len(tile)) // 2
    for first in range(0, len(x), TILE):
        cases = np.arange(first, min(first + TILE, len(x)))
        gather_tile(x.reshape(-1), x.shape[1], cases, tile)
        for sample in range(len(samples)):
            current = tile
            for layer in range(last + 1):
                following = work[layer % 2 * span :]
                own_rows = _rows_of(layers, rows, layer)
                apply_layer(own_rows, columns, values, sample * size, current, following, layer < last)
                current = following
            for output in range(outputs.shape[1]):
                for lane in range(len(cases)):
                    outputs[sample, output, first + lane] = item(current, output * TILE + lane)


@kernel
def predict_cases(
    layers: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    lanes: np.ndarray,
    samples: int,
    x: np.ndarray,
    share: float,
    totals: np.ndarray,
) -> None:
    """For a few cases: the lanes are samples. Add `share` of each sample's probabilities to `totals`.

    `lanes` is flat, laid out value × sample, with each value padded to whole octets and a tile at the end.
    A vector may run past a value's last sample into the next value; those lanes are computed and ignored.
    """
    last, span, stride = len(layers) - 1, 0, samples + -samples % OCTET
    for layer in range(len(layers)):
        span = max(span, layers[layer, OUTPUTS] * TILE)
    work = np.empty(2 * span, np.float32)
    for first in range(0, samples, TILE):
        for case in range(len(x)):
            inputs, target = x[case], 0
            for layer in range(last + 1):
                source, target = target, span - target
                own_rows = _rows_of(layers, rows, layer)
                for unit in range(len(own_rows)):
                    bias = own_rows[unit, 2]
                    total = load(lanes, bias * stride + first, TILE) if bias >= 0 else splat(0.0, TILE)
                    for index in range(own_rows[unit, 0], own_rows[unit, 1]):
                        weights, column = load(lanes, index * stride + first, TILE), item(columns, index)
                        if layer == 0:
                            total = fma(item(inputs, column // TILE), weights, total)
                        else:
                            total = fma(load(work, source + column, TILE), weights, total)
                    store(work, target + unit * TILE, relu(total) if layer < last else total)
            softmax(work[target:], totals.shape[1], work[target:])
            for label in range(totals.shape[1]):
                summed = 0.0
                for lane in range(min(TILE, samples - first)):
                    summed += item(work, target + label * TILE + lane)
                totals[case, label] += share * summed


@helper
def _term(index: int, columns: np.ndarray, lanes: np.ndarray, inputs: np.ndarray, total: Any) -> Any:
    return fma(load(inputs, item(columns, index), PAIR), load(lanes, index * PAIR, PAIR), total)


@helper
def _sum_of_row(row: np.ndarray, columns: np.ndarray, lanes: np.ndarray, inputs: np.ndarray) -> Any:
    """In four parts, since one alone would wait for each multiply-add."""
    index, end, bias = item(row, 0), item(row, 1), item(row, 2)
    a = b = c = splat(0.0, PAIR)
    d = load(lanes, bias * PAIR, PAIR) if bias >= 0 else a
    while index + 4 <= end:
        a, b = _term(index, columns, lanes, inputs, a), _term(index + 1, columns, lanes, inputs, b)
        c, d = _term(index + 2, columns, lanes, inputs, c), _term(index + 3, columns, lanes, inputs, d)
        index += 4
    while index < end:
        a = _term(index, columns, lanes, inputs, a)
        index += 1
    return (a + b) + (c + d)


@bare_kernel
def predict_cases_of_pair(
    layers: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    lanes: np.ndarray,
    samples: int,
    x: np.ndarray,
    share: float,
    work: np.ndarray,
    totals: np.ndarray,
) -> None:
    """As `predict_cases`, for one or two samples: `lanes` has two for each value, and `columns` two a unit.

    `work` holds two layers, the inputs among them, and then the outputs' tiles.
    """
    last, classes = len(layers) - 1, totals.shape[1]
    span = (len(work) - classes * TILE) // 2
    outputs = work[2 * span :]
    for case in range(len(x)):
        for feature in range(x.shape[1]):
            store(work, span + feature * PAIR, splat(x[case, feature], PAIR))
        for layer in range(last + 1):
            own_rows, target = rows[layers[layer, FIRST_ROW] :], layer % 2 * span
            inputs = work[span - target :]
            for unit in range(layers[layer, OUTPUTS]):
                total = _sum_of_row(own_rows[unit], columns, lanes, inputs)
                if layer < last:
                    store(work, target + unit * PAIR, maximum(total, splat(0.0, PAIR)))
                else:
                    store(outputs, unit * TILE, total)
        softmax(outputs, classes, outputs)
        for label in range(classes):
            for lane in range(samples):
                totals[case, label] += share * item(outputs, label * TILE + lane)
