"""One chain's network: its random mask, the prior on its parameters, and where it starts."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from ...method.backends.sparse_mlp.recognition import Layer
from ...method.common.active_weights import Support
from ...method.likelihoods import COMPONENTS
from .plan import Plan

OUTPUT_BIAS_DEVIATION = 3.0
FIXED = -1  # the group of a parameter whose scale is not learnt


class Network(NamedTuple):
    """Each array has an entry for each active parameter, in the order of `support`.

    A parameter is `base * scale of its group * unit value`. Under the prior, the unit values and the
    logarithms of the scales are standard normal.
    """

    layers: list[Layer]
    support: Support
    bases: np.ndarray
    groups: np.ndarray
    start: np.ndarray  # the unit values


def draw_network(plan: Plan, variances: np.ndarray, random: np.random.Generator) -> Network:
    """`variances` are those of the features in the training rows."""
    layers = [Layer(f"layers.{index}.weight", f"layers.{index}.bias") for index in range(len(plan.weights))]
    shapes: dict[str, tuple[int, ...]] = {}
    positions, bases, groups, start = {}, [], [], []
    first_group = 0
    for index, (inputs, outputs) in enumerate(pairwise(plan.widths)):
        is_first, is_last = index == 0, index == len(layers) - 1
        kept = _kept_weights(inputs, outputs, plan.weights[index], random)
        units, sources = np.divmod(kept, inputs)
        shapes |= {layers[index].weight: (outputs, inputs), f"layers.{index}.bias": (outputs,)}
        positions[layers[index].weight] = torch.from_numpy(kept)

        # With scales of 1, each unit's input has a variance near 1.
        if is_first:
            signal = variances[sources].sum() / outputs
            weight_groups = plan.feature_groups[sources]
        elif is_last:
            signal = len(kept) / outputs
            # One component of a mixture may be a spike at a constant value, while the others move.
            weight_groups = units if plan.is_regression else np.zeros_like(units)
        else:
            signal = len(kept) / outputs / 2
            weight_groups = np.zeros_like(units)
        bases += [
            np.full(len(kept), 1 / math.sqrt(signal)),
            np.full(outputs, OUTPUT_BIAS_DEVIATION if is_last else 1),
        ]
        groups += [first_group + weight_groups, np.full(outputs, FIXED)]
        first_group += weight_groups.max() + 1

        if is_last:  # it begins by predicting about the mean, or even odds
            start += [0.1 * random.normal(size=len(kept)), _output_biases(plan) / OUTPUT_BIAS_DEVIATION]
        else:
            start += [random.normal(size=len(kept)), 0.3 * random.normal(size=outputs)]
    return Network(
        layers, Support.from_positions(shapes, positions), *map(np.concatenate, (bases, groups, start))
    )


def _kept_weights(inputs: int, outputs: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Sorted positions in the flat matrix. Every unit gets an equal share, give or take one."""
    ranks = random.permuted(np.tile(np.arange(inputs), (outputs, 1)), axis=1)
    shares = np.full(outputs, count // outputs) + (np.arange(outputs) < count % outputs)
    return np.flatnonzero(ranks < shares[:, None])


def _output_biases(plan: Plan) -> np.ndarray:
    if not plan.is_regression:
        return np.zeros(plan.widths[-1])
    # The narrowest component starts as the likeliest, so that the others are free to model the tails.
    centres, log_noises, logits = (
        np.zeros(COMPONENTS),
        np.linspace(-1.5, 0, COMPONENTS),
        np.linspace(1, -1, COMPONENTS),
    )
    return np.concatenate([centres, log_noises, logits])
