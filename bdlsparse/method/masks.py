"""Masks: which weights a sparse network keeps.

A mask maps parameter names to boolean tensors, True where the weight is kept. The functions here mask
the weights of linear, convolutional, recurrent and attention layers, never biases, BatchNorm or what is
frozen, and a sparsity is the fraction of those weights that is removed.
"""

import re
import warnings
from collections.abc import Mapping
from itertools import pairwise
from numbers import Real

import torch
from torch import Tensor, nn

from .common.seeding import seeded
from .data.tensors import as_tensor

Mask = dict[str, Tensor]

_MASKABLE_LAYERS = (
    nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d,
    nn.Bilinear, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention,
)  # fmt: skip
# Not weight_v, weight_orig and their kin, from which a layer computes its weight.
_WEIGHT = re.compile(r"(\w+_proj_)?weight(_(ih|hh|hr)\w*)?(?<!_orig)(?<!_v)(?<!_g)")
_FEWEST_ZEROS = 0.01  # as a share of the weights. Rounding leaves fewer in a dense network


class EmptyLayerWarning(UserWarning):
    """A mask keeps no weight of some layer, or no path from some input to the output."""


def maskable_weights(model: nn.Module) -> dict[str, nn.Parameter]:
    layers = (module for module in model.modules() if isinstance(module, _MASKABLE_LAYERS))
    direct = (entry for layer in layers for entry in layer.named_parameters(recurse=False))
    weights = {
        id(parameter) for name, parameter in direct if _WEIGHT.fullmatch(name) and parameter.requires_grad
    }
    return {name: parameter for name, parameter in model.named_parameters() if id(parameter) in weights}


def full_mask(model: nn.Module) -> Mask:
    """The mask that keeps everything."""
    weights = maskable_weights(model)
    if not weights:
        raise ValueError(
            "The model has no plain linear or convolutional weights that are not frozen. Unfreeze some, or "
            "write its mask by hand."
        )
    trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}
    others = {
        name: p.numel() for name, p in trainable.items() if name not in weights and p.squeeze().ndim > 1
    }
    if others:
        covered = sum(weight.numel() for weight in weights.values())
        share = covered / (covered + sum(others.values()))
        warnings.warn(
            f"The mask leaves out {', '.join(others)}. It covers {share:.1%} of the weights, so the model's "
            "true sparsity is that share of the mask's. To mask the rest, add them to the mask by name.",
            stacklevel=3,
        )
    return {name: torch.ones(weight.shape, dtype=torch.bool) for name, weight in weights.items()}


def mask_of_zeros(weights: Mapping[str, Tensor]) -> Mask:
    """The mask in which these weights were trained, as their zeros show it. Empty if they are dense."""
    mask = {name: weight.detach() != 0 for name, weight in weights.items()}
    in_use = {name: keep for name, keep in mask.items() if keep.any()}  # a dense layer may start at zero
    return mask if mask_sparsity(in_use) >= _FEWEST_ZEROS else {}


def mask_of_model(model: nn.Module) -> Mask:
    """What `mask_of_zeros` finds in its layers, and in any other matrix that it trains."""
    weights = maskable_weights(model)
    mask = mask_of_zeros(weights)
    for name, parameter in model.named_parameters():
        if name not in weights and parameter.ndim > 1 and parameter.requires_grad:
            mask |= mask_of_zeros({name: parameter})
    return mask


def without_frozen(mask: Mask, parameters: Mapping[str, Tensor]) -> Mask:
    """A mask may be older than the freezing, or written by hand."""
    frozen = [name for name in mask if not parameters[name].requires_grad]
    if spared := [name for name in frozen if parameters[name][~mask[name]].any()]:
        warnings.warn(f"The mask is not applied to what is frozen: {', '.join(spared)}.", stacklevel=4)
    return {name: keep for name, keep in mask.items() if name not in frozen}


def mask_sparsity(mask: Mapping[str, Tensor]) -> float:
    """The fraction of the masked layers' weights that `mask` removes."""
    total = sum(keep.numel() for keep in mask.values())
    return 1 - sum(int(keep.sum()) for keep in mask.values()) / total if total else 0.0


def layer_sparsities(mask: Mapping[str, Tensor]) -> dict[str, float]:
    """The fraction that `mask` removes from each layer."""
    return {name: mask_sparsity({name: keep}) for name, keep in mask.items()}


