"""Any exportable model's samples as one ONNX graph.

PyTorch exports the model once, with its weights as inputs. The graph has a copy of that for each sample, fed
by the active values, which it scatters into zeros. So the file stays sparse, and a runtime fills in the dense
weights as it loads.
"""

import json
import logging
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from ...common.model_handling import call_with, clone
from ...data.split import Target
from ..chain import Chain
from ..uncertainty import Uncertainty
from .raw_inputs import NUMERIC, RawInputs, mean_noise

OPSET, IR_VERSION = 18, 8  # the oldest IR that has this opset, since older runtimes refuse PyTorch's own
LARGEST_BYTES = 2_000_000_000  # of a protocol buffer
TOLERANCE = 1e-3


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._shared: dict[int, str] = {}

    def shared(self, tensor: Tensor) -> str:
        """A constant that is stored once, however many samples read it."""
        if id(tensor) not in self._shared:
            self._shared[id(tensor)] = self.constant(_single(tensor).numpy())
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


def as_onnx(
    chains: Sequence[Chain], classes: Sequence[str] | None, raw: RawInputs | None, x: Tensor, expected: Tensor
) -> bytes:
    """`x` holds three cases as the model takes them, for which the graph must give `expected`."""
    tensors = [*(chain.values for chain in chains), *chains[0].frozen.values()]
    if sum(4 * tensor.numel() for tensor in tensors) > LARGEST_BYTES:
        raise ValueError("An ONNX file holds 2 GB at most. Export fewer samples, such as chain[::5].")
    x = x.float() if x.is_floating_point() else x
    exported = _export_network(chains[0], x[:2])
    sizes, target = {"probs": [expected.shape[1]]}, chains[0].target
    names = ("mean" if target else "probs", *Uncertainty._fields[1:])

    def assembled(some: Sequence[Chain], raw: RawInputs | None, target: Target | None) -> onnx.ModelProto:
        graph = _Graph()
        inputs = _standardise(graph, raw) if raw else "x"
        each = [name for chain in some for name in _add_samples(graph, exported, chain, inputs)]
        if target:
            _summarise_number(graph, each, target, mean_noise(some))
        else:
            _summarise(graph, each)
        kind = helper.np_dtype_to_tensor_dtype(x.numpy().dtype)
        cases = helper.make_tensor_value_info("x", kind, ["cases", *(raw.shape if raw else x.shape[1:])])
        outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["cases", *sizes.get(name, [])])
            for name in names
        ]
        nodes, constants = graph.needed_for(names)
        whole = helper.make_graph(nodes, "posterior", [cases], outputs, constants)
        return helper.make_model(
            whole, opset_imports=exported.opset_import, functions=exported.functions,
            ir_version=IR_VERSION, producer_name="bdlsparse",
        )  # fmt: skip

    _check(assembled([chain.sample(0) for chain in chains], None, target and Target()), x, expected)
    model = assembled(chains, raw, target)
    notes: dict[str, Any] = (
        {"target": target.name}
        if target
        else {"classes": list(classes or map(str, range(expected.shape[1])))}
    )
    notes = {**notes, "columns": raw and raw.columns}
    helper.set_model_props(model, {name: json.dumps(value) for name, value in notes.items() if value})
    return bytes(model.SerializeToString())


def _export_network(chain: Chain, x: Tensor) -> onnx.ModelProto:
    """A graph from the cases, the dense parameters and the buffers to the logits."""
    model = clone(chain.architecture, weights=False).eval().float()
    aliases = dict(model.state_dict(keep_vars=True))
    stored = chain.support.scatter(chain.values[0]) | dict(sorted(chain.frozen.items()))
    stored |= {name: each[0] for name, each in chain.buffers.items()}
    places = {id(aliases[name]): place for place, name in enumerate(stored)}

    class Network(nn.Module):
        def forward(self, x: Tensor, tensors: list[Tensor]) -> Tensor:
            state = {
                name: tensors[places[id(tensor)]] for name, tensor in aliases.items() if id(tensor) in places
            }
            return call_with(model, state, x)

    tensors = [_single(tensor).clone() for tensor in stored.values()]
    free = ({0: torch.export.Dim.DYNAMIC}, [None] * len(tensors))
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)  # its notices are about its own internals
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                Network().eval(),
                (x, tensors),
                dynamo=True,
                dynamic_shapes=free,
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ValueError(
            f"PyTorch cannot export this model to ONNX: {cause} Its forward pass must not branch on the "
            "inputs' values or their number."
        ) from error
    finally:
        log.setLevel(level)
    assert program is not None
    network = program.model_proto
    graph = network.graph
    for part in (*graph.node, *graph.initializer, *network.functions):
        del part.metadata_props[:]  # stack traces with local paths, in a field that IR 8 lacks
    return network


