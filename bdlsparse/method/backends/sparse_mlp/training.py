"""Epochs of SGD or SGHMC on the active weights alone."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...common.active_weights import Support
from ...data.split import Split
from ...likelihoods import Heteroscedastic, Likelihood
from ...samplers.update import Update
from ..simd.tiles import aligned_zeros
from ..simd.vectors import OCTET, TILE
from . import training_kernels
from .recognition import Layer, useful_units
from .training_kernels import CLOSES, NO_NOISE_OUTPUT, OPENS, PENDING_SUMS, Network, Segments, Workspace

BLOCK = 112  # source units whose tile rows, 28 kB, stay in the L1 cache together
SHORTEST_USEFUL_SEGMENT = 5  # below it, reloading a target for each block costs more than the cache saves


class SparseEngine:
    """It reads the model once, and leaves it alone."""

    def __init__(
        self,
        model: nn.Module,
        layers: Sequence[Layer],
        data: Split,
        support: Support,
        batch_size: int,
        likelihood: Likelihood,
    ) -> None:
        self.model, self.batch_size = model, batch_size
        self.x, self.y = _arrays(data)
        floor = likelihood.floor if isinstance(likelihood, Heteroscedastic) else NO_NOISE_OUTPUT
        self.network, self.order = lay_out(layers, support, floor)
        self.values, self.momenta = aligned_zeros(support.size), aligned_zeros(support.size)
        self.values[:] = support.gather(dict(model.named_parameters())).numpy()[self.order]
        self.work = workspace_for(self.network, support.size)
        # An empty epoch compiles or loads the kernel, which would otherwise count as the first epoch's time.
        self.run_epoch(torch.arange(0), [], noise_seed=0)

    def run_epoch(self, order: Tensor, updates: list[Update], noise_seed: int) -> float:
        state = self.network, self.work, self.values, self.momenta
        steps = order.numpy(), self.batch_size, np.array(updates, np.float32).reshape(-1, len(Update._fields))
        return training_kernels.run_epoch(*state, self.x, self.y, *steps, noise_seed)

    def mean_loss(self, data: Split) -> float:
        x, y = _arrays(data)
        return training_kernels.mean_loss(self.network, self.work, self.values, x, y, np.arange(len(y)))

    def loss_and_gradient(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        state = self.network, self.work, self.values
        gradient = np.empty(len(values))
        loss = training_kernels.loss_and_gradient(*state, self.x, self.y, self.order, values, gradient)
        return loss, gradient

    def get_state(self) -> tuple[Tensor, Tensor]:
        values, momenta = np.empty_like(self.values), np.empty_like(self.momenta)
        values[self.order], momenta[self.order] = self.values, self.momenta
        return torch.from_numpy(values), torch.from_numpy(momenta)

    def set_state(self, values: Tensor, momenta: Tensor) -> None:
        self.values[:] = values.numpy()[self.order]
        self.momenta[:] = momenta.numpy()[self.order]


def _arrays(data: Split) -> tuple[np.ndarray, np.ndarray]:
    """Classes come as floats too, so that one compiled kernel serves both likelihoods."""
    return data.x.contiguous().numpy().reshape(-1), data.y.float().contiguous().numpy()


def workspace_for(network: Network, parameters: int) -> Workspace:
    tile_size = int(network.unit_starts[-1]) * TILE
    longest_segment = int(np.diff(network.forward.weight_starts).max(initial=0))
    return Workspace(
        activations=aligned_zeros(tile_size),
        deltas=aligned_zeros(tile_size),
        gradient=aligned_zeros(parameters + OCTET),
        partials=aligned_zeros((PENDING_SUMS + longest_segment + OCTET) * OCTET),
        transposed=aligned_zeros(len(network.backward_weights)),
        noise=aligned_zeros(parameters + -parameters % TILE),
    )


def lay_out(
    layers: Sequence[Layer], support: Support, floor: float = NO_NOISE_OUTPUT
) -> tuple[Network, np.ndarray]:
    """The network for the kernels, and where each of its parameters is in the support's vector."""
    shapes = [support.shapes[layer.weight] for layer in layers]
    starts = np.cumsum([0, shapes[0][1], *(shape[0] for shape in shapes)])
    useful = useful_units(layers, support)
    matrices, positions = [], []
    for index, layer in enumerate(layers):
        rows, columns = support.rows_and_columns(layer.weight)
        matters = useful[index][rows]
        matrices.append((rows[matters] + starts[index + 1], columns[matters] + starts[index]))
        positions.append(support.slices[layer.weight].start + np.flatnonzero(matters))
    units = [np.flatnonzero(flags) + start for flags, start in zip(useful, starts[1:], strict=False)]
    forward, permutations = _segments(matrices, units)
    order = [places[permutation] for places, permutation in zip(positions, permutations, strict=True)]
    firsts = np.cumsum([0, *map(len, order)])
    transposes = [
        (sources[p], targets[p]) for (targets, sources), p in zip(matrices, permutations, strict=True)
    ]
    backward, permutations = _segments(transposes[1:], units[:-1])
    backward_weights = _joined([firsts[index + 1] + p for index, p in enumerate(permutations)])
    biases = np.full(starts[-1], -1)
    for index, layer in enumerate(layers):
        if layer.bias is not None:
            kept, _ = support.rows_and_columns(layer.bias)
            biases[starts[index + 1] + kept] = sum(map(len, order)) + np.arange(len(kept))
            order.append(support.slices[layer.bias].start + np.arange(len(kept)))
    # Weights that cannot reach the logits have no gradient, but still feel the prior and the noise.
    order.append(np.setdiff1d(np.arange(support.size), np.concatenate(order), assume_unique=True))
    return Network(starts, forward, backward, backward_weights, biases, floor), np.concatenate(order)