def random_layerwise_mask(
    model: nn.Module, sparsity: float | Mapping[str, float], *, seed: int | None = None
) -> Mask:
    """Keep a uniformly random set of weights in each layer.

    One sparsity for all layers is the paper's RLM(F). `layer_sparsities(pruned_mask)` as the sparsity
    gives RLM(IP) or RLM(IPR), with exactly the pruned mask's count in each layer.

    >>> mask = bs.random_layerwise_mask(bs.MLP200(), 0.9, seed=0)
    >>> [int(keep.sum()) for keep in mask.values()]
    [15680, 4000, 200]
    """
    mask = full_mask(model)
    sizes = {name: keep.numel() for name, keep in mask.items()}
    if isinstance(sparsity, Mapping):
        if sparsity.keys() != sizes.keys():
            raise ValueError(f"Give one sparsity for each of {list(sizes)}, not for {list(sparsity)}.")
        # A pruned mask may have emptied a layer, and its sparsities must still be usable.
        counts = {name: 0 if sparsity[name] == 1 else _kept(sizes[name], sparsity[name]) for name in sizes}
    else:
        counts = _apportion(_kept(sum(sizes.values()), sparsity), sizes)
    with seeded(seed, "layerwise mask"):
        mask = {name: (torch.randperm(sizes[name]) < counts[name]).view_as(mask[name]) for name in mask}
    return _warn_of_lost_inputs(model, warn_of_empty_layers(mask))


def erdos_renyi_mask(model: nn.Module, sparsity: float, *, seed: int | None = None) -> Mask:
    """A random mask that gives each layer weights in proportion to the sum of its dimensions.

    Small layers thus stay denser, as they do under pruning, but nothing has to be trained. A layer
    whose share exceeds its size is kept whole, and the others divide the rest.

    >>> mask = bs.erdos_renyi_mask(bs.MLP200(), 0.9, seed=0)
    >>> [round(sparsity, 1) for sparsity in bs.layer_sparsities(mask).values()]
    [0.9, 0.9, 0.0]
    """
    shapes = {name: keep.shape for name, keep in full_mask(model).items()}
    left = _kept(sum(shape.numel() for shape in shapes.values()), sparsity)
    shares = {name: sum(shape) for name, shape in shapes.items()}
    while True:
        counts = _apportion(left, shares)
        whole = [name for name in shares if counts[name] > shapes[name].numel()]
        if not whole:
            break
        for name in whole:
            left -= shapes[name].numel()
            del shares[name]
    rates = {name: 1 - counts.get(name, shape.numel()) / shape.numel() for name, shape in shapes.items()}
    return random_layerwise_mask(model, rates, seed=seed)


def random_global_mask(model: nn.Module, sparsity: float, *, seed: int | None = None) -> Mask:
    """Keep a uniformly random set of all the weights, whatever their layer: the paper's RGM."""
    mask = full_mask(model)
    total = sum(keep.numel() for keep in mask.values())
    with seeded(seed, "global mask"):
        flat = torch.randperm(total) < _kept(total, sparsity)
    return _warn_of_lost_inputs(model, warn_of_empty_layers(unflatten(flat, mask)))


def magnitude_mask(model: nn.Module, fraction: float, *, mask: Mapping[str, Tensor] | None = None) -> Mask:
    """Remove `fraction` of the weights that `mask` keeps: the smallest in magnitude over all layers.

    Among equal magnitudes the earlier weight stays, so the count is always exact.
    """
    parameters = dict(model.named_parameters())
    given = without_frozen(check_mask(mask, parameters), parameters)
    current = full_mask(model) | {name: keep.cpu() for name, keep in given.items()}
    active = torch.cat([keep.flatten() for keep in current.values()])
    magnitudes = torch.cat([parameters[name].detach().abs().flatten().cpu() for name in current])
    if not magnitudes[active].isfinite().all():
        raise ValueError(
            "Some weights are NaN or infinite, so they cannot be ranked. Train with a lower learning rate."
        )
    ranking = magnitudes.masked_fill(~active, -1).argsort(descending=True, stable=True)
    flat = torch.zeros_like(active)
    flat[ranking[: _kept(int(active.sum()), fraction, "fraction")]] = True
    return warn_of_empty_layers(unflatten(flat, current))


