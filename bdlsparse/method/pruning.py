"""Iterative magnitude pruning, with and without rewinding."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from .common.checks import check_count
from .common.model_handling import clone
from .common.progress import progress_bar
from .common.seeding import derive_seed, resolve_seed
from .masks import Mask, check_fraction, full_mask, magnitude_mask
from .posterior.chain import Chain
from .training import train_sgd
from .training.cases import Cases, as_split


def prune(model: nn.Module, trained: Chain, fraction: float, rewind_to: Mapping[str, Tensor] | None) -> Mask:
    """One round: the mask without the smallest weights of `trained`. `model` gets the next round's start."""
    model.load_state_dict(model.state_dict() | trained.state_dict())
    mask = magnitude_mask(model, fraction, mask=trained.mask)
    if rewind_to is not None:
        model.load_state_dict(rewind_to)
    return mask


def iterative_pruning(
    model: nn.Module,
    data: Cases,
    *,
    rounds: int,
    rewind: bool = False,
    fraction: float = 0.2,
    seed: int | None = None,
    progress: bool = True,
    **sgd: Any,
) -> list[Chain]:
    """Train, remove the smallest `fraction` of the active weights, and repeat. `model` is not changed.

    >>> data = bs.load_data("fmnist-subset")
    >>> networks = bs.iterative_pruning(bs.MLP200(), data.train, rounds=2, epochs=1, seed=0)
    >>> [round(network.sparsity, 2) for network in networks]
    [0.0, 0.2, 0.36]

    Args:
        rounds: how often to prune. At 20% a round, 8, 10 and 14 give the paper's three sparsities.
        rewind: False for IP, where each round trains on from the last. True for IPR, where each starts
            again from the state of `model`, biases and BatchNorm included.
        **sgd: passed to `train_sgd`, for instance `epochs` or `backend`.

    Returns:
        The trained network of each level, from the dense one at index 0 to the sparsest at index `rounds`.
        Each has its `mask`, `sparsity`, `state_dict()` and `backend`.
    """
    check_count("rounds", rounds, minimum=0)
    check_fraction("fraction", fraction)
    seed = resolve_seed(seed)
    network = clone(model)
    mask = full_mask(model)
    data = as_split(data, model)
    levels: list[Chain] = []
    with progress_bar("IPR" if rewind else "IP", rounds + 1, show=progress, unit="round") as bar:
        for level in range(rounds + 1):
            if level > 0:
                mask = prune(network, levels[-1], fraction, model.state_dict() if rewind else None)
            round_seed = derive_seed(seed, "round", level)
            levels.append(train_sgd(network, data, mask=mask, seed=round_seed, progress=progress, **sgd))
            bar.update()
    return levels
