"""A dense 3 × 3 convolution by Winograd's F(4 × 4, 3 × 3), with a quarter of the multiplications.

A tile of 4 × 4 outputs is Aᵀ [(G w Gᵀ) ⊙ (Bᵀ d B)] A, summed over the input channels, where d is its 6 × 6
inputs (Lavin and Gray, 2016). So each of the 36 points is a matrix product over channels. A band is a row of
tiles, and a few bands at a time are held as spectra, laid out point × channel × tile × image.

The backward pass is the same convolution of the gradient, with the filters turned round. The weights'
gradient is A x Aᵀ of the inputs times the spectra that this has already made.
"""

from typing import Any, NamedTuple

import numpy as np

from ...simd.compiling import bare_kernel, helper
from ...simd.vectors import (
    LANES,
    REGISTERS,
    fma,
    item,
    load,
    load_runs,
    prefetch,
    register_sums,
    splat,
    store,
)
from .maps import (
    QUAD,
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
    ring_place,
)

G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
POINTS = 36
DEPTH = 6
TILES = 8  # in the spectra at once
CHANNEL = (TILES + 1) * LANES  # the spare register keeps channels out of each other's cache sets
ACROSS = REGISTERS // 8  # a product keeps 4 × ACROSS registers of sums
WIDE = ACROSS * LANES
BLOCK = 4 * ACROSS
LINE = 35 * LANES  # a row of the scratch space


class Work(NamedTuple):
    spectra: np.ndarray
    products: np.ndarray
    scratch: np.ndarray  # 6 lines, between the two directions of a transform


@helper
def point_size(channels: int) -> int:
    return channels * CHANNEL + LANES


@helper
def _load_six(array: np.ndarray, at: int, step: int, width: Any) -> Any:
    return (
        load(array, at, width),
        load(array, at + step, width),
        load(array, at + 2 * step, width),
        load(array, at + 3 * step, width),
        load(array, at + 4 * step, width),
        load(array, at + 5 * step, width),
    )


@helper
def _store_bt(array: np.ndarray, at: int, step: int, d: Any) -> None:
    even, odd = fma(-4.0, d[2], d[4]), fma(-4.0, d[1], d[3])
    outer, inner = d[4] - d[2], d[3] - d[1]
    store(array, at, fma(4.0, d[0] - d[2], outer))
    store(array, at + step, even + odd)
    store(array, at + 2 * step, even - odd)
    store(array, at + 3 * step, fma(2.0, inner, outer))
    store(array, at + 4 * step, fma(-2.0, inner, outer))
    store(array, at + 5 * step, fma(-4.0, inner, d[5] - d[3]))


@helper
def _store_a(array: np.ndarray, at: int, step: int, x: Any) -> None:
    even, odd = x[0] + x[2], x[1] + x[3]
    wide_even, wide_odd = fma(4.0, x[2], x[0]), fma(4.0, x[3], x[1])
    store(array, at, x[0])
    store(array, at + step, even + odd)
    store(array, at + 2 * step, even - odd)
    store(array, at + 3 * step, fma(2.0, wide_odd, wide_even))
    store(array, at + 4 * step, fma(-2.0, wide_odd, wide_even))
    store(array, at + 5 * step, x[3])


@helper
def _store_at(array: np.ndarray, at: int, step: int, m: Any) -> None:
    near_sum, near_gap, far_sum, far_gap = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    store(array, at, m[0] + near_sum + far_sum)
    store(array, at + step, fma(2.0, far_gap, near_gap))
    store(array, at + 2 * step, fma(4.0, far_sum, near_sum))
    store(array, at + 3 * step, fma(8.0, far_gap, near_gap) + m[5])


