"""Choosing between the compiled kernels, the fused path and plain PyTorch."""

import importlib.util
import math
from collections.abc import Sequence

import torch
from torch import nn

from ..common.active_weights import Support
from ..common.checks import check_choice
from ..data import Split
from ..masks import maskable_weights
from ..models import ResNet20, describe_model
from ..posterior.chain import Backend
from .sparse_mlp.recognition import Layer, recognise_mlp

BACKENDS = ("auto", "sparse", "torch")
FUSED_BACKENDS = ("fused", "mixed")  # for training only

# Above this share of active parameters, a good BLAS may beat the kernels.
MAX_DENSITY = 0.5
MAX_UNITS = 2**25  # offsets into a tile are 32-bit


def decide(requested: str, obstacle: str | None, density: float, limit: float = MAX_DENSITY) -> Backend:
    """The path to take, given what, if anything, rules the kernels out."""
    check_choice("backend", requested, BACKENDS)
    if requested == "torch":
        return Backend("torch", "asked for")
    if requested == "sparse":
        if obstacle:
            raise ValueError(f"backend='sparse' is not possible: {obstacle}. Use backend='auto' or 'torch'.")
        return Backend("sparse", "asked for")
    if obstacle:
        return Backend("torch", obstacle)
    return Backend("sparse" if density <= limit else "torch", f"{density:.1%} of the parameters are active")


def general_obstacle(model: nn.Module, support: Support, device: torch.device) -> str | None:
    if device.type != "cpu":
        return f"the kernels run on the CPU, not on {device}"
    if any(parameter.dtype != torch.float32 for parameter in model.parameters()):
        return "the kernels need float32 parameters"
    if support.size >= 2**31 or sum(sum(shape) for shape in support.shapes.values()) >= MAX_UNITS:
        return "the model is too large for the kernels' 32-bit indices"
    return None if importlib.util.find_spec("numba") else "numba is not installed"


def _fused_obstacle(model: nn.Module, backend: str) -> str | None:
    # A graph replays kernels and skips Python, so it is safe only for a forward pass that we know.
    if type(model) is not ResNet20 or not describe_model(model):
        return "it trains only an unaltered ResNet20"
    if not all(p.requires_grad and p.dtype == torch.float32 for p in model.parameters()):
        return "it needs float32 parameters, none of them frozen"
    device = next(model.parameters()).device
    if backend == "mixed" and device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        return "this GPU has no bfloat16, which came with the A100"
    return None


def _resnet_obstacle(model: nn.Module, support: Support, splits: Sequence[Split]) -> str | None:
    if obstacle := general_obstacle(model, support, next(model.parameters()).device):
        return obstacle
    if any(split.x.shape[1:] != (3, 32, 32) for split in splits):
        return "the kernels train ResNet20 only on images of 3 × 32 × 32"
    if not support.positions.keys() <= maskable_weights(model).keys():
        return "the mask covers biases or BatchNorm"
    return None


def _choose_for_resnet(
    requested: str, model: nn.Module, support: Support, splits: Sequence[Split]
) -> Backend:
    # The kernels train on one core, where PyTorch's convolutions use all of its threads.
    limit = MAX_DENSITY / torch.get_num_threads()
    backend = decide(requested, _resnet_obstacle(model, support, splits), support.density, limit)
    return backend if backend.name == "sparse" else Backend("fused", backend.reason)


def choose_for_training(
    requested: str, model: nn.Module, support: Support, data: Split, monitor: Split | None, batch_size: int
) -> tuple[Backend, list[Layer] | None]:
    """The path for SGD or SGHMC and, if it is the sparse one for an MLP, the model's layers."""
    check_choice("backend", requested, BACKENDS + FUSED_BACKENDS)
    if requested in FUSED_BACKENDS:
        if obstacle := _fused_obstacle(model, requested):
            raise ValueError(f"backend={requested!r} is not possible: {obstacle}. Use backend='auto'.")
        return Backend(requested, "asked for"), None
    if requested != "torch" and not _fused_obstacle(model, "fused"):
        return _choose_for_resnet(requested, model, support, [data, monitor or data]), None
    obstacle = general_obstacle(model, support, next(model.parameters()).device)
    found = None if obstacle or requested == "torch" else recognise_mlp(model, training=True)
    if found is None:
        obstacle = obstacle or "the kernels train only plain ReLU MLPs, and ResNet20 unaltered and unfrozen"
    elif data.crop_fill is not None:
        obstacle = "the kernels do not augment images"
    elif not all(parameter.requires_grad for parameter in model.parameters()):
        obstacle = "some parameters are frozen"
    elif math.prod(data.x.shape[1:]) != support.shapes[found.layers[0].weight][1]:
        obstacle = "the inputs do not fit the first layer"
    # A batch below the tile of 64 cases leaves lanes idle.
    backend = decide(requested, obstacle, support.density, MAX_DENSITY * min(1, max(batch_size, 32) / 64))
    return backend, found.layers if found and backend.name == "sparse" else None
