"""BatchNorm's statistics for the weights as they are, and not averaged over weights that moved."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from ..common.model_handling import NORM, clone, frozen_modules

CASES = 1_536  # on CIFAR, under a tenth of an epoch's time on every backend


def tracking_norms(model: nn.Module) -> dict[str, NORM]:
    frozen = frozen_modules(model)
    norms = {name: module for name, module in model.named_modules() if isinstance(module, NORM)}
    return {name: norm for name, norm in norms.items() if norm.track_running_stats and norm not in frozen}


@torch.no_grad()
def fitted_statistics(
    model: nn.Module, weights: Mapping[str, Tensor], batches: Iterable[Tensor]
) -> dict[str, Tensor]:
    """The means and variances that `model` has on `batches` with these `weights`. It is not changed."""
    copy = clone(model)
    norms = tracking_norms(copy)
    for name, weight in weights.items():
        copy.get_parameter(name).copy_(weight)
    copy.eval()  # no dropout, as when it predicts
    seen = 0
    for x in batches:
        seen += len(x)
        for norm in norms.values():
            norm.train()
            norm.momentum = len(x) / seen  # which makes the running average a plain mean
        copy(x)
    names = [f"{norm}.running_{kind}" for norm in norms for kind in ("mean", "var")]
    return {name: copy.get_buffer(name) for name in names}
