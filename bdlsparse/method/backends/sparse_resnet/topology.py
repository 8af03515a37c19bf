"""The order and the wiring of a ResNet's convolutions, read from the model."""

from typing import Any, NamedTuple

from torch import nn


class Unit(NamedTuple):
    """A convolution with its BatchNorm."""

    name: str
    conv: Any
    norm: Any


class Block(NamedTuple):
    first: Unit
    second: Unit
    shortcut: Unit | None


def stem_and_blocks(model: nn.Module) -> tuple[Unit, list[Block]]:
    units = {name: Unit(name, m.conv, m.norm) for name, m in model.named_modules() if hasattr(m, "conv")}
    blocks = (name for name, module in model.named_modules() if hasattr(module, "shortcut"))
    return units["stem"], [
        Block(units[f"{name}.first"], units[f"{name}.second"], units.get(f"{name}.shortcut"))
        for name in blocks
    ]