def _single(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def _standardise(graph: _Graph, raw: RawInputs) -> str:
    x = graph("Gather", "x", raw.sources, axis=1) if raw.columns else "x"
    along_first = (-1, *[1] * (len(raw.shape) - 1))
    scaled = graph(
        "Div", graph("Sub", x, raw.means.reshape(along_first)), raw.deviations.reshape(along_first)
    )
    if not raw.columns:
        return scaled
    numbers = graph("Where", graph("IsNaN", x), np.float32(0), scaled)
    flags = graph("Cast", graph("Equal", x, raw.categories.astype(np.float32)), to=TensorProto.FLOAT)
    return graph("Where", raw.categories == NUMERIC, numbers, flags)


def _add_samples(graph: _Graph, network: onnx.ModelProto, chain: Chain, inputs: str) -> list[str]:
    """Returns the name of each sample's logits."""
    support = chain.support
    positions = {name: graph.constant(each.numpy()) for name, each in support.positions.items()}

    def dense(name: str, active: np.ndarray) -> str:
        shape = support.shapes[name]
        if len(active) == math.prod(shape):
            return graph.constant(active.reshape(shape))
        zeros = graph("ConstantOfShape", [math.prod(shape)])
        return graph("Reshape", graph("ScatterElements", zeros, positions[name], active), list(shape))

    logits = []
    for sample, values in enumerate(chain.values.float().numpy()):
        given = [inputs, *(dense(name, values[place]) for name, place in support.slices.items())]
        given += [graph.shared(chain.frozen[name]) for name in sorted(chain.frozen)]
        given += [graph.constant(_single(buffer[sample]).numpy()) for buffer in chain.buffers.values()]
        copy = onnx.compose.add_prefix_graph(network.graph, f"sample{len(graph.nodes)}/")
        for name, wanted in zip(given, copy.input, strict=True):
            graph("Identity", name, name=wanted.name)
        graph.nodes += copy.node
        graph.constants += copy.initializer
        logits.append(copy.output[0].name)
    return logits


def _summarise(graph: _Graph, logits: list[str]) -> None:
    def entropy(probs: str, name: str = "") -> str:
        logs = graph("Log", graph("Max", probs, np.finfo(np.float32).tiny))
        return graph("Neg", graph("ReduceSum", graph("Mul", probs, logs), [-1], keepdims=0), name=name)

    each = graph(
        "Softmax", graph("Concat", *(graph("Unsqueeze", sample, [0]) for sample in logits), axis=0), axis=2
    )
    total = entropy(graph("ReduceMean", each, [0], keepdims=0, name="probs"), name="total")
    aleatoric = graph("Min", graph("ReduceMean", entropy(each), [0], keepdims=0), total, name="aleatoric")
    graph("Sub", total, aleatoric, name="epistemic")


def _summarise_number(graph: _Graph, outputs: list[str], target: Target, noise: float) -> None:
    each = graph("Concat", *outputs, axis=1)
    scale = np.float32(target.deviation)
    gaps = graph("Sub", each, graph("ReduceMean", each, [1]))
    spread = graph("Sqrt", graph("ReduceMean", graph("Mul", gaps, gaps), [1], keepdims=0))
    mean = graph("Mul", graph("ReduceMean", each, [1], keepdims=0), scale)
    graph("Add", mean, np.float32(target.mean), name="mean")
    graph("Mul", spread, scale, name="epistemic")
    graph("Expand", np.float32(noise), graph("Shape", spread), name="aleatoric")
    variance = graph("Add", graph("Mul", spread, spread), np.float32((noise / target.deviation) ** 2))
    graph("Mul", graph("Sqrt", variance), scale, name="total")


def _check(model: onnx.ModelProto, x: Tensor, expected: Tensor) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        first, *_ = session.run(None, {"x": x.numpy()})
    except Exception as error:  # onnxruntime's errors share no other base
        raise ValueError(
            f"onnxruntime cannot run what PyTorch exported, so simplify the model: {error}"
        ) from error
    if not np.allclose(first.reshape(expected.shape), expected.numpy(), rtol=0, atol=TOLERANCE):
        raise ValueError(
            "What PyTorch exported does not predict as the model does. Its forward pass must be in float32, "
            "draw no random numbers, and treat each case alike however many there are."
        )