@helper
def _read_bands(blend: Blend, ring: Ring, work: Work, side: int, channels: int, bands: range) -> None:
    """Bᵀ d B of every tile, into the spectra."""
    point, tiles = point_size(channels), side // 4
    for band in bands:
        group, top = band // tiles, band % tiles * 4
        fill_ring(ring, blend, side, channels, group, range(top + 1 if top else -1, top + 5))
        r0, r1 = ring_place(ring, side, channels, top - 1), ring_place(ring, side, channels, top)
        r2, r3 = ring_place(ring, side, channels, top + 1), ring_place(ring, side, channels, top + 2)
        r4, r5 = ring_place(ring, side, channels, top + 3), ring_place(ring, side, channels, top + 4)
        for channel in range(channels):
            for column in range(side + 2):
                at, rows = (channel * (side + 2) + column) * LANES, ring.rows
                upper = load(rows, r0 + at, LANES), load(rows, r1 + at, LANES), load(rows, r2 + at, LANES)
                lower = load(rows, r3 + at, LANES), load(rows, r4 + at, LANES), load(rows, r5 + at, LANES)
                _store_bt(work.scratch, column * LANES, LINE, upper + lower)
            first = channel * CHANNEL + (band - bands.start) * tiles * LANES
            for line in range(6):
                for tile in range(tiles):
                    pixels = _load_six(work.scratch, line * LINE + tile * QUAD, LANES, LANES)
                    _store_bt(work.spectra, first + 6 * line * point + tile * LANES, point, pixels)


