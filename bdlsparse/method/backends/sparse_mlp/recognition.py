"""Recognising a ReLU MLP by what its forward pass does, whoever wrote its class."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx, nn

from ...common.active_weights import Support
from ...common.model_handling import clone
from ...models import MLP, MLP200, has_hooks

_LEAVES = (nn.Linear, nn.ReLU, nn.Flatten, nn.Identity, nn.Dropout)
_RELUS = (torch.relu, torch.relu_, nn.functional.relu, "relu", "relu_")


class Layer(NamedTuple):
    """The names of a linear layer's parameters."""

    weight: str
    bias: str | None


class Layers(NamedTuple):
    layers: list[Layer]
    flattens: bool  # whether the model accepts inputs with more than one axis an example


def recognise_mlp(model: nn.Module, *, training: bool) -> Layers | None:
    """The linear layers of a model that only flattens, and then alternates linear layers and ReLUs."""
    linears = [module for module in model.modules() if type(module) is nn.Linear]
    owned = [parameter for linear in linears for parameter in linear.parameters()]
    if has_hooks(model) or len(owned) != len(list(model.parameters())):
        return None
    if type(model) is nn.Linear:
        return Layers([_layer("", model)], flattens=False)
    if type(model) in (MLP, MLP200) and list(model.get_submodule("layers").children()) == linears:
        return Layers([_layer(f"layers.{i}.", linear) for i, linear in enumerate(linears)], flattens=True)
    try:
        found = _follow(_trace(clone(model, weights=False).train(training)), model, training)
    except Exception:  # a forward pass that branches on its data may raise anything, and is no plain MLP
        return None
    return found if found and len({*found.layers}) == len(found.layers) == len(linears) else None


def _trace(model: nn.Module) -> fx.Graph:
    """It changes `model`, and nothing else: `fx.Tracer` would patch nn.Module under every other thread."""
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    for name, module in model.named_modules():
        if type(module) in _LEAVES:
            module.forward = lambda x, name=name: tracer.create_proxy("call_module", name, (x,), {})
    graph.output(model(fx.Proxy(graph.placeholder("x"), tracer)).node)
    return graph


def useful_units(layers: Sequence[Layer], support: Support) -> list[np.ndarray]:
    """For each layer, which of its units have a path to the logits. In a sparse mask many have none."""
    useful = [np.ones(support.shapes[layers[-1].weight][0], bool)]
    for layer in reversed(layers[1:]):
        rows, columns = support.rows_and_columns(layer.weight)
        useful.insert(0, np.bincount(columns[useful[0][rows]], minlength=support.shapes[layer.weight][1]) > 0)
    return useful


def _follow(graph: fx.Graph, model: nn.Module, training: bool) -> Layers | None:
    current, *nodes = graph.nodes
    layers: list[Layer] = []
    flattens, rectified = False, True
    for node in nodes:
        if _counts_cases(node) or (node.target is getattr and node.args[1] == "shape"):
            continue
        if not node.args or node.args[0] is not current:
            return None
        module = model.get_submodule(node.target) if node.op == "call_module" else None
        if node.op == "output":
            return Layers(layers, flattens) if not rectified else None
        if type(module) is nn.Linear and rectified:
            layers.append(_layer(f"{node.target}.", module))
            rectified = False
        elif layers and (type(module) is nn.ReLU or (module is None and node.target in _RELUS)):
            rectified = True
        elif not layers and _flattens(node, module):
            flattens = True
        elif not (
            type(module) is nn.Identity or (type(module) is nn.Dropout and not (training and module.p))
        ):
            return None
        current = node
    return None


def _layer(prefix: str, linear: nn.Linear) -> Layer:
    return Layer(f"{prefix}weight", None if linear.bias is None else f"{prefix}bias")


def _counts_cases(node: Any) -> bool:
    """x.size(0) or x.shape[0]."""
    if not isinstance(node, fx.Node) or node.args[1:] != (0,):
        return False
    of_shape = node.target is operator.getitem and getattr(node.args[0], "target", None) is getattr
    return of_shape or (node.op == "call_method" and node.target == "size")


def _flattens(node: fx.Node, module: nn.Module | None) -> bool:
    if module is not None:
        return type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1)
    arguments = node.args[1:]
    if node.target in ("flatten", torch.flatten):
        return (arguments, dict(node.kwargs)) in (((1,), {}), ((), {"start_dim": 1}))
    is_reshape = node.target in ("view", "reshape") and len(arguments) == 2
    return is_reshape and (_counts_cases(arguments[0]) or bool(arguments[0] == -1))
