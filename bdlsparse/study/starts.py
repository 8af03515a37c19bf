"""The weights and the mask from which a run starts: what tells one method from another."""

from torch import nn

from ..masks import (
    Mask,
    erdos_renyi_mask,
    layer_sparsities,
    magnitude_mask,
    maskable_weights,
    random_global_mask,
    random_layerwise_mask,
)
from ..models import MLP, build_model
from ..posterior.chain import Chain
from .runs import Run

_RANDOM_MASKS = {"RLM(F)": random_layerwise_mask, "RGM": random_global_mask, "ER": erdos_renyi_mask}


def start_of(run: Run, parent: Chain | None) -> tuple[nn.Module, Mask]:
    """`parent` is the result of `run.parent`."""
    model = build_model(run.setup.architecture, seed=run.seed)
    weights = sum(weight.numel() for weight in maskable_weights(model).values())
    kept = _kept_after(run.rounds, run.fraction, weights)
    if run.method == "Narrow":
        assert isinstance(model, MLP)
        model = _narrowed(model, kept - weights + sum(p.numel() for p in model.parameters()), run.seed)
    if parent is None:
        draw = _RANDOM_MASKS.get(run.method)
        return model, draw(model, 1 - kept / weights, seed=run.seed) if draw else {}
    if run.stage == "fresh":
        return model, random_layerwise_mask(model, layer_sparsities(parent.mask), seed=run.seed)
    model.load_state_dict(parent.state_dict())
    if run.stage == "continue":
        return model, parent.mask
    mask = magnitude_mask(model, 1 - kept / round(weights * (1 - parent.sparsity)), mask=parent.mask)
    if run.method == "IPR":
        model = build_model(run.setup.architecture, seed=run.lineage()[0].seed)
    return model, mask


def _kept_after(rounds: int, fraction: float, weights: int) -> int:
    """Each round prunes whole weights, and every method must keep exactly as many as pruning does."""
    for _ in range(rounds):
        weights = round(weights * (1 - fraction))
    return weights


def _narrowed(model: MLP, parameters: int, seed: int) -> MLP:
    """The MLP of the same depth and equal hidden widths that comes closest to `parameters`."""
    inputs, *hidden, classes = model.widths

    def excess(width: int) -> int:
        count = (inputs + 1) * width + (len(hidden) - 1) * (width + 1) * width + (width + 1) * classes
        return abs(count - parameters)

    return MLP([inputs, *[min(range(1, max(hidden) + 1), key=excess)] * len(hidden), classes], seed=seed)