@helper
def _from_products(work: Work, first: int, point: int, side: int) -> None:
    """Aᵀ m A of one channel's tiles in one band, into the first four lines of the scratch space."""
    for line in range(6):
        for tile in range(side // 4):
            products = _load_six(work.products, first + 6 * line * point + tile * LANES, point, LANES)
            _store_at(work.scratch, line * LINE + tile * QUAD, LANES, products)
    for at in range(0, side * LANES, LANES):
        _store_at(work.scratch, at, LINE, _load_six(work.scratch, at, LINE, LANES))


@helper
def _multiply(filters: np.ndarray, work: Work, point: int, channels: int, size: int) -> None:
    """One point's products. `filters` is laid out point × channel read × channel written."""
    start = point * point_size(channels)
    for tile in range(start, start + size, WIDE):
        for written in range(0, channels, 4):
            a = b = c = d = splat(0.0, WIDE)
            for read in range(channels):
                spectrum = load(work.spectra, tile + read * CHANNEL, WIDE)
                at = (point * channels + read) * channels + written
                a, b = fma(item(filters, at), spectrum, a), fma(item(filters, at + 1), spectrum, b)
                c, d = fma(item(filters, at + 2), spectrum, c), fma(item(filters, at + 3), spectrum, d)
            at = tile + written * CHANNEL
            store(work.products, at, a)
            store(work.products, at + CHANNEL, b)
            store(work.products, at + 2 * CHANNEL, c)
            store(work.products, at + 3 * CHANNEL, d)


@helper
def _correlate(work: Work, point: int, channels: int, size: int, gradient: np.ndarray) -> None:
    """Add one point's dot products of the spectra with the products, in blocks of 4 × ACROSS channels."""
    start, target = point * point_size(channels), point * channels * channels
    for first in range(start, start + channels * CHANNEL, 4 * CHANNEL):
        for second in range(start, start + channels * CHANNEL, ACROSS * CHANNEL):
            a = b = c = d = splat(0.0, WIDE)
            for tile in range(0, size, LANES):
                inputs, at = load_runs(work.products, second + tile, CHANNEL, LANES, WIDE), first + tile
                a = fma(load_runs(work.spectra, at, 0, LANES, WIDE), inputs, a)
                b = fma(load_runs(work.spectra, at + CHANNEL, 0, LANES, WIDE), inputs, b)
                c = fma(load_runs(work.spectra, at + 2 * CHANNEL, 0, LANES, WIDE), inputs, c)
                d = fma(load_runs(work.spectra, at + 3 * CHANNEL, 0, LANES, WIDE), inputs, d)
            store(gradient, target, load(gradient, target, BLOCK) + register_sums((a, b, c, d)))
            target += BLOCK


@helper
def _share_of_next(bands: range, point: int, side: int, channels: int) -> range:
    """The part of the next bands' maps to fetch from memory while one point multiplies."""
    band = place(side, channels, 0, 4, 0, 0)
    start, share = bands.stop * band, len(bands) * band
    return range(start + point * share // POINTS, start + (point + 1) * share // POINTS, QUAD)


@bare_kernel
def transform(matrix: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    """`matrix` times the flat `source`: between filters and their points. BLAS is slow at so flat a shape."""
    rows, inner = matrix.shape
    size = len(source) // inner
    for row in range(rows):
        for at in range(0, size, STRIP):
            total = splat(0.0, STRIP)
            for index in range(inner):
                if matrix[row, index]:
                    total = fma(matrix[row, index], load(source, index * size + at, STRIP), total)
            store(target, row * size + at, total)


@bare_kernel
def forward(
    shape: Shape, filters: np.ndarray, inputs: Blend, ring: Ring, work: Work, raw: np.ndarray, sums: Sums
) -> None:
    """Fill `raw`, and add each channel's sum and sum of squares to `sums`."""
    groups, side, channels, _, _ = shape
    tiles = side // 4
    for first in range(0, groups * tiles, TILES // tiles):
        bands = range(first, min(first + TILES // tiles, groups * tiles))
        _read_bands(inputs, ring, work, side, channels, bands)
        for point in range(POINTS):
            for at in _share_of_next(bands, point, side, channels):
                prefetch_blend(inputs, at, QUAD)
                prefetch(raw, at, QUAD)
            _multiply(filters, work, point, channels, len(bands) * tiles * LANES)
        for band in bands:
            for channel in range(channels):
                start = channel * CHANNEL + (band - first) * tiles * LANES
                _from_products(work, start, point_size(channels), side)
                for row in range(4):
                    for column in range(0, side, 4):
                        pixels = load(work.scratch, row * LINE + column * LANES, QUAD)
                        store(raw, place(side, channels, 0, 4 * band + row, channel, column), pixels)
                        add_sums(sums, channel, pixels, pixels, QUAD)
        close_group(sums)


@helper
def _transform_inputs(upstream: Upstream, work: Work, side: int, channels: int, bands: range) -> None:
    """A x Aᵀ of every tile, into the products."""
    point, tiles, below = point_size(channels), side // 4, side * channels * LANES
    for band in bands:
        for channel in range(channels):
            for column in range(side):
                at = place(side, channels, 0, 4 * band, channel, column)
                pixels = (
                    read_inputs(upstream, at, LANES, channel, LANES),
                    read_inputs(upstream, at + below, LANES, channel, LANES),
                    read_inputs(upstream, at + 2 * below, LANES, channel, LANES),
                    read_inputs(upstream, at + 3 * below, LANES, channel, LANES),
                )
                _store_a(work.scratch, column * LANES, LINE, pixels)
            first = channel * CHANNEL + (band - bands.start) * tiles * LANES
            for line in range(6):
                for tile in range(tiles):
                    pixels = _load_six(work.scratch, line * LINE + tile * QUAD, LANES, LANES)[:4]
                    _store_a(work.products, first + 6 * line * point + tile * LANES, point, pixels)


@bare_kernel
def backward(
    shape: Shape,
    turned_filters: np.ndarray,
    deltas: Blend,
    ring: Ring,
    work: Work,
    upstream: Upstream,
    gradient: np.ndarray,
) -> None:
    """The `gradient` of the turned filters, in the blocks of `_correlate`, and that of the inputs."""
    groups, side, channels, _, _ = shape
    tiles = side // 4
    gradient[:] = 0
    for first in range(0, groups * tiles, TILES // tiles):
        bands = range(first, min(first + TILES // tiles, groups * tiles))
        _read_bands(deltas, ring, work, side, channels, bands)
        _transform_inputs(upstream, work, side, channels, bands)
        for point in range(POINTS):
            for at in _share_of_next(bands, point, side, channels):
                prefetch_blend(deltas, at, QUAD)
                prefetch_upstream(upstream, at, QUAD)
            _correlate(work, point, channels, len(bands) * tiles * LANES, gradient)
            _multiply(turned_filters, work, point, channels, len(bands) * tiles * LANES)
        for band in bands:
            for channel in range(channels):
                start = channel * CHANNEL + (band - first) * tiles * LANES
                _from_products(work, start, point_size(channels), side)
                for row in range(4):
                    for column in range(0, side, 4):
                        at = place(side, channels, 0, 4 * band + row, channel, column)
                        delta = load(work.scratch, row * LINE + column * LANES, QUAD)
                        if upstream.accumulate:
                            delta = delta + load(upstream.delta, at, QUAD)
                        pixels = read_inputs(upstream, at, LANES, channel, QUAD)
                        pass_back(upstream, at, LANES, channel, pixels, delta, QUAD)
        close_group(upstream.sums)
