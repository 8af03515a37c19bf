"""The network, prior, sampler and length that suit data of a size.

The constants come from trials on the training rows of UCI tables, of bike sharing and of Fashion-MNIST.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

from ..common.checks import check_number
from ..data.split import Data
from ..posterior.export.c_source import most_flash

MANY_INPUTS = 100
# Work is counted in passes of one weight over one case. This much is 35 to 55 s on one core.
WORK, ROWS_FOR_THAT = 3e11, 10_000
STEP_OVERHEAD = 3e5  # Python's, for a step of MCLMC
MINIBATCH_COST = 2  # SGHMC's epoch, in full-batch gradients
LEAST_MCLMC_STEPS = 7_000  # a chain that cannot afford so many does better with minibatches
ENOUGH_SAMPLES, FEWEST_SAMPLES, NARROWEST = 16, 8, 6  # down to so few, samples are cheaper to lose than width


@dataclass(frozen=True)
class Plan:
    widths: tuple[int, ...]
    weights: int  # the active ones
    prior_precision: float
    noise_prior: float
    chains: int = 8
    samples: int = 25  # in each chain
    sampler: str = "MCLMC"
    passes: int = 0  # of each chain, over all the data

    @property
    def sparsity(self) -> float:
        return 1 - self.weights / _dense_weights(self.widths)

    def __str__(self) -> str:
        return (
            f"MLP {'-'.join(map(str, self.widths))}, {self.sparsity:.0%} sparse; {self.chains} chains of "
            f"{self.sampler}, each with {self.passes:,} passes over the data and {self.samples} samples"
        )


def plan_for(data: Data, max_kilobytes: float | None, effort: float) -> Plan:
    check_number("effort", effort, positive=True)
    plan = _sized(data, scale=1.0) if max_kilobytes is None else _within(data, max_kilobytes)
    rows = len(data.train)
    work = WORK * math.sqrt(max(1, rows / ROWS_FOR_THAT)) / plan.chains
    steps = work / (rows * plan.weights + STEP_OVERHEAD)
    if steps >= LEAST_MCLMC_STEPS:
        useful = max(2_000, rows * (40 if data.train.target else 8))  # few rows make an easy posterior
        return replace(plan, passes=math.ceil(effort * min(steps, useful)))
    epochs = max(30, steps / MINIBATCH_COST)
    return replace(plan, sampler="SGHMC", samples=min(plan.samples, 10), passes=math.ceil(effort * epochs))


def _sized(data: Data, scale: float) -> Plan:
    rows, inputs, outputs = len(data.train), data.train.x[0].numel(), len(data.classes) or 2
    noise_prior = max(80 / rows**2, 2e-6 * rows)
    if inputs > MANY_INPUTS:
        widths = (inputs, *[round(100 * scale)] * 2, outputs)
        weights = min(round(scale * (3_000 + 8 * inputs + 30 * outputs)), _dense_weights(widths) // 2)
        return Plan(widths, weights, 10.0, noise_prior)
    width = 24 if rows < 3_000 else 32 if rows < 50_000 else 48
    widths = (inputs, *[round(max(width, outputs) * scale)] * 4, outputs)
    prior_precision = 1.5  # logits must be free to grow far larger than a standardised target
    if data.train.target:
        prior_precision = 6.0 if rows < 200 else 3.0
    return Plan(widths, _dense_weights(widths) // 2, prior_precision, noise_prior)


def _within(data: Data, kilobytes: float) -> Plan:
    """The widest network of which enough samples fit; or else the narrowest, with what samples do."""

    def flash(plan: Plan) -> float:
        return most_flash(plan.widths, plan.weights, plan.chains, plan.samples, data) / 1000

    check_number("max_kilobytes", kilobytes, positive=True)
    plans = [_sized(data, scale=share / 24) for share in range(24, NARROWEST - 1, -1)]
    for plan in plans:
        least = FEWEST_SAMPLES if plan is plans[-1] else ENOUGH_SAMPLES
        for samples in range(plan.samples, least // plan.chains - 1, -1):
            if flash(smaller := replace(plan, samples=samples)) <= kilobytes:
                return smaller
    raise ValueError(
        f"The smallest posterior for these data takes {math.ceil(flash(smaller))} kB. Raise max_kilobytes to "
        "that, or leave out some columns."
    )


def _dense_weights(widths: tuple[int, ...]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))