def take_pruning_mask(model: nn.Module) -> Mask:
    """Return the mask that `torch.nn.utils.prune` put on `model`, and make that pruning permanent.

    The model gets its plain parameters back, with zeros where they were pruned, so that the mask's
    names are those of its parameters.
    """
    from torch.nn.utils import prune

    kept: dict[Tensor, Tensor] = {}  # by parameter, since a tied one has several names
    for module in model.modules():
        parameters = dict(module.named_parameters(recurse=False))
        for buffer_name, keep in list(module.named_buffers(recurse=False)):
            name = buffer_name.removesuffix("_mask")
            if name != buffer_name and f"{name}_orig" in parameters:
                parameter = parameters[f"{name}_orig"]
                kept[parameter] = keep.bool().cpu() & kept.get(parameter, True)
                prune.remove(module, name)
                # Pruning moves a parameter to the end, and with it the noise that a seed gives it.
                if name == "weight" and "bias" in module._parameters:
                    module._parameters["bias"] = module._parameters.pop("bias")
    if not kept:
        raise ValueError("Nothing in the model is pruned. Apply torch.nn.utils.prune first.")
    mask = {name: kept[parameter] for name, parameter in model.named_parameters() if parameter in kept}
    for name, keep in mask.items():  # where two uses were pruned, the last one's zeros replaced the first's
        weight = model.get_parameter(name).detach()
        weight.masked_fill_(~keep.to(weight.device), 0)
    return mask


def check_mask(mask: Mapping[str, Tensor] | None, parameters: Mapping[str, Tensor]) -> Mask:
    """Return `mask` as booleans on its parameters' devices, or say why it does not fit them."""
    if mask is not None and not isinstance(mask, Mapping):
        raise TypeError(
            f"A mask is a dict from parameter names to boolean tensors, not {type(mask).__name__}."
        )
    checked = {}
    for name, given in (mask or {}).items():
        if name not in parameters:
            raise ValueError(f"The mask names {name!r}, but the model's parameters are {list(parameters)}.")
        keep, parameter = as_tensor(given), parameters[name]
        if keep.shape != parameter.shape:
            raise ValueError(
                f"The mask for {name!r} has shape {tuple(keep.shape)}, but the parameter has shape "
                f"{tuple(parameter.shape)}. Build the mask from this model."
            )
        if keep.dtype != torch.bool and not ((keep == 0) | (keep == 1)).all():
            raise ValueError(f"The mask for {name!r} must hold only True and False, or 1 and 0.")
        checked[name] = keep.to(parameter.device, torch.bool)
    return checked


def check_fraction(name: str, value: float) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not 0 <= value < 1:
        hint = f" For {value:g}%, pass {value / 100:g}." if is_number and 1 < value < 100 else ""
        raise ValueError(f"{name} must be at least 0 and below 1 (which keeps nothing), not {value!r}.{hint}")


def warn_of_empty_layers(mask: Mask) -> Mask:
    if empty := [name for name, keep in mask.items() if not keep.any()]:
        warnings.warn(
            f"The mask keeps no weight of {', '.join(empty)}, so no signal passes there. Lower the sparsity.",
            EmptyLayerWarning,
            stacklevel=3,
        )
    return mask


def _warn_of_lost_inputs(model: nn.Module, mask: Mask) -> Mask:
    """For a model whose matrices follow one another, as an MLP's do."""
    matrices = [
        mask.get(name, torch.ones(p.shape, dtype=torch.bool))
        for name, p in model.named_parameters()
        if p.ndim > 1
    ]
    are_chained = all(below.shape[0] == above.shape[1] for below, above in pairwise(matrices))
    if not (are_chained and all(keep.ndim == 2 and keep.any() for keep in matrices)):
        return mask
    reaches = torch.ones(len(matrices[-1]), dtype=torch.bool)
    for keep in reversed(matrices):
        reaches = keep[reaches].any(dim=0)
    if lost := int((~reaches).sum()):
        warnings.warn(
            f"The mask leaves {lost:,} of the {len(reaches):,} inputs with no path to the output, so the "
            "model cannot use them. Lower the sparsity, or widen the model; erdos_renyi_mask loses the "
            "fewest.",
            EmptyLayerWarning,
            stacklevel=3,
        )
    return mask


def _kept(total: int, sparsity: float, name: str = "sparsity") -> int:
    check_fraction(name, sparsity)
    return round(total * (1 - float(sparsity)))


def _apportion(kept: int, sizes: dict[str, int]) -> dict[str, int]:
    """Share `kept` among the layers by size. The largest remainders round up, so the total is exact."""
    total = sum(sizes.values())
    counts = {name: kept * size // total for name, size in sizes.items()}
    by_remainder = sorted(sizes, key=lambda name: -(kept * sizes[name] % total))
    for name in by_remainder[: kept - sum(counts.values())]:
        counts[name] += 1
    return counts


def unflatten(flat: Tensor, like: Mask) -> Mask:
    pieces = flat.split([keep.numel() for keep in like.values()])
    return {name: piece.view_as(like[name]).clone() for name, piece in zip(like, pieces, strict=True)}
