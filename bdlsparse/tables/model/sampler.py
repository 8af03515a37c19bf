"""The one sampler for tables of every size: SGHMC, with a prior that learns its own scales.

- **Prior.** A weight is a scale times a standard normal. The weights of one input share a scale, and so do
  those of each later layer. The scales are sampled too, so the data decide which inputs matter, and how
  complex the function is (Neal's automatic relevance determination).
- **Steps.** Each coordinate's learning rate is divided by the root mean square of its gradient, so that one
  setting serves any data.
- **Temperature.** It is 1 from the first step. Any colder, the scales grow and the network overfits.
- **Samples.** Each is an average over the last steps, which removes the jitter that minibatches add.

That average, the adapting learning rates and a regression's blended loss all make the predictions better.
They also mean that the samples only approximate the posterior.
"""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch

from ...method.backends.select import Backend
from ...method.backends.simd.tiles import aligned_zeros
from ...method.backends.simd.vectors import TILE
from ...method.backends.sparse_mlp.training import lay_out, workspace_for
from ...method.models import MLP
from ...method.posterior.chain import Chain
from ...method.training.trajectory import DivergenceError
from . import kernels
from .kernels import Coordinates, Rows, State
from .network import FIXED, Network
from .plan import STEPS, Plan

BATCH = 2 * TILE
FIRST_LR, LAST_LR = 0.004, 0.0007  # the second is reached at the end of burn-in
WARM_UP_STEPS = 50
BURN_IN = 0.6  # as a share of the steps
AVERAGED_STEPS = 100
STEPS_AT_ONCE = 500  # between two chances to stop


def learning_rates(steps: np.ndarray, total: int) -> np.ndarray:
    warming_up = np.minimum(1, (steps + 1) / WARM_UP_STEPS)
    last = LAST_LR * math.sqrt(min(1, STEPS / total))  # a longer chain can afford smaller, more exact steps
    return warming_up * np.interp(steps, [0, BURN_IN * total], [FIRST_LR, last])


class Batches:
    """Rows in random order, epoch after epoch. With `weights`, an epoch has each row in proportion."""

    def __init__(self, rows: int, weights: np.ndarray | None, random: np.random.Generator) -> None:
        self._rows, self._random = rows, random
        self._shares = None if weights is None else weights.cumsum() / weights.sum()
        self._left = np.zeros(0, np.int64)

    def take(self, count: int) -> np.ndarray:
        needed = count * BATCH
        if len(self._left) < needed:
            epochs = math.ceil((needed - len(self._left)) / self._rows)
            order = self._random.permuted(np.tile(self._epoch(), (epochs, 1)), axis=1)
            self._left = np.concatenate([self._left, order.ravel()])
        batches, self._left = self._left[:needed], self._left[needed:]
        return batches.reshape(count, BATCH)

    def _epoch(self) -> np.ndarray:
        if self._shares is None:
            return np.arange(self._rows)
        evenly_spread = (np.arange(self._rows) + self._random.random()) / self._rows
        return np.searchsorted(self._shares[:-1], evenly_spread)


def run_chain(
    plan: Plan, network: Network, rows: Rows, batches: Batches, seed: int, after_steps: Callable[[int], None]
) -> Chain:
    """`after_steps` hears of the progress, and may raise to stop the chain.

    The chain's trace has one row for the burn-in, and one for each sample.
    """
    layout, order = lay_out(network.layers, network.support)
    work, state = workspace_for(layout, len(order)), _start(network, order)
    scratch = aligned_zeros(kernels.MIXTURE_SCRATCH + rows.inputs * TILE)
    ends = np.linspace(BURN_IN * plan.steps, plan.steps, plan.samples + 1).astype(int)
    averaged_steps = float(min(AVERAGED_STEPS, max(1, plan.steps / 80)))
    samples, trace = np.empty((plan.samples + 1, len(order)), np.float32), []
    for index, (first, end) in enumerate(zip([0, *ends], ends, strict=False)):
        started, loss = time.thread_time(), 0.0
        for steps in _stretches(first, end):
            rates = learning_rates(steps, plan.steps)
            mean_loss = kernels.run_steps(
                layout,
                work,
                state,
                rows,
                batches.take(len(steps)),
                rates,
                steps[0],
                averaged_steps,
                seed,
                scratch,
            )
            loss += mean_loss * len(steps) / (end - first)
            after_steps(len(steps))
        samples[index, order] = state.averages
        trace.append([rates[-1], loss, math.nan, math.nan, time.thread_time() - started])
    if not np.isfinite(samples).all():
        raise DivergenceError("A chain diverged. Look for inputs or targets of an extreme size.")
    with torch.device("meta"):
        architecture = MLP(plan.widths).float().eval()
    backend = Backend("sparse", "the sampler for tables has no other")
    values = torch.from_numpy(samples[1:])  # the first is where burn-in ended
    report = {"steps": float(plan.steps)}
    return Chain(architecture, network.support, values, {}, np.array(trace), backend, report=report)


def _stretches(first: int, end: int) -> Iterator[np.ndarray]:
    return (np.arange(step, min(step + STEPS_AT_ONCE, end)) for step in range(first, end, STEPS_AT_ONCE))


def _start(network: Network, order: np.ndarray) -> State:
    def aligned(values: np.ndarray) -> np.ndarray:
        copy = aligned_zeros(len(values))
        copy[:] = values
        return copy

    def at_rest(values: np.ndarray) -> Coordinates:
        return Coordinates(aligned(values), aligned_zeros(len(values)), aligned_zeros(len(values)))

    bases, groups, units = network.bases[order], network.groups[order], network.start[order]
    scales = int(groups.max()) + 1
    return State(
        units=at_rest(units),
        log_scales=at_rest(np.zeros(scales)),
        bases=aligned(bases),
        groups=np.where(groups == FIXED, scales, groups).astype(np.uint32),
        scales=aligned(bases),
        parameters=aligned(bases * units),
        averages=aligned(bases * units),
        scale_slopes=aligned_zeros(len(order)),
        squared_error=np.ones(1),
    )
