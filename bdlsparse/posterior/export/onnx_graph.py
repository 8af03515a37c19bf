"""An ONNX graph that is built a node at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._shared: dict[int, str] = {}

    def shared(self, tensor: Tensor) -> str:
        """A constant that is stored once, however many samples read it."""
        if id(tensor) not in self._shared:
            self._shared[id(tensor)] = self.constant(single(tensor).numpy())
        return self._shared[id(tensor)]

    def needed_for(self, outputs: Sequence[str]) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and constants on which these depend. A runtime warns of any others."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(_inputs_of(node))
        return nodes[::-1], [constant for constant in self.constants if constant.name in needed]

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a node, and return its output's name. An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [name or f"node{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]


def _inputs_of(node: onnx.NodeProto) -> list[str]:
    inner = [inner for attribute in node.attribute for inner in attribute.g.node]
    return [*node.input, *(name for each in inner for name in _inputs_of(each))]


def single(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor
