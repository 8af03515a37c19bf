"""A whole epoch of SGD or SGHMC on a sparse ReLU network, in one compiled call."""

from typing import NamedTuple

import numpy as np

from .compiling import helper, kernel
from .noise import fill_normal
from .simd import TILE, dot, fma, item, load, splat, store, where_positive
from .tiles import gather_tile, relu, softmax


class Segments(NamedTuple):
    """Sparse matrices as runs of weights that feed one unit. Units are named by their offset in a tile."""

    layer_starts: np.ndarray  # each layer's first segment, and one past the last
    weight_starts: np.ndarray  # each segment's first weight, and one past the last
    targets: np.ndarray  # the unit that each segment feeds
    sources: np.ndarray  # the unit that each weight reads


class Network(NamedTuple):
    """The parameters are one vector: the active weights in the order of `forward`, then the active biases."""

    unit_starts: np.ndarray  # the first unit of the inputs and of each layer, and one past the last
    forward: Segments
    backward: Segments  # the transposes of all layers but the first
    backward_weights: np.ndarray  # where each weight of `backward` is in the parameters
    biases: np.ndarray  # where each unit's bias is in the parameters; -1 for none


class Workspace(NamedTuple):
    activations: np.ndarray
    deltas: np.ndarray  # the loss's gradient at each unit's input
    gradient: np.ndarray
    transposed: np.ndarray  # the weights in the order of `backward`
    noise: np.ndarray


@kernel
def _multiply(matrix: Segments, layer: int, weights: np.ndarray, tile: np.ndarray) -> None:
    layer_starts, weight_starts, targets, sources = matrix
    for segment in range(layer_starts[layer], layer_starts[layer + 1]):
        target = item(targets, segment)
        total = load(tile, target, TILE)
        for index in range(item(weight_starts, segment), item(weight_starts, segment + 1)):
            total = fma(item(weights, index), load(tile, item(sources, index), TILE), total)
        store(tile, target, total)


@kernel
def _add_weight_gradients(
    matrix: Segments, layer: int, activations: np.ndarray, deltas: np.ndarray, gradient: np.ndarray
) -> None:
    layer_starts, weight_starts, targets, sources = matrix
    # Last segment first: the forward pass has just left its inputs in the cache.
    for segment in range(layer_starts[layer + 1] - 1, layer_starts[layer] - 1, -1):
        delta = load(deltas, item(targets, segment), TILE)
        for index in range(item(weight_starts, segment), item(weight_starts, segment + 1)):
            gradient[index] += dot(delta, load(activations, item(sources, index), TILE))


@kernel
def _forward(
    network: Network,
    parameters: np.ndarray,
    activations: np.ndarray,
    probabilities: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    cases: np.ndarray,
    count: int,
) -> float:
    """Run the first `count` of `cases` through the network, and return their summed loss."""
    starts, biases = network.unit_starts, network.biases
    gather_tile(x, starts[1], cases, activations)
    layers = len(starts) - 2
    for layer in range(layers):
        for unit in range(starts[layer + 1], starts[layer + 2]):
            bias = parameters[biases[unit]] if biases[unit] >= 0 else np.float32(0)
            store(activations, unit * TILE, splat(bias, TILE))
        _multiply(network.forward, layer, parameters, activations)
        if layer < layers - 1:
            for place in range(starts[layer + 1] * TILE, starts[layer + 2] * TILE, TILE):
                store(activations, place, relu(load(activations, place, TILE)))
    logits, classes = starts[-2] * TILE, starts[-1] - starts[-2]
    softmax(activations[logits:], classes, probabilities[logits:])
    loss = 0.0
    for lane in range(count):
        own = logits + y[cases[lane]] * TILE + lane
        if probabilities[own] < 1e-30:  # near underflow, go by the likeliest class and the gap in logits
            best = own
            for place in range(logits + lane, logits + classes * TILE, TILE):
                best = place if activations[place] > activations[best] else best
            loss += activations[best] - activations[own] - np.log(probabilities[best])
        else:
            loss -= np.log(probabilities[own])
    return loss


@helper
def _backward(network: Network, work: Workspace) -> None:
    starts, biases = network.unit_starts, network.biases
    activations, deltas, gradient = work.activations, work.deltas, work.gradient
    for layer in range(len(starts) - 3, -1, -1):
        for unit in range(starts[layer + 1], starts[layer + 2]):
            if biases[unit] >= 0:
                gradient[biases[unit]] += dot(load(deltas, unit * TILE, TILE), splat(1.0, TILE))
        _add_weight_gradients(network.forward, layer, activations, deltas, gradient)
        if layer > 0:
            places = range(starts[layer] * TILE, starts[layer + 1] * TILE, TILE)
            for place in places:
                store(deltas, place, splat(0.0, TILE))
            _multiply(network.backward, layer - 1, work.transposed, deltas)
            for place in places:
                store(deltas, place, where_positive(load(activations, place, TILE), load(deltas, place, TILE)))


@kernel
def run_epoch(
    network: Network,
    work: Workspace,
    parameters: np.ndarray,
    momenta: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    order: np.ndarray,
    batch_size: int,
    update: np.ndarray,
    noise_seed: int,
) -> float:
    """Step through the cases in `order`, and return their mean loss. See `settings.Update` for `update`."""
    carry, push, decay, noise_scale, move = update[0], update[1], update[2], update[3], update[4]
    deltas, gradient, transposed, noise = work.deltas, work.gradient, work.transposed, work.noise
    backward_weights = network.backward_weights
    outputs, end = network.unit_starts[-2] * TILE, network.unit_starts[-1] * TILE
    loss = 0.0
    for batch in range(0, len(order), batch_size):
        size = min(batch_size, len(order) - batch)
        for index in range(len(transposed)):
            transposed[index] = item(parameters, backward_weights[index])
        for first in range(batch, batch + size, TILE):
            count = min(TILE, batch + size - first)
            loss += _forward(network, parameters, work.activations, deltas, x, y, order[first:], count)
            for lane in range(count):
                deltas[outputs + y[order[first + lane]] * TILE + lane] -= 1
            for lane in range(count, TILE):
                for place in range(outputs + lane, end, TILE):
                    deltas[place] = 0
            _backward(network, work)
        if noise_scale > 0:
            fill_normal(noise_seed, batch // batch_size, noise)
        share = np.float32(1 / size)
        for index in range(len(parameters)):
            force = share * gradient[index] + decay * parameters[index]
            momentum = carry * momenta[index] + push * force + noise_scale * noise[index]
            momenta[index] = momentum
            parameters[index] += move * momentum
            gradient[index] = 0
    return loss / len(order)


@kernel
def mean_loss(
    network: Network, work: Workspace, parameters: np.ndarray, x: np.ndarray, y: np.ndarray, order: np.ndarray
) -> float:
    loss = 0.0
    for first in range(0, len(order), TILE):
        count = min(TILE, len(order) - first)
        loss += _forward(network, parameters, work.activations, work.deltas, x, y, order[first:], count)
    return loss / len(order)
