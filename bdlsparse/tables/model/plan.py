"""How large the network is, and how long its chains run.

The constants come from trials on the training rows of the tables that the chapter on regression uses.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...method.common.checks import check_number
from ...method.data.split import Data
from ...method.likelihoods import COMPONENTS
from ...method.posterior.features import Features
from ..export.c_source import most_flash
from ..inputs.pieces import STAND_INS
from ..inputs.table_inputs import TableInputs
from .ramps import Inputs, Ramp, as_features

CHAINS, SAMPLES = 4, 12
WIDTH = 48
FIRST_LAYER_WEIGHTS, WEIGHTS_PER_INPUT = 4_000, 8  # the first layer has the larger of the two
RAMPS, MOST_RAMPS_EACH, FEWEST_RAMPS_EACH = 360, 96, 4
MANY_NUMBERS = 100  # more than these get no ramps
MANY_CLASSES = 10  # with more, the last layer is sparse too, and a trial fit calibrates the probabilities
STEPS, ROWS_FOR_THAT = 10_000, 10_000
NARROWEST = 4


@dataclass(frozen=True, eq=False)
class Plan:
    features: Features
    feature_groups: np.ndarray  # the features of a group share the scale of their weights
    widths: tuple[int, ...]
    weights: tuple[int, ...]  # the active ones of each layer
    is_regression: bool
    chains: int = CHAINS
    samples: int = SAMPLES  # in each chain
    steps: int = 0  # of each chain

    def __str__(self) -> str:
        dense = sum(inputs * outputs for inputs, outputs in pairwise(self.widths))
        return (
            f"MLP {'-'.join(map(str, self.widths))}, {1 - sum(self.weights) / dense:.0%} sparse; "
            f"{self.chains} chains of SGHMC, each with {self.steps:,} steps and {self.samples} samples"
        )


def plan_for(data: Data, max_kilobytes: float | None, effort: float) -> Plan:
    check_number("effort", effort, positive=True)
    inputs = Inputs(data.train.x)
    plan = _sized(data, inputs, WIDTH) if max_kilobytes is None else _within(data, inputs, max_kilobytes)
    rows = len(data.train)
    steps = min(STEPS, 3_000 + 10 * rows) * math.sqrt(max(1, rows / ROWS_FOR_THAT))
    return replace(plan, steps=max(10 * plan.samples, math.ceil(effort * steps)))


def _sized(data: Data, inputs: Inputs, width: int) -> Plan:
    share = width / WIDTH
    each = np.clip(RAMPS // max(1, inputs.numbers), FEWEST_RAMPS_EACH, MOST_RAMPS_EACH)
    ramps = inputs.ramps(0 if inputs.numbers > MANY_NUMBERS else int(share * each))
    outputs = len(data.classes) or 3 * COMPONENTS
    first = min(len(ramps) * width / 2, share**2 * max(FIRST_LAYER_WEIGHTS, WEIGHTS_PER_INPUT * len(ramps)))
    last = width * outputs if outputs <= MANY_CLASSES else width * outputs // 2
    weights = (max(width, round(first)), width * width // 2, last)
    features, groups = as_features(inputs.count, ramps), _groups(data, ramps)
    return Plan(features, groups, (len(ramps), width, width, outputs), weights, not data.classes)


def _groups(data: Data, ramps: list[Ramp]) -> np.ndarray:
    """A column's straight features are one group, and its ramps another: its effect may need no ramps."""
    sources, is_straight = np.array([(ramp.source, ramp.is_straight) for ramp in ramps]).T
    if isinstance(data.preprocessing, TableInputs):
        sources = data.preprocessing.input_groups[sources]
    return np.unique(2 * sources + is_straight, return_inverse=True)[1]


def _within(data: Data, inputs: Inputs, kilobytes: float) -> Plan:
    """The widest network of which enough samples fit."""
    check_number("max_kilobytes", kilobytes, positive=True)
    for width in (*range(WIDTH, 16, -4), *range(16, NARROWEST - 1, -1)):
        plan = _sized(data, inputs, width)
        for samples in range(SAMPLES, STAND_INS // CHAINS - 1, -1):
            flash = most_flash(plan.features, plan.widths, sum(plan.weights), CHAINS, samples, data) / 1000
            if flash <= kilobytes:
                return replace(plan, samples=samples)
    raise ValueError(
        f"The smallest posterior for these data takes {math.ceil(flash)} kB. Raise max_kilobytes to that, "
        "or leave out some columns."
    )
