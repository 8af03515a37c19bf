"""A whole epoch of SGD or SGHMC on a sparse ReLU network, in one compiled call."""

from typing import NamedTuple

import numpy as np

from ...likelihoods import WILD_MISFIT
from ..simd.compiling import kernel
from ..simd.noise import fill_normal
from ..simd.tiles import exp, gather_tile, relu, softmax
from ..simd.vectors import (
    OCTET,
    TILE,
    fma,
    item,
    lane_sum,
    load,
    maximum,
    octet_sums,
    partial_dot,
    splat,
    store,
    where_positive,
)

PENDING_SUMS = 96
NO_NOISE_OUTPUT = -1.0
OPENS, CLOSES = 1, 2  # a segment is its target's first, or last; every unit that matters has one


class Segments(NamedTuple):
    """Sparse matrices as runs of weights that feed one unit. Units are named by their offset in a tile."""

    layer_starts: np.ndarray  # each layer's first segment, and one past the last
    weight_starts: np.ndarray  # each segment's first weight, and one past the last
    targets: np.ndarray  # the unit that each segment feeds
    roles: np.ndarray  # OPENS and CLOSES, for each segment
    sources: np.ndarray  # the unit that each weight reads


class Network(NamedTuple):
    """The parameters are one vector: the active weights in the order of `forward`, then all the others."""

    unit_starts: np.ndarray  # the first unit of the inputs and of each layer, and one past the last
    forward: Segments
    backward: Segments  # the transposes of all layers but the first
    backward_weights: np.ndarray  # where each weight of `backward` is in the parameters
    biases: np.ndarray  # where each unit's bias is in the parameters; -1 for none
    floor: float  # of `Heteroscedastic`, if the second output is log σ


class Workspace(NamedTuple):
    activations: np.ndarray
    deltas: np.ndarray  # the loss's gradient at each unit's input
    gradient: np.ndarray  # with an octet of padding
    partials: np.ndarray  # an octet for each of PENDING_SUMS, the longest segment, and eight more
    transposed: np.ndarray  # the weights in the order of `backward`
    noise: np.ndarray