def _segments(
    matrices: Sequence[tuple[np.ndarray, np.ndarray]], units_fed: Sequence[np.ndarray]
) -> tuple[Segments, list[np.ndarray]]:
    """Cut matrices, given as each weight's target and source unit, into segments and their weights' order."""
    lengths, targets, roles, weight_sources, permutations = [], [], [], [], []
    for (rows, sources), fed in zip(matrices, units_fed, strict=True):
        units = fed.max(initial=0) + 1
        blocks = np.unique(sources, return_inverse=True)[1] // BLOCK  # unused sources take no cache
        if len(rows) < SHORTEST_USEFUL_SEGMENT * len(np.unique(blocks * units + rows)):
            blocks[:] = 0
        # A segment is one row in one block. A row without weights gets an empty one, which sets its unit.
        keys = np.union1d(blocks * units + rows, np.setdiff1d(fed, rows))
        segment_of = np.searchsorted(keys, blocks * units + rows)
        sizes = np.bincount(segment_of, minlength=len(keys))
        # Segments of one length follow each other, so that the processor predicts where each loop ends.
        ranking = np.lexsort((sizes, keys // units))
        segment_rows, role = keys[ranking] % units, np.zeros(len(keys))
        role[np.unique(segment_rows, return_index=True)[1]] += OPENS
        role[::-1][np.unique(segment_rows[::-1], return_index=True)[1]] += CLOSES
        permutations.append(np.argsort(np.argsort(ranking)[segment_of], kind="stable"))
        lengths.append(sizes[ranking])
        targets.append(segment_rows * TILE)
        roles.append(role)
        weight_sources.append(sources[permutations[-1]] * TILE)
    layer_starts = np.cumsum([0, *map(len, lengths)])
    weight_starts = _joined([np.zeros(1), np.cumsum(_joined(lengths))])
    return Segments(
        layer_starts, weight_starts, *map(_joined, (targets, roles, weight_sources))
    ), permutations


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *arrays]).astype(np.uint32)
