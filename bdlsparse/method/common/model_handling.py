"""Copying, probing and running any torch.nn.Module without disturbing it."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import CellType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn

NORM = nn.modules.batchnorm._NormBase  # BatchNorm and InstanceNorm, which may keep running statistics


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
    cloned = copy.deepcopy(model, copies)
    for module in cloned.modules():
        for name, value in vars(module).items():
            if isinstance(value, FunctionType) and value.__closure__:
                vars(module)[name] = _rebound(value, copies)
    return cloned


def _rebound(function: FunctionType, copies: Mapping[int, Any]) -> FunctionType:
    """deepcopy leaves `lambda x: self.layer(x)` calling the original's layer."""
    held = [cell.cell_contents for cell in function.__closure__ or ()]
    cells = tuple(CellType(copies.get(id(value), value)) for value in held)
    rebound = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    rebound.__kwdefaults__ = function.__kwdefaults__
    return rebound if any(id(value) in copies for value in held) else function


def uses_other_weights(model: nn.Module, x: Tensor) -> bool:
    """Whether its output depends on trainable parameters that are not among its own."""
    with torch.enable_grad():
        waiting, seen = [model(x.clone()).grad_fn], {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    used = {id(leaf) for node in seen if isinstance(leaf := getattr(node, "variable", None), nn.Parameter)}
    return bool(used - {*map(id, model.parameters())})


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


def frozen_parameters(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in model.named_parameters() if not parameter.requires_grad}


def frozen_modules(model: nn.Module) -> list[nn.Module]:
    """Those that stay in evaluation mode: put there by themselves, or norms within a frozen part."""
    frozen = [module for module in model.modules() if model.training and not module.training]
    for part in model.modules():
        if {parameter.requires_grad for parameter in part.parameters()} == {False}:
            frozen += [module for module in part.modules() if isinstance(module, NORM)]
    return frozen


@torch.no_grad()
def call_with(model: nn.Module, state: Mapping[str, Tensor], x: Tensor) -> Any:
    """The output of `model` with the tensors of `state` in place of its own."""
    if isinstance(model, nn.DataParallel):  # which functional_call refuses
        return call_with(model.module, {name.removeprefix("module."): t for name, t in state.items()}, x)
    return torch.func.functional_call(model, dict(state), x, tie_weights=False)


def probe_outputs(model: nn.Module, state: Mapping[str, Tensor], x: Tensor, *, one: bool = False) -> Tensor:
    """What `model` makes of a few examples with the tensors of `state`: logits, or else `one` prediction."""

    def output(tensors: Mapping[str, Tensor]) -> Any:
        return call_with(model, tensors, x.clone())

    def are_probabilities(values: Tensor) -> bool:
        return len(x) > 0 and bool(
            (values >= 0).all() and ((values.float().sum(dim=1) - 1).abs() < 0.01).all()
        )

    logits = output(state)
    given = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
    if one:
        if given not in ((len(x), 1), (len(x), 2)):
            raise ValueError(
                f"The task is regression, so the model must return a tensor shaped (examples, 1), but gave "
                f"{given}. Give it one output, as in MLP([..., 1]), or two for noise that varies."
            )
        return logits
    if not isinstance(logits, Tensor) or logits.ndim != 2 or len(logits) != len(x):
        raise ValueError(
            f"The model must return one tensor of logits, shaped (examples, classes), but gave {given}. "
            "Wrap it in a module that picks them out."
        )
    if logits.shape[1] < 2:
        raise ValueError(
            "The model returns one logit, whose softmax is always 1. Give it one for each class. To "
            "predict a number, pass labels of a floating-point type, or load them with task='regression'."
        )
    if are_probabilities(logits):  # logits may sum to 1 by chance, but not with other weights too
        parameters = dict(model.named_parameters(remove_duplicate=False))
        if are_probabilities(
            output({**state, **{n: 1.5 * state.get(n, p) + 0.01 for n, p in parameters.items()}})
        ):
            raise ValueError(
                "The model returns probabilities, but must return logits. Remove its last softmax."
            )
    return logits


@contextmanager
def in_mode(model: nn.Module, *, training: bool) -> Iterator[None]:
    previous = [(module, module.training) for module in model.modules()]
    frozen = frozen_modules(model)
    model.train(training)
    for module in frozen:
        module.training = False
    try:
        yield
    finally:
        for module, was_training in previous:
            module.training = was_training


@contextmanager
def buffers_replaced(model: nn.Module, buffers: Mapping[str, Tensor]) -> Iterator[None]:
    """In place, since kernels hold views of them."""
    before = {name: model.get_buffer(name).clone() for name in buffers}
    for name, values in buffers.items():
        model.get_buffer(name).copy_(values)
    try:
        yield
    finally:
        for name, values in before.items():
            model.get_buffer(name).copy_(values)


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