@kernel
def _apply_layer(network: Network, layer: int, parameters: np.ndarray, activations: np.ndarray) -> None:
    layer_starts, weight_starts, targets, roles, sources = network.forward
    first, last, biases = layer_starts[layer], layer_starts[layer + 1], network.biases
    is_hidden = layer < len(layer_starts) - 2
    for segment in range(first, last):
        target, role = item(targets, segment), item(roles, segment)
        if role & OPENS:
            bias = item(biases, target // TILE)
            total = splat(item(parameters, bias) if bias >= 0 else np.float32(0), TILE)
        else:
            total = load(activations, target, TILE)
        for index in range(item(weight_starts, segment), item(weight_starts, segment + 1)):
            total = fma(item(parameters, index), load(activations, item(sources, index), TILE), total)
        store(activations, target, relu(total) if is_hidden and role & CLOSES else total)


@kernel
def _propagate_deltas(matrix: Segments, layer: int, work: Workspace) -> None:
    layer_starts, weight_starts, targets, roles, sources = matrix
    activations, deltas, weights = work.activations, work.deltas, work.transposed
    for segment in range(layer_starts[layer], layer_starts[layer + 1]):
        target, role = item(targets, segment), item(roles, segment)
        total = splat(0.0, TILE) if role & OPENS else load(deltas, target, TILE)
        for index in range(item(weight_starts, segment), item(weight_starts, segment + 1)):
            total = fma(item(weights, index), load(deltas, item(sources, index), TILE), total)
        store(
            deltas, target, where_positive(load(activations, target, TILE), total) if role & CLOSES else total
        )


@kernel
def _add_gradients(network: Network, layer: int, work: Workspace) -> None:
    layer_starts, weight_starts, targets, roles, sources = network.forward
    activations, deltas, gradient, partials = work.activations, work.deltas, work.gradient, work.partials
    first, last, biases = layer_starts[layer], layer_starts[layer + 1], network.biases
    pending = item(weight_starts, first)
    for segment in range(first, last):
        delta, end = load(deltas, item(targets, segment), TILE), item(weight_starts, segment + 1)
        bias = item(biases, item(targets, segment) // TILE)
        if item(roles, segment) & OPENS and bias >= 0:
            gradient[bias] += lane_sum(delta)
        for index in range(item(weight_starts, segment), end):
            products = partial_dot(delta, load(activations, item(sources, index), TILE))
            store(partials, (index - pending) * OCTET, products)
        # Summing eight dot products together takes a third of the instructions of summing each alone.
        if end - pending >= PENDING_SUMS or segment == last - 1:
            for index in range(end - pending, end - pending + OCTET):
                store(partials, index * OCTET, splat(0.0, OCTET))
            for index in range(pending, end, OCTET):
                store(
                    gradient,
                    index,
                    load(gradient, index, OCTET) + octet_sums(partials, (index - pending) * OCTET),
                )
            pending = end


@kernel
def apply_layers(network: Network, parameters: np.ndarray, work: Workspace) -> None:
    """The forward pass of the tile whose inputs are in the workspace."""
    for layer in range(len(network.unit_starts) - 2):
        _apply_layer(network, layer, parameters, work.activations)


@kernel
def transpose_weights(network: Network, parameters: np.ndarray, work: Workspace) -> None:
    """Call it before `back_propagate` whenever the parameters have changed."""
    transposed, backward_weights = work.transposed, network.backward_weights
    for index in range(len(transposed)):
        transposed[index] = item(parameters, backward_weights[index])


@kernel
def back_propagate(network: Network, work: Workspace) -> None:
    """From the slopes in the outputs' deltas, add a tile's gradient to the workspace's."""
    for layer in range(len(network.unit_starts) - 3, -1, -1):
        _add_gradients(network, layer, work)
        if layer > 0:
            _propagate_deltas(network.backward, layer - 1, work)


@kernel
def cross_entropy(
    logits: np.ndarray, classes: int, y: np.ndarray, cases: np.ndarray, slopes: np.ndarray
) -> float:
    softmax(logits, classes, slopes)
    loss = 0.0
    for lane in range(len(cases)):
        true_class = int(y[cases[lane]]) * TILE + lane
        if slopes[true_class] < 1e-30:  # near underflow, go by the likeliest class and the gap in logits
            best = true_class
            for place in range(lane, classes * TILE, TILE):
                best = place if logits[place] > logits[best] else best
            loss += logits[best] - logits[true_class] - np.log(slopes[best])
        else:
            loss -= np.log(slopes[true_class])
        slopes[true_class] -= 1
    return loss


@kernel
def _half_squared_error(outputs: np.ndarray, y: np.ndarray, cases: np.ndarray, slopes: np.ndarray) -> float:
    loss = 0.0
    for lane in range(len(cases)):
        slopes[lane] = outputs[lane] - y[cases[lane]]
        loss += slopes[lane] * slopes[lane] / 2
    return loss


@kernel
def _gaussian_nll(
    outputs: np.ndarray, y: np.ndarray, cases: np.ndarray, floor: float, slopes: np.ndarray
) -> float:
    store(slopes, TILE, exp(splat(0.0, TILE) - maximum(load(outputs, TILE, TILE), splat(-40.0, TILE))))
    loss = 0.0
    for lane in range(len(cases)):
        error, precision = outputs[lane] - y[cases[lane]], slopes[TILE + lane] * slopes[TILE + lane]
        misfit = (error * error / 2 + floor) * precision
        if misfit > WILD_MISFIT:
            loss += WILD_MISFIT * np.log(misfit / WILD_MISFIT)
            precision *= WILD_MISFIT / misfit
            misfit = WILD_MISFIT
        loss += outputs[TILE + lane] + misfit
        slopes[lane] = error * precision
        slopes[TILE + lane] = 1 - 2 * misfit
    return loss


@kernel
def _forward(
    network: Network,
    parameters: np.ndarray,
    work: Workspace,
    x: np.ndarray,
    y: np.ndarray,
    cases: np.ndarray,
    count: int,
) -> float:
    """Return the summed loss of the first `count` of `cases`, and leave its slopes in the outputs' deltas."""
    starts = network.unit_starts
    gather_tile(x, starts[1], cases, work.activations)
    apply_layers(network, parameters, work)
    outputs, slopes = work.activations[starts[-2] * TILE :], work.deltas[starts[-2] * TILE :]
    if starts[-1] - starts[-2] == 1:
        return _half_squared_error(outputs, y, cases[:count], slopes)
    if network.floor != NO_NOISE_OUTPUT:
        return _gaussian_nll(outputs, y, cases[:count], network.floor, slopes)
    return cross_entropy(outputs, starts[-1] - starts[-2], y, cases[:count], slopes)


@kernel
def _add_batch(
    network: Network,
    parameters: np.ndarray,
    work: Workspace,
    x: np.ndarray,
    y: np.ndarray,
    cases: np.ndarray,
    size: int,
) -> float:
    """Return the summed loss of the first `size` of `cases`, and add its gradient to the workspace's."""
    deltas = work.deltas
    outputs, end = network.unit_starts[-2] * TILE, network.unit_starts[-1] * TILE
    transpose_weights(network, parameters, work)
    loss = 0.0
    for first in range(0, size, TILE):
        count = min(TILE, size - first)
        loss += _forward(network, parameters, work, x, y, cases[first:], count)
        for lane in range(count, TILE):
            for place in range(outputs + lane, end, TILE):
                deltas[place] = 0
        back_propagate(network, work)
    return loss


@kernel
def loss_and_gradient(
    network: Network,
    work: Workspace,
    parameters: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """The means over all cases. Like `values`, `gradient` gets each parameter at its place in `places`."""
    for index in range(len(places)):
        parameters[index] = values[places[index]]
    loss = _add_batch(network, parameters, work, x, y, np.arange(len(y)), len(y))
    share = 1 / len(y)
    for index in range(len(places)):
        gradient[places[index]] = share * work.gradient[index]
        work.gradient[index] = 0
    return share * loss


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
    updates: np.ndarray,
    noise_seed: int,
) -> float:
    """Step through the cases in `order`, and return their mean loss. Each step applies its `Update`."""
    gradient, noise = work.gradient, work.noise
    loss = 0.0
    for batch in range(0, len(order), batch_size):
        size = min(batch_size, len(order) - batch)
        loss += _add_batch(network, parameters, work, x, y, order[batch:], size)
        update = updates[batch // batch_size]
        carry, push, decay, noise_scale, move = update[0], update[1], update[2], update[3], update[4]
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
        loss += _forward(network, parameters, work, x, y, order[first:], count)
    return loss / len(order)
