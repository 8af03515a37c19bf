"""Masks that change as the network trains, so that no dense network is ever trained."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .common.checks import check_choice, check_count, check_number
from .common.seeding import derive_seed, resolve_seed
from .masks import Mask, erdos_renyi_mask
from .samplers.schedules import cosine
from .training import train_sgd
from .training.trajectory import Cases

RULES = ("SET", "RigL")
SETTLED = 0.75  # the share of the run after which the mask stays as it is


@dataclass(frozen=True)
class Regrowth:
    """Between epochs each layer drops its smallest weights, and grows as many, which start at zero.

    SET (Mocanu et al., 2018) grows them at random, and RigL (Evci et al., 2020) where the gradient is
    steepest. They move once in `every` epochs, and their share falls from `fraction` to none along a cosine.
    That schedule and the start at zero are RigL's: the original SET moves a fixed share, to random values.
    Pass one to `train_sgd` as `rewire`, or call `regrown_mask`.
    """

    rule: str
    fraction: float = 0.3
    every: int = 1

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)
        check_number("fraction", self.fraction, at_most=1)
        check_count("every", self.every)

    def __call__(
        self,
        mask: Mask,
        weights: Mapping[str, Tensor],
        gradients: Callable[[], Mapping[str, Tensor]],
        epoch: int,
        epochs: int,
    ) -> Mask | None:
        done = epoch / epochs
        if done >= SETTLED or epoch % self.every:
            return None
        slopes = gradients() if self.rule == "RigL" else {}
        regrown = {}
        for name, keep in mask.items():
            active = keep.flatten().nonzero()[:, 0]
            moving = round(self.fraction * cosine(done / SETTLED) * len(active))
            kept = keep.flatten().clone()
            kept[active[weights[name].flatten()[active].abs().topk(moving, largest=False).indices]] = False
            appeal = slopes[name].flatten().abs() if slopes else torch.rand(keep.numel())
            kept[appeal.masked_fill(kept, -1).topk(moving).indices] = True
            regrown[name] = kept.view_as(keep)
        return regrown


def regrown_mask(
    model: nn.Module,
    data: Cases,
    sparsity: float,
    *,
    rule: str = "RigL",
    fraction: float = Regrowth.fraction,
    seed: int | None = None,
    **sgd: Any,
) -> Mask:
    """Train `model` in place from an Erdős–Rényi mask that is rewired after each epoch, and return the last.

    Each layer keeps its count of weights. The last quarter of the epochs run in the final mask, so a chain
    can start from `model` at once.

    Args:
        rule: where weights grow: "SET" at random, and "RigL" where a batch's dense gradient is steepest.
        fraction: the share of each layer's weights that moves at first, the smallest ones. It falls to zero.
        **sgd: passed to `train_sgd`, for instance `epochs`.
    """
    rewire = Regrowth(rule, fraction)
    seed = resolve_seed(seed)
    start = erdos_renyi_mask(model, sparsity, seed=seed)
    return train_sgd(model, data, mask=start, rewire=rewire, seed=derive_seed(seed, rule), **sgd).mask
