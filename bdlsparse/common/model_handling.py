"""Copying, probing and running any torch.nn.Module without disturbing it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


def clone(model: nn.Module, *, weights: bool = True) -> nn.Module:
    """A deep copy. Without `weights` its parameters keep their shapes and take no memory."""
    copies: dict[int, Any] = {}
    for module in model.modules():
        for value in vars(module).values():
            # torch.nn.utils.prune and weight_norm leave computed tensors, which deepcopy refuses.
            if isinstance(value, Tensor) and not value.is_leaf:
                copies[id(value)] = value.detach().clone()
    if not weights:
        for parameter in model.parameters():
            shape_only = torch.empty(parameter.shape, dtype=parameter.dtype, device="meta")
            copies[id(parameter)] = nn.Parameter(shape_only, parameter.requires_grad)
    return copy.deepcopy(model, copies)


def saved_buffers(model: nn.Module) -> dict[str, Tensor]:
    """The buffers that belong to a model's state, such as BatchNorm's running statistics."""
    saved = model.state_dict(keep_vars=True)
    return {name: buffer for name, buffer in model.named_buffers() if name in saved}


def first_parameter(model: nn.Module) -> nn.Parameter:
    """It tells the model's device and dtype."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"Expected a torch.nn.Module, such as bs.MLP200(), not {model!r}.")
    for parameter in model.parameters():
        return parameter
    raise ValueError("The model has no parameters to train.")


@contextmanager
def in_mode(model: nn.Module, *, training: bool) -> Iterator[None]:
    previous = [(module, module.training) for module in model.modules()]
    model.train(training)
    try:
        yield
    finally:
        for module, was_training in previous:
            module.training = was_training


@contextmanager
def explaining_misfit(x: Tensor) -> Iterator[None]:
    """Say which input a failing forward pass was given: torch's own message rarely does."""
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise
    except (RuntimeError, IndexError) as error:
        raise ValueError(
            f"The model failed on {x.dtype} inputs of shape {tuple(x.shape)}, whose first axis counts the "
            f"cases. Pass inputs shaped and scaled like its training data. PyTorch said: {error}"
        ) from error
