"""Steps of SGHMC for a network whose prior learns its own scales. `sampler.py` has the method."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from ...method.backends.simd.compiling import kernel
from ...method.backends.simd.noise import fill_normal
from ...method.backends.simd.tiles import exp, gather_tile, softmax
from ...method.backends.simd.vectors import TILE, fma, item, lane_sum, load, maximum, splat, store
from ...method.backends.sparse_mlp.training_kernels import (
    Network,
    Workspace,
    apply_layers,
    back_propagate,
    cross_entropy,
    transpose_weights,
)
from ...method.likelihoods import COMPONENTS, SQUARED_ERROR_SHARE

FRICTION = 0.1
STEPS_PER_SCALE_STEP = 4  # the scales move slowly, and summing their gradients does not vectorise
SCALES_LR_FACTOR = 3.0  # which about makes up for their fewer steps
LARGEST_GRADIENT = 6.0  # in units of its root mean square
MEMORY = 0.01  # the share of each step in a running mean square
CLASSES = -1.0  # in the place of a regression's noise floor
MIXTURE_SCRATCH = (3 * COMPONENTS + 1) * TILE


class Rows(NamedTuple):
    """The training data, and the features of `posterior/features.py`."""

    x: np.ndarray  # flat
    y: np.ndarray
    inputs: int
    worth: float  # how many rows the likelihood is worth
    noise_floor: float
    sources: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    centres: np.ndarray
    gains: np.ndarray


class Coordinates(NamedTuple):
    """Sampled quantities, each with a standard normal prior."""

    values: np.ndarray
    momenta: np.ndarray
    mean_squares: np.ndarray  # of their gradients


class State(NamedTuple):
    """A parameter is `base * exp(log scale of its group) * its unit value`."""

    units: Coordinates
    log_scales: Coordinates
    bases: np.ndarray
    groups: np.ndarray  # a group beyond the last has a scale of 1
    scales: np.ndarray  # what multiplies each unit value now
    parameters: np.ndarray
    averages: np.ndarray  # of the parameters, over the last steps
    scale_slopes: np.ndarray  # each parameter's part of its log scale's gradient, since that last moved
    squared_error: np.ndarray  # one number: a regression's running mean


@kernel
def _load_features(rows: Rows, cases: np.ndarray, inputs: np.ndarray, features: np.ndarray) -> None:
    gather_tile(rows.x, rows.inputs, cases, inputs)
    zero = splat(0.0, TILE)
    for index in range(len(rows.sources)):
        value = maximum(load(inputs, rows.sources[index] * TILE, TILE), splat(rows.lows[index], TILE))
        value = zero - maximum(zero - value, splat(-rows.highs[index], TILE))
        centred = value - splat(rows.centres[index], TILE)
        store(features, index * TILE, centred * splat(rows.gains[index], TILE))


@kernel
def mixture_loss(
    outputs: np.ndarray, floor: float, variance: float, scratch: np.ndarray, slopes: np.ndarray
) -> tuple[float, float]:
    """The sums over a tile of the NLL and the squared error. `slopes` gets the gradient of their blend.

    The tile's targets come in the last row of `scratch`.
    """
    log_noises, logits = COMPONENTS * TILE, 2 * COMPONENTS * TILE
    weights, noises, densities = scratch, scratch[log_noises:], scratch[logits:]
    y, zero, one = load(scratch, 3 * COMPONENTS * TILE, TILE), splat(0.0, TILE), splat(1.0, TILE)
    softmax(outputs[logits:], COMPONENTS, weights)

    # Subtracting the smallest misfit keeps some density from underflowing.
    mean, best = zero, splat(-np.inf, TILE)
    for place in range(0, log_noises, TILE):
        centre = load(outputs, place, TILE)
        mean = fma(load(weights, place, TILE), centre, mean)
        log_noise = zero - maximum(zero - load(outputs, log_noises + place, TILE), splat(-20.0, TILE))
        noise = exp(log_noise) + splat(floor, TILE)
        distance = (y - centre) / noise
        exponent = splat(-0.5, TILE) * distance * distance
        store(noises, place, noise)
        store(densities, place, exponent)
        best = maximum(best, exponent)
    total = splat(1e-37, TILE)
    for place in range(0, log_noises, TILE):
        height = load(weights, place, TILE) / load(noises, place, TILE)
        density = height * exp(load(densities, place, TILE) - best)
        store(densities, place, density)
        total = total + density

    error, share = mean - y, splat(1 - SQUARED_ERROR_SHARE, TILE)
    pull = error * splat(SQUARED_ERROR_SHARE / variance, TILE)  # the squared error's slope in the mean
    for place in range(0, log_noises, TILE):
        centre, noise = load(outputs, place, TILE), load(noises, place, TILE)
        weight, responsibility = load(weights, place, TILE), load(densities, place, TILE) / total
        distance = (y - centre) / noise
        above_floor = one - splat(floor, TILE) / noise
        store(slopes, place, pull * weight - share * responsibility * distance / noise)
        store(slopes, log_noises + place, share * responsibility * (one - distance * distance) * above_floor)
        store(slopes, logits + place, share * (weight - responsibility) + pull * weight * (centre - mean))

    store(scratch, 0, total)
    nll = TILE * math.log(math.tau) / 2 - lane_sum(best)
    for lane in range(TILE):
        nll -= np.log(scratch[lane])
    return nll, lane_sum(error * error)


@kernel
def _add_batch(
    network: Network, work: Workspace, state: State, rows: Rows, batch: np.ndarray, scratch: np.ndarray
) -> float:
    """Return the batch's mean NLL, and add the gradient of its summed loss to the workspace's."""
    first_output, end = network.unit_starts[-2], network.unit_starts[-1]
    outputs, slopes = work.activations[first_output * TILE :], work.deltas[first_output * TILE :]
    variance = state.squared_error[0] + rows.noise_floor**2
    transpose_weights(network, state.parameters, work)
    nll = squares = 0.0
    for first in range(0, len(batch), TILE):
        cases = batch[first : first + TILE]
        _load_features(rows, cases, scratch[MIXTURE_SCRATCH:], work.activations)
        apply_layers(network, state.parameters, work)
        if rows.noise_floor == CLASSES:
            nll += cross_entropy(outputs, end - first_output, rows.y, cases, slopes)
        else:
            for lane in range(TILE):
                scratch[MIXTURE_SCRATCH - TILE + lane] = rows.y[cases[lane]]
            tile_nll, tile_squares = mixture_loss(outputs, rows.noise_floor, variance, scratch, slopes)
            nll += tile_nll
            squares += tile_squares
        back_propagate(network, work)
    state.squared_error[0] += MEMORY * (squares / len(batch) - state.squared_error[0])
    return nll / len(batch)


@kernel
def move(coordinates: Coordinates, gradient: np.ndarray, noise: np.ndarray, lr: float, step: int) -> None:
    """One step of SGHMC, in which each coordinate's learning rate is divided by its gradient's usual size.

    `gradient` is the likelihood's alone, and is set to zero.
    """
    values, momenta, mean_squares = coordinates
    memory, rate = float32(max(MEMORY, 1 / (step + 1))), float32(lr)
    for index in range(len(values)):
        slope = gradient[index] + values[index]
        mean_square = mean_squares[index] + memory * (slope * slope - mean_squares[index])
        usual = np.sqrt(mean_square) + float32(0.1)
        largest = float32(LARGEST_GRADIENT) * usual
        own_rate = rate / usual
        push = own_rate * min(max(slope, -largest), largest)
        kick = np.sqrt(float32(2 * FRICTION) * own_rate) * noise[index]
        momentum = float32(1 - FRICTION) * momenta[index] - push + kick
        mean_squares[index] = mean_square
        momenta[index] = momentum
        values[index] += momentum
        gradient[index] = 0


@kernel
def _move_scales(state: State, noise: np.ndarray, lr: float, step: int) -> None:
    groups, slopes, scales, bases = state.groups, state.scale_slopes, state.scales, state.bases
    count = len(state.log_scales.values)
    by_group = np.zeros(count + 1, float32)
    for index in range(len(groups)):
        by_group[groups[index]] += slopes[index] * float32(1 / STEPS_PER_SCALE_STEP)
        slopes[index] = 0
    move(state.log_scales, by_group, noise, lr, step)
    by_group[:count] = np.exp(state.log_scales.values)
    by_group[count] = 1
    for index in range(len(groups)):
        scales[index] = bases[index] * item(by_group, groups[index])


@kernel
def run_steps(
    network: Network,
    work: Workspace,
    state: State,
    rows: Rows,
    batches: np.ndarray,
    learning_rates: np.ndarray,
    first_step: int,
    averaged_steps: float,
    seed: int,
    scratch: np.ndarray,
) -> float:
    """One step for each of `batches`, at its learning rate. Returns their mean NLL."""
    gradient, noise, parameters, averages = work.gradient, work.noise, state.parameters, state.averages
    scales, scale_slopes, units = state.scales, state.scale_slopes, state.units.values
    to_all_rows, newest = float32(rows.worth / batches.shape[1]), float32(1 / averaged_steps)
    nll = 0.0
    for place in range(len(batches)):
        step, lr = first_step + place, learning_rates[place]
        nll += _add_batch(network, work, state, rows, batches[place], scratch)
        for index in range(len(parameters)):
            slope = to_all_rows * gradient[index]
            scale_slopes[index] += slope * parameters[index]
            gradient[index] = slope * scales[index]
        fill_normal(seed, 2 * step, noise)
        move(state.units, gradient, noise, lr, step)
        if (step + 1) % STEPS_PER_SCALE_STEP == 0:
            fill_normal(seed, 2 * step + 1, noise[: 2 * len(state.log_scales.values)])
            _move_scales(state, noise, SCALES_LR_FACTOR * lr, step // STEPS_PER_SCALE_STEP)
        for index in range(len(parameters)):
            parameters[index] = scales[index] * units[index]
            averages[index] += newest * (parameters[index] - averages[index])
    return nll / len(batches)
