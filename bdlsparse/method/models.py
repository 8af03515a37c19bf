"""The paper's two architectures."""

from collections import OrderedDict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from .common.checks import check_choice, check_count
from .common.seeding import seeded


def _initialising(seed: int | None) -> AbstractContextManager[None]:
    return nullcontext() if seed is None else seeded(seed, "weights")


def _kaiming_normal(model: nn.Module) -> None:
    for module in model.modules():
        # A model on the meta device has no values to draw, and drawing there imports the slow compiler stack.
        if isinstance(module, nn.Linear | nn.Conv2d) and not module.weight.is_meta:
            nn.init.kaiming_normal_(module.weight)


class MLP(nn.Module):
    """A ReLU network on flattened inputs. `widths` runs from the inputs to the classes.

    >>> bs.MLP([4, 16, 3], seed=0)(torch.zeros(5, 4)).shape
    torch.Size([5, 3])
    """

    def __init__(self, widths: Sequence[int], *, seed: int | None = None) -> None:
        super().__init__()
        if len(widths) < 2:
            raise ValueError(
                f"widths needs at least the inputs and the classes, as in [784, 10], not {widths}."
            )
        for width in widths:
            check_count("Each width", width)
        self.widths = [int(width) for width in widths]
        with _initialising(seed):
            self.layers = nn.ModuleList(nn.Linear(*shape) for shape in pairwise(self.widths))
            _kaiming_normal(self)

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        x = x.flatten(1)
        for layer in hidden:
            x = layer(x).relu()
        return last(x)


class MLP200(MLP):
    """The paper's 784-200-200-10 network for Fashion-MNIST: 199,210 parameters.

    >>> sum(parameter.numel() for parameter in bs.MLP200(seed=0).parameters())
    199210
    """

    def __init__(self, num_classes: int = 10, *, seed: int | None = None) -> None:
        super().__init__([784, 200, 200, num_classes], seed=seed)


def _conv_and_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(outputs)))


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs  # the image halves wherever the channels double
        self.first = _conv_and_norm(inputs, outputs, 3, stride)
        self.second = _conv_and_norm(outputs, outputs, 3)
        self.shortcut = nn.Identity() if stride == 1 else _conv_and_norm(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


class ResNet20(nn.Module):
    """The paper's residual network for CIFAR: 272,474 parameters with 10 classes."""

    def __init__(self, num_classes: int = 10, *, seed: int | None = None) -> None:
        super().__init__()
        check_count("num_classes", num_classes)
        channels = [16, 16, 16, 16, 32, 32, 32, 64, 64, 64]
        with _initialising(seed):
            self.stem = _conv_and_norm(3, channels[0], 3)
            self.blocks = nn.Sequential(*(_ResidualBlock(*pair) for pair in pairwise(channels)))
            self.head = nn.Linear(channels[-1], num_classes)
            _kaiming_normal(self)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(x).relu_()).mean(dim=(2, 3)))


def build_model(description: dict[str, Any], seed: int | None = None) -> nn.Module:
    """Build one of our architectures from what `describe_model` says of it."""
    arguments = dict(description)
    name = arguments.pop("name")
    architectures = {"MLP": MLP, "MLP200": MLP200, "ResNet20": ResNet20}
    check_choice("architecture", name, architectures)
    return architectures[name](**arguments, seed=seed)


def describe_model(model: nn.Module) -> dict[str, Any] | None:
    """Plain data from which to rebuild `model`; None if it is not one of ours, or has been altered."""
    description: dict[str, Any]
    if type(model) is MLP:
        description = {"name": "MLP", "widths": model.widths}
    elif type(model) is MLP200:
        description = {"name": "MLP200", "num_classes": model.widths[-1]}
    elif type(model) is ResNet20 and type(model.head) is nn.Linear:
        description = {"name": "ResNet20", "num_classes": model.head.out_features}
    else:
        return None
    with torch.device("meta"):
        fresh = build_model(description)
    is_same = _shapes(fresh) == _shapes(model) and repr(fresh) == repr(model) and not has_hooks(model)
    return description if is_same else None


def _shapes(model: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in (*model.named_parameters(), *model.named_buffers())}


def has_hooks(model: nn.Module) -> bool:
    """Whether something outside the modules' own code takes part in the forward or backward pass."""
    kinds = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return any(
        "forward" in vars(module) or any(getattr(module, kind) for kind in kinds)
        for module in model.modules()
    ) or any(parameter._backward_hooks for parameter in model.parameters())
